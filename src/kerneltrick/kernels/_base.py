"""What every kernel has: a view of the rows, a metric, a formula, and ways to combine."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from numbers import Real
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from kerneltrick._core.runtime.arrays import Array, Matrix
from kerneltrick.kernels._metrics import INNER_PRODUCT, Metric
from kerneltrick.kernels._parameters import Parameters

Addends: TypeAlias = "list[tuple[float, Kernel | None]] | None"


class Formula(NamedTuple):
    """k = `function(metric, *constants, *numbers)`.

    The function and its constants are compiled in; the numbers may change without recompiling.
    """

    function: Callable[..., Any]
    numbers: tuple[float, ...] = ()
    constants: tuple[Any, ...] = ()

    def __call__(self, metric: Array) -> Array:
        return np.asarray(self.function(metric, *self.constants, *self.numbers))


def as_matrix(X: Any, name: str = "X") -> Matrix:
    if sparse.issparse(X):
        matrix = sparse.csr_array(X, copy=True).astype(float)
        matrix.sum_duplicates()
    else:
        matrix = np.asarray(X, dtype=float, order="C")
    if matrix.ndim != 2:
        raise ValueError(f"{name} must have shape (rows, features), not {matrix.shape}.")
    if not np.isfinite(matrix.data if sparse.issparse(matrix) else matrix).all():
        raise ValueError(f"{name} contains NaN or infinity.")
    return matrix


def as_table(X: Any) -> Array:
    """Rows that hold text, as a two-dimensional array of objects."""
    table = np.array(X, dtype=object)
    if table.ndim not in (1, 2) or not table.size:
        raise ValueError("X must be a list of strings, or a table with a column of them.")
    return table.reshape(len(table), -1)


class Kernel(Parameters):
    """The base of all kernels.

    Kernels add and multiply, with each other and with positive numbers, and `on` restricts one to
    some columns. Parameters work as in scikit-learn, and are checked when set.
    """

    metric: ClassVar[Metric | None] = INNER_PRODUCT
    """None for a kernel that is not a formula of one metric."""
    reads_text: ClassVar[bool] = False
    needs_nonnegative_rows: ClassVar[bool] = False
    __array_ufunc__ = None  # So that NumPy's scalars leave `2.0 * kernel` to us.

    def formula(self) -> Formula:
        """The scalar map from the metric to k."""
        raise NotImplementedError

    @property
    def is_positive_semidefinite(self) -> bool:
        """Whether every Gram matrix of this kernel is known to be."""
        return False

    @property
    def smoothness(self) -> float:
        """For a kernel of the squared distance: the reciprocal of its steepest slope."""
        return 0.0

    @property
    def falloff(self) -> float:
        """For a kernel that fades like exp(-squared distance / falloff), that scale."""
        return math.inf

    @property
    def bulk(self) -> float:
        """For a kernel of a distance: the metric within which most of its weight lies."""
        return math.inf

    def rounding_error(self, reach: Any, error: Any, unit: float) -> tuple[Any, Any] | None:
        """Worst-case (relative, absolute) errors of k, or None to rule out float32.

        Arithmetic rounds by `unit`. A distance m is off by at most `error` × max(1, m / `reach`),
        where `reach` is the `bulk`, unless no distance is that large. Any other metric is off by
        `error` × √(its value for x and x × that for z and z). The absolute error is in units of
        √(`ceiling` at x × `ceiling` at z).
        """
        return None

    def ceiling(self, metric: Array) -> Array:
        """From a row's metric with itself, c(x) such that |k(x, z)| ≤ √(c(x) c(z)).

        For a positive semidefinite kernel, that is k(x, x).
        """
        return abs(self.formula()(metric))

    # How a kernel comes apart: into leaves, each a core that sees its own embedding of the rows.

    def leaves(self) -> list[Kernel]:
        return [self]

    def combine(self, values: Iterator[Any]) -> Any:
        """This kernel's values from those of its `leaves`, which it may overwrite."""
        return next(values)

    def addends(self) -> Addends:
        """This kernel as a weighted sum of leaves and None for 1, unless it multiplies leaves."""
        return [(1.0, self)]

    def without_signs(self) -> Kernel:
        """One that `combine`s its leaves in the same way, but with no negative constants."""
        return self

    @property
    def core(self) -> Kernel:
        return self

    def embed(self, X: Matrix) -> Matrix:
        """The rows as the metric sees them: a float64 array or a canonical CSR matrix."""
        return as_matrix(X) if X.dtype == object else X

    def strings(self, X: Array) -> list[str]:
        """The text that a leaf reads."""
        if X.shape[1] != 1:
            raise ValueError(f"{self!r} takes one column, not {X.shape[1]}. Choose it with .on().")
        strings = X[:, 0].tolist()
        for row, string in enumerate(strings):
            if not isinstance(string, str):
                raise ValueError(f"{self!r} takes strings, but row {row} holds {string!r}.")
        return strings

    @property
    def is_plain(self) -> bool:
        """Whether it is one formula on the rows as they are."""
        return self.metric is not None and type(self).embed is Kernel.embed

    @property
    def takes_text(self) -> bool:
        return any(leaf.core.reads_text for leaf in self.leaves())

    def bound(self, names: Sequence[Any] | None) -> Kernel:
        """A copy in which columns go by their positions among `names`."""
        kernel = object.__new__(type(self))
        for name, value in vars(self).items():
            is_kernel = isinstance(value, Kernel)
            vars(kernel)[name] = value.bound(names) if is_kernel else copy.copy(value)
        return kernel

    def validate(self, X: Matrix) -> None:
        """Raise an error that names a row that this kernel cannot take."""
        for leaf in self.leaves():
            if leaf.core.reads_text:
                leaf.strings(X)
            elif leaf.core.needs_nonnegative_rows and (part := leaf.embed(X)).min() < 0:
                row, column = (index[0] for index in (part < 0).nonzero())
                raise ValueError(
                    f"Negative values in data: {leaf!r} needs features of at least 0, but "
                    f"row {row} has {part[row, column]:g} in that kernel's column {column}."
                )

    def _checked(self, X: Any, name: str) -> Matrix:
        X = as_table(X) if self.takes_text else as_matrix(X, name)
        self.validate(X)
        return X

    def __call__(self, X: Any, Z: Any = None) -> Array:
        """The Gram matrix, with k(X[i], Z[j]) in row i and column j. Z defaults to X."""
        kernel = self.bound(getattr(X, "columns", None))
        X = kernel._checked(X, "X")
        Z = X if Z is None else kernel._checked(Z, "Z")
        if X.shape[1] != Z.shape[1]:
            raise ValueError(f"X has {X.shape[1]} features, but Z has {Z.shape[1]}.")
        parts = (leaf.core.between(leaf.embed(X), leaf.embed(Z)) for leaf in kernel.leaves())
        values = kernel.combine(parts)
        return values if np.ndim(values) else np.full((X.shape[0], Z.shape[0]), float(values))

    def between(self, X: Matrix, Z: Matrix) -> Array:
        """A core's values between embedded rows."""
        assert self.metric is not None
        return self.formula()(self.metric.matrix(X, Z))

    def feature_map(self, X: Any) -> Array:
        """The explicit Φ of each row, so that `Φ(X) @ Φ(Z).T` is the Gram matrix.

        Raises
        ------
        ValueError
            If Φ is infinite, does not exist, or is too large to hold.
        """
        kernel = self.bound(getattr(X, "columns", None))
        return kernel._features(kernel._checked(X, "X"))

    def _features(self, X: Matrix) -> Array:
        raise ValueError(f"{self!r} has no finite feature map. Use the dual form, k(X, Z).")

    def on(self, columns: Any) -> Kernel:
        """This kernel on some columns: a name, a position, a list of either, or a slice."""
        from kerneltrick.kernels._algebra import On

        return On(self, columns)

    def _joined(self, operation: str, other: Any, is_reflected: bool = False) -> Any:
        from kerneltrick.kernels import _algebra as algebra

        if isinstance(other, Real):
            if not float(other) >= 0:
                raise ValueError(f"Only a number of at least 0 keeps a kernel valid, not {other}.")
            other = algebra.Constant(float(other))
        if not isinstance(other, Kernel):
            return NotImplemented
        return getattr(algebra, operation)(*((other, self) if is_reflected else (self, other)))

    def __add__(self, other: Kernel | float) -> Kernel:
        return self._joined("Sum", other)

    def __radd__(self, other: float) -> Kernel:
        return self._joined("Sum", other, is_reflected=True)

    def __mul__(self, other: Kernel | float) -> Kernel:
        return self._joined("Product", other)

    def __rmul__(self, other: float) -> Kernel:
        return self._joined("Product", other, is_reflected=True)
