"""Sequential minimal optimisation on one Gram block, with second-order choice of the pair.

Each step is two vector passes. A pass finds the best variable by writing each one's index into
the last bits of its score, so that a plain maximum gives both.
"""

from typing import Any

import numpy as np

from kerneltrick._core.gram.tiles.drivers import zeros_like
from kerneltrick._core.runtime.arrays import Array
from kerneltrick._core.runtime.jit import helper
from kerneltrick._core.runtime.simd import Variable, fma, inlined, steps
from kerneltrick._core.runtime.vectors import fill
from kerneltrick._core.solver.optimality import extremes, middle
from kerneltrick._core.solver.problem import Variables

MAX_BLOCK = 2**15
_RELAXATION = 1.3
"""Overshooting each pair's optimum takes about a fifth fewer steps."""
_BARRED = 1e30
"""Added to the scaled gradient of a variable that cannot move the way being chosen."""


def _pass_lanes(array: Any) -> int:
    return min(16, 2 * array.lanes)


def _tagged(bits: Any, index: Any) -> Any:
    return (bits & -MAX_BLOCK) | index


def _index_in(bits: Any, size: Any) -> Any:
    # If the gradient has overflowed, the winner may carry no tag.
    return np.minimum((bits & (MAX_BLOCK - 1)).widened(), size - 1)


@inlined
def _update_and_find_top(
    g: Any, K: Any, i_at: Any, j_at: Any, step: Any, origin: Any, bars: Any, bars_at: Any, size: Any
) -> int:
    """g -= step (K[i] - K[j]); return the variable with the largest g that can rise."""
    lanes = _pass_lanes(g)
    best = Variable(g.constant(-2 * _BARRED, lanes))
    index = Variable(best.value.lane_numbers())
    for at in steps(0, size, lanes):
        updated = fma(K.load(j_at + at, lanes) - K.load(i_at + at, lanes), step, g.load(at, lanes))
        g[at] = updated
        score = (updated - origin) - bars.load(bars_at + at, lanes)
        tagged = _tagged(score.reinterpreted(), index.value).reinterpreted()
        best.value = np.maximum(best.value, tagged)
        index.value += lanes
    return _index_in(best.value.largest().reinterpreted(), size)


@inlined
def _find_partner(
    g: Any, K: Any, i: Any, i_at: Any, halves: Any, floor: Any, bars: Any, bars_at: Any, size: Any
) -> tuple[int, float]:
    """The variable that can fall with most gain against `i`, and the violation that `i` sees."""
    lanes = _pass_lanes(g)
    top, half = g[i], halves[i]
    widest = Variable(g.constant(0, lanes))
    best = Variable(widest.value.reinterpreted().like(-(2 ** (8 * g.itemsize - 1))))
    index = Variable(widest.value.lane_numbers())
    for at in steps(0, size, lanes):
        slope = np.maximum((top - g.load(at, lanes)) - bars.load(bars_at + at, lanes), 0)
        curvature = np.maximum((halves.load(at, lanes) + half) - K.load(i_at + at, lanes), floor)
        # A real's bits are nearly its logarithm, so this ranks slope² / curvature without dividing.
        score = slope.reinterpreted() - (curvature.reinterpreted() >> 1)
        best.value = np.maximum(best.value, _tagged(score, index.value))
        widest.value = np.maximum(widest.value, slope)
        index.value += lanes
    return _index_in(best.value.largest(), size), widest.value.largest()


@helper
def _set_bars(bars: Array, size: int, variables: Variables, v: int) -> None:
    at = 2 * size * variables.group[v] + v
    bars[at] = 0.0 if variables.beta[v] < variables.upper[v] else _BARRED
    bars[at + size] = 0.0 if variables.beta[v] > variables.lower[v] else _BARRED


@helper
def smo(
    K: Array, size: int, slots: Array, gradient: Array, variables: Variables, tol: float, limit: int
) -> int:
    """Move β and its gradient to a violation below `tol`; return the steps, at most `limit`.

    K is flat, and row `slots[v]` of `size` values is variable v's. One with a negative slot stays.
    """
    _, _, lower, upper, group, beta = variables
    top, bottom = extremes(gradient, variables, 0)
    second_top, second_bottom = extremes(gradient, variables, 1)
    violation = max(top - bottom, second_top - second_bottom)
    if not violation > tol:
        return 0
    # Each group's gradient is centred and scaled, exactly, to make the most of float32.
    centres = middle(top, bottom), middle(second_top, second_bottom)
    scale = 2.0 ** -np.floor(np.log2(violation))
    g, halves, bars = zeros_like(K, size), zeros_like(K, size), zeros_like(K, 4 * size)
    fill(bars, 0, _BARRED, 4 * size)
    groups, epsilon, least = 1, np.finfo(K.dtype).eps, np.finfo(K.dtype).tiny
    for v in range(len(beta)):
        g[v] = (gradient[v] - centres[group[v]]) * scale
        groups = max(groups, group[v] + 1)
        if slots[v] >= 0:
            halves[v] = K[slots[v] * size + v] / 2
            _set_bars(bars, size, variables, v)

    i_at = j_at = taken = settled = 0
    c = int(violation > top - bottom)  # The worse group goes first.
    step = origin = other_origin = 0.0
    while settled < groups:
        at = 2 * size * c
        i = _update_and_find_top(g, K, i_at, j_at, step * scale, origin, bars, at, size)
        if taken >= limit:
            break
        i_at = 0 if bars[at + i] else slots[i] * size
        origin, step, floor = np.float64(g[i]), 0.0, epsilon * abs(halves[i]) + least
        j, violation = _find_partner(g, K, i, i_at, halves, floor, bars, at + size, size)
        j_at = i_at
        if bars[at + i] != 0 or not violation > tol * scale or bars[at + size + j] != 0:
            settled += 1
        else:
            curvature = 2 * max(np.float64(halves[i]) + halves[j] - K[i_at + j], floor)
            room_i, room_j = upper[i] - beta[i], beta[j] - lower[j]
            relaxation = 1.0 if taken < 16 else _RELAXATION
            step = min(relaxation * (origin - g[j]) / scale / curvature, room_i, room_j, 1e150)
            # A step that all but reaches a bound does reach it, so rounding leaves no crumbs.
            beta[i] = upper[i] if step >= room_i * (1 - 1e-13) else beta[i] + step
            beta[j] = lower[j] if step >= room_j * (1 - 1e-13) else beta[j] - step
            _set_bars(bars, size, variables, i)
            _set_bars(bars, size, variables, j)
            j_at, taken, settled = slots[j] * size, taken + 1, 0
        if groups == 2:
            c, origin, other_origin = 1 - c, other_origin, origin
    for v in range(len(beta)):
        gradient[v] = g[v] / scale + centres[group[v]]
    return taken
