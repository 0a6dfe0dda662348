"""Names and attributes that are worked out on first use."""

import importlib
from collections.abc import Callable
from typing import Generic, TypeVar

Value = TypeVar("Value")


class cached(Generic[Value]):
    """`functools.cached_property` without the lock that Python 3.11 shares among all instances.

    That lock makes fits wait for one another, and stays held for ever in the child of a `fork`.
    """

    def __init__(self, compute: Callable[..., Value]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: object, owner: type | None = None) -> Value:
        if instance is None:
            return self  # type: ignore[return-value]
        return vars(instance).setdefault(self._compute.__name__, self._compute(instance))


def lazy_names(package: str, homes: dict[str, str]) -> Callable[[str], object]:
    """A package's `__getattr__`. Each name is in its home module, or is that module.

    So what needs no scikit-learn starts without it.
    """

    def find(name: str) -> object:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module = importlib.import_module(homes[name], package)
        return module if homes[name] == f".{name}" else getattr(module, name)

    return find
