"""The Gram matrix of any kernel object, from those of its leaves."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np

from kerneltrick._core.gram.base import Gram
from kerneltrick._core.gram.cache import BlockGram
from kerneltrick._core.gram.linear import LinearGram
from kerneltrick._core.gram.rounding import ErrorBound, combined_error, combined_lengths
from kerneltrick._core.gram.rows import in_best_layout, narrowed, used_columns
from kerneltrick._core.gram.tiles.gram import CACHING_COST, TiledGram
from kerneltrick._core.runtime.arrays import Array, Matrix
from kerneltrick._core.runtime.lazy import cached
from kerneltrick._core.runtime.threads import for_ranges
from kerneltrick.kernels._base import Addends, Kernel
from kerneltrick.kernels._metrics import INNER_PRODUCT
from kerneltrick.kernels._standard import MetricItself

_PIECE_VALUES = 2**17
"""Values of each leaf combined at a time, so that they stay in the second-level cache."""


class RowFunctionGram(BlockGram):
    """For a compiled function of two rows."""

    largest_value = 1.0

    def __init__(self, kernel: Kernel, X: Matrix) -> None:
        self._kernel, self._X, self.cost = kernel, X, 30.0 + 3 * X.shape[1]

    def block(self, sources: Array, targets: Array, out: Array, slots: Array, threads: int) -> None:
        left = self._X[sources]

        def fill(start: int, stop: int) -> None:
            out[slots, start:stop] = self._kernel.between(left, self._X[targets[start:stop]])

        for_ranges(fill, len(targets), len(sources) * len(targets) * self.cost, threads)

    def cross(self, Z: Matrix) -> Array:
        return self._kernel.between(self._X, Z)


class Embedding:
    """A leaf's view of the rows of X, without the columns that none uses, and of new rows."""

    def __init__(self, kernel: Kernel, X: Matrix) -> None:
        self._kernel, X = kernel, kernel.embed(X)
        self._columns = used_columns(X) if kernel.core.metric else None
        self.X = self._narrowed(X)

    def _narrowed(self, Z: Matrix) -> Matrix:
        metric = self._kernel.core.metric
        return (
            narrowed(Z, self._columns, metric.power) if metric and self._columns is not None else Z
        )

    def embed(self, Z: Matrix) -> Matrix:
        return self._narrowed(self._kernel.embed(Z))


class Leaf(Embedding):
    """A kernel that is not a sum or a product, with its Gram matrix."""

    def __init__(self, kernel: Kernel, X: Matrix, threads: int) -> None:
        super().__init__(kernel, X)
        self.gram: Any
        if kernel.core.metric:
            self.X = in_best_layout(self.X, threads)
            self.gram = TiledGram(kernel.core, self.X, threads)
        else:
            self.gram = RowFunctionGram(kernel.core, self.X)


def tiled_addends(kernel: Kernel) -> Addends:
    """The kernel's `addends`, if each of its leaves has one, and has tiles to be summed in."""
    leaves, addends = kernel.leaves(), kernel.addends() or []
    is_once_each = 0 < len(leaves) == sum(leaf is not None for _, leaf in addends)
    return addends if is_once_each and all(leaf.core.metric for leaf in leaves) else None


class ComposedGram(BlockGram):
    """Each leaf's tiles fill a small block, and the kernel combines those.

    A product with a weighted sum of leaves needs no blocks.
    """

    def __init__(self, kernel: Kernel, X: Matrix, threads: int) -> None:
        self._kernel, self._count = kernel, X.shape[0]
        self._leaves = [Leaf(leaf, X, threads) for leaf in kernel.leaves()]
        self._parts: list[Any] = [leaf.gram for leaf in self._leaves]
        self.is_positive_semidefinite = kernel.is_positive_semidefinite
        self.largest_value = abs(kernel.combine(part.largest_value for part in self._parts))
        self._addends = tiled_addends(kernel)

    @property
    def cost(self) -> float:  # type: ignore[override]
        combining = 1 if self._addends else 4 + len(self._parts)
        return combining + sum(part.cost for part in self._parts)

    def add_product(
        self, sources: Array, coef: Array, targets: Array, out: Array, threads: int
    ) -> None:
        if not self._addends:
            return super().add_product(sources, coef, targets, out, threads)
        parts = iter(self._parts)
        for weight, leaf in self._addends:
            if leaf:
                next(parts).add_product(sources, weight * coef, targets, out, threads)
            else:
                out += [[weight * coef.sum()], [abs(weight * coef).sum()]]
        return None

    def caching(self, rows: Array, budget: int) -> Gram:
        is_cheap = self._addends and self.cost <= CACHING_COST
        return self if is_cheap else super().caching(rows, budget)

    def block(self, sources: Array, targets: Array, out: Array, slots: Array, threads: int) -> None:
        height = min(max(1, len(sources)), 384)
        width = max(64, _PIECE_VALUES // height // 64 * 64)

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

        for_ranges(fill, len(targets), len(sources) * len(targets) * self.cost, threads, 64)

    def cross(self, Z: Matrix) -> Array:
        """The values between our rows and new ones, in float64."""
        values = self._kernel.combine(leaf.gram.cross(leaf.embed(Z)) for leaf in self._leaves)
        return np.broadcast_to(values, (self._count, Z.shape[0]))

    def rough(self) -> Gram:
        return self._rough

    @cached
    def _rough(self) -> Gram:
        parts = [part.rough() for part in self._parts]
        is_sound = self.is_positive_semidefinite and 1e-12 < self.largest_value < 1e12
        if not (is_sound and all(part.dtype == np.float32 for part in parts)):
            return self
        rough = copy.copy(self)
        rough._parts, rough.dtype = parts, np.dtype(np.float32)
        return rough

    def rounding_error(self, targets: Array | None = None) -> ErrorBound:
        leaves = [part.rounding_error(targets) for part in self._parts]
        return combined_error(self._kernel, leaves, self.dtype.itemsize)

    def lengths(self, rows: Array) -> Array:
        return combined_lengths(self._kernel, [p.lengths(rows) for p in self._parts], len(rows))


def is_linear(core: Kernel) -> bool:
    return isinstance(core, MetricItself) and core.metric is INNER_PRODUCT


def gram_of(kernel: Kernel, X: Matrix, threads: int) -> Any:
    """A float64 Gram matrix that also has a `largest_value`."""
    if not kernel.core.metric:
        return ComposedGram(kernel, X, threads)
    leaf = Leaf(kernel, X, threads)
    return LinearGram(leaf.X, threads) if is_linear(kernel.core) else leaf.gram
