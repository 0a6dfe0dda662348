"""Descent for a mid-sized problem: SMO on all its variables at once, from a lazy block.

Such problems come by the hundred, as class pairs and folds, and keeping track of their gradients
would take as long as solving them. So none is kept, and the check computes them all in float64.
"""

import numpy as np

from kerneltrick._core import policy
from kerneltrick._core.policy import Method
from kerneltrick._core.solver.state import Descent, Ending, SolverState


class OneRoundDescent(Descent):
    """If its one round does not do, working sets take over."""

    def __init__(self, state: SolverState) -> None:
        super().__init__(state)
        state.methods |= Method.ONE_ROUND

    def begin(self) -> Ending:
        state, gradient, n = self.state, self.state.gradient, len(self.state.point)
        variables, start = state.variables, state.coef()
        values = np.zeros(len(start))
        if start.any():
            gradient.update(start)
            values = gradient.values
        everyone = np.arange(n)
        limit = min(state.steps_left, policy.ONE_ROUND_STEPS * n)
        _, steps = self._optimise_block(
            everyone,
            variables,
            state.point,
            values,
            tol=state.tightening * state.tolerance.loosest,
            limit=limit,
            likely_order=lambda: everyone,
        )
        if steps < limit:
            gradient.forget()
            return Ending.DONE
        gradient.restart(gradient.working)
        gradient.update(state.coef())
        return Ending.NEEDS_WORKING_SETS

    def resume(self, violation: float) -> Ending:
        return Ending.NEEDS_WORKING_SETS
