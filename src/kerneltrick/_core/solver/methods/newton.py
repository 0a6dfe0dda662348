"""An active-set Newton method on one Gram block, for problems on which SMO crawls.

It keeps the Cholesky factor RᵀR of the free variables' block, which a variable joins or leaves in
quadratic time. The block is shifted by a constant within each group, which the equality constraints
cancel, and by a ridge at rounding level; along a flat direction, a step then runs to a bound.

The method is that of Scheinberg, "An efficient implementation of an active set method for SVMs"
(2006). A variable leaves the factor by Givens rotations.
"""

import numpy as np

from kerneltrick._core import policy
from kerneltrick._core.runtime.arrays import Array
from kerneltrick._core.runtime.jit import helper
from kerneltrick._core.runtime.simd import fma, inlined
from kerneltrick._core.runtime.traced import Traced
from kerneltrick._core.runtime.vectors import add_scaled, copy, dot, fill, strides
from kerneltrick._core.solver.problem import Variables

_INDEFINITE = 1e-7
"""A pivot that is negative by more than this share of its diagonal is not due to rounding."""
_INDEPENDENT = 1e4
"""A pivot must be so many ridges for its variable to count as independent of the others."""
_LEVEL_DIVISOR, _MOST_REFINEMENTS = 8, 2
"""The factor's variables are done once within this fraction of `tol`, or after so many steps."""
_FLAT_STRETCH = 1000
"""How much further than Newton's step a direction without curvature is followed."""
_ALMOST = 1e-13
"""A move that misses a bound by less than this share of itself reaches it."""
_SWAMPED = 1e3
"""Once the ridge's share of a step is so many times g, nothing is left of g but rounding."""


@inlined
def _rotate(
    R: Traced, at: Traced, x: Traced, x_at: Traced, cosine: Traced, sine: Traced, count: Traced
) -> None:
    for k, lanes in strides(count, R.lanes):
        row, other = R.load(at + k, lanes), x.load(x_at + k, lanes)
        R[at + k] = fma(row, cosine, other * sine)
        x[x_at + k] = fma(row, -sine, other * cosine)


@helper
def _solve_lower(R: Array, m: int, x: Array) -> None:
    for i in range(m):
        x[i] /= R[i, i]
        add_scaled(x, i + 1, -x[i], R, i * len(R) + i + 1, m - i - 1)


@helper
def _solve_upper(R: Array, m: int, x: Array) -> None:
    for i in range(m - 1, -1, -1):
        x[i] = (x[i] - dot(R, i * len(R) + i + 1, x, i + 1, m - i - 1)) / R[i, i]


@helper
def _remove(R: Array, m: int, k: int, spare: Array) -> None:
    """Take variable `k` out of the factor of `m`."""
    width = len(R)
    copy(spare, k, R, k * width + k + 1, m - k - 1)
    for i in range(k):
        copy(R, i * width + k, R, i * width + k + 1, m - k - 1)
    for i in range(k, m - 1):
        copy(R, i * width + i, R, (i + 1) * width + i + 1, m - i - 1)
        radius = np.sqrt(R[i, i] ** 2 + spare[i] ** 2)
        _rotate(R, i * width + i, spare, i, R[i, i] / radius, spare[i] / radius, m - i - 1)


@helper
def _project_out(x: Array, normal: Array, m: int) -> None:
    add_scaled(x, 0, -dot(x, 0, normal, 0, m) / dot(normal, 0, normal, 0, m), normal, 0, m)


@helper
def _direction(R: Array, m: int, groups: Array, d: Array, first: Array, second: Array) -> None:
    """Turn the free variables' gradient `d` into the Newton step that keeps each group's sum."""
    count = 0
    for k in range(m):
        first[k], second[k] = groups[k] == 0, groups[k] == 1
        count += groups[k]
    _solve_lower(R, m, d)
    if count < m:
        _solve_lower(R, m, first)
        _project_out(d, first, m)
    if count:
        _solve_lower(R, m, second)
        if count < m:
            _project_out(second, first, m)
        _project_out(d, second, m)
    _solve_upper(R, m, d)


@helper
def _centre(x: Array, m: int, groups: Array) -> tuple[float, float]:
    """Subtract each group's mean from x; return the means, NaN for an empty group."""
    total = second = count = 0.0
    for k in range(m):
        total += x[k] * (1 - groups[k])
        second += x[k] * groups[k]
        count += groups[k]
    means = total / (m - count), second / count
    for k in range(m):
        x[k] -= means[groups[k]]
    return means


@helper
def _balance(d: Array, m: int, groups: Array, R: Array) -> None:
    """Make each group's step sum to zero, at the variable to whose error K is least sensitive."""
    for c in range(2):
        total, softest = 0.0, -1
        for k in range(m):
            if groups[k] == c:
                total += d[k]
                if softest < 0 or R[k, k] < R[softest, softest]:
                    softest = k
        if softest >= 0:
            d[softest] -= total


@helper
def _worst_outsider(
    g: Array, variables: Variables, inside: Array, biases: tuple[float, float], tol: float
) -> int:
    """The variable outside the factor that most wants to move, by more than `tol`, or -1."""
    _, _, lower, upper, group, beta = variables
    worst = -1
    for v in range(len(g)):
        excess = g[v] - biases[group[v]]
        can_move = beta[v] < upper[v] if excess > 0 else beta[v] > lower[v]
        if abs(excess) > tol and can_move and not inside[v]:
            worst, tol = v, abs(excess)
    return worst


@helper
def newton(
    K: Array,
    size: int,
    g: Array,
    variables: Variables,
    tol: float,
    limit: int,
    most: int,
    budget: float,
) -> tuple[int, float]:
    """Move β and its gradient `g` towards a violation of `tol`.

    Return the steps taken, at most `limit`, and the multiplications spent, about `budget` at most.
    It takes no step if K is indefinite, or if over `most` free variables are independent.
    """
    _, _, lower, upper, group, beta = variables
    n = len(beta)
    # The factor has `m` variables: these `members`, of these `groups`.
    members, groups = np.empty(n, np.int64), np.empty(n, np.int64)
    inside = np.empty(n, np.int64)  # For each variable, whether it is a member.
    waiting, free = np.empty(n, np.int64), 0  # The free variables that have yet to join.
    shift = scale = 0.0
    for v in range(n):
        inside[v] = 0
        scale = max(scale, abs(g[v]))
        if lower[v] < beta[v] < upper[v]:
            waiting[free] = v
            free += 1
            shift += np.log(abs(K[v * size + v]) or 1.0)
    if not free:
        return 0, 0.0
    shift = np.exp(shift / free)  # The geometric mean of the free variables' diagonal.
    capacity = min(n, policy.MOST_FACTORED, 2 * min(free, most) + policy.SPARE_FACTORED)
    ridge = 2 * np.finfo(np.float64).eps * np.sqrt(n)
    R = np.empty((capacity | 1, capacity | 1))  # An odd width spreads a column over the cache.
    d, slope, change = np.empty(n), np.empty(n), np.empty(n)
    first, second = np.empty(n), np.empty(n)  # Room for each group's constraint.

    m = taken = refinements = 0
    spent, is_building = 0.0, True
    while taken < limit and spent < budget:
        while free:
            free -= 1
            v = members[m] = waiting[free]
            groups[m] = group[v]
            for k in range(m):
                d[k] = K[v * size + members[k]] + shift * (groups[k] == groups[m])
            _solve_lower(R, m, d)
            diagonal = K[v * size + v] + shift
            pivot = diagonal - dot(d, 0, d, 0, m)
            least = ridge * abs(diagonal)
            spent += m * m / 2 + (0 if is_building else policy.NEWTON_ENTRY_PASSES * n)
            if pivot < -_INDEFINITE * abs(diagonal) or (is_building and m >= most):
                return taken, spent
            # A free variable that the others can stand in for waits until it wants to move.
            if not is_building or pivot > _INDEPENDENT * least:
                d[m] = np.sqrt(max(pivot, 0.0) + least)
                for k in range(m + 1):
                    R[k, m] = d[k]
                inside[v] = 1
                m += 1
        is_building = False

        spread = 0.0
        for k in range(m):
            slope[k] = g[members[k]]
        biases = _centre(slope, m, groups)
        for k in range(m):
            spread = max(spread, abs(slope[k]))
        if spread <= tol / _LEVEL_DIVISOR or refinements >= _MOST_REFINEMENTS:
            v = _worst_outsider(g, variables, inside, biases, max(tol / 2, 2 * spread))
            if v < 0 or m == capacity:
                break
            waiting[0] = v
            free, refinements = 1, 0
            continue

        copy(d, 0, slope, 0, m)
        _direction(R, m, groups, d, first, second)
        _balance(d, m, groups, R)
        fill(change, 0, 0.0, n)
        step, blocker, curvature = np.inf, -1, 0.0
        for k in range(m):
            v = members[k]
            add_scaled(change, 0, d[k], K, v * size, n)
            room = ((upper[v] if d[k] > 0 else lower[v]) - beta[v]) / d[k]
            if d[k] != 0 and room < step:
                step, blocker = room, k
        for k in range(m):
            curvature += d[k] * change[members[k]]
        gain = dot(d, 0, slope, 0, m)
        if not gain > 0:
            break
        # The exact line search makes up for the ridge.
        best = gain / max(curvature, gain / _FLAT_STRETCH)
        if best < step:
            step, blocker = best, -1
        reach = step * np.sqrt(dot(d, 0, d, 0, m)) * shift
        for k in range(m):
            v = members[k]
            beta[v] += step * d[k]
            slack = _ALMOST * abs(step * d[k])
            if d[k] > 0 and beta[v] >= upper[v] - slack:
                beta[v] = upper[v]
            elif d[k] < 0 and beta[v] <= lower[v] + slack:
                beta[v] = lower[v]
        add_scaled(g, 0, -step, change, 0, n)
        taken += 1
        refinements += 1
        spent += m * (2 * m + n) + policy.NEWTON_STEP_OVERHEAD
        if reach * ridge > _SWAMPED * scale:
            spent = np.inf
        if blocker >= 0:
            v = members[blocker]
            beta[v] = upper[v] if d[blocker] > 0 else lower[v]
            inside[v] = 0
            _remove(R, m, blocker, first)
            copy(members, blocker, members, blocker + 1, m - blocker - 1)
            copy(groups, blocker, groups, blocker + 1, m - blocker - 1)
            m -= 1
            refinements = 0
    return taken, spent
