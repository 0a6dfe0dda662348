"""The active variables' Kβ through a run of rounds: in this process, or beside the rows."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from kerneltrick._core.gram.base import Gram
from kerneltrick._core.runtime.arrays import Array
from kerneltrick._core.solver.methods.selection import Selection, bucket_count, choose, select
from kerneltrick._core.solver.problem import Variables

_REMOTE_VARIABLES = 4096
"""Fewer than this are often all in one working set, so their gradients may as well stay here."""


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
        return self.variables.rows[chosen[change != 0]], change[change != 0]


class ActiveSet:
    def __init__(self, gram: Gram, active: Active, threads: int) -> None:
        self._gram, self._active, self._threads = gram, active, threads
        self.magnitude = 0.0
        """The largest among the variables of the last move, as of the last selection."""

    def select(
        self, previous: Array, fresh: int, kept: int, levels: Array, asked: Array
    ) -> Selection:
        """After this, `sums[0]` is current at least for the variables chosen or `asked` for."""
        variables, point, _, sums = self._active
        return select(variables, point, sums[0], previous, fresh, kept, levels)

    def move(self, chosen: Array, change: Array) -> None:
        """Follow a change that β has already had."""
        _, point, targets, sums = self._active
        self._gram.add_product(*self._active.moves(chosen, change), targets, sums, self._threads)
        self.magnitude = sums[1, point[chosen]].max()

    def gather(self) -> None:
        """Make all of `sums` current."""


class Survey(NamedTuple):
    """All that a selection needs to know of gradients that are kept elsewhere."""

    nominees: Array
    """As `selection.nominate` gives them."""
    free: Array
    values: Array
    """Kβ at the flattened nominees, the free variables, and those asked for."""
    restless: int
    magnitude: float


class RemoteActiveSet(ActiveSet, ABC):
    """A move is sent along with the next request, so that a round takes one exchange."""

    _STILL = np.empty(0, np.int64), np.empty(0)
    _pending = _STILL

    @abstractmethod
    def _survey(
        self, chosen: Array, change: Array, buckets: int, levels: Array, asked: Array
    ) -> Survey:
        """Make the move, and report."""

    @abstractmethod
    def _collect(self, chosen: Array, change: Array) -> Array:
        """Make the move, and return all the sums."""

    def move(self, chosen: Array, change: Array) -> None:
        self._pending = chosen, change

    def select(
        self, previous: Array, fresh: int, kept: int, levels: Array, asked: Array
    ) -> Selection:
        survey = self._survey(*self._pending, bucket_count(fresh, len(levels)), levels, asked)
        self._pending, self.magnitude = self._STILL, survey.magnitude
        variables, point, _, sums = self._active
        known = np.concatenate([survey.nominees.ravel(), survey.free, asked])
        known, values = known[known >= 0], survey.values[known >= 0]
        g = np.empty(len(point))
        sums[0, point[known]], g[known] = values, variables.linear[known] - values
        chosen = np.empty(survey.nominees.size + kept, np.int64)
        arrays = survey.nominees, survey.free, previous
        count, violation = choose(variables, g, *arrays, kept, levels, chosen)
        return chosen[:count], violation, len(survey.free), survey.restless - len(survey.free)

    def gather(self) -> None:
        self._active.sums[:], self._pending = self._collect(*self._pending), self._STILL


class RemoteGram(Gram):
    """A Gram matrix whose rows, and so its products, are on a device or a cluster."""

    is_thread_safe = False

    @abstractmethod
    def active_set(self, active: Active) -> RemoteActiveSet: ...


def active_set(gram: Gram, active: Active, threads: int) -> ActiveSet:
    if isinstance(gram, RemoteGram) and len(active.point) >= _REMOTE_VARIABLES:
        return gram.active_set(active)
    return ActiveSet(gram, active, threads)
