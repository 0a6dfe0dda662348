"""Weighted statistics of the features, for `gamma="scale"` and the warning about scales."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from kerneltrick._core.gram.rows import FlatRows, rows_of
from kerneltrick._core.runtime.arrays import Array, Matrix
from kerneltrick._core.runtime.jit import jit
from kerneltrick._core.runtime.simd import inlined
from kerneltrick._core.runtime.traced import Traced
from kerneltrick._core.runtime.vectors import strides

_DWARFED = 0.01
"""A column this much narrower than another has a ten-thousandth of its say in the kernel."""


class ColumnStatistics(NamedTuple):
    mean: Array
    variance: Array
    low: Array
    high: Array

    @classmethod
    def pooled(cls, parts: Sequence[Self], weights: Array) -> Self:
        """Of all the rows, from those of some parts and their total weights."""
        means, variances, lows, highs = map(np.array, zip(*parts, strict=True))
        shares = weights / weights.sum()
        with np.errstate(over="ignore", invalid="ignore"):
            mean = means[0] + shares @ (means - means[0])
            variance = shares @ (variances + (means - mean) ** 2)
        return cls(mean, variance, lows.min(axis=0), highs.max(axis=0))

    @property
    def extent(self) -> Array:
        with np.errstate(over="ignore"):
            return self.high - self.low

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
        widest = int(self.variance.argmax())
        if self.variance.min() >= _DWARFED**2 * self.variance[widest]:
            return None
        varies = self.extent > 0
        is_dwarfed = varies & (self.variance < _DWARFED**2 * self.variance[widest])
        is_dwarfed &= self.extent < _DWARFED * self.extent[widest]
        count = np.count_nonzero(is_dwarfed)
        is_most = count > 0 and 2 * count >= np.count_nonzero(varies)
        return (np.flatnonzero(is_dwarfed), widest) if is_most else None


def _count(
    x: Traced, weight: Traced, centre: Traced, out: Traced, width: Traced, j: Traced
) -> None:
    """Count x in column `j`, or a vector of them from there on."""
    first, second, low, high = (out + k * width for k in range(4))
    moved = x - centre.load(j, x.lanes)
    first[j] = first.load(j, x.lanes) + moved * weight
    second[j] = second.load(j, x.lanes) + moved * moved * weight
    low[j], high[j] = np.minimum(x, low.load(j, x.lanes)), np.maximum(x, high.load(j, x.lanes))


_count_entry = inlined(_count)


@inlined
def _count_row(
    values: Traced, start: Traced, weight: Traced, centre: Traced, out: Traced, width: Traced
) -> None:
    for j, lanes in strides(width, values.lanes):
        _count(values.load(start + j, lanes), weight, centre, out, width, j)


@jit
def _tally(rows: FlatRows, share: Array, centre: Array, out: Array) -> None:
    """By column, over stored entries: Σ share × (x - centre) and its square, min, max, Σ share."""
    for row in range(len(share)):
        if not rows.is_sparse:
            _count_row(rows.values, rows.starts[row], share[row], centre, out, rows.width)
            continue
        for entry in range(np.uint64(rows.starts[row]), np.uint64(rows.starts[row + 1])):
            j = rows.columns[entry]
            _count_entry(rows.values[entry], share[row], centre, out, rows.width, j)
            out[4, np.uint64(j)] += share[row]


def describe(X: Matrix, weight: Array) -> ColumnStatistics:
    rows, out = rows_of(X), np.zeros((5, X.shape[1]))
    first, second, low, high, covered = out
    # Measuring from the heaviest row keeps the digits that a far-off origin would take.
    heaviest = weight.argmax()
    centre = X[heaviest].copy() if isinstance(X, np.ndarray) else X[[heaviest]].toarray()[0]
    low[:] = high[:] = centre
    _tally(rows, weight / weight.sum(), centre, out)
    with np.errstate(over="ignore", invalid="ignore"):
        if not isinstance(X, np.ndarray):
            has_zeros = np.bincount(X.indices, minlength=X.shape[1]) < len(weight)
            zeros = np.maximum(1 - covered, 0) * has_zeros
            first, second = first - zeros * centre, second + zeros * centre**2
            low, high = np.where(has_zeros, [np.minimum(low, 0), np.maximum(high, 0)], [low, high])
        return ColumnStatistics(centre + first, np.maximum(second - first**2, 0), low, high)
