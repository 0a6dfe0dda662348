"""Rows that have been sources of a product. Every shard keeps a copy, so each is sent once."""

import numpy as np
from scipy import sparse

from kerneltrick._core.runtime.arrays import Array, Matrix, offsets_of


def stacked(*parts: Matrix) -> Matrix:
    parts = tuple(part for part in parts if part.shape[0]) or parts[:1]
    if len(parts) == 1:
        return parts[0]
    if any(map(sparse.issparse, parts)):
        return sparse.vstack(list(map(sparse.csr_array, parts)), format="csr")
    return np.concatenate([np.asarray(part) for part in parts])


class RowLog:
    """Rows in the order of their arrival, in chunks that halve in size, so few are ever copied."""

    def __init__(self) -> None:
        self._chunks: list[Matrix] = []

    def __len__(self) -> int:
        return sum(chunk.shape[0] for chunk in self._chunks)

    def append(self, X: Matrix) -> None:
        while self._chunks and self._chunks[-1].shape[0] < 2 * X.shape[0]:
            X = stacked(self._chunks.pop(), X)
        self._chunks.append(X)

    def __getitem__(self, entries: Array) -> Matrix:
        """At least one entry."""
        edges = offsets_of(np.array([chunk.shape[0] for chunk in self._chunks]))
        chunk = edges.searchsorted(entries, "right") - 1
        parts = (self._chunks[k][entries[chunk == k] - edges[k]] for k in np.unique(chunk))
        return stacked(*parts)[chunk.argsort(kind="stable").argsort()]
