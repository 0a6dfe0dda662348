"""An accelerator: its array library, its memory, and copies to and from it."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from kerneltrick._core.runtime.arrays import Array, Matrix
from kerneltrick._core.runtime.extras import needs_extra
from kerneltrick._core.runtime.memory import MEGABYTE
from kerneltrick.kernels._metrics import dense

DeviceArray: TypeAlias = Any

_DLPACK_CUDA = 2, 13
"""DLPack's codes for a GPU's own memory, and for managed memory."""
_TEMPORARIES = 8
"""Arrays of a tile's size that a formula may have alive at once."""


@dataclass(frozen=True)
class Device:
    xp: Any
    """An array API namespace."""
    handle: Any
    holds: Callable[[Any], bool]
    """Whether something is an array on this device, of any library."""
    adopt: Callable[[Any], DeviceArray]
    """Such an array as one of `xp`, without a copy."""
    to_host: Callable[[DeviceArray], Array]
    free_bytes: int
    budget: int
    """Bytes for one tile and its temporaries."""

    @property
    def tile_values(self) -> int:
        return max(2**10, self.budget // (8 * _TEMPORARIES))

    def put(self, array: Any) -> DeviceArray:
        return self.xp.asarray(np.ascontiguousarray(array), device=self.handle)

    def matrix(self, X: Matrix | DeviceArray) -> DeviceArray:
        """X as a dense array here, which is X's own memory if it was here already."""
        if self.holds(X):
            return self.adopt(X)
        if (size := 8 * X.shape[0] * X.shape[1]) > self.free_bytes // 2:
            why = ", where sparse rows are made dense" * sparse.issparse(X)
            raise ValueError(
                f"X needs {2 * size // MEGABYTE:,} MB on the GPU{why}, but "
                f"{self.free_bytes // MEGABYTE:,} MB are free. Use device='cpu'."
            )
        return self.put(dense(X))

    def fetched(self, value: Any) -> Any:
        """Anything, with a device array replaced by a copy on the host."""
        return self.to_host(self.adopt(value)) if self.holds(value) else value


def _is_on_gpu(value: Any) -> bool:
    return hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] in _DLPACK_CUDA


def _as_cupy(array: Any) -> DeviceArray:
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
    budget = min(free // 8, 4000 * MEGABYTE) if megabytes is None else int(megabytes * MEGABYTE)
    return Device(xp, handle, _is_on_gpu, _as_cupy, cupy.asnumpy, free, budget)
