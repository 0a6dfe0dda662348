"""The interface through which the solver and fitted models reach kernel values."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from kerneltrick._core.gram.rounding import ErrorBound
from kerneltrick._core.runtime.arrays import Array

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
BLOCK_PADDING = 16
"""The rows of a square block are padded to a multiple of this many values, for whole vectors."""


def padded(size: Any) -> Any:
    return (size + (BLOCK_PADDING - 1)) & -BLOCK_PADDING


class Terms(NamedTuple):
    """Several weighted sums of kernel values, in compressed rows.

    Sum `s` has the terms `offsets[s]:offsets[s + 1]`, in ascending order of `positions`.
    """

    offsets: Array
    positions: Array
    coef: Array

    @classmethod
    def single(cls, coef: Array) -> Terms:
        return cls(np.array([0, len(coef)]), np.arange(len(coef)), coef)

    @classmethod
    def of(cls, matrix: Any) -> Terms:
        matrix = csr_array(matrix).sorted_indices()
        return cls(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64), matrix.data)

    @property
    def sums(self) -> int:
        return len(self.offsets) - 1

    def owners(self) -> Array:
        """The sum that each term belongs to."""
        return np.arange(self.sums).repeat(self.offsets[1:] - self.offsets[:-1])

    def matrix(self, width: int) -> Any:
        return csr_array((self.coef, self.positions, self.offsets), shape=(self.sums, width))


class Gram(ABC):
    """The Gram matrix K of some rows, which is never held whole. Rows go by their indices.

    A product gives two numbers per target: the sum Σ c·K, and its magnitude Σ |c·K|, from which
    its rounding error is bounded. Results never depend on `threads`.
    """

    dtype: np.dtype[Any] = FLOAT64
    cost: float
    """The rough price of one value, in processor cycles."""
    cache_limit = 2**62
    """The most bytes that a cache of this matrix may take, whatever the budget."""
    has_cheap_products = False
    """Whether a product costs far less than its values would."""
    is_thread_safe = True
    is_positive_semidefinite = False

    @abstractmethod
    def block(self, sources: Array, targets: Array, out: Array, slots: Array, threads: int) -> None:
        """Write K[sources[i], targets] to `out[slots[i]]`."""

    def square(self, rows: Array, out: Array, threads: int) -> None:
        """Write K[rows, rows] to `out`, and zeros to any further columns."""
        out[:, len(rows) :] = 0
        self.block(rows, rows, out, np.arange(len(rows)), threads)

    def squares(self, rows: Array, offsets: Array) -> Array:
        """The padded `square` of each segment of `rows`, one after another."""
        sizes = np.diff(offsets) * padded(np.diff(offsets))
        out = np.empty(sizes.sum(), self.dtype)
        pieces = zip(np.split(rows, offsets[1:-1]), np.split(out, sizes.cumsum()[:-1]), strict=True)
        for segment, block in pieces:
            if len(segment):
                self.square(segment, block.reshape(len(segment), -1), 1)
        return out

    @abstractmethod
    def add_product(
        self, sources: Array, coef: Array, targets: Array, out: Array, threads: int
    ) -> None:
        """Add `coef @ K[sources, targets]` to `out[0]`, and its magnitude to `out[1]`."""

    def rough(self) -> Gram:
        """The same matrix in float32 if that is cheaper and can be trusted, or else itself."""
        return self

    def rounding_error(self, targets: Array | None = None) -> ErrorBound:
        """Of the values at each of some targets, or else the worst at any."""
        return ErrorBound()

    def lengths(self, rows: Array) -> Array:
        """For each row, a length such that |K[i, j]| ≤ length[i] × length[j].

        Only a matrix that is positive semidefinite, or has an absolute error, needs to know them.
        """
        return np.ones(len(rows))

    def preferred_order(self, rows: Array) -> Array | None:
        """A stable permutation of `rows` that makes products with them faster, if there is one."""
        return None

    def caching(self, rows: Array, budget: int) -> Gram:
        """The same values, for `rows` only, remembering up to `budget` bytes of them if it pays."""
        return self
