"""The textbook's kernels."""

import math
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from kerneltrick._core.runtime.arrays import Array, Matrix
from kerneltrick.kernels._base import Formula, Kernel
from kerneltrick.kernels._feature_maps import polynomial_features
from kerneltrick.kernels._metrics import SQUARED_DISTANCE
from kerneltrick.kernels._parameters import COUNT, FINITE, LENGTH, POSITIVE, Rule

_SEQUENCES = list, tuple, np.ndarray
BULK = 5
"""A kernel of a distance has most of its weight within so many times its own scale."""
EXP_ERROR, _TANH_ERROR = 6, 16
"""The relative errors of our `exp2` and `tanh`, in units of rounding."""
_LEAST_DECAY = 1e-24
"""Our float32 `exp2` returns nothing smaller."""
_WORST_EXPONENT = 0.1
"""Past this error in its exponent, nothing is claimed for a value of `decay`."""


def _identity(product: Any) -> Any:
    return product


def _polynomial(product: Any, degree: int, gamma: Any, coef0: Any) -> Any:
    return np.power(gamma * product + coef0, degree)


def decay(distance: Any, gamma: Any) -> Any:
    return np.exp2(distance * (gamma * -math.log2(math.e)))


def decay_error(gamma: float, reach: Any, error: Any, unit: float) -> tuple[Any, Any]:
    """`Kernel.rounding_error` for `decay`, whose bulk is `BULK / gamma`."""
    exponent = gamma * (error + 4 * unit * reach)
    relative = np.expm1(np.minimum(exponent, _WORST_EXPONENT)) + EXP_ERROR * unit
    # Past the bulk, relative errors grow at most linearly while values fade exponentially.
    tail = 1.5 * relative * math.exp(-BULK - 1) / BULK + _LEAST_DECAY
    # As the true value lies between 0 and 1, any number is within its own size + 1 of it.
    is_lost = np.float64(exponent > _WORST_EXPONENT)
    return relative + is_lost, tail + is_lost


def _sigmoid(product: Any, gamma: Any, coef0: Any) -> Any:
    return np.tanh(gamma * product + coef0)


def _are_lengths(value: Any) -> bool:
    if isinstance(value, _SEQUENCES):
        return np.ndim(value) == 1 and len(value) > 0 and all(map(LENGTH.allows, value))
    return value is None or LENGTH.allows(value)


def _check_one_width(sigma: Any, gamma: float | None) -> None:
    if sigma is not None and gamma is not None:
        raise ValueError("Give Gaussian either sigma or gamma = 1 / (2 sigma²), not both.")


class MetricItself(Kernel):
    """A kernel that is its metric, of the rows as it embeds them."""

    is_positive_semidefinite = True

    def formula(self) -> Formula:
        return Formula(_identity)

    def rounding_error(self, reach: Any, error: Any, unit: float) -> tuple[Any, Any]:
        return 0.0, error


class Linear(MetricItself):
    """k(x, z) = x·z, whose feature map is the identity.

    Examples
    --------
    >>> Linear()([[1, 2]], [[3, 4]])
    array([[11.]])
    """

    def _features(self, X: Matrix) -> Array:
        return polynomial_features(self.embed(X), degree=1, gamma=1, coef0=0)


class Polynomial(Kernel):
    """k(x, z) = (gamma x·z + coef0) ** degree.

    Parameters
    ----------
    degree : int
        At least 1.
    coef0 : float, default=0
        0 makes the kernel homogeneous; a positive value adds the monomials of every lower degree.
    gamma : float, default=1
        The scale of the inner product, above 0.

    Examples
    --------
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

    def rounding_error(self, reach: Any, error: Any, unit: float) -> tuple[Any, Any]:
        growth = np.expm1(self.degree * (error + 3 * unit))
        return self.degree * unit, growth

    def ceiling(self, metric: Array) -> Array:
        return (self.gamma * metric + abs(self.coef0)) ** int(self.degree)

    def _features(self, X: Matrix) -> Array:
        if self.coef0 < 0:
            raise ValueError(f"{self!r} has no feature map: a negative coef0 makes it indefinite.")
        return polynomial_features(self.embed(X), int(self.degree), self.gamma, self.coef0)


class Gaussian(Kernel):
    """k(x, z) = exp(-‖x - z‖² / (2 sigma²)) = exp(-gamma ‖x - z‖²).

    Give `sigma` or `gamma`; setting one clears the other. With neither, sigma is 1.

    Parameters
    ----------
    sigma : float or array of shape (features,), optional
        The width, in the units of the features; or a width for each.
    gamma : float, optional
        1 / (2 sigma²).

    Examples
    --------
    >>> Gaussian(sigma=2).set_params(gamma=0.5)
    Gaussian(gamma=0.5)
    """

    metric = SQUARED_DISTANCE
    is_positive_semidefinite = True
    _rules: ClassVar = {
        "gamma": Rule(POSITIVE.description, lambda value: value is None or POSITIVE.allows(value)),
        "sigma": Rule(f"{LENGTH.description}, or one for each feature", _are_lengths),
    }

    def __init__(self, sigma: Any = None, gamma: float | None = None) -> None:
        _check_one_width(sigma, gamma)
        self.sigma, self.gamma = sigma, gamma

    def set_params(self, **params: Any) -> Self:
        _check_one_width(params.get("sigma"), params.get("gamma"))
        return super().set_params(**params)

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name in self._rules and value is not None:
            super().__setattr__("gamma" if name == "sigma" else "sigma", None)

    @property
    def is_plain(self) -> bool:
        return not isinstance(self.sigma, _SEQUENCES)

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
        return float(self.gamma or 0.5 / float(self.sigma or 1) ** 2) if self.is_plain else 0.5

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

    def rounding_error(self, reach: Any, error: Any, unit: float) -> tuple[Any, Any]:
        return decay_error(self._rate, reach, error, unit)

    def _features(self, X: Matrix) -> Array:
        raise ValueError(
            "The Gaussian kernel's feature map is infinite-dimensional. Use the dual form, k(X, Z)."
        )


class Sigmoid(Kernel):
    """k(x, z) = tanh(gamma x·z + coef0). It is not positive semidefinite, so it has no Φ.

    Parameters
    ----------
    gamma : float, default=1
        The scale of the inner product, above 0.
    coef0 : float, default=0
    """

    _rules: ClassVar = {"gamma": POSITIVE, "coef0": FINITE}

    def __init__(self, gamma: float = 1, coef0: float = 0) -> None:
        self.gamma = gamma
        self.coef0 = coef0

    def formula(self) -> Formula:
        return Formula(_sigmoid, (float(self.gamma), float(self.coef0)))

    def rounding_error(self, reach: Any, error: Any, unit: float) -> tuple[Any, Any]:
        return (_TANH_ERROR + 2) * unit, error + 3 * unit

    def ceiling(self, metric: Array) -> Array:
        return self.gamma * metric + abs(self.coef0)  # As |tanh s| ≤ |s|.
