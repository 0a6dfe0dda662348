"""The Gram matrix of sharded rows. Workers compute products, and this process small blocks."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import NoReturn, Self

import numpy as np

from kerneltrick._core.backends.dask.cluster import Reply
from kerneltrick._core.backends.dask.row_log import stacked
from kerneltrick._core.backends.dask.rows import ClusterRows
from kerneltrick._core.backends.dask.shards import Shards
from kerneltrick._core.backends.dask.worker import Recipe, is_plain
from kerneltrick._core.data.columns import ColumnStatistics
from kerneltrick._core.gram.base import FLOAT32, Gram
from kerneltrick._core.gram.factory import GramBuilder
from kerneltrick._core.gram.formula import FormulaGram
from kerneltrick._core.gram.function import AnyKernel, KernelFunction
from kerneltrick._core.gram.linear import far_centre
from kerneltrick._core.gram.rounding import ErrorBound
from kerneltrick._core.gram.rows import most_entries, rows_of, sum_depth
from kerneltrick._core.gram.tiles.tiled_rows import Reference, is_centred, points_of
from kerneltrick._core.runtime.arrays import Array, Matrix, distinct
from kerneltrick._core.runtime.lazy import cached
from kerneltrick._core.solver.methods.active import (
    Active,
    GradientReport,
    RemoteActiveSet,
    RemoteGram,
)
from kerneltrick.kernels import Kernel, Linear


def _largest_value(X: Matrix, recipe: Recipe) -> float:
    with np.errstate(all="ignore"):
        return recipe.gram(X, 1).largest_value()


def _norms(X: Matrix, recipe: Recipe) -> Array:
    assert isinstance(recipe.kernel, Kernel)
    assert recipe.kernel.metric is not None
    rows, power = rows_of(recipe.features(X)), recipe.kernel.metric.power
    return points_of(rows, power, recipe.dtype, recipe.reference.centre, 1).norms


def _depth(X: Matrix, recipe: Recipe) -> int:
    rows = rows_of(recipe.features(X))
    return most_entries(rows) if isinstance(recipe.kernel, Linear) else sum_depth(rows)


def _shift(X: Matrix, recipe: Recipe, origin: Array) -> Array:
    return recipe.features(X) @ origin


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

    def largest_value(self) -> float:
        return float(np.max(self.shards.each(_largest_value, self.recipe)))

    def _local(self, rows: Array, threads: int) -> Gram:
        X = self.shards.take(rows)
        self.shards.remember(rows, X)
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
        own_sources, own_targets = np.split(at, [len(sources)])
        self._local(rows, threads).block(own_sources, own_targets, out, slots, threads)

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
        assert isinstance(recipe.kernel, Kernel)
        FormulaGram.__init__(self, recipe.kernel, shards.by_row(_norms, recipe), recipe.is_sparse)
        self._mean = mean
        reference = recipe.reference._replace(largest_norm=self.largest_norm)
        ShardedGram.__init__(self, shards, dataclasses.replace(recipe, reference=reference))

    def as_float32(self) -> Self:
        return self if isinstance(self._kernel, Linear) else super().as_float32()

    def _in_float32(self) -> Iterator[Self]:
        needs_centre = is_centred(self._kernel, FLOAT32) and not self.recipe.is_sparse
        reference = Reference(centre=self._mean() if needs_centre else None)
        recipe = dataclasses.replace(self.recipe, dtype=FLOAT32, reference=reference)
        yield type(self)(self.shards, recipe, self._mean)

    def _depth(self) -> int:
        return max(self.shards.each(_depth, self.recipe))

    def _rounds_rows(self) -> bool:
        return super()._rounds_rows() or self.recipe.origin is not None


class ClusterBuilder(GramBuilder):
    def __init__(self, rows: ClusterRows) -> None:
        self._rows, self._shards = rows, rows.shards

    def _recipe(self, kernel: AnyKernel) -> Recipe:
        self._shards.forget()
        return dataclasses.replace(self._rows.recipe, kernel=kernel)

    def _statistics(self) -> ColumnStatistics:
        return self._rows.statistics(np.ones(self._rows.shape[0]))

    def _formula_gram(self, recipe: Recipe) -> Gram:
        return ShardedFormulaGram(self._shards, recipe, lambda: self._statistics().mean)

    def precomputed(self) -> NoReturn:
        raise ValueError("A cluster does not take kernel='precomputed'.")

    def called(self, function: KernelFunction) -> Gram:
        return ShardedGram(self._shards, self._recipe(function))

    def linear(self, may_centre: bool) -> Gram:
        recipe = self._recipe(Linear())
        if not may_centre:
            return self._formula_gram(recipe)
        mean, variance, *_ = self._statistics()
        origin = far_centre(mean, mean**2 + variance) if recipe.is_sparse else mean
        recipe = dataclasses.replace(recipe, origin=origin)
        gram = self._formula_gram(recipe)
        gram.centring_shift = self._shards.by_row(_shift, recipe, origin)
        return gram

    def formula(self, kernel: Kernel) -> Gram:
        return self._formula_gram(self._recipe(kernel))

    def composed(self, kernel: Kernel) -> Gram:
        return ShardedGram(self._shards, self._recipe(kernel))


class ShardedActiveSet(RemoteActiveSet):
    """Each shard keeps its own rows' gradients. β and the first sums are enough to restore them."""

    def __init__(self, gram: ShardedGram, active: Active) -> None:
        super().__init__(gram, active, 1)
        self._shards, self._recipe = gram.shards, gram.recipe
        self._generation = 0
        self._first_beta, self._first_sums = active.variables.beta.copy(), active.sums.copy()

    def _activate(self) -> None:
        shards, (variables, point, targets, _) = self._shards, self.active
        moves = self.active.moves(np.arange(len(point)), variables.beta - self._first_beta)
        sums = self._first_sums.copy()
        self._gram.add_product(*moves, targets, sums, 1)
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
        owned = self._shards.split(self.active.variables.rows[chosen])
        return {k: owned.get(k, chosen[:0]) for k in self._owned}

    def _call(
        self,
        method: str,
        chosen: Array,
        change: Array,
        more: Callable[[], dict[int, tuple[object, ...]]],
    ) -> list[Reply]:
        shards, beta, moved = self._shards, self.active.variables.beta, chosen[change != 0]
        sources, coef = self.active.moves(chosen, change)
        entries = shards.enter(sources)

        def attempt() -> list[Reply]:
            count = len(coef)
            if self._generation != shards.generation:
                self._activate()
                count = 0  # The new sums include this move.
            rest, calls = more(), {}
            for k, at in self._by_shard(moved).items():
                calls[k] = self._position[moved[at]], beta[moved[at]], *rest.get(k, ())
            return shards.call_with_sources(method, entries[:count], coef[:count], calls)

        return shards.surviving(attempt)

    def _report(
        self, chosen: Array, change: Array, buckets: int, biases: Array, asked: Array
    ) -> GradientReport:
        def questions() -> dict[int, tuple[object, ...]]:
            share, places = max(1, buckets // len(self._owned)) | 1, self._by_shard(asked)
            return {k: (self._position[asked[at]], share, biases) for k, at in places.items()}

        reports, needed, rows = zip(*self._call("report", chosen, change, questions), strict=True)
        owned, places = list(self._owned.values()), self._by_shard(asked).values()
        sent = np.concatenate([own[at] for own, at in zip(owned, needed, strict=True)])
        self._shards.remember(self.active.variables.rows[sent], stacked(*rows))
        candidates, free = [], []
        of_candidates, of_free, of_asked = [], [], np.empty(len(asked))  # The values of each.
        for own, at, part in zip(owned, places, reports, strict=True):
            candidates.append(np.where(part.candidates < 0, -1, own[part.candidates]))
            free.append(own[part.free])
            cuts = part.candidates.size, part.candidates.size + len(part.free)
            first, second, of_asked[at] = np.split(part.values, cuts)
            of_candidates.append(first.reshape(part.candidates.shape))
            of_free.append(second)
        return GradientReport(
            np.concatenate(candidates, axis=2),
            np.concatenate(free),
            np.concatenate([np.concatenate(of_candidates, axis=2).ravel(), *of_free, of_asked]),
            sum(part.n_moving for part in reports),
            max(part.magnitude for part in reports),
        )

    def _collect(self, chosen: Array, change: Array) -> Array:
        parts, sums = self._call("collect", chosen, change, dict), np.empty_like(self._first_sums)
        for points, part in zip(self._points.values(), parts, strict=True):
            sums[:, points] = part
        return sums
