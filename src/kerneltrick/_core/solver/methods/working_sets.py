"""Descent for large problems: working sets, over a shrinking set of active variables.

Each round optimises a working set, and updates the active variables' gradient for those that moved.
"""

import math

import numpy as np

from kerneltrick._core.gram.base import padded
from kerneltrick._core.runtime.arrays import Array, aligned
from kerneltrick._core.runtime.threads import stop_if_cancelled
from kerneltrick._core.solver.methods.active import Active, ActiveSet, active_set
from kerneltrick._core.solver.methods.block import improve
from kerneltrick._core.solver.methods.pacing import is_solved_whole
from kerneltrick._core.solver.methods.selection import find_slacks
from kerneltrick._core.solver.problem import Variables
from kerneltrick._core.solver.state import Descent, Ending, Search

_FIRST_STAGE = 1024
_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2


def distinct(rows: Array) -> tuple[Array, Array]:
    """The values of an array without neighbours' repeats, and each entry's position among them."""
    is_new = np.ones(len(rows), bool)
    np.not_equal(rows[1:], rows[:-1], out=is_new[1:])
    return rows[is_new], is_new.cumsum() - 1


def _worth_keeping(restless: int) -> int:
    return 2 * restless + 256


class ShrinkingDescent(Descent):
    def __init__(self, search: Search) -> None:
        super().__init__(search)
        self._memory = np.empty(0, np.uint8)
        self._mass, self._terms = 0.0, 0
        """Σ |Δβ| × length, and the number of those changes, since the active set was chosen."""

    def begin(self) -> Ending:
        """From zero, solve roughly on a share of the rows that doubles until it is all of them.

        Most rows are then first looked at by a model that is nearly right, and go straight back to
        sleep.
        """
        search, gradient = self.search, self.search.gradient
        variables, count = search.variables, len(gradient.rows)
        if variables.beta.any() or not search.settings.shrinking or count < 2 * _FIRST_STAGE:
            gradient.wake(search.coef())
            return self._descend(0, shrinks_first=False)
        # A sequence that spreads evenly over the variables that rise, and over those that fall.
        rises, place = variables.upper > 0, np.zeros(count)
        risen = rises.cumsum()
        turns = np.where(rises, risen - 1, np.arange(len(rises)) - risen) * _GOLDEN_RATIO
        place[search.point] = turns - np.floor(turns)
        stages = math.ceil(math.log2(count / _FIRST_STAGE))
        enough = float(np.std(variables.linear)) / 2
        stage, admitted = stages, place < 2.0**-stages
        while True:
            gradient.wake(search.coef(), admitted)
            steps, ending = search.steps, self._descend(enough, shrinks_first=stage < stages)
            if ending is not Ending.DONE or search.limit() or not stage:
                break
            # If nearly every row is a support vector, there are none to send to sleep.
            is_dense = np.count_nonzero(variables.beta != 0) > 0.9 * count * 2.0**-stage
            is_dense &= search.pacing.free > 0.3 * count * 2.0**-stage
            # If the new rows changed nothing, further rough stages would only cost passes over all.
            is_settled = 0 < steps == search.steps
            stage = 0 if is_dense or is_settled else stage - 1
            enough = 0 if is_settled else enough
            # In the last stage, the early rows get a second look.
            admitted = (place < 2.0**-stage) & (place >= (stage > 0) * 2.0 ** -(stage + 1))
        return ending

    def resume(self, violation: float) -> Ending:
        enough = violation / 50  # Sleeping rows may yet upset more exact work.
        is_worthwhile = enough > 5 * self.search.tolerance.loosest
        return self._descend(enough * is_worthwhile, shrinks_first=True)

    def _nearest(self, part: Variables, point: Array, values: Array) -> Array:
        """Which variables would move, or are among as many again that come nearest to it."""
        slack = np.empty(len(point))
        find_slacks(part, point, values, self.search.levels, slack)
        keep = _worth_keeping(int(np.count_nonzero(slack <= 0)))
        return slack <= np.partition(slack, keep)[keep] if keep < len(slack) else slack < np.inf

    def _descend(self, enough: float, shrinks_first: bool) -> Ending:
        """Optimise the variables that are awake, at least to a violation of `enough`."""
        search, gradient, variables = self.search, self.search.gradient, self.search.variables
        awake = ~gradient.asleep()
        active = np.flatnonzero(awake[search.point] & (variables.lower < variables.upper))
        if search.settings.shrinking and shrinks_first:
            own = slice(None) if len(active) == len(search.point) else active  # It saves a copy.
            active = active[self._nearest(variables.at(own), search.point[own], gradient.values)]
        chosen = np.empty(0, np.int64)
        while True:
            points, point = distinct(search.point[active])
            awake[points] = False
            gradient.put_to_sleep(np.flatnonzero(awake), search.coef())
            awake[:] = False
            awake[points] = True
            part, targets = variables.at(active), gradient.rows[points]
            sums = np.array([gradient.values[points], np.zeros(len(points))])
            now = Active(part, point, targets, sums)
            keeper = active_set(gradient.working, now, gradient.threads)
            self._mass, self._terms = 0.0, 0
            ending, chosen = self._run_rounds(now, keeper, active, chosen, enough)
            keeper.gather()
            gradient.follow(points, sums, self._mass, self._terms)
            if ending is not Ending.OUTGROWN:
                return ending
            stays = self._nearest(part, point, sums[0])
            active, chosen = active[stays], (stays.cumsum() - 1)[chosen[stays[chosen]]]

    def _block(self, rows: Array) -> Array:
        gradient, shape = self.search.gradient, (len(rows), padded(len(rows)))
        size = shape[0] * shape[1] * gradient.working.dtype.itemsize
        if size > len(self._memory):
            self._memory = aligned((size if size > 2**25 else 3 * size,), np.uint8)
        K = np.ndarray(shape, gradient.working.dtype, self._memory)
        gradient.working.square(rows, K, gradient.threads)
        gradient.kernel_values += len(rows) ** 2
        return K.reshape(-1)

    def _run_rounds(
        self, active: Active, keeper: ActiveSet, places: Array, chosen: Array, enough: float
    ) -> tuple[Ending, Array]:
        """Run rounds on the active variables, which have these `places` among all.

        Return how they ended, and the last working set.
        """
        search, gradient, (part, point, targets, sums) = self.search, self.search.gradient, active
        gram, pacing, count = gradient.working, search.pacing, len(point)
        is_exact = gram.dtype == np.float64
        pacing.restart(count)
        while True:
            stop_if_cancelled()
            sizes = pacing.preferred(chosen), pacing.fresh, pacing.kept
            bystanders = pacing.bystanders()
            chosen, violation, free, restless = keeper.select(*sizes, search.levels, bystanders)
            pacing.see_free(free)
            ending, goal = search.judge(violation, keeper.magnitude, enough)
            if ending:
                return ending, chosen
            may_shrink = search.settings.shrinking and self._terms
            if may_shrink and _worth_keeping(free + restless) < 0.7 * count:
                return Ending.OUTGROWN, chosen

            tol = max(goal, pacing.reduction * violation)
            if is_solved_whole(count, gram.cost):
                chosen, tol = np.arange(count), goal
            elif count <= 1.25 * len(chosen):
                chosen, tol = np.arange(count), max(goal, violation / 100)
            elif len(bystanders):
                chosen = np.union1d(chosen, bystanders)
            if len(chosen) == count:
                keeper.gather()
            change = self._improve(part, point, sums[0], chosen, tol)
            search.variables.beta[places[chosen]] = part.beta[chosen]
            if not (moved := int(np.count_nonzero(change))):
                return Ending.DONE if violation < 2 * goal else Ending.UNSOUND, chosen
            if not (is_exact or abs(change).max() < 1e20):
                return Ending.UNSOUND, chosen

            keeper.move(chosen, change)
            gradient.kernel_values += moved * len(targets)
            self._mass += (abs(change) * gradient.lengths[search.point[places[chosen]]]).sum()
            self._terms += moved
            if pacing.is_stiff and not is_exact:
                return Ending.STIFF, chosen

    def _improve(
        self, part: Variables, point: Array, values: Array, chosen: Array, tol: float
    ) -> Array:
        """Optimise a working set, and return how far each of its variables moved."""
        search, K, before = self.search, self._block(part.rows[chosen]), part.beta[chosen]
        is_stiff = search.pacing.starts_with_newton if K.dtype == np.float64 else None
        steps = improve(K, chosen, part, point, values, tol, search.steps_left, is_stiff)
        search.steps += steps
        beta = part.beta[chosen]
        free = int(((part.lower[chosen] < beta) & (beta < part.upper[chosen])).sum())
        length = float(abs(beta - before).max()) * float(K[:: padded(len(chosen)) + 1].mean())
        search.pacing.see_round(len(chosen), steps, free, length / (search.gradient_scale or 1))
        return beta - before
