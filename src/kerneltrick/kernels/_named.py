"""The kernels that LIBSVM and scikit-learn know by name, to and from their parameters."""

import math

from kerneltrick._core.runtime.records import Record
from kerneltrick.kernels._algebra import Constant
from kerneltrick.kernels._base import Kernel
from kerneltrick.kernels._standard import Gaussian, Linear, Polynomial, Sigmoid

_NAMES: dict[type, str] = {Linear: "linear", Polynomial: "poly", Sigmoid: "sigmoid"}
"""Of the kernels whose own parameters are those of `named_kernel`."""


def named_kernel(name: str, degree: int = 3, gamma: float = 1, coef0: float = 0) -> Kernel:
    """The kernel object for a name. A gamma or a degree of 0 leaves only a constant."""
    if name == "linear":
        return Linear()
    if name == "rbf":
        return Constant(1.0) if gamma == 0 else Gaussian(gamma=gamma)
    if name == "poly":
        is_constant = gamma == 0 or degree == 0
        return Constant(coef0**degree) if is_constant else Polynomial(degree, coef0, gamma)
    return Constant(math.tanh(coef0)) if gamma == 0 else Sigmoid(gamma, coef0)


def name_of_kernel(kernel: object) -> tuple[str, Record] | None:
    """The arguments of `named_kernel` that give an equal one, if there are any."""
    if type(kernel) is Gaussian and kernel.is_plain:
        return "rbf", {"gamma": kernel.formula().numbers[0]}
    if type(kernel) is Constant:
        return "poly", {"degree": 1, "gamma": 0.0, "coef0": kernel.value}
    if isinstance(kernel, str):
        return kernel, {}
    if isinstance(kernel, Kernel) and type(kernel) in _NAMES:
        return _NAMES[type(kernel)], kernel.get_params()
    return None
