"""What every kernel has: a view of the rows, a metric, a formula, and ways to combine."""

from __future__ import annotations

import copy
import math
from collections.abc import Hashable, Iterator, Sequence
from typing import ClassVar, TypeAlias

import numpy as np
from scipy import sparse

from kerneltrick._core.runtime.arrays import Array, Data, Matrix
from kerneltrick._core.runtime.public import public
from kerneltrick._core.runtime.traced import Traced
from kerneltrick.kernels._formula import Formula
from kerneltrick.kernels._metrics import INNER_PRODUCT, Metric, dense
from kerneltrick.kernels._parameters import Parameters

Addends: TypeAlias = "list[tuple[float, Kernel | None]] | None"
Bound: TypeAlias = float | Array
"""An upper bound: one number for all rows, or one for each."""
Columns: TypeAlias = str | int | Sequence[str | int] | Array | slice
"""A name, a position, a list of either, a boolean mask, or a slice of positions."""


def as_matrix(X: Data, name: str = "X") -> Matrix:
    """Finite rows of numbers, as a float64 array or a canonical CSR matrix."""
    matrix: Matrix
    is_sparse = sparse.issparse(X)
    if is_sparse:
        matrix = sparse.csr_array(X, copy=True).astype(float)
        matrix.sum_duplicates()
        entries = matrix.data
    else:
        matrix = entries = np.asarray(X, dtype=float, order="C")
    if matrix.ndim != 2:
        raise ValueError(f"{name} must have shape (rows, features), not {matrix.shape}.")
    if not np.isfinite(entries).all():
        raise ValueError(f"{name} contains NaN or infinity.")
    return matrix


def as_table(X: Data) -> Array:
    """Rows that hold text, as a two-dimensional array of objects."""
    table = np.array(X, dtype=object)
    if table.ndim not in (1, 2) or not table.size:
        raise ValueError("X must be a list of strings, or a table with a column of them.")
    return table.reshape(len(table), -1)


@public("kerneltrick.kernels")
class Kernel(Parameters):
    """The base of all kernels.

    Kernels add and multiply, with each other and with numbers of at least 0, and `on` restricts
    one to some columns. Parameters work as in scikit-learn.

    To write a kernel, subclass this, set `metric` and define `formula`. The constructor must keep
    each argument in an attribute of the same name. The other hooks are optional: `embed`
    transforms the rows, `is_positive_semidefinite` makes a promise, and `rounding_error`,
    `ceiling`, `smoothness`, `falloff` and `bulk` let the solver take faster paths. The solver
    trusts those five, so a wrong bound can make it certify an inexact fit.

    Attributes
    ----------
    metric : Metric, default=INNER_PRODUCT
        The one number that `formula` needs from two rows: one of the metrics that
        :mod:`kerneltrick.kernels` lists. It is None for a sum or a product. Set it on the class.
    needs_nonnegative_rows : bool, default=False
        Whether a negative value among the embedded rows is an error. Set it on the class.

    See Also
    --------
    of_distance, of_inner_product, of_rows : Make a kernel of one function, without a subclass.
    check_kernel : Test a kernel on some data.

    Examples
    --------
    >>> from kerneltrick.kernels import SQUARED_DISTANCE, Formula, Kernel
    >>> def cauchy(squared_distance, rate):
    ...     return 1 / (1 + rate * squared_distance)
    >>> class Cauchy(Kernel):
    ...     metric = SQUARED_DISTANCE
    ...     is_positive_semidefinite = True
    ...     def __init__(self, scale=1.0):
    ...         self.scale = scale
    ...     def formula(self):
    ...         return Formula(cauchy, numbers=(self.scale**-2,))
    >>> (Cauchy(scale=2.0) + 1)([[0, 0]], [[0, 0], [2, 0]])
    array([[2. , 1.5]])
    """

    metric: ClassVar[Metric | None] = INNER_PRODUCT
    reads_text: ClassVar[bool] = False
    needs_nonnegative_rows: ClassVar[bool] = False
    __array_ufunc__ = None  # So that NumPy's scalars leave `2.0 * kernel` to us.

    def __call__(self, X: Data, Z: Data = None) -> Array:
        """Compute the Gram matrix, in float64.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_rows, n_features)
            The left rows. A kernel of text takes a list of strings.
        Z : {array-like, sparse matrix, data frame} of shape (n_others, n_features), default=None
            The right rows, with their columns in the same order. None means X.

        Returns
        -------
        ndarray of shape (n_rows, n_others)
            It has k(X[i], Z[j]) in row i and column j.
        """
        kernel = self.bound(getattr(X, "columns", None))
        X = kernel._checked(X, "X")
        Z = X if Z is None else kernel._checked(Z, "Z")
        if X.shape[1] != Z.shape[1]:
            raise ValueError(f"X has {X.shape[1]} features, but Z has {Z.shape[1]}.")
        parts = (leaf.core.between(leaf.embed(X), leaf.embed(Z)) for leaf in kernel.leaves())
        values = kernel.combine(parts)
        if np.ndim(values) == 0:
            return np.full((X.shape[0], Z.shape[0]), float(values))
        return values

    def feature_map(self, X: Data) -> Array:
        """Compute the explicit Φ of each row, so that `Φ(X) @ Φ(Z).T` is the Gram matrix.

        Parameters
        ----------
        X : {array-like, sparse matrix, data frame} of shape (n_rows, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_rows, n_dimensions)
            The rows in the feature space.

        Raises
        ------
        ValueError
            If Φ is infinite, does not exist, or is too large to hold.
        """
        kernel = self.bound(getattr(X, "columns", None))
        return kernel._features(kernel._checked(X, "X"))

    def on(self, columns: Columns) -> Kernel:
        """Restrict this kernel to some columns.

        Parameters
        ----------
        columns : str, int, list of either, boolean mask or slice
            Names need a data frame. Integers are always positions, from 0.

        Returns
        -------
        On
            A kernel that takes whole rows, and reads only those columns.
        """
        from kerneltrick.kernels._algebra import On

        return On(self, columns)

    # The hooks for subclasses.

    def formula(self) -> Formula:
        """Hook: give the map from the metric to k. A subclass must define it.

        A formula of a distance must be largest in size at distance 0.

        Returns
        -------
        Formula
            The function, with this kernel's parameters as its arguments.
        """
        raise NotImplementedError

    def embed(self, X: Matrix) -> Matrix:
        """Hook: transform the rows before the metric sees them. By default they stay as they are.

        Each row's result must depend on that row alone, and X must not be changed. Start from
        `super().embed(X)`, which makes numbers of the columns of a table that also holds text.

        Parameters
        ----------
        X : {ndarray, CSR matrix} of shape (n_rows, n_features)
            Some training rows or new rows.

        Returns
        -------
        {ndarray, CSR matrix} of shape (n_rows, n_embedded_features)
            In float64: a C-ordered array, or a CSR matrix with sorted indices and no duplicates.
        """
        return as_matrix(X) if X.dtype == object else X

    @property
    def is_positive_semidefinite(self) -> bool:
        """Hook: whether every Gram matrix of this kernel is known to be. By default, False."""
        return False

    def rounding_error(self, reach: Bound, error: Bound, unit: float) -> tuple[Bound, Bound] | None:
        """Hook: bound the worst error of a computed value of k, which allows float32.

        Parameters
        ----------
        reach : float or ndarray of shape (n_rows,)
            For a distance: the `bulk`, or the largest distance if that is less.
        error : float or ndarray of shape (n_rows,)
            A distance m is off by at most `error` × max(1, m / `reach`). Any other metric is off
            by at most `error` × √(its value for x and x × its value for z and z).
        unit : float
            The largest relative error of one operation: 2⁻²⁴ in float32, and 2⁻⁵³ in float64.

        Returns
        -------
        tuple of two floats or arrays, or None
            A pair (relative, absolute) such that k(x, z) is off by at most relative × `|k(x, z)|`
            + absolute × √(c(x) c(z)), where c is the `ceiling`. None, the default, keeps the
            kernel in float64.
        """
        return None

    def ceiling(self, metric: Array) -> Array:
        """Hook: give c(x) for each row, such that `|k(x, z)|` ≤ √(c(x) c(z)).

        The default is `|k(x, x)|`, which is right for any positive semidefinite kernel.

        Parameters
        ----------
        metric : ndarray of shape (n_rows,)
            The metric between each row and itself.

        Returns
        -------
        ndarray of shape (n_rows,)
            The values of c.
        """
        return abs(self.formula()(metric))

    @property
    def smoothness(self) -> float:
        """Hook: for a kernel of the squared distance, the reciprocal of its steepest slope.

        It tells the solver when ‖x‖² + ‖z‖² - 2 x·z keeps enough digits. With the default, 0,
        distances are computed in a slower way that suits a kernel with a cusp.
        """
        return 0.0

    @property
    def falloff(self) -> float:
        """Hook: a scale s such that `|k(x, z)|` ≤ k(x, x) exp(-‖x - z‖² / s).

        With a finite one, a kernel of the squared distance skips the pairs of rows whose value is
        below rounding. By default, infinity.
        """
        return math.inf

    @property
    def bulk(self) -> float:
        """Hook: for a kernel of a distance, the metric within which most of its weight lies.

        It caps the `reach` of `rounding_error`, so that far rows do not loosen the bound. By
        default, infinity.
        """
        return math.inf

    # Internal: a kernel comes apart into leaves, each a core with its own embedding of the rows.

    def leaves(self) -> list[Kernel]:
        """The kernels in this one that are not sums, products or constants.

        :meta private:
        """
        return [self]

    def combine(self, values: Iterator[Traced]) -> Traced:
        """This kernel's values from those of its `leaves`, which it may overwrite.

        The values are numbers, or the arrays of NumPy or of a device.

        :meta private:
        """
        return next(values)

    def addends(self) -> Addends:
        """This kernel as a weighted sum of leaves and None for 1, unless it multiplies leaves.

        :meta private:
        """
        return [(1.0, self)]

    def without_signs(self) -> Kernel:
        """One that combines its leaves in the same way, but with no negative constants.

        :meta private:
        """
        return self

    @property
    def core(self) -> Kernel:
        """A leaf without its choice of columns.

        :meta private:
        """
        return self

    def strings(self, X: Matrix) -> list[str]:
        """The text that a leaf reads.

        :meta private:
        """
        if X.shape[1] != 1:
            raise ValueError(f"{self!r} takes one column, not {X.shape[1]}. Choose it with .on().")
        strings = dense(X)[:, 0].tolist()
        for row, string in enumerate(strings):
            if not isinstance(string, str):
                raise ValueError(f"{self!r} takes strings, but row {row} holds {string!r}.")
        return strings

    @property
    def is_plain(self) -> bool:
        """Whether it is one formula on the rows as they are.

        :meta private:
        """
        return self.metric is not None and type(self).embed is Kernel.embed

    @property
    def takes_text(self) -> bool:
        """Whether any leaf reads strings.

        :meta private:
        """
        return any(leaf.core.reads_text for leaf in self.leaves())

    def bound(self, names: Sequence[Hashable] | None) -> Kernel:
        """A copy in which columns go by their positions among `names`.

        :meta private:
        """
        kernel = object.__new__(type(self))
        for name, value in vars(self).items():
            is_kernel = isinstance(value, Kernel)
            vars(kernel)[name] = value.bound(names) if is_kernel else copy.copy(value)
        return kernel

    def validate(self, X: Matrix) -> None:
        """Raise an error that names a row that this kernel cannot take.

        :meta private:
        """
        for leaf in self.leaves():
            if leaf.core.reads_text:
                leaf.strings(X)
            elif leaf.core.needs_nonnegative_rows:
                _check_nonnegative(leaf, leaf.embed(X))

    def between(self, X: Matrix, Z: Matrix) -> Array:
        """A core's values between embedded rows.

        :meta private:
        """
        assert self.metric is not None
        return self.formula()(self.metric.matrix(X, Z))

    def _checked(self, X: Data, name: str) -> Matrix:
        rows = as_table(X) if self.takes_text else as_matrix(X, name)
        self.validate(rows)
        return rows

    def _features(self, X: Matrix) -> Array:
        raise ValueError(f"{self!r} has no finite feature map. Use the dual form, k(X, Z).")

    def __add__(self, other: Kernel | float) -> Kernel:
        from kerneltrick.kernels._algebra import Sum, joined

        return joined(Sum, self, other)

    def __radd__(self, other: float) -> Kernel:
        from kerneltrick.kernels._algebra import Sum, joined

        return joined(Sum, other, self)

    def __mul__(self, other: Kernel | float) -> Kernel:
        from kerneltrick.kernels._algebra import Product, joined

        return joined(Product, self, other)

    def __rmul__(self, other: float) -> Kernel:
        from kerneltrick.kernels._algebra import Product, joined

        return joined(Product, other, self)


def _check_nonnegative(leaf: Kernel, embedded: Matrix) -> None:
    if embedded.min() < 0:
        row, column = (index[0] for index in (embedded < 0).nonzero())
        raise ValueError(
            f"Negative values in data: {leaf!r} needs features of at least 0, but "
            f"row {row} has {embedded[row, column]:g} in that kernel's column {column}."
        )
