"""A GPU, through CuPy."""

import functools
import linecache
import os
import warnings
from collections.abc import Callable

import numpy as np

from kerneltrick._core.backends.cuda.device import Device, DeviceArray, Operands
from kerneltrick._core.backends.cuda.tracing import Program
from kerneltrick._core.runtime.arrays import Array, Data
from kerneltrick._core.runtime.extras import needs_extra

_DLPACK_CUDA, _DLPACK_MANAGED = 2, 13
"""DLPack's codes for a GPU's own memory, and for memory that moves to whoever uses it."""


@functools.cache
def _compiled(program: Program) -> Callable[..., None]:
    """CuPy compiles it at its first launch, and keeps the machine code on disk."""
    import cupy
    from cupyx import jit

    # CuPy reads a function's source through `inspect`, which looks in this cache.
    name = f"<kerneltrick program {hash(program)}>"
    linecache.cache[name] = len(program.source), None, program.source.splitlines(True), name
    namespace = {"xp": cupy, "jit": jit}
    exec(compile(program.source, name, "exec"), namespace)
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # "Experimental".
        return jit.rawkernel()(namespace["program"])


class CupyDevice(Device):
    """CuPy's current GPU."""

    def __init__(self, megabytes: float | None) -> None:
        with needs_extra("cuda"):
            import cupy
        if os.environ.get("CUPY_TF32", "0") not in ("", "0"):
            raise ValueError("CUPY_TF32 rounds too coarsely for an exact fit. Unset it.")
        try:
            gpu = cupy.cuda.Device()
            free = gpu.mem_info[0] + cupy.get_default_memory_pool().free_bytes()
        except RuntimeError as error:
            raise ValueError(
                f"device='cuda' needs an NVIDIA GPU and its driver, but CuPy says: {error}. Use "
                "device='cpu' on this machine."
            ) from error
        with needs_extra("cuda"):
            from array_api_compat import cupy as xp
        super().__init__(free, megabytes)
        self.xp, self.handle, self._cupy, self._number = xp, None, cupy, gpu.id

    def holds(self, value: Data) -> bool:
        if type(value).__module__.startswith(("cupyx.scipy.sparse", "cudf")):
            raise ValueError(
                f"A {type(value).__name__} on the GPU cannot be used as it is. Make it a dense "
                "CuPy array, with .toarray() or .to_cupy()."
            )
        if not hasattr(value, "__dlpack_device__"):
            return False
        kind, number = value.__dlpack_device__()
        if kind == _DLPACK_CUDA and number != self._number:
            raise ValueError(
                f"An array is on GPU {number}, but CuPy's current one is GPU {self._number}. Work "
                f"within `with cupy.cuda.Device({number}):`, or move the array."
            )
        return kind in (_DLPACK_CUDA, _DLPACK_MANAGED)

    def adopt(self, array: Data) -> DeviceArray:
        return array if isinstance(array, self._cupy.ndarray) else self._cupy.from_dlpack(array)

    def to_host(self, array: DeviceArray, out: Array | None = None) -> Array:
        return self._cupy.asnumpy(array, out=out)

    def host_memory(self, size: int) -> Array:
        return np.frombuffer(self._cupy.cuda.alloc_pinned_memory(size), np.uint8, size)

    def launch(
        self, program: Program, grid: tuple[int, int], block: tuple[int, int], operands: Operands
    ) -> None:
        _compiled(program)(grid, block, [operands[name] for name in program.arguments])


def open_device(megabytes: float | None) -> Device:
    return CupyDevice(megabytes)
