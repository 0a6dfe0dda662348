"""The kernels that LIBSVM and scikit-learn know by name, to and from their parameters."""

import math
from typing import Any

from kerneltrick.kernels._algebra import Constant
from kerneltrick.kernels._base import Kernel
from kerneltrick.kernels._standard import Gaussian, Linear, Polynomial, Sigmoid


def named_kernel(name: str, degree: int = 3, gamma: float = 1, coef0: float = 0) -> Kernel:
    if name == "linear":
        return Linear()
    if name == "rbf":
        return Gaussian(gamma=gamma) if gamma else Constant(1.0)
    if name == "poly":
        return Polynomial(degree, coef0, gamma) if gamma and degree else Constant(coef0**degree)
    return Sigmoid(gamma, coef0) if gamma else Constant(math.tanh(coef0))


def name_of_kernel(kernel: Any) -> tuple[str, dict[str, Any]] | None:
    """The arguments of `named_kernel` that give an equal one, if there are any."""
    if type(kernel) is Gaussian and kernel.is_plain:
        return "rbf", {"gamma": kernel.formula().numbers[0]}
    if type(kernel) is Constant:
        return "poly", {"degree": 1, "gamma": 0.0, "coef0": kernel.value}
    if isinstance(kernel, str):
        return kernel, {}
    name = {Linear: "linear", Polynomial: "poly", Sigmoid: "sigmoid"}.get(type(kernel))
    return (name, kernel.get_params()) if name else None
