"""Training rows that the caller has on a device."""

import numpy as np

from kerneltrick._core.backends.cuda.device import Device, DeviceArray
from kerneltrick._core.data.columns import ColumnStatistics
from kerneltrick._core.data.equal_rows import row_keys
from kerneltrick._core.data.rows import RemoteRows
from kerneltrick._core.data.samples import Samples
from kerneltrick._core.runtime.arrays import Array, Matrix, spans
from kerneltrick.kernels import Kernel

_COPIES = 8
"""Arrays of the size of a span of rows that may be alive at once."""


class DeviceRows(RemoteRows):
    """They are checked where they are, and never copied whole."""

    def __init__(self, device: Device, X: DeviceArray) -> None:
        xp, X = device.xp, device.matrix(X)
        if X.ndim != 2 or not all(X.shape):
            raise ValueError(f"X must have shape (rows, features), not {X.shape}.")
        if not xp.isdtype(X.dtype, ("bool", "integral", "real floating")):
            raise ValueError(f"X must hold real numbers, not {X.dtype}.")
        self._device, self.shape = device, X.shape
        self.X = X if xp.isdtype(X.dtype, "real floating") else xp.astype(X, xp.float64)
        for span in self._spans():
            is_faulty = ~xp.all(xp.isfinite(self.X[span, :]), axis=1)
            if xp.any(is_faulty):
                row = span.start + int(xp.nonzero(is_faulty)[0][0])
                raise ValueError(f"Input X contains NaN or infinity at row {row}.")
        self.first_row = self[np.zeros(1, np.int64)]

    def _spans(self) -> list[slice]:
        return spans(self.shape[0], self._device.values_in_budget(_COPIES) // self.shape[1])

    def for_predicting(self, rows: Array) -> DeviceArray:
        return self._device.xp.take(self.X, self._device.put(rows), axis=0)

    def __getitem__(self, rows: Array) -> Matrix:
        return np.ascontiguousarray(self._device.to_host(self.for_predicting(rows)), float)

    def validate(self, kernel: Kernel) -> None:
        is_choosy = any(leaf.core.needs_nonnegative_rows for leaf in kernel.leaves())
        if is_choosy and self._device.xp.min(self.X) < 0:
            kernel.validate(self._device.to_host(self.X))

    def keys(self, threads: int) -> Array:
        pieces = (self._device.to_host(self.X[span, :]) for span in self._spans())
        return np.concatenate([row_keys(piece) for piece in pieces])

    def describe(self, samples: Samples) -> ColumnStatistics:
        xp, weight = self._device.xp, samples.row_weight
        parts, totals = [], []
        for span in self._spans():
            if total := weight[span].sum():
                X = xp.astype(self.X[span, :], xp.float64)
                share = self._device.put(weight[span] / total)
                mean = X[0, :] + share @ (X - X[0, :])
                columns = mean, share @ (X - mean) ** 2, xp.min(X, axis=0), xp.max(X, axis=0)
                parts.append(ColumnStatistics(*self._device.to_host(xp.stack(columns))))
                totals.append(total)
        return ColumnStatistics.pooled(parts, np.array(totals))
