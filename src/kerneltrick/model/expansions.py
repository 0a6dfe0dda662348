"""Weighted sums of kernel values between support vectors and new rows, for each kind of kernel."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import numpy as np
from scipy import sparse

from kerneltrick.gram.base import Terms
from kerneltrick.gram.composed import ComposedGram, Embedding, Leaf, is_linear, tiled_addends
from kerneltrick.gram.function import BLOCK_VALUES, KernelFunction
from kerneltrick.gram.linear import centred
from kerneltrick.gram.rounding import CHUNK_ERROR
from kerneltrick.gram.tiled import TiledGram
from kerneltrick.kernels import Kernel, Linear
from kerneltrick.kernels.checks import checked_block
from kerneltrick.kernels.metrics import dense
from kerneltrick.model.pairs import SumErrors
from kerneltrick.runtime.arrays import Array, Matrix, take
from kerneltrick.runtime.lazy import cached

AnyKernel: TypeAlias = Kernel | KernelFunction | Literal["precomputed"]

_BLOCK_ENTRIES = 2**19
"""Features and sums held at a time by each thread."""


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


class TiledExpansion(Expansion):
    def __init__(self, kernel: Kernel, vectors: Matrix, terms: Terms, threads: int) -> None:
        self._leaf, self._terms = Leaf(kernel, vectors, threads), Terms(*map(np.array, terms))
        self._gram: TiledGram = self._leaf.gram
        count = vectors.shape[0]
        entries = vectors.size / max(1, count) if sparse.issparse(vectors) else vectors.shape[1]
        self.cycles_per_row = count * self._gram.cost / 2 + len(terms.coef) / 4 + entries / 8
        self.block_rows = max(
            64, int(_BLOCK_ENTRIES / (2 * terms.sums + entries + self._gram.cost))
        )

    def sums(self, Z: Any, rows: slice | Array) -> Array:
        placed = self._gram.place(self._leaf.embed(rows_at(Z, rows)), 1)
        return self._gram.evaluate(self._terms, placed, 1)[0]

    @property
    def can_estimate(self) -> bool:
        return self._gram.rough() is not self._gram

    @cached
    def _masses(self) -> Array:
        terms, count = self._terms, self._leaf.X.shape[0]
        lengths = self._gram.rough().lengths(np.arange(count))[terms.positions]
        return np.bincount(terms.owners(), abs(terms.coef) * lengths, terms.sums)

    def estimates(self, Z: Any, rows: slice | Array) -> tuple[Array, SumErrors]:
        """The sums in float32, and bounds on their errors."""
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
        self.block_rows = max(64, _BLOCK_ENTRIES // (count + terms.sums))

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


def primal_weights(vectors: Matrix, terms: Terms) -> Matrix:
    """w = Σ c x for each sum, without the cancellation that a far-off origin would cause."""
    moved, centre = centred(vectors)
    coef = terms.matrix(vectors.shape[0])
    total = coef.sum(axis=1)
    total[abs(total) <= 1e-6 * abs(coef).sum(axis=1)] = 0  # The equality constraint, exactly.
    if not sparse.issparse(vectors):
        return coef @ moved + total[:, None] * centre
    return coef @ moved + sparse.csr_array(total[:, None]) @ sparse.csr_array(centre[None])


class LinearExpansion(Expansion):
    is_thread_safe = False  # BLAS brings threads of its own.

    def __init__(self, view: Callable[[Matrix], Matrix], vectors: Matrix, terms: Terms) -> None:
        """`vectors` are as the `view` makes them."""
        self._view, self._weights = view, dense(primal_weights(vectors, terms))
        entries = 1 if sparse.issparse(vectors) else vectors.shape[1]
        self.cycles_per_row = terms.sums * entries
        self.block_rows = max(64, _BLOCK_ENTRIES // (terms.sums + entries))

    def sums(self, Z: Any, rows: slice | Array) -> Array:
        return np.ascontiguousarray((self._view(rows_at(Z, rows)) @ self._weights.T).T)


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


def _has_small_weights(vectors: Matrix, terms: Terms) -> bool:
    return bool(terms.sums * vectors.shape[1] <= max(2**24, 4 * vectors.size))


def expansion_for(
    kernel: AnyKernel, vectors: Any, support: Array, terms: Terms, threads: int
) -> Expansion:
    if not isinstance(kernel, Kernel):
        return BlockExpansion(kernel, vectors, support, terms)
    if isinstance(kernel, Linear) and _has_small_weights(vectors, terms):
        return LinearExpansion(kernel.embed, vectors, terms)
    if is_linear(kernel.core) and _has_small_weights((view := Embedding(kernel, vectors)).X, terms):
        return LinearExpansion(view.embed, view.X, terms)
    if kernel.core.metric:
        return TiledExpansion(kernel, vectors, terms, threads)
    if not (addends := tiled_addends(kernel)):
        return ComposedExpansion(kernel, vectors, terms, threads)
    parts = [(w, expansion_for(k, vectors, support, terms, threads)) for w, k in addends if k]
    constant = sum(weight for weight, leaf in addends if not leaf)
    return AddedExpansion(parts, constant * np.bincount(terms.owners(), terms.coef, terms.sums))
