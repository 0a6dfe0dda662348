"""Training data, made ready for the solver."""

import copy
import dataclasses
from typing import Self

import numpy as np

from kerneltrick._core.data.columns import ColumnStatistics
from kerneltrick._core.data.rows import TrainingRows
from kerneltrick._core.runtime.arrays import Array
from kerneltrick._core.runtime.lazy import cached

OVERFLOW = (
    "The dual coefficients or intercepts are not finite: with this kernel, the size of the data is "
    "beyond float64. Scale the features, for example with StandardScaler."
)
_LEAST_VARIANCE, _LEAST_EXTENT, _MOST_VARIANCE = 1e-300, 1e-140, 1e300
"""Beyond these, squares of the features underflow or overflow float64."""


class Dataset:
    """The caller's rows as *samples*: the rows with weight, where possible each distinct one once.

    Attributes
    ----------
    row_classes, row_targets, groups
        For each of the caller's rows. Those of one group are held out together.
    class_names
        What the caller calls each class.
    classes, targets, weight, gram_rows
        For each sample. The last is its row of the Gram matrix.
    """

    def __init__(
        self,
        rows: TrainingRows,
        weight: Array,
        threads: int,
        *,
        classes: Array | None = None,
        class_names: Array | None = None,
        targets: Array | None = None,
        groups: Array | None = None,
    ) -> None:
        self.rows, self.threads = rows, threads
        self.row_classes = np.zeros(len(weight), np.int64) if classes is None else classes
        self.row_targets, self.groups = targets, groups
        self.class_count = int(self.row_classes.max()) + 1
        self.class_names = np.arange(self.class_count) if class_names is None else class_names

        self.samples = rows.samples(self.row_classes, targets, weight, threads)
        first = self.samples.first_rows
        self.classes = self.row_classes[first]
        self.targets = np.zeros((len(first), 1)) if targets is None else targets[first]
        self.weight = self.samples.weight
        self.gram_rows = np.arange(len(first)) if rows.merges_equal_rows else first

    def reweighted(self, weight: Array, threads: int) -> Self:
        """The same samples with other weights by row, which are zero wherever ours are."""
        other = copy.copy(self)
        other.samples = dataclasses.replace(self.samples, row_weight=weight)
        other.weight = other.samples.weight
        other.threads = threads
        for name in ("statistics", "class_totals"):
            vars(other).pop(name, None)
        return other

    @cached
    def class_totals(self) -> Array:
        """The weight of each class."""
        return np.bincount(self.classes, self.weight, self.class_count)

    @cached
    def statistics(self) -> ColumnStatistics:
        return self.rows.describe(self.samples)

    @cached
    def row_ids(self) -> Array:
        """For each of the caller's rows, a number from 0 up that only equal rows share."""
        return np.unique(self.rows.keys(self.threads), return_inverse=True)[1]

    def scale_gamma(self) -> float:
        """scikit-learn's `gamma="scale"`, with a weight counting as repeats of its row."""
        width = self.rows.shape[1]
        with np.errstate(all="ignore"):
            variance = self.statistics.overall_variance(width)
        underflows = variance < _LEAST_VARIANCE and 0 < self.statistics.extent.max() < _LEAST_EXTENT
        if underflows or not variance < _MOST_VARIANCE:
            raise ValueError(OVERFLOW)
        return 1 / (width * variance) if variance else 1.0
