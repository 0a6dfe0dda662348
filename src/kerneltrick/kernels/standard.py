"""The textbook's kernels."""

import math
from typing import Any, ClassVar, Self

import numpy as np

from kerneltrick.kernels.base import COUNT, FINITE, POSITIVE, Formula, Kernel, Metric, Rule
from kerneltrick.kernels.feature_maps import polynomial_features
from kerneltrick.runtime.arrays import Array, Matrix


def _identity(product: Any) -> Any:
    return product


def _polynomial(product: Any, degree: int, gamma: Any, coef0: Any) -> Any:
    return np.power(gamma * product + coef0, degree)


def _gaussian(squared_distance: Any, gamma: Any) -> Any:
    return np.exp2(squared_distance * (gamma * -math.log2(math.e)))


def _sigmoid(product: Any, gamma: Any, coef0: Any) -> Any:
    return np.tanh(gamma * product + coef0)


def _constant(product: Any, value: Any) -> Any:
    return 0 * product + value


class Linear(Kernel):
    """k(x, z) = x·z, whose feature map is the identity.

    Examples
    --------
    >>> Linear()([[1, 2]], [[3, 4]])
    array([[11.]])
    """

    is_positive_semidefinite = True

    def formula(self) -> Formula:
        return Formula(_identity)

    def rounding_error(self, reach: Any, error: Any, unit: float) -> tuple[Any, Any]:
        return 0.0, error

    def _features(self, X: Matrix) -> Array:
        return polynomial_features(X, degree=1, gamma=1, coef0=0)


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
        base = self.gamma * reach + abs(self.coef0)
        slope = self.degree * base ** (self.degree - 1)
        return self.degree * unit, slope * (self.gamma * error + 3 * unit * base)

    def _features(self, X: Matrix) -> Array:
        if self.coef0 < 0:
            raise ValueError(f"{self!r} has no feature map: a negative coef0 makes it indefinite.")
        return polynomial_features(X, int(self.degree), self.gamma, self.coef0)


class Gaussian(Kernel):
    """k(x, z) = exp(-‖x - z‖² / (2 sigma²)) = exp(-gamma ‖x - z‖²).

    Give `sigma` or `gamma`; setting one clears the other. With neither, sigma is 1.

    Parameters
    ----------
    sigma : float, optional
        The width, in the units of the features.
    gamma : float, optional
        1 / (2 sigma²).

    Examples
    --------
    >>> Gaussian(sigma=2).set_params(gamma=0.5)
    Gaussian(gamma=0.5)
    """

    metric = Metric.SQUARED_DISTANCE
    is_positive_semidefinite = True
    _rules: ClassVar = {
        "gamma": Rule(POSITIVE.description, lambda value: value is None or POSITIVE.allows(value)),
        "sigma": Rule(
            "a number from 1e-150 to 1e150",
            lambda value: value is None or (POSITIVE.allows(value) and 1e-150 <= value <= 1e150),
        ),
    }

    def __init__(self, sigma: float | None = None, gamma: float | None = None) -> None:
        self.sigma: float | None
        self.gamma: float | None
        self.set_params(sigma=sigma, gamma=gamma)

    def set_params(self, **params: Any) -> Self:
        if params.get("sigma") is not None and params.get("gamma") is not None:
            raise ValueError("Give Gaussian either sigma or gamma = 1 / (2 sigma²), not both.")
        return super().set_params(**params)

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name in self._rules and value is not None:
            super().__setattr__("gamma" if name == "sigma" else "sigma", None)

    @property
    def _rate(self) -> float:
        return float(self.gamma or 0.5 / float(self.sigma or 1) ** 2)

    @property
    def falloff(self) -> float:
        return 1 / self._rate

    def formula(self) -> Formula:
        return Formula(_gaussian, (self._rate,))

    def rounding_error(self, reach: Any, error: Any, unit: float) -> tuple[Any, Any]:
        return np.expm1(self._rate * (error + 3 * unit * reach)) + 4 * unit, 0.0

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
        return 16 * unit, self.gamma * error + 3 * unit * (self.gamma * reach + abs(self.coef0))


class Constant(Kernel):
    """k(x, z) = value: what scikit-learn's kernels become with `gamma=0` or `degree=0`."""

    _rules: ClassVar = {"value": FINITE}

    def __init__(self, value: float) -> None:
        self.value = value

    def formula(self) -> Formula:
        return Formula(_constant, (float(self.value),))
