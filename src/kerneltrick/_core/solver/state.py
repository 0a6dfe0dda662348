"""What the ways of descending share: the state of one problem, and the rule for stopping."""

import enum
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from kerneltrick._core import policy
from kerneltrick._core.gram.base import padded
from kerneltrick._core.gram.tiles.lazy_block import LazyBlock, written_ahead
from kerneltrick._core.policy import Method
from kerneltrick._core.runtime.arrays import Array
from kerneltrick._core.solver.gradient import Gradient
from kerneltrick._core.solver.methods.block import NewtonPlan, improve
from kerneltrick._core.solver.methods.planner import RoundPlanner
from kerneltrick._core.solver.optimality import NOISE, target
from kerneltrick._core.solver.problem import Settings, Status, Tolerance, Variables

_NEARLY_DONE = 0.99
"""The most that a progress bar shows before the check has passed."""


class Ending(enum.Enum):
    """Why a descent stopped."""

    DONE = enum.auto()
    """It reached its goal, or a limit."""
    LOST_IN_ROUNDING = enum.auto()
    """Rounding errors have grown as large as the gradient."""
    NEEDS_NEWTON = enum.auto()
    """The problem is ill-conditioned, and float32 is too coarse for Newton's method."""
    NEEDS_FLOAT32 = enum.auto()
    """There will be too many support vectors for rounded rows to pay."""
    NEEDS_CACHED_ROWS = enum.auto()
    """So many variables are free that their kernel rows are worth keeping."""
    NEEDS_WORKING_SETS = enum.auto()
    """SMO on all variables at once has run out of room, or takes too many steps."""


class SolverState:
    """One problem on its way to a solution. `variables.beta` changes in place."""

    def __init__(
        self,
        variables: Variables,
        point: Array,
        gradient: Gradient,
        settings: Settings,
        index: int,
        is_in_spatial_order: bool,
    ) -> None:
        self.variables, self.point = variables, point
        self.gradient, self.settings = gradient, settings
        self.planner = RoundPlanner(is_in_spatial_order)
        self.tolerance = Tolerance(*(tol * settings.scales[index] for tol in settings.tolerance))
        self.steps = 0
        self.methods = Method.SPATIAL_ORDER if is_in_spatial_order else Method(0)
        self.biases = np.zeros(1 + int(variables.group.max()))
        low, high = float(variables.linear.min()), float(variables.linear.max())
        self.linear_noise = NOISE * max(high, -low)
        self.noise = self.linear_noise
        """The usual rounding error of g in float64, as last measured."""
        self.tightening = policy.TIGHTENING
        """Descents aim for this share of the tolerance, so that their result survives a check."""
        self._linear_range = high - low
        self._first_violation = 0.0
        self._job = -1 - index  # Runs of small problems have the progress bar's other numbers.

    def continue_from(self, outcome: np.void) -> None:
        """Count the work of an earlier attempt."""
        self.steps = int(outcome["steps"])
        self.methods |= Method(int(outcome["methods"]))
        self.gradient.kernel_values = int(outcome["kernel_values"])

    def coef(self) -> Array:
        """β by point: the sum of the variables on each row."""
        if len(self.point) == len(self.gradient.rows):
            return self.variables.beta.copy()
        return np.bincount(self.point, self.variables.beta, len(self.gradient.rows))

    @property
    def gradient_scale(self) -> float:
        """A size of g that means something to the model: the range of p, or else the margin."""
        return float(self._linear_range or np.ptp(self.biases) or abs(self.biases[0]) or 1)

    @property
    def steps_left(self) -> int:
        return self.settings.max_steps - self.steps

    def limit(self) -> Status | None:
        """The limit that has been reached, if any. Time never stops a problem's first round."""
        if self.steps >= self.settings.max_steps:
            return Status.MAX_ITER
        if self.steps >= policy.PATIENCE + policy.PATIENCE_PER_VARIABLE * len(self.point):
            return Status.STALLED
        if self.steps and time.monotonic() > self.settings.deadline:
            return Status.TIME_LIMIT
        return None

    def judge(
        self, violation: float, magnitude: float = 0, enough: float = 0
    ) -> tuple[Ending | None, float]:
        """Whether a descent should stop, and the violation that it should reach.

        `magnitude` is that of Kβ, and a violation of `enough` will do for now.
        """
        second_bias = self.biases[1] if len(self.biases) > 1 else 0.0
        goal = self.tightening * target(self.tolerance, self.biases[0], second_bias)
        goal = max(goal, enough, self.noise, NOISE * abs(self.biases[0]))
        first = self._first_violation = self._first_violation or violation
        tolerable_noise = self._linear_range or first
        if self.gradient.is_in_float32:
            noise = magnitude * policy.FLOAT32_NOISE
            tolerable_noise *= policy.FLOAT32_NOISE_ALLOWANCE
        else:
            noise = magnitude * NOISE
            goal = max(goal, noise)
        if not noise <= tolerable_noise:
            return Ending.LOST_IN_ROUNDING, goal
        if not violation > goal or self.limit():
            return Ending.DONE, goal
        if self.settings.progress.is_shown:
            share = math.log(first / violation) / math.log(max(2, first / goal))
            note = f"violation {violation:.1e}"
            self.settings.progress.report(self._job, min(share, _NEARLY_DONE), note)
        return None, goal

    def finish(self) -> None:
        self.settings.progress.report(self._job, 1.0)


class Descent(ABC):
    """A way of moving β towards the optimum, by the working matrix's values."""

    def __init__(self, state: SolverState) -> None:
        self.state = state
        self._block_memory = np.empty(0, np.uint8)

    def _block(self, rows: Array) -> tuple[Array, LazyBlock | None]:
        """K[rows, rows], padded, and what fills its rows if they are not yet there.

        The next block overwrites it.
        """
        gram, shape = self.state.gradient.working, (len(rows), padded(len(rows)))
        size = math.prod(shape) * gram.dtype.itemsize
        if size > len(self._block_memory):
            self._block_memory = gram.block_memory(size)
        K: Array = np.ndarray(shape, gram.dtype, self._block_memory)
        reads_every_row = self.state.planner.starts_with_newton
        lazy = None if reads_every_row else gram.lazy_square(rows, K)
        if lazy is None:
            gram.square(rows, K, self.state.gradient.threads)
        else:
            self.state.methods |= Method.LAZY_ROWS
        return K, lazy

    def _optimise_block(
        self,
        chosen: Array,
        variables: Variables,
        point: Array,
        values: Array,
        *,
        tol: float,
        limit: int,
        likely_order: Callable[[], Array],
        newton: NewtonPlan | None = None,
    ) -> tuple[Array, int]:
        """`block.improve`, on the `chosen` variables' block. Return that, and the steps taken.

        Other threads compute a lazy block's rows in the `likely_order` of their use.
        """
        state, before = self.state, variables.beta[chosen]
        K, lazy = self._block(variables.rows[chosen])
        with written_ahead(lazy, likely_order, helpers=state.gradient.threads - 1):
            steps, methods = improve(
                K.ravel(), chosen, variables, point, values, tol, limit, newton, lazy
            )
        state.steps += steps
        state.methods |= Method(methods)
        rows_used = len(chosen)
        if lazy is not None and not methods & Method.NEWTON:
            rows_used = int(np.count_nonzero(variables.beta[chosen] != before))
        state.gradient.kernel_values += rows_used * len(chosen)
        return K, steps

    @abstractmethod
    def begin(self) -> Ending:
        """Descend from where β is. Any row's gradient may be stale."""

    @abstractmethod
    def resume(self, violation: float) -> Ending:
        """Descend further, after a check has found this violation."""
