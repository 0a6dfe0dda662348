"""Kβ at every row of one problem, kept lazily and with a bound on its error.

A row is *awake* if its value follows every change of β. The others sleep in groups, each of which
remembers the coefficients that it last saw, and catches up once, on the net change.
"""

from __future__ import annotations

import copy
from typing import NamedTuple

import numpy as np

from kerneltrick.gram.base import Gram
from kerneltrick.runtime.arrays import Array


class _Sleepers(NamedTuple):
    points: Array
    coef: Array


class Gradient:
    """`values` is Kβ and `error` bounds its rounding error, by *point*: position in `rows`.

    Coefficients go by point too, so they add up the variables that share a row.
    """

    def __init__(self, rows: Array, exact: Gram, working: Gram, threads: int) -> None:
        self.rows, self.exact, self.threads = rows, exact, threads
        self.kernel_values = 0
        self.restart(working)

    def fork(self) -> Gradient:
        other = copy.copy(self)
        other.values, other.error = self.values.copy(), self.error.copy()
        other._sleeping, other.kernel_values = list(self._sleeping), 0
        return other

    def restart(self, working: Gram) -> None:
        """Forget all values, and work from now on with another matrix."""
        count = len(self.rows)
        self.working, self.values, self.error = working, np.zeros(count), np.zeros(count)
        self._sleeping = [_Sleepers(np.arange(count), np.zeros(count))]
        self._checked: tuple[Array, Array, Array] | None = None

    def error_of(self, gram: Gram, targets: Array, magnitude: Array, mass: float) -> Array:
        relative, absolute = gram.rounding_error(targets)
        return relative * magnitude + absolute * mass

    def _product(self, gram: Gram, change: Array, points: Array) -> tuple[Array, Array]:
        """K × change at some points, and its error."""
        moved, targets, out = np.flatnonzero(change), self.rows[points], np.zeros((2, len(points)))
        coef = change[moved]
        if not (len(moved) and len(targets)):
            return out[0], out[1]
        gram.add_product(self.rows[moved], coef, targets, out, self.threads)
        self.kernel_values += len(moved) * len(targets)
        return out[0], self.error_of(gram, targets, out[1], abs(coef).sum())

    def put_to_sleep(self, points: Array, coef: Array) -> None:
        if len(points):
            self._sleeping.append(_Sleepers(points, coef))

    def is_all_awake(self) -> bool:
        return not self._sleeping

    def asleep(self) -> Array:
        mask = np.zeros(len(self.rows), bool)
        for group in self._sleeping:
            mask[group.points] = True
        return mask

    def wake(self, coef: Array, wanted: Array | None = None) -> None:
        """Bring the `wanted` points, or all, up to the coefficients `coef`."""
        groups, self._sleeping = self._sleeping, []
        for points, then in groups:
            if wanted is not None:
                self.put_to_sleep(points[~wanted[points]], then)
                points = points[wanted[points]]
            if len(points):
                values, error = self._product(self.working, coef - then, points)
                self.values[points] += values
                self.error[points] += error

    def drift(self, coef: Array) -> Array:
        """A bound on how far each value has moved while it slept: ‖Φ(x)‖ ‖Δw‖.

        It is infinite where finding out would cost about as much as waking.
        """
        drift = np.zeros(len(self.rows))
        for points, then in self._sleeping:
            change = coef - then
            moved = np.flatnonzero(change)
            if not len(moved):
                continue
            is_small = abs(change).sum() < 0.25 * abs(coef).sum() and 3 * len(moved) < len(points)
            if is_small and self.working.is_positive_semidefinite:
                values, error = self._product(self.working, change, moved)
                squared = (change[moved] * values + abs(change[moved]) * error).sum()
                drift[points] = np.sqrt(max(squared, 0)) * self.exact.lengths(self.rows[points])
            else:
                drift[points] = np.inf
        return drift

    def check(self, coef: Array, points: Array) -> None:
        """Recompute some points, all awake, in float64."""
        known, errors = np.full(len(self.rows), np.nan), np.zeros(len(self.rows))
        if self._checked is not None:
            then, values, error = self._checked
            change = coef - then
            # Errors add up along a chain of increments, so only a modest one is taken.
            is_cheaper = np.count_nonzero(change) < 0.8 * np.count_nonzero(coef)
            if is_cheaper and abs(change).sum() < 0.25 * abs(coef).sum():
                again = points[~np.isnan(values[points])]
                increment, extra = self._product(self.exact, change, again)
                known[again], errors[again] = values[again] + increment, error[again] + extra
        new = points[np.isnan(known[points])]
        known[new], errors[new] = self._product(self.exact, coef, new)
        self.values[points], self.error[points] = known[points], errors[points]
        self._checked = coef, known, errors
