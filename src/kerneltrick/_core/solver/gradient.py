"""The gradient g = p - Kβ of one problem, kept lazily and with a bound on its error.

Only Kβ is stored. It goes by row, where p goes by variable, and is the same for all on one row.

A row is *up to date* if its value follows every change of β. The others are *stale*, as shrunk rows
are in LIBSVM. They go stale in groups, each of which remembers the coefficients that it last saw,
so that one product on the net change brings it up to date.
"""

from __future__ import annotations

import copy
from typing import NamedTuple

import numpy as np

from kerneltrick._core import policy
from kerneltrick._core.gram.base import FLOAT32, Gram
from kerneltrick._core.gram.rounding import CHUNK_ERROR, FLOAT64_UNIT, SECOND_ORDER, UNDERFLOW
from kerneltrick._core.runtime.arrays import Array, nonzeros, spans
from kerneltrick._core.runtime.lazy import cached

_COEFFICIENT_ROUNDINGS = 2
"""A coefficient may be a sum or a difference, and the model may hold it rescaled."""


class _StaleGroup(NamedTuple):
    points: Array
    coef: Array


class _Checked(NamedTuple):
    """What float64 last gave: for each of some ascending points, a value, error and magnitude."""

    points: Array
    coef: Array
    sums: Array


class Gradient:
    """`values` is Kβ and `error` bounds its rounding error, by *point*: position in `rows`.

    Coefficients go by point too, so they add up the variables that share a row.
    """

    def __init__(self, rows: Array, exact: Gram, working: Gram, threads: int) -> None:
        self.rows, self.exact, self.threads = rows, exact, threads
        self.lengths = exact.lengths(rows)
        self.kernel_values = 0
        self._checked: _Checked | None = None
        self.restart(working)

    @property
    def is_in_float32(self) -> bool:
        return self.working.dtype == FLOAT32

    def fork(self, threads: int) -> Gradient:
        """A copy that shares only the matrices."""
        other = copy.copy(self)
        other.threads = threads
        other.values, other.error = self.values.copy(), self.error.copy()
        other._stale = list(self._stale)
        other.kernel_values = 0
        return other

    def restart(self, working: Gram) -> None:
        """Forget all values, and work from now on with another matrix."""
        count = len(self.rows)
        self.working, self.is_forgotten = working, False
        vars(self).pop("_float32_bound", None)
        self.values, self.error = np.zeros(count), np.zeros(count)
        self._stale = [_StaleGroup(np.arange(count), np.zeros(count))]

    @cached
    def _float32_bound(self) -> tuple[Array, Array]:
        """By point: a product's error for each unit of its magnitude, and of its mass."""
        relative, absolute = self.working.rounding_error(self.rows)
        return np.full(len(self.rows), relative + CHUNK_ERROR), absolute * self.lengths

    def forget(self) -> None:
        """Give up all values. Only `recompute`, at every point, may follow."""
        self._stale, self.is_forgotten = [], True

    def _error(self, gram: Gram, points: Array, magnitude: Array, mass: float, depth: int) -> Array:
        """Of a product whose terms each pass through at most `depth` float64 roundings.

        `mass` is Σ |coefficient| × length over its sources.
        """
        summing = SECOND_ORDER * depth * FLOAT64_UNIT
        if gram.dtype != FLOAT32:  # The worst bound of any row is small enough, and far quicker.
            return gram.rounding_error().of_sum(magnitude, mass, self.lengths[points], summing)
        relative, absolute = self._float32_bound
        return (relative[points] + summing) * magnitude + absolute[points] * mass + UNDERFLOW

    def _sums(self, gram: Gram, moved: Array, coef: Array, points: Array) -> Array:
        """Σ coef × K over the `moved` points, and its magnitude, at some points."""
        if gram.has_mirrored_products and min(len(moved), len(points)) >= policy.FEWEST_MIRRORED:
            is_target = np.isin(moved, points, kind="table")
            both = int(np.count_nonzero(is_target))
            if policy.mirrors_product(sources=len(moved), targets=len(points), both=both):
                return self._mirrored_sums(gram, moved, coef, points, is_target)
        return self._plain_sums(gram, moved, coef, points)

    def _plain_sums(self, gram: Gram, moved: Array, coef: Array, points: Array) -> Array:
        out = np.zeros((2, len(points)))
        if len(moved) and len(points):
            gram.add_product(self.rows[moved], coef, self.rows[points], out, self.threads)
            self.kernel_values += len(moved) * len(points)
        return out

    def _mirrored_sums(
        self, gram: Gram, moved: Array, coef: Array, points: Array, is_target: Array
    ) -> Array:
        """The values among the sources that are targets too are computed once, by symmetry."""
        both, out = moved[is_target], np.empty((2, len(self.rows)))
        own = self._plain_sums(gram, moved[~is_target], coef[~is_target], both)
        gram.add_own_product(self.rows[both], coef[is_target], own, self.threads)
        self.kernel_values += len(both) ** 2 // 2
        others = points[~np.isin(points, both, kind="table")]
        out[:, both], out[:, others] = own, self._plain_sums(gram, moved, coef, others)
        return out[:, points]

    def _product(self, gram: Gram, change: Array, points: Array) -> tuple[Array, ...]:
        """K × change at some points, its error and its magnitude."""
        moved = nonzeros(change)
        if not (len(moved) and len(points)):
            return tuple(np.zeros((3, len(points))))
        values, magnitude = self._sums(gram, moved, change[moved], points)
        mass = (abs(change[moved]) * self.lengths[moved]).sum()
        # In whatever order n terms are added, none passes through more than n roundings.
        error = self._error(gram, points, magnitude, mass, len(moved) + _COEFFICIENT_ROUNDINGS)
        return values, error, magnitude

    def _compensated_product(self, coef: Array, points: Array, terms: int) -> tuple[Array, ...]:
        """`_product` in float64, with an error that does not grow with the number of sources.

        It takes so many `terms` at a time, and adds the pieces by Knuth's two-sum, which recovers
        what each addition loses.
        """
        moved = nonzeros(coef)
        terms = min(len(moved), max(terms, 1 + len(moved) // policy.MOST_COMPENSATED_PIECES))
        total, lost, magnitude = np.zeros((3, len(points)))
        for span in spans(len(moved), terms):
            piece, size = self._sums(self.exact, moved[span], coef[moved[span]], points)
            before, total = total, total + piece
            taken = total - before
            lost += (before - (total - taken)) + (piece - taken)
            magnitude += size
        mass = (abs(coef) * self.lengths).sum()
        bound = self.exact.rounding_error(self.rows[points])
        summing = SECOND_ORDER * (terms + _COEFFICIENT_ROUNDINGS) * FLOAT64_UNIT
        error = bound.of_sum(magnitude, mass, self.lengths[points], summing)
        return total + lost, error + FLOAT64_UNIT * abs(total), magnitude

    def typical_error(self, coef: Array) -> float:
        """The median bound on Kβ from the working matrix, at a few points."""
        points = np.arange(0, len(coef), 1 + len(coef) // policy.ERROR_SAMPLE)
        return float(np.median(self._product(self.working, coef, points)[1]))

    def follow(self, points: Array, sums: Array, mass: float, terms: int) -> None:
        """Take over the values at some points, to which so many `terms` have been added."""
        values, magnitude = sums
        self.error[points] += self._error(self.working, points, magnitude, mass, terms + 1)
        self.error[points] += terms * FLOAT64_UNIT * abs(self.values[points])
        self.values[points] = values

    def mark_stale(self, points: Array, coef: Array) -> None:
        if len(points):
            self._stale.append(_StaleGroup(points, coef))

    def is_up_to_date(self) -> bool:
        return not self._stale

    def stale(self) -> Array:
        mask = np.zeros(len(self.rows), bool)
        for group in self._stale:
            mask[group.points] = True
        return mask

    def update(self, coef: Array, wanted: Array | None = None) -> None:
        """Bring the `wanted` points, or all, up to the coefficients `coef`."""
        groups, self._stale = self._stale, []
        for points, seen in groups:
            if wanted is not None:
                is_wanted = wanted[points]
                if not is_wanted.any():
                    self.mark_stale(points, seen)
                    continue
                self.mark_stale(points.compress(~is_wanted), seen)
                points = points.compress(is_wanted)
            if len(points):
                values, error, _ = self._product(self.working, coef - seen, points)
                values += self.values[points]
                self.values[points] = values
                self.error[points] += error + FLOAT64_UNIT * abs(values)

    def drift(self, coef: Array) -> Array:
        """A bound on how far each value has moved since it went stale: ‖Φ(x)‖ ‖Δw‖.

        It is infinite where finding out would cost about as much as updating.
        """
        drift, size = np.zeros(len(self.rows)), abs(coef).sum()
        for points, seen in self._stale:
            change = coef - seen
            moved = nonzeros(change)
            if not len(moved):
                continue
            is_small = abs(change[moved]).sum() < policy.SMALL_CHANGE * size
            is_cheap = policy.DRIFT_SAVING * len(moved) < len(points)
            if is_small and is_cheap and self.working.is_positive_semidefinite:
                values, error, _ = self._product(self.working, change, moved)
                squared = (change[moved] * values + abs(change[moved]) * error).sum()
                drift[points] = SECOND_ORDER * np.sqrt(max(squared, 0)) * self.lengths[points]
            else:
                drift[points] = np.inf
        return drift

    def _exact_product(self, coef: Array, points: Array) -> Array:
        """`_product` in float64. Where few coefficients have changed, it corrects the last one."""
        last = self._checked
        few = policy.RECHECKED_SHARE * np.count_nonzero(coef)
        if last is None or not len(last.points) or np.count_nonzero(coef != last.coef) >= few:
            return np.array(self._product(self.exact, coef, points))
        at = last.points.searchsorted(points).clip(max=len(last.points) - 1)
        is_known, sums = last.points[at] == points, np.empty((3, len(points)))
        known = last.sums[:, at[is_known]]
        known += self._product(self.exact, coef - last.coef, points[is_known])
        known[1] += FLOAT64_UNIT * abs(known[0])
        sums[:, is_known] = known
        sums[:, ~is_known] = self._product(self.exact, coef, points[~is_known])
        return sums

    def recompute(self, coef: Array, points: Array, terms_per_piece: int | None = None) -> float:
        """Recompute some ascending points, up to date, in float64. Return the largest magnitude.

        Given `terms_per_piece`, sums are taken so many terms at a time, for a smaller bound.
        """
        if terms_per_piece is None:
            sums = self._exact_product(coef, points)
        else:
            sums = np.array(self._compensated_product(coef, points, terms_per_piece))
        self._checked = _Checked(points, coef, sums)
        self.values[points], self.error[points], magnitude = sums
        self.is_forgotten = False
        return float(magnitude.max(initial=0))
