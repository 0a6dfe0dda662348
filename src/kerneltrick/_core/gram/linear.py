"""The linear kernel, whose products go through the explicit weight vector."""

import numpy as np
from scipy import sparse

from kerneltrick._core import policy
from kerneltrick._core.gram.base import PartialGram
from kerneltrick._core.gram.rounding import ErrorBound, projection_error
from kerneltrick._core.gram.rows import FlatRows, column_sums, most_entries, norms_of, rows_of
from kerneltrick._core.gram.tiles.gram import TiledGram
from kerneltrick._core.gram.tiles.lazy_block import LazyBlock
from kerneltrick._core.runtime.arrays import Array, Matrix
from kerneltrick._core.runtime.jit import jit
from kerneltrick._core.runtime.threads import for_ranges
from kerneltrick._core.runtime.vectors import add_scaled, dot

_FAR = 0.9
"""A column is far from zero if its mean makes up this share of its mean square."""


def far_centre(mean: Array, mean_square: Array) -> Array:
    """For sparse rows, whose columns are moved only if they sit far from zero."""
    return np.where(mean**2 > _FAR * mean_square, mean, 0.0)


def moved_by(X: Matrix, centre: Array) -> Matrix:
    if isinstance(X, np.ndarray):
        return X - centre
    if not centre.any():
        return X
    ones = sparse.csr_array(np.ones((X.shape[0], 1)))
    return sparse.csr_array(X - ones @ sparse.csr_array(centre[None])).sorted_indices()


def centred(X: Matrix, overwrites: bool = False) -> tuple[Matrix, Array]:
    """X less a centre, and that centre. If it `overwrites`, a dense X is moved where it is."""
    count, width = max(1, X.shape[0]), X.shape[1]
    if not isinstance(X, np.ndarray):
        mean = np.bincount(X.indices, X.data, width) / count
        mean_square = np.bincount(X.indices, X.data**2, width) / count
        centre = far_centre(mean, mean_square)
    else:
        centre = column_sums(X) / count
        if overwrites:
            X -= centre
            return X, centre
    return moved_by(X, centre), centre


@jit
def _add_rows(rows: FlatRows, sources: Array, coef: Array, w: Array) -> None:
    for i in range(len(sources)):
        start, stop = rows.starts[sources[i]], rows.starts[sources[i] + 1]
        if rows.is_sparse:
            for entry in range(np.uint64(start), np.uint64(stop)):
                w[np.uint64(rows.columns[entry])] += coef[i] * rows.values[entry]
        else:
            add_scaled(w, 0, coef[i], rows.values, start, rows.width)


@jit
def _add_projections(rows: FlatRows, w: Array, targets: Array, out: Array) -> None:
    for t in range(len(targets)):
        start, stop = rows.starts[targets[t]], rows.starts[targets[t] + 1]
        if rows.is_sparse:
            total = 0.0
            for entry in range(np.uint64(start), np.uint64(stop)):
                total += w[np.uint64(rows.columns[entry])] * rows.values[entry]
            out[t] += total
        else:
            out[t] += dot(w, 0, rows.values, start, rows.width)


def _project(rows: FlatRows, w: Array, targets: Array, out: Array, threads: int) -> None:
    """Add each target's product with w to `out`."""
    entries = len(rows.values) / (len(rows.starts) - 1)
    for_ranges(
        lambda a, b: _add_projections(rows, w, targets[a:b], out[a:b]),
        len(targets),
        len(targets) * (2 * entries + policy.PROJECTING_OVERHEAD),
        threads,
    )


def projections(X: Matrix, w: Array, threads: int) -> Array:
    """X w, the same bit for bit whatever the number of threads, which BLAS does not promise."""
    out = np.zeros(X.shape[0])
    _project(rows_of(X), w, np.arange(len(out)), out, threads)
    return out


class LinearGram(PartialGram):
    """K = X Xᵀ. A product costs one pass over the sources and one over the targets."""

    is_positive_semidefinite = has_cheap_products = True

    def __init__(self, tiled: TiledGram) -> None:
        """`tiled` is the same matrix, in float64. It gives the blocks."""
        self._tiled, self._rows = tiled, rows_of(tiled.X)
        self._lengths = tiled.lengths(np.arange(tiled.X.shape[0]))
        self._error = projection_error(most_entries(self._rows))
        if tiled.integers:
            self._error = self._error.or_worse(tiled.rounding_error())
        self.cost, self.integers = self._tiled.cost, self._tiled.integers

    def largest_value(self) -> float:
        return self._tiled.largest_value()

    def block(self, sources: Array, targets: Array, out: Array, slots: Array, threads: int) -> None:
        self._tiled.block(sources, targets, out, slots, threads)

    def square(self, rows: Array, out: Array, threads: int) -> None:
        self._tiled.square(rows, out, threads)

    def has_lazy_rows(self, count: int) -> bool:
        return self._tiled.has_lazy_rows(count)

    def lazy_square(self, rows: Array, out: Array) -> LazyBlock | None:
        return self._tiled.lazy_square(rows, out)

    def squares(self, rows: Array, offsets: Array) -> Array:
        return self._tiled.squares(rows, offsets)

    def add_product(
        self, sources: Array, coef: Array, targets: Array, out: Array, threads: int
    ) -> None:
        self._add(self._rows, sources, self._lengths[sources], coef, targets, out, threads)

    def add_product_from(
        self, S: Matrix, coef: Array, targets: Array, out: Array, threads: int
    ) -> None:
        rows = rows_of(S)
        lengths = np.sqrt(norms_of(rows, power=2, threads=1))
        self._add(rows, np.arange(len(coef)), lengths, coef, targets, out, threads)

    def _add(
        self,
        rows: FlatRows,
        sources: Array,
        lengths: Array,
        coef: Array,
        targets: Array,
        out: Array,
        threads: int,
    ) -> None:
        w = np.zeros(self._rows.width)
        _add_rows(rows, sources, coef, w)
        _project(self._rows, w, targets, out[0], threads)
        # An upper bound, by the Cauchy-Schwarz inequality.
        out[1] += self._lengths[targets] * (abs(coef) * lengths).sum()

    def rounding_error(self, targets: Array | None = None) -> ErrorBound:
        return self._error

    def lengths(self, rows: Array) -> Array:
        return self._lengths[rows]
