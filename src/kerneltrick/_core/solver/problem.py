"""What the solver is given, and what it gives back."""

from __future__ import annotations

import enum
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from kerneltrick._core.runtime.arrays import Array, offsets_of, ranges
from kerneltrick._core.runtime.jit import jit
from kerneltrick._core.runtime.progress import Progress

NO_LIMIT = 2**62
"""More steps than any solve takes, with room to add to it."""
_SCALING_ERROR, _SUMMING_ERROR = 1e-15, 2e-16
"""Relative roundings by which a β that belongs on its bound, or a group's sum, may be off."""


class Variables(NamedTuple):
    """One array entry per variable. Variables that share a row are neighbours."""

    rows: Array
    """Of the Gram matrix."""
    linear: Array
    """p, the objective's linear term."""
    lower: Array
    upper: Array
    group: Array
    """0 or 1: the sum that it belongs to."""
    beta: Array

    def at(self, index: Array | slice) -> Variables:
        return Variables(*(array[index] for array in self))


class Problems(NamedTuple):
    """Independent programs: number `i` owns the variables `offsets[i]:offsets[i + 1]`.

    `variables.beta` is a feasible start.
    """

    variables: Variables
    offsets: Array

    @property
    def size(self) -> int:
        return len(self.offsets) - 1

    @property
    def sizes(self) -> Array:
        """Each problem's number of variables."""
        return self.offsets[1:] - self.offsets[:-1]

    def span(self, first: int, last: int) -> slice:
        return slice(self.offsets[first], self.offsets[last])

    def only(self, first: int, last: int) -> Problems:
        offsets = self.offsets[first : last + 1] - self.offsets[first]
        return Problems(self.variables.at(self.span(first, last)), offsets)

    def among(self, chosen: Array) -> Problems:
        """A copy of some of the problems."""
        return Problems(self.variables.at(self.places(chosen)), offsets_of(self.sizes[chosen]))

    def places(self, chosen: Array) -> Array:
        """Of some of the problems' variables, among all."""
        return ranges(self.offsets[chosen], self.sizes[chosen])

    def owners(self) -> Array:
        """The problem that each variable belongs to."""
        return np.arange(self.size).repeat(self.sizes)


class Tolerance(NamedTuple):
    """The violation to reach: `loosest`, but a tenth of the margin if that is less.

    The margin is half the distance between the two groups' biases, or between one group's and zero.
    It never takes the tolerance below `tightest`. A solution whose margin is under `least_margin`
    is of no use to the caller, so it is solved only far enough to show that.
    """

    loosest: float
    tightest: float
    least_margin: float = 0.0


def _ignore(places: Array | slice, beta: Array) -> None:
    pass


@dataclass(frozen=True)
class Settings:
    tolerance: Tolerance
    scales: Array
    """For each problem, a factor on the tolerance."""
    threads: int = 1
    cache_bytes: int = 0
    shrinking: bool = True
    max_steps: int = NO_LIMIT
    """For each problem."""
    deadline: float = math.inf
    """On the clock of `time.monotonic`."""
    progress: Progress = field(default_factory=Progress)
    watch: Callable[[Array | slice, Array], object] = _ignore
    """Is shown each array in which the β of some variables will change. Later ones are newer."""

    def portable(self, scales: Array, threads: int) -> Settings:
        """For another process, where nothing watches and the clock differs."""
        return Settings(
            self.tolerance, scales, threads, self.cache_bytes, self.shrinking, self.max_steps
        )


class Status(enum.IntEnum):
    """How a solve ended, from best to worst."""

    CONVERGED = 0
    MAX_ITER = 1
    TIME_LIMIT = 2
    STALLED = 3


OUTCOME = np.dtype(
    [
        ("status", np.int64),
        ("methods", np.int64),  # The flags of `policy.Method`.
        ("steps", np.int64),
        ("kernel_values", np.int64),
        ("violation", float),
        ("error_bound", float),  # The most that rounding can have taken from the violation.
        ("noise", float),  # The usual rounding error of g in float64. It certifies nothing.
        ("gap", float),
        ("gain", float),  # p·β
        ("curvature", float),  # βᵀKβ; from float32 or stale values, where no check needed them.
        ("biases", float, 2),
        ("top", float),  # Of the first group.
    ]
)


def summary_of(outcomes: list[Array]) -> Array:
    """One `OUTCOME` with the worst ending of many, and the work of them all."""
    every = outcomes[0] if len(outcomes) == 1 else np.concatenate(outcomes)  # That is slow.
    summary = np.zeros(1, OUTCOME)
    for name in ("status", "violation", "error_bound", "noise"):
        summary[name] = every[name].max()
    for name in ("steps", "kernel_values"):
        summary[name] = every[name].sum()
    summary["methods"] = np.bitwise_or.reduce(every["methods"])
    return summary


class Solutions(NamedTuple):
    beta: Array
    values: Array
    """Kβ for each variable. Where it is at a bound, this is known in full only for variants."""
    outcomes: Array
    """An `OUTCOME` for each problem."""

    @classmethod
    def empty(cls, problems: Problems) -> Solutions:
        count = len(problems.variables.beta)
        return cls(np.empty(count), np.empty(count), np.zeros(problems.size, OUTCOME))

    def put(self, chosen: Array, places: Array, better: Solutions) -> None:
        """Replace some problems' solutions, at these `places`. Their work adds up."""
        self.beta[places], self.values[places] = better.beta, better.values
        for work in ("steps", "kernel_values"):
            better.outcomes[work] += self.outcomes[work][chosen]
        better.outcomes["methods"] |= self.outcomes["methods"][chosen]
        self.outcomes[chosen] = better.outcomes


_FREE, _SHRINKING, _ANY = range(3)


@jit
def make_feasible(problems: Problems, totals: Array) -> None:
    """Clip β to its bounds, and move it until group `c` of problem `i` sums to `totals[i, c]`.

    Free variables go first, then those that shrink, so that few new ones leave zero.
    """
    _, _, lower, upper, group, beta = problems.variables
    for i in range(len(totals)):
        first, last = problems.offsets[i], problems.offsets[i + 1]
        for c in range(2):
            excess, size = -totals[i, c], abs(totals[i, c])
            for v in range(first, last):
                if group[v] == c:
                    beta[v] = min(max(beta[v], lower[v]), upper[v])
                    for bound in (lower[v], upper[v]):  # A start scaled with C may fall just short.
                        if abs(beta[v] - bound) <= _SCALING_ERROR * abs(beta[v]):
                            beta[v] = bound
                    excess += beta[v]
                    size += abs(beta[v])
            for turn in (_FREE, _SHRINKING, _ANY):
                for v in range(first, last):
                    if abs(excess) <= _SUMMING_ERROR * size:
                        break
                    is_free = lower[v] < beta[v] < upper[v]
                    if turn == _FREE and not is_free:
                        continue
                    if turn == _SHRINKING and not beta[v] * excess > 0:
                        continue
                    if group[v] == c:
                        moved = min(max(beta[v] - excess, lower[v]), upper[v])
                        for bound in (lower[v], upper[v]):
                            if abs(moved - bound) <= _SUMMING_ERROR * size:
                                moved = bound
                        excess += moved - beta[v]
                        beta[v] = moved
