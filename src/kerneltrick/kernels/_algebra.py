"""Kernels made of kernels: sums, products, constants, and restrictions to some columns."""

import math
import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from numbers import Integral, Real
from typing import ClassVar

import numpy as np
from scipy import sparse

from kerneltrick._core.runtime.arrays import Array, Matrix
from kerneltrick._core.runtime.public import public
from kerneltrick._core.runtime.traced import Traced
from kerneltrick.kernels._base import Addends, Columns, Kernel
from kerneltrick.kernels._feature_maps import MAX_ENTRIES
from kerneltrick.kernels._formula import Formula
from kerneltrick.kernels._parameters import FINITE, Rule

_KERNEL = Rule("a kernel", lambda value: isinstance(value, Kernel))


def _constant(product: Traced, value: Traced) -> Traced:
    return 0 * product + value


@public("kerneltrick.kernels")
class Constant(Kernel):
    """The constant kernel, k(x, z) = value.

    A number in a sum or a product of kernels becomes one of these.

    Parameters
    ----------
    value : float
        Any finite number. A negative one is not positive semidefinite.

    See Also
    --------
    Sum, Product : What a constant is usually a part of.

    Examples
    --------
    >>> from kerneltrick.kernels import Linear
    >>> 2 * Linear()
    (Constant(value=2.0) * Linear())
    """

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

    def combine(self, values: Iterator[Traced]) -> Traced:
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
    _operation: ClassVar[Callable[..., Traced]]
    """It overwrites its first operand, if that is an array."""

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

    def combine(self, values: Iterator[Traced]) -> Traced:
        a, b = self.k1.combine(values), self.k2.combine(values)
        if np.ndim(a) > 0:
            return self._operation(a, b)
        if np.ndim(b) > 0:
            return self._operation(b, a)
        return float(self._operation(a, b))


@public("kerneltrick.kernels")
class Sum(_Combination):
    """The sum of two kernels, k1(x, z) + k2(x, z), which `k1 + k2` makes.

    Parameters
    ----------
    k1, k2 : Kernel
        The two terms. Their own parameters are nested, as in `k1__gamma`.

    See Also
    --------
    Product : The product of two kernels.
    On : Gives each term its own columns.

    Examples
    --------
    >>> from kerneltrick.kernels import Linear, Polynomial
    >>> (Linear() + Polynomial(degree=2))([[1, 2]], [[3, 0]])
    array([[12.]])
    """

    _operation = staticmethod(operator.iadd)

    def addends(self) -> Addends:
        first, second = self.k1.addends(), self.k2.addends()
        if first is None or second is None:
            return None
        return first + second

    def _features(self, X: Matrix) -> Array:
        return np.hstack([self.k1._features(X), self.k2._features(X)])

    def __repr__(self) -> str:
        return f"({self.k1!r} + {self.k2!r})"


@public("kerneltrick.kernels")
class Product(_Combination):
    """The product of two kernels, k1(x, z) × k2(x, z), which `k1 * k2` makes.

    Parameters
    ----------
    k1, k2 : Kernel
        The two factors. Their own parameters are nested, as in `k1__gamma`.

    See Also
    --------
    Sum : The sum of two kernels.
    On : Gives each factor its own columns.

    Examples
    --------
    >>> from kerneltrick.kernels import Linear, Polynomial
    >>> (Linear() * Polynomial(degree=2))([[1, 2]], [[3, 0]])
    array([[27.]])
    """

    _operation = staticmethod(operator.imul)

    def addends(self) -> Addends:
        first, second = self.k1.addends(), self.k2.addends()
        if first is None or second is None:
            return None
        if not self.k1.leaves():
            return [(scale * weight, leaf) for scale, _ in first for weight, leaf in second]
        if not self.k2.leaves():
            return [(weight * scale, leaf) for weight, leaf in first for scale, _ in second]
        return None

    def _features(self, X: Matrix) -> Array:
        a, b = self.k1._features(X), self.k2._features(X)
        if a.size * b.shape[1] > MAX_ENTRIES:
            raise ValueError(f"The feature map is too large: over {MAX_ENTRIES:,} entries.")
        return (a[:, :, None] * b[:, None, :]).reshape(len(a), -1)

    def __repr__(self) -> str:
        return f"({self.k1!r} * {self.k2!r})"


def joined(operation: type[Sum | Product], left: object, right: object) -> Kernel:
    """The result of an operator, whose operands may be kernels, numbers or anything else."""
    operands = []
    for operand in left, right:
        if isinstance(operand, Kernel):
            operands.append(operand)
        elif not isinstance(operand, Real):
            return NotImplemented
        elif float(operand) >= 0:
            operands.append(Constant(float(operand)))
        else:
            raise ValueError(f"Only a number of at least 0 keeps a kernel valid, not {operand}.")
    return operation(*operands)


def _is_selection(value: object) -> bool:
    if isinstance(value, slice):
        return all(part is None or isinstance(part, Integral) for part in (value.start, value.stop))
    items = np.asarray(value, dtype=object).ravel()
    return len(items) > 0 and all(isinstance(item, str | Integral) for item in items)


def _positions(columns: Columns, names: list[Hashable]) -> list[int] | slice:
    """The same columns by position. `names` is empty unless X is a data frame."""
    if isinstance(columns, slice):
        return columns
    items = np.asarray(columns, dtype=object).ravel().tolist()
    if all(isinstance(item, bool) for item in items):
        return np.flatnonzero(items).tolist()
    for item in items:
        if isinstance(item, str) and item not in names:
            known = f"its columns are {names}" if names else "pass a data frame"
            raise ValueError(f"X has no column named {item!r}: {known}.")
    return [names.index(item) if isinstance(item, str) else int(item) for item in items]


@public("kerneltrick.kernels")
class On(Kernel):
    """A kernel on some of the columns, which `kernel.on(columns)` makes.

    Parameters
    ----------
    kernel : Kernel
        The kernel to apply. Its own parameters are nested, as in `kernel__gamma`.
    columns : str, int, list of either, boolean mask or slice
        Names need a data frame. Integers are always positions, from 0.

    See Also
    --------
    Sum, Product : Join kernels on different columns.

    Examples
    --------
    >>> from kerneltrick.kernels import Linear
    >>> Linear().on([0, 2])([[1, 100, 2]])
    array([[5.]])
    """

    _rules: ClassVar = {
        "kernel": _KERNEL,
        "columns": Rule("names, positions or a slice of positions", _is_selection),
    }

    def __init__(self, kernel: Kernel, columns: Columns) -> None:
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

    def combine(self, values: Iterator[Traced]) -> Traced:
        return self.kernel.combine(values)

    def without_signs(self) -> Kernel:
        return On(self.kernel.without_signs(), self.columns)

    def addends(self) -> Addends:
        inner = self.kernel.addends()
        if inner is None:
            return None
        return [
            (weight, None if leaf is None else On(leaf, self.columns)) for weight, leaf in inner
        ]

    def bound(self, names: Sequence[Hashable] | None) -> Kernel:
        known = [] if names is None else list(names)
        positions = _positions(self.columns, known)
        if names is None:
            return On(self.kernel.bound(None), positions)
        self._check_within(positions, len(known))
        chosen = known[positions] if isinstance(positions, slice) else [known[i] for i in positions]
        return On(self.kernel.bound(chosen), positions)

    def _check_within(self, positions: Columns, width: int) -> None:
        if isinstance(positions, slice):
            is_within = len(range(width)[positions]) > 0
        else:
            listed = np.asarray(positions)
            is_within = listed.size > 0 and -width <= listed.min() <= listed.max() < width
        if not is_within:
            raise ValueError(f"{self!r} asks for columns that X, which has {width}, lacks.")

    def _select(self, X: Matrix) -> Matrix:
        """Our columns of X, once `bound` has made positions of them."""
        self._check_within(self.columns, X.shape[1])
        if isinstance(self.columns, slice):
            part = X[:, self.columns]
        else:
            part = X[:, np.asarray(self.columns)]
        return part.sorted_indices() if sparse.issparse(part) else np.ascontiguousarray(part)

    def embed(self, X: Matrix) -> Matrix:
        return self.kernel.embed(self._select(X))

    def strings(self, X: Matrix) -> list[str]:
        return self.kernel.strings(self._select(X))

    def _features(self, X: Matrix) -> Array:
        return self.kernel._features(self._select(X))

    def __repr__(self) -> str:
        return f"{self.kernel!r}.on({self.columns!r})"
