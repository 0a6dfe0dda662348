"""Weighted statistics of the features, for `gamma="scale"` and the warning about scales."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from kerneltrick._core import policy
from kerneltrick._core.gram.rows import FlatRows, rows_of
from kerneltrick._core.runtime.arrays import Array, Matrix, spans
from kerneltrick._core.runtime.jit import jit
from kerneltrick._core.runtime.simd import inlined
from kerneltrick._core.runtime.threads import for_each
from kerneltrick._core.runtime.traced import Traced
from kerneltrick._core.runtime.vectors import strides

_FIRST, _SECOND, _LOW, _HIGH, _COVERED = _TALLIES = range(5)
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
    first, second, low, high = (out + k * width for k in (_FIRST, _SECOND, _LOW, _HIGH))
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
def _tally(rows: FlatRows, share: Array, centre: Array, out: Array, start: int, stop: int) -> None:
    """By column, over stored entries: Σ share × (x - centre) and its square, min, max, Σ share."""
    for row in range(start, stop):
        if not rows.is_sparse:
            _count_row(rows.values, rows.starts[row], share[row], centre, out, rows.width)
            continue
        for entry in range(np.uint64(rows.starts[row]), np.uint64(rows.starts[row + 1])):
            j = rows.columns[entry]
            _count_entry(rows.values[entry], share[row], centre, out, rows.width, j)
            out[_COVERED, np.uint64(j)] += share[row]


def _tallies(rows: FlatRows, share: Array, centre: Array, threads: int) -> Array:
    """`_tally` of all the rows, in pieces that do not depend on the threads."""
    count = policy.tallied_pieces(entries=len(rows.values), columns=rows.width)
    pieces = spans(len(share), -(-len(share) // count))
    out = np.zeros((len(pieces), len(_TALLIES), rows.width))
    out[:, _LOW] = out[:, _HIGH] = centre

    def tally(k: int) -> None:
        _tally(rows, share, centre, out[k], pieces[k].start, pieces[k].stop)

    for_each(tally, len(pieces), threads)
    total = out[0]
    with np.errstate(over="ignore", invalid="ignore"):
        for piece in out[1:]:
            low, high = np.minimum(total[_LOW], piece[_LOW]), np.maximum(total[_HIGH], piece[_HIGH])
            total += piece
            total[_LOW], total[_HIGH] = low, high
    return total


def describe(X: Matrix, weight: Array, threads: int = 1) -> ColumnStatistics:
    # Measuring from the heaviest row keeps the digits that a far-off origin would take.
    heaviest = weight.argmax()
    centre = X[heaviest].copy() if isinstance(X, np.ndarray) else X[[heaviest]].toarray()[0]
    first, second, low, high, covered = _tallies(rows_of(X), weight / weight.sum(), centre, threads)
    with np.errstate(over="ignore", invalid="ignore"):
        if not isinstance(X, np.ndarray):
            has_zeros = np.bincount(X.indices, minlength=X.shape[1]) < len(weight)
            zeros = np.maximum(1 - covered, 0) * has_zeros
            first, second = first - zeros * centre, second + zeros * centre**2
            low, high = np.where(has_zeros, [np.minimum(low, 0), np.maximum(high, 0)], [low, high])
        return ColumnStatistics(centre + first, np.maximum(second - first**2, 0), low, high)
