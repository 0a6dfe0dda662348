"""SMO with momentum, for working sets that take many steps per variable.

There SMO zigzags along a flat valley, and the sum of its recent steps points down that valley. So
after each lap of steps, β goes on in the direction of the last two laps, as far as it gains. That
needs no product with K, since the gradient's change over those laps is one. It is the method of
parallel tangents: Shah, Buehler and Kempthorne, "Some algorithms for minimizing a function of
several variables" (1964).

A variable that meets its bound hands its part of the direction to its nearest neighbour in feature
space. That keeps the group's sum, and bends the direction least.
"""

import numpy as np

from kerneltrick._core import policy
from kerneltrick._core.gram.tiles.lazy_block import LazyBlock
from kerneltrick._core.runtime.arrays import Array
from kerneltrick._core.runtime.jit import helper
from kerneltrick._core.runtime.vectors import add_scaled, copy, dot
from kerneltrick._core.solver.methods.smo import ALMOST, smo
from kerneltrick._core.solver.optimality import group_count
from kerneltrick._core.solver.problem import Variables


@helper
def _hand_over(
    K: Array, size: int, variables: Variables, direction: Array, product: Array, own: Array
) -> bool:
    """Take the variables that are at a bound out of `direction`, and out of its `product` with K.

    `own` is K's diagonal. Only rows of variables that have moved are read. Return False if some
    variable has nobody to hand over to.
    """
    _, _, lower, upper, group, beta = variables
    n = len(beta)
    heirs = np.empty(n)  # The diagonal, but infinite for a variable that cannot take over.
    for v in range(n):
        can_take_over = (direction[v] != 0) & (lower[v] < beta[v]) & (beta[v] < upper[v])
        heirs[v] = own[v] if can_take_over else np.inf
    for v in range(n):
        share = direction[v]
        if share == 0 or heirs[v] < np.inf:
            continue
        heir, least, row = -1, np.inf, K[v * size :]
        for j in range(n):
            distance = heirs[j] - 2 * row[j]
            if distance < least and group[j] == group[v]:
                heir, least = j, distance
        if heir < 0:
            return False
        direction[heir] += share
        direction[v] = 0
        add_scaled(product, 0, share, K, heir * size, n)
        add_scaled(product, 0, -share, K, v * size, n)
    return True


@helper
def _balance(direction: Array, variables: Variables) -> None:
    """Make each group's part sum to zero, or a long stride would magnify the rounding in it."""
    group = variables.group
    for c in range(group_count(variables)):
        excess, largest, size = 0.0, 0, 0.0
        for v in range(len(direction)):
            part = direction[v] if group[v] == c else 0.0
            excess += part
            if abs(part) > size:
                largest, size = v, abs(part)
        direction[largest] -= excess


@helper
def _advance(g: Array, variables: Variables, direction: Array, product: Array) -> bool:
    """Move to the best point along `direction`. Return whether a bound cut that short."""
    _, _, lower, upper, _, beta = variables
    n = len(beta)
    slope, curvature = dot(g, 0, direction, 0, n), dot(product, 0, direction, 0, n)
    if not slope > 0:
        return False
    best = policy.LONGEST_STRIDE
    if slope < best * curvature:
        best = slope / curvature
    stride = best
    for v in range(n):
        room = upper[v] - beta[v] if direction[v] > 0 else beta[v] - lower[v]
        if stride * abs(direction[v]) > room:
            stride = room / abs(direction[v])
    for v in range(n):
        bound, change = upper[v] if direction[v] > 0 else lower[v], stride * direction[v]
        beta[v] = bound if abs(change) >= ALMOST * abs(bound - beta[v]) else beta[v] + change
    add_scaled(g, 0, -stride, product, 0, n)
    return stride < best


@helper
def smo_with_momentum(
    K: Array,
    size: int,
    slots: Array,
    g: Array,
    variables: Variables,
    tol: float,
    limit: int,
    lazy: LazyBlock | None,
) -> tuple[int, bool]:
    """As `smo`, for a block with its rows in order. Also return whether momentum was used."""
    n, beta = len(g), variables.beta
    usual_lap = int(policy.LAP_STEPS * n) + policy.LAP_EXTRA
    # β and g at the start of the last two laps, which take turns in the two halves.
    past_beta, past_g = np.empty(2 * n), np.empty(2 * n)
    direction, product, own = np.empty(n), np.empty(n), np.empty(n)
    for v in range(n):
        own[v] = K[v * size + v]
    taken = laps = 0
    while True:
        copy(past_beta, laps % 2 * n, beta, 0, n)
        copy(past_g, laps % 2 * n, g, 0, n)
        lap = usual_lap if laps else max(usual_lap, policy.FIRST_LAP)
        steps = smo(K, size, slots, g, variables, tol, min(lap, limit - taken), lazy)
        taken += steps
        laps += 1
        if steps < lap or taken == limit:
            return taken, laps > 2
        if laps == 1:
            continue
        for v in range(n):
            direction[v] = beta[v] - past_beta[laps % 2 * n + v]
            product[v] = past_g[laps % 2 * n + v] - g[v]
        for _ in range(policy.MOST_BENDS):
            if not _hand_over(K, size, variables, direction, product, own):
                break
            _balance(direction, variables)
            if not _advance(g, variables, direction, product):
                break
