"""A fitted support vector machine."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from kerneltrick._core.gram.base import Terms
from kerneltrick._core.model.expansions import AnyKernel, expansion_for
from kerneltrick._core.model.expansions.base import Expansion
from kerneltrick._core.model.expansions.tiled import TiledExpansion
from kerneltrick._core.model.pairs import NO_ERRORS, class_pairs, pair_index, vote
from kerneltrick._core.model.probability import Calibration
from kerneltrick._core.runtime.arrays import Array, Matrix, offsets_of, ranges, row_count
from kerneltrick._core.runtime.threads import for_ranges

_ESTIMATED_ROWS, _ESTIMATED_CYCLES = 32, 5e5
"""Fewer rows or less work than this do not repay a float32 pass before the float64 one."""


@dataclass
class Machine:
    """Decision functions f_s(z) = Σ coef × k(vector, z) + intercept[s] on shared support vectors.

    There is one function for each pair of classes or each target. Rows are evaluated in blocks,
    so memory does not grow with their number.
    """

    kernel: AnyKernel
    vectors: Any
    """The support vectors, grouped by class; None if the kernel is precomputed."""
    support: Array
    """The training row of each."""
    class_sizes: Array
    """How many belong to each class; one count if there are no classes."""
    terms: Terms
    intercept: Array
    calibration: Calibration | None = None
    is_open: bool = False
    """Whether the number of features is unknown, as in LIBSVM's files. Absent ones are zero."""
    voting_order: Array | None = None
    """The classes in the order that settles ties, if that is not their own."""
    expander: Callable[..., Expansion] = field(default=expansion_for, repr=False, compare=False)
    _derived: dict[Any, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_derived": {}}  # It holds addresses of compiled code.

    def _kept(self, key: Any, make: Callable[[], Any]) -> Any:
        if key not in self._derived:
            self._derived[key] = make()
        return self._derived[key]

    def _prepared(self, threads: int) -> Expansion:
        parts = self.kernel, self.vectors, self.support, self.terms
        return self._kept("expansion", lambda: self.expander(*parts, threads))

    def through(self, expander: Callable[..., Expansion]) -> Machine:
        """The same machine, evaluated by another kind of expansion."""
        return self._kept(expander, lambda: replace(self, expander=expander))

    def reordered(self, order: Array) -> Machine:
        """The same decisions between the classes in `order`, numbered as they come there."""
        first, second = (order[side] for side in class_pairs(len(order)))
        pairs, sign = pair_index(first, second, len(self.class_sizes)), np.sign(second - first)
        kept = ranges(offsets_of(self.class_sizes)[order], self.class_sizes[order])
        old = self.calibration
        return Machine(
            self.kernel,
            None if self.vectors is None else self.vectors[kept],
            self.support[kept],
            self.class_sizes[order],
            Terms.of(self.terms.matrix(len(self.support))[pairs][:, kept] * sign[:, None]),
            sign * self.intercept[pairs],
            old and Calibration(old.slope[pairs], sign * old.offset[pairs], old.present[order]),
            self.is_open,
            expander=self.expander,
        )

    def _closed(self, Z: Matrix) -> tuple[Machine, Matrix]:
        """This machine and the rows, at one width."""
        own = self.support.max(initial=0) + 1 if self.vectors is None else self.vectors.shape[1]
        if Z.shape[1] < own and not sparse.issparse(Z):
            raise ValueError(f"X has {Z.shape[1]} features, but the model uses {own}.")
        width = max(own, Z.shape[1])

        def widened(X: Matrix) -> Matrix:
            is_short = X is not None and X.shape[1] < width
            return (
                sparse.csr_array((X.data, X.indices, X.indptr), (X.shape[0], width))
                if is_short
                else X
            )

        known, machine = self._derived.get("closed", (0, self))
        if known != width:
            machine = replace(self, vectors=widened(self.vectors), is_open=False)
            self._derived["closed"] = width, machine
        return machine, widened(Z)

    def _in_blocks(self, task: Callable[[int, int], None], count: int, threads: int) -> None:
        expansion = self._prepared(threads)
        cycles, rows = count * expansion.cycles_per_row, expansion.block_rows
        threads = threads if expansion.is_thread_safe else 1
        for_ranges(task, count, cycles, threads, min(64, rows), rows)

    def _sums(self, Z: Any, rows: slice | Array, threads: int) -> Array:
        sums = self._prepared(threads).sums(Z, rows)
        if not np.isfinite(sums).all():
            row = np.arange(row_count(Z))[rows][np.isfinite(sums).all(axis=0).argmin()]
            raise ValueError(
                f"Row {row} of X is one at which the kernel overflows float64 or is NaN."
            )
        return sums

    def decide(
        self, Z: Any, threads: int, finish: Callable[[Array], Array] = np.transpose, width: int = 0
    ) -> Array:
        """Decision values in float64, of shape (rows, functions).

        Or `finish(values)`, of shape (rows, `width`), for values of shape (functions, rows).
        """
        if self.is_open:
            machine, Z = self._closed(Z)
            return machine.decide(Z, threads, finish, width)
        out = np.empty((row_count(Z), width or len(self.intercept)))

        def block(start: int, stop: int) -> None:
            sums = self._sums(Z, slice(start, stop), threads)
            out[start:stop] = finish(sums + self.intercept[:, None])

        self._in_blocks(block, len(out), threads)
        return out

    def classify(self, Z: Any, threads: int) -> Array:
        """Each row's class, as float64 would vote; with one function, 0 where it is positive.

        Votes are first taken in float32, and again in float64 where its error could matter.
        """
        if (order := self.voting_order) is not None:
            return order[self._kept("voter", lambda: self.reordered(order)).classify(Z, threads)]
        if self.is_open:
            machine, Z = self._closed(Z)
            return machine.classify(Z, threads)
        expansion, classes = self._prepared(threads), max(2, len(self.class_sizes))
        winners = np.empty(row_count(Z), np.int64)
        doubtful = None

        def exactly(start: int, stop: int) -> None:
            rows = slice(start, stop) if doubtful is None else doubtful[start:stop]
            sums, part = self._sums(Z, rows, threads), np.empty(stop - start, np.int64)
            vote(sums, self.intercept, NO_ERRORS, classes, part)
            winners[rows] = part

        count = len(winners)
        is_large = count >= _ESTIMATED_ROWS and count * expansion.cycles_per_row > _ESTIMATED_CYCLES
        if is_large and isinstance(expansion, TiledExpansion) and expansion.prepare_estimates():

            def roughly(start: int, stop: int) -> None:
                sums, errors = expansion.estimates(Z, slice(start, stop))
                vote(sums, self.intercept, errors, classes, winners[start:stop])

            self._in_blocks(roughly, count, threads)
            doubtful = np.flatnonzero(winners < 0)
            count = len(doubtful)
        if count:
            self._in_blocks(exactly, count, threads)
        return winners
