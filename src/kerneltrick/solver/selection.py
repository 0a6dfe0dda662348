"""Choosing the next working set, and the variables that can be left out for a while."""

import numpy as np

from kerneltrick.runtime.arrays import Array
from kerneltrick.runtime.jit import helper, jit
from kerneltrick.runtime.vectors import fill
from kerneltrick.solver.optimality import middle
from kerneltrick.solver.problem import Variables


@helper
def _replace_least(keys: Array, members: Array, heap: int, key: float, member: int) -> None:
    at, size = 0, keys.shape[1]
    while 2 * at + 1 < size:
        child = 2 * at + 1
        child += child + 1 < size and keys[heap, child + 1] < keys[heap, child]
        if keys[heap, child] >= key:
            break
        keys[heap, at], members[heap, at] = keys[heap, child], members[heap, child]
        at = child
    keys[heap, at], members[heap, at] = key, member


@jit
def select(
    variables: Variables,
    point: Array,
    values: Array,
    previous: Array,
    fresh: int,
    kept: int,
    band: Array,
    groups: int,
) -> tuple[Array, float, float, float, int]:
    """The worst `fresh` violators, and up to `kept` free variables, in ascending order.

    Free variables of the `previous` set go first. Also return the violation, an estimate of each
    level, and how many variables lay outside `band`, which is then set to each group's (bottom,
    top).
    """
    _, linear, lower, upper, group, beta = variables
    n, size = len(beta), max(1, fresh // (2 * groups))
    keys, members = np.empty((4, size)), np.empty((4, size), np.int64)
    fill(keys, 0, -np.inf, keys.size)
    free, free_count, idle = np.empty(n + 1, np.int64), 0, 0
    for v in range(n):
        g, c = linear[v] - values[np.uint64(point[v])], np.uint64(group[v])
        rise = g if beta[v] < upper[v] else -np.inf
        fall = g if beta[v] > lower[v] else np.inf
        idle += (rise < band[c, 0]) & (fall > band[c, 1])
        free[np.uint64(free_count)] = v
        free_count += rise == fall
        heap = np.int64(2 * c)
        if rise > keys[np.uint64(heap), 0]:
            _replace_least(keys, members, heap, rise, v)
        if -fall > keys[np.uint64(heap + 1), 0]:
            _replace_least(keys, members, heap + 1, -fall, v)

    chosen, marks, count = np.empty(4 * size + kept, np.int64), np.empty(n, np.int8), 0
    fill(marks, 0, 0, n)
    for heap in range(4):
        extreme = -np.inf
        for k in range(size):
            extreme = max(extreme, keys[heap, k])
        band[heap // 2, 1 - heap % 2] = -extreme if heap % 2 else extreme
    for heap in range(4):
        bottom, top = band[heap // 2, 0], band[heap // 2, 1]
        for k in range(size):
            v = members[heap, k]
            if keys[heap, k] > (-top if heap % 2 else bottom) and not marks[v]:
                chosen[count], marks[v], count = v, 1, count + 1
    room = count + kept
    for candidates in (previous, free[:free_count]):
        for v in candidates:
            if count < room and not marks[v] and lower[v] < beta[v] < upper[v]:
                chosen[count], marks[v], count = v, 1, count + 1
    violation = max(band[0, 1] - band[0, 0], band[1, 1] - band[1, 0])
    levels = middle(band[0, 1], band[0, 0]), middle(band[1, 1], band[1, 0])
    return chosen[:count], violation, levels[0], levels[1], idle, free_count


@jit
def contenders(variables: Variables, point: Array, values: Array, error: Array, reach: float) -> Array:
    """Which variables are free or may violate the conditions, if `values` is off by `error`.

    `reach` widens the band from bottom to top on each side.
    """
    _, linear, lower, upper, group, beta = variables
    mask = np.empty(len(beta), np.bool_)
    for c in range(2):
        top, bottom = -np.inf, np.inf
        for v in range(len(beta)):
            g, doubt = linear[v] - values[point[v]], error[point[v]]
            top = max(top, g - doubt if (group[v] == c) & (beta[v] < upper[v]) else -np.inf)
            bottom = min(bottom, g + doubt if (group[v] == c) & (beta[v] > lower[v]) else np.inf)
        low, high = min(top, bottom) - reach, max(top, bottom) + reach
        for v in range(len(beta)):
            if group[v] == c:
                g, doubt = linear[v] - values[point[v]], error[point[v]]
                may_rise = (beta[v] < upper[v]) & (not g + doubt < low)
                mask[v] = may_rise | ((beta[v] > lower[v]) & (not g - doubt > high))
    return mask
