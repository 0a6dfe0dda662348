"""The one list of estimators and searches: those that a model file can name, and ONNX can take."""

from collections.abc import Callable
from typing import TypeVar, cast

from kerneltrick import svm
from kerneltrick.svm._model import Model

Class = TypeVar("Class", bound=type[Model])
Kind = TypeVar("Kind", bound=Model)

_BY_NAME: dict[str, type[Model]] = {}
_STORED_AS: dict[type[Model], type[Model]] = {}


def registered(cls: Class) -> Class:
    _BY_NAME[cls.__name__] = _STORED_AS[cls] = cls
    return cls


def stored_as(plain: type[Model]) -> Callable[[Class], Class]:
    """For a subclass that only fits elsewhere, and whose fitted model is an ordinary one."""

    def register(cls: Class) -> Class:
        _STORED_AS[cls] = plain
        return cls

    return register


def class_named(name: str) -> type[Model] | None:
    if name not in _BY_NAME and name in svm.__all__:
        getattr(svm, name)  # A class is registered when its module is first imported.
    return _BY_NAME.get(name)


def registered_names() -> list[str]:
    return list(dict.fromkeys([*filter(class_named, svm.__all__), *_BY_NAME]))


def is_registered(model: object) -> bool:
    """False for a user's subclass, which may predict anything."""
    return type(model) in _STORED_AS


def plain_class(cls: type[Model]) -> type[Model]:
    """The registered class that a class is stored as, or extends."""
    return next(_STORED_AS[base] for base in cls.__mro__ if base in _STORED_AS)


def as_plain(model: Kind) -> Kind:
    """A shallow copy of the model in its `plain_class`, without parameters that this lacks."""
    plain = object.__new__(plain_class(type(model)))
    plain.__dict__.update({name: value for name, value in vars(model).items() if name != "client"})
    if "best_estimator_" in vars(model):
        plain.best_estimator_ = as_plain(model.best_estimator_)
    return cast(Kind, plain)
