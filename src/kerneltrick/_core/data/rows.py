"""The caller's training rows, checked, wherever they are and whatever they hold."""

from abc import ABC, abstractmethod
from contextlib import suppress

import numpy as np

from kerneltrick._core.data.columns import ColumnStatistics, describe
from kerneltrick._core.data.equal_rows import kernel_matrix_keys, row_keys
from kerneltrick._core.data.samples import Samples, merged, unmerged
from kerneltrick._core.gram.function import AnyKernel
from kerneltrick._core.gram.rows import copy_of_rows, in_best_layout, narrowed, used_columns
from kerneltrick._core.runtime.arrays import Array, Data, Matrix, row_count, take
from kerneltrick.kernels import Kernel


class TrainingRows(ABC):
    shape: tuple[int, ...]
    columns: Array | None = None
    """The caller's index of each column that `describe` covers, if they differ."""
    merges_equal_rows = False
    """If so, the Gram matrix has a row for each sample, and otherwise one for each of these."""

    @abstractmethod
    def __getitem__(self, rows: Array) -> Data:
        """A copy of some rows, in this process."""

    @abstractmethod
    def validate(self, kernel: Kernel) -> None:
        """Raise an error that names a row that the kernel cannot take."""

    @abstractmethod
    def keys(self, threads: int) -> Array:
        """For each row, a number that only equal rows share."""

    @abstractmethod
    def describe(self, samples: Samples) -> ColumnStatistics:
        """The weighted statistics of the columns."""

    def samples(
        self, classes: Array, targets: Array | None, weight: Array, threads: int
    ) -> Samples:
        return unmerged(classes, weight)

    def support_vectors(self, rows: Array) -> Data:
        """Some rows, as a machine keeps them."""
        return self[rows]


class RemoteRows(TrainingRows):
    """Rows on a device or a cluster."""

    first_row: Data
    """Here, and in the caller's kind of container."""

    @abstractmethod
    def for_predicting(self, rows: Array) -> Data:
        """Some rows, as a model that was fitted on these takes them."""


class HostRows(TrainingRows):
    """Rows in this process, of whatever kind a kernel function takes."""

    def __init__(self, X: Data) -> None:
        self.X = X
        self.shape = getattr(X, "shape", (row_count(X),))

    def __getitem__(self, rows: Array) -> Data:
        return take(self.X, rows)

    def validate(self, kernel: Kernel) -> None:
        kernel.validate(self.X)

    def keys(self, threads: int) -> Array:
        return row_keys(self.X, threads)

    def describe(self, samples: Samples) -> ColumnStatistics:
        raise TypeError("These rows have no numeric features.")

    def in_full(self, samples: Samples) -> Data:
        """The Gram matrix's rows, with all of the caller's columns."""
        return self.X

    def features(self, samples: Samples) -> Matrix:
        """The Gram matrix's rows as the tiles take them, in a copy that may be changed."""
        raise TypeError("These rows have no numeric features.")


class KernelMatrixRows(HostRows):
    """A precomputed kernel matrix."""

    def keys(self, threads: int) -> Array:
        return kernel_matrix_keys(self.X, threads)

    def support_vectors(self, rows: Array) -> None:
        return None


class FeatureRows(HostRows):
    """A float64 array in C order, or a canonical CSR matrix. It serves one set of samples."""

    merges_equal_rows = True

    def __init__(self, X: Matrix, threads: int) -> None:
        super().__init__(X)
        self._threads, self.columns = threads, used_columns(X)
        narrow = X if self.columns is None else narrowed(X, self.columns)
        self._table = in_best_layout(narrow, threads)
        self._unused_copy: list[Matrix] = []
        """What `describe` has copied, for the first thread that wants `features` to take."""

    def samples(
        self, classes: Array, targets: Array | None, weight: Array, threads: int
    ) -> Samples:
        tables = [self._table] if targets is None else [self._table, targets]
        return merged(tables, classes, weight, threads)

    def describe(self, samples: Samples) -> ColumnStatistics:
        features = self.features(samples)
        statistics = describe(features, samples.weight, self._threads)
        self._unused_copy[:] = [features]
        return statistics

    def features(self, samples: Samples) -> Matrix:
        with suppress(IndexError):
            return self._unused_copy.pop()
        return copy_of_rows(self._table, samples.first_rows, self._threads)

    def in_full(self, samples: Samples) -> Matrix:
        if self.columns is None:
            return self.features(samples)
        return self.X[samples.first_rows]

    def support_vectors(self, rows: Array) -> Matrix:
        return copy_of_rows(self.X, rows, self._threads)


def takes_objects(kernel: AnyKernel | str) -> bool:
    """Whether its rows may hold anything but numbers."""
    return kernel.takes_text if isinstance(kernel, Kernel) else callable(kernel)


def host_rows(X: Data, kernel: AnyKernel | str, threads: int) -> HostRows:
    """For checked rows, and a kernel or its name."""
    if isinstance(kernel, str) and kernel == "precomputed":
        return KernelMatrixRows(X)
    if takes_objects(kernel):
        return HostRows(X)
    if isinstance(X, np.ndarray):
        X = np.ascontiguousarray(X, dtype=np.float64)
    return FeatureRows(X, threads)
