"""The interface through which the solver and fitted models reach kernel values."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, NamedTuple, TypeAlias, TypeVar

import numpy as np
from scipy.sparse import csr_array

from kerneltrick._core.gram.rounding import ErrorBound
from kerneltrick._core.policy import Method
from kerneltrick._core.runtime.arrays import Array, Matrix, aligned, spans

if TYPE_CHECKING:
    from kerneltrick._core.gram.tiles.lazy_block import LazyBlock

Precision: TypeAlias = np.dtype[np.floating]
FLOAT32: Precision = np.dtype(np.float32)
FLOAT64: Precision = np.dtype(np.float64)
BLOCK_PADDING = 16
"""The rows of a square block are padded to a multiple of this many values, for whole vectors."""


Size = TypeVar("Size", int, Array)
_DIAGONAL_BLOCK = 64


def padded(size: Size) -> Size:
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
    def of(cls, matrix: Matrix) -> Terms:
        matrix = csr_array(matrix).sorted_indices()
        return cls(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64), matrix.data)

    @property
    def sums(self) -> int:
        return len(self.offsets) - 1

    def owners(self) -> Array:
        """The sum that each term belongs to."""
        return np.arange(self.sums).repeat(self.offsets[1:] - self.offsets[:-1])

    def matrix(self, width: int) -> csr_array:
        return csr_array((self.coef, self.positions, self.offsets), shape=(self.sums, width))


class Gram(ABC):
    """The Gram matrix K of some rows, which is never held whole. Rows go by their indices.

    A product gives two numbers per target: the sum Σ c·K, and its magnitude Σ |c·K|, from which
    its rounding error is bounded. Results never depend on `threads`.
    """

    dtype: Precision = FLOAT64
    cost: float
    """The estimated price of one value, in processor cycles."""
    cache_limit = 2**62
    """The most bytes that a cache of this matrix may take, whatever the budget."""
    has_cheap_products = False
    """Whether a product costs far less than its values would."""
    is_called = False
    """Whether values come from a Python callable."""
    is_stored = False
    """Whether all values were computed beforehand, and are only read."""
    integers = Method(0)
    """`LATTICE` or `ROUNDED_ROWS`, if inner products are those of small integers."""
    is_remote = False
    """Whether values are computed on a device or a cluster."""
    is_on_device = False
    is_thread_safe = True
    is_positive_semidefinite = False
    centring_shift: Array | None = None
    """If this is the linear kernel of rows x - m, then (x - m)·m for each."""

    @abstractmethod
    def block(self, sources: Array, targets: Array, out: Array, slots: Array, threads: int) -> None:
        """Write K[sources[i], targets] to `out[slots[i]]`."""

    def square(self, rows: Array, out: Array, threads: int) -> None:
        """Write K[rows, rows] to `out`, and zeros to any further columns."""
        out[:, len(rows) :] = 0
        self.block(rows, rows, out, np.arange(len(rows)), threads)

    def has_lazy_rows(self, count: int) -> bool:
        """Whether `lazy_square` pays for so many rows."""
        return False

    def lazy_square(self, rows: Array, out: Array) -> LazyBlock | None:
        """If it pays, write only the diagonal of `square`, and return what gives the other rows."""
        return None

    def block_memory(self, size: int) -> Array:
        """So many bytes, on a cache line, that suit being written by `square` again and again."""
        return aligned((size,), np.uint8)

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

    @property
    def has_mirrored_products(self) -> bool:
        """Whether `add_own_product` saves anything."""
        return False

    def add_own_product(self, rows: Array, coef: Array, out: Array, threads: int) -> None:
        """`add_product`, where the sources are the targets."""
        self.add_product(rows, coef, rows, out, threads)

    def diagonal(self, rows: Array) -> Array:
        """K[i, i] for each of some rows, exactly as the blocks have it."""
        out = np.empty(len(rows))
        for span in spans(len(rows), _DIAGONAL_BLOCK):
            square = np.empty((span.stop - span.start,) * 2, self.dtype)
            self.square(rows[span], square, 1)
            out[span] = square.diagonal()
        return out

    def largest_value(self) -> float:
        """The size of the largest value, which is not finite if float64 overflows; 1 if unknown."""
        return 1.0

    def as_float32(self) -> Gram:
        """The same matrix in float32 if that is cheaper and can be trusted, or else itself."""
        return self

    def as_rounded(self) -> Gram:
        """`as_float32`, or cheaper and coarser still, on rows rounded to 16-bit integers."""
        return self.as_float32()

    def rounding_error(self, targets: Array | None = None) -> ErrorBound:
        """Of the values at each of some targets, or else the worst at any."""
        return ErrorBound()

    def lengths(self, rows: Array) -> Array:
        """For each row, a length such that |K[i, j]| ≤ length[i] × length[j].

        Only a matrix that is positive semidefinite, or has an absolute error, needs to know them.
        """
        return np.ones(len(rows))

    def spatial_order(self, rows: Array) -> Array | None:
        """A stable permutation of `rows` that puts neighbours together, if only those interact."""
        return None

    def caching(self, rows: Array, budget: int) -> Gram:
        """The same values, for `rows` only, remembering up to `budget` bytes of them if it pays."""
        return self


class CrossGram(Gram):
    """A Gram matrix that also has values at new rows, as a model's predictions need."""

    @abstractmethod
    def cross(self, Z: Matrix) -> Array:
        """The values between all our rows and those of Z, in float64."""


class PartialGram(Gram):
    """A Gram matrix whose rows can be one part of many, as on a cluster."""

    @abstractmethod
    def add_product_from(
        self, S: Matrix, coef: Array, targets: Array, out: Array, threads: int
    ) -> None:
        """`add_product`, for sources S that are rows of another part."""
