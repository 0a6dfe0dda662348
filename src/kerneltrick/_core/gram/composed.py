"""The Gram matrix of any kernel object, from those of its leaves."""

from __future__ import annotations

import copy
import functools
import operator

import numpy as np

from kerneltrick._core import policy
from kerneltrick._core.gram.base import FLOAT32, CrossGram, Gram
from kerneltrick._core.gram.cache import BlockGram
from kerneltrick._core.gram.rounding import ErrorBound, combined_error, combined_lengths
from kerneltrick._core.gram.rows import in_best_layout, narrowed, used_columns
from kerneltrick._core.gram.tiles.gram import TiledGram
from kerneltrick._core.gram.tiles.microkernels import MOST_PANEL_ROWS
from kerneltrick._core.runtime.arrays import Array, Matrix
from kerneltrick._core.runtime.lazy import cached
from kerneltrick._core.runtime.threads import for_ranges
from kerneltrick.kernels._base import Addends, Kernel
from kerneltrick.kernels._metrics import INNER_PRODUCT
from kerneltrick.kernels._standard import MetricItself


def is_linear(core: Kernel) -> bool:
    """Whether it is the inner product of the rows as it embeds them."""
    return isinstance(core, MetricItself) and core.metric is INNER_PRODUCT


class RowFunctionGram(BlockGram, CrossGram):
    """For a compiled function of two rows."""

    def __init__(self, kernel: Kernel, X: Matrix) -> None:
        self._kernel, self._X = kernel, X
        self.cost = policy.ROW_FUNCTION_OVERHEAD + policy.ROW_FUNCTION_FEATURE_COST * X.shape[1]

    def block(self, sources: Array, targets: Array, out: Array, slots: Array, threads: int) -> None:
        left = self._X[sources]

        def fill(start: int, stop: int) -> None:
            out[slots, start:stop] = self._kernel.between(left, self._X[targets[start:stop]])

        for_ranges(fill, len(targets), len(sources) * len(targets) * self.cost, threads)

    def cross(self, Z: Matrix) -> Array:
        return self._kernel.between(self._X, Z)


class Embedding:
    """A leaf's view of the rows of X, without the columns that none uses, and of new rows."""

    def __init__(self, leaf: Kernel, X: Matrix) -> None:
        self._leaf = leaf
        X = leaf.embed(X)
        self._columns = used_columns(X) if leaf.core.metric else None
        self.X = self._narrowed(X)

    def _narrowed(self, Z: Matrix) -> Matrix:
        metric = self._leaf.core.metric
        if metric is None or self._columns is None:
            return Z
        return narrowed(Z, self._columns, metric.power)

    def embed(self, Z: Matrix) -> Matrix:
        return self._narrowed(self._leaf.embed(Z))

    def for_tiles(self, threads: int) -> Matrix:
        """Make `X` dense or sparse, as suits the tiles, and return it."""
        self.X = in_best_layout(self.X, threads)
        return self.X


def tiled_addends(kernel: Kernel) -> Addends:
    """The kernel's `addends`, if each of its leaves has one, and has tiles to be summed in."""
    leaves, addends = kernel.leaves(), kernel.addends() or []
    is_once_each = 0 < len(leaves) == sum(leaf is not None for _, leaf in addends)
    return addends if is_once_each and all(leaf.core.metric for leaf in leaves) else None


class ComposedGram(BlockGram, CrossGram):
    """Each leaf's tiles fill a small block, and the kernel combines those.

    A product with a weighted sum of leaves needs no blocks.
    """

    def __init__(self, kernel: Kernel, X: Matrix, threads: int) -> None:
        self._kernel, self._count = kernel, X.shape[0]
        self._addends = tiled_addends(kernel)
        self.is_positive_semidefinite = kernel.is_positive_semidefinite
        self._embeddings: list[Embedding] = []
        parts: list[CrossGram] = []
        for leaf in kernel.leaves():
            embedding = Embedding(leaf, X)
            self._embeddings.append(embedding)
            if leaf.core.metric:
                parts.append(TiledGram.quickest(leaf.core, embedding.for_tiles(threads), threads))
            else:
                parts.append(RowFunctionGram(leaf.core, embedding.X))
        self._exact_parts = parts
        self._use(list(parts))

    def _use(self, parts: list[Gram]) -> None:
        """Compute with these matrices of the leaves."""
        self._parts = parts
        self.integers = functools.reduce(operator.or_, (p.integers for p in parts), Gram.integers)
        combining = 1 if self._addends else policy.COMBINING_COST + len(parts)
        self.cost = combining + sum(part.cost for part in parts)

    def largest_value(self) -> float:
        return abs(self._kernel.combine(part.largest_value() for part in self._exact_parts))

    def add_product(
        self, sources: Array, coef: Array, targets: Array, out: Array, threads: int
    ) -> None:
        if not self._addends:
            super().add_product(sources, coef, targets, out, threads)
            return
        parts = iter(self._parts)
        for weight, leaf in self._addends:
            if leaf is None:
                out[0] += weight * coef.sum()
                out[1] += abs(weight * coef).sum()
            else:
                next(parts).add_product(sources, weight * coef, targets, out, threads)

    def caching(self, rows: Array, budget: int) -> Gram:
        if self._addends and self.cost <= policy.CACHING_COST:
            return self
        return super().caching(rows, budget)

    def block(self, sources: Array, targets: Array, out: Array, slots: Array, threads: int) -> None:
        height = min(max(1, len(sources)), policy.COMBINED_ROWS)
        width = max(1, policy.COMBINED_VALUES // height // MOST_PANEL_ROWS) * MOST_PANEL_ROWS

        def piece(part: Gram, rows: Array, columns: Array) -> Array:
            values = np.empty((len(rows), len(columns)), self.dtype)
            part.block(rows, columns, values, np.arange(len(rows)), 1)
            return values

        def fill(start: int, stop: int) -> None:
            for left in range(start, stop, width):
                columns = slice(left, min(left + width, stop))
                for top in range(0, len(sources), height):
                    rows = slice(top, top + height)
                    pieces = (piece(part, sources[rows], targets[columns]) for part in self._parts)
                    out[slots[rows], columns] = self._kernel.combine(pieces)

        cycles = len(sources) * len(targets) * self.cost
        for_ranges(fill, len(targets), cycles, threads, MOST_PANEL_ROWS)

    def cross(self, Z: Matrix) -> Array:
        leaves = zip(self._exact_parts, self._embeddings, strict=True)
        values = self._kernel.combine(part.cross(view.embed(Z)) for part, view in leaves)
        return np.broadcast_to(values, (self._count, Z.shape[0]))

    def as_float32(self) -> Gram:
        return self._float32

    def as_rounded(self) -> Gram:
        return self._rounded

    @cached
    def _float32(self) -> Gram:
        return self._of_float32([part.as_float32() for part in self._parts])

    @cached
    def _rounded(self) -> Gram:
        return self._of_float32([part.as_rounded() for part in self._parts])

    def _of_float32(self, parts: list[Gram]) -> Gram:
        """From these versions of the leaves if all are in float32, or else as it is."""
        is_in_range = policy.suits_float32(self.largest_value())
        is_sound = self.is_positive_semidefinite and is_in_range
        if not (is_sound and all(part.dtype == FLOAT32 for part in parts)):
            return self
        other = copy.copy(self)
        other.dtype = FLOAT32
        other._use(parts)
        return other

    def rounding_error(self, targets: Array | None = None) -> ErrorBound:
        leaves = [part.rounding_error(targets) for part in self._parts]
        return combined_error(self._kernel, leaves, self.dtype.itemsize)

    def lengths(self, rows: Array) -> Array:
        return combined_lengths(self._kernel, [p.lengths(rows) for p in self._parts], len(rows))
