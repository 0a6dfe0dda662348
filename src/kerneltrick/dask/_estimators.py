"""The five estimators and the two searches, each with a `client`."""

import copy
import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self

import dask
import numpy as np
from distributed import Client
from scipy import sparse
from sklearn.base import clone
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from kerneltrick._core.backends.dask.cluster import connected
from kerneltrick._core.backends.dask.partitions import Partitions
from kerneltrick._core.backends.dask.rows import ClusterRows
from kerneltrick._core.backends.dask.shards import Shards
from kerneltrick._core.runtime.arrays import Matrix
from kerneltrick.dask._prediction import lazily
from kerneltrick.dask._validation import ClusterValidation
from kerneltrick.kernels import Kernel
from kerneltrick.svm import _classifiers as classifiers
from kerneltrick.svm import _outliers as outliers
from kerneltrick.svm import _regressors as regressors
from kerneltrick.svm._search import estimators as searches

_METHODS = "predict", "decision_function", "predict_proba", "predict_log_proba", "score_samples"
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


def _checked(template: Any, X: Any) -> Matrix:
    """As arrays, so that any rows can be cut out and stacked."""
    X = copy.copy(template)._checked(X, template.kernel, True, 1)
    if sparse.issparse(X):
        return sparse.csr_array(X)
    is_numeric = isinstance(template.kernel, str | Kernel) and X.dtype != object
    X = np.ascontiguousarray(X, float if is_numeric else None)
    if X.ndim != 2:
        raise ValueError("On a cluster, a callable kernel needs X of shape (rows, features).")
    return X


def _lazy_method(plain: type, name: str) -> Any:
    def method(self: Any, X: Any) -> Any:
        if not (dask.is_dask_collection(X) or isinstance(X, ClusterRows)):
            return getattr(plain, name)(self, X)
        check_is_fitted(self)
        model = getattr(self, "best_estimator_", self)._ordinary()
        if isinstance(X, ClusterRows):
            return X.predicted(model, name)
        return lazily(model.set_params(n_jobs=1), name, X)  # Dask runs a task on each thread.

    functools.update_wrapper(method, getattr(plain, name))
    return available_if(lambda self: hasattr(super(OnCluster, self), name))(method)


class OnCluster:
    _plain: Any
    """The class that this one extends."""
    client: Any
    __sklearn_is_fitted__: Callable[[], bool]

    def __init_subclass__(cls) -> None:
        if cls.__module__ != __name__ or len(cls.__bases__) < 2:
            return
        plain: Any = cls.__bases__[1]
        cls._plain = plain

        def __init__(self: Any, *, client: Any = None, **parameters: Any) -> None:
            plain.__init__(self, **parameters)
            self.client = client

        signature = inspect.signature(plain.__init__)
        extra = inspect.Parameter("client", inspect.Parameter.KEYWORD_ONLY, default=None)
        parameters = [*signature.parameters.values(), extra]
        vars(__init__)["__signature__"] = signature.replace(parameters=parameters)
        members = {name: _lazy_method(plain, name) for name in _METHODS if hasattr(plain, name)}
        members |= {"__init__": __init__, "__doc__": _DOC.format(name=cls.__name__)}
        if constraints := getattr(plain, "_parameter_constraints", None):
            members["_parameter_constraints"] = {**constraints, "client": [Client, str, None]}
        if hasattr(plain, "score"):
            members["score"] = _eager_score(plain)
        for name, member in members.items():
            setattr(cls, name, member)

    def _ordinary(self) -> Any:
        """The same parameters and fitted state, without Dask."""
        model = object.__new__(self._plain)
        vars(model).update({k: v for k, v in vars(self).items() if k != "client"})
        if "best_estimator_" in vars(self):
            model.best_estimator_ = model.best_estimator_._ordinary()
        return model

    def __sklearn_clone__(self) -> Self:
        plain = clone(self._ordinary())
        other = object.__new__(type(self))
        vars(other).update(vars(plain), client=self.client)
        return other

    def __reduce_ex__(self, protocol: Any) -> Any:
        if self.__sklearn_is_fitted__():
            return copy.copy, (self._ordinary(),)
        address = self.client.scheduler.address if isinstance(self.client, Client) else self.client
        return object.__new__, (type(self),), {**vars(self), "client": address}


def _eager_score(plain: Any) -> Callable[..., float]:
    @functools.wraps(plain.score)
    def score(self: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        if not any(map(dask.is_dask_collection, (X, y, sample_weight))):
            return plain.score(self, X, y, sample_weight)
        check_is_fitted(self)
        with getattr(self, "best_estimator_", self)._placed(X, y, sample_weight) as placed:
            return plain.score(self, *placed)

    return score


class _Estimator(OnCluster):
    @contextmanager
    def _placed(self: Any, X: Any, *labels: Any) -> Iterator[tuple[Any, ...]]:
        if isinstance(X, ClusterRows):
            yield X, *labels
            return
        self._validate_params()
        if self.kernel == "precomputed" or self.device != "cpu":
            raise ValueError(
                "A cluster takes neither kernel='precomputed' nor a device other than 'cpu'. Use "
                f"kerneltrick.{type(self).__name__} for those."
            )
        check = functools.partial(_checked, clone(self._ordinary()))
        with connected(self.client) as client:
            shards = Shards(client, partitions := Partitions(client, X, labels, check))
            try:
                yield ClusterRows(shards), *partitions.labels
            finally:
                shards.close()


class SVC(_Estimator, classifiers.SVC):
    pass


class NuSVC(_Estimator, classifiers.NuSVC):
    pass


class SVR(_Estimator, regressors.SVR):
    pass


class NuSVR(_Estimator, regressors.NuSVR):
    pass


class OneClassSVM(_Estimator, outliers.OneClassSVM):
    pass


class SVCCV(OnCluster, searches.SVCCV):
    _estimator, _validation = SVC, ClusterValidation


class SVRCV(OnCluster, searches.SVRCV):
    _estimator, _validation = SVR, ClusterValidation
