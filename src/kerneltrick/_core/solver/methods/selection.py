"""Choosing the next working set, and the variables that can be left out for a while."""

from typing import Any, TypeAlias

import numpy as np

from kerneltrick._core.runtime.arrays import Array
from kerneltrick._core.runtime.jit import helper, jit
from kerneltrick._core.runtime.simd import inlined, where
from kerneltrick._core.runtime.vectors import fill, strides
from kerneltrick._core.solver.optimality import middle
from kerneltrick._core.solver.problem import Variables

Selection: TypeAlias = tuple[Array, float, int, int]
"""A working set, the violation, how many variables are free, and how many others would move."""


@inlined
def _enter(
    keys: Any,
    members: Any,
    buckets: Any,
    g: Any,
    lower: Any,
    upper: Any,
    group: Any,
    beta: Any,
    c: Any,
    first: Any,
    count: Any,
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
            keys[at], members[at] = (
                where(wins, key, best),
                where(wins, index, members.load(at, lanes)),
            )


def bucket_count(fresh: int, groups: int) -> int:
    return max(1, fresh // (2 * groups)) | 1


@helper
def _nominate(
    variables: Variables, point: Array, values: Array, g: Array, nominees: Array, free: Array
) -> int:
    _, linear, lower, upper, group, beta = variables
    n, buckets, free_count = len(beta), nominees.shape[2], 0
    for v in range(n):
        g[v] = linear[v] - values[np.uint64(point[v])]
        free[np.uint64(free_count)] = v
        free_count += (lower[v] < beta[v]) & (beta[v] < upper[v])
    keys = np.empty(2 * buckets)
    fill(nominees, 0, -1, nominees.size)
    for c in range(len(nominees)):
        fill(keys, 0, -np.inf, len(keys))
        for first in range(0, n, buckets):
            size = min(buckets, n - first)
            _enter(keys, nominees[c], buckets, g, lower, upper, group, beta, c, first, size)
    return free_count


@helper
def _count_restless(variables: Variables, g: Array, levels: Array) -> int:
    _, _, lower, upper, group, beta = variables
    restless = 0
    for c in range(len(levels)):
        level = levels[c]
        for v in range(len(g)):
            rises = (beta[v] < upper[v]) & (g[v] >= level)
            falls = (beta[v] > lower[v]) & (g[v] <= level)
            restless += (rises | falls) & (group[v] == c)
    return restless


@jit
def nominate(
    variables: Variables, point: Array, values: Array, levels: Array, nominees: Array, free: Array
) -> tuple[int, int]:
    """List the `free` variables; return their count, and that of all that would move.

    Variables are dealt into buckets. `nominees[group, :, bucket]` are the one with the largest g
    that can rise and the one with the smallest that can fall; -1 is none.
    """
    g = np.empty(len(point))
    free_count = _nominate(variables, point, values, g, nominees, free)
    return free_count, _count_restless(variables, g, levels)


@helper
def _choose(
    variables: Variables,
    g: Array,
    nominees: Array,
    free: Array,
    previous: Array,
    kept: int,
    levels: Array,
    chosen: Array,
) -> tuple[int, float]:
    _, _, lower, upper, group, beta = variables
    marks, count, violation = np.empty(len(g), np.int8), 0, 0.0
    fill(marks, 0, 0, len(g))
    for c in range(len(levels)):
        top, bottom = -np.inf, np.inf
        for k in range(nominees.shape[2]):
            rising, falling = nominees[c, 0, k], nominees[c, 1, k]
            top = max(top, g[rising]) if rising >= 0 else top
            bottom = min(bottom, g[falling]) if falling >= 0 else bottom
        violation = max(violation, top - bottom)
        for side in range(2):
            for v in nominees[c, side]:
                if v >= 0 and (g[v] < top if side else g[v] > bottom) and not marks[v]:
                    chosen[count], marks[v], count = v, 1, count + 1
        total, sharers = 0.0, 0
        for v in free:
            if group[v] == c:
                total, sharers = total + g[v], sharers + 1
        levels[c] = total / sharers if sharers else middle(top, bottom)
    room = count + kept
    for candidates in (previous, free):
        for v in candidates:
            if count < room and not marks[v] and lower[v] < beta[v] < upper[v]:
                chosen[count], marks[v], count = v, 1, count + 1
    return count, violation


@jit
def choose(*arguments: Any) -> tuple[int, float]:
    """The rest of a selection, which reads g only at the nominees and the free variables."""
    return _choose(*arguments)


@jit
def _select(
    variables: Variables,
    point: Array,
    values: Array,
    previous: Array,
    buckets: int,
    kept: int,
    levels: Array,
    chosen: Array,
) -> tuple[int, float, int, int]:
    g, free = np.empty(len(point)), np.empty(len(point) + 1, np.int64)
    nominees = np.empty((len(levels), 2, buckets), np.int64)
    free = free[: _nominate(variables, point, values, g, nominees, free)]
    count, violation = _choose(variables, g, nominees, free, previous, kept, levels, chosen)
    return count, violation, len(free), _count_restless(variables, g, levels) - len(free)


def select(
    variables: Variables,
    point: Array,
    values: Array,
    previous: Array,
    fresh: int,
    kept: int,
    levels: Array,
) -> Selection:
    """About `fresh` violators, then up to `kept` free variables, those in `previous` first.

    `levels` has an entry for each group, and is brought up to date.
    """
    chosen, buckets = np.empty(fresh + kept + 8, np.int64), bucket_count(fresh, len(levels))
    count, *rest = _select(variables, point, values, previous, buckets, kept, levels, chosen)
    return chosen[:count], *rest  # type: ignore[return-value]


@jit
def find_slacks(
    variables: Variables, point: Array, values: Array, levels: Array, slack: Array
) -> None:
    """How far each variable's gradient is from making it move; at most zero if it would."""
    _, linear, lower, upper, group, beta = variables
    for v in range(len(beta)):
        excess = linear[v] - values[np.uint64(point[v])] - levels[np.uint64(group[v])]
        rise = -excess if beta[v] < upper[v] else np.inf
        slack[v] = min(rise, excess if beta[v] > lower[v] else np.inf)


@jit
def mark_contenders(
    variables: Variables, point: Array, values: Array, error: Array, marks: Array
) -> None:
    """Mark the points of variables that are free or may violate, if `values` is off by `error`."""
    _, linear, lower, upper, group, beta = variables
    for c in range(2):
        top, bottom = -np.inf, np.inf
        for v in range(len(beta)):
            g, doubt = linear[v] - values[point[v]], error[point[v]]
            top = max(top, g - doubt if (group[v] == c) & (beta[v] < upper[v]) else -np.inf)
            bottom = min(bottom, g + doubt if (group[v] == c) & (beta[v] > lower[v]) else np.inf)
        low, high = min(top, bottom), max(top, bottom)
        for v in range(len(beta)):
            if group[v] == c:
                g, doubt = linear[v] - values[point[v]], error[point[v]]
                may_rise = (beta[v] < upper[v]) & (not g + doubt < low)
                marks[point[v]] |= may_rise | ((beta[v] > lower[v]) & (not g - doubt > high))
