"""Weighted sums of kernel values between support vectors and new rows, for each kind of kernel."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import numpy as np
from scipy import sparse

from kerneltrick.gram.base import Terms
from kerneltrick.gram.composed import ComposedGram, Leaf, is_linear, tiled_addends
from kerneltrick.gram.function import BLOCK_VALUES, KernelFunction
from kerneltrick.gram.linear import centred
from kerneltrick.gram.rounding import CHUNK_ERROR
from kerneltrick.gram.tiled import TiledGram
from kerneltrick.kernels import Kernel
from kerneltrick.kernels.checks import checked_block
from kerneltrick.model.pairs import SumErrors
from kerneltrick.runtime.arrays import Array, Matrix, spans, take
from kerneltrick.runtime.jit import jit
from kerneltrick.runtime.lazy import cached
from kerneltrick.runtime.vectors import add_scaled

AnyKernel: TypeAlias = Kernel | KernelFunction | Literal["precomputed"]

_BLOCK_ENTRIES = 2**19
"""Features and sums held at a time by each thread."""
_MOVED_COLUMNS, _MOVED_ENTRIES = 16, 2**22
"""Vectors are moved to their centre so much at a time, rather than copied whole."""
_MOST_WEIGHTS, _SEARCH_CYCLES = 2**24, 100
_MANY_SUMS, _FEW_ROWS = 2**13, 4
"""A tile keeps every sum for a whole panel of rows. Past so many sums that takes too much memory,
and for so few rows it wastes most lanes, so the kernel values are then summed afterwards."""


def rows_at(Z: Matrix, rows: slice | Array) -> Matrix:
    if isinstance(Z, np.ndarray):
        return np.ascontiguousarray(Z[rows], dtype=object if Z.dtype == object else np.float64)
    is_whole = isinstance(rows, slice) and rows.stop - rows.start == Z.shape[0]
    return Z if is_whole else Z[rows]


class Expansion(ABC):
    cycles_per_row: float
    block_rows: int
    """How many rows to evaluate at a time."""
    is_thread_safe = True

    @abstractmethod
    def sums(self, Z: Any, rows: slice | Array) -> Array:
        """The sums at some rows of Z, in float64: shape (sums, rows)."""


def _rows_per_block(entries: float, least: int = 64) -> int:
    """For rows that each take so many numbers. The `least` fills a panel, if memory allows."""
    return max(1, int(_BLOCK_ENTRIES / entries), min(least, int(4 * _BLOCK_ENTRIES / entries)))


class TiledExpansion(Expansion):
    def __init__(self, kernel: Kernel, vectors: Matrix, terms: Terms, threads: int) -> None:
        self._leaf = Leaf(kernel, vectors, threads)
        # Read-only arrays, as from a memory map, would be compiled for anew.
        self._terms = Terms(*(np.require(array, requirements=["C", "W"]) for array in terms))
        self._gram: TiledGram = self._leaf.gram
        self._masses: Array | None = None
        count = vectors.shape[0]
        entries = vectors.size / max(1, count) if sparse.issparse(vectors) else vectors.shape[1]
        self.cycles_per_row = count * self._gram.cost / 2 + len(terms.coef) / 4 + entries / 8
        self._shuns_panels = terms.sums > _MANY_SUMS or self._gram.has_huge_rows
        if self._shuns_panels:
            self.block_rows = _rows_per_block(terms.sums + count + min(entries, 2**15))
        else:
            entries += 2 * terms.sums + self._gram.cost
            self.block_rows = max(64, _rows_per_block(entries))
        self._wastes_lanes = len(terms.coef) > 4096 + 2 * count or self._gram.has_long_rows

    @cached
    def _coef(self) -> Matrix:
        return self._terms.matrix(self._leaf.X.shape[0])

    def sums(self, Z: Any, rows: slice | Array) -> Array:
        is_few, Z = Z.shape[0] <= _FEW_ROWS, self._leaf.embed(rows_at(Z, rows))
        if self._shuns_panels or (self._wastes_lanes and is_few):
            return self._coef @ self._gram.cross(Z)
        return self._gram.evaluate(self._terms, self._gram.place(Z, 1), 1)[0]

    def prepare_estimates(self) -> bool:
        """Whether there can be `estimates`. What they need is made here, not by every thread."""
        if self._shuns_panels or (gram := self._gram.rough()) is self._gram:
            return False
        if self._masses is None:
            terms, lengths = self._terms, gram.lengths(np.arange(self._leaf.X.shape[0]))
            sizes = abs(terms.coef) * lengths[terms.positions]
            self._masses = np.bincount(terms.owners(), sizes, terms.sums)
        return True

    def estimates(self, Z: Any, rows: slice | Array) -> tuple[Array, SumErrors]:
        """The sums in float32, and bounds on their errors."""
        assert self._masses is not None
        gram = self._gram.rough()
        placed = gram.place(self._leaf.embed(rows_at(Z, rows)), 1)
        sums, magnitudes = gram.evaluate(self._terms, placed, 1)
        relative, absolute = gram.error_at(placed.norms)
        with np.errstate(invalid="ignore", over="ignore"):  # A row may be beyond float32.
            absolute = absolute * gram.lengths_at(placed.norms)
        return sums, SumErrors(magnitudes, self._masses, relative + CHUNK_ERROR, absolute)


class ComposedExpansion(Expansion):
    def __init__(self, kernel: Kernel, vectors: Matrix, terms: Terms, threads: int) -> None:
        self._gram, count = ComposedGram(kernel, vectors, threads), vectors.shape[0]
        self._coef = terms.matrix(count)
        self.cycles_per_row = count * self._gram.cost + len(terms.coef)
        self.block_rows = _rows_per_block(count + terms.sums)

    def sums(self, Z: Any, rows: slice | Array) -> Array:
        return self._coef @ self._gram.cross(rows_at(Z, rows))


class AddedExpansion(Expansion):
    """A weighted sum of kernels, each of which is summed within its own tiles."""

    def __init__(self, parts: list[tuple[float, Expansion]], constant: Array) -> None:
        self._parts, self._constant = parts, constant[:, None]
        self.cycles_per_row = sum(part.cycles_per_row for _, part in parts)
        self.block_rows = min(part.block_rows for _, part in parts)

    def sums(self, Z: Any, rows: slice | Array) -> Array:
        return sum((weight * part.sums(Z, rows) for weight, part in self._parts), self._constant)


def _moved_weights(vectors: Matrix, terms: Terms) -> Matrix:
    coef = terms.matrix(vectors.shape[0])
    total = coef.sum(axis=1)
    total[abs(total) <= 1e-6 * abs(coef).sum(axis=1)] = 0  # The equality constraint, exactly.
    if sparse.issparse(vectors):
        moved, centre = centred(vectors)
        return coef @ moved + sparse.csr_array(total[:, None]) @ sparse.csr_array(centre[None])
    weights = np.empty((terms.sums, vectors.shape[1]))
    for columns in spans(
        vectors.shape[1], _MOVED_COLUMNS + _MOVED_ENTRIES // (len(vectors) + terms.sums)
    ):
        moved, centre = centred(vectors[:, columns])
        weights[:, columns] = coef @ moved + total[:, None] * centre
    return weights


def _compacted(vectors: Matrix) -> tuple[Matrix, Array]:
    """Sparse vectors without the columns that they do not use, and the columns that are left."""
    columns, places = np.unique(vectors.indices, return_inverse=True)
    shape = vectors.shape[0], len(columns)
    return sparse.csr_array((vectors.data, places, vectors.indptr), shape), columns


def primal_weights(vectors: Matrix, terms: Terms) -> Matrix:
    """w = Σ c x for each sum, without the cancellation that a far-off origin would cause."""
    if not sparse.issparse(vectors):
        return _moved_weights(vectors, terms)
    compact, columns = _compacted(vectors)
    w = _moved_weights(compact, terms)
    return sparse.csr_array((w.data, columns[w.indices], w.indptr), (terms.sums, vectors.shape[1]))


class LinearExpansion(Expansion):
    """Through w, for dense vectors. `view` makes new rows like those."""

    is_thread_safe = False  # BLAS brings threads of its own.

    def __init__(self, view: Callable[[Matrix], Matrix], vectors: Matrix, terms: Terms) -> None:
        self._view, self._weights = view, _moved_weights(vectors, terms)
        self.cycles_per_row = terms.sums * vectors.shape[1]
        self.block_rows = _rows_per_block(terms.sums + vectors.shape[1])

    def sums(self, Z: Any, rows: slice | Array) -> Array:
        Z = self._view(rows_at(Z, rows))
        if sparse.issparse(Z):  # SciPy would copy the weights, to transpose them.
            Z, columns = _compacted(Z)
            return np.ascontiguousarray((Z @ self._weights.T[columns]).T)
        return self._weights @ Z.T


@jit
def _add_weights(
    values: Array, indices: Array, starts: Array, columns: Array, weights: Array, out: Array
) -> None:
    """Add to `out` each sparse row's product with the `weights` of some sorted `columns`."""
    sums = out.shape[1]
    for row in range(len(out)):
        for entry in range(starts[row], starts[row + 1]):
            place, size = 0, len(columns)
            while size > 1:  # A binary search, without branches.
                half = size // 2
                place += half * (columns[place + half] <= indices[entry])
                size -= half
            if size and columns[place] == indices[entry]:
                add_scaled(out, row * sums, values[entry], weights, place * sums, sums)


class SparseLinearExpansion(Expansion):
    """Through w, which is kept only for the columns that the vectors use."""

    def __init__(
        self, view: Callable[[Matrix], Matrix], compact: Matrix, columns: Array, terms: Terms
    ) -> None:
        self._view, self._columns = view, columns.astype(np.int64)
        self._weights = _moved_weights(compact, terms).T.toarray(order="C")
        entries = 1 + compact.nnz / max(1, compact.shape[0])
        self.cycles_per_row = entries * (terms.sums / 4 + _SEARCH_CYCLES)
        self.block_rows = _rows_per_block(terms.sums + entries)

    def sums(self, Z: Any, rows: slice | Array) -> Array:
        Z = self._view(rows_at(Z, rows))
        if not sparse.issparse(Z):
            return self._weights.T @ Z[:, self._columns].T
        out = np.zeros((Z.shape[0], self._weights.shape[1]))
        indices, starts = Z.indices.astype(np.int64), Z.indptr.astype(np.int64)
        _add_weights(np.array(Z.data, float), indices, starts, self._columns, self._weights, out)
        return np.ascontiguousarray(out.T)


class BlockExpansion(Expansion):
    """For kernel values that come from the user, as a matrix or from a function."""

    def __init__(self, kernel: AnyKernel, vectors: Any, support: Array, terms: Terms) -> None:
        self._kernel, self._vectors, self._support = kernel, vectors, support
        self._coef = terms.matrix(len(support))
        self.is_thread_safe = not callable(kernel)
        self.cycles_per_row = 4 * len(support) + len(terms.coef)
        self.block_rows = max(1, BLOCK_VALUES // max(len(support), terms.sums))

    def sums(self, Z: Any, rows: slice | Array) -> Array:
        if not callable(self._kernel):
            return self._coef @ Z[rows].take(self._support, axis=1).T
        indices = np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows
        if not len(self._support):
            return np.zeros((self._coef.shape[0], len(indices)))
        return self._coef @ checked_block(self._kernel, take(Z, indices), self._vectors).T


def _through_weights(kernel: Kernel, vectors: Matrix, terms: Terms) -> Expansion | None:
    """For a kernel that is linear in its view of the rows, unless w would be too large."""
    vectors = kernel.embed(vectors)
    if not sparse.issparse(vectors):
        is_small = terms.sums * vectors.shape[1] <= max(_MOST_WEIGHTS, 4 * vectors.size)
        return LinearExpansion(kernel.embed, vectors, terms) if is_small else None
    compact, columns = _compacted(vectors)
    is_small = terms.sums * len(columns) <= max(_MOST_WEIGHTS // 4, 4 * vectors.size)
    return SparseLinearExpansion(kernel.embed, compact, columns, terms) if is_small else None


def expansion_for(
    kernel: AnyKernel, vectors: Any, support: Array, terms: Terms, threads: int
) -> Expansion:
    if not isinstance(kernel, Kernel):
        return BlockExpansion(kernel, vectors, support, terms)
    if is_linear(kernel.core) and (linear := _through_weights(kernel, vectors, terms)):
        return linear
    if kernel.core.metric:
        return TiledExpansion(kernel, vectors, terms, threads)
    if not (addends := tiled_addends(kernel)):
        return ComposedExpansion(kernel, vectors, terms, threads)
    parts = [(w, expansion_for(k, vectors, support, terms, threads)) for w, k in addends if k]
    constant = sum(weight for weight, leaf in addends if not leaf)
    return AddedExpansion(parts, constant * np.bincount(terms.owners(), terms.coef, terms.sums))
