"""The textbook's kernels."""

import math
from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np
from scipy import sparse

from kerneltrick._core.runtime.arrays import Array, Matrix
from kerneltrick._core.runtime.public import public
from kerneltrick._core.runtime.traced import Traced
from kerneltrick.kernels._base import Bound, Kernel
from kerneltrick.kernels._feature_maps import polynomial_features
from kerneltrick.kernels._formula import Formula, positive
from kerneltrick.kernels._metrics import SQUARED_DISTANCE
from kerneltrick.kernels._parameters import COUNT, FINITE, LENGTH, POSITIVE, SEQUENCES, Rule

BULK = 5
"""A kernel of a distance has most of its weight within so many times its own scale."""
EXP_ERROR = 6
"""The relative error of our `exp2`, in units of rounding."""
_TANH_ERROR = 16
"""The relative error of our `tanh`, in units of rounding."""
_LEAST_DECAY = 1e-24
"""Our float32 `exp2` returns nothing smaller."""
_WORST_EXPONENT = 0.1
"""Past this error in its exponent, nothing is claimed for a value of `decay`."""


def _identity(product: Traced) -> Traced:
    return product


def _polynomial(product: Traced, degree: int, gamma: Traced, coef0: Traced) -> Traced:
    return np.power(gamma * product + coef0, degree)


@positive
def decay(distance: Traced, gamma: Traced) -> Traced:
    return np.exp2(distance * (gamma * -math.log2(math.e)))


def decay_error(gamma: float, reach: Bound, error: Bound, unit: float) -> tuple[Bound, Bound]:
    """`Kernel.rounding_error` for `decay`, whose bulk is `BULK / gamma`."""
    exponent = gamma * (error + 4 * unit * reach)
    relative = np.expm1(np.minimum(exponent, _WORST_EXPONENT)) + EXP_ERROR * unit
    # Past the bulk, relative errors grow at most linearly while values fade exponentially.
    tail = 1.5 * relative * math.exp(-BULK - 1) / BULK + _LEAST_DECAY
    # As the true value lies between 0 and 1, any number is within its own size + 1 of it.
    if_lost = np.where(exponent > _WORST_EXPONENT, 1.0, 0.0)
    return relative + if_lost, tail + if_lost


def _sigmoid(product: Traced, gamma: Traced, coef0: Traced) -> Traced:
    return np.tanh(gamma * product + coef0)


def _are_lengths(value: object) -> bool:
    if isinstance(value, SEQUENCES):
        return np.ndim(value) == 1 and len(value) > 0 and all(map(LENGTH.allows, value))
    return value is None or LENGTH.allows(value)


def _check_one_width(sigma: object, gamma: object) -> None:
    if sigma is not None and gamma is not None:
        raise ValueError("Give Gaussian either sigma or gamma = 1 / (2 sigma²), not both.")


class MetricItself(Kernel):
    """A kernel that is its metric, of the rows as it embeds them."""

    is_positive_semidefinite = True

    def formula(self) -> Formula:
        return Formula(_identity)

    def rounding_error(self, reach: Bound, error: Bound, unit: float) -> tuple[Bound, Bound]:
        return 0.0, error


@public("kerneltrick.kernels")
class Linear(MetricItself):
    """The linear kernel, k(x, z) = x·z, whose feature map is the identity.

    See Also
    --------
    Cosine : The same, of rows scaled to unit length.
    Polynomial : Its powers.

    Examples
    --------
    >>> from kerneltrick.kernels import Linear
    >>> Linear()([[1, 2]], [[3, 4]])
    array([[11.]])
    """

    def _features(self, X: Matrix) -> Array:
        return polynomial_features(self.embed(X), degree=1, gamma=1, coef0=0)


@public("kerneltrick.kernels")
class Polynomial(Kernel):
    """The polynomial kernel, k(x, z) = (gamma x·z + coef0) ** degree.

    Parameters
    ----------
    degree : int
        At least 1.
    coef0 : float, default=0
        0 makes the kernel homogeneous; a positive value adds the monomials of every lower degree.
        With a negative one, the kernel is not positive semidefinite.
    gamma : float, default=1
        The scale of the inner product, above 0.

    See Also
    --------
    Linear : The homogeneous kernel of degree 1.
    Kernel.feature_map : Lists the monomials, with pure powers first.

    Examples
    --------
    >>> from kerneltrick.kernels import Polynomial
    >>> Polynomial(degree=2).feature_map([[1, 2]]).round(3)
    array([[1.   , 4.   , 2.828]])
    """

    _rules: ClassVar = {"degree": COUNT, "coef0": FINITE, "gamma": POSITIVE}

    def __init__(self, degree: int, coef0: float = 0, gamma: float = 1) -> None:
        self.degree = degree
        self.coef0 = coef0
        self.gamma = gamma

    @property
    def is_positive_semidefinite(self) -> bool:
        return self.coef0 >= 0

    def formula(self) -> Formula:
        return Formula(_polynomial, (float(self.gamma), float(self.coef0)), (int(self.degree),))

    def rounding_error(self, reach: Bound, error: Bound, unit: float) -> tuple[Bound, Bound]:
        growth = np.expm1(self.degree * (error + 3 * unit))
        return self.degree * unit, growth

    def ceiling(self, metric: Array) -> Array:
        return (self.gamma * metric + abs(self.coef0)) ** int(self.degree)

    def _features(self, X: Matrix) -> Array:
        if self.coef0 < 0:
            raise ValueError(f"{self!r} has no feature map: a negative coef0 makes it indefinite.")
        return polynomial_features(self.embed(X), int(self.degree), self.gamma, self.coef0)


@public("kerneltrick.kernels")
class Gaussian(Kernel):
    """The Gaussian or RBF kernel, k(x, z) = exp(-‖x - z‖² / (2 sigma²)).

    Give `sigma` or `gamma`; setting one clears the other. With neither, sigma is 1.

    Parameters
    ----------
    sigma : float or array-like of shape (n_features,), default=None
        The width, in the units of the features; or a width for each.
    gamma : float, default=None
        1 / (2 sigma²), so that k(x, z) = exp(-gamma ‖x - z‖²).

    See Also
    --------
    Matern, Laplacian : Kernels of distance that are less smooth.
    RationalQuadratic : One with heavier tails.

    Examples
    --------
    >>> from kerneltrick.kernels import Gaussian
    >>> Gaussian(sigma=2)([[0, 0]], [[0, 0], [2, 0]]).round(3)
    array([[1.   , 0.607]])
    >>> Gaussian(sigma=2).set_params(gamma=0.5)
    Gaussian(gamma=0.5)
    """

    metric = SQUARED_DISTANCE
    is_positive_semidefinite = True
    _rules: ClassVar = {
        "gamma": Rule(POSITIVE.description, lambda value: value is None or POSITIVE.allows(value)),
        "sigma": Rule(f"{LENGTH.description}, or one for each feature", _are_lengths),
    }

    def __init__(
        self, sigma: float | Sequence[float] | Array | None = None, gamma: float | None = None
    ) -> None:
        _check_one_width(sigma, gamma)
        self.sigma = sigma
        self.gamma = gamma

    def set_params(self, **params: object) -> Self:
        _check_one_width(params.get("sigma"), params.get("gamma"))
        return super().set_params(**params)

    def __setattr__(self, name: str, value: object) -> None:
        super().__setattr__(name, value)
        if name in self._rules and value is not None:
            super().__setattr__("gamma" if name == "sigma" else "sigma", None)

    @property
    def is_plain(self) -> bool:
        return not isinstance(self.sigma, SEQUENCES)

    def embed(self, X: Matrix) -> Matrix:
        X = super().embed(X)
        if self.is_plain:
            return X
        sigma = np.asarray(self.sigma, dtype=float)
        if len(sigma) != X.shape[1]:
            raise ValueError(f"sigma has {len(sigma)} widths, but X has {X.shape[1]} features.")
        if sparse.issparse(X):
            return sparse.csr_array((X.data / sigma[X.indices], X.indices, X.indptr), X.shape)
        return X / sigma

    @property
    def _rate(self) -> float:
        """Gamma, for the rows as they are embedded."""
        if self.gamma is not None:
            return float(self.gamma)
        if self.sigma is None or isinstance(self.sigma, Sequence | np.ndarray):
            return 0.5  # Sigma is 1, or `embed` has divided by it.
        return 0.5 / float(self.sigma) ** 2

    @property
    def smoothness(self) -> float:
        return 1 / self._rate

    @property
    def falloff(self) -> float:
        return 1 / self._rate

    @property
    def bulk(self) -> float:
        return BULK / self._rate

    def formula(self) -> Formula:
        return Formula(decay, (self._rate,))

    def rounding_error(self, reach: Bound, error: Bound, unit: float) -> tuple[Bound, Bound]:
        return decay_error(self._rate, reach, error, unit)

    def _features(self, X: Matrix) -> Array:
        raise ValueError(
            "The Gaussian kernel's feature map is infinite-dimensional. Use the dual form, k(X, Z)."
        )


@public("kerneltrick.kernels")
class Sigmoid(Kernel):
    """The sigmoid kernel, k(x, z) = tanh(gamma x·z + coef0).

    It is not positive semidefinite, so it has no feature map, and a fit may stop at a local
    optimum.

    Parameters
    ----------
    gamma : float, default=1
        The scale of the inner product, above 0.
    coef0 : float, default=0
        What is added to the scaled inner product.

    See Also
    --------
    check_kernel : Tells whether it is positive semidefinite on some data.

    Examples
    --------
    >>> from kerneltrick.kernels import Sigmoid
    >>> Sigmoid(gamma=0.5)([[1, 1]], [[1, 1], [-1, -1]]).round(3)
    array([[ 0.762, -0.762]])
    """

    _rules: ClassVar = {"gamma": POSITIVE, "coef0": FINITE}

    def __init__(self, gamma: float = 1, coef0: float = 0) -> None:
        self.gamma = gamma
        self.coef0 = coef0

    def formula(self) -> Formula:
        return Formula(_sigmoid, (float(self.gamma), float(self.coef0)))

    def rounding_error(self, reach: Bound, error: Bound, unit: float) -> tuple[Bound, Bound]:
        return (_TANH_ERROR + 2) * unit, error + 3 * unit

    def ceiling(self, metric: Array) -> Array:
        return self.gamma * metric + abs(self.coef0)  # As |tanh s| ≤ |s|.
