"""What a kernel of one metric and its rows' norms settle, wherever its values are computed."""

from __future__ import annotations

import math
from abc import abstractmethod
from typing import Any, Self

import numpy as np

from kerneltrick._core.gram.base import FLOAT32, FLOAT64, Gram
from kerneltrick._core.gram.rounding import UNIT, Arithmetic, ErrorBound, ErrorTable, value_error
from kerneltrick._core.runtime.arrays import Array
from kerneltrick._core.runtime.lazy import cached
from kerneltrick.kernels._base import Kernel
from kerneltrick.kernels._metrics import SQUARED_DISTANCE

_EXPANSION_REACH = {FLOAT32: 50, FLOAT64: 400}
"""The largest squared norm ÷ smoothness at which ‖x‖² + ‖z‖² - 2 x·z keeps enough digits."""
_ROUGHEST = 4e-3
"""The largest bound on a typical value's error at which float32 is still worth trying."""


class FormulaGram(Gram):
    """`norms` are in the precision, and from the origin, that the values are computed with.

    The rows may be part of a larger matrix, whose `largest_norm` then counts.
    """

    def __init__(
        self, kernel: Kernel, norms: Array, is_sparse: bool, largest_norm: float | None = None
    ) -> None:
        assert kernel.metric is not None
        self._kernel, self._metric, self._norms, self.dtype = (
            kernel,
            kernel.metric,
            norms,
            norms.dtype,
        )
        self.is_positive_semidefinite = kernel.is_positive_semidefinite
        self._is_sparse = is_sparse
        self.largest_norm = float(norms.max(initial=0)) if largest_norm is None else largest_norm
        reach = _EXPANSION_REACH[self.dtype] * kernel.smoothness
        cancels = kernel.metric is SQUARED_DISTANCE and self.largest_norm > reach
        self._by_differences = cancels and not is_sparse
        self._repairs = cancels and is_sparse and self.dtype == FLOAT64

    @abstractmethod
    def _in_float32(self) -> Self: ...

    @abstractmethod
    def _depth(self) -> int:
        """The most roundings that one term of the metric passes through."""

    def _rounds_rows(self) -> bool:
        return self.dtype == FLOAT32

    @cached
    def largest_value(self) -> float:
        """The size of the largest kernel value, which is not finite if float64 overflows."""
        if self._metric.is_distance:  # It is largest at no distance, if distances are finite.
            return abs(float(self._kernel.formula()(np.zeros(1))[0])) + 0 * self.largest_norm
        with np.errstate(all="ignore"):
            own = self._metric.of_itself(np.array([self.largest_norm]))
            values = self._kernel.formula()(np.array([-1.0, 0.0, 1.0]) * own)
            return float(np.fmax.reduce(abs(values)))

    @cached
    def _rough(self) -> Self | None:
        sizes = [
            self.largest_norm,
            self.largest_value,
            *filter(None, self._kernel.formula().numbers),
        ]
        in_range = all(1e-12 < abs(size) < 1e24 for size in sizes) and self.largest_value < 1e12
        # Only float64 tiles repair sparse distances, as a kernel with a cusp needs.
        needs_repairs = self._repairs and not self._kernel.smoothness
        if not in_range or needs_repairs or not self._has_error_bound:
            return None
        rough = self._in_float32()
        typical = rough._norms.mean(keepdims=True)
        relative, absolute = rough.error_at(typical)
        lengths = rough.lengths_at(np.array([typical[0], rough.largest_norm]))
        error = relative[0] + absolute[0] * lengths.prod() / self.largest_value
        return rough if error < _ROUGHEST else None

    def rough(self) -> Self:
        return self._rough or self

    @cached
    def _has_error_bound(self) -> bool:
        return self._kernel.rounding_error(1.0, 0.0, UNIT[4]) is not None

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

    def error_at(self, norms: Any) -> ErrorBound:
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
            return np.full(len(norms), math.sqrt(self.largest_value))
        own = self._metric.of_itself(norms.astype(float) + np.finfo(self.dtype).tiny)
        with np.errstate(over="ignore", invalid="ignore"):
            return np.sqrt(self._kernel.ceiling(own))

    def lengths(self, rows: Array) -> Array:
        return self.lengths_at(self._norms[rows])
