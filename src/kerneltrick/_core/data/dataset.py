"""Training data, made ready for the solver."""

import copy
import dataclasses
from contextlib import suppress
from typing import Any, Self

import numpy as np

from kerneltrick._core.data.columns import ColumnStatistics, describe
from kerneltrick._core.data.equal_rows import kernel_matrix_keys, row_keys
from kerneltrick._core.data.remote import KernelValues, RemoteRows
from kerneltrick._core.data.samples import merged, unmerged
from kerneltrick._core.gram.composed import gram_of
from kerneltrick._core.gram.function import FunctionGram
from kerneltrick._core.gram.linear import LinearGram, centred, projections
from kerneltrick._core.gram.precomputed import PrecomputedGram, stored_whole
from kerneltrick._core.gram.rows import copy_of_rows, in_best_layout, narrowed, used_columns
from kerneltrick._core.gram.tiles.gram import TiledGram
from kerneltrick._core.model.expansions import AnyKernel
from kerneltrick._core.runtime.arrays import Array, Matrix, take
from kerneltrick._core.runtime.lazy import cached
from kerneltrick.kernels import Kernel, Linear
from kerneltrick.kernels._checks import symmetric_sample, whole_matrix
from kerneltrick.kernels._custom import UserKernel

OVERFLOW = (
    "The dual coefficients or intercepts are not finite: with this kernel, the size of the data is "
    "beyond float64. Scale the features, for example with StandardScaler."
)


_CHECKED_ROWS = 32
_COMPILED_ASYMMETRY, _CALLED_ASYMMETRY = 1e-9, 1e-4
"""What to put down to rounding in a user's kernel. A callable may work in float32."""
_ONE_CALL_ROWS = 1024
"""On so few rows, calling a function costs about as much as its values do."""
_STORING_COST = 10
"""Cycles per value above which many fits are faster reading one stored Gram matrix."""


class Dataset:
    """The caller's rows as samples, each with a class, targets, a weight and a Gram row.

    X is a float64 array or canonical CSR matrix if it `has_features`. Otherwise it is a kernel
    matrix, whatever a kernel function takes, or `RemoteRows`.
    """

    def __init__(
        self,
        X: Any,
        has_features: bool,
        weight: Array,
        threads: int,
        classes: Array | None = None,
        targets: Array | None = None,
        is_kernel_matrix: bool = False,
    ) -> None:
        self.X, self.threads, self._is_kernel_matrix = X, threads, is_kernel_matrix
        self.row_classes = np.zeros(len(weight), np.int64) if classes is None else classes
        self.row_targets = targets
        self.has_features, self.class_count = has_features, int(self.row_classes.max()) + 1
        self.remote = X if isinstance(X, RemoteRows) else None
        """Where kernel values are computed, if not here. Its rows are those of the Gram matrix."""
        self.columns = used_columns(X) if has_features else getattr(self.remote, "columns", None)
        """The caller's index of each column of `features()`, if they differ."""
        if has_features:
            X = in_best_layout(X if self.columns is None else narrowed(X, self.columns), threads)
            tables = [X] if targets is None else [X, targets]
            self.samples = merged(tables, self.row_classes, weight, threads)
        else:
            self.samples = unmerged(self.row_classes, weight)
        first = self.samples.first_rows
        self._table = X
        self._spare_features: list[Matrix] = []
        """A copy that has been made already, and that nothing uses."""
        self.gram_rows = np.arange(len(first)) if has_features else first
        self.weight, self.classes = self.samples.total(weight), self.row_classes[first]
        self.targets = np.zeros((len(first), 1)) if targets is None else targets[first]

    _shared: KernelValues | None = None
    groups: Array | None = None
    """For each of the caller's rows: those of one group share a fold."""

    def reweighted(self, weight: Array) -> Self:
        """The same samples with other weights, which are zero wherever ours are."""
        other = copy.copy(self)
        other.samples = dataclasses.replace(self.samples, row_weight=weight)
        other.weight = other.samples.total(weight)
        vars(other).pop("statistics", None)
        return other

    def sharing(self, kernel: AnyKernel, budget: int) -> Self:
        """A copy that, with its reweightings, has one Gram matrix for all fits with `kernel`."""
        other, values = copy.copy(self), self.kernel_values(kernel, may_move=True)
        count = int(self.gram_rows.max()) + 1
        is_dear = values.gram.cost > _STORING_COST and not values.gram.has_cheap_products
        if is_dear and not self.remote and 8 * count**2 <= budget:
            values = values._replace(gram=stored_whole(values.gram, count, self.threads))
        other._shared = values
        return other

    @cached
    def statistics(self) -> ColumnStatistics:
        if isinstance(self.X, RemoteRows):
            return self.X.describe(self.samples.row_weight)
        statistics = describe(features := self.features(), self.weight)
        self._spare_features[:] = [features]
        return statistics

    @cached
    def cells(self) -> Array:
        """For each of the caller's rows, a number that only equal rows share."""
        if isinstance(self.X, RemoteRows):
            keys = self.X.row_keys()
        elif self._is_kernel_matrix:
            keys = kernel_matrix_keys(self.X, self.threads)
        else:
            keys = row_keys(self.X, self.threads)
        return np.unique(keys, return_inverse=True)[1]

    def validate(self, kernel: Kernel) -> None:
        if isinstance(self.X, RemoteRows):
            self.X.validate(kernel)
        else:
            kernel.validate(self.X)

    def features(self) -> Matrix:
        """A new copy of the samples' rows, for a Gram matrix to keep and to change."""
        with suppress(IndexError):
            return self._spare_features.pop()
        return copy_of_rows(self._table, self.samples.first_rows, self.threads)

    def full_rows(self) -> Matrix:
        """The Gram matrix's rows, with all of the caller's columns."""
        if not self.has_features:
            return self.X
        return self.features() if self.columns is None else self.X[self.samples.first_rows]

    def scale_gamma(self) -> float:
        """scikit-learn's `gamma="scale"`, with a weight counting as repeats of its row."""
        with np.errstate(all="ignore"):
            variance = self.statistics.overall_variance(self.X.shape[1])
        underflows = variance < 1e-300 and 0 < self.statistics.extent.max() < 1e-140
        if underflows or not variance < 1e300:
            raise ValueError(OVERFLOW)
        return 1 / (self.X.shape[1] * variance) if variance else 1.0

    def kernel_values(self, kernel: AnyKernel, may_move: bool) -> KernelValues:
        """The Gram matrix of the samples.

        Moving the rows changes only the intercept of a linear model whose coefficients sum to zero,
        and keeps a far-off origin from costing digits.
        """
        if self._shared is not None and self._shared.kernel == kernel:
            return self._shared
        with np.errstate(all="ignore"):
            if isinstance(kernel, Kernel):
                if any(isinstance(leaf.core, UserKernel) for leaf in kernel.leaves()):
                    symmetric_sample(kernel, self.X, _CHECKED_ROWS, _COMPILED_ASYMMETRY)
            elif callable(kernel):
                checking = kernel, self.X, _CHECKED_ROWS, _CALLED_ASYMMETRY
                if len(self.row_classes) <= _ONE_CALL_ROWS and not self.remote:
                    return KernelValues(kernel, PrecomputedGram(whole_matrix(*checking)))
                symmetric_sample(*checking)
            make = self.remote.kernel_values if self.remote else self._own_values
            values = make(kernel, may_move)
        if not getattr(values.gram, "largest_value", 0) < 1e250:
            raise ValueError(OVERFLOW)
        return values

    def _own_values(self, kernel: AnyKernel, may_move: bool) -> KernelValues:
        if not callable(kernel):
            return KernelValues(kernel, PrecomputedGram(self.X))
        if not isinstance(kernel, Kernel):
            return KernelValues(kernel, FunctionGram(kernel, self.X))
        if isinstance(kernel, Linear) and may_move:
            X, centre = centred(self.features(), overwrites=True)
            return KernelValues(
                kernel, LinearGram(X, self.threads), projections(X, centre, self.threads)
            )
        if isinstance(kernel, Linear):
            return KernelValues(kernel, LinearGram(self.features(), self.threads))
        if kernel.is_plain:
            return KernelValues(kernel, TiledGram(kernel, self.features(), self.threads))
        return KernelValues(kernel, gram_of(kernel, self.full_rows(), self.threads))

    def vectors(self, kernel: AnyKernel, rows: Array) -> Any:
        """A copy of some of the caller's rows."""
        if self.has_features:
            return copy_of_rows(self.X, rows, self.threads)
        return take(self.X, rows) if callable(kernel) else None
