"""Kernels of distance besides the Gaussian: rougher ones, and one with heavier tails."""

import math
from typing import Any, ClassVar

import numpy as np

from kerneltrick.kernels._base import Formula, Kernel
from kerneltrick.kernels._metrics import MANHATTAN_DISTANCE, SQUARED_DISTANCE
from kerneltrick.kernels._parameters import FINITE, LENGTH, POSITIVE, Rule
from kerneltrick.kernels._standard import BULK, EXP_ERROR, decay, decay_error

_FADED = 700
"""exp(-s) has reached its floor by here, which a larger polynomial would lift above rounding."""


def _matern(squared_distance: Any, order: int, rate: Any) -> Any:
    s = np.sqrt(np.maximum(squared_distance, 0)) * rate
    if order == 0:
        return decay(s, 1)
    s = np.minimum(s, _FADED)
    return decay(s, 1) * (s + 1 if order == 1 else s * (s * (1 / 3) + 1) + 1)


def _rational_quadratic(squared_distance: Any, rate: Any, alpha: Any) -> Any:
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

    def rounding_error(self, reach: Any, error: Any, unit: float) -> tuple[Any, Any]:
        return decay_error(self.gamma, reach, error, unit)


class Laplacian(ExponentialOfDistance):
    """k(x, z) = exp(-gamma ‖x - z‖₁), as scikit-learn's `laplacian_kernel`.

    Parameters
    ----------
    gamma : float, default=1
    """

    metric = MANHATTAN_DISTANCE


class Matern(Kernel):
    """The Matérn kernel of s = √(2 nu) ‖x - z‖ / length_scale.

    For nu = 0.5, 1.5 and 2.5 it is exp(-s) times 1, 1 + s and 1 + s + s²/3.

    Parameters
    ----------
    length_scale : float, default=1
    nu : {0.5, 1.5, 2.5}, default=1.5
        The higher, the smoother.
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
        return 0.0 if self.nu == 0.5 else self.length_scale**2 / 1.5

    @property
    def bulk(self) -> float:
        return BULK * self.length_scale**2

    def formula(self) -> Formula:
        return Formula(_matern, (math.sqrt(2 * self.nu) / self.length_scale,), (int(self.nu),))

    def rounding_error(self, reach: Any, error: Any, unit: float) -> tuple[Any, Any]:
        relative = (EXP_ERROR + 6) * unit
        if self.smoothness:
            return relative, error / self.smoothness + 8 * unit
        # Distances come from differences here, whose error over the distance is largest far off.
        return relative, error / (2 * np.sqrt(reach + 1e-300) * self.length_scale) + 4 * unit


class RationalQuadratic(Kernel):
    """k(x, z) = (1 + ‖x - z‖² / (2 alpha length_scale²)) ** -alpha: a mixture of Gaussians.

    Parameters
    ----------
    length_scale : float, default=1
    alpha : float, default=1
        The lower, the heavier the tails.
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

    def rounding_error(self, reach: Any, error: Any, unit: float) -> tuple[Any, Any]:
        return (EXP_ERROR + 4 * self.alpha) * unit, error / self.smoothness + 4 * unit
