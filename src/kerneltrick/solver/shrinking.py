"""Descent for large problems: working sets, over a shrinking set of active variables.

Each round optimises a working set, and updates the active variables' gradient for those that moved.
"""

import math

import numpy as np

from kerneltrick.gram.base import padded
from kerneltrick.runtime.arrays import Array
from kerneltrick.solver.block import improve
from kerneltrick.solver.descent import T, Descent, Ending
from kerneltrick.solver.problem import Variables
from kerneltrick.solver.selection import select, slacks

_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2


def distinct(rows: Array) -> tuple[Array, Array]:
    """The values of an array without neighbours' repeats, and each entry's position among them."""
    is_new = np.ones(len(rows), bool)
    np.not_equal(rows[1:], rows[:-1], out=is_new[1:])
    return rows[is_new], is_new.cumsum() - 1


def _worth_keeping(restless: int) -> int:
    return int(restless * (1 + T["near"])) + T["extra"]


class ShrinkingDescent(Descent):
    def begin(self) -> Ending:
        """From zero, solve roughly on a share of the rows that doubles until it is all of them.

        Most rows are then first looked at by a model that is nearly right, and go straight back to
        sleep.
        """
        search, gradient = self.search, self.search.gradient
        variables, count = search.variables, len(gradient.rows)
        if variables.beta.any() or not search.settings.shrinking or count < 2 * T["first"]:
            gradient.wake(search.coef())
            return self._descend(0, shrinks_first=False)
        # A sequence that spreads evenly over the variables that rise, and over those that fall.
        rises, place = variables.upper > 0, np.zeros(count)
        place[search.point] = (np.where(rises, rises.cumsum(), (~rises).cumsum()) - 1) * _GOLDEN_RATIO % 1
        stages = math.ceil(math.log(count / T["first"], T["growth"]))
        low, enough = 0.0, T["loose"] * float(np.std(variables.linear))
        for stage in range(stages, -1, -1):
            high = T["growth"] ** -stage
            gradient.wake(search.coef(), (low <= place) & (place < high))
            low = high * (stage > T["rewake"])
            if T["trace"]:
                print("  stage", stage, gradient.kernel_values / 1e6)
            ending = self._descend(enough if stage else enough * T.get("last", 1), shrinks_first=stage < stages)
            if ending is not Ending.DONE or search.limit():
                break
        return ending

    def resume(self, violation: float) -> Ending:
        enough = T["epoch"] * violation
        is_worthwhile = enough > 5 * self.search.settings.tolerance.loosest
        return self._descend(enough * is_worthwhile, shrinks_first=True)

    def _nearest(self, part: Variables, point: Array, values: Array) -> Array:
        """Which variables would move, or are among as many again that come nearest to it."""
        slack = slacks(part, point, values, self.search.levels)
        keep = _worth_keeping(np.count_nonzero(slack <= 0))
        return slack <= np.partition(slack, keep)[keep] if keep < len(slack) else slack < np.inf

    def _descend(self, enough: float, shrinks_first: bool) -> Ending:
        """Optimise the variables that are awake, at least to a violation of `enough`."""
        search, gradient, variables = self.search, self.search.gradient, self.search.variables
        awake = ~gradient.asleep()
        active = np.flatnonzero(awake[search.point] & (variables.lower < variables.upper))
        if search.settings.shrinking and shrinks_first:
            active = active[self._nearest(variables.at(active), search.point[active], gradient.values)]
        chosen = np.empty(0, np.int64)
        while True:
            points, point = distinct(search.point[active])
            awake[points] = False
            gradient.put_to_sleep(np.flatnonzero(awake), search.coef())
            awake[:] = False
            awake[points] = True
            part, targets, sums = variables.at(active), gradient.rows[points], np.zeros((2, len(points)))
            sums[0] = gradient.values[points]
            ending, mass, chosen = self._run_rounds(part, point, targets, sums, chosen, enough)
            variables.beta[active], gradient.values[points] = part.beta, sums[0]
            gradient.error[points] += gradient.error_of(gradient.working, targets, sums[1], mass)
            if ending is not Ending.OUTGROWN:
                return ending
            stays = self._nearest(part, point, sums[0])
            active, chosen = active[stays], (stays.cumsum() - 1)[chosen[stays[chosen]]]

    def _run_rounds(
        self, part: Variables, point: Array, targets: Array, sums: Array, chosen: Array, enough: float
    ) -> tuple[Ending, float, Array]:
        """Run rounds on the active variables, `part`, whose Kβ and its magnitude are `sums`.

        Return how they ended, Σ |Δβ|, and the last working set.
        """
        search, gradient, count = self.search, self.search.gradient, len(point)
        gram, settings, values = gradient.working, search.settings, sums[0]
        fresh = min(T["fresh"], max(64, count // T["div"]))
        mass = magnitude = 0.0
        kept = T["kept"]
        while True:
            previous = chosen
            chosen, violation, free, restless = select(
                part, point, values, previous, fresh, kept, search.levels
            )
            if free > T["kept"] * T["over"]:
                fresh, kept = T["bigfresh"], T["bigkept"]
            ending, goal = search.judge(violation, magnitude, enough)
            if ending:
                return ending, mass, chosen
            if settings.shrinking and mass and _worth_keeping(free + restless) < T["idle"] * count:
                return Ending.OUTGROWN, mass, previous
            reduction = T["reduce"]
            if count**2 * (gram.cost + 1) < T["eager"]:
                chosen, reduction = np.arange(count), T["ered"]
            elif count <= len(chosen) * T["whole"]:
                chosen, reduction = np.arange(count), reduction**2
            K = search.scratch(len(chosen) * padded(len(chosen)))
            gram.square(part.rows[chosen], K.reshape(len(chosen), -1), gradient.threads)
            tol, limit = max(goal, reduction * violation), settings.max_steps - search.steps
            steps, moved, change = improve(K, chosen, part, point, values, tol, limit)
            search.steps += steps
            gradient.kernel_values += len(chosen) ** 2
            if not len(moved):
                return Ending.DONE if violation < 2 * goal else Ending.UNSOUND, mass, chosen
            gradient.add_product(gram, targets[moved], change, targets, sums)
            if T["trace"]:
                print(f"active {count} free {free} restless {restless} ws {len(chosen)} moved {len(moved)} viol {violation:.2g} steps {steps}")
            mass += abs(change).sum()
            magnitude = sums[1, point[chosen]].max()
