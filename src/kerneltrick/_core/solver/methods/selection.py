"""Choosing the next working set, and the variables that can be left out for a while.

Sorting all gradients would cost more than a round's steps. So variables are dealt into buckets, and
each bucket's worst violator in either direction is a *candidate*. That takes one vector pass, and
always includes the maximal violating pair.
"""

from typing import NamedTuple

import numpy as np

from kerneltrick._core.runtime.arrays import Array
from kerneltrick._core.runtime.jit import helper, jit
from kerneltrick._core.runtime.simd import inlined, where
from kerneltrick._core.runtime.traced import Traced
from kerneltrick._core.runtime.vectors import fill, strides
from kerneltrick._core.solver.optimality import group_count, middle
from kerneltrick._core.solver.problem import Variables

_RISING, _FALLING = range(2)


class Selection(NamedTuple):
    chosen: Array
    """The working set."""
    violation: float
    n_free: int
    n_violators: int
    """Variables at a bound that would leave it."""


@inlined
def _update_buckets(
    keys: Traced,
    members: Traced,
    buckets: Traced,
    g: Traced,
    lower: Traced,
    upper: Traced,
    group: Traced,
    beta: Traced,
    c: Traced,
    first: Traced,
    count: Traced,
) -> None:
    """Let variables from `first` on challenge one bucket each, for rising and then for falling."""
    for k, lanes in strides(count, g.lanes):
        gradient, low, high, own, now = (
            x.load(first + k, lanes) for x in (g, lower, upper, group, beta)
        )
        index = own.lane_numbers() + (first + k) if lanes else first + k
        for at, key, can_move in ((k, gradient, now < high), (buckets + k, -gradient, now > low)):
            best = keys.load(at, lanes)
            wins = can_move & (own == c) & (key > best)
            winner = where(wins, index, members.load(at, lanes))
            keys[at] = where(wins, key, best)
            members[at] = winner


def bucket_count(most_new: int, groups: int) -> int:
    """It is odd, so that a regressor's alternating signs reach every bucket."""
    return max(1, most_new // (2 * groups)) | 1


@helper
def _find_candidates(
    variables: Variables, point: Array, values: Array, g: Array, candidates: Array, free: Array
) -> int:
    _, linear, lower, upper, group, beta = variables
    n, buckets, n_free = len(beta), candidates.shape[2], 0
    for v in range(n):
        g[v] = linear[v] - values[np.uint64(point[v])]
        free[np.uint64(n_free)] = v  # Without a branch: it is overwritten unless v is free.
        n_free += (lower[v] < beta[v]) & (beta[v] < upper[v])
    keys = np.empty(2 * buckets)
    fill(candidates, 0, -1, candidates.size)
    for c in range(len(candidates)):
        fill(keys, 0, -np.inf, len(keys))
        for first in range(0, n, buckets):
            size = min(buckets, n - first)
            _update_buckets(
                keys, candidates[c], buckets, g, lower, upper, group, beta, c, first, size
            )
    return n_free


@helper
def _count_moving(variables: Variables, g: Array, biases: Array) -> int:
    _, _, lower, upper, group, beta = variables
    n_moving = 0
    for c in range(len(biases)):
        bias = biases[c]
        for v in range(len(g)):
            rises = (beta[v] < upper[v]) & (g[v] >= bias)
            falls = (beta[v] > lower[v]) & (g[v] <= bias)
            n_moving += (rises | falls) & (group[v] == c)
    return n_moving


@jit
def find_candidates(
    variables: Variables, point: Array, values: Array, biases: Array, candidates: Array, free: Array
) -> tuple[int, int]:
    """List the `free` variables; return their count, and that of all that would move.

    Variables are dealt into buckets. `candidates[group, :, bucket]` are the one with the largest g
    that can rise and the one with the smallest that can fall; -1 is none.
    """
    g = np.empty(len(point))
    n_free = _find_candidates(variables, point, values, g, candidates, free)
    return n_free, _count_moving(variables, g, biases)


@helper
def _choose(
    variables: Variables,
    g: Array,
    candidates: Array,
    free: Array,
    preferred: Array,
    most_kept: int,
    biases: Array,
    chosen: Array,
) -> tuple[int, float]:
    _, _, lower, upper, group, beta = variables
    count, violation = 0, 0.0
    is_chosen = np.empty(len(g), np.int8)
    fill(is_chosen, 0, 0, len(g))
    for c in range(len(biases)):
        top, bottom = -np.inf, np.inf
        for k in range(candidates.shape[2]):
            rising, falling = candidates[c, _RISING, k], candidates[c, _FALLING, k]
            if rising >= 0:
                top = max(top, g[rising])
            if falling >= 0:
                bottom = min(bottom, g[falling])
        violation = max(violation, top - bottom)
        for direction in (_RISING, _FALLING):
            for v in candidates[c, direction]:
                if v < 0 or is_chosen[v]:
                    continue
                has_partner = g[v] > bottom if direction == _RISING else g[v] < top
                if has_partner:
                    chosen[count] = v
                    is_chosen[v] = 1
                    count += 1
        total, n_free = 0.0, 0
        for v in free:
            if group[v] == c:
                total, n_free = total + g[v], n_free + 1
        biases[c] = total / n_free if n_free else middle(top, bottom)
    room = count + most_kept
    for queue in (preferred, free):
        for v in queue:
            if count < room and not is_chosen[v] and lower[v] < beta[v] < upper[v]:
                chosen[count] = v
                is_chosen[v] = 1
                count += 1
    return count, violation


@jit
def choose(
    variables: Variables,
    g: Array,
    candidates: Array,
    free: Array,
    preferred: Array,
    most_kept: int,
    biases: Array,
    chosen: Array,
) -> tuple[int, float]:
    """The rest of a selection, which reads g only at the candidates and the free variables."""
    return _choose(variables, g, candidates, free, preferred, most_kept, biases, chosen)


@jit
def _select(
    variables: Variables,
    point: Array,
    values: Array,
    preferred: Array,
    buckets: int,
    most_kept: int,
    biases: Array,
    chosen: Array,
) -> tuple[int, float, int, int]:
    g, free = np.empty(len(point)), np.empty(len(point) + 1, np.int64)
    candidates = np.empty((len(biases), 2, buckets), np.int64)
    free = free[: _find_candidates(variables, point, values, g, candidates, free)]
    count, violation = _choose(variables, g, candidates, free, preferred, most_kept, biases, chosen)
    return count, violation, len(free), _count_moving(variables, g, biases) - len(free)


def select(
    variables: Variables,
    point: Array,
    values: Array,
    preferred: Array,
    most_new: int,
    most_kept: int,
    biases: Array,
) -> Selection:
    """About `most_new` violators, then up to `most_kept` free variables, the `preferred` first.

    `biases` has an entry for each group, and is brought up to date.
    """
    buckets = bucket_count(most_new, len(biases))
    chosen = np.empty(2 * len(biases) * buckets + most_kept, np.int64)
    count, violation, n_free, n_violators = _select(
        variables, point, values, preferred, buckets, most_kept, biases, chosen
    )
    return Selection(chosen[:count], violation, n_free, n_violators)


@jit
def find_slacks(
    variables: Variables, point: Array, values: Array, biases: Array, slack: Array
) -> None:
    """How far each variable's gradient is from making it move; at most zero if it would."""
    _, linear, lower, upper, group, beta = variables
    for v in range(len(beta)):
        excess = linear[v] - values[np.uint64(point[v])] - biases[np.uint64(group[v])]
        rise = -excess if beta[v] < upper[v] else np.inf
        slack[v] = min(rise, excess if beta[v] > lower[v] else np.inf)


@jit
def mark_possible_violators(
    variables: Variables, point: Array, values: Array, error: Array, marks: Array
) -> None:
    """Mark the points of variables that are free or may violate, if `values` is off by `error`."""
    _, linear, lower, upper, group, beta = variables
    for c in range(group_count(variables)):
        top, bottom = -np.inf, np.inf
        for v in range(len(beta)):
            at = np.uint64(point[v])
            g = linear[v] - values[at]
            if (g - error[at] > top) & (group[v] == c) & (beta[v] < upper[v]):
                top = g - error[at]
            if (g + error[at] < bottom) & (group[v] == c) & (beta[v] > lower[v]):
                bottom = g + error[at]
        low, high = min(top, bottom), max(top, bottom)
        for v in range(len(beta)):
            at = np.uint64(point[v])
            g = linear[v] - values[at]
            may_rise = (beta[v] < upper[v]) & (not g + error[at] < low)
            may_fall = (beta[v] > lower[v]) & (not g - error[at] > high)
            marks[at] |= (may_rise | may_fall) & (group[v] == c)
