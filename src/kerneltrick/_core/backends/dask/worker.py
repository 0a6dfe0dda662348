"""What one worker holds of a large problem: some rows, their Gram matrix, and their gradients."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from kerneltrick._core.backends.dask.ledger import Ledger, stacked
from kerneltrick._core.gram.base import FLOAT64
from kerneltrick._core.gram.composed import gram_of
from kerneltrick._core.gram.function import FunctionGram
from kerneltrick._core.gram.linear import LinearGram, moved_by
from kerneltrick._core.gram.rounding import ErrorBound
from kerneltrick._core.gram.rows import narrowed
from kerneltrick._core.gram.tiles.gram import Frame, TiledGram
from kerneltrick._core.runtime.arrays import Array, Matrix, spans
from kerneltrick._core.solver.methods.active import Active, Survey
from kerneltrick._core.solver.methods.selection import nominate
from kerneltrick.kernels import Kernel, Linear
from kerneltrick.kernels._metrics import dense

_JOINED_ROWS = 2**15


def is_plain(kernel: Any) -> bool:
    return isinstance(kernel, Kernel) and kernel.is_plain


@dataclass(frozen=True)
class Recipe:
    """How any of the rows become part of one Gram matrix, on any machine."""

    columns: Array | None
    is_sparse: bool
    kernel: Any = None
    origin: Array | None = None
    dtype: np.dtype[Any] = FLOAT64
    frame: Frame = Frame()  # noqa: RUF009

    def features(self, X: Matrix) -> Matrix:
        X = X if self.columns is None else narrowed(X, self.columns)
        X = sparse.csr_array(X) if self.is_sparse else dense(X)
        return X if self.origin is None else moved_by(X, self.origin)

    def gram(self, X: Matrix, threads: int) -> Any:
        if isinstance(self.kernel, Linear):
            return LinearGram(self.features(X), threads)
        if is_plain(self.kernel):
            return TiledGram(self.kernel, self.features(X), threads, self.dtype, self.frame)
        if isinstance(self.kernel, Kernel):
            return gram_of(self.kernel, X, threads)
        return FunctionGram(self.kernel, X)


class Sources(NamedTuple):
    """Of a product."""

    new_rows: Matrix
    """To add to the ledger first, or None."""
    entries: Array
    coef: Array


class Shard:
    """Rows go by their positions here, and a Gram matrix by the item size of its `Recipe`."""

    def __init__(self, threads: int, cuts: list[slice], *parts: Matrix) -> None:
        self._threads = threads
        self._X = stacked(*(part[cut] for part, cut in zip(parts, cuts, strict=True)))
        self._recipes: dict[int, Recipe] = {}
        self._grams: dict[int, Any] = {}
        self._ledger, self._worst_error = Ledger(), ErrorBound()

    def apply(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return function(self._X, *arguments)

    def take(self, rows: Array) -> Matrix:
        return self._X[rows]

    def define(self, recipe: Recipe) -> None:
        self._recipes[recipe.dtype.itemsize] = recipe
        self._grams.pop(recipe.dtype.itemsize, None)

    def forget(self) -> None:
        self._ledger, self._worst_error = Ledger(), ErrorBound()

    def worst_error(self) -> ErrorBound:
        """Of the values of a kernel that is not plain."""
        return self._worst_error

    def _add_product(self, size: int, sources: Sources, targets: Array, out: Array) -> None:
        if sources.new_rows is not None:
            self._ledger.append(sources.new_rows)
        for span in spans(len(sources.coef), _JOINED_ROWS):
            self._add(size, self._ledger[sources.entries[span]], sources.coef[span], targets, out)

    def _add(self, size: int, S: Matrix, coef: Array, targets: Array, out: Array) -> None:
        recipe = self._recipes[size]
        if is_plain(recipe.kernel):
            if size not in self._grams:
                self._grams[size] = recipe.gram(self._X, self._threads)
            self._grams[size].add_guests(recipe.features(S), coef, targets, out, self._threads)
            return
        # Such a kernel's view depends on the rows that it is given, so it is given both sides.
        for span in spans(len(targets), _JOINED_ROWS):
            gram = recipe.gram(X := stacked(S, self._X[targets[span]]), self._threads)
            sources, own = np.split(np.arange(X.shape[0]), [len(coef)])
            gram.add_product(sources, coef, own, sums := np.zeros((2, len(own))), self._threads)
            out[:, span] += sums
            self._worst_error = self._worst_error.or_worse(gram.rounding_error())

    def product(self, sources: Sources, size: int, targets: Array) -> Array:
        out = np.zeros((2, len(targets)))
        self._add_product(size, sources, targets.astype(np.int64), out)
        return out

    def activate(self, size: int, active: Active) -> None:
        self._size, self._active = size, active

    def collect(self, sources: Sources, moved: Array, beta: Array) -> Array:
        self._active.variables.beta[moved] = beta
        self._add_product(self._size, sources, self._active.targets, self._active.sums)
        return self._active.sums

    def survey(
        self, sources: Sources, moved: Array, beta: Array, asked: Array, buckets: int, levels: Array
    ) -> tuple[Survey, Array, Matrix]:
        """Also the variables, and their rows, that the next working set will need."""
        self.collect(sources, moved, beta)
        variables, point, targets, sums = self._active
        nominees = np.empty((len(levels), 2, buckets), np.int64)
        free = np.empty(len(point) + 1, np.int64)
        count, restless = nominate(variables, point, sums[0], levels, nominees, free)
        values = sums[0, point[np.concatenate([nominees.ravel(), free[:count], asked])]]
        magnitude = sums[1, point[moved]].max(initial=0)
        survey = Survey(nominees, free[:count].astype(np.int32), values, restless, magnitude)
        needed = np.concatenate([nominees[nominees >= 0], asked])
        needed = needed[variables.beta[needed] == 0]  # The others are in the ledger.
        return survey, needed, self._X[targets[point[needed]]]
