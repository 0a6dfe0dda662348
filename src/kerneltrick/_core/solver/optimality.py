"""The optimality (KKT) conditions, measured from a gradient.

They hold when no pair of variables in a group violates them: Keerthi, Shevade, Bhattacharyya and
Murthy, "Improvements to Platt's SMO algorithm for SVM classifier design" (2001).
"""

import numpy as np

from kerneltrick._core import policy
from kerneltrick._core.gram.rounding import FLOAT64_UNIT
from kerneltrick._core.runtime.arrays import Array
from kerneltrick._core.runtime.jit import helper, jit
from kerneltrick._core.solver.problem import Tolerance, Variables

NOISE = 4 * float(np.finfo(np.float64).eps)
"""The usual rounding error of a float64 sum, relative to its magnitude. It certifies nothing."""


@helper
def group_count(variables: Variables) -> int:
    last = 0
    for v in range(len(variables.group)):
        last |= variables.group[v]
    return last + 1


@helper
def extremes(g: Array, variables: Variables, c: int) -> tuple[float, float]:
    """Top and bottom of group `c`."""
    _, _, lower, upper, group, beta = variables
    top, bottom = -np.inf, np.inf
    for v in range(len(g)):
        # Each test is one branch, which is seldom taken and so well predicted.
        if (g[v] > top) & (group[v] == c) & (beta[v] < upper[v]):
            top = g[v]
        if (g[v] < bottom) & (group[v] == c) & (beta[v] > lower[v]):
            bottom = g[v]
    return top, bottom


@jit
def worst_violation(values: Array, error: Array, variables: Variables) -> float:
    """The largest that the violation can be, if `values` = Kβ is off by at most `error`."""
    _, linear, lower, upper, group, beta = variables
    top, bottom = np.empty(2), np.empty(2)  # By group.
    top[0] = top[1] = -np.inf
    bottom[0] = bottom[1] = np.inf
    for v in range(len(beta)):
        c, g = group[v], linear[v] - values[v]
        most_error = error[v] + 2 * FLOAT64_UNIT * (abs(linear[v]) + abs(g))
        if not most_error < np.inf:
            return np.inf
        if (g + most_error > top[c]) & (beta[v] < upper[v]):
            top[c] = g + most_error
        if (g - most_error < bottom[c]) & (beta[v] > lower[v]):
            bottom[c] = g - most_error
    return max(0.0, top[0] - bottom[0], top[1] - bottom[1])


@helper
def middle(top: float, bottom: float) -> float:
    if np.isfinite(top) and np.isfinite(bottom):
        return (top + bottom) / 2
    if np.isfinite(top):
        return top
    return bottom if np.isfinite(bottom) else 0.0


@jit
def target(tolerance: Tolerance, first_bias: float, second_bias: float) -> float:
    """The violation to reach, as `Tolerance` defines it."""
    margin = abs(second_bias - first_bias) / 2
    if margin < tolerance.least_margin:
        return tolerance.least_margin / 2
    return min(tolerance.loosest, max(tolerance.tightest, margin / policy.MARGIN_DIVISOR))


@jit
def assess(values: Array, variables: Variables, outcomes: Array, index: int) -> None:
    """From `values` = Kβ, record an outcome's violation, biases and duality gap.

    Where a bound is infinite, the gap is that of the smallest box that holds β.
    """
    _, linear, lower, upper, group, beta = variables
    outcome = outcomes[index]
    g = np.empty(len(beta))
    curvature = gain = largest = gap = violation = 0.0
    for v in range(len(g)):
        g[v] = linear[v] - values[v]
        curvature += beta[v] * values[v]
        gain += beta[v] * linear[v]
        largest = max(largest, abs(beta[v]))
    for c in range(group_count(variables)):
        top, bottom = extremes(g, variables, c)
        violation = max(violation, top - bottom)
        if c == 0:
            outcome.top = top
        total, count = 0.0, 0
        for v in range(len(g)):
            if (group[v] == c) & (lower[v] < beta[v]) & (beta[v] < upper[v]):
                total, count = total + g[v], count + 1
        bias = outcome.biases[c] = total / count if count else middle(top, bottom)
        for v in range(len(g)):
            high = upper[v] if upper[v] < np.inf else largest
            low = lower[v] if lower[v] > -np.inf else -largest
            excess = g[v] - bias if group[v] == c else 0.0
            gap += max(excess * (high - beta[v]), excess * (low - beta[v]))
    outcome.violation = violation if np.isfinite(curvature) else np.inf
    outcome.gap = gap
    outcome.curvature = curvature
    outcome.gain = gain
