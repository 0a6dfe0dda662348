"""Class probabilities from pairwise decision values."""

import math
from dataclasses import dataclass

import numpy as np

from kerneltrick.model.pairs import class_pairs
from kerneltrick.runtime.arrays import Array

LEAST_PROBABILITY = 1e-7
FLATTEST_SLOPE = -1e-6
"""For when held-out values say nothing, or the wrong thing: it still ranks as f does."""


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
        """Shape (rows, classes), from decision values of shape (pairs, rows).

        Pairs are coupled by the second method of Wu, Lin and Weng (2004), solved directly:
        minimise Σ (r_ji p_i - r_ij p_j)² over p that sums to one.
        """
        first, second = class_pairs(len(self.present))
        used = self.present[first] & self.present[second]
        exponent = values[used].T * self.slope[used] + self.offset[used]
        wins = (1 / (1 + np.exp(np.minimum(exponent, 50)))).clip(
            LEAST_PROBABILITY, 1 - LEAST_PROBABILITY
        )
        rows, classes = len(wins), int(self.present.sum())
        if classes == 2:
            shares = np.hstack([wins, 1 - wins])
        else:
            first, second = class_pairs(classes)
            r = np.zeros((rows, classes, classes))
            r[:, first, second], r[:, second, first] = wins, 1 - wins
            # Adding 1 throughout changes only the scale of the solution, and makes it unique.
            Q = 1 - r * r.transpose(0, 2, 1)
            Q.reshape(rows, -1)[:, :: classes + 1] += np.einsum("nji,nji->ni", r, r)
            shares = np.linalg.solve(Q, np.ones((classes, 1)))[:, :, 0].clip(1e-300)
        probabilities = np.zeros((rows, len(self.present)))
        probabilities[:, self.present] = shares / shares.sum(axis=1, keepdims=True)
        return probabilities
