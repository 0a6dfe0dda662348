"""Kernels of distance besides the Gaussian: rougher ones, and one with heavier tails."""

import math
from typing import ClassVar

import numpy as np

from kerneltrick._core.runtime.public import public
from kerneltrick._core.runtime.traced import Traced
from kerneltrick.kernels._base import Bound, Kernel
from kerneltrick.kernels._formula import Formula, positive
from kerneltrick.kernels._metrics import MANHATTAN_DISTANCE, SQUARED_DISTANCE
from kerneltrick.kernels._parameters import FINITE, LENGTH, POSITIVE, Rule
from kerneltrick.kernels._standard import BULK, EXP_ERROR, decay, decay_error

_FADED = 700
"""exp(-s) has reached its floor by here, which a larger polynomial would lift above rounding."""
_LEAST_REACH = 1e-300
"""Keeps a bound finite where all rows are equal, and is too small to change any other."""


@positive
def _matern(squared_distance: Traced, order: int, rate: Traced) -> Traced:
    s = np.sqrt(np.maximum(squared_distance, 0)) * rate
    if order == 0:
        return decay(s, 1)
    s = np.minimum(s, _FADED)
    if order == 1:
        return decay(s, 1) * (s + 1)
    return decay(s, 1) * (s * (s * (1 / 3) + 1) + 1)


@positive
def _rational_quadratic(squared_distance: Traced, rate: Traced, alpha: Traced) -> Traced:
    return np.exp2(np.log2(np.maximum(squared_distance, 0) * rate + 1) * -alpha)


class ExponentialOfDistance(Kernel):
    """exp(-gamma × the metric)."""

    is_positive_semidefinite = True
    _rules: ClassVar = {"gamma": POSITIVE}

    def __init__(self, gamma: float = 1) -> None:
        self.gamma = gamma

    @property
    def bulk(self) -> float:
        return BULK / self.gamma

    def formula(self) -> Formula:
        return Formula(decay, (float(self.gamma),))

    def rounding_error(self, reach: Bound, error: Bound, unit: float) -> tuple[Bound, Bound]:
        return decay_error(self.gamma, reach, error, unit)


@public("kerneltrick.kernels")
class Laplacian(ExponentialOfDistance):
    """The Laplacian kernel, k(x, z) = exp(-gamma ‖x - z‖₁).

    It equals scikit-learn's `laplacian_kernel` with the same gamma.

    Parameters
    ----------
    gamma : float, default=1
        The rate of decay with the Manhattan distance, above 0.

    See Also
    --------
    Matern : With `nu=0.5`, the same function of the Euclidean distance.
    Gaussian : The same function of the squared Euclidean distance.

    Examples
    --------
    >>> from kerneltrick.kernels import Laplacian
    >>> Laplacian(gamma=0.5)([[0, 0]], [[0, 0], [1, 1]]).round(3)
    array([[1.   , 0.368]])
    """

    metric = MANHATTAN_DISTANCE


@public("kerneltrick.kernels")
class Matern(Kernel):
    """The Matérn kernel, a function of s = √(2 nu) ‖x - z‖ / length_scale.

    For nu = 0.5, 1.5 and 2.5 it is exp(-s) times 1, 1 + s and 1 + s + s²/3.

    Parameters
    ----------
    length_scale : float, default=1
        The width, in the units of the features.
    nu : {0.5, 1.5, 2.5}, default=1.5
        The higher, the smoother.

    See Also
    --------
    Gaussian : Its limit as nu grows.

    References
    ----------
    C. E. Rasmussen and C. K. I. Williams, *Gaussian Processes for Machine Learning*, MIT Press,
    2006, chapter 4.

    Examples
    --------
    >>> from kerneltrick.kernels import Matern
    >>> Matern(length_scale=5, nu=0.5)([[0, 0]], [[0, 0], [3, 4]]).round(3)
    array([[1.   , 0.368]])
    """

    metric = SQUARED_DISTANCE
    is_positive_semidefinite = True
    _rules: ClassVar = {
        "length_scale": LENGTH,
        "nu": Rule("0.5, 1.5 or 2.5", lambda nu: FINITE.allows(nu) and nu in (0.5, 1.5, 2.5)),
    }

    def __init__(self, length_scale: float = 1, nu: float = 1.5) -> None:
        self.length_scale = length_scale
        self.nu = nu

    @property
    def smoothness(self) -> float:
        if self.nu == 0.5:
            return 0.0  # It has a cusp at distance 0.
        return self.length_scale**2 / 1.5  # Exact for nu = 1.5, and safe for the flatter 2.5.

    @property
    def bulk(self) -> float:
        return BULK * self.length_scale**2

    def formula(self) -> Formula:
        return Formula(_matern, (math.sqrt(2 * self.nu) / self.length_scale,), (int(self.nu),))

    def rounding_error(self, reach: Bound, error: Bound, unit: float) -> tuple[Bound, Bound]:
        relative = (EXP_ERROR + 6) * unit
        if self.smoothness > 0:
            return relative, error / self.smoothness + 8 * unit
        # Distances come from differences here, whose error over the distance is largest far off.
        return relative, error / (2 * np.sqrt(reach + _LEAST_REACH) * self.length_scale) + 4 * unit


@public("kerneltrick.kernels")
class RationalQuadratic(Kernel):
    """The rational quadratic kernel, a mixture of Gaussians of many widths.

    k(x, z) = (1 + ‖x - z‖² / (2 alpha length_scale²)) ** -alpha.

    Parameters
    ----------
    length_scale : float, default=1
        The width, in the units of the features.
    alpha : float, default=1
        Above 0. The lower, the heavier the tails.

    See Also
    --------
    Gaussian : Its limit as alpha grows.

    References
    ----------
    C. E. Rasmussen and C. K. I. Williams, *Gaussian Processes for Machine Learning*, MIT Press,
    2006, chapter 4.

    Examples
    --------
    >>> from kerneltrick.kernels import RationalQuadratic
    >>> RationalQuadratic()([[0, 0]], [[0, 0], [1, 1]])
    array([[1. , 0.5]])
    """

    metric = SQUARED_DISTANCE
    is_positive_semidefinite = True
    _rules: ClassVar = {"length_scale": LENGTH, "alpha": POSITIVE}

    def __init__(self, length_scale: float = 1, alpha: float = 1) -> None:
        self.length_scale = length_scale
        self.alpha = alpha

    @property
    def smoothness(self) -> float:
        return 2.0 * self.length_scale**2

    @property
    def bulk(self) -> float:
        return BULK * self.smoothness

    def formula(self) -> Formula:
        return Formula(_rational_quadratic, (1 / (self.alpha * self.smoothness), float(self.alpha)))

    def rounding_error(self, reach: Bound, error: Bound, unit: float) -> tuple[Bound, Bound]:
        return (EXP_ERROR + 4 * self.alpha) * unit, error / self.smoothness + 4 * unit
