"""What one worker holds of a large problem: some rows, their Gram matrix, and their gradients."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from kerneltrick._core.backends.base import Result
from kerneltrick._core.backends.dask.row_log import RowLog, stacked
from kerneltrick._core.gram.base import FLOAT64, Gram, PartialGram, Precision
from kerneltrick._core.gram.factory import HostBuilder, gram_of
from kerneltrick._core.gram.function import AnyKernel
from kerneltrick._core.gram.linear import moved_by
from kerneltrick._core.gram.rounding import ErrorBound
from kerneltrick._core.gram.rows import narrowed
from kerneltrick._core.gram.tiles.tiled_rows import Reference
from kerneltrick._core.runtime.arrays import Array, Matrix, spans
from kerneltrick._core.solver.methods.active import Active, GradientReport
from kerneltrick._core.solver.methods.selection import find_candidates
from kerneltrick.kernels import Kernel
from kerneltrick.kernels._metrics import dense

_JOINED_ROWS = 2**15
"""Sources and targets that are copied side by side at a time."""


def is_plain(kernel: AnyKernel | None) -> bool:
    return isinstance(kernel, Kernel) and kernel.is_plain


@dataclass(frozen=True)
class Recipe:
    """How any of the rows become part of one Gram matrix, on any machine."""

    columns: Array | None
    is_sparse: bool
    kernel: AnyKernel | None = None
    origin: Array | None = None
    dtype: Precision = FLOAT64
    reference: Reference = Reference()  # noqa: RUF009

    def features(self, X: Matrix) -> Matrix:
        X = X if self.columns is None else narrowed(X, self.columns)
        X = sparse.csr_array(X) if self.is_sparse else dense(X)
        return X if self.origin is None else moved_by(X, self.origin)

    def gram(self, X: Matrix, threads: int) -> Gram:
        assert self.kernel is not None
        builder = HostBuilder(
            rows=lambda: X,
            features=lambda: self.features(X),
            threads=threads,
            dtype=self.dtype,
            reference=self.reference,
        )
        return gram_of(self.kernel, builder)


class Sources(NamedTuple):
    """Of a product."""

    new_rows: Matrix | None
    """To add to the log first, or None."""
    entries: Array
    coef: Array


class Shard:
    """Rows go by their positions here, and a Gram matrix by the item size of its `Recipe`."""

    def __init__(self, threads: int, cuts: list[slice], *parts: Matrix) -> None:
        self._threads = threads
        self._X = stacked(*(part[cut] for part, cut in zip(parts, cuts, strict=True)))
        self._recipes: dict[int, Recipe] = {}
        self._grams: dict[int, PartialGram] = {}
        self._log, self._worst_error = RowLog(), ErrorBound()

    def apply(self, function: Callable[..., Result], *arguments: object) -> Result:
        return function(self._X, *arguments)

    def take(self, rows: Array) -> Matrix:
        return self._X[rows]

    def define(self, recipe: Recipe) -> None:
        self._recipes[recipe.dtype.itemsize] = recipe
        self._grams.pop(recipe.dtype.itemsize, None)

    def forget(self) -> None:
        self._log, self._worst_error = RowLog(), ErrorBound()

    def worst_error(self) -> ErrorBound:
        """Of the values of a kernel that is not plain."""
        return self._worst_error

    def _add_product(self, size: int, sources: Sources, targets: Array, out: Array) -> None:
        if sources.new_rows is not None:
            self._log.append(sources.new_rows)
        for span in spans(len(sources.coef), _JOINED_ROWS):
            self._add(size, self._log[sources.entries[span]], sources.coef[span], targets, out)

    def _add(self, size: int, S: Matrix, coef: Array, targets: Array, out: Array) -> None:
        recipe = self._recipes[size]
        if is_plain(recipe.kernel):
            if size not in self._grams:
                own_gram = recipe.gram(self._X, self._threads)
                assert isinstance(own_gram, PartialGram)
                self._grams[size] = own_gram
            self._grams[size].add_product_from(
                recipe.features(S), coef, targets, out, self._threads
            )
            return
        # Such a kernel's view depends on the rows that it is given, so it is given both sides.
        for span in spans(len(targets), _JOINED_ROWS):
            X = stacked(S, self._X[targets[span]])
            gram = recipe.gram(X, self._threads)
            sources, own = np.split(np.arange(X.shape[0]), [len(coef)])
            sums = np.zeros((2, len(own)))
            gram.add_product(sources, coef, own, sums, self._threads)
            out[:, span] += sums
            self._worst_error = self._worst_error.or_worse(gram.rounding_error())

    def product(self, sources: Sources, size: int, targets: Array) -> Array:
        out = np.zeros((2, len(targets)))
        self._add_product(size, sources, targets.astype(np.int64), out)
        return out

    def activate(self, size: int, active: Active) -> None:
        self._size, self.active = size, active

    def collect(self, sources: Sources, moved: Array, beta: Array) -> Array:
        self.active.variables.beta[moved] = beta
        self._add_product(self._size, sources, self.active.targets, self.active.sums)
        return self.active.sums

    def report(
        self, sources: Sources, moved: Array, beta: Array, asked: Array, buckets: int, biases: Array
    ) -> tuple[GradientReport, Array, Matrix]:
        """Also the variables, and their rows, that the next working set will need."""
        self.collect(sources, moved, beta)
        variables, point, targets, sums = self.active
        candidates = np.empty((len(biases), 2, buckets), np.int64)
        free = np.empty(len(point) + 1, np.int64)
        count, n_moving = find_candidates(variables, point, sums[0], biases, candidates, free)
        values = sums[0, point[np.concatenate([candidates.ravel(), free[:count], asked])]]
        magnitude = sums[1, point[moved]].max(initial=0)
        report = GradientReport(
            candidates, free[:count].astype(np.int32), values, n_moving, magnitude
        )
        needed = np.concatenate([candidates[candidates >= 0], asked])
        needed = needed[variables.beta[needed] == 0]  # The others are in the log.
        return report, needed, self._X[targets[point[needed]]]
