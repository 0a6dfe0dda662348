"""Stand-ins for a GPU, which run the very code and programs that CuPy would.

With KERNELTRICK_TEST_GPU=1, `default_device` is the real thing.
"""

import functools
import os
from types import SimpleNamespace

import array_api_strict as strict
import numpy as np

from kerneltrick._core.backends.cuda.cupy_device import CupyDevice
from kerneltrick._core.backends.cuda.device import Device
from kerneltrick._core.runtime.arrays import aligned, spans

THREADS_AT_ONCE = 2**13
"""A program's variables each hold a number for so many threads."""


@functools.cache
def compiled(program):
    return compile(program.source, "<program>", "exec")


class NumpyDevice(Device):
    xp, handle = np, "cpu"

    def __init__(self, megabytes=None):
        super().__init__(2**30, megabytes or 64)

    def holds(self, value):
        return False

    def adopt(self, array):
        return array

    def view(self, array):
        return array

    def to_host(self, array, out=None):
        if out is None:
            return np.array(self.view(array))
        assert out.flags.c_contiguous  # CuPy asks for this, and converts nothing.
        np.copyto(out, self.view(array).reshape(out.shape), casting="no")
        return out

    def host_memory(self, size):
        return aligned((size,), np.uint8)

    def empty(self, shape, dtype):
        array = super().empty(shape, dtype)
        array[...] = np.nan  # So that an entry that is never written shows.
        return array

    def launch(self, program, grid, block, operands):
        arguments = [operands[name] for name in program.arguments]
        arguments = [each if np.isscalar(each) else self.view(each) for each in arguments]
        positions = np.indices((*grid, *block)).reshape(4, -1)
        for span in spans(positions.shape[1], THREADS_AT_ONCE):
            block_x, block_y, thread_x, thread_y = positions[:, span]
            jit = SimpleNamespace(
                blockIdx=SimpleNamespace(x=block_x, y=block_y),
                threadIdx=SimpleNamespace(x=thread_x, y=thread_y),
            )
            namespace = {"xp": np, "jit": jit}
            exec(compiled(program), namespace)
            with np.errstate(all="ignore"):
                namespace["program"](*arguments)


class StrictDevice(NumpyDevice):
    """It refuses whatever is not in the standard, and any mixture with arrays of the host."""

    xp, handle = strict, strict.Device("device1")

    def holds(self, value):
        return type(value).__module__.startswith("array_api_strict")

    def view(self, array):
        assert array.device == self.handle
        return array._array


IS_REAL = bool(os.environ.get("KERNELTRICK_TEST_GPU"))


def default_device(megabytes=None):
    return (CupyDevice if IS_REAL else StrictDevice)(megabytes)
