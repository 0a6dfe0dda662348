"""Kernels from users' own functions, which are compiled."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral
from typing import ClassVar

import numpy as np

from kerneltrick._core.runtime.arrays import Array, Matrix
from kerneltrick._core.runtime.traced import Traced, applied
from kerneltrick.kernels._base import Kernel
from kerneltrick.kernels._formula import Formula
from kerneltrick.kernels._metrics import SQUARED_DISTANCE, dense
from kerneltrick.kernels._parameters import FINITE


@dataclass(frozen=True)
class _UserFormula:
    """A user's function, taking its integer parameters as constants and the rest as numbers."""

    function: Callable[..., Traced]
    takes_distance: bool
    is_integer: tuple[bool, ...]

    def __call__(self, metric: Traced, *values: Traced) -> Traced:
        integers, reals = iter(values), iter(values[sum(self.is_integer) :])
        parameters = [next(integers if is_integer else reals) for is_integer in self.is_integer]
        if self.takes_distance:
            metric = np.sqrt(np.maximum(metric, 0))
        return applied(metric, self.function, parameters)


class UserKernel(Kernel):
    """The base of the classes that the decorators make, whose parameters are the function's."""

    function: ClassVar[Callable[..., Traced]]

    def __init__(self, *arguments: float, **keywords: float) -> None:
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
def _pairwise(function: Callable[..., float]) -> Callable[..., None]:
    from numba import njit

    compile_ = njit(nogil=True, error_model="numpy")
    value = compile_(function)

    def fill(X: Array, Z: Array, parameters: tuple[float, ...], out: Array) -> None:
        for i in range(len(X)):
            for j in range(len(Z)):
                out[i, j] = value(X[i], Z[j], *parameters)

    return compile_(fill)


class RowsKernel(UserKernel):
    """A function of two whole rows, which has no metric and is called a pair at a time."""

    metric = None

    def between(self, X: Matrix, Z: Matrix) -> Array:
        out = np.empty((X.shape[0], Z.shape[0]))
        parameters = tuple(self.get_params().values())
        _pairwise(type(self).function)(np.array(dense(X)), np.array(dense(Z)), parameters, out)
        return out


def _kernel_class(
    function: Callable[..., Traced], base: type[UserKernel], **members: object
) -> type[Kernel]:
    inputs, described = (2, "two rows") if base is RowsKernel else (1, "one number")
    parameters = list(inspect.signature(function).parameters.values())
    if len(parameters) < inputs or any(p.kind is not p.POSITIONAL_OR_KEYWORD for p in parameters):
        raise ValueError(
            f"{function.__name__} must take {described}, and then only ordinary named parameters."
        )
    parameters = parameters[inputs:]
    for parameter in parameters:
        if hasattr(base, parameter.name) or parameter.name == "function":
            raise ValueError(
                f"Every kernel has an attribute {parameter.name!r}. Rename that parameter."
            )
    members |= {
        "__doc__": function.__doc__,
        "__module__": function.__module__,
        "__qualname__": function.__qualname__,
        "__signature__": inspect.Signature(parameters),
        "_rules": {parameter.name: FINITE for parameter in parameters},
        "function": staticmethod(function),
    }
    return type(function.__name__, (base,), members)


def of_inner_product(function: Callable[..., Traced]) -> type[Kernel]:
    """Make a kernel class of a function of the inner product x·z.

    Parameters
    ----------
    function : callable
        It takes x·z first. Its further arguments, which must be numbers, become the parameters of
        the kernel. Each integer value of one is compiled separately. Arithmetic and NumPy's
        elementary functions become vector instructions; anything else that Numba compiles runs
        one value at a time.

    Returns
    -------
    type
        A subclass of `Kernel`, with the function's name, module and docstring. Its instances can
        be pickled if the function is decorated at the top level of a module.

    See Also
    --------
    of_distance, of_rows : The same for a function of the distance, or of the two rows.
    check_kernel : Tests whether the result is a valid kernel on some data.

    Examples
    --------
    >>> import numpy as np
    >>> from kerneltrick.kernels import of_inner_product
    >>> @of_inner_product
    ... def Exponential(product, gamma=1.0):
    ...     return np.exp(gamma * product)
    >>> Exponential(gamma=0.5)([[1, 1]]).round(3)
    array([[2.718]])
    """
    return _kernel_class(function, UserKernel)


def of_distance(function: Callable[..., Traced]) -> type[Kernel]:
    """Make a kernel class of a function of the Euclidean distance ‖x - z‖.

    Parameters
    ----------
    function : callable
        It takes ‖x - z‖ first, not its square. Otherwise it is as for `of_inner_product`: its
        further arguments, which must be numbers, become the parameters of the kernel.

    Returns
    -------
    type
        A subclass of `Kernel`, with the function's name, module and docstring. Its instances can
        be pickled if the function is decorated at the top level of a module.

    See Also
    --------
    of_inner_product, of_rows : The same for a function of the inner product, or of the two rows.
    Kernel : Subclass it for another metric, or for the speed of float32.

    Examples
    --------
    >>> from kerneltrick.kernels import of_distance
    >>> @of_distance
    ... def Cauchy(distance, scale=1.0):
    ...     return 1 / (1 + (distance / scale) ** 2)
    >>> Cauchy(scale=5.0)([[0, 0]], [[0, 0], [3, 4]])
    array([[1. , 0.5]])
    """
    return _kernel_class(function, UserKernel, metric=SQUARED_DISTANCE)


def of_rows(function: Callable[..., float]) -> type[Kernel]:
    """Make a kernel class of a function of two rows, which Numba compiles.

    Parameters
    ----------
    function : callable
        It takes two float64 arrays of shape (n_features,) first, and returns a number. Its
        further arguments, which must be numbers, become the parameters of the kernel.

    Returns
    -------
    type
        A subclass of `Kernel`, with the function's name, module and docstring. Its instances can
        be pickled if the function is decorated at the top level of a module.

    See Also
    --------
    of_distance, of_inner_product : Faster, for a kernel that needs only one number from the rows.

    Examples
    --------
    >>> import numpy as np
    >>> from kerneltrick.kernels import of_rows
    >>> @of_rows
    ... def Agreements(x, z):
    ...     return np.sum(x == z)
    >>> Agreements()([[1, 2, 3]], [[1, 2, 0], [0, 0, 0]])
    array([[2., 0.]])
    """
    return _kernel_class(function, RowsKernel)
