"""The optimality conditions, measured from a gradient."""

from typing import Any

import numpy as np

from kerneltrick.runtime.arrays import Array
from kerneltrick.runtime.jit import helper, jit
from kerneltrick.solver.problem import Tolerance, Variables


@helper
def extremes(g: Array, variables: Variables, c: int) -> tuple[float, float]:
    """Top and bottom of group `c`."""
    _, _, lower, upper, group, beta = variables
    top, bottom = -np.inf, np.inf
    for v in range(len(g)):
        top = max(top, g[v] if (group[v] == c) & (beta[v] < upper[v]) else -np.inf)
        bottom = min(bottom, g[v] if (group[v] == c) & (beta[v] > lower[v]) else np.inf)
    return top, bottom


@helper
def middle(top: float, bottom: float) -> float:
    if np.isfinite(top) and np.isfinite(bottom):
        return (top + bottom) / 2
    return top if np.isfinite(top) else bottom if np.isfinite(bottom) else 0.0


@jit
def target(tolerance: Tolerance, first_level: float, second_level: float) -> float:
    return min(tolerance.loosest, max(tolerance.tightest, abs(second_level - first_level) / 20))


@jit
def assess(values: Array, variables: Variables, outcomes: Array, index: int) -> None:
    """From `values` = Kβ, record an outcome's violation, levels and duality gap.

    Where a bound is infinite, the gap is that of the smallest box that holds β.
    """
    _, linear, lower, upper, group, beta = variables
    outcome: Any = outcomes[index]
    g = np.empty(len(beta))
    curvature = gain = largest = gap = violation = 0.0
    for v in range(len(g)):
        g[v] = linear[v] - values[v]
        curvature += beta[v] * values[v]
        gain += beta[v] * linear[v]
        largest = max(largest, abs(beta[v]))
    for c in range(2):
        top, bottom = extremes(g, variables, c)
        violation = max(violation, top - bottom)
        outcome.top = outcome.top if c else top
        total, count = 0.0, 0
        for v in range(len(g)):
            if group[v] == c and lower[v] < beta[v] < upper[v]:
                total, count = total + g[v], count + 1
        outcome.levels[c] = total / count if count else middle(top, bottom)
    for v in range(len(g)):
        excess = g[v] - outcome.levels[group[v]]
        bound = upper[v] if excess > 0 else lower[v]
        gap += excess * ((bound if np.isfinite(bound) else np.sign(bound) * largest) - beta[v])
    outcome.violation = violation if np.isfinite(curvature) else np.inf
    outcome.gap, outcome.curvature, outcome.gain = gap, curvature, gain
