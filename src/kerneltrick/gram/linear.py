"""The linear kernel, whose products go through the explicit weight vector."""

from typing import Any

import numpy as np
from scipy import sparse

from kerneltrick.gram.base import Gram
from kerneltrick.gram.rows import Rows, norms_of, rows_of
from kerneltrick.gram.tiled import TiledGram
from kerneltrick.kernels import Linear
from kerneltrick.runtime.arrays import Array, Matrix
from kerneltrick.runtime.jit import jit
from kerneltrick.runtime.threads import for_ranges
from kerneltrick.runtime.vectors import add_scaled, dot


def centred(X: Matrix) -> tuple[Matrix, Array]:
    """X less a centre, and that centre. Sparse columns move only if they sit far from zero."""
    if not sparse.issparse(X):
        centre = X.sum(axis=0) / max(1, len(X))
        return X - centre, centre
    count, width = X.shape
    mean = np.bincount(X.indices, X.data, width) / max(1, count)
    mean_square = np.bincount(X.indices, X.data**2, width) / max(1, count)
    centre = np.where(mean**2 > 0.9 * mean_square, mean, 0.0)
    if centre.any():
        X = sparse.csr_array(
            X - sparse.csr_array(np.ones((count, 1))) @ sparse.csr_array(centre[None])
        )
        X.sort_indices()
    return X, centre


@jit
def _add_rows(rows: Rows, sources: Array, coef: Array, w: Array) -> None:
    for i in range(len(sources)):
        start, stop = rows.starts[sources[i]], rows.starts[sources[i] + 1]
        if rows.is_sparse:
            for entry in range(np.uint64(start), np.uint64(stop)):
                w[np.uint64(rows.columns[entry])] += coef[i] * rows.values[entry]
        else:
            add_scaled(w, 0, coef[i], rows.values, start, rows.width)


@jit
def _add_projections(rows: Rows, w: Array, targets: Array, out: Array) -> None:
    for t in range(len(targets)):
        start, stop = rows.starts[targets[t]], rows.starts[targets[t] + 1]
        if rows.is_sparse:
            total = 0.0
            for entry in range(np.uint64(start), np.uint64(stop)):
                total += w[np.uint64(rows.columns[entry])] * rows.values[entry]
            out[t] += total
        else:
            out[t] += dot(w, 0, rows.values, start, rows.width)


class LinearGram(Gram):
    """K = X Xᵀ. A product costs one pass over the sources and one over the targets."""

    is_positive_semidefinite = has_cheap_products = True

    def __init__(self, X: Matrix, threads: int) -> None:
        self._tiled = TiledGram(Linear(), X, threads)
        self._rows = rows_of(X)
        self._lengths = np.sqrt(norms_of(self._rows, 2, threads))
        self.cost, self.largest_value = self._tiled.cost, self._tiled.largest_value

    def block(self, sources: Array, targets: Array, out: Array, slots: Array, threads: int) -> None:
        self._tiled.block(sources, targets, out, slots, threads)

    def square(self, rows: Array, out: Array, threads: int) -> None:
        self._tiled.square(rows, out, threads)

    def squares(self, rows: Array, offsets: Array) -> Array:
        return self._tiled.squares(rows, offsets)

    def add_product(
        self, sources: Array, coef: Array, targets: Array, out: Array, threads: int
    ) -> None:
        w = np.zeros(self._rows.width)
        _add_rows(self._rows, sources, coef, w)
        for_ranges(
            lambda a, b: _add_projections(self._rows, w, targets[a:b], out[0, a:b]),
            len(targets),
            len(targets) * (2 * len(self._rows.values) / len(self._lengths) + 10),
            threads,
        )
        # An upper bound, by the Cauchy-Schwarz inequality.
        out[1] += self._lengths[targets] * (abs(coef) * self._lengths[sources]).sum()

    def lengths(self, rows: Array) -> Any:
        return self._lengths[rows]
