"""Descent for large problems: working sets, over a shrinking set of active variables.

Each round picks a working set of violators and free variables, optimises it on its own block of K,
and updates the active variables' gradient with one product. Variables that are far from moving are
shrunk: they leave the active set, and their gradient goes stale until the check needs it.

Decomposition and shrinking are from Joachims, "Making large-scale SVM learning practical" (1999).
Working sets of a thousand or so variables are as in Wen, Shi, Li, He and Chen, "ThunderSVM" (2018).
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from kerneltrick._core import policy
from kerneltrick._core.policy import Method
from kerneltrick._core.runtime.arrays import Array, distinct
from kerneltrick._core.runtime.jit import jit
from kerneltrick._core.runtime.threads import stop_if_cancelled
from kerneltrick._core.solver.methods.active import Active, ActiveSet, RemoteGram
from kerneltrick._core.solver.methods.block import NewtonPlan
from kerneltrick._core.solver.methods.selection import find_slacks
from kerneltrick._core.solver.problem import Variables
from kerneltrick._core.solver.state import Descent, Ending, SolverState

_INVERSE_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2


def _worth_keeping(n_moving: int) -> int:
    """The size of the active set, if so many variables are free or violate."""
    return policy.SHRINKING_MARGIN * n_moving + policy.SHRINKING_RESERVE


class _Outcome(NamedTuple):
    """Of one working set."""

    n_moved: int
    n_free: int
    largest_change: float
    mass: float
    """Σ |Δβ| × length."""


@jit
def _adopt(
    active: Variables,
    chosen: Array,
    places: Array,
    beta: Array,
    point: Array,
    lengths: Array,
    change: Array,
) -> tuple[int, int, float, float]:
    """Copy the `chosen` active variables to their `places` in `beta`, and note each `change`."""
    n_moved = n_free = 0
    largest = mass = 0.0
    for k in range(len(chosen)):
        v = chosen[k]
        place, new = places[v], active.beta[v]
        change[k] = new - beta[place]
        beta[place] = new
        n_moved += change[k] != 0
        n_free += (active.lower[v] < new) & (new < active.upper[v])
        largest = np.maximum(largest, abs(change[k]))  # Unlike `max`, it keeps a NaN.
        mass += abs(change[k]) * lengths[point[place]]
    return n_moved, n_free, largest, mass


class WorkingSetDescent(Descent):
    def __init__(self, state: SolverState, may_turn_to_cached_rows: bool = False) -> None:
        super().__init__(state)
        self._may_turn_to_cached_rows = may_turn_to_cached_rows
        self._n_admitted = len(state.gradient.rows)
        state.methods |= Method.WORKING_SETS
        self._pace = policy.pace(is_on_device=state.gradient.working.is_on_device)
        self._mass, self._terms = 0.0, 0
        """Σ |Δβ| × length, and the number of those changes, since the active set was chosen."""

    def begin(self) -> Ending:
        state = self.state
        is_large = self._pace.has_stages(len(state.gradient.rows))
        if is_large and state.settings.shrinking and not state.variables.beta.any():
            return self._descend_in_stages()
        state.gradient.update(state.coef())
        return self._descend(enough=0, shrinks_first=False)

    def resume(self, violation: float) -> Ending:
        enough = violation / policy.RESUMING_DIVISOR  # Shrunk rows may yet upset more exact work.
        if not enough > policy.RESUMING_TOLERANCES * self.state.tolerance.loosest:
            enough = 0
        return self._descend(enough, shrinks_first=True)

    def _descend_in_stages(self) -> Ending:
        """From zero, solve loosely on a share of the rows that doubles until it is all of them.

        Most rows are then first looked at by a model that is nearly right, and are shrunk at once.
        Stages count down: stage s has the rows whose `ticket` is below 2⁻ˢ.
        """
        state, gradient, variables = self.state, self.state.gradient, self.state.variables
        state.methods |= Method.STAGES
        count, ticket = len(gradient.rows), self._tickets()
        enough = float(np.std(variables.linear)) * policy.STAGE_TOLERANCE
        stage = first_stage = math.ceil(math.log2(count / self._pace.first_stage))
        admitted = ticket < 2.0**-stage
        while True:
            gradient.update(state.coef(), admitted)
            self._n_admitted = int(np.count_nonzero(ticket < 2.0**-stage))
            steps_before = state.steps
            ending = self._descend(enough, shrinks_first=stage < first_stage)
            if ending is not Ending.DONE or state.limit() or stage == 0:
                return ending
            is_settled = (
                steps_before > 0 and state.steps - steps_before <= policy.SETTLED_STAGE_STEPS
            )
            if is_settled:
                enough = 0
            stage = 0 if is_settled else stage - 1
            admitted = ticket < 2.0**-stage
            if stage > 0:  # Only in the last stage do the earlier rows get a second look.
                admitted &= ticket >= 2.0 ** -(stage + 1)

    def _tickets(self) -> Array:
        """A number in [0, 1) for each point, spread evenly over each sign's variables.

        Multiples of the golden ratio do that in every interval, and need no random numbers.
        """
        state = self.state
        is_positive = state.variables.upper > 0
        positives = is_positive.cumsum()
        rank = np.where(is_positive, positives - 1, np.arange(len(positives)) - positives)
        turns = rank * _INVERSE_GOLDEN_RATIO
        ticket = np.zeros(len(state.gradient.rows))
        ticket[state.point] = turns - np.floor(turns)
        return ticket

    def _stays_active(self, variables: Variables, point: Array, values: Array) -> Array:
        """Which variables would move, or are among as many again that come nearest to it."""
        slack = np.empty(len(point))
        find_slacks(variables, point, values, self.state.biases, slack)
        keep = _worth_keeping(int(np.count_nonzero(slack <= 0)))
        if keep >= len(slack):
            return slack < np.inf
        self.state.methods |= Method.SHRINKING
        return slack <= np.partition(slack, keep)[keep]

    def _descend(self, enough: float, shrinks_first: bool) -> Ending:
        """Optimise the variables that are up to date, at least to a violation of `enough`."""
        state, gradient, variables = self.state, self.state.gradient, self.state.variables
        is_current = ~gradient.stale()
        places = np.flatnonzero(is_current[state.point] & (variables.lower < variables.upper))
        if state.settings.shrinking and shrinks_first:
            own = slice(None) if len(places) == len(state.point) else places  # It saves a copy.
            stays = self._stays_active(variables.at(own), state.point[own], gradient.values)
            places = places[stays]
        chosen = np.empty(0, np.int64)
        while True:
            points, point = distinct(state.point[places])
            is_active = np.zeros(len(is_current), bool)
            is_active[points] = True
            gradient.mark_stale(np.flatnonzero(is_current & ~is_active), state.coef())
            is_current = is_active

            sums = np.array([gradient.values[points], np.zeros(len(points))])
            active = Active(variables.at(places), point, gradient.rows[points], sums)
            active_set = self._active_set(active)
            self._mass, self._terms = 0.0, 0
            ending, chosen = self._run_rounds(active_set, places, chosen, enough)
            active_set.gather()
            gradient.follow(points, sums, self._mass, self._terms)
            if ending is not None:
                return ending
            stays = self._stays_active(active.variables, point, sums[0])
            new_position = stays.cumsum() - 1
            places, chosen = places[stays], new_position[chosen[stays[chosen]]]

    def _active_set(self, active: Active) -> ActiveSet:
        gram = self.state.gradient.working
        is_large = len(active.point) >= self._pace.fewest_remote_variables
        if isinstance(gram, RemoteGram) and is_large:
            self.state.methods |= Method.REMOTE_GRADIENTS
            return gram.active_set(active)
        return ActiveSet(gram, active, self.state.gradient.threads)

    def _run_rounds(
        self, active_set: ActiveSet, places: Array, chosen: Array, enough: float
    ) -> tuple[Ending | None, Array]:
        """Run rounds on the active variables, which have these `places` among all.

        Return how they ended, or None if it is time to shrink; and the last working set.
        """
        state, gradient, planner = self.state, self.state.gradient, self.state.planner
        active, n_active = active_set.active, len(places)
        planner.restart(n_active)
        while True:
            stop_if_cancelled()
            preferred, anchors = planner.preferred(chosen), planner.anchors()
            chosen, violation, n_free, n_violators = active_set.select(
                preferred, planner.most_new, planner.most_kept, state.biases, anchors
            )
            planner.see_free(n_free)
            if self._suits_cached_rows(n_free):
                return Ending.NEEDS_CACHED_ROWS, chosen
            ending, goal = state.judge(violation, active_set.magnitude, enough)
            if ending:
                return ending, chosen
            worth_keeping = _worth_keeping(n_free + n_violators)
            would_shrink = worth_keeping < self._pace.shrinking_share * n_active
            if would_shrink and state.settings.shrinking and self._terms:
                return None, chosen

            tol = max(goal, planner.reduction * violation)
            if policy.suits_one_round(n_active, gradient.working.cost):
                chosen, tol = np.arange(n_active), goal
            elif len(anchors):
                state.methods |= Method.ANCHORS
                is_chosen = np.zeros(n_active, bool)  # Far quicker than `union1d`, which sorts.
                is_chosen[chosen] = is_chosen[anchors] = True
                chosen = np.flatnonzero(is_chosen)
            if len(chosen) == n_active:
                active_set.gather()

            change, outcome = self._improve(active, places, chosen, tol)
            if not outcome.n_moved:
                is_near = violation < policy.NEAR_GOAL * goal
                return Ending.DONE if is_near else Ending.LOST_IN_ROUNDING, chosen
            if gradient.is_in_float32 and not outcome.largest_change < policy.LARGEST_FLOAT32_STEP:
                return Ending.LOST_IN_ROUNDING, chosen

            active_set.move(chosen, change)
            gradient.kernel_values += outcome.n_moved * len(active.targets)
            self._mass += outcome.mass
            self._terms += outcome.n_moved
            if planner.is_ill_conditioned and gradient.is_in_float32:
                return Ending.NEEDS_NEWTON, chosen

    def _suits_cached_rows(self, n_free: int) -> bool:
        state, gram, rows = self.state, self.state.gradient.working, len(self.state.gradient.rows)
        return self._may_turn_to_cached_rows and policy.turns_to_cached_rows(
            rows=rows,
            admitted=self._n_admitted,
            free=n_free,
            steps=state.steps,
            cost=gram.cost,
            room=state.settings.cache_bytes // (rows * gram.dtype.itemsize),
        )

    def _worst_first(self, active: Active, chosen: Array) -> Array:
        """A working set's positions, in the order in which SMO is likely to need them."""
        variables, slack = active.variables.at(chosen), np.empty(len(chosen))
        find_slacks(variables, active.point[chosen], active.sums[0], self.state.biases, slack)
        return np.argsort(slack)

    def _improve(
        self, active: Active, places: Array, chosen: Array, tol: float
    ) -> tuple[Array, _Outcome]:
        """Optimise a working set. Return how far each variable moved, and a summary."""
        state, variables, values = self.state, active.variables, active.sums[0]
        newton = None
        if not state.gradient.is_in_float32:  # A float32 block is too coarse to factorise.
            newton = NewtonPlan(goes_first=state.planner.starts_with_newton)
        K, steps = self._optimise_block(
            chosen,
            variables,
            active.point,
            values,
            tol=tol,
            limit=state.steps_left,
            likely_order=functools.partial(self._worst_first, active, chosen),
            newton=newton,
        )

        change = np.empty(len(chosen))
        outcome = _Outcome(
            *_adopt(
                variables,
                chosen,
                places,
                state.variables.beta,
                state.point,
                state.gradient.lengths,
                change,
            )
        )
        diagonal = K.diagonal()[:: 1 + len(chosen) // policy.DIAGONAL_SAMPLE]
        stride = outcome.largest_change * float(diagonal.sum()) / len(diagonal)
        state.planner.see_round(len(chosen), steps, outcome.n_free, stride / state.gradient_scale)
        return change, outcome
