"""Programs for one thread of a GPU, made by tracing.

A traced function runs once, on `Value` objects that write a line of Python for each operation.
Python loops in it unroll; `Thread.steps` makes a loop at run time. The result has no branches and
calls only ufuncs, so CuPy can compile it, and NumPy can run it for many threads at once.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from kerneltrick._core.gram.base import Precision
from kerneltrick._core.runtime.traced import Traced, applied, whole_power

_REWRITTEN: dict[np.ufunc, Callable[..., Traced]] = {
    np.sign: lambda x: 1.0 * (x > 0) - (x < 0),
    np.heaviside: lambda x, at_zero: (x > 0) + (x == 0) * at_zero,
    np.logaddexp: lambda x, y: np.maximum(x, y) + np.log1p(np.exp(-abs(x - y))),
    np.logaddexp2: lambda x, y: np.maximum(x, y) + np.log2(1 + np.exp2(-abs(x - y))),
}
"""The ufuncs that CuPy's compiler does not take."""


class Program(NamedTuple):
    source: str
    """It defines `program`, and uses the names `xp` and `jit`: `cupy` and `cupyx.jit`."""
    arguments: tuple[str, ...]


class Value(NDArrayOperatorsMixin):
    """A number or an array that a thread has at run time."""

    def __init__(self, thread: Thread, name: str, is_index: bool = False) -> None:
        self.thread, self.name, self.is_index = thread, name, is_index

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *operands: Traced, out: Traced = None
    ) -> Traced:
        is_numpys = getattr(np, ufunc.__name__, None) is ufunc
        if method != "__call__" or not is_numpys or ufunc.nout > 1:
            return NotImplemented
        if ufunc in _REWRITTEN:
            return _REWRITTEN[ufunc](*map(self.like, operands))
        if ufunc is np.power and isinstance(operands[1], int):
            return whole_power(*operands)  # A GPU's `pow` is slower, and less accurate.
        names = ", ".join(self.like(operand).name for operand in operands)
        return self.thread.let(f"xp.{ufunc.__name__}({names})", self.is_index)

    def __array__(self, *arguments: object, **options: object) -> NoReturn:
        raise TypeError("only ufuncs can be used")

    __bool__ = __array__

    def like(self, other: Value | float) -> Value:
        """A constant as this kind of number."""
        if isinstance(other, Value):
            return other
        if self.is_index:
            return Value(self.thread, str(int(other)), is_index=True)
        return self.thread.constant(other)

    def converted(self, dtype: Precision) -> Value:
        return self.thread.let(f"xp.{dtype.name}({self.name})")

    def _entry(self, index: Value | tuple[Value, ...]) -> str:
        indices = index if isinstance(index, tuple) else (index,)
        return f"{self.name}[{', '.join(each.name for each in indices)}]"

    def __getitem__(self, index: Value | tuple[Value, ...]) -> Value:
        return self.thread.let(self._entry(index), self.is_index)

    def __setitem__(self, index: Value, value: Value) -> None:
        self.thread.write(f"{self._entry(index)} = {value.name}")

    def add(self, term: Value) -> None:
        """Change a `Thread.total`."""
        self.thread.write(f"{self.name} = {self.name} + {term.name}")


class Thread:
    """The program so far. Its constants have the precision `dtype`."""

    def __init__(self, dtype: Precision) -> None:
        self.dtype = dtype
        self._lines: list[str] = []
        self._arguments: list[str] = []
        self._depth = 1

    def write(self, statement: str) -> None:
        self._lines.append("    " * self._depth + statement)

    def _new_value(self, is_index: bool) -> Value:
        return Value(self, f"v{len(self._lines)}", is_index)

    def let(self, expression: str, is_index: bool = False) -> Value:
        value = self._new_value(is_index)
        self.write(f"{value.name} = {expression}")
        return value

    def constant(self, number: float) -> Value:
        return Value(self, f"xp.{self.dtype.name}('{float(number)!r}')")

    def total(self, dtype: Precision) -> Value:
        """A sum that starts at zero, and may grow in a `steps` loop."""
        return self.let(f"xp.{dtype.name}(0)")

    def reals(self, name: str) -> Value:
        """An argument: one real number, or an array of them."""
        if name not in self._arguments:
            self._arguments.append(name)
        return Value(self, name)

    def integers(self, name: str) -> Value:
        """An argument: one whole number, or an array of them."""
        return Value(self, self.reals(name).name, is_index=True)

    def position(self, name: str) -> Value:
        """One of CUDA's coordinates, such as `threadIdx.x`."""
        return self.let(f"xp.int64(jit.{name})", is_index=True)

    def steps(self, count: Value) -> Iterator[Value]:
        """A run-time `range`, the same for all threads. The loop's body is traced once."""
        index = self._new_value(is_index=True)
        self.write(f"for {index.name} in range({count.name}):")
        self._depth += 1
        yield index
        self._depth -= 1

    def program(self) -> Program:
        head = f"def program({', '.join(self._arguments)}):"
        return Program("\n".join([head, *self._lines, ""]), tuple(self._arguments))


@applied.register
def _applied(x: Value, function: Callable[..., Traced], parameters: Sequence[float]) -> Value:
    try:
        return x.like(function(x, *parameters))
    except TypeError as error:
        raise ValueError(
            f"On a GPU, {function.__name__} can use only arithmetic and NumPy's ufuncs, not "
            f"`if`, `math` or other functions ({error}). Use device='cpu'."
        ) from error
