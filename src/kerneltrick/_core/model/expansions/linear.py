"""Sums of a linear kernel, through the explicit weight vector w."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from kerneltrick._core.gram.base import Terms
from kerneltrick._core.gram.linear import centred
from kerneltrick._core.gram.rows import compacted
from kerneltrick._core.model.expansions.base import Expansion, rows_at, rows_per_block
from kerneltrick._core.runtime.arrays import Array, Matrix, spans
from kerneltrick._core.runtime.jit import jit
from kerneltrick._core.runtime.vectors import add_scaled
from kerneltrick.kernels import Kernel

_MOVED_COLUMNS, _MOVED_ENTRIES = 16, 2**22
"""Vectors are moved to their centre so much at a time, rather than copied whole."""
_MOST_WEIGHTS = 2**24
"""Past this, and past a few times the vectors' own size, w is not worth its memory."""
_SEARCH_CYCLES = 100
"""To find a column among those that are used."""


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


def primal_weights(vectors: Matrix, terms: Terms) -> Matrix:
    """w = Σ c x for each sum, without the cancellation that a far-off origin would cause."""
    if not sparse.issparse(vectors):
        return _moved_weights(vectors, terms)
    compact, columns = compacted(vectors)
    w = _moved_weights(compact, terms)
    return sparse.csr_array((w.data, columns[w.indices], w.indptr), (terms.sums, vectors.shape[1]))


class LinearExpansion(Expansion):
    """Through w, for dense vectors. `view` makes new rows like those."""

    is_thread_safe = False  # BLAS brings threads of its own.

    def __init__(self, view: Callable[[Matrix], Matrix], vectors: Matrix, terms: Terms) -> None:
        self._view, self._weights = view, _moved_weights(vectors, terms)
        self.cycles_per_row = terms.sums * vectors.shape[1]
        self.block_rows = rows_per_block(terms.sums + vectors.shape[1])

    def sums(self, Z: Any, rows: slice | Array) -> Array:
        Z = self._view(rows_at(Z, rows))
        if sparse.issparse(Z):  # SciPy would copy the weights, to transpose them.
            Z, columns = compacted(Z)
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
        self.block_rows = rows_per_block(terms.sums + entries)

    def sums(self, Z: Any, rows: slice | Array) -> Array:
        Z = self._view(rows_at(Z, rows))
        if not sparse.issparse(Z):
            return self._weights.T @ Z[:, self._columns].T
        out = np.zeros((Z.shape[0], self._weights.shape[1]))
        indices, starts = Z.indices.astype(np.int64), Z.indptr.astype(np.int64)
        _add_weights(np.array(Z.data, float), indices, starts, self._columns, self._weights, out)
        return np.ascontiguousarray(out.T)


def through_weights(kernel: Kernel, vectors: Matrix, terms: Terms) -> Expansion | None:
    """For a kernel that is linear in its view of the rows, unless w would be too large."""
    vectors = kernel.embed(vectors)
    if not sparse.issparse(vectors):
        is_small = terms.sums * vectors.shape[1] <= max(_MOST_WEIGHTS, 4 * vectors.size)
        return LinearExpansion(kernel.embed, vectors, terms) if is_small else None
    compact, columns = compacted(vectors)
    is_small = terms.sums * len(columns) <= max(_MOST_WEIGHTS // 4, 4 * vectors.size)
    return SparseLinearExpansion(kernel.embed, compact, columns, terms) if is_small else None
