"""SVR and NuSVR."""

from numbers import Real
from typing import Any, ClassVar, Self

from sklearn.base import RegressorMixin
from sklearn.utils._param_validation import Interval

from kerneltrick._core.data.dataset import Dataset
from kerneltrick._core.runtime.arrays import Array
from kerneltrick._core.runtime.files import PathLike
from kerneltrick._core.training.formulations import EpsilonRegression, Formulation, NuRegression
from kerneltrick._core.training.layouts import Layout, TargetLayout
from kerneltrick.svm import _inputs as inputs
from kerneltrick.svm._base import C_RANGE, NU_RANGE, BaseSVM
from kerneltrick.svm._docstrings import with_shared_docs


class BaseRegressor(RegressorMixin, BaseSVM):
    _parameter_constraints: ClassVar = {**BaseSVM._parameter_constraints, "C": C_RANGE}
    C: float

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to rows X and targets y, shape (n,) or (n, targets). A weight counts as repeats."""
        self._fit_to(X, y, sample_weight)
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _labels(self, y: Any, rows: int) -> dict[str, Array]:
        return {"targets": inputs.as_targets(self, y, rows)}

    def _layout(self, data: Dataset) -> Layout:
        return TargetLayout(data.targets, has_both_signs=True)

    def predict(self, X: Any) -> Array:
        """Predictions in float64, of shape (n,), or (n, targets) for several targets."""
        values = self._machine.decide(*self._rows_to_predict(X))
        return values[:, 0] if values.shape[1] == 1 else values


@with_shared_docs
class SVR(BaseRegressor):
    """ε-support vector regression, for one target or several.

    Parameters
    ----------
    C : float, default=1.0
        The price of an error beyond `epsilon`.
    epsilon : float, default=0.1
        Half the width of the tube within which errors cost nothing.
    {kernel_parameters}
    {solver_parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> model = SVR(kernel="linear", C=10, epsilon=0).fit([[0], [1], [2]], [1, 3, 5])
    >>> model.predict([[3]]).round(6)
    array([7.])
    """

    _parameter_constraints: ClassVar = {
        **BaseRegressor._parameter_constraints,
        "epsilon": [Interval(Real, 0, None, closed="left")],
    }
    epsilon: float

    def __init__(
        self,
        *,
        C: float = 1.0,
        epsilon: float = 0.1,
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

    def _formulation(self) -> Formulation:
        return EpsilonRegression(float(self.C), float(self.epsilon))


@with_shared_docs
class NuSVR(BaseRegressor):
    """ν-support vector regression, which finds its own tube, for one target or several.

    Parameters
    ----------
    nu : float in (0, 1], default=0.5
        At most this share of rows lie outside the tube, and at least as many are support vectors.
    C : float, default=1.0
        The price of an error beyond the tube.
    {kernel_parameters}
    {solver_parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> NuSVR(kernel="linear", C=10).fit([[0], [1], [2]], [1, 3, 5]).coef_.round(6)
    array([[2.]])
    """

    _parameter_constraints: ClassVar = {**BaseRegressor._parameter_constraints, "nu": NU_RANGE}
    nu: float

    def __init__(
        self,
        *,
        nu: float = 0.5,
        C: float = 1.0,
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

    def _formulation(self) -> Formulation:
        return NuRegression(float(self.C), float(self.nu))
