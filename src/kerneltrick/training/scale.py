"""What sets the size of a problem's gradients, so that tolerances can follow the data's units."""

import numpy as np

from kerneltrick.gram.base import Gram
from kerneltrick.runtime.arrays import Array
from kerneltrick.runtime.lazy import cached

_SAMPLED_ROWS = 64


class RowScale:
    """Of some rows of a Gram matrix and their weights, worked out on demand."""

    def __init__(self, gram: Gram, rows: Array, weight: Array) -> None:
        self._gram, self._rows, self._weight = gram, rows, weight
        self.samples = len(rows)

    @cached
    def spread(self) -> float:
        """The variance of the rows in feature space, but at most 1; or 1 if there is none."""
        rows = self._rows[:: 1 + len(self._rows) // _SAMPLED_ROWS].copy()
        K, count = np.empty((len(rows), len(rows))), len(rows)
        self._gram.block(rows, rows, K, np.arange(count), 1)
        own = float(K.trace()) / count
        spread = own - float(K.sum()) / count**2
        return min(spread, 1.0) if spread > 1e-12 * abs(own) else 1.0

    @cached
    def typical_weight(self) -> float:
        weight = self._weight[self._weight > 0]
        return float(np.partition(weight, len(weight) // 2)[len(weight) // 2])
