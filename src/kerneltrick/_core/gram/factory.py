"""Which Gram matrix a kernel gets. The choice is made here, for every backend."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from kerneltrick._core import policy
from kerneltrick._core.gram.base import FLOAT64, Gram, Precision
from kerneltrick._core.gram.composed import ComposedGram, Embedding, is_linear
from kerneltrick._core.gram.function import AnyKernel, FunctionGram, KernelFunction
from kerneltrick._core.gram.linear import LinearGram, centred, projections
from kerneltrick._core.gram.precomputed import PrecomputedGram, stored_whole
from kerneltrick._core.gram.tiles.gram import TiledGram
from kerneltrick._core.gram.tiles.tiled_rows import Reference
from kerneltrick._core.runtime.arrays import Array, Data, Matrix
from kerneltrick.kernels import Kernel, Linear


class GramBuilder(ABC):
    """Makes each kind of Gram matrix for some rows, or raises ValueError if a backend cannot."""

    @abstractmethod
    def precomputed(self) -> Gram:
        """The rows are the matrix."""

    @abstractmethod
    def called(self, function: KernelFunction) -> Gram:
        """Of a Python callable."""

    @abstractmethod
    def linear(self, may_centre: bool) -> Gram:
        """X Xᵀ. If it centres the rows, it sets `Gram.centring_shift`."""

    @abstractmethod
    def formula(self, kernel: Kernel) -> Gram:
        """Of a formula of one metric, on the rows as they are."""

    @abstractmethod
    def composed(self, kernel: Kernel) -> Gram:
        """Of any other kernel object: a sum, a product, or one with its own view of the rows."""


def gram_of(kernel: AnyKernel, builder: GramBuilder, may_centre: bool = False) -> Gram:
    """The kernel's Gram matrix, in float64.

    Centring the rows changes only the intercept of a linear model whose coefficients sum to zero,
    and keeps a far-off origin from costing digits.
    """
    if isinstance(kernel, str):
        return builder.precomputed()
    if not isinstance(kernel, Kernel):
        return builder.called(kernel)
    if isinstance(kernel, Linear):
        return builder.linear(may_centre)
    if kernel.is_plain:
        return builder.formula(kernel)
    return builder.composed(kernel)


@dataclass(frozen=True)
class HostBuilder(GramBuilder):
    """For rows in this process's memory, which are fetched only in the form that is needed."""

    rows: Callable[[], Data]
    """As the caller gave them."""
    features: Callable[[], Matrix]
    """As the tiles take them, in a copy that may be changed."""
    threads: int
    dtype: Precision = FLOAT64
    reference: Reference | None = None
    """If the rows are part of a larger matrix."""

    def precomputed(self) -> Gram:
        return PrecomputedGram(self.rows())

    def called(self, function: KernelFunction) -> Gram:
        return FunctionGram(function, self.rows())

    def linear(self, may_centre: bool) -> Gram:
        if not may_centre:
            return LinearGram(self._tiled(Linear(), self.features()))
        X, centre = centred(self.features(), overwrites=True)
        gram = LinearGram(self._tiled(Linear(), X))
        gram.centring_shift = projections(X, centre, self.threads)
        return gram

    def formula(self, kernel: Kernel) -> Gram:
        return self._tiled(kernel, self.features())

    def _tiled(self, kernel: Kernel, X: Matrix) -> TiledGram:
        if self.reference is None:
            return TiledGram.quickest(kernel, X, self.threads)
        # The other parts' rows may not lie on the lattice of these.
        return TiledGram(kernel, X, self.threads, self.dtype, self.reference)

    def composed(self, kernel: Kernel) -> Gram:
        if kernel.core.metric is None:
            return ComposedGram(kernel, self.rows(), self.threads)
        # A single leaf needs no combining, once it has its view of the rows.
        X = Embedding(kernel, self.rows()).for_tiles(self.threads)
        if is_linear(kernel.core):
            return LinearGram(self._tiled(Linear(), X))
        return self._tiled(kernel.core, X)


def stored_if_room(gram: Gram, rows: Array, budget: int, threads: int) -> Gram:
    """All of a matrix up to the last of `rows`, if it is in this process and fits the budget."""
    count = int(rows.max()) + 1
    if gram.is_remote or np.dtype(float).itemsize * count**2 > budget:
        return gram
    return stored_whole(gram, count, threads)


def stored_if_it_pays(gram: Gram, rows: Array, sizes: Array, budget: int, threads: int) -> Gram:
    """All of K, computed once, if problems of these sizes on these rows would cost more."""
    pays = policy.stores_matrix(
        sizes=sizes, rows=len(rows), cost=gram.cost, is_callable=gram.is_called
    )
    return stored_if_room(gram, rows, budget, threads) if pays else gram
