"""What a kernel of one metric and its rows' norms settle, wherever its values are computed."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Iterator
from typing import Self

import numpy as np

from kerneltrick._core import policy
from kerneltrick._core.gram.base import FLOAT32, FLOAT64, Gram
from kerneltrick._core.gram.rounding import (
    UNIT,
    Arithmetic,
    ErrorBound,
    ErrorTable,
    Reals,
    value_error,
)
from kerneltrick._core.runtime.arrays import Array
from kerneltrick._core.runtime.lazy import cached
from kerneltrick.kernels._base import Kernel
from kerneltrick.kernels._metrics import SQUARED_DISTANCE


class FormulaGram(Gram):
    """`norms` are in the precision, and from the origin, that the values are computed with.

    The rows may be part of a larger matrix, whose `largest_norm` then counts.
    """

    def __init__(
        self, kernel: Kernel, norms: Array, is_sparse: bool, largest_norm: float | None = None
    ) -> None:
        assert kernel.metric is not None
        self._kernel, self._metric = kernel, kernel.metric
        self._norms, self.dtype = norms, norms.dtype
        self.is_positive_semidefinite = kernel.is_positive_semidefinite
        self._is_sparse = is_sparse
        self.largest_norm = float(norms.max(initial=0)) if largest_norm is None else largest_norm
        reach = self._expansion_reach() * kernel.smoothness
        self._cancels = kernel.metric is SQUARED_DISTANCE and self.largest_norm > reach
        self._by_differences = self._cancels and not is_sparse
        self._repairs = self._cancels and is_sparse and self.dtype == FLOAT64

    @abstractmethod
    def _in_float32(self) -> Iterator[Self]:
        """This matrix in each way that float32 allows, the quickest first."""

    @abstractmethod
    def _depth(self) -> int:
        """The most roundings that one term of the metric passes through."""

    def _expansion_reach(self) -> float:
        return policy.EXPANSION_REACH[self.dtype.itemsize]

    def _rounds_rows(self) -> bool:
        return self.dtype == FLOAT32

    def largest_value(self) -> float:
        return self._largest_value

    @cached
    def _largest_value(self) -> float:
        if self._metric.is_distance:  # It is largest at no distance, if distances are finite.
            return abs(float(self._kernel.formula()(np.zeros(1))[0])) + 0 * self.largest_norm
        with np.errstate(all="ignore"):
            own = self._metric.of_itself(np.array([self.largest_norm]))
            values = self._kernel.formula()(np.array([-1.0, 0.0, 1.0]) * own)
            return float(np.fmax.reduce(abs(values)))

    @cached
    def _float32(self) -> Self | None:
        return self._first_accurate(self._in_float32())

    def _first_accurate(self, versions: Iterator[Self]) -> Self | None:
        """Of some versions in float32, which are made only if float32 suits the kernel at all."""
        numbers = [number for number in self._kernel.formula().numbers if number]
        is_in_range = policy.suits_float32(self._largest_value) and all(
            policy.SMALLEST_FLOAT32_SIZE < abs(size) < policy.LARGEST_FLOAT32_NORM
            for size in (self.largest_norm, *numbers)
        )
        # Only float64 tiles repair sparse distances, as a kernel with a cusp needs.
        needs_repairs = self._repairs and not self._kernel.smoothness
        if not is_in_range or needs_repairs or not self._has_error_bound:
            return None
        return next((other for other in versions if other._is_accurate()), None)

    def _is_accurate(self) -> bool:
        """Whether a typical value is, enough to descend on."""
        typical = self._norms.mean(keepdims=True)
        relative, absolute = self.error_at(typical)
        lengths = self.lengths_at(np.array([typical[0], self.largest_norm]))
        error = np.max(relative + absolute * lengths.prod() / self._largest_value)
        return bool(error < policy.LARGEST_FLOAT32_ERROR)

    def as_float32(self) -> Self:
        return self._float32 or self

    @cached
    def _has_error_bound(self) -> bool:
        return self._kernel.rounding_error(1.0, 0.0, UNIT[FLOAT32.itemsize]) is not None

    @cached
    def _arithmetic(self) -> Arithmetic:
        return Arithmetic(
            self.dtype.itemsize,
            self._depth(),
            self._rounds_rows(),
            self._is_sparse,
            self._by_differences,
            self._repairs,
        )

    @cached
    def _error_table(self) -> ErrorTable:
        return ErrorTable(self._kernel, self._arithmetic, self.largest_norm)

    def error_at(self, norms: Reals) -> ErrorBound:
        """`rounding_error` for targets with these norms, which need not be among our rows."""
        if self.dtype == FLOAT32:
            return self._error_table.at(np.asarray(norms, FLOAT32))
        return value_error(self._kernel, self._arithmetic, norms, self.largest_norm)

    def rounding_error(self, targets: Array | None = None) -> ErrorBound:
        return self._worst_error if targets is None else self.error_at(self._norms[targets])

    @cached
    def _worst_error(self) -> ErrorBound:
        return ErrorBound(*map(float, self.error_at(self.largest_norm)))

    def lengths_at(self, norms: Array) -> Array:
        """`lengths` for rows with these norms."""
        if self._metric.is_distance or not (self.is_positive_semidefinite or self._has_error_bound):
            return np.full(len(norms), math.sqrt(self._largest_value))
        own = self._metric.of_itself(norms.astype(float) + np.finfo(self.dtype).tiny)
        with np.errstate(over="ignore", invalid="ignore"):
            return np.sqrt(self._kernel.ceiling(own))

    def lengths(self, rows: Array) -> Array:
        return self.lengths_at(self._norms[rows])
