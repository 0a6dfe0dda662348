"""Stand-ins for a GPU, which run the very code that CuPy would."""

import array_api_strict as strict
import numpy as np

from kerneltrick._core.backends.cuda.device import Device


def numpy_device(megabytes=None):
    budget = int((megabytes or 16) * 2**20)
    return Device(np, "cpu", lambda _: False, np.asarray, np.array, 2**30, budget)


def strict_device(megabytes=None):
    """It refuses whatever is not in the standard, and any mixture with arrays of the host."""
    return Device(
        xp=strict,
        handle=strict.Device("device1"),
        holds=lambda value: type(value).__module__.startswith("array_api_strict"),
        adopt=strict.asarray,
        to_host=lambda array: np.array(array.to_device(strict.Device("CPU_DEVICE"))),
        free_bytes=2**30,
        budget=int((megabytes or 16) * 2**20),
    )
