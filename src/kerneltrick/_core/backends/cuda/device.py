"""An accelerator: its array library, its memory, and copies to and from it."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from kerneltrick._core.gram.base import FLOAT64
from kerneltrick._core.runtime.arrays import Array, Data, Matrix
from kerneltrick._core.runtime.extras import needs_extra
from kerneltrick._core.runtime.memory import MEGABYTE
from kerneltrick.kernels._metrics import dense

DeviceArray: TypeAlias = Any
"""An array of whichever library the device has. The array API standard publishes no types."""

_DLPACK_CUDA = 2, 13
"""DLPack's codes for a GPU's own memory, and for managed memory."""
_BUDGET_DIVISOR, _LARGEST_BUDGET = 8, 4000 * MEGABYTE
_SMALLEST_TILE = 2**10
_TEMPORARIES = 8
"""Arrays of a tile's size that a formula may have alive at once."""


@dataclass(frozen=True)
class Device:
    xp: ModuleType
    """An array API namespace."""
    handle: object
    holds: Callable[[Data], bool]
    """Whether something is an array on this device, of any library."""
    adopt: Callable[[Data], DeviceArray]
    """Such an array as one of `xp`, without a copy."""
    to_host: Callable[[DeviceArray], Array]
    free_bytes: int
    budget: int
    """Bytes for one tile and its temporaries."""

    @property
    def tile_values(self) -> int:
        return max(_SMALLEST_TILE, self.budget // (FLOAT64.itemsize * _TEMPORARIES))

    def put(self, array: Data) -> DeviceArray:
        return self.xp.asarray(np.ascontiguousarray(array), device=self.handle)

    def matrix(self, X: Matrix | DeviceArray) -> DeviceArray:
        """X as a dense array here, which is X's own memory if it was here already."""
        if self.holds(X):
            return self.adopt(X)
        size = FLOAT64.itemsize * X.shape[0] * X.shape[1]
        if size > self.free_bytes // 2:
            why = ", where sparse rows are made dense" if sparse.issparse(X) else ""
            raise ValueError(
                f"X needs {2 * size // MEGABYTE:,} MB on the GPU{why}, but "
                f"{self.free_bytes // MEGABYTE:,} MB are free. Use device='cpu'."
            )
        return self.put(dense(X))

    def fetched(self, value: Data) -> Data:
        """Anything, with a device array replaced by a copy on the host."""
        return self.to_host(self.adopt(value)) if self.holds(value) else value


def _is_on_gpu(value: Data) -> bool:
    return hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] in _DLPACK_CUDA


def _as_cupy(array: Data) -> DeviceArray:
    import cupy

    return array if isinstance(array, cupy.ndarray) else cupy.from_dlpack(array)


def open_device(megabytes: float | None) -> Device:
    """CuPy's current GPU, with this much for tiles: by default an eighth of what is free."""
    with needs_extra("cuda"):
        import cupy
        from array_api_compat import cupy as xp
    if os.environ.get("CUPY_TF32", "0") not in ("", "0"):
        raise ValueError("CUPY_TF32 rounds too coarsely for an exact fit. Unset it.")
    try:
        handle = cupy.cuda.Device()
        free = handle.mem_info[0] + cupy.get_default_memory_pool().free_bytes()
    except RuntimeError as error:
        raise ValueError(
            f"device='cuda' needs an NVIDIA GPU and its driver, but CuPy says: {error}. Use "
            "device='cpu' on this machine."
        ) from error
    budget = (
        min(free // _BUDGET_DIVISOR, _LARGEST_BUDGET)
        if megabytes is None
        else int(megabytes * MEGABYTE)
    )
    return Device(xp, handle, _is_on_gpu, _as_cupy, cupy.asnumpy, free, budget)
