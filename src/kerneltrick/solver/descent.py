"""What the two ways of descending share: the problem's state, and when to stop."""

import enum
import math
import time
from abc import ABC, abstractmethod

import numpy as np

from kerneltrick.runtime.arrays import Array, aligned
from kerneltrick.solver.gradient import Gradient
from kerneltrick.solver.optimality import target
from kerneltrick.solver.problem import Settings, Status, Variables

T = dict(fresh=512, kept=2048, reduce=0.1, idle=0.7, trace=0, first=1024, growth=2, loose=0.2, near=1.0, extra=256, epoch=0.02, whole=1.25, div=8, mid=0.02, rewake=0, res=6000, eager=5e6, ered=0.0, rlow=2.5, rsteps=8, rmin=64, rgrow=0.35, rred=0.1, rcost=6, over=1.5, bigfresh=512, bigkept=512, last=1)
EPSILON = float(np.finfo(np.float64).eps)


class Ending(enum.Enum):
    """Why a descent stopped."""

    DONE = enum.auto()
    """It reached its goal, or a limit."""
    UNSOUND = enum.auto()
    """Rounding errors have grown as large as the gradient."""
    OUTGROWN = enum.auto()
    """The variables that matter have become too many for it, or too few."""


class Search:
    """One problem on its way to a solution. `variables.beta` changes in place."""

    def __init__(
        self, variables: Variables, point: Array, gradient: Gradient, settings: Settings, job: int
    ) -> None:
        self.variables, self.point, self.gradient = variables, point, gradient
        self.settings, self._job = settings, job
        self.steps = 0
        self.levels = np.zeros(1 + int(variables.group.max()))
        self.linear_noise = 4 * EPSILON * float(abs(variables.linear).max())
        self.tightening = 0.9
        """Descents aim for this share of the tolerance, so that their result survives a check."""
        self._first_violation = 0.0
        self._scratch = np.empty(0, np.uint8)

    def coef(self) -> Array:
        return np.bincount(self.point, self.variables.beta, len(self.gradient.rows))

    def limit(self) -> Status | None:
        if self.steps >= self.settings.max_steps:
            return Status.MAX_ITER
        is_late = self.steps and time.monotonic() > self.settings.deadline
        return Status.TIME_LIMIT if is_late else None

    def scratch(self, size: int) -> Array:
        """Room for a working set's block, reused from round to round."""
        dtype = self.gradient.working.dtype
        if size * dtype.itemsize > len(self._scratch):
            self._scratch = aligned((2 * size * dtype.itemsize,), np.uint8)
        return np.ndarray(size, dtype, self._scratch)

    def judge(self, violation: float, magnitude: float, enough: float) -> tuple[Ending | None, float]:
        """Whether to stop, and the violation to reach, given the size of the terms of Kβ."""
        goal = self.tightening * target(self.settings.tolerance, self.levels[0], self.levels[-1])
        is_exact = self.gradient.working.dtype.itemsize == 8
        noise = magnitude * (4 * EPSILON if is_exact else 5e-7)
        goal = max(goal, enough, self.linear_noise, is_exact * noise)
        first = self._first_violation = self._first_violation or violation
        if not noise <= (first if is_exact else 10 * first):
            return Ending.UNSOUND, goal
        if not violation > goal or self.limit():
            return Ending.DONE, goal
        if self.settings.progress.is_shown:
            share = math.log(first / violation) / math.log(max(2, first / goal))
            self.settings.progress.report(self._job, min(share, 0.99), f"violation {violation:.1e}")
        return None, goal

    def finish(self) -> None:
        self.settings.progress.report(self._job, 1.0)


class Descent(ABC):
    """A way of moving β towards the optimum, by the working matrix's values."""

    def __init__(self, search: Search) -> None:
        self.search = search

    @abstractmethod
    def begin(self) -> Ending:
        """Descend from the start, with every row asleep."""

    @abstractmethod
    def resume(self, violation: float) -> Ending:
        """Descend further, after a check has found this violation."""
