"""A fitted support vector machine."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import TypeAlias, TypeVar, cast

import numpy as np
from scipy import sparse

from kerneltrick._core import policy
from kerneltrick._core.gram.base import Terms
from kerneltrick._core.gram.function import AnyKernel
from kerneltrick._core.model.expansions import expansion_for
from kerneltrick._core.model.expansions.base import Expansion
from kerneltrick._core.model.expansions.tiled import TiledExpansion
from kerneltrick._core.model.pairs import NO_ERRORS, class_pairs, pair_index, vote
from kerneltrick._core.model.probability import Calibration
from kerneltrick._core.runtime.arrays import Array, Data, Matrix, offsets_of, ranges, row_count
from kerneltrick._core.runtime.threads import for_ranges

Expander: TypeAlias = Callable[[AnyKernel, Data, Array, Terms, int], Expansion]
"""Takes a machine's kernel, vectors, support and terms, and a number of threads."""
Derived = TypeVar("Derived")


@dataclass
class Machine:
    """Decision functions f_s(z) = Σ coef × k(vector, z) + intercept[s] on shared support vectors.

    There is one function for each pair of classes or each target. Rows are evaluated in blocks,
    so memory does not grow with their number.
    """

    kernel: AnyKernel
    vectors: Data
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
    expander: Expander = field(default=expansion_for, repr=False, compare=False)
    _derived: dict[Hashable, object] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )
    _last_closed: tuple[int, Machine] | None = field(
        default=None, init=False, repr=False, compare=False
    )

    def _kept(self, key: Hashable, make: Callable[[], Derived]) -> Derived:
        if key not in self._derived:
            self._derived[key] = make()
        return cast(Derived, self._derived[key])

    def _prepared(self, threads: int) -> Expansion:
        def expand() -> Expansion:
            return self.expander(self.kernel, self.vectors, self.support, self.terms, threads)

        return self._kept("expansion", expand)

    def through(self, expander: Expander) -> Machine:
        """The same machine, evaluated by another kind of expansion."""
        return self._kept(expander, lambda: replace(self, expander=expander))

    def reordered(self, order: Array) -> Machine:
        """The same decisions between the classes in `order`, numbered as they come there."""
        first, second = (order[side] for side in class_pairs(len(order)))
        pairs = pair_index(first, second, len(self.class_sizes))
        sign = np.sign(second - first)
        kept = ranges(offsets_of(self.class_sizes)[order], self.class_sizes[order])
        calibration = None
        if (old := self.calibration) is not None:
            calibration = Calibration(
                old.slope[pairs], sign * old.offset[pairs], old.present[order]
            )
        return Machine(
            self.kernel,
            None if self.vectors is None else self.vectors[kept],
            self.support[kept],
            self.class_sizes[order],
            Terms.of(self.terms.matrix(len(self.support))[pairs][:, kept] * sign[:, None]),
            sign * self.intercept[pairs],
            calibration,
            self.is_open,
            expander=self.expander,
        )

    def _closed(self, Z: Matrix) -> tuple[Machine, Matrix]:
        """This machine and the rows, at one width."""
        own = self.support.max(initial=0) + 1 if self.vectors is None else self.vectors.shape[1]
        if Z.shape[1] < own and not sparse.issparse(Z):
            raise ValueError(f"X has {Z.shape[1]} features, but the model uses {own}.")
        width = max(own, Z.shape[1])

        def widened(X: Data) -> Data:
            if X is None or X.shape[1] == width:
                return X
            return sparse.csr_array((X.data, X.indices, X.indptr), (X.shape[0], width))

        last_width, machine = self._last_closed or (0, self)
        if last_width != width:
            machine = replace(self, vectors=widened(self.vectors), is_open=False)
            self._last_closed = width, machine
        return machine, widened(Z)

    def _in_blocks(self, task: Callable[[int, int], None], count: int, threads: int) -> None:
        expansion = self._prepared(threads)
        cycles, rows = count * expansion.cycles_per_row, expansion.block_rows
        threads = threads if expansion.is_thread_safe else 1
        for_ranges(task, count, cycles, threads, min(policy.PREDICTED_PANEL, rows), rows)

    def _sums(self, Z: Data, rows: slice | Array, threads: int) -> Array:
        sums = self._prepared(threads).sums(Z, rows)
        if not np.isfinite(sums).all():
            row = np.arange(row_count(Z))[rows][np.isfinite(sums).all(axis=0).argmin()]
            raise ValueError(
                f"Row {row} of X is one at which the kernel overflows float64 or is NaN."
            )
        return sums

    def decide(
        self, Z: Data, threads: int, finish: Callable[[Array], Array] = np.transpose, width: int = 0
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

    def classify(self, Z: Data, threads: int) -> Array:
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
        undecided: Array | None = None

        def in_float64(start: int, stop: int) -> None:
            rows = slice(start, stop) if undecided is None else undecided[start:stop]
            part = np.empty(stop - start, np.int64)
            vote(self._sums(Z, rows, threads), self.intercept, NO_ERRORS, classes, part)
            winners[rows] = part

        count = len(winners)
        is_large = policy.votes_in_float32(rows=count, cycles_per_row=expansion.cycles_per_row)
        if is_large and isinstance(expansion, TiledExpansion) and (rough := expansion.rough_sums):

            def in_float32(start: int, stop: int) -> None:
                sums, errors = rough.sums(Z, slice(start, stop))
                vote(sums, self.intercept, errors, classes, winners[start:stop])

            self._in_blocks(in_float32, count, threads)
            undecided = np.flatnonzero(winners < 0)
            count = len(undecided)
        if count:
            self._in_blocks(in_float64, count, threads)
        return winners
