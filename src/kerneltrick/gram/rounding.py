"""Bounds on the rounding error of the float32 tiles."""

import math

import numpy as np

from kerneltrick.gram.microkernels import CHUNK
from kerneltrick.kernels.base import Kernel
from kerneltrick.kernels.metrics import SQUARED_DISTANCE
from kerneltrick.runtime.arrays import Array

UNIT = 2.0**-24
SUM_ERROR = (math.sqrt(CHUNK) + 2) * UNIT
"""Of a chunk's weighted sum, relative to its magnitude."""
HORIZON = {4: 20, 8: 42}
"""By item size: the squared distance, in falloffs, past which a kernel value is below rounding."""
_BULK = 5


class ErrorTable:
    """A product's relative and absolute bounds, which grow with the target's norm.

    They are tabulated by the exponent and first two bits of that norm.
    """

    def __init__(
        self, kernel: Kernel, by_differences: bool, largest_norm: float, terms: int
    ) -> None:
        ceilings = (np.minimum(np.arange(1, 1025, dtype=np.int32), 1020) << 21).view(np.float32)
        norms = ceilings.astype(float)
        depth = min(terms, 1 + math.sqrt(terms))  # Errors in one sum add like a random walk.
        with np.errstate(over="ignore", invalid="ignore"):
            reach, error = _metric_error(kernel, by_differences, norms, largest_norm, depth)
            bounds = kernel.rounding_error(reach, UNIT * error, UNIT)
        assert bounds is not None
        relative, absolute = (bound + np.where(norms < 1e30, 0, np.inf) for bound in bounds)
        if math.isfinite(kernel.falloff):
            # Past the bulk, relative errors grow at most linearly while values fade exponentially.
            absolute += relative * math.exp(-_BULK - 1) / _BULK + math.exp(-HORIZON[4])
        self._relative, self._absolute = relative + SUM_ERROR, absolute

    def at(self, norms: Array) -> tuple[Array, Array]:
        steps = norms.view(np.int32) >> 21 & 1023
        return self._relative[steps], self._absolute[steps]


def _metric_error(
    kernel: Kernel, by_differences: bool, norms: Array, largest_norm: float, depth: float
) -> tuple[Array, Array]:
    """The size of the metric, and its error in units of rounding."""
    metric, x, z = kernel.metric, np.sqrt(norms), math.sqrt(largest_norm)
    assert metric is not None
    if metric.term:
        return norms + largest_norm, 2 * (depth + 4) * (norms + largest_norm)
    if metric.finish:
        return np.ones(len(x)), np.full(len(x), 2 * depth + 12)
    if metric is not SQUARED_DISTANCE:
        return x * z, (depth + 2) * x * z
    bulk = _BULK * kernel.falloff
    near = np.minimum(z, x + math.sqrt(bulk))
    reach = np.minimum((x + near) ** 2, bulk)
    error = 2 * np.sqrt(reach) * (x + near)  # From rounding the rows themselves.
    if by_differences:
        return reach, error + (depth + 2) * reach
    return reach, error + 2 * (depth * x * near + x**2 + near**2)
