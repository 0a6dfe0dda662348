"""The Gram matrix of sharded rows. Workers compute products, and this process small blocks."""

import dataclasses
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from kerneltrick._core.backends.dask.ledger import stacked
from kerneltrick._core.backends.dask.shards import Shards
from kerneltrick._core.backends.dask.worker import Recipe, is_plain
from kerneltrick._core.gram.base import FLOAT32
from kerneltrick._core.gram.formula import FormulaGram
from kerneltrick._core.gram.rounding import ErrorBound
from kerneltrick._core.gram.rows import most_entries, rows_of, sum_depth
from kerneltrick._core.gram.tiles.gram import Frame, is_centred, points_of
from kerneltrick._core.runtime.arrays import Array, Matrix
from kerneltrick._core.runtime.lazy import cached
from kerneltrick._core.solver.methods.active import Active, RemoteActiveSet, RemoteGram, Survey
from kerneltrick._core.solver.methods.working_sets import distinct
from kerneltrick.kernels import Linear


def _largest_value(X: Matrix, recipe: Recipe) -> float:
    with np.errstate(all="ignore"):
        return float(getattr(recipe.gram(X, 1), "largest_value", 0))


def _norms(X: Matrix, recipe: Recipe) -> Array:
    rows, power = rows_of(recipe.features(X)), recipe.kernel.metric.power
    return points_of(rows, power, recipe.dtype, recipe.frame.centre, 1).norms


def _depth(X: Matrix, recipe: Recipe) -> int:
    rows = rows_of(recipe.features(X))
    return most_entries(rows) if isinstance(recipe.kernel, Linear) else sum_depth(rows)


def _lengths(X: Matrix, recipe: Recipe) -> Array:
    return recipe.gram(X, 1).lengths(np.arange(X.shape[0]))


class ShardedGram(RemoteGram):
    """For any kernel, in float64."""

    def __init__(self, shards: Shards, recipe: Recipe) -> None:
        self.shards, self.recipe = shards, recipe
        with np.errstate(all="ignore"):
            sample = recipe.gram(shards.take(np.zeros(1, np.int64)), 1)
        self.cost, self.has_cheap_products = sample.cost, sample.has_cheap_products
        self._worst_so_far = ErrorBound()

    @cached
    def largest_value(self) -> float:
        return float(np.max(self.shards.each(_largest_value, self.recipe)))

    def _local(self, rows: Array, threads: int) -> Any:
        self.shards.remember(rows, X := self.shards.take(rows))
        gram = self.recipe.gram(X, threads)
        if not is_plain(self.recipe.kernel):
            self._worst_so_far = self._worst_so_far.or_worse(gram.rounding_error())
        return gram

    def rounding_error(self, targets: Array | None = None) -> ErrorBound:
        """The worst of all values so far: how each is computed depends on the rows around it."""
        shards = self.shards
        for bound in shards.surviving(lambda: shards.call_all("worst_error")):
            self._worst_so_far = self._worst_so_far.or_worse(bound)
        return self._worst_so_far

    @cached
    def _all_lengths(self) -> Array:
        return self.shards.by_row(_lengths, self.recipe)

    def lengths(self, rows: Array) -> Array:
        return self._all_lengths[rows]

    def block(self, sources: Array, targets: Array, out: Array, slots: Array, threads: int) -> None:
        rows, at = np.unique(np.concatenate([sources, targets]), return_inverse=True)
        self._local(rows, threads).block(*np.split(at, [len(sources)]), out, slots, threads)

    def square(self, rows: Array, out: Array, threads: int) -> None:
        self._local(rows, threads).square(np.arange(len(rows)), out, threads)

    def add_product(
        self, sources: Array, coef: Array, targets: Array, out: Array, threads: int
    ) -> None:
        shards, entries = self.shards, self.shards.enter(sources)

        def add() -> None:
            size, owned = shards.define(self.recipe), shards.split(targets)
            local = shards.local(targets).astype(np.int32)
            calls = {k: (size, local[at]) for k, at in owned.items()}
            sums = shards.call_with_sources("product", entries, coef, calls)
            for at, part in zip(owned.values(), sums, strict=True):
                out[:, at] += part

        if len(sources):
            shards.surviving(add)

    def active_set(self, active: Active) -> RemoteActiveSet:
        return ShardedActiveSet(self, active)


class ShardedFormulaGram(FormulaGram, ShardedGram):
    """For a kernel of one metric on the rows as they are. `mean()` is that of the features."""

    def __init__(self, shards: Shards, recipe: Recipe, mean: Callable[[], Array]) -> None:
        FormulaGram.__init__(self, recipe.kernel, shards.by_row(_norms, recipe), recipe.is_sparse)
        frame, self._mean = recipe.frame._replace(largest_norm=self.largest_norm), mean
        ShardedGram.__init__(self, shards, dataclasses.replace(recipe, frame=frame))

    def rough(self) -> Self:
        return self if isinstance(self._kernel, Linear) else super().rough()

    def _in_float32(self) -> Self:
        frame = Frame(
            self._mean() if is_centred(self._kernel, FLOAT32, self.recipe.is_sparse) else None
        )
        recipe = dataclasses.replace(self.recipe, dtype=FLOAT32, frame=frame)
        return type(self)(self.shards, recipe, self._mean)

    def _depth(self) -> int:
        return max(self.shards.each(_depth, self.recipe))

    def _rounds_rows(self) -> bool:
        return super()._rounds_rows() or self.recipe.origin is not None


class ShardedActiveSet(RemoteActiveSet):
    """Each shard keeps its own rows' gradients. β and the first sums are enough to restore them."""

    def __init__(self, gram: ShardedGram, active: Active) -> None:
        super().__init__(gram, active, 1)
        self._shards, self._recipe, self._generation = gram.shards, gram.recipe, 0
        self._first_beta, self._first_sums = active.variables.beta.copy(), active.sums.copy()

    def _activate(self) -> None:
        shards, (variables, point, targets, _) = self._shards, self._active
        moves = self._active.moves(np.arange(len(point)), variables.beta - self._first_beta)
        self._gram.add_product(*moves, targets, sums := self._first_sums.copy(), 1)
        self._owned, self._points = shards.split(variables.rows), {}
        self._position = np.empty(len(point), np.int64)
        size, parts = shards.define(self._recipe), {}
        for k, own in self._owned.items():
            points, own_point = distinct(point[own])
            self._points[k] = points
            self._position[own] = np.arange(len(own))
            part = Active(
                variables.at(own), own_point, shards.local(targets[points]), sums.take(points, 1)
            )
            parts[k] = size, part
        shards.call("activate", parts)
        self._generation = shards.generation

    def _by_shard(self, chosen: Array) -> dict[int, Array]:
        owned = self._shards.split(self._active.variables.rows[chosen])
        return {k: owned.get(k, chosen[:0]) for k in self._owned}

    def _call(
        self, method: str, chosen: Array, change: Array, more: Callable[[], dict[int, Any]]
    ) -> list[Any]:
        shards, beta, moved = self._shards, self._active.variables.beta, chosen[change != 0]
        sources, coef = self._active.moves(chosen, change)
        entries = shards.enter(sources)

        def attempt() -> list[Any]:
            count = len(coef)
            if self._generation != shards.generation:
                self._activate()
                count = 0  # The new sums include this move.
            rest, calls = more(), {}
            for k, at in self._by_shard(moved).items():
                calls[k] = self._position[moved[at]], beta[moved[at]], *rest.get(k, ())
            return shards.call_with_sources(method, entries[:count], coef[:count], calls)

        return shards.surviving(attempt)

    def _survey(
        self, chosen: Array, change: Array, buckets: int, levels: Array, asked: Array
    ) -> Survey:
        def questions() -> dict[int, Any]:
            share, places = max(1, buckets // len(self._owned)) | 1, self._by_shard(asked)
            return {k: (self._position[asked[at]], share, levels) for k, at in places.items()}

        surveys, needed, rows = zip(*self._call("survey", chosen, change, questions), strict=True)
        owned, places = list(self._owned.values()), self._by_shard(asked).values()
        sent = np.concatenate([own[at] for own, at in zip(owned, needed, strict=True)])
        self._shards.remember(self._active.variables.rows[sent], stacked(*rows))
        nominees, free, of_nominees, of_free, of_asked = [], [], [], [], np.empty(len(asked))
        for own, at, part in zip(owned, places, surveys, strict=True):
            nominees.append(np.where(part.nominees < 0, -1, own[part.nominees]))
            free.append(own[part.free])
            cuts = part.nominees.size, part.nominees.size + len(part.free)
            first, second, of_asked[at] = np.split(part.values, cuts)
            of_nominees.append(first.reshape(part.nominees.shape))
            of_free.append(second)
        return Survey(
            np.concatenate(nominees, axis=2),
            np.concatenate(free),
            np.concatenate([np.concatenate(of_nominees, axis=2).ravel(), *of_free, of_asked]),
            sum(part.restless for part in surveys),
            max(part.magnitude for part in surveys),
        )

    def _collect(self, chosen: Array, change: Array) -> Array:
        parts, sums = self._call("collect", chosen, change, dict), np.empty_like(self._first_sums)
        for points, part in zip(self._points.values(), parts, strict=True):
            sums[:, points] = part
        return sums
