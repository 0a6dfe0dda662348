"""The backend for `device="cuda"`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from kerneltrick._core.backends.base import Backend
from kerneltrick._core.backends.cuda import cupy_device
from kerneltrick._core.backends.cuda.expansion import DeviceExpander
from kerneltrick._core.backends.cuda.gram import DeviceBuilder, check_supported
from kerneltrick._core.backends.cuda.rows import DeviceRows
from kerneltrick._core.data.dataset import Dataset
from kerneltrick._core.data.rows import HostRows
from kerneltrick._core.gram.factory import GramBuilder
from kerneltrick._core.gram.function import AnyKernel
from kerneltrick._core.model.machine import Machine
from kerneltrick._core.runtime.arrays import Data


@dataclass(frozen=True)
class CudaBackend(Backend):
    """An array that is on the device stays there. Other rows are merged here, and then sent."""

    megabytes: float | None

    @contextmanager
    def placed(self, X: Data, labels: Sequence[Data]) -> Iterator[tuple[Data, Sequence[Data]]]:
        device = cupy_device.open_device(self.megabytes)
        rows = DeviceRows(device, X) if device.holds(X) else X
        yield rows, [device.fetched(label) for label in labels]

    def gram_builder(self, data: Dataset) -> GramBuilder:
        device, rows = cupy_device.open_device(self.megabytes), data.rows
        if isinstance(rows, HostRows):
            return DeviceBuilder(device, rows.in_full(data.samples))
        assert isinstance(rows, DeviceRows)
        return DeviceBuilder(device, rows.X)

    def evaluating(self, machine: Machine) -> Machine:
        return machine.through(DeviceExpander(self.megabytes))

    def fetched(self, labels: Data) -> Data:
        return cupy_device.open_device(self.megabytes).fetched(labels)

    def rows_to_predict(self, X: Data, kernel: AnyKernel) -> tuple[Data, Data] | None:
        device = cupy_device.open_device(self.megabytes)
        if not device.holds(X):
            return None
        rows = DeviceRows(device, X)
        rows.validate(check_supported(kernel))
        return rows.X, rows.first_row
