"""Training rows that are not in this process's memory."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

from kerneltrick._core.data.columns import ColumnStatistics
from kerneltrick._core.gram.base import Gram
from kerneltrick._core.model.expansions import AnyKernel
from kerneltrick._core.runtime.arrays import Array, Matrix
from kerneltrick._core.solver import batch
from kerneltrick._core.solver.problem import Problems, Settings, Solutions
from kerneltrick.kernels import Kernel


class KernelValues(NamedTuple):
    kernel: AnyKernel
    gram: Gram
    shift: Array | None = None
    """If the rows were moved by -m for the Gram matrix, (x - m)·m for each of its rows."""


class RemoteRows(ABC):
    """Checked rows on a device or a cluster. A new kind of place subclasses this."""

    shape: tuple[int, ...]
    first_row: Any
    """Here, and in the caller's kind of container."""
    columns: Array | None = None
    """The caller's index of each column that is described, if they differ."""

    @abstractmethod
    def __getitem__(self, rows: Array) -> Matrix:
        """A copy of some rows, here."""

    @abstractmethod
    def for_predicting(self, rows: Array) -> Any:
        """Some rows, as a model that was fitted on these takes them."""

    @abstractmethod
    def validate(self, kernel: Kernel) -> None: ...

    @abstractmethod
    def row_keys(self) -> Array:
        """As `equal_rows.row_keys` gives them."""

    @abstractmethod
    def describe(self, weight: Array) -> ColumnStatistics: ...

    @abstractmethod
    def kernel_values(self, kernel: AnyKernel, may_move: bool) -> KernelValues:
        """As `Dataset.kernel_values`. The Gram matrix also has a `largest_value`."""

    def solve(
        self, gram: Gram, problems: Problems, settings: Settings, variants: Sequence[Problems]
    ) -> list[Solutions]:
        return batch.solve(gram, problems, settings, variants)
