"""Descending until a float64 check passes.

Descents run in float32 where they can. After each, every row that could matter catches up and is
recomputed in float64, and the next descent goes on from those values.
"""

import math
from typing import Any

import numpy as np

from kerneltrick._core.runtime.arrays import Array
from kerneltrick._core.solver.methods.selection import mark_contenders
from kerneltrick._core.solver.methods.working_sets import ShrinkingDescent
from kerneltrick._core.solver.optimality import NOISE, assess, target, worst_violation
from kerneltrick._core.solver.problem import OUTCOME, Status
from kerneltrick._core.solver.state import Descent, Ending, Search

_USUAL_ERROR = 0.002
"""The share of its bound that an error typically reaches. It steers effort, not verdicts."""
_NOTABLE_DOUBT, _HOPELESS_DOUBT = 0.05, 0.8
"""Shares of the tolerance. Above the first, sums are redone with more care; above the second, no
descent can make room for what rounding may hide."""
_LEAST_TIGHTENING = 0.15


def solve_certified(search: Search, descent: Descent) -> Any:
    """Solve one problem, and return its `OUTCOME`."""
    gradient, outcomes = search.gradient, np.zeros(1, OUTCOME)
    outcome, start = outcomes[0], search.variables.beta.copy()
    best, setbacks = math.inf, 0
    ending = descent.begin()
    while True:
        status, is_rough = search.limit(), gradient.working.dtype != np.float64
        if ending in (Ending.UNSOUND, Ending.STIFF) and is_rough and not status:
            if ending is Ending.UNSOUND or not start.any():
                search.variables.beta[:] = start
            descent = _in_float64(search)
            ending = descent.begin()
            continue
        if ending is Ending.OUTGROWN:
            descent = ShrinkingDescent(search)
            ending = descent.resume(0)
            continue
        is_last = bool(status) or ending is Ending.UNSOUND
        if status is Status.TIME_LIMIT:
            assess(gradient.values[search.point], search.variables, outcomes, 0)
        is_checked = status is not Status.TIME_LIMIT and _check(search, outcomes, is_last)
        violation, noise, levels = outcome["violation"], outcome["noise"], outcome["levels"]
        goal = target(search.tolerance, levels[0], levels[1])
        doubt = outcome["doubt"]
        if is_checked and violation + doubt <= goal:
            status = Status.CONVERGED
        elif is_checked and not status:
            search.noise = noise / 2
            setbacks += not violation < best / 2
            best = min(best, violation)
            hidden = doubt if violation <= goal else noise
            search.tightening = max(_LEAST_TIGHTENING, 0.9 * search.tightening - hidden / goal)
            is_at_noise = not violation > 4 * noise and (noise > goal / 2 or setbacks > 2)
            is_at_noise |= violation <= goal and not doubt < _HOPELESS_DOUBT * goal
            if is_at_noise or (not is_rough and (ending is Ending.UNSOUND or setbacks > 20)):
                status = Status.STALLED
            elif is_rough and setbacks > 2:
                descent, best, setbacks = _in_float64(search), math.inf, 0
                gradient.wake(search.coef())
        if status is not None:
            outcome["status"], outcome["steps"] = status, search.steps
            outcome["kernel_values"] = gradient.kernel_values
            search.finish()
            return outcome
        search.levels[:] = levels[: len(search.levels)]
        ending = descent.resume(violation)


def _in_float64(search: Search) -> Descent:
    gradient = search.gradient
    gradient.restart(gradient.exact.caching(gradient.rows, search.settings.cache_bytes))
    return ShrinkingDescent(search)


def _points_in_doubt(search: Search, doubt: Array) -> Array:
    points = np.zeros(len(doubt), bool)
    mark_contenders(search.variables, search.point, search.gradient.values, doubt, points)
    return points


def _wake_those_in_doubt(search: Search, coef: Array) -> Array:
    """Wake every point that could decide the violation, and return which those are."""
    gradient = search.gradient
    if gradient.is_all_awake():
        return _points_in_doubt(search, gradient.error)
    drift = gradient.drift(coef)
    gradient.wake(coef, drift == np.inf)
    drift[drift == np.inf] = 0
    while drift[wanted := _points_in_doubt(search, gradient.error + drift)].any():
        wanted = _points_in_doubt(search, gradient.error + 1.25 * drift)
        gradient.wake(coef, wanted)
        drift[wanted] = 0
    gradient.wake(coef, wanted)
    return wanted


def _check(search: Search, outcomes: Array, is_last: bool) -> bool:
    """Recompute the gradients that matter in float64, unless they plainly fail as they are.

    Either way, the outcome is assessed.
    """
    gradient, coef = search.gradient, search.coef()
    points = np.flatnonzero(_wake_those_in_doubt(search, coef))
    assess(gradient.values[search.point], search.variables, outcomes, 0)
    violation, levels = outcomes[0]["violation"], outcomes[0]["levels"]
    goal = target(search.tolerance, levels[0], levels[1])
    if violation > goal and not is_last:
        # With errors above the goal, the last descent should start from corrected values.
        error = _USUAL_ERROR * gradient.error[points].max(initial=0)
        noise = 4 * search.noise + 1e-14 * abs(levels[0])
        if error <= max(goal / 4, violation / 50) and violation > noise:
            return False
    magnitude = gradient.check(coef, points)
    violation, doubt = _record(search, outcomes, magnitude)
    if violation <= goal < violation + doubt and doubt > _NOTABLE_DOUBT * goal:
        piece = int(_NOTABLE_DOUBT * goal / (NOISE * magnitude + math.ulp(goal)))
        _record(search, outcomes, gradient.check(coef, points, piece))
    return True


def _record(search: Search, outcomes: Array, magnitude: float) -> tuple[float, float]:
    """Fill in the outcome of a check, and return its violation and doubt."""
    gradient, outcome = search.gradient, outcomes[0]
    values, error = gradient.values[search.point], gradient.error[search.point]
    assess(values, search.variables, outcomes, 0)
    worst = worst_violation(values, error, search.variables)
    outcome["doubt"] = worst - outcome["violation"] if worst < math.inf else math.inf
    outcome["noise"] = NOISE * magnitude + search.linear_noise
    return outcome["violation"], outcome["doubt"]
