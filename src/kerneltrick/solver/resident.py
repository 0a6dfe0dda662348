"""Descent for problems whose support vectors' kernel rows all fit in the cache.

A few violators join the working set each round, so that few rows are computed that the solution does
not need. Everything else is read from the cache, in one compiled call per round.
"""

import numpy as np

from kerneltrick.gram.base import padded
from kerneltrick.gram.cache import CachedGram
from kerneltrick.gram.stored import read_row
from kerneltrick.runtime.arrays import Array
from kerneltrick.runtime.jit import jit
from kerneltrick.runtime.threads import stop_if_cancelled
from kerneltrick.runtime.vectors import add_scaled, fill
from kerneltrick.solver.block import improve
from kerneltrick.solver.descent import T, Descent, Ending
from kerneltrick.solver.problem import Variables
from kerneltrick.solver.selection import select


@jit
def _missing(chosen: Array, point: Array, slot_of: Array) -> Array:
    """The distinct points of the `chosen` variables whose rows are not stored."""
    points, count = np.empty(len(chosen), np.int64), 0
    for v in chosen:
        if slot_of[point[v]] == -1:
            points[count], slot_of[point[v]], count = point[v], -2, count + 1
    for k in range(count):
        slot_of[points[k]] = -1
    return points[:count]


@jit
def _round(
    store: Array,
    slot_of: Array,
    K: Array,
    chosen: Array,
    variables: Variables,
    point: Array,
    values: Array,
    tol: float,
    limit: int,
) -> tuple[int, int, float]:
    """Optimise the working set and update `values`; return steps, moves and the largest term."""
    count, width, n = len(chosen), len(K) // len(chosen), len(values)
    columns = np.empty(count, np.int64)
    for k in range(count):
        columns[k] = point[chosen[k]]
    for k in range(count):
        read_row(store, slot_of[columns[k]], columns, False, K, k * width)
        fill(K, k * width + count, 0.0, width - count)
    steps, moved, change = improve(K, chosen, variables, point, values, tol, limit)
    magnitude = 0.0
    for k in range(len(moved)):
        add_scaled(values, 0, change[k], store, slot_of[moved[k]] * n, n)
        magnitude += abs(change[k] * store[slot_of[moved[k]], moved[k]])
    return steps, len(moved), magnitude


class ResidentDescent(Descent):
    def begin(self) -> Ending:
        self.search.gradient.wake(self.search.coef())
        return self.resume(np.inf)

    def resume(self, violation: float) -> Ending:
        search, gradient = self.search, self.search.gradient
        variables, point, cache = search.variables, search.point, gradient.working
        assert isinstance(cache, CachedGram)
        start, values = search.coef(), gradient.values.copy()
        chosen, magnitude = np.empty(0, np.int64), 0.0
        while True:
            stop_if_cancelled()
            fresh = min(T["fresh"], max(T["rmin"], int(T["rgrow"] * cache.filled)))
            chosen, violation, free, _ = select(variables, point, values, chosen, fresh, T["kept"], search.levels)
            ending, goal = search.judge(violation, magnitude, 0)
            if ending:
                break
            missing = _missing(chosen, point, cache.slot_of)
            if free > T["kept"] or (len(missing) and not cache.append(missing, gradient.threads)):
                ending = Ending.OUTGROWN
                break
            K = search.scratch(len(chosen) * padded(len(chosen)))
            tol, limit = max(goal, T["rred"] * violation), search.settings.max_steps - search.steps
            steps, moves, added = _round(cache.store, cache.slot_of, K, chosen, variables, point, values, tol, limit)
            search.steps, magnitude = search.steps + steps, magnitude + added
            gradient.kernel_values += len(missing) * len(values)
            if T["trace"]:
                print(f"resident free {free} ws {len(chosen)} new {len(missing)} moved {moves} viol {violation:.2g} steps {steps}")
            if not moves:
                ending = Ending.DONE if violation < 2 * goal else Ending.UNSOUND
                break
        # One product on the net change has a far tighter error bound than the rounds' sum.
        gradient.put_to_sleep(np.arange(len(values)), start)
        gradient.wake(search.coef())
        return ending
