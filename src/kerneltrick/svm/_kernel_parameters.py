"""From an estimator's `kernel`, `gamma`, `degree` and `coef0` to the kernel of a fit."""

import copy
from typing import Protocol

from kerneltrick._core.data.dataset import Dataset
from kerneltrick._core.gram.function import AnyKernel
from kerneltrick._core.runtime.arrays import Array
from kerneltrick.kernels import Kernel, Linear
from kerneltrick.kernels._named import named_kernel

_DEFAULTS = {"gamma": "scale", "degree": 3, "coef0": 0}


class KernelParameters(Protocol):
    kernel: AnyKernel | str
    degree: int
    gamma: float | str
    coef0: float


def check_kernel_parameters(given: KernelParameters) -> None:
    kernel = given.kernel
    if isinstance(kernel, type):
        raise ValueError(f"kernel must be an instance, such as {kernel.__name__}().")
    if not isinstance(kernel, Kernel):
        return
    for name, default in _DEFAULTS.items():
        if getattr(given, name) != default:
            own = ", ".join(f"kernel__{key}" for key in kernel.get_params()) or "none"
            raise ValueError(
                f"{name}={getattr(given, name)!r} has no effect on a kernel object. Set the "
                f"kernel's own parameter, as with kernel__{name} or kernel__gamma; "
                f"{type(kernel).__name__} has: {own}."
            )


def resolved_kernel(given: KernelParameters, data: Dataset, names: Array | None) -> AnyKernel:
    """With `gamma` worked out, and columns found among the feature `names`."""
    kernel = given.kernel
    if isinstance(kernel, Kernel):
        bound = kernel.bound(None if names is None else names.tolist())
        data.rows.validate(bound)
        return bound
    if not isinstance(kernel, str):
        # A later `set_params` must not reach the fitted model.
        return copy.deepcopy(kernel) if hasattr(kernel, "set_params") else kernel
    if kernel == "precomputed":
        return "precomputed"
    if kernel == "linear":
        return Linear()
    if given.gamma == "scale":
        gamma = data.scale_gamma()
    elif given.gamma == "auto":
        gamma = 1 / data.rows.shape[1]
    else:
        gamma = float(given.gamma)
    return named_kernel(kernel, int(given.degree), gamma, float(given.coef0))
