"""The kernels' own metrics and formulas, which are NumPy expressions, run on device arrays."""

import math
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from kerneltrick._core.backends.cuda.device import DeviceArray
from kerneltrick._core.runtime.traced import Traced, applied
from kerneltrick.kernels import Kernel
from kerneltrick.kernels._metrics import SQUARED_DISTANCE, squared_difference

_NAMES = {"power": "pow", "absolute": "abs"}


class Values(NDArrayOperatorsMixin):
    """A device array on which NumPy's ufuncs call the array API's functions."""

    def __init__(self, xp: ModuleType, array: DeviceArray) -> None:
        self.xp, self.array, self.ndim = xp, array, array.ndim

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *operands: Traced, out: Traced = None
    ) -> Traced:
        if ufunc is np.exp2:
            return np.exp(operands[0] * math.log(2))
        name = _NAMES.get(ufunc.__name__, ufunc.__name__.replace("arc", "a"))
        if method != "__call__" or not hasattr(self.xp, name):
            return NotImplemented
        arrays = (x.array if isinstance(x, Values) else float(x) for x in operands)
        return Values(self.xp, getattr(self.xp, name)(*arrays))

    def __array__(self, *arguments: object, **options: object) -> NoReturn:
        raise TypeError("only ufuncs can be used")

    __bool__ = __array__


@applied.register
def _applied(x: Values, function: Callable[..., Traced], parameters: Sequence[float]) -> Traced:
    try:
        return function(x, *parameters) + 0 * x
    except TypeError as error:
        raise ValueError(
            f"On a GPU, {function.__name__} can use only arithmetic and NumPy's ufuncs, not "
            f"`if`, `math` or other functions ({error}). Use device='cpu'."
        ) from error


def kernel_tile(
    xp: ModuleType, kernel: Kernel, by_differences: bool, x: list[DeviceArray], z: list[DeviceArray]
) -> DeviceArray:
    """The values between two sets of rows, each given with its norms."""
    (X, x_norms), (Z, z_norms) = x, z
    metric = kernel.metric
    assert metric is not None
    total: Traced = 0
    term = squared_difference if by_differences else metric.term
    if term is not None:
        for j in range(X.shape[1]):
            total = total + term(Values(xp, X[:, j, None]), Values(xp, Z[None, :, j]))
    elif metric is SQUARED_DISTANCE:
        total = Values(xp, (-2 * X) @ Z.T + x_norms[:, None] + z_norms)
    else:
        total = Values(xp, X @ Z.T)
        if metric.finish:
            total = metric.finish(total, Values(xp, x_norms[:, None] + z_norms))
    function, numbers, constants = kernel.formula()
    return function(total, *constants, *numbers).array
