"""The backend for each value of an estimator's `device`."""

from collections.abc import Callable

from kerneltrick._core.backends.base import Backend
from kerneltrick._core.backends.cpu import CpuBackend
from kerneltrick._core.backends.cuda.backend import CudaBackend

DEVICES: dict[str, Callable[[float | None], Backend]] = {
    "cpu": lambda cache_size: CpuBackend(),
    "cuda": CudaBackend,
}
"""Each is given the estimator's `cache_size`."""
