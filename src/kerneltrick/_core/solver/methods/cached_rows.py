"""Descent for problems whose support vectors' kernel rows are worth keeping, and fit in the cache.

SMO runs on all variables' gradients at once, moving only those whose rows are stored. Each round
stores the rows of a few more violators, so that few are computed that the solution does not need.
"""

import numpy as np

from kerneltrick._core.gram.base import Gram
from kerneltrick._core.gram.cache import CachedGram
from kerneltrick._core.runtime.arrays import Array
from kerneltrick._core.runtime.jit import jit
from kerneltrick._core.runtime.threads import stop_if_cancelled
from kerneltrick._core.solver.methods.active import RemoteGram
from kerneltrick._core.solver.methods.pacing import is_solved_whole
from kerneltrick._core.solver.methods.selection import select
from kerneltrick._core.solver.methods.smo import MAX_BLOCK, smo
from kerneltrick._core.solver.problem import Variables
from kerneltrick._core.solver.state import Descent, Ending

_STEPS_PER_ROW = 8
_ROUND_VALUES = 10**8
"""Gradient entries updated in one round, which keeps it short."""


def suits_resident(points: int, variables: int, gram: Gram) -> bool:
    """Whether rows cost enough to keep. The longer they are, the more each step costs too."""
    if isinstance(gram, RemoteGram):
        return False
    if points != variables or points > MAX_BLOCK or is_solved_whole(points, gram.cost):
        return False
    if gram.has_cheap_products and points > 5000 and gram.cost < 100:
        return False
    return gram.cost > (2.5 if points < 6000 else 6)


@jit
def _round(
    store: Array,
    width: int,
    slots: Array,
    variables: Variables,
    values: Array,
    tol: float,
    limit: int,
) -> int:
    g = np.empty(len(values))
    for v in range(len(g)):
        g[v] = variables.linear[v] - values[v]
    steps = smo(store, width, slots, g, variables, tol, limit)
    for v in range(len(g)):
        values[v] = variables.linear[v] - g[v]
    return steps


class ResidentDescent(Descent):
    def begin(self) -> Ending:
        self.search.gradient.wake(self.search.coef())
        return self.resume(np.inf)

    def resume(self, violation: float) -> Ending:
        search, gradient, variables = self.search, self.search.gradient, self.search.variables
        cache = gradient.working
        assert isinstance(cache, CachedGram)
        start, values, first_step = search.coef(), gradient.values.copy(), search.steps
        store, width, none = cache.store.reshape(-1), cache.store.shape[1], np.empty(0, np.int64)
        while True:
            stop_if_cancelled()
            fresh = min(1024, max(64, cache.filled * 3 // 5))
            chosen, violation, *_ = select(
                variables, search.point, values, none, fresh, 0, search.levels
            )
            ending, goal = search.judge(violation, 0, 0)
            if ending:
                break
            missing = chosen[cache.slot_of[chosen] < 0]
            # A problem that takes many steps per row is better off with working sets and Newton.
            spare = _STEPS_PER_ROW * (cache.filled + len(missing) + 100) - (
                search.steps - first_step
            )
            if spare <= 0 or (len(missing) and not cache.append(missing, gradient.threads)):
                ending = Ending.OUTGROWN
                break
            tol = max(goal, violation / 5 * (len(missing) > 0))
            limit = min(spare, _ROUND_VALUES // width, search.steps_left)
            steps = _round(store, width, cache.slot_of, variables, values, tol, limit)
            search.steps += steps
            gradient.kernel_values += len(missing) * len(values)
            if not steps:
                ending = Ending.DONE if violation < 2 * goal else Ending.OUTGROWN
                break
        # SMO's own gradient has no bound on its error; one product on the net change does.
        gradient.put_to_sleep(np.arange(len(values)), start)
        gradient.wake(search.coef())
        return ending
