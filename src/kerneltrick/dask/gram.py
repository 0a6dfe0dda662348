"""The Gram matrix of sharded rows. Workers compute products, and this process small blocks."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from kerneltrick.dask.shard import Recipe, stacked
from kerneltrick.dask.shards import Shards
from kerneltrick.gram.base import FLOAT32
from kerneltrick.gram.formula import FormulaGram
from kerneltrick.gram.rows import most_entries, rows_of
from kerneltrick.gram.tiled import Frame, is_centred, points_of
from kerneltrick.kernels import Linear
from kerneltrick.runtime.arrays import Array, Matrix, spans
from kerneltrick.solver.active import Active, RemoteActiveSet, RemoteGram, Survey
from kerneltrick.solver.shrinking import distinct

_SENT_SOURCES = 2**14
"""Rows sent at a time, which bounds the memory that they take on their way."""


def _largest_value(X: Matrix, recipe: Recipe) -> float:
    with np.errstate(all="ignore"):
        return float(getattr(recipe.gram(X, 1), "largest_value", 0))


def _norms(X: Matrix, recipe: Recipe) -> Array:
    rows, power = rows_of(recipe.features(X)), recipe.kernel.metric.power
    return points_of(rows, power, recipe.dtype, recipe.frame.centre, 1).norms


def _most_entries(X: Matrix, recipe: Recipe) -> int:
    return most_entries(rows_of(recipe.features(X)))


class ShardedGram(RemoteGram):
    """For any kernel, in float64."""

    def __init__(self, shards: Shards, recipe: Recipe) -> None:
        self.shards, self.recipe = shards, recipe
        with np.errstate(all="ignore"):
            sample = recipe.gram(shards.take(np.zeros(1, np.int64)), 1)
        self.cost, self.has_cheap_products = sample.cost, sample.has_cheap_products

    @functools.cached_property
    def largest_value(self) -> float:
        return float(np.max(self.shards.each(_largest_value, self.recipe)))

    def _local(self, rows: Array, threads: int) -> Any:
        self.shards.remember(rows, X := self.shards.take(rows))
        return self.recipe.gram(X, threads)

    def block(self, sources: Array, targets: Array, out: Array, slots: Array, threads: int) -> None:
        rows, at = np.unique(np.concatenate([sources, targets]), return_inverse=True)
        self._local(rows, threads).block(*np.split(at, [len(sources)]), out, slots, threads)

    def square(self, rows: Array, out: Array, threads: int) -> None:
        self._local(rows, threads).square(np.arange(len(rows)), out, threads)

    def add_product(
        self, sources: Array, coef: Array, targets: Array, out: Array, threads: int
    ) -> None:
        shards = self.shards

        def add(S: Matrix, coef: Array) -> None:
            size, owned, local = (
                shards.define(self.recipe),
                shards.split(targets),
                shards.local(targets),
            )
            sums = shards.call(
                "product", {k: (size, S, coef, local[at]) for k, at in owned.items()}
            )
            for at, part in zip(owned.values(), sums, strict=True):
                out[:, at] += part

        for span in spans(len(sources), _SENT_SOURCES):
            shards.surviving(functools.partial(add, shards.take(sources[span]), coef[span]))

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

    def _most_entries(self) -> int:
        return max(self.shards.each(_most_entries, self.recipe))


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

    def _call(self, method: str, chosen: Array, change: Array, *more: Any) -> list[Any]:
        shards, variables = self._shards, self._active.variables
        sources, coef = self._active.moves(chosen, change)
        S = shards.take(sources)

        def attempt() -> list[Any]:
            move = S, coef
            if self._generation != shards.generation:
                self._activate()
                move = S[:0], coef[:0]  # The new sums include it.
            touched, arguments = shards.split(variables.rows[chosen]), {}
            for k in self._owned:
                own = chosen[touched[k]] if k in touched else chosen[:0]
                arguments[k] = *move, self._position[own], variables.beta[own], *more
            return shards.call(method, arguments)

        return shards.surviving(attempt)

    def _survey(self, chosen: Array, change: Array, buckets: int, levels: Array) -> Survey:
        share = max(1, buckets // self._shards.count) | 1
        surveys, rows = zip(*self._call("survey", chosen, change, share, levels), strict=True)
        pairs = list(zip(self._owned.values(), surveys, strict=True))
        nominees = [np.where(s.nominees < 0, -1, own[s.nominees]) for own, s in pairs]
        if len(known := np.concatenate([part[part >= 0] for part in nominees])):
            self._shards.remember(self._active.variables.rows[known], stacked(*rows))
        size, shape = nominees[0].size, nominees[0].shape
        values = np.concatenate([s.values[:size].reshape(shape) for s in surveys], axis=2)
        return Survey(
            np.concatenate(nominees, axis=2),
            np.concatenate([own[s.free] for own, s in pairs]),
            np.concatenate([values.ravel(), *(s.values[size:] for s in surveys)]),
            sum(s.restless for s in surveys),
            max(s.magnitude for s in surveys),
        )

    def _collect(self, chosen: Array, change: Array) -> Array:
        parts, sums = self._call("collect", chosen, change), np.empty_like(self._first_sums)
        for points, part in zip(self._points.values(), parts, strict=True):
            sums[:, points] = part
        return sums
