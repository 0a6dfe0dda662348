"""Sequential minimal optimisation on one Gram block, with second-order choice of the pair.

SMO is Platt's ("Fast training of support vector machines using sequential minimal optimization",
1999). The pair is chosen as in Fan, Chen and Lin, "Working set selection using second order
information for training support vector machines" (2005): i is the top, and j gains most against it.

Each step is two vector passes. A pass finds the best variable by writing each one's index into
the last bits of its score, so that a plain maximum gives both.
"""

import numpy as np

from kerneltrick._core import policy
from kerneltrick._core.gram.tiles.lazy_block import LazyBlock, new_scratch, write_row
from kerneltrick._core.runtime.arrays import Array
from kerneltrick._core.runtime.jit import helper
from kerneltrick._core.runtime.simd import Variable, fma, inlined, steps
from kerneltrick._core.runtime.traced import Traced
from kerneltrick._core.runtime.vectors import fill, is_signalled, zeros_like
from kerneltrick._core.solver.optimality import extremes, group_count, middle
from kerneltrick._core.solver.problem import Variables

MOST_VARIABLES = 2**15
"""An index takes the last bits of a float32, which has no more to spare."""
_MOST_LANES = 16
"""Blocks are padded for no more."""
_LONGEST_STEP = 1e150
"""It keeps β and its square finite where there is neither curvature nor a bound."""
ALMOST = 1 - 1e-13
"""A step this near to a bound reaches it, so that rounding leaves no variable barely free."""
_FORBIDDEN = 1e30
"""Added to the scaled gradient of a variable that cannot move the way being chosen."""


def _pass_lanes(array: Traced) -> int:
    return min(_MOST_LANES, 2 * array.lanes)


def _tagged(bits: Traced, index: Traced) -> Traced:
    return (bits & -MOST_VARIABLES) | index


def _index_in(bits: Traced, size: Traced) -> Traced:
    # If the gradient has overflowed, the winner may carry no tag.
    return np.minimum((bits & (MOST_VARIABLES - 1)).widened(), size - 1)


@inlined
def _update_and_find_top(
    g: Traced,
    K: Traced,
    i_at: Traced,
    j_at: Traced,
    step: Traced,
    origin: Traced,
    penalty: Traced,
    penalty_at: Traced,
    size: Traced,
) -> int:
    """g -= step (K[i] - K[j]); return the variable with the largest g that can rise."""
    lanes = _pass_lanes(g)
    best = Variable(g.constant(-2 * _FORBIDDEN, lanes))
    index = Variable(best.value.lane_numbers())
    for at in steps(0, size, lanes):
        updated = fma(K.load(j_at + at, lanes) - K.load(i_at + at, lanes), step, g.load(at, lanes))
        g[at] = updated
        score = (updated - origin) - penalty.load(penalty_at + at, lanes)
        tagged = _tagged(score.reinterpreted(), index.value).reinterpreted()
        best.value = np.maximum(best.value, tagged)
        index.value += lanes
    return _index_in(best.value.largest().reinterpreted(), size)


@inlined
def _find_partner(
    g: Traced,
    K: Traced,
    i: Traced,
    i_at: Traced,
    half_diagonal: Traced,
    floor: Traced,
    penalty: Traced,
    penalty_at: Traced,
    size: Traced,
) -> tuple[int, float]:
    """The variable that can fall with most gain against `i`, and the violation that `i` sees."""
    lanes = _pass_lanes(g)
    top, half = g[i], half_diagonal[i]
    widest = Variable(g.constant(0, lanes))
    best = Variable(widest.value.reinterpreted().like(-(2 ** (widest.value.bits - 1))))
    index = Variable(widest.value.lane_numbers())
    for at in steps(0, size, lanes):
        slope = np.maximum((top - g.load(at, lanes)) - penalty.load(penalty_at + at, lanes), 0)
        curvature = np.maximum(
            (half_diagonal.load(at, lanes) + half) - K.load(i_at + at, lanes), floor
        )
        # A real's bits are nearly its logarithm, so this ranks slope² / curvature without dividing.
        score = slope.reinterpreted() - (curvature.reinterpreted() >> 1)
        best.value = np.maximum(best.value, _tagged(score, index.value))
        widest.value = np.maximum(widest.value, slope)
        index.value += lanes
    return _index_in(best.value.largest(), size), widest.value.largest()


@helper
def _set_penalty(penalty: Array, size: int, variables: Variables, v: int) -> None:
    at = 2 * size * variables.group[v] + v
    penalty[at] = 0.0 if variables.beta[v] < variables.upper[v] else _FORBIDDEN
    penalty[at + size] = 0.0 if variables.beta[v] > variables.lower[v] else _FORBIDDEN


@helper
def smo(
    K: Array,
    size: int,
    slots: Array,
    gradient: Array,
    variables: Variables,
    tol: float,
    limit: int,
    lazy: LazyBlock | None,
) -> int:
    """Move β and its gradient to a violation below `tol`; return the steps, at most `limit`.

    K is flat, and row `slots[v]` of `size` values is variable v's. One with a negative slot stays.
    If K is a `lazy` block's, rows are computed as they are needed.
    """
    _, _, lower, upper, group, beta = variables
    top, bottom = extremes(gradient, variables, 0)
    groups, second_top, second_bottom = group_count(variables), -np.inf, np.inf
    if groups == 2:
        second_top, second_bottom = extremes(gradient, variables, 1)
    violation = max(top - bottom, second_top - second_bottom)
    if not violation > tol:
        return 0
    # Each group's gradient is centred and scaled, exactly, to make the most of float32.
    centres = middle(top, bottom), middle(second_top, second_bottom)
    scale = 2.0 ** -np.floor(np.log2(violation))
    g, half_diagonal = zeros_like(K, size), zeros_like(K, size)
    penalty = zeros_like(K, 2 * 2 * size)  # By group, and then for rising and for falling.
    fill(penalty, 0, _FORBIDDEN, 2 * 2 * size)
    epsilon, least = np.finfo(K.dtype).eps, np.finfo(K.dtype).tiny
    for v in range(len(beta)):
        g[v] = (gradient[v] - centres[group[v]]) * scale
        if slots[v] >= 0:
            half_diagonal[v] = K[slots[v] * size + v] / 2
            _set_penalty(penalty, size, variables, v)

    if lazy is not None:
        is_ready, scratch = lazy.is_ready, new_scratch(lazy)
        write_row(lazy, 0, scratch)  # A pass that takes no step reads this row.
    i_at = j_at = taken = settled = 0
    c = int(violation > top - bottom)  # The worse group goes first.
    step = origin = other_origin = 0.0
    while settled < groups:
        at = 2 * size * c
        i = _update_and_find_top(g, K, i_at, j_at, step * scale, origin, penalty, at, size)
        if taken >= limit:
            break
        i_row = 0 if penalty[at + i] else slots[i]
        i_at = i_row * size
        if lazy is not None:  # noqa: SIM102  # Numba compiles this test away only if it is alone.
            if not is_signalled(is_ready, i_row):
                write_row(lazy, i_row, scratch)
        origin, step = np.float64(g[i]), 0.0
        floor = epsilon * abs(half_diagonal[i]) + least  # The least curvature: LIBSVM's τ.
        j, violation = _find_partner(g, K, i, i_at, half_diagonal, floor, penalty, at + size, size)
        j_at = i_at
        if penalty[at + i] != 0 or not violation > tol * scale or penalty[at + size + j] != 0:
            settled += 1
        else:
            curvature = 2 * max(
                np.float64(half_diagonal[i]) + half_diagonal[j] - K[i_at + j], floor
            )
            room_i, room_j = upper[i] - beta[i], beta[j] - lower[j]
            relaxation = 1.0
            if taken >= policy.PLAIN_STEPS:
                likeness = K[i_at + j] / (abs(half_diagonal[i] + half_diagonal[j]) + least)
                relaxation += policy.OVERSHOOT * min(1.0, max(0.0, likeness / policy.FULL_LIKENESS))
            step = min(
                relaxation * (origin - g[j]) / scale / curvature, room_i, room_j, _LONGEST_STEP
            )
            beta[i] = upper[i] if step >= room_i * ALMOST else beta[i] + step
            beta[j] = lower[j] if step >= room_j * ALMOST else beta[j] - step
            _set_penalty(penalty, size, variables, i)
            _set_penalty(penalty, size, variables, j)
            j_at = slots[j] * size
            if lazy is not None:  # noqa: SIM102
                if not is_signalled(is_ready, j):
                    write_row(lazy, j, scratch)
            taken += 1
            settled = 0
        if groups == 2:
            c = 1 - c
            origin, other_origin = other_origin, origin
    for v in range(len(beta)):
        gradient[v] = g[v] / scale + centres[group[v]]
    return taken
