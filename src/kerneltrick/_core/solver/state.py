"""What the two ways of descending share: the problem's state, and when to stop."""

import enum
import math
import time
from abc import ABC, abstractmethod

import numpy as np

from kerneltrick._core.runtime.arrays import Array
from kerneltrick._core.solver.gradient import Gradient
from kerneltrick._core.solver.methods.pacing import Pacing
from kerneltrick._core.solver.optimality import NOISE, target
from kerneltrick._core.solver.problem import Settings, Status, Tolerance, Variables

_PATIENCE, _PATIENCE_PER_VARIABLE = 10**7, 2 * 10**4
"""Steps after which a problem counts as stalled: far more than any that converges has needed."""


class Ending(enum.Enum):
    """Why a descent stopped."""

    DONE = enum.auto()
    """It reached its goal, or a limit."""
    UNSOUND = enum.auto()
    """Rounding errors have grown as large as the gradient."""
    STIFF = enum.auto()
    """Newton's method is called for, and float32 is too coarse for it."""
    OUTGROWN = enum.auto()
    """The variables that matter have become too many for it, or too few."""


class Search:
    """One problem on its way to a solution. `variables.beta` changes in place."""

    def __init__(
        self,
        variables: Variables,
        point: Array,
        gradient: Gradient,
        settings: Settings,
        pacing: Pacing,
        index: int,
    ) -> None:
        self.variables, self.point, self.gradient = variables, point, gradient
        self.settings, self.pacing, self._job = settings, pacing, -1 - index
        self.tolerance = Tolerance(*(tol * settings.scales[index] for tol in settings.tolerance))
        self.steps = 0
        self.levels = np.zeros(1 + int(variables.group.max()))
        low, high = float(variables.linear.min()), float(variables.linear.max())
        self.linear_noise, self._linear_range = NOISE * max(high, -low), high - low
        self.noise = self.linear_noise
        """The usual rounding error of g in float64, as last measured."""
        self.tightening = 0.9
        """Descents aim for this share of the tolerance, so that their result survives a check."""
        self._first_violation = 0.0

    def coef(self) -> Array:
        if len(self.point) == len(self.gradient.rows):
            return self.variables.beta.copy()
        return np.bincount(self.point, self.variables.beta, len(self.gradient.rows))

    @property
    def gradient_scale(self) -> float:
        """A size of g that means something to the model: the range of p, or else the margin."""
        return float(self._linear_range or np.ptp(self.levels) or abs(self.levels[0]))

    @property
    def steps_left(self) -> int:
        return self.settings.max_steps - self.steps

    def limit(self) -> Status | None:
        if self.steps >= self.settings.max_steps:
            return Status.MAX_ITER
        if self.steps >= _PATIENCE + _PATIENCE_PER_VARIABLE * len(self.point):
            return Status.STALLED
        is_late = self.steps and time.monotonic() > self.settings.deadline
        return Status.TIME_LIMIT if is_late else None

    def judge(
        self, violation: float, magnitude: float, enough: float
    ) -> tuple[Ending | None, float]:
        """Whether to stop, and the violation to reach, given the size of the terms of Kβ."""
        second_level = self.levels[1] if len(self.levels) > 1 else 0.0
        goal = self.tightening * target(self.tolerance, self.levels[0], second_level)
        is_exact = self.gradient.working.dtype.itemsize == 8
        noise = magnitude * (NOISE if is_exact else 5e-7)
        goal = max(goal, enough, self.noise, NOISE * abs(self.levels[0]), is_exact * noise)
        first = self._first_violation = self._first_violation or violation
        if not noise <= (self._linear_range or first) * (1 if is_exact else 10):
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
