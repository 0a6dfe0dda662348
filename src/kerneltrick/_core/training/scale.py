"""What sets the size of a problem's gradients, so that tolerances can follow the data's units."""

import numpy as np

from kerneltrick._core.gram.base import Gram
from kerneltrick._core.runtime.arrays import Array
from kerneltrick._core.runtime.lazy import cached

_SAMPLED_ROWS = 64
_SAME_SHARE = 0.999


class RowScale:
    """Of some rows of a Gram matrix and their weights, worked out on demand."""

    def __init__(self, gram: Gram, rows: Array, weight: Array) -> None:
        self._gram, self._rows, self._weight = gram, rows, weight
        self.samples = len(rows)

    @cached
    def _sample(self) -> Array:
        rows = self._rows[:: 1 + len(self._rows) // _SAMPLED_ROWS].copy()
        K = np.empty((len(rows), len(rows)))
        self._gram.block(rows, rows, K, np.arange(len(rows)), 1)
        return K

    @cached
    def variance(self) -> float:
        """Of the rows in feature space; or 1 if there is none."""
        K, count = self._sample, len(self._sample)
        own = float(K.trace()) / count
        variance = own - float(K.sum()) / count**2
        return variance if variance > 1e-12 * abs(own) else 1.0

    @cached
    def unit(self) -> float:
        """k(x, x) if that is the same for all rows and above 1, as for a sum of Gaussians; or 1.

        Other kernels may owe their size to a few wide columns that have no part in the solution.
        """
        own = self._sample.diagonal()
        least = float(own.min())
        return least if 1 < least > _SAME_SHARE * own.max() else 1.0

    @cached
    def typical_weight(self) -> float:
        weight = self._weight[self._weight > 0]
        return float(np.partition(weight, len(weight) // 2)[len(weight) // 2])
