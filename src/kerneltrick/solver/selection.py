"""Choosing the next working set, and the variables that can be left out for a while."""

from typing import Any

import numpy as np

from kerneltrick.runtime.arrays import Array
from kerneltrick.runtime.jit import jit
from kerneltrick.runtime.simd import inlined, where
from kerneltrick.runtime.vectors import fill, strides
from kerneltrick.solver.optimality import middle
from kerneltrick.solver.problem import Variables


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


@jit
def _select(
    variables: Variables,
    point: Array,
    values: Array,
    previous: Array,
    fresh: int,
    kept: int,
    levels: Array,
    chosen: Array,
) -> tuple[int, float, int, int]:
    _, linear, lower, upper, group, beta = variables
    n, buckets = len(beta), max(1, fresh // (2 * len(levels))) | 1
    g, free, free_count = np.empty(n), np.empty(n + 1, np.int64), 0
    for v in range(n):
        g[v] = linear[v] - values[np.uint64(point[v])]
        free[np.uint64(free_count)] = v
        free_count += (lower[v] < beta[v]) & (beta[v] < upper[v])

    marks, count = np.empty(n, np.int8), 0
    fill(marks, 0, 0, n)
    keys, members = np.empty(2 * buckets), np.empty(2 * buckets, np.int64)
    violation, restless = 0.0, 0
    for c in range(len(levels)):
        fill(keys, 0, -np.inf, len(keys))
        for first in range(0, n, buckets):
            size = min(buckets, n - first)
            _enter(keys, members, buckets, g, lower, upper, group, beta, c, first, size)
        top = negative_bottom = -np.inf
        for k in range(buckets):
            top, negative_bottom = max(top, keys[k]), max(negative_bottom, keys[buckets + k])
        violation = max(violation, top + negative_bottom)
        for k in range(2 * buckets):
            if keys[k] > (-negative_bottom if k < buckets else -top) and not marks[members[k]]:
                chosen[count], marks[members[k]], count = members[k], 1, count + 1
        total, sharers = 0.0, 0
        for v in free[:free_count]:
            if group[v] == c:
                total, sharers = total + g[v], sharers + 1
        level = levels[c] = total / sharers if sharers else middle(top, -negative_bottom)
        for v in range(n):
            rises = (beta[v] < upper[v]) & (g[v] >= level)
            falls = (beta[v] > lower[v]) & (g[v] <= level)
            restless += (rises | falls) & (group[v] == c)
    room = count + kept
    for candidates in (previous, free[:free_count]):
        for v in candidates:
            if count < room and not marks[v] and lower[v] < beta[v] < upper[v]:
                chosen[count], marks[v], count = v, 1, count + 1
    return count, violation, free_count, restless - free_count


def select(
    variables: Variables,
    point: Array,
    values: Array,
    previous: Array,
    fresh: int,
    kept: int,
    levels: Array,
) -> tuple[Array, float, int, int]:
    """About `fresh` violators, then up to `kept` free variables, those in `previous` first.

    Variables are dealt into buckets, and each gives its worst in either direction. Also return the
    violation, how many variables are free, and how many others would move. `levels` has an entry
    for each group, and is brought up to date.
    """
    chosen = np.empty(fresh + kept + 8, np.int64)
    count, *rest = _select(variables, point, values, previous, fresh, kept, levels, chosen)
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
