"""SVR and NuSVR."""

from numbers import Real
from typing import ClassVar, Self

from sklearn.base import RegressorMixin
from sklearn.utils import Tags
from sklearn.utils._param_validation import Interval

from kerneltrick._core.gram.function import AnyKernel
from kerneltrick._core.runtime.arrays import Array, Data
from kerneltrick._core.runtime.files import PathLike
from kerneltrick._core.runtime.public import public
from kerneltrick._core.training.formulations import EpsilonRegression, Formulation, NuRegression
from kerneltrick.svm import _inputs as inputs
from kerneltrick.svm._base import C_RANGE, NU_RANGE, BaseSVM
from kerneltrick.svm._docstrings import with_shared_docs
from kerneltrick.svm._model import Scored
from kerneltrick.svm._registry import registered


class BaseRegressor(Scored, RegressorMixin, BaseSVM):
    _parameter_constraints: ClassVar = {**BaseSVM._parameter_constraints, "C": C_RANGE}
    C: float

    @with_shared_docs
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit a function to each target.

        Parameters
        ----------
        {training_rows}
        y : array-like of shape (n,) or (n, targets)
            Several targets share their support vectors and kernel values.
        {sample_weight}

        Returns
        -------
        self
            Fitted. If the fit fails or is interrupted, the last model stays as it was.
        """
        self._fit_to(X, y, sample_weight)
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _labels(self, y: Data, rows: int) -> inputs.Labels:
        return inputs.Labels(targets=inputs.as_targets(self, y, rows))

    @with_shared_docs
    def predict(self, X: Data) -> Array:
        """Predictions, in float64.

        Parameters
        ----------
        {new_rows}

        Returns
        -------
        ndarray of shape (n,), or (n, targets) for several targets
        """
        machine, X, threads = self._predicting(X)
        values = machine.decide(X, threads)
        return values[:, 0] if values.shape[1] == 1 else values


@registered
@public("kerneltrick")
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

    See Also
    --------
    NuSVR : The same models, with a share of rows in place of epsilon.
    SVRCV : With C, epsilon and gamma chosen by cross-validation.

    References
    ----------
    {libsvm_reference}

    Examples
    --------
    >>> from kerneltrick import SVR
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

    def _formulation(self) -> Formulation:
        return EpsilonRegression(float(self.C), float(self.epsilon))


@registered
@public("kerneltrick")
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

    See Also
    --------
    SVR : The same models, with the width of the tube in place of nu.

    References
    ----------
    {libsvm_reference}

    Examples
    --------
    >>> from kerneltrick import NuSVR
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

    def _formulation(self) -> Formulation:
        return NuRegression(float(self.C), float(self.nu))
