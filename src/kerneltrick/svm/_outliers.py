"""OneClassSVM."""

from typing import ClassVar, Self

import numpy as np
from sklearn.base import OutlierMixin

from kerneltrick._core.gram.function import AnyKernel
from kerneltrick._core.model.machine import Machine
from kerneltrick._core.runtime.arrays import Array, Data
from kerneltrick._core.runtime.files import PathLike
from kerneltrick._core.runtime.public import public
from kerneltrick._core.runtime.records import Record
from kerneltrick._core.training.formulations import Formulation, OneClass
from kerneltrick.svm._base import NU_RANGE, BaseSVM
from kerneltrick.svm._docstrings import with_shared_docs
from kerneltrick.svm._registry import registered


@registered
@public("kerneltrick")
@with_shared_docs
class OneClassSVM(OutlierMixin, BaseSVM):
    """Outlier detection: a frontier around most of the training rows.

    Parameters
    ----------
    nu : float in (0, 1], default=0.5
        At most this share of rows are outliers, and at least this share are support vectors.
    {kernel_parameters}
    {solver_parameters}

    Attributes
    ----------
    offset_ : ndarray of shape (1,)
        `decision_function` is `score_samples` less this. Rows on the frontier are inliers.
    {attributes}

    See Also
    --------
    NuSVC : For rows that have labels.

    References
    ----------
    {libsvm_reference}

    Examples
    --------
    >>> from kerneltrick import OneClassSVM
    >>> OneClassSVM(nu=0.1).fit([[0], [0.1], [0.2], [0.3]]).predict([[0.1], [5]])
    array([ 1, -1])
    """

    _parameter_constraints: ClassVar = {**BaseSVM._parameter_constraints, "nu": NU_RANGE}
    nu: float
    offset_: Array

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: AnyKernel | str = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        shrinking: bool = True,
        cache_size: float | None = None,
        verbose: bool = False,
        max_iter: int = -1,
        time_limit: float | None = None,
        warm_start: bool = False,
        checkpoint: PathLike | None = None,
        n_jobs: int | None = None,
        device: str = "cpu",
    ) -> None:
        self._store_parameters(locals())

    @with_shared_docs
    def fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Fit a frontier around the rows.

        Parameters
        ----------
        {training_rows}
        y : ignored
            It is there for pipelines.
        {sample_weight}

        Returns
        -------
        self
            Fitted. If the fit fails or is interrupted, the last model stays as it was.
        """
        self._fit_to(X, y, sample_weight)
        return self

    def _formulation(self) -> Formulation:
        return OneClass(float(self.nu))

    def _attributes_of_machine(self, machine: Machine) -> Record:
        return {"offset_": -machine.intercept}

    @with_shared_docs
    def decision_function(self, X: Data) -> Array:
        """The signed distance from the frontier, in float64.

        Parameters
        ----------
        {new_rows}

        Returns
        -------
        ndarray of shape (n,)
            Positive inside.
        """
        machine, X, threads = self._predicting(X)
        return machine.decide(X, threads)[:, 0]

    @with_shared_docs
    def score_samples(self, X: Data) -> Array:
        """The sum of weighted kernel values.

        Parameters
        ----------
        {new_rows}

        Returns
        -------
        ndarray of shape (n,)
            Higher is more typical.
        """
        return self.decision_function(X) + self.offset_

    @with_shared_docs
    def predict(self, X: Data) -> Array:
        """Whether each row is inside the frontier.

        Parameters
        ----------
        {new_rows}

        Returns
        -------
        ndarray of shape (n,)
            1 for an inlier, and -1 for an outlier.
        """
        machine, X, threads = self._predicting(X)
        is_inside = machine.classify(X, threads) == 0
        return np.where(is_inside, 1, -1).astype(np.intp)
