"""What makes an estimator or a search one for a cluster: its backend, and lazy predictions."""

import copy
import functools
from collections.abc import Callable
from typing import Self, SupportsIndex, TypeVar

import dask
import numpy as np
from distributed import Client
from scipy import sparse
from sklearn.utils._param_validation import validate_parameter_constraints
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from kerneltrick._core.backends.base import Backend
from kerneltrick._core.backends.dask.backend import ClusterBackend
from kerneltrick._core.backends.dask.rows import ClusterRows
from kerneltrick._core.gram.function import AnyKernel
from kerneltrick._core.runtime.arrays import Data, Matrix, is_sparse
from kerneltrick._core.runtime.public import public
from kerneltrick.dask._prediction import lazily
from kerneltrick.kernels import Kernel
from kerneltrick.svm import _inputs as inputs
from kerneltrick.svm._model import Model, final_estimator
from kerneltrick.svm._registry import as_plain, plain_class, stored_as

Class = TypeVar("Class", bound=type[Model])

_DOC = """`kerneltrick.{name}` on a Dask cluster. X and y may be Dask collections, or in memory.

    Predictions for a Dask collection are a lazy Dask array. Once fitted, it is saved, pickled and
    copied as a `kerneltrick.{name}`.

    Parameters
    ----------
    client : distributed.Client or str, optional
        A client, or a scheduler's address. By default the current client.
    **parameters
        Those of `kerneltrick.{name}`.
    """
_METHOD_DOC = """As the ordinary estimator's `{name}`, but by the workers for a Dask collection.

        Parameters
        ----------
        X : Dask array, Dask data frame, or rows in memory
            Of shape (n, features).

        Returns
        -------
        Dask array or ndarray
            Lazy if X is.
        """


def _checked_partition(kind: type[Model], kernel: AnyKernel | str, X: Data) -> Matrix:
    """As arrays, so that any rows can be cut out and stacked."""
    X = inputs.as_rows(kind(), X, kernel, reset=True, threads=1)
    if is_sparse(X):
        return sparse.csr_array(X)
    is_numeric = isinstance(kernel, str | Kernel) and X.dtype != object
    X = np.ascontiguousarray(X, float if is_numeric else None)
    if X.ndim != 2:
        raise ValueError("On a cluster, a callable kernel needs X of shape (rows, features).")
    return X


def by_the_workers(name: str) -> Callable[["OnCluster", Data], Data]:
    """A method of prediction, which a model has if its ordinary class gives it one."""

    def method(self: "OnCluster", X: Data) -> Data:
        if not (dask.is_dask_collection(X) or isinstance(X, ClusterRows)):
            return getattr(super(OnCluster, self), name)(X)
        check_is_fitted(self)
        model = as_plain(final_estimator(self))
        if isinstance(X, ClusterRows):
            return X.mapped(getattr(model, name))
        return lazily(model.set_params(n_jobs=1), name, X)  # Dask runs a task on each thread.

    method.__name__, method.__doc__ = name, _METHOD_DOC.format(name=name)
    return available_if(lambda self: hasattr(super(OnCluster, self), name))(method)


class OnCluster(Model):
    """It comes before an ordinary estimator or search among a class's bases."""

    client: Client | str | None
    predict = by_the_workers("predict")

    def _training_backend(self) -> Backend:
        rules = {"client": [Client, str, None]}
        validate_parameter_constraints(rules, {"client": self.client}, type(self).__name__)
        if self.kernel == "precomputed" or self.device != "cpu":
            raise ValueError(
                "A cluster takes neither kernel='precomputed' nor a device other than 'cpu'. Use "
                f"kerneltrick.{type(self).__name__} for those."
            )
        check = functools.partial(_checked_partition, plain_class(type(self)), self.kernel)
        return ClusterBackend(self.client, check)

    def __sklearn_clone__(self) -> Self:
        """The clone shares the client, which cannot be copied."""
        detached = copy.copy(self)
        detached.client = None
        return Model.__sklearn_clone__(detached).set_params(client=self.client)

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[object, ...]:
        if self.__sklearn_is_fitted__():
            return copy.copy, (as_plain(self),)
        address = self.client.scheduler.address if isinstance(self.client, Client) else self.client
        return object.__new__, (type(self),), {**vars(self), "client": address}


class ScoredOnCluster(OnCluster):
    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """As the ordinary estimator's `score`, but by the workers for Dask collections.

        Parameters
        ----------
        X, y : Dask collections, or in memory
            Rows, and their true labels or targets.
        sample_weight : Dask collection or array-like of shape (n,), optional
            Of each row in the score.

        Returns
        -------
        float
        """
        if not any(map(dask.is_dask_collection, (X, y, sample_weight))):
            return super().score(X, y, sample_weight)
        check_is_fitted(self)
        with self._training_backend().placed(X, (y, sample_weight)) as (rows, labels):
            return super().score(rows, *labels)


class DetectorOnCluster(OnCluster):
    decision_function = by_the_workers("decision_function")
    score_samples = by_the_workers("score_samples")


class ClassifierOnCluster(ScoredOnCluster):
    decision_function = by_the_workers("decision_function")
    predict_proba = by_the_workers("predict_proba")
    predict_log_proba = by_the_workers("predict_log_proba")


def standing_for(plain: type[Model]) -> Callable[[Class], Class]:
    def declare(cls: Class) -> Class:
        cls.__doc__ = _DOC.format(name=plain.__name__)
        return public("kerneltrick.dask")(stored_as(plain)(cls))

    return declare
