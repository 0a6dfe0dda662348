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


class Variables(NamedTuple):
    """One array entry per variable. Variables that share a row are neighbours."""

    rows: Array
    linear: Array
    lower: Array
    upper: Array
    group: Array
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

    def span(self, first: int, last: int) -> slice:
        return slice(self.offsets[first], self.offsets[last])

    def only(self, first: int, last: int) -> Problems:
        offsets = self.offsets[first : last + 1] - self.offsets[first]
        return Problems(self.variables.at(self.span(first, last)), offsets)

    def among(self, chosen: Array) -> tuple[Problems, Array]:
        """A copy of some of the problems, and the places of their variables among all."""
        sizes = np.diff(self.offsets)[chosen]
        places = ranges(self.offsets[chosen], sizes)
        return Problems(self.variables.at(places), offsets_of(sizes)), places

    def owners(self) -> Array:
        """The problem that each variable belongs to."""
        return np.arange(self.size).repeat(np.diff(self.offsets))


class Tolerance(NamedTuple):
    """The violation to reach: `loosest`, but a tenth of the margin if that is less.

    The margin is half the distance between the two groups' levels, or between one group's and zero.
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
    max_steps: int = 2**62
    """For each problem."""
    deadline: float = math.inf
    """On the clock of `time.monotonic`."""
    progress: Progress = field(default_factory=Progress)
    watch: Callable[[Array | slice, Array], object] = _ignore
    """Is shown each array in which the β of some variables will change. Later ones are newer."""

    def portable(self, scales: Array, threads: int) -> Settings:
        """For another process, where nothing watches and the clock differs."""
        limits = self.cache_bytes, self.shrinking, self.max_steps
        return Settings(self.tolerance, scales, threads, *limits)


class Status(enum.IntEnum):
    """How a solve ended, from best to worst."""

    CONVERGED = 0
    MAX_ITER = 1
    TIME_LIMIT = 2
    STALLED = 3


OUTCOME = np.dtype(
    [
        ("status", np.int64),
        ("steps", np.int64),
        ("kernel_values", np.int64),
        ("violation", float),
        ("doubt", float),  # The most that rounding can have taken from the violation.
        ("noise", float),  # The usual rounding error of g in float64. It certifies nothing.
        ("gap", float),
        ("gain", float),  # p·β
        ("curvature", float),  # βᵀKβ; an estimate, unless K is precomputed.
        ("levels", float, 2),
        ("top", float),  # Of the first group.
    ]
)


def summary_of(outcomes: list[Array]) -> Array:
    """One `OUTCOME` with the worst ending of many, and the work of them all."""
    every, summary = np.concatenate(outcomes), np.zeros(1, OUTCOME)
    for name in ("status", "violation", "doubt", "noise"):
        summary[name] = every[name].max()
    for name in ("steps", "kernel_values"):
        summary[name] = every[name].sum()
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
        """Replace some problems' solutions, as `Problems.among` gave them. Their work adds up."""
        self.beta[places], self.values[places] = better.beta, better.values
        for work in ("steps", "kernel_values"):
            better.outcomes[work] += self.outcomes[work][chosen]
        self.outcomes[chosen] = better.outcomes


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
                        beta[v] = bound if abs(beta[v] - bound) <= 1e-15 * abs(beta[v]) else beta[v]
                    excess += beta[v]
                    size += abs(beta[v])
            for stage in range(3):
                for v in range(first, last):
                    if abs(excess) <= 2e-16 * size:
                        break
                    is_free = lower[v] < beta[v] < upper[v]
                    if group[v] == c and (is_free, beta[v] * excess > 0, True)[stage]:
                        moved = min(max(beta[v] - excess, lower[v]), upper[v])
                        for bound in (lower[v], upper[v]):
                            moved = bound if abs(moved - bound) <= 2e-16 * size else moved
                        excess += moved - beta[v]
                        beta[v] = moved
