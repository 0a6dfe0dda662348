"""Solving for the variables of one Gram block: SMO, and Newton's method when that pays."""

from typing import NamedTuple

import numpy as np

from kerneltrick._core import policy
from kerneltrick._core.gram.base import BLOCK_PADDING
from kerneltrick._core.gram.rounding import FLOAT64_UNIT, SECOND_ORDER, ErrorBound
from kerneltrick._core.gram.tiles.lazy_block import LazyBlock, write_ahead
from kerneltrick._core.runtime.arrays import Array
from kerneltrick._core.runtime.jit import helper, jit
from kerneltrick._core.runtime.vectors import add_scaled, fill
from kerneltrick._core.solver.methods.momentum import smo_with_momentum
from kerneltrick._core.solver.methods.newton import newton
from kerneltrick._core.solver.optimality import NOISE, assess
from kerneltrick._core.solver.problem import Problems, Solutions, Variables

_WHOLE_BLOCK, _NEWTON = int(policy.Method.WHOLE_BLOCK), int(policy.Method.NEWTON)
_MOMENTUM = int(policy.Method.MOMENTUM)
_COEFFICIENT_ROUNDINGS = 4
"""For the coefficients themselves, and for g = p - Kβ."""
_CHOLESKY_DIVISOR = 6
"""Factorising n variables takes n³ multiplications over this."""


class NewtonPlan(NamedTuple):
    goes_first: bool
    """Whether SMO is known to crawl. It would then only spread β over more free variables."""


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
    plan: NewtonPlan | None,
    lazy: LazyBlock | None,
) -> tuple[int, int]:
    """Move β until the violation is below `tol`, or it is time to let Python see Ctrl-C.

    Given a `plan`, SMO takes turns that double in length, and Newton's method gets one whenever SMO
    has spent as much as a factorisation costs. Return the steps, and which `policy.Method`s helped.
    """
    slots = np.empty(len(g), np.int64)
    for v in range(len(g)):
        slots[v] = v
    step_cycles = size * K.itemsize / policy.STEP_BYTES_PER_CYCLE + policy.STEP_OVERHEAD_CYCLES
    turn = policy.FIRST_TURN_STEPS * size + policy.FIRST_TURN_EXTRA
    # Numba compiles a test for None away only if it stands alone.
    if plan is None:
        turn = int(policy.LONGEST_BLOCK_CYCLES / step_cycles) + 1
    elif plan.goes_first:
        turn = policy.TOKEN_TURN
    taken = methods = 0
    refused = 0  # The size of factor that was last found too small.
    cycles = 0.0
    while cycles < policy.LONGEST_BLOCK_CYCLES:
        allowed = min(turn, limit - taken)
        steps, had_momentum = smo_with_momentum(K, size, slots, g, variables, tol, allowed, lazy)
        methods |= _MOMENTUM * had_momentum
        taken += steps
        cycles += steps * step_cycles
        if steps < turn:
            break
        if plan is not None:
            most = policy.MOST_FACTORED - 1
            if not plan.goes_first:
                most = min(most, int(np.cbrt(_CHOLESKY_DIVISOR * cycles)))
            if most > 2 * refused or most >= _free_count(variables) > refused:
                budget = policy.LONGEST_BLOCK_CYCLES
                if not plan.goes_first and most < size:
                    budget = min(policy.NEWTON_EFFORT * cycles, budget)
                if lazy is not None:
                    write_ahead(lazy, slots)
                # A cycle does two multiplications.
                steps, work = newton(K, size, g, variables, tol, limit - taken, most, 2 * budget)
                taken += steps
                methods |= _NEWTON * (steps > 0)
                cycles += work / 2
                refused = 0 if steps else most
        longest_turn = policy.LONGEST_BLOCK_CYCLES / policy.FEWEST_TURNS / step_cycles
        turn = min(2 * turn, int(longest_turn))
    return taken, methods


@jit
def improve(
    K: Array,
    chosen: Array,
    variables: Variables,
    point: Array,
    values: Array,
    tol: float,
    limit: int,
    plan: NewtonPlan | None,
    lazy: LazyBlock | None,
) -> tuple[int, int]:
    """Optimise the `chosen` variables, with block K and Kβ `values[point]`, as `_optimise` does."""
    n = len(chosen)
    _, linear, lower, upper, group, beta = variables
    g = np.empty(n)
    part = Variables(chosen, g, np.empty(n), np.empty(n), np.empty(n, np.int64), np.empty(n))
    for k in range(n):
        v = chosen[k]
        g[k] = linear[v] - values[point[v]]
        part.lower[k], part.upper[k] = lower[v], upper[v]
        part.group[k] = group[v]
        part.beta[k] = beta[v]
    steps = _optimise(K, len(K) // n, g, part, tol, limit, plan, lazy)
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
def _error_bound(beta: Array, lengths: Array, bound: ErrorBound, magnitude: float) -> float:
    """The most that rounding in K and in `_refresh` can take from a violation."""
    mass = longest = 0.0
    depth = _COEFFICIENT_ROUNDINGS
    for v in range(len(beta)):
        mass += abs(beta[v]) * lengths[v]
        longest = max(longest, lengths[v])
        depth += beta[v] != 0
    relative = bound.relative + SECOND_ORDER * depth * FLOAT64_UNIT
    return 2 * (relative * magnitude + bound.absolute * longest * mass)  # type: ignore[return-value]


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
    plan = NewtonPlan(goes_first=False)
    at = 0
    for index in range(first, last):
        a, b = problems.offsets[index], problems.offsets[index + 1]
        size = -(-(b - a) // BLOCK_PADDING) * BLOCK_PADDING
        K = blocks[at : at + (b - a) * size]
        at += len(K)
        values, g = out.values[a:b], np.empty(b - a)
        part = Variables(rows[a:b], linear[a:b], lower[a:b], upper[a:b], group[a:b], out.beta[a:b])
        goal = policy.TIGHTENING * tol[index]

        noise = _refresh(K, size, part, values, g)
        steps, methods = _optimise(K, size, g, part, max(goal, noise), limit, plan, None)
        noise = _refresh(K, size, part, values, g)
        free = _free_count(part)
        if steps < limit and free <= policy.POLISHED_FREE:
            budget = policy.POLISHING_OVERHEAD + policy.POLISHING_PASSES * free * (free + size)
            finest = noise / policy.NOISE_MULTIPLE
            steps += newton(K, size, g, part, finest, limit - steps, free + 1, budget)[0]
            noise = _refresh(K, size, part, values, g)
            # If that ran out of budget, it may have left the violation above the goal.
            steps_left = min(size, limit - steps)
            steps += _optimise(K, size, g, part, max(goal, noise), steps_left, plan, None)[0]
            noise = _refresh(K, size, part, values, g)

        assess(values, part, out.outcomes, index)
        outcome = out.outcomes[index]
        outcome.methods = _WHOLE_BLOCK | methods
        outcome.steps = steps
        outcome.kernel_values = (b - a) ** 2
        outcome.noise = noise
        outcome.error_bound = _error_bound(part.beta, lengths[a:b], bound, noise / NOISE)
        if steps * size > policy.LONGEST_BLOCK_CYCLES / policy.BLOCK_VALUE_CYCLES:
            return index + 1
    return last
