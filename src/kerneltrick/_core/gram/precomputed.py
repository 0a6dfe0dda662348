"""A Gram matrix that is given whole."""

import numpy as np

from kerneltrick._core import policy
from kerneltrick._core.gram.base import FLOAT32, FLOAT64, Gram, Precision, padded
from kerneltrick._core.gram.rounding import UNIT, ErrorBound
from kerneltrick._core.gram.stored import add_rows, gather, read_row
from kerneltrick._core.runtime.arrays import Array, read_only
from kerneltrick._core.runtime.jit import jit
from kerneltrick._core.runtime.threads import for_ranges
from kerneltrick._core.runtime.vectors import add_scaled, dot

_ASYMMETRY, _SUMMED_ASYMMETRY = 1e-6, 5e-6
"""What float32 rounding explains: relative to a row's largest value, and in a sum to its length."""


@jit
def _gather_squares(store: Array, rows: Array, offsets: Array, widths: Array, out: Array) -> None:
    place = 0
    for b in range(len(widths)):
        members = rows[offsets[b] : offsets[b + 1]]
        for row in members:
            read_row(store, row, members, is_run=False, out=out, place=place)
            place += widths[b]


class PrecomputedGram(Gram):
    """A symmetric float32 or float64 matrix, read as `dtype`. It is never copied whole.

    Its values are exact by definition, unless they were computed by an `origin`.
    """

    cost = policy.SCATTERED_READING_COST

    def __init__(self, K: Array, dtype: Precision = FLOAT64, origin: Gram | None = None) -> None:
        self._K = K.T if K.flags.f_contiguous else K
        self.dtype, self._origin = dtype, origin
        self.cache_limit = max(
            policy.LEAST_MATRIX_CACHE_BYTES, K.nbytes // policy.MATRIX_CACHE_DIVISOR
        )
        if origin is not None:
            self.is_stored = True
            self.centring_shift = origin.centring_shift

    def block(self, sources: Array, targets: Array, out: Array, slots: Array, threads: int) -> None:
        gather(self._K, sources, targets, out, slots, threads)

    def squares(self, rows: Array, offsets: Array) -> Array:
        sizes = np.diff(offsets)
        out = np.zeros((sizes * padded(sizes)).sum())
        _gather_squares(read_only(self._K), rows, offsets, padded(sizes), out)
        return out

    def add_product(
        self, sources: Array, coef: Array, targets: Array, out: Array, threads: int
    ) -> None:
        nothing = np.empty((0, 0), self.dtype)
        add_rows(self._K, nothing, sources, coef.astype(self.dtype), targets, out, threads)

    def as_float32(self) -> Gram:
        sizes = abs(self._K.diagonal())
        varies = np.ptp(self._K[0]) > policy.LEAST_FLOAT32_VARIATION * sizes[0]
        if varies and policy.suits_float32(sizes.max()):
            return PrecomputedGram(self._K, FLOAT32, self._origin)
        return self

    def rounding_error(self, targets: Array | None = None) -> ErrorBound:
        relative, absolute = self._origin.rounding_error(targets) if self._origin else (0.0, 0.0)
        if self.dtype == np.float64:
            return ErrorBound(relative, absolute)
        return ErrorBound(
            relative + UNIT[FLOAT32.itemsize], absolute + float(np.finfo(np.float32).tiny)
        )

    def lengths(self, rows: Array) -> Array:
        return self._origin.lengths(rows) if self._origin else super().lengths(rows)


@jit
def _probe(
    K: Array, v: Array, start: int, stop: int, rows: Array, squares: Array, columns: Array
) -> None:
    n = len(v)
    for i in range(start, stop):
        rows[i], squares[i] = dot(v, 0, K, i * n, n), dot(K, i * n, K, i * n, n)
        add_scaled(columns, 0, v[i], K, i * n, n)


def check_symmetric(given: Array, threads: int) -> None:
    """Raise if a matrix and its transpose differ by more than float32 rounding, or are not finite.

    Comparing Kv with Kᵀv for a random v reads the matrix once, in order.
    """
    K = read_only(given.T if given.flags.f_contiguous else given)
    n = len(K)
    v = np.random.default_rng(0).uniform(1, 2, n) * (-1.0) ** np.arange(n)
    rows, squares, parts = np.empty(n), np.empty(n), []

    def probe(start: int, stop: int) -> None:
        columns = np.zeros(n)
        parts.append(columns)
        _probe(K, v, start, stop, rows, squares, columns)

    for_ranges(probe, n, K.size, threads)
    with np.errstate(all="ignore"):
        # Rounding errors add up like a random walk, so they grow with the row's length.
        excess = abs(rows - sum(parts)) - _SUMMED_ASYMMETRY * np.sqrt(squares + np.median(squares))
        if (excess <= 0).all():
            return
        row = excess.argmax()
        column = abs(K[row] - K[:, row]).argmax()
        a, b = given[row, column], given[column, row]
        if not (abs(a - b) <= _ASYMMETRY * abs(K[row]).max() and np.isfinite(K).all()):
            raise ValueError(
                f"A precomputed kernel matrix must be symmetric, but X[{row}, {column}] is "
                f"{a:.9g} and X[{column}, {row}] is {b:.9g}."
            )


def stored_whole(gram: Gram, count: int, threads: int) -> PrecomputedGram:
    """All of a float64 Gram matrix of `count` rows, computed once for many solves to read."""
    K = np.empty((count, count))
    gram.square(np.arange(count), K, threads)
    return PrecomputedGram(K, origin=gram)
