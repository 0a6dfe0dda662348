"""OneClassSVM."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import OutlierMixin

from kerneltrick._core.data.dataset import Dataset
from kerneltrick._core.model.machine import Machine
from kerneltrick._core.runtime.arrays import Array
from kerneltrick._core.runtime.files import PathLike
from kerneltrick._core.training.formulations import Formulation, OneClass
from kerneltrick._core.training.layouts import Layout, TargetLayout
from kerneltrick.svm._base import NU_RANGE, BaseSVM
from kerneltrick.svm._docstrings import with_shared_docs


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

    Examples
    --------
    >>> OneClassSVM(nu=0.1).fit([[0], [0.1], [0.2], [0.3]]).predict([[0.1], [5]])
    array([ 1, -1])
    """

    _parameter_constraints: ClassVar = {**BaseSVM._parameter_constraints, "nu": NU_RANGE}
    nu: float

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: Any = "rbf",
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

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to rows X; y is ignored. A weight counts as repeats of its row."""
        self._fit_to(X, y, sample_weight)
        return self

    def _formulation(self) -> Formulation:
        return OneClass(float(self.nu))

    def _layout(self, data: Dataset) -> Layout:
        return TargetLayout(data.targets, has_both_signs=False)

    def _adopt_machine(self, machine: Machine) -> None:
        super()._adopt_machine(machine)
        self.offset_ = -self.intercept_

    def decision_function(self, X: Any) -> Array:
        """The signed distance from the frontier, in float64: positive inside."""
        return self._machine.decide(*self._rows_to_predict(X))[:, 0]

    def score_samples(self, X: Any) -> Array:
        """The sum of weighted kernel values: higher is more typical."""
        return self.decision_function(X) + self.offset_

    def predict(self, X: Any) -> Array:
        """1 for each inlier, and -1 for each outlier."""
        return (1 - 2 * self._machine.classify(*self._rows_to_predict(X))).astype(np.intp)
