"""Solving for the variables of one Gram block: SMO, and Newton's method when that pays."""

from typing import Any

import numpy as np

from kerneltrick._core.gram.base import BLOCK_PADDING
from kerneltrick._core.gram.rounding import SECOND_ORDER, UNIT, ErrorBound
from kerneltrick._core.runtime.arrays import Array
from kerneltrick._core.runtime.jit import helper, jit
from kerneltrick._core.runtime.vectors import add_scaled, fill
from kerneltrick._core.solver.methods.newton import MAX_FREE, newton
from kerneltrick._core.solver.methods.smo import smo
from kerneltrick._core.solver.optimality import NOISE, assess
from kerneltrick._core.solver.problem import Problems, Solutions, Variables

_CALL_BUDGET = 1.5e8
"""Cycles after which a block is handed back unfinished, so that Ctrl-C and limits are seen."""
_POLISHED_FREE = 64
"""A small problem with no more free variables than this is solved to rounding level."""
_UNIT = UNIT[8]


@helper
def _free_count(variables: Variables) -> int:
    count = 0
    for v in range(len(variables.beta)):
        count += (variables.lower[v] < variables.beta[v]) & (variables.beta[v] < variables.upper[v])
    return count


@helper
def _optimise(
    K: Array,
    size: int,
    g: Array,
    variables: Variables,
    tol: float,
    limit: int,
    is_stiff: bool | None,
) -> int:
    """Move β until the violation is below `tol` or the budget is spent; return the steps.

    Newton's method gets a turn whenever SMO has spent as much as a factorisation costs, or at once
    if the problem `is_stiff`: SMO would only spread β over more free variables. None is for a
    float32 block, which is too coarse to factorise.
    """
    slots = np.empty(len(g), np.int64)
    for v in range(len(g)):
        slots[v] = v
    step_cost = size * K.itemsize / 5 + 150
    taken, refused, spent, turn = 0, 0, 0.0, 2 * size + 100
    if is_stiff is not None and is_stiff:
        turn = 4
    while spent < _CALL_BUDGET:
        steps = smo(K, size, slots, g, variables, tol, min(turn, limit - taken))
        taken, spent = taken + steps, spent + steps * step_cost
        if steps < turn:
            break
        if is_stiff is not None:
            most = MAX_FREE - 1 if is_stiff else min(MAX_FREE - 1, int(np.cbrt(6 * spent)))
            if most > 2 * refused or most >= _free_count(variables) > refused:
                is_cheap = is_stiff or most >= size
                budget = 2 * (_CALL_BUDGET if is_cheap else min(4 * spent, _CALL_BUDGET))
                steps, work = newton(K, size, g, variables, tol, limit - taken, most, budget)
                taken, spent, refused = taken + steps, spent + work / 2, 0 if steps else most
        turn = min(2 * turn, int(_CALL_BUDGET / 3 / step_cost))
    return taken


@jit
def improve(
    K: Array,
    chosen: Array,
    variables: Variables,
    point: Array,
    values: Array,
    tol: float,
    limit: int,
    is_stiff: bool | None,
) -> int:
    """Optimise the `chosen` variables, with block K and Kβ `values[point]`; return the steps."""
    n = len(chosen)
    _, linear, lower, upper, group, beta = variables
    g = np.empty(n)
    part = Variables(chosen, g, np.empty(n), np.empty(n), np.empty(n, np.int64), np.empty(n))
    for k in range(n):
        v = chosen[k]
        g[k] = linear[v] - values[point[v]]
        part.lower[k], part.upper[k], part.group[k] = lower[v], upper[v], group[v]
        part.beta[k] = beta[v]
    steps = _optimise(K, len(K) // n, g, part, tol, limit, is_stiff)
    for k in range(n):
        beta[chosen[k]] = part.beta[k]
    return steps


@helper
def _refresh(K: Array, size: int, variables: Variables, values: Array, g: Array) -> float:
    """Compute Kβ and g from scratch; return their usual rounding error."""
    n = len(g)
    fill(values, 0, 0.0, n)
    fill(g, 0, 0.0, n)
    for v in range(n):
        beta = variables.beta[v]
        if beta != 0:
            add_scaled(values, 0, beta, K, v * size, n)
            row = K[v * size : v * size + n]
            for k in range(n):
                g[k] += abs(beta * row[k])
    magnitude = 0.0
    for v in range(n):
        magnitude = max(magnitude, g[v] + abs(variables.linear[v]))
        g[v] = variables.linear[v] - values[v]
    return NOISE * magnitude


@helper
def _doubt(beta: Array, lengths: Array, bound: ErrorBound, magnitude: float) -> float:
    """The most that rounding in K and in `_refresh` can take from a violation."""
    mass = longest = 0.0
    depth = 4  # For the coefficients themselves, and for g = p - Kβ.
    for v in range(len(beta)):
        mass, longest = mass + abs(beta[v]) * lengths[v], max(longest, lengths[v])
        depth += beta[v] != 0
    relative = bound.relative + SECOND_ORDER * depth * _UNIT
    return 2 * (relative * magnitude + bound.absolute * longest * mass)


@jit
def solve_whole(
    blocks: Array,
    bound: ErrorBound,
    lengths: Array,
    problems: Problems,
    first: int,
    last: int,
    tol: Array,
    limit: int,
    out: Solutions,
) -> int:
    """Solve small problems from their whole float64 `blocks`, starting at `out.beta`.

    `bound` holds for all their values, and `lengths` goes by variable. Return the first problem not
    reached: one that uses up its budget ends the call.
    """
    rows, linear, lower, upper, group, _ = problems.variables
    at = 0
    for index in range(first, last):
        a, b = problems.offsets[index], problems.offsets[index + 1]
        size = -(-(b - a) // BLOCK_PADDING) * BLOCK_PADDING
        K, values, g = blocks[at : at + (b - a) * size], out.values[a:b], np.empty(b - a)
        at += len(K)
        part = Variables(rows[a:b], linear[a:b], lower[a:b], upper[a:b], group[a:b], out.beta[a:b])
        noise = _refresh(K, size, part, values, g)
        steps = _optimise(K, size, g, part, max(0.9 * tol[index], noise), limit, False)
        noise = _refresh(K, size, part, values, g)
        free = _free_count(part)
        if steps < limit and free <= _POLISHED_FREE:
            budget = 2e4 + 24 * free * (free + size)
            steps += newton(K, size, g, part, noise / 4, limit - steps, free + 1, budget)[0]
            noise = _refresh(K, size, part, values, g)
            steps += _optimise(
                K, size, g, part, max(0.9 * tol[index], noise), min(size, limit - steps), False
            )
            noise = _refresh(K, size, part, values, g)
        assess(values, part, out.outcomes, index)
        outcome: Any = out.outcomes[index]
        outcome.steps, outcome.noise, outcome.kernel_values = steps, noise, (b - a) ** 2
        outcome.doubt = _doubt(part.beta, lengths[a:b], bound, noise / NOISE)
        if steps * size > _CALL_BUDGET / 20:
            return index + 1
    return last
