"""What estimators and searches share: their parameters, their device, and how they are pickled."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, Self

from sklearn.base import BaseEstimator
from sklearn.utils._param_validation import StrOptions, validate_parameter_constraints

from kerneltrick._core.backends.base import Backend
from kerneltrick._core.backends.devices import DEVICES
from kerneltrick._core.runtime.arrays import Data
from kerneltrick._core.runtime.records import Record
from kerneltrick.svm._docstrings import with_shared_docs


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


class Scored:
    """It goes before the scikit-learn mixin whose `score` it uses."""

    _device_backend: Callable[[], Backend]

    @with_shared_docs
    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """The accuracy of a classifier's predictions, or the R² of a regressor's.

        Parameters
        ----------
        {new_rows}
        y : array-like of shape (n,), or (n, targets) for regression
            The true labels or targets.
        {sample_weight}

        Returns
        -------
        float
        """
        y, sample_weight = map(self._device_backend().fetched, (y, sample_weight))
        return super().score(X, y, sample_weight)  # type: ignore[misc]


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
