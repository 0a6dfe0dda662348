"""Kernels from users' own functions, which are compiled."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral
from typing import Any, ClassVar

import numpy as np

from kerneltrick._core.runtime.arrays import Array, Matrix
from kerneltrick._core.runtime.traced import applied
from kerneltrick.kernels._base import Formula, Kernel
from kerneltrick.kernels._metrics import SQUARED_DISTANCE, dense
from kerneltrick.kernels._parameters import FINITE


@dataclass(frozen=True)
class _UserFormula:
    """A user's function, taking its integer parameters as constants and the rest as numbers."""

    function: Callable[..., Any]
    takes_distance: bool
    is_integer: tuple[bool, ...]

    def __call__(self, metric: Any, *values: Any) -> Any:
        integers, reals = iter(values), iter(values[sum(self.is_integer) :])
        parameters = [next(integers if is_integer else reals) for is_integer in self.is_integer]
        metric = np.sqrt(np.maximum(metric, 0)) if self.takes_distance else metric
        return applied(metric, self.function, parameters)


class UserKernel(Kernel):
    function: ClassVar[Callable[..., Any]]

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        given = inspect.signature(type(self)).bind(*arguments, **keywords)
        given.apply_defaults()
        self.set_params(**given.arguments)

    def formula(self) -> Formula:
        values = self.get_params().values()
        is_integer = tuple(isinstance(value, Integral) for value in values)
        return Formula(
            _UserFormula(type(self).function, self.metric is SQUARED_DISTANCE, is_integer),
            numbers=tuple(float(value) for value in values if not isinstance(value, Integral)),
            constants=tuple(int(value) for value in values if isinstance(value, Integral)),
        )


@functools.cache
def _pairwise(function: Callable[..., Any]) -> Callable[..., None]:
    from numba import njit

    compile_ = njit(nogil=True, error_model="numpy")
    value = compile_(function)

    def fill(X: Array, Z: Array, parameters: tuple[float, ...], out: Array) -> None:
        for i in range(len(X)):
            for j in range(len(Z)):
                out[i, j] = value(X[i], Z[j], *parameters)

    return compile_(fill)


class RowsKernel(UserKernel):
    metric = None

    def between(self, X: Matrix, Z: Matrix) -> Array:
        out = np.empty((X.shape[0], Z.shape[0]))
        parameters = tuple(self.get_params().values())
        _pairwise(type(self).function)(np.array(dense(X)), np.array(dense(Z)), parameters, out)
        return out


def _kernel_class(function: Any, base: type[UserKernel], inputs: int, **members: Any) -> Any:
    parameters = list(inspect.signature(function).parameters.values())
    if len(parameters) < inputs or any(p.kind is not p.POSITIONAL_OR_KEYWORD for p in parameters):
        raise ValueError(
            f"{function.__name__} must take {('one number', 'two rows')[inputs - 1]}, and then "
            "only ordinary named parameters."
        )
    parameters = parameters[inputs:]
    if taken := [p.name for p in parameters if hasattr(base, p.name) or p.name == "function"]:
        raise ValueError(f"Every kernel has an attribute {taken[0]!r}. Rename that parameter.")
    members |= {name: getattr(function, name) for name in ("__doc__", "__module__", "__qualname__")}
    members |= {"function": staticmethod(function), "__signature__": inspect.Signature(parameters)}
    return type(
        function.__name__, (base,), members | {"_rules": {p.name: FINITE for p in parameters}}
    )


def of_inner_product(function: Callable[..., Any]) -> type[Kernel]:
    """Make a kernel class of a function of x·z. Its further arguments are the parameters.

    Examples
    --------
    >>> @of_inner_product
    ... def Exponential(product, gamma=1.0):
    ...     return np.exp(gamma * product)
    >>> Exponential(gamma=0.5)([[1, 1]]).round(3)
    array([[2.718]])
    """
    return _kernel_class(function, UserKernel, 1)


def of_distance(function: Callable[..., Any]) -> type[Kernel]:
    """Make a kernel class of a function of ‖x - z‖. Its further arguments are the parameters."""
    return _kernel_class(function, UserKernel, 1, metric=SQUARED_DISTANCE)


def of_rows(function: Callable[..., Any]) -> type[Kernel]:
    """Make a kernel class of a function of two float64 rows, which Numba is to compile."""
    return _kernel_class(function, RowsKernel, 2)
