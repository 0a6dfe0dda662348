"""What sets the size of a problem's gradients, so that tolerances can follow the data's units."""

import numpy as np

from kerneltrick._core.gram.base import Gram
from kerneltrick._core.runtime.arrays import Array
from kerneltrick._core.runtime.lazy import cached

_SAMPLED_ROWS = 64
_SAME_SHARE = 0.999
_NO_VARIANCE = 1e-12
"""A variance below this share of k(x, x) is rounding."""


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
        return variance if variance > _NO_VARIANCE * abs(own) else 1.0

    @cached
    def unit(self) -> float:
        """k(x, x) if that is the same for all rows and above 1, as for a sum of Gaussians; or 1.

        Other kernels may owe their size to a few wide columns that have no part in the solution.
        """
        own = self._sample.diagonal()
        least = float(own.min())
        is_constant = least > _SAME_SHARE * own.max()
        return least if is_constant and least > 1 else 1.0

    @cached
    def typical_weight(self) -> float:
        weight = self._weight[self._weight > 0]
        return float(np.partition(weight, len(weight) // 2)[len(weight) // 2])
