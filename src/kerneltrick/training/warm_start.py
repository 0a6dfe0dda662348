"""Carrying a solution over to the next fit."""

import math
from dataclasses import dataclass

import numpy as np

from kerneltrick.runtime.arrays import Array
from kerneltrick.training.layouts import Layout
from kerneltrick.training.samples import Samples


def _keys(layout: Layout, samples: Samples, variables: Array | slice) -> Array:
    """A number for each variable that survives changes of weights: its problem, row and sign."""
    row = samples.first_rows[layout.sample[variables]]
    place = layout.problem[variables] * len(samples.row_weight) + row
    return 2 * place + (layout.sign[variables] < 0)


@dataclass(frozen=True)
class Memory:
    """The non-zero β of a fit."""

    keys: Array
    beta: Array
    rows: int
    C: float
    was_held: Array
    """For each problem: whether its box, more than its curvature, was what held β back."""

    @classmethod
    def of(
        cls, beta: Array, was_held: Array, layout: Layout, samples: Samples, C: float
    ) -> "Memory":
        used = beta.nonzero()[0]
        rows = len(samples.row_weight)
        return cls(_keys(layout, samples, used), beta[used], rows, C, was_held)

    def start(self, layout: Layout, samples: Samples, C: float) -> Array | None:
        """β for a new fit of the same shape, not yet feasible. Where held, it grows with C."""
        if (self.rows, len(self.was_held)) != (len(samples.row_weight), len(layout.functions)):
            return None
        beta, keys = np.zeros(len(layout.sample)), _keys(layout, samples, slice(None))
        _, new, old = np.intersect1d(keys, self.keys, assume_unique=True, return_indices=True)
        beta[new] = self.beta[old]
        ratio = C / self.C
        return beta * np.where(self.was_held & (0 < ratio < math.inf), ratio, 1)[layout.problem]
