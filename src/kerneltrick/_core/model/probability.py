"""Class probabilities from pairwise decision values."""

import math
from dataclasses import dataclass

import numpy as np

from kerneltrick._core.model.pairs import class_pairs
from kerneltrick._core.runtime.arrays import Array, read_only
from kerneltrick._core.runtime.jit import helper, jit
from kerneltrick._core.runtime.vectors import dot

LEAST_PROBABILITY = 1e-7
FLATTEST_SLOPE = -1e-6
"""For when held-out values say nothing, or the wrong thing: it still ranks as f does."""
_RESIDUAL, _MOST_SWEEPS = 1e-16, 4


@dataclass(frozen=True)
class Calibration:
    """P(first class of a pair | f) = 1 / (1 + exp(slope × f + offset)), with slope < 0."""

    slope: Array
    offset: Array
    present: Array
    """Which classes had weight in training. The others have probability zero."""

    def without_absences(self) -> "Calibration":
        """The same, with sigmoids in place of `present`: an absent class surely loses its pairs."""
        first, second = (self.present[side] for side in class_pairs(len(self.present)))
        certainty = math.log(LEAST_PROBABILITY) * (first.astype(float) - second)
        offset = np.where(first & second, self.offset, certainty)
        return Calibration(self.slope * (first & second), offset, np.ones_like(self.present))

    def probabilities(self, values: Array) -> Array:
        """Shape (rows, classes), from decision values of shape (pairs, rows)."""
        out = np.zeros((values.shape[1], len(self.present)))
        slope, offset = read_only(self.slope), read_only(self.offset)
        _couple(np.ascontiguousarray(values), slope, offset, self.present.nonzero()[0], out)
        return out


@helper
def _solve_for_ones(Q: Array, x: Array, work: Array) -> None:
    """Q x = 1 for a positive definite Q, by conjugate gradients scaled by its diagonal.

    That takes a few dozen passes over Q, where a factorisation takes one for each class.
    """
    size, residual, direction, image = len(x), work[0], work[1], work[2]
    progress = 0.0
    for i in range(size):
        x[i], residual[i], direction[i] = 0, 1, 1 / Q[i, i]
        progress += direction[i]
    goal = progress * _RESIDUAL**2
    for _ in range(_MOST_SWEEPS * size):
        for i in range(size):
            image[i] = dot(Q, i * size, direction, 0, size)
        step, before, progress = progress / dot(direction, 0, image, 0, size), progress, 0.0
        for i in range(size):
            x[i] += step * direction[i]
            residual[i] -= step * image[i]
            progress += residual[i] ** 2 / Q[i, i]
        if not progress > goal:
            break
        for i in range(size):
            direction[i] = residual[i] / Q[i, i] + progress / before * direction[i]


@jit
def _couple(values: Array, slope: Array, offset: Array, present: Array, out: Array) -> None:
    """From each pair's probability r_ij, minimise Σ (r_ji p_i - r_ij p_j)² = pᵀQp, with Σp = 1.

    It is the second method of Wu, Lin and Weng, "Probability estimates for multi-class
    classification by pairwise coupling" (2004).
    """
    classes, size = out.shape[1], len(present)
    Q, shares, work = np.empty((size, size)), np.empty(size), np.empty((3, size))
    wins = 0.5
    for row in range(len(out)):
        # Adding 1 throughout changes only the scale of the solution, and makes it unique.
        for i in range(size):
            Q[i, i] = 1
        for i in range(size):
            before = present[i] * (2 * classes - present[i] - 3) // 2 - 1  # As in `pair_index`.
            for j in range(i + 1, size):
                pair = before + present[j]
                wins = 1 / (1 + np.exp(values[pair, row] * slope[pair] + offset[pair]))
                wins = min(max(wins, LEAST_PROBABILITY), 1 - LEAST_PROBABILITY)
                Q[i, j] = Q[j, i] = 1 - wins * (1 - wins)
                Q[i, i] += (1 - wins) ** 2
                Q[j, j] += wins**2
        if size == 2:
            shares[0], shares[1] = wins, 1 - wins
        else:
            _solve_for_ones(Q, shares, work)
        total = 0.0
        for i in range(size):
            shares[i] = max(shares[i], 1e-300)
            total += shares[i]
        for i in range(size):
            out[row, present[i]] = shares[i] / total
