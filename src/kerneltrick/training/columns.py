"""Weighted statistics of the features, for `gamma="scale"` and the warning about scales."""

from typing import NamedTuple

import numpy as np

from kerneltrick.gram.rows import Rows, rows_of
from kerneltrick.runtime.arrays import Array, Matrix
from kerneltrick.runtime.jit import jit

_DWARFED = 0.01
"""A column this much narrower than another has a ten-thousandth of its say in the kernel."""


class ColumnStatistics(NamedTuple):
    mean: Array
    variance: Array
    extent: Array
    """The largest value less the smallest."""

    def overall_variance(self, width: int) -> float:
        """The variance of all entries of `width` columns, of which any not described are zero.

        A spread that rounding of the values explains counts as zero.
        """
        centre = self.mean.sum() / width
        between = ((self.mean - centre) ** 2).sum() + (width - len(self.mean)) * centre**2
        variance = float(self.variance.sum() + between) / width
        return 0.0 if variance <= (4 * np.finfo(float).eps * centre) ** 2 < np.inf else variance

    def dwarfed(self) -> tuple[Array, int] | None:
        """The columns that the widest one drowns out, and that one, if they are half or more.

        Extent counts too, so that a rarely set flag is not mistaken for a narrow column.
        """
        widest, varies = int(self.variance.argmax()), self.extent > 0
        is_dwarfed = varies & (self.variance < _DWARFED**2 * self.variance[widest])
        is_dwarfed &= self.extent < _DWARFED * self.extent[widest]
        count = np.count_nonzero(is_dwarfed)
        is_most = count and 2 * count >= np.count_nonzero(varies)
        return (np.flatnonzero(is_dwarfed), widest) if is_most else None


@jit
def _describe(rows: Rows, share: Array, out: Array) -> None:
    for j in range(rows.width):
        out[j, 2], out[j, 3] = np.inf, -np.inf
    for stage in range(2):
        for row in range(len(share)):
            first = rows.starts[row]
            for entry in range(np.uint64(first), np.uint64(rows.starts[row + 1])):
                j = np.uint64(rows.columns[entry] if rows.is_sparse else np.int64(entry) - first)
                value = rows.values[entry]
                if stage == 0:
                    out[j, 0] += share[row] * value
                    out[j, 2], out[j, 3] = min(out[j, 2], value), max(out[j, 3], value)
                else:
                    out[j, 1] += share[row] * (value - out[j, 0]) ** 2
                    out[j, 4] += share[row]
                    out[j, 5] += 1
        for j in range(rows.width):
            if stage and out[j, 5] < len(share):  # Some zeros are not stored.
                out[j, 1] += max(0.0, 1 - out[j, 4]) * out[j, 0] ** 2
                out[j, 2], out[j, 3] = min(out[j, 2], 0.0), max(out[j, 3], 0.0)
            if stage and out[j, 2] == out[j, 3]:
                out[j, 0], out[j, 1] = out[j, 2], 0.0


def describe(X: Matrix, weight: Array) -> ColumnStatistics:
    out = np.zeros((X.shape[1], 6))
    _describe(rows_of(X), weight / weight.sum(), out)
    return ColumnStatistics(out[:, 0], out[:, 1], out[:, 3] - out[:, 2])
