"""Descent for problems whose support vectors' kernel rows are worth keeping, and fit in the cache.

This is close to LIBSVM's own method: SMO runs on all variables' gradients at once. But it moves
only those whose rows are cached, and each round computes a few more violators' rows as one block.
"""

import numpy as np

from kerneltrick._core import policy
from kerneltrick._core.gram.cache import CachedGram
from kerneltrick._core.policy import Method
from kerneltrick._core.runtime.arrays import Array
from kerneltrick._core.runtime.jit import jit
from kerneltrick._core.runtime.threads import stop_if_cancelled
from kerneltrick._core.solver.methods.selection import select
from kerneltrick._core.solver.methods.smo import MOST_VARIABLES, smo
from kerneltrick._core.solver.problem import Variables
from kerneltrick._core.solver.state import Descent, Ending, SolverState

_NO_VARIABLES = np.empty(0, np.int64)


@jit
def _run_smo(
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
    steps = smo(store, width, slots, g, variables, tol, limit, None)
    for v in range(len(g)):
        values[v] = variables.linear[v] - g[v]
    return steps


class CachedRowsDescent(Descent):
    """For one variable on each row. It gives the working matrix a cache, if that has none."""

    def __init__(self, state: SolverState) -> None:
        super().__init__(state)
        assert len(state.point) <= MOST_VARIABLES
        state.methods |= Method.CACHED_ROWS
        gradient, cache = state.gradient, state.gradient.working
        if not isinstance(cache, CachedGram):
            cache = CachedGram(cache, gradient.rows, state.settings.cache_bytes)
        self._cache = gradient.working = cache
        self._is_on_trial = Method.ROUNDED_ROWS in cache.integers

    def begin(self) -> Ending:
        self.state.gradient.update(self.state.coef())
        return self.resume(np.inf)

    def resume(self, violation: float) -> Ending:
        state, gradient = self.state, self.state.gradient
        start = state.coef()
        ending = self._run_rounds(gradient.values.copy())
        # SMO's own gradient has no bound on its error; one product on the net change does.
        gradient.mark_stale(np.arange(len(start)), start)
        gradient.update(state.coef())
        return ending

    def _gives_up_rounded_rows(self, n_violators: int) -> bool:
        state, coef = self.state, self.state.coef()
        return policy.gives_up_rounded_rows(
            variables=len(coef),
            violators=n_violators,
            terms=int(np.count_nonzero(coef)),
            error=state.gradient.typical_error(coef) / state.gradient_scale,
        )

    def _run_rounds(self, values: Array) -> Ending:
        """Move β, and `values` = Kβ with it."""
        state, gradient, cache = self.state, self.state.gradient, self._cache
        variables, first_step = state.variables, state.steps
        store, width = cache.store.reshape(-1), cache.store.shape[1]
        while True:
            stop_if_cancelled()
            growth = int(cache.filled * policy.CACHE_GROWTH)
            most_new = min(policy.MOST_VIOLATORS, max(policy.FEWEST_VIOLATORS, growth))
            selection = select(
                variables, state.point, values, _NO_VARIABLES, most_new, 0, state.biases
            )
            chosen, violation = selection.chosen, selection.violation
            ending, goal = state.judge(violation)
            if ending:
                return ending
            if self._is_on_trial and cache.filled >= policy.ROUNDED_TRIAL_ROWS:
                self._is_on_trial = False
                if self._gives_up_rounded_rows(selection.n_violators):
                    return Ending.NEEDS_FLOAT32

            missing = chosen[cache.slot_of[chosen] < 0]
            rows = cache.filled + len(missing) + policy.SPARE_CACHED_ROWS
            steps_left = policy.STEPS_PER_CACHED_ROW * rows - (state.steps - first_step)
            if steps_left <= 0 or not cache.has_room_for(len(missing)):
                return Ending.NEEDS_WORKING_SETS
            tol = goal
            if len(missing):
                cache.append(missing, gradient.threads)
                gradient.kernel_values += len(missing) * len(values)
                tol = max(goal, violation / policy.CACHED_ROUND_DIVISOR)

            limit = min(steps_left, policy.LONGEST_CACHED_ROUND // width, state.steps_left)
            steps = _run_smo(store, width, cache.slot_of, variables, values, tol, limit)
            state.steps += steps
            if not steps:
                is_near = violation < policy.NEAR_GOAL * goal
                return Ending.DONE if is_near else Ending.NEEDS_WORKING_SETS
