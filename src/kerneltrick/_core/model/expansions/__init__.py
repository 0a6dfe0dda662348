"""Weighted sums of kernel values between support vectors and new rows, for each kind of kernel."""

import numpy as np

from kerneltrick._core import policy
from kerneltrick._core.gram.base import Terms
from kerneltrick._core.gram.composed import ComposedGram, is_linear, tiled_addends
from kerneltrick._core.gram.function import AnyKernel
from kerneltrick._core.model.expansions.base import Expansion, rows_at, rows_per_block
from kerneltrick._core.model.expansions.linear import through_weights
from kerneltrick._core.model.expansions.tiled import TiledExpansion
from kerneltrick._core.runtime.arrays import Array, Data, Matrix, take
from kerneltrick.kernels import Kernel
from kerneltrick.kernels._checks import checked_block


class ComposedExpansion(Expansion):
    def __init__(self, kernel: Kernel, vectors: Matrix, terms: Terms, threads: int) -> None:
        count = vectors.shape[0]
        self._gram = ComposedGram(kernel, vectors, threads)
        self._coef = terms.matrix(count)
        self.cycles_per_row = count * self._gram.cost + len(terms.coef)
        self.block_rows = rows_per_block(count + terms.sums)

    def sums(self, Z: Data, rows: slice | Array) -> Array:
        return self._coef @ self._gram.cross(rows_at(Z, rows))


class AddedExpansion(Expansion):
    """A weighted sum of kernels, each of which is summed within its own tiles."""

    def __init__(self, parts: list[tuple[float, Expansion]], constant: Array) -> None:
        self._parts, self._constant = parts, constant[:, None]
        self.cycles_per_row = sum(part.cycles_per_row for _, part in parts)
        self.block_rows = min(part.block_rows for _, part in parts)

    def sums(self, Z: Data, rows: slice | Array) -> Array:
        return sum((weight * part.sums(Z, rows) for weight, part in self._parts), self._constant)


class BlockExpansion(Expansion):
    """For kernel values that come from the user, as a matrix or from a function."""

    def __init__(self, kernel: AnyKernel, vectors: Data, support: Array, terms: Terms) -> None:
        self._kernel, self._vectors, self._support = kernel, vectors, support
        self._coef = terms.matrix(len(support))
        self.is_thread_safe = not callable(kernel)
        self.cycles_per_row = policy.GIVEN_VALUE_CYCLES * len(support) + len(terms.coef)
        self.block_rows = max(1, policy.CALLED_VALUES // max(len(support), terms.sums))

    def sums(self, Z: Data, rows: slice | Array) -> Array:
        if not callable(self._kernel):
            return self._coef @ Z[rows].take(self._support, axis=1).T
        indices = np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows
        if not len(self._support):
            return np.zeros((self._coef.shape[0], len(indices)))
        return self._coef @ checked_block(self._kernel, take(Z, indices), self._vectors).T


def expansion_for(
    kernel: AnyKernel, vectors: Data, support: Array, terms: Terms, threads: int
) -> Expansion:
    if not isinstance(kernel, Kernel):
        return BlockExpansion(kernel, vectors, support, terms)
    if is_linear(kernel.core) and (linear := through_weights(kernel, vectors, terms)):
        return linear
    if kernel.core.metric:
        return TiledExpansion(kernel, vectors, terms, threads)
    if not (addends := tiled_addends(kernel)):
        return ComposedExpansion(kernel, vectors, terms, threads)
    parts = [
        (weight, expansion_for(leaf, vectors, support, terms, threads))
        for weight, leaf in addends
        if leaf is not None
    ]
    constant = sum(weight for weight, leaf in addends if leaf is None)
    return AddedExpansion(parts, constant * np.bincount(terms.owners(), terms.coef, terms.sums))
