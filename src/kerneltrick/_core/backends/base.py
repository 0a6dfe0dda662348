"""The one interface through which a fit and a prediction reach a place to compute."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from kerneltrick._core.data.dataset import Dataset
from kerneltrick._core.gram.base import Gram
from kerneltrick._core.gram.factory import GramBuilder
from kerneltrick._core.gram.function import AnyKernel
from kerneltrick._core.model.machine import Machine
from kerneltrick._core.runtime.arrays import Data
from kerneltrick._core.solver import batch
from kerneltrick._core.solver.problem import Problems, Settings, Solutions

Shared = TypeVar("Shared")
Job = TypeVar("Job")
Result = TypeVar("Result")


class Workers(ABC):
    """Other processes, each of which can hold all the training rows and run whole fits."""

    @abstractmethod
    def threads_for(self, jobs: int) -> int:
        """Each job's share of a worker's threads."""

    @abstractmethod
    def run(
        self,
        prepare: Callable[[Data], Shared] | None,
        work: Callable[[Shared, Job], Result],
        jobs: Sequence[Job],
    ) -> Iterator[tuple[int, Result]]:
        """Each job's index and `work(prepare(X), job)`, as they end.

        What one `prepare` makes is kept for later calls. Without one, `work` gets X itself.
        """


class Backend(ABC):
    """A subclass says how its Gram matrices are built. All else has the CPU's way by default."""

    takes_concurrent_fits = False
    """Whether several threads gain by each running a fit of their own."""

    @abstractmethod
    def gram_builder(self, data: Dataset) -> GramBuilder:
        """For matrices whose rows are `data.gram_rows`."""

    @contextmanager
    def placed(self, X: Data, labels: Sequence[Data]) -> Iterator[tuple[Data, Sequence[Data]]]:
        """X as `RemoteRows` if it is to stay elsewhere, and y and its like in this process."""
        yield X, labels

    def solve(
        self,
        data: Dataset,
        gram: Gram,
        problems: Problems,
        settings: Settings,
        variants: Sequence[Problems],
    ) -> list[Solutions]:
        """As `batch.solve`, for a Gram matrix of this backend's."""
        return batch.solve(gram, problems, settings, variants)

    def workers(self, data: Dataset) -> Workers | None:
        """Processes that could take whole fits of this data, if there are any."""
        return None

    def evaluating(self, machine: Machine) -> Machine:
        """The machine, with its kernel values computed here."""
        return machine

    def fetched(self, labels: Data) -> Data:
        """y or its like, in this process if it is an array of this backend's own."""
        return labels

    def rows_to_predict(self, X: Data, kernel: AnyKernel) -> tuple[Data, Data] | None:
        """If X is an array of this backend's own: X, checked, and its first row in this process."""
        return None
