"""Training data, made ready for the solver."""

import functools
from typing import Any

import numpy as np

from kerneltrick.gram.base import Gram
from kerneltrick.gram.function import FunctionGram, take
from kerneltrick.gram.linear import LinearGram, centred
from kerneltrick.gram.precomputed import PrecomputedGram
from kerneltrick.gram.rows import copy_of_rows, in_best_layout, narrowed, used_columns
from kerneltrick.gram.tiled import TiledGram
from kerneltrick.kernels import Kernel, Linear
from kerneltrick.model.expansions import AnyKernel
from kerneltrick.runtime.arrays import Array
from kerneltrick.training.columns import ColumnStatistics, describe
from kerneltrick.training.samples import merged, unmerged

OVERFLOW = (
    "The dual coefficients or intercepts are not finite: with this kernel, the size of the data is "
    "beyond float64. Scale the features, for example with StandardScaler."
)


class Dataset:
    """The caller's rows as samples, each with a class, targets, a weight and a Gram row.

    X is a float64 array or canonical CSR matrix if it `has_features`. Otherwise it is a kernel
    matrix, or whatever a kernel function takes.
    """

    def __init__(
        self,
        X: Any,
        has_features: bool,
        weight: Array,
        threads: int,
        classes: Array | None = None,
        targets: Array | None = None,
    ) -> None:
        self.X, self.threads = X, threads
        self.row_classes = np.zeros(len(weight), np.int64) if classes is None else classes
        self.columns = used_columns(X) if has_features else None
        """The caller's index of each column of `features`, if they differ."""
        if has_features:
            X = in_best_layout(X if self.columns is None else narrowed(X, self.columns), threads)
            tables = [X] if targets is None else [X, targets]
            self.samples = merged(tables, self.row_classes, weight, threads)
        else:
            self.samples = unmerged(self.row_classes, weight)
        first = self.samples.first_rows
        self.features = copy_of_rows(X, first, threads) if has_features else None
        self.gram_rows = np.arange(len(first)) if has_features else first
        self.weight, self.classes = self.samples.total(weight), self.row_classes[first]
        self.targets = np.zeros((len(first), 1)) if targets is None else targets[first]

    @functools.cached_property
    def statistics(self) -> ColumnStatistics:
        return describe(self.features, self.weight)

    def scale_gamma(self) -> float:
        """scikit-learn's `gamma="scale"`, with a weight counting as repeats of its row."""
        with np.errstate(all="ignore"):
            variance = self.statistics.overall_variance(self.X.shape[1])
        extent = self.statistics.extent.max()
        if not variance < 1e300 or (variance < 1e-300 and 0 < extent < 1e-140):
            raise ValueError(OVERFLOW)
        return 1 / (self.X.shape[1] * variance) if variance else 1.0

    def gram(self, kernel: AnyKernel, may_move: bool) -> tuple[Gram, Array | None]:
        """The Gram matrix and, if the rows were moved by -m for it, each sample's (x - m)·m.

        Moving the rows changes only the intercept of a linear model whose coefficients sum to zero,
        and keeps a far-off origin from costing digits.
        """
        if not isinstance(kernel, Kernel):
            return FunctionGram(kernel, self.X) if callable(kernel) else PrecomputedGram(
                self.X
            ), None
        X, shift = self.features, None
        gram: LinearGram | TiledGram
        with np.errstate(over="ignore", invalid="ignore"):
            if isinstance(kernel, Linear) and may_move:
                X, centre = centred(X)
                shift = (X * centre).sum(axis=1)
            is_linear = isinstance(kernel, Linear)
            gram = LinearGram(X, self.threads) if is_linear else TiledGram(kernel, X, self.threads)
        if not gram.largest_value < 1e250:
            raise ValueError(OVERFLOW)
        return gram, shift

    def vectors(self, kernel: AnyKernel, rows: Array) -> Any:
        """A copy of some of the caller's rows."""
        if isinstance(kernel, Kernel):
            return copy_of_rows(self.X, rows, self.threads)
        return take(self.X, rows) if callable(kernel) else None
