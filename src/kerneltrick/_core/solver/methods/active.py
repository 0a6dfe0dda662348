"""The active variables' Kβ through a run of rounds: in this process, or beside the rows."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from kerneltrick._core.gram.base import Gram
from kerneltrick._core.runtime.arrays import Array, nonzeros
from kerneltrick._core.solver.methods.selection import Selection, bucket_count, choose, select
from kerneltrick._core.solver.problem import Variables


class Active(NamedTuple):
    variables: Variables
    point: Array
    """Each variable's position among the `targets`."""
    targets: Array
    """Rows of the Gram matrix."""
    sums: Array
    """Kβ at each target, and the magnitude of what has been added to it."""

    def moves(self, chosen: Array, change: Array) -> tuple[Array, Array]:
        """The rows and the changes of those variables that did move."""
        moved = nonzeros(change)
        return self.variables.rows[chosen[moved]], change[moved]


class ActiveSet:
    def __init__(self, gram: Gram, active: Active, threads: int) -> None:
        self._gram, self.active, self._threads = gram, active, threads
        self.magnitude = 0.0
        """The largest among the variables of the last move, as of the last selection."""

    def select(
        self, preferred: Array, most_new: int, most_kept: int, biases: Array, asked: Array
    ) -> Selection:
        """After this, `sums[0]` is current at least for the variables chosen or `asked` for."""
        variables, point, _, sums = self.active
        return select(variables, point, sums[0], preferred, most_new, most_kept, biases)

    def move(self, chosen: Array, change: Array) -> None:
        """Follow a change that β has already had."""
        _, point, targets, sums = self.active
        self._gram.add_product(*self.active.moves(chosen, change), targets, sums, self._threads)
        self.magnitude = sums[1][point[chosen]].max()

    def gather(self) -> None:
        """Make all of `sums` current."""


class GradientReport(NamedTuple):
    """All that a selection needs to know of gradients that are kept elsewhere."""

    candidates: Array
    """As `selection.find_candidates` gives them."""
    free: Array
    values: Array
    """Kβ at the flattened candidates, the free variables, and those asked for."""
    n_moving: int
    """The variables that are free or violate."""
    magnitude: float


class RemoteActiveSet(ActiveSet, ABC):
    """A move is sent along with the next request, so that a round takes one exchange."""

    _NO_MOVE = np.empty(0, np.int64), np.empty(0)
    _pending: tuple[Array, Array] = _NO_MOVE

    @abstractmethod
    def _report(
        self, chosen: Array, change: Array, buckets: int, biases: Array, asked: Array
    ) -> GradientReport:
        """Make the move, and report."""

    @abstractmethod
    def _collect(self, chosen: Array, change: Array) -> Array:
        """Make the move, and return all the sums."""

    def move(self, chosen: Array, change: Array) -> None:
        self._pending = chosen, change

    def select(
        self, preferred: Array, most_new: int, most_kept: int, biases: Array, asked: Array
    ) -> Selection:
        report = self._report(*self._pending, bucket_count(most_new, len(biases)), biases, asked)
        self._pending = self._NO_MOVE
        self.magnitude = report.magnitude

        variables, point, _, sums = self.active
        known = np.concatenate([report.candidates.ravel(), report.free, asked])
        known, values = known[known >= 0], report.values[known >= 0]
        sums[0, point[known]] = values
        g = np.empty(len(point))
        g[known] = variables.linear[known] - values
        chosen = np.empty(report.candidates.size + most_kept, np.int64)
        count, violation = choose(
            variables, g, report.candidates, report.free, preferred, most_kept, biases, chosen
        )
        n_free = len(report.free)
        return Selection(chosen[:count], violation, n_free, report.n_moving - n_free)

    def gather(self) -> None:
        self.active.sums[:] = self._collect(*self._pending)
        self._pending = self._NO_MOVE


class RemoteGram(Gram):
    """A Gram matrix whose rows, and so its products, are on a device or a cluster."""

    is_remote = True
    is_thread_safe = False

    @abstractmethod
    def active_set(self, active: Active) -> RemoteActiveSet: ...
