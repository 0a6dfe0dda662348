"""Sums of a linear kernel, through the explicit weight vector w."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from kerneltrick._core import policy
from kerneltrick._core.gram.base import Terms
from kerneltrick._core.gram.linear import centred
from kerneltrick._core.gram.rows import column_sums, compacted
from kerneltrick._core.model.expansions.base import Expansion, rows_at, rows_per_block
from kerneltrick._core.runtime.arrays import Array, Data, Matrix, read_only
from kerneltrick._core.runtime.jit import jit
from kerneltrick._core.runtime.vectors import add_scaled
from kerneltrick.kernels import Kernel

_ZERO_SUM = 1e-6
"""Coefficients that sum to less than this share of their sizes were constrained to sum to zero."""


@jit
def _add_moved_rows(vectors: Array, centre: Array, terms: Terms, weights: Array) -> None:
    offsets, positions, coef = terms
    for s in range(len(weights)):
        w = weights[s]
        for term in range(offsets[s], offsets[s + 1]):
            row, c = vectors[positions[term]], coef[term]
            for k in range(len(w)):
                w[k] += c * (row[k] - centre[k])


def _moved_weights(vectors: Matrix, terms: Terms) -> Matrix:
    coef = terms.matrix(vectors.shape[0])
    total = coef.sum(axis=1)
    total[abs(total) <= _ZERO_SUM * abs(coef).sum(axis=1)] = 0
    if not isinstance(vectors, np.ndarray):
        moved, centre = centred(vectors)
        return coef @ moved + sparse.csr_array(total[:, None]) @ sparse.csr_array(centre[None])
    vectors = read_only(np.ascontiguousarray(vectors, float))
    centre = column_sums(vectors) / max(1, len(vectors))
    weights = np.zeros((terms.sums, len(centre)))
    _add_moved_rows(vectors, centre, Terms(*map(read_only, terms)), weights)
    if total.any():
        weights += total[:, None] * centre
    return weights


def primal_weights(vectors: Matrix, terms: Terms) -> Matrix:
    """w = Σ c x for each sum, without the cancellation that a far-off origin would cause."""
    if isinstance(vectors, np.ndarray):
        return _moved_weights(vectors, terms)
    compact, columns = compacted(vectors)
    w = sparse.csr_array(_moved_weights(compact, terms))
    return sparse.csr_array((w.data, columns[w.indices], w.indptr), (terms.sums, vectors.shape[1]))


class LinearExpansion(Expansion):
    """Through w, for dense vectors. `view` makes new rows like those."""

    is_thread_safe = False  # BLAS brings threads of its own.

    def __init__(self, view: Callable[[Matrix], Matrix], vectors: Matrix, terms: Terms) -> None:
        self._view, self._weights = view, _moved_weights(vectors, terms)
        self.cycles_per_row = terms.sums * vectors.shape[1]
        self.block_rows = rows_per_block(terms.sums + vectors.shape[1])

    def sums(self, Z: Data, rows: slice | Array) -> Array:
        Z = self._view(rows_at(Z, rows))
        if not isinstance(Z, np.ndarray):  # SciPy would copy the weights, to transpose them.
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
        self,
        view: Callable[[Matrix], Matrix],
        compact: sparse.csr_array,
        columns: Array,
        terms: Terms,
    ) -> None:
        self._view, self._columns = view, columns.astype(np.int64)
        weights = sparse.csr_array(_moved_weights(compact, terms))
        self._weights = weights.T.toarray(order="C")
        entries = 1 + compact.nnz / max(1, compact.shape[0])
        self.cycles_per_row = entries * (
            terms.sums * policy.TERM_COST + policy.COLUMN_SEARCH_CYCLES
        )
        self.block_rows = rows_per_block(terms.sums + entries)

    def sums(self, Z: Data, rows: slice | Array) -> Array:
        Z = self._view(rows_at(Z, rows))
        if isinstance(Z, np.ndarray):
            return self._weights.T @ Z[:, self._columns].T
        out = np.zeros((Z.shape[0], self._weights.shape[1]))
        indices, starts = Z.indices.astype(np.int64), Z.indptr.astype(np.int64)
        _add_weights(np.array(Z.data, float), indices, starts, self._columns, self._weights, out)
        return np.ascontiguousarray(out.T)


def through_weights(kernel: Kernel, vectors: Matrix, terms: Terms) -> Expansion | None:
    """For a kernel that is linear in its view of the rows, unless w would be too large."""
    vectors = kernel.embed(vectors)
    affordable = policy.WEIGHTS_PER_ENTRY * vectors.size
    if isinstance(vectors, np.ndarray):
        is_small = terms.sums * vectors.shape[1] <= max(policy.MOST_DENSE_WEIGHTS, affordable)
        return LinearExpansion(kernel.embed, vectors, terms) if is_small else None
    compact, columns = compacted(vectors)
    is_small = terms.sums * len(columns) <= max(policy.MOST_SPARSE_WEIGHTS, affordable)
    return SparseLinearExpansion(kernel.embed, compact, columns, terms) if is_small else None
