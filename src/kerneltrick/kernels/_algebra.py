"""Kernels made of kernels: sums, products, constants, and restrictions to some columns."""

import math
from collections.abc import Iterator, Sequence
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from kerneltrick._core.runtime.arrays import Array, Matrix
from kerneltrick.kernels._base import Addends, Formula, Kernel
from kerneltrick.kernels._feature_maps import MAX_ENTRIES
from kerneltrick.kernels._parameters import FINITE, Rule

_KERNEL = Rule("a kernel", lambda value: isinstance(value, Kernel))


def _constant(product: Any, value: Any) -> Any:
    return 0 * product + value


class Constant(Kernel):
    """k(x, z) = value. A number in a sum or a product becomes one of these."""

    _rules: ClassVar = {"value": FINITE}

    def __init__(self, value: float) -> None:
        self.value = value

    @property
    def is_positive_semidefinite(self) -> bool:
        return self.value >= 0

    def formula(self) -> Formula:
        return Formula(_constant, (float(self.value),))

    def leaves(self) -> list[Kernel]:
        return []

    def combine(self, values: Iterator[Any]) -> Any:
        return float(self.value)

    def addends(self) -> Addends:
        return [(float(self.value), None)]

    def without_signs(self) -> Kernel:
        return Constant(abs(self.value))

    def _features(self, X: Matrix) -> Array:
        if self.value < 0:
            return super()._features(X)
        return np.full((X.shape[0], 1), math.sqrt(self.value))


class _Combination(Kernel):
    metric = None
    _rules: ClassVar = {"k1": _KERNEL, "k2": _KERNEL}
    _operation: ClassVar[np.ufunc]

    def __init__(self, k1: Kernel, k2: Kernel) -> None:
        self.k1 = k1
        self.k2 = k2

    @property
    def is_positive_semidefinite(self) -> bool:
        return self.k1.is_positive_semidefinite and self.k2.is_positive_semidefinite

    def leaves(self) -> list[Kernel]:
        return self.k1.leaves() + self.k2.leaves()

    def without_signs(self) -> Kernel:
        return type(self)(self.k1.without_signs(), self.k2.without_signs())

    def combine(self, values: Iterator[Any]) -> Any:
        a, b = self.k1.combine(values), self.k2.combine(values)
        if not (np.ndim(a) or np.ndim(b)):
            return float(self._operation(a, b))
        return self._operation(a, b, out=a if np.ndim(a) else b)


class Sum(_Combination):
    """k1(x, z) + k2(x, z), which `k1 + k2` makes."""

    _operation = np.add

    def addends(self) -> Addends:
        first, second = self.k1.addends(), self.k2.addends()
        return first and second and first + second

    def _features(self, X: Matrix) -> Array:
        return np.hstack([self.k1._features(X), self.k2._features(X)])

    def __repr__(self) -> str:
        return f"({self.k1!r} + {self.k2!r})"


class Product(_Combination):
    """k1(x, z) × k2(x, z), which `k1 * k2` makes."""

    _operation = np.multiply

    def addends(self) -> Addends:
        first, second = self.k1.addends(), self.k2.addends()
        if not (first and second) or (self.k1.leaves() and self.k2.leaves()):
            return None
        return [(a * b, x or z) for a, x in first for b, z in second]

    def _features(self, X: Matrix) -> Array:
        a, b = self.k1._features(X), self.k2._features(X)
        if a.size * b.shape[1] > MAX_ENTRIES:
            raise ValueError(f"The feature map is too large: over {MAX_ENTRIES:,} entries.")
        return (a[:, :, None] * b[:, None, :]).reshape(len(a), -1)

    def __repr__(self) -> str:
        return f"({self.k1!r} * {self.k2!r})"


def _is_selection(value: Any) -> bool:
    if isinstance(value, slice):
        return all(part is None or isinstance(part, Integral) for part in (value.start, value.stop))
    items = np.asarray(value, dtype=object).ravel()
    return len(items) > 0 and all(isinstance(item, str | Integral) for item in items)


class On(Kernel):
    """A kernel on some of the columns, which `kernel.on(columns)` makes.

    Parameters
    ----------
    kernel : Kernel
    columns : str, int, list of either, boolean mask or slice
        Names need a data frame. Integers are always positions, from 0.
    """

    _rules: ClassVar = {
        "kernel": _KERNEL,
        "columns": Rule("names, positions or a slice of positions", _is_selection),
    }

    def __init__(self, kernel: Kernel, columns: Any) -> None:
        self.kernel = kernel
        self.columns = columns

    @property
    def is_positive_semidefinite(self) -> bool:
        return self.kernel.is_positive_semidefinite

    @property
    def core(self) -> Kernel:
        return self.kernel.core

    def leaves(self) -> list[Kernel]:
        return [On(leaf, self.columns) for leaf in self.kernel.leaves()]

    def combine(self, values: Iterator[Any]) -> Any:
        return self.kernel.combine(values)

    def without_signs(self) -> Kernel:
        return On(self.kernel.without_signs(), self.columns)

    def addends(self) -> Addends:
        inner = self.kernel.addends()
        return inner and [(weight, leaf and On(leaf, self.columns)) for weight, leaf in inner]

    def bound(self, names: Sequence[Any] | None) -> Kernel:
        names, columns = None if names is None else list(names), self.columns
        if not isinstance(columns, slice):
            items = np.asarray(columns, dtype=object).ravel().tolist()
            if all(isinstance(item, bool) for item in items):
                items = np.flatnonzero(items).tolist()
            for item in items:
                if isinstance(item, str) and item not in (names or ()):
                    known = f"its columns are {names}" if names else "pass a data frame"
                    raise ValueError(f"X has no column named {item!r}: {known}.")
            columns = [(names or []).index(i) if isinstance(i, str) else int(i) for i in items]
        chosen = (
            None if names is None else list(self._select(np.array([names], object), columns)[0])
        )
        return On(self.kernel.bound(chosen), columns)

    def _select(self, X: Matrix, columns: Any) -> Matrix:
        width = X.shape[1]
        positions = range(width)[columns] if isinstance(columns, slice) else columns
        if not len(positions) or (
            positions is columns and not -width <= min(columns) <= max(columns) < width
        ):
            raise ValueError(f"{self!r} asks for columns that X, which has {width}, lacks.")
        if not sparse.issparse(X):
            return np.ascontiguousarray(X[:, columns])
        return X[:, columns].sorted_indices()

    def embed(self, X: Matrix) -> Matrix:
        return self.kernel.embed(self._select(X, self.columns))

    def strings(self, X: Array) -> list[str]:
        return self.kernel.strings(self._select(X, self.columns))

    def _features(self, X: Matrix) -> Array:
        return self.kernel._features(self._select(X, self.columns))

    def __repr__(self) -> str:
        return f"{self.kernel!r}.on({self.columns!r})"
