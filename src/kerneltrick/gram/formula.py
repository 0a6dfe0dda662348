"""What a kernel of one metric and its rows' norms settle, wherever its values are computed."""

from __future__ import annotations

import functools
from abc import abstractmethod
from typing import Any, Self

import numpy as np

from kerneltrick.gram.base import FLOAT32, FLOAT64, Gram
from kerneltrick.gram.rounding import UNIT, ErrorTable
from kerneltrick.kernels.base import Kernel
from kerneltrick.kernels.metrics import SQUARED_DISTANCE
from kerneltrick.runtime.arrays import Array

_EXPANSION_REACH = {FLOAT32: 50, FLOAT64: 400}
"""The largest squared norm ÷ smoothness at which ‖x‖² + ‖z‖² - 2 x·z keeps enough digits."""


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
        self.largest_norm = float(norms.max(initial=0)) if largest_norm is None else largest_norm
        reach = _EXPANSION_REACH[self.dtype] * kernel.smoothness
        cancels = kernel.metric is SQUARED_DISTANCE and self.largest_norm > reach
        self._by_differences = cancels and not is_sparse
        self._repairs = cancels and is_sparse and self.dtype == FLOAT64

    @abstractmethod
    def _in_float32(self) -> Self: ...

    @abstractmethod
    def _most_entries(self) -> int:
        """In any one row."""

    @functools.cached_property
    def largest_value(self) -> float:
        """The size of the largest kernel value, which is not finite if float64 overflows."""
        if self._metric.is_distance:  # It is largest at no distance, if distances are finite.
            return abs(float(self._kernel.formula()(np.zeros(1))[0])) + 0 * self.largest_norm
        with np.errstate(all="ignore"):
            own = self._metric.of_itself(np.array([self.largest_norm]))
            values = self._kernel.formula()(np.array([-1.0, 0.0, 1.0]) * own)
            return float(np.fmax.reduce(abs(values)))

    @functools.cached_property
    def _rough(self) -> Self | None:
        sizes = [
            self.largest_norm,
            self.largest_value,
            *filter(None, self._kernel.formula().numbers),
        ]
        in_range = all(1e-12 < abs(size) < 1e24 for size in sizes) and self.largest_value < 1e12
        # Only float64 tiles repair sparse distances, as a kernel with a cusp needs.
        needs_repairs = self._repairs and not self._kernel.smoothness
        if not in_range or needs_repairs or self._kernel.rounding_error(0.0, 0.0, UNIT) is None:
            return None
        rough = self._in_float32()
        relative, absolute = rough.error_at(rough._norms.mean(keepdims=True))
        return rough if relative[0] + absolute[0] / self.largest_value < 2e-3 else None

    def rough(self) -> Self:
        return self._rough or self

    def error_at(self, norms: Array) -> tuple[Array, Array]:
        """`rounding_error` in float32, for targets with these norms."""
        return self._error_table.at(norms)

    @functools.cached_property
    def _error_table(self) -> ErrorTable:
        return ErrorTable(
            self._kernel, self._by_differences, self.largest_norm, self._most_entries()
        )

    def rounding_error(self, rows: Array) -> tuple[Any, Any]:
        if self.dtype == FLOAT64:
            return super().rounding_error(rows)
        relative, absolute = self._own_errors
        return relative[rows], absolute[rows]

    @functools.cached_property
    def _own_errors(self) -> tuple[Array, Array]:
        return self.error_at(self._norms)

    def lengths(self, rows: Array) -> Array | float:
        if not self.is_positive_semidefinite:
            return np.inf
        metric = self._metric.of_itself(self._norms[rows].astype(float))
        return np.sqrt(self._kernel.formula()(metric))
