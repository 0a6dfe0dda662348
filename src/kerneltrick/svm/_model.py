"""What estimators and searches share: their parameters, their device, and how they are pickled."""

from abc import ABC, abstractmethod
from typing import ClassVar, Self

from sklearn.base import BaseEstimator
from sklearn.utils._param_validation import StrOptions, validate_parameter_constraints

from kerneltrick._core.backends.base import Backend
from kerneltrick._core.backends.devices import DEVICES
from kerneltrick._core.runtime.records import Record


class Model(BaseEstimator, ABC):
    _RECORDED: ClassVar[tuple[str, ...]]
    """The fitted attributes that a model file holds as they are. It works out the others."""
    cache_size: float | None
    device: str

    @abstractmethod
    def __sklearn_is_fitted__(self) -> bool: ...

    @abstractmethod
    def _rest_of_record(self) -> Record:
        """The fields of a model file besides the parameters and `attributes`."""

    @abstractmethod
    def _restore(self, record: Record) -> None: ...

    def _device_backend(self) -> Backend:
        if not (isinstance(self.device, str) and self.device in DEVICES):
            rules = {"device": [StrOptions(set(DEVICES))]}
            validate_parameter_constraints(rules, {"device": self.device}, type(self).__name__)
        return DEVICES[self.device](self.cache_size)

    def _training_backend(self) -> Backend:
        return self._device_backend()

    def _store_parameters(self, arguments: Record) -> None:
        """From the `locals()` of a constructor."""
        for name, value in arguments.items():
            if name != "self":
                setattr(self, name, value)

    def __getstate__(self) -> Record:
        """A fitted model travels as one for the CPU, so that it predicts on any machine."""
        state = dict(super().__getstate__())
        return {**state, "device": "cpu"} if self.__sklearn_is_fitted__() else state

    def __copy__(self) -> Self:
        other = object.__new__(type(self))
        other.__dict__.update(vars(self))
        return other


def final_estimator(model: Model) -> Model:
    """A fitted search's best estimator, or else the model itself."""
    return model.__dict__.get("best_estimator_", model)


def recorded_attributes(model: Model, values: Record) -> Record:
    """Those of some values, by name, that a model file holds."""
    return {name: values[name] for name in model._RECORDED if name in values}


def fitted_record(model: Model) -> Record:
    """All that a fit has given a model, as plain data. `docs/models.md` describes the fields."""
    return {"attributes": recorded_attributes(model, model.__dict__), **model._rest_of_record()}


def restore(model: Model, record: Record) -> None:
    """Give a model the fitted state of a record, which is trusted."""
    model._restore(record)
