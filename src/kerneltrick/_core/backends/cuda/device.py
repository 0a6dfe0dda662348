"""An accelerator: its array library, its memory, copies to and from it, and its programs."""

from abc import ABC, abstractmethod
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from kerneltrick._core import policy
from kerneltrick._core.backends.cuda.tracing import Program
from kerneltrick._core.gram.base import FLOAT64, Precision
from kerneltrick._core.runtime.arrays import Array, Data, Matrix
from kerneltrick._core.runtime.memory import MEGABYTE
from kerneltrick.kernels._metrics import dense

DeviceArray: TypeAlias = Any
"""An array of whichever library the device has. The array API standard publishes no types."""
Operands: TypeAlias = dict[str, DeviceArray]
"""Arrays and NumPy scalars, by the names that a program knows them by."""

_SMALLEST_TILE = 2**10


class Device(ABC):
    """`megabytes` is for one tile and its temporaries: by default a share of what is free."""

    xp: ModuleType
    """An array API namespace."""
    handle: object

    def __init__(self, free_bytes: int, megabytes: float | None) -> None:
        self._free_bytes = free_bytes
        self._budget = min(free_bytes // policy.DEVICE_BUDGET_DIVISOR, policy.LARGEST_DEVICE_BUDGET)
        if megabytes is not None:
            self._budget = int(megabytes * MEGABYTE)

    @abstractmethod
    def holds(self, value: Data) -> bool:
        """Whether something is an array on this device, of any library."""

    @abstractmethod
    def adopt(self, array: Data) -> DeviceArray:
        """Such an array as one of `xp`, without a copy."""

    @abstractmethod
    def to_host(self, array: DeviceArray, out: Array | None = None) -> Array:
        """A copy, in `out` if that is given."""

    @abstractmethod
    def host_memory(self, size: int) -> Array:
        """So many bytes on the host, to which this device copies fastest."""

    @abstractmethod
    def launch(
        self, program: Program, grid: tuple[int, int], block: tuple[int, int], operands: Operands
    ) -> None:
        """Run a program on a `grid` of blocks, each of which is a `block` of threads."""

    def values_in_budget(self, copies: int) -> int:
        """The size of which so many float64 arrays fit in the budget."""
        return max(_SMALLEST_TILE, self._budget // (FLOAT64.itemsize * copies))

    def empty(self, shape: tuple[int, ...], dtype: Precision) -> DeviceArray:
        return self.xp.empty(shape, dtype=getattr(self.xp, dtype.name), device=self.handle)

    def flat(self, array: DeviceArray) -> DeviceArray:
        """A view of a contiguous array."""
        return self.xp.reshape(array, (-1,))

    def put(self, array: Data) -> DeviceArray:
        return self.xp.asarray(np.ascontiguousarray(array), device=self.handle)

    def matrix(self, X: Matrix | DeviceArray) -> DeviceArray:
        """X as a dense array here, which is X's own memory if it was here already."""
        if self.holds(X):
            return self.adopt(X)
        size = FLOAT64.itemsize * X.shape[0] * X.shape[1]
        if size > self._free_bytes // 2:
            why = ", where sparse rows are made dense" if sparse.issparse(X) else ""
            raise ValueError(
                f"X needs {2 * size // MEGABYTE:,} MB on the GPU{why}, but "
                f"{self._free_bytes // MEGABYTE:,} MB are free. Use device='cpu'."
            )
        return self.put(dense(X))

    def fetched(self, value: Data) -> Data:
        """Anything, with a device array replaced by a copy on the host."""
        return self.to_host(self.adopt(value)) if self.holds(value) else value
