"""Training rows for a device: an array that is there already, or rows to send there."""

from typing import Any, Self

import numpy as np

from kerneltrick._core.backends.cuda.device import Device, DeviceArray
from kerneltrick._core.backends.cuda.gram import LinearLeafGram, device_gram, mean_of
from kerneltrick._core.data.columns import ColumnStatistics
from kerneltrick._core.data.equal_rows import row_keys
from kerneltrick._core.data.remote import KernelValues, RemoteRows
from kerneltrick._core.gram.rows import used_columns
from kerneltrick._core.model.expansions import AnyKernel
from kerneltrick._core.runtime.arrays import Array, Matrix, spans
from kerneltrick.kernels import Kernel, Linear


class DeviceRows(RemoteRows):
    """Rows from the host serve only for `kernel_values`."""

    def __init__(self, device: Device, X: Matrix | DeviceArray) -> None:
        self._device, self.X, self.shape = device, X, getattr(X, "shape", ())

    @classmethod
    def checked(cls, device: Device, X: Any) -> Self:
        xp, X = device.xp, device.matrix(X)
        if X.ndim != 2 or not all(X.shape):
            raise ValueError(f"X must have shape (rows, features), not {X.shape}.")
        if not xp.isdtype(X.dtype, ("bool", "integral", "real floating")):
            raise ValueError(f"X must hold real numbers, not {X.dtype}.")
        rows = cls(device, X if xp.isdtype(X.dtype, "real floating") else xp.astype(X, xp.float64))
        for span in rows._spans():
            is_faulty = ~xp.all(xp.isfinite(rows.X[span, :]), axis=1)
            if xp.any(is_faulty):
                row = span.start + int(xp.nonzero(is_faulty)[0][0])
                raise ValueError(f"Input X contains NaN or infinity at row {row}.")
        rows.first_row = rows[np.zeros(1, np.int64)]
        return rows

    def _spans(self) -> list[slice]:
        return spans(self.shape[0], self._device.tile_values // self.shape[1])

    def for_predicting(self, rows: Array) -> DeviceArray:
        return self._device.xp.take(self.X, self._device.put(rows), axis=0)

    def __getitem__(self, rows: Array) -> Matrix:
        return np.ascontiguousarray(self._device.to_host(self.for_predicting(rows)), float)

    def validate(self, kernel: Kernel) -> None:
        is_choosy = any(leaf.core.needs_nonnegative_rows for leaf in kernel.leaves())
        if is_choosy and self._device.xp.min(self.X) < 0:
            kernel.validate(self._device.to_host(self.X))

    def row_keys(self) -> Array:
        pieces = (self._device.to_host(self.X[span, :]) for span in self._spans())
        return np.concatenate([row_keys(piece) for piece in pieces])

    def describe(self, weight: Array) -> ColumnStatistics:
        xp, parts, totals = self._device.xp, [], []
        for span in self._spans():
            if total := weight[span].sum():
                X, share = (
                    xp.astype(self.X[span, :], xp.float64),
                    self._device.put(weight[span] / total),
                )
                mean = X[0, :] + share @ (X - X[0, :])
                columns = mean, share @ (X - mean) ** 2, xp.min(X, axis=0), xp.max(X, axis=0)
                parts.append(ColumnStatistics(*self._device.to_host(xp.stack(columns))))
                totals.append(total)
        return ColumnStatistics.pooled(parts, np.array(totals))

    def kernel_values(self, kernel: AnyKernel, may_move: bool) -> KernelValues:
        device, xp = self._device, self._device.xp
        moves = isinstance(kernel, Linear) and may_move
        if not (moves and (device.holds(self.X) or used_columns(self.X) is None)):
            return KernelValues(kernel, device_gram(device, kernel, self.X))
        X = device.matrix(self.X)
        centre = mean_of(device, X)
        gram = LinearLeafGram(device, Linear(), X, centre=centre)
        shift = xp.concat([gram.place_new(X[span, :])[0] @ centre for span in self._spans()])
        return KernelValues(kernel, gram, device.to_host(shift))
