"""Descending until the optimality conditions are proven in float64.

A descent works on part of the rows, and in float32 where it can, so its own view of the violation
proves nothing. After each, the rows that could decide the violation are brought up to date and
recomputed in float64. The problem has converged only if the violation, with every gradient moved by
its worst-case error, is within the tolerance. Otherwise the next descent goes on from the corrected
values, as in iterative refinement (Wilkinson, "Rounding errors in algebraic processes", 1963).
"""

import math

import numpy as np

from kerneltrick._core import policy
from kerneltrick._core.policy import Method
from kerneltrick._core.runtime.arrays import Array
from kerneltrick._core.solver.methods.cached_rows import CachedRowsDescent
from kerneltrick._core.solver.methods.selection import mark_possible_violators
from kerneltrick._core.solver.methods.working_sets import WorkingSetDescent
from kerneltrick._core.solver.optimality import NOISE, assess, target, worst_violation
from kerneltrick._core.solver.problem import OUTCOME, Status
from kerneltrick._core.solver.state import Descent, Ending, SolverState


def solve_certified(state: SolverState, descent: Descent) -> np.void:
    """Solve one problem, and return its `OUTCOME`."""
    gradient, check = state.gradient, _Check(state)
    start = state.variables.beta.copy()
    if gradient.is_in_float32:
        state.methods |= Method.FLOAT32 | gradient.working.integers
    best, setbacks = math.inf, 0
    ending = descent.begin()
    while True:
        status = state.limit()
        is_lost = ending is Ending.LOST_IN_ROUNDING
        # A descent that cannot go on hands over to another.
        if (is_lost or ending is Ending.NEEDS_NEWTON) and gradient.is_in_float32 and not status:
            if is_lost or not start.any():
                state.variables.beta[:] = start
            descent = _in_float64(state)
            ending = descent.begin()
            continue
        if ending is Ending.NEEDS_FLOAT32:
            gradient.restart(gradient.exact.as_float32())
        if ending in (Ending.NEEDS_FLOAT32, Ending.NEEDS_CACHED_ROWS):
            descent = CachedRowsDescent(state)
            ending = descent.begin()
            continue
        if ending is Ending.NEEDS_WORKING_SETS:
            descent = WorkingSetDescent(state)
            ending = _take_over(descent, check, start)
            continue

        # Otherwise it is time for a verdict. A setback is a check that shows too little progress.
        if status is Status.TIME_LIMIT and not gradient.is_forgotten:
            check.estimate()  # There is no time for a check.
        elif check.run(is_last=bool(status) or is_lost):
            if check.violation + check.error_bound <= check.goal:
                status = Status.CONVERGED
            elif not status:
                if not check.violation < best / 2:
                    setbacks += 1
                best = min(best, check.violation)
                check.tighten_descents()
                is_hopeless = is_lost or setbacks > policy.MOST_SETBACKS
                if check.is_at_noise(setbacks) or (is_hopeless and not gradient.is_in_float32):
                    status = Status.STALLED
                elif gradient.is_in_float32 and setbacks > policy.FLOAT32_SETBACKS:
                    best, setbacks = math.inf, 0
                    descent = _in_float64(state)
                    gradient.update(state.coef())
        if status is not None:
            state.finish()
            return check.concluded(status)
        check.share_biases()
        ending = descent.resume(check.violation)


def _take_over(descent: Descent, check: "_Check", start: Array) -> Ending:
    """Go on from where another descent gave up, or from the `start` if that one got nowhere."""
    state, gradient = descent.state, descent.state.gradient
    check.estimate()
    share = check.violation / state.gradient_scale
    is_fruitless = policy.is_fruitless(rows=len(gradient.rows), violation_share=share)
    if is_fruitless and not start.any() and not state.limit():
        state.variables.beta[:] = start
        gradient.restart(gradient.working)
        return descent.begin()
    check.share_biases()
    return descent.resume(0)


def _in_float64(state: SolverState) -> Descent:
    gradient = state.gradient
    gradient.restart(gradient.exact.caching(gradient.rows, state.settings.cache_bytes))
    return WorkingSetDescent(state)


class _Check:
    """The optimality conditions of one problem, as last measured."""

    def __init__(self, state: SolverState) -> None:
        self._state = state
        self._outcomes = np.zeros(1, OUTCOME)
        self.outcome: np.void = self._outcomes[0]

    @property
    def violation(self) -> float:
        return self.outcome["violation"]

    @property
    def error_bound(self) -> float:
        """The most that rounding can have taken from the violation."""
        return self.outcome["error_bound"]

    @property
    def goal(self) -> float:
        return target(self._state.tolerance, *self.outcome["biases"])

    def estimate(self) -> None:
        """Measure the gradient as it is, without recomputing it."""
        state = self._state
        assess(state.gradient.values[state.point], state.variables, self._outcomes, 0)

    def share_biases(self) -> None:
        """Give the next descent the biases as last measured, by which it shrinks."""
        self._state.biases[:] = self.outcome["biases"][: len(self._state.biases)]

    def run(self, is_last: bool) -> bool:
        """Recompute the gradients that matter in float64, and return True.

        If they plainly fail as they are, and this is not the last chance, only `estimate`.
        """
        gradient, coef = self._state.gradient, self._state.coef()
        if gradient.is_forgotten:
            points = np.arange(len(coef))
        else:
            points = np.flatnonzero(self._update_possible_violators(coef))
            self.estimate()
            if self.violation > self.goal and not is_last and self._is_reliable(points):
                return False
        magnitude = gradient.recompute(coef, points)
        self._record(magnitude)
        goal = self.goal
        notable = policy.NOTABLE_ERROR_SHARE * goal
        is_undecided = self.violation <= goal < self.violation + self.error_bound
        if is_undecided and self.error_bound > notable:
            terms = int(notable / (NOISE * magnitude + math.ulp(goal)))
            self._record(gradient.recompute(coef, points, terms_per_piece=terms))
        return True

    def _is_reliable(self, points: Array) -> bool:
        """Whether the next descent can start from these points' values as they are."""
        state, violation = self._state, self.violation
        error = policy.USUAL_ERROR_SHARE * state.gradient.error[points].max(initial=0)
        tolerable = max(
            policy.TOLERABLE_GOAL_SHARE * self.goal, policy.TOLERABLE_VIOLATION_SHARE * violation
        )
        bias = abs(self.outcome["biases"][0])
        noise = policy.NOISE_MULTIPLE * state.noise + policy.BIAS_NOISE * bias
        return bool(error <= tolerable and violation > noise)

    def _possible_violators(self, error: Array) -> Array:
        state, marks = self._state, np.zeros(len(error), bool)
        mark_possible_violators(state.variables, state.point, state.gradient.values, error, marks)
        return marks

    def _update_possible_violators(self, coef: Array) -> Array:
        """Bring every point that could decide the violation up to date, and mark those."""
        gradient = self._state.gradient
        if gradient.is_up_to_date():
            return self._possible_violators(gradient.error)
        drift = gradient.drift(coef)
        is_unbounded = drift == np.inf
        gradient.update(coef, is_unbounded)
        drift[is_unbounded] = 0
        while True:
            wanted = self._possible_violators(gradient.error + drift)
            if not drift[wanted].any():
                break
            wanted = self._possible_violators(gradient.error + policy.DRIFT_MARGIN * drift)
            gradient.update(coef, wanted)
            drift[wanted] = 0
        gradient.update(coef, wanted)
        return wanted

    def _record(self, magnitude: float) -> None:
        """Measure a recomputed gradient, whose terms have at most this magnitude."""
        state, gradient = self._state, self._state.gradient
        values = gradient.values[state.point]
        assess(values, state.variables, self._outcomes, 0)
        worst = worst_violation(values, gradient.error[state.point], state.variables)
        self.outcome["error_bound"] = worst - self.violation if worst < math.inf else math.inf
        self.outcome["noise"] = NOISE * magnitude + state.linear_noise

    def tighten_descents(self) -> None:
        """After a failure, make later descents leave room for what rounding may hide."""
        state, noise, goal = self._state, self.outcome["noise"], self.goal
        hidden = self.error_bound if self.violation <= goal else noise
        state.noise = noise / 2
        tightening = policy.TIGHTENING * state.tightening - hidden / goal
        state.tightening = max(policy.LEAST_TIGHTENING, tightening)

    def is_at_noise(self, setbacks: int) -> bool:
        """Whether rounding leaves no hope of a better check."""
        noise, goal = self.outcome["noise"], self.goal
        if self.violation <= goal and not self.error_bound < policy.HOPELESS_ERROR_SHARE * goal:
            return True
        if self.violation > policy.NOISE_MULTIPLE * noise:
            return False
        return bool(noise > goal / 2 or setbacks > policy.FLOAT32_SETBACKS)

    def concluded(self, status: Status) -> np.void:
        state, outcome = self._state, self.outcome
        outcome["status"] = status
        outcome["steps"] = state.steps
        outcome["methods"] = state.methods
        outcome["kernel_values"] = state.gradient.kernel_values
        return outcome
