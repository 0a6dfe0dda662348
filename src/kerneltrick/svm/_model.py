"""What estimators and searches share: their parameters, and their fitted state as plain data.

That state is one *record*. A model file holds it, and so does a pickle, which therefore names no
private class and opens in later releases. `docs/models.md` describes its fields.
"""

from abc import ABC, abstractmethod
from typing import ClassVar, Self

from sklearn.base import BaseEstimator

from kerneltrick._core.backends.base import Backend
from kerneltrick._core.backends.devices import backend_for
from kerneltrick._core.formats.pickles import pickled_record, record_in
from kerneltrick._core.runtime.records import Record


class Model(BaseEstimator, ABC):
    _RECORDED: ClassVar[tuple[str, ...]]
    """The fitted attributes that the record holds as they are."""
    _RESTORED: ClassVar[tuple[str, ...]]
    """The others that come back with it. The first is there exactly if the model is fitted."""
    cache_size: float | None
    device: str

    @abstractmethod
    def _rest_of_record(self) -> Record:
        """The fields besides `attributes`."""

    @abstractmethod
    def _restore(self, record: Record) -> None: ...

    def _training_backend(self) -> Backend:
        return backend_for(self.device, self.cache_size)

    def _store_parameters(self, arguments: Record) -> None:
        """From the `locals()` of a constructor."""
        for name, value in arguments.items():
            if name != "self":
                setattr(self, name, value)

    def __sklearn_is_fitted__(self) -> bool:
        return self._RESTORED[0] in vars(self)

    def __getstate__(self) -> Record:
        if not self.__sklearn_is_fitted__():
            return dict(vars(self))
        # A fitted model travels as one for the CPU, so that it predicts on any machine.
        return {**unfitted_vars(self), "device": "cpu", **pickled_record(fitted_record(self))}

    def __setstate__(self, state: Record) -> None:
        rest, record = record_in(state)
        self.__dict__.update(rest)
        if record is not None:
            self._restore(record)

    def __copy__(self) -> Self:
        other = object.__new__(type(self))
        other.__dict__.update(vars(self))
        return other


def final_estimator(model: Model) -> Model:
    """A fitted search's best estimator, or else the model itself."""
    return model.__dict__.get("best_estimator_", model)


def unfitted_vars(model: Model) -> Record:
    """Its parameters, and whatever attributes a subclass or a user has added."""
    fitted = {*model._RECORDED, *model._RESTORED}
    return {name: value for name, value in vars(model).items() if name not in fitted}


def recorded_attributes(model: Model, values: Record) -> Record:
    """Those of some values, by name, that belong in a model's record."""
    return {name: values[name] for name in model._RECORDED if name in values}


def fitted_record(model: Model) -> Record:
    return {"attributes": recorded_attributes(model, model.__dict__), **model._rest_of_record()}


def restore(model: Model, record: Record) -> None:
    """Give a model the fitted state of a record, which is trusted."""
    model._restore(record)
