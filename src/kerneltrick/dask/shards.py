"""Rows dealt over the workers in stripes, and calls that reach each row where it is."""

import itertools
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from distributed import Client, Future

from kerneltrick.dask.cluster import Actors, Result, release, submit, surviving
from kerneltrick.dask.partitions import Partitions
from kerneltrick.dask.shard import Recipe, Shard, stacked
from kerneltrick.runtime.arrays import Array, Matrix, offsets_of

_STRIPES = 8
"""For each worker, so that rows sorted by class or by place still spread evenly."""
_CENSUS_SECONDS = 5.0


class Shards:
    """Use it within `surviving`, since a row's place changes when the `generation` does."""

    def __init__(self, client: Client, partitions: Partitions) -> None:
        self.client, self.partitions, self.generation = client, partitions, 0
        self._actors: Actors | None = None
        self._recipes: dict[int, Recipe] = {}
        self._whole: dict[Any, Future] = {}
        self._known: list[tuple[Array, Matrix]] = []
        self._is_placed, self._last_census = False, time.monotonic()

    def _place(self) -> None:
        self.close()
        self.partitions.place()
        self.client.wait_for_workers(1)
        self.threads = self.client.nthreads()
        """Of each worker."""
        starts = offsets_of(np.array([summary.rows for summary in self.partitions.summaries]))
        if not (count := int(starts[-1])):
            raise ValueError("X has no rows.")
        self.count = min(len(self.threads), count)
        self._stripe = max(1, count // (_STRIPES * self.count))
        pieces: list[list[Any]] = [[] for _ in range(self.count)]
        for a, b in itertools.pairwise(np.union1d(starts, np.arange(0, count, self._stripe))):
            k = int(starts.searchsorted(a, "right")) - 1
            piece = slice(int(a - starts[k]), int(b - starts[k])), self.partitions.futures[k]
            pieces[a // self._stripe % self.count].append(piece)
        arguments = {
            worker: [[cut for cut, _ in own], *(part for _, part in own)]
            for worker, own in zip(self.threads, pieces, strict=False)
        }
        self._actors = Actors(self.client, Shard, arguments)
        self._recipes, self._is_placed, self.generation = {}, True, self.generation + 1

    def surviving(self, attempt: Callable[[], Result], may_grow: bool = True) -> Result:
        """Run `attempt`, again if a worker is lost. Workers that have joined get a share too."""

        def placed_attempt() -> Result:
            if (
                may_grow
                and self._is_placed
                and time.monotonic() > self._last_census + _CENSUS_SECONDS
            ):
                self._last_census = time.monotonic()
                self._is_placed = len(self.client.nthreads()) < 1.25 * len(self.threads)
            if not self._is_placed:
                self._place()
            return attempt()

        def recover() -> None:
            self._is_placed = False

        return surviving(placed_attempt, recover)

    def call(self, method: str, arguments: Mapping[int, Sequence[Any]]) -> list[Any]:
        assert self._actors is not None
        return self._actors.call(method, arguments)

    def define(self, recipe: Recipe) -> int:
        """Make sure that the shards have a recipe, and return their name for it."""
        if self._recipes.get(size := recipe.dtype.itemsize) is not recipe:
            self.call("define", dict.fromkeys(range(self.count), (recipe,)))
            self._recipes[size] = recipe
        return size

    def local(self, rows: Array) -> Array:
        """Each row's position within its shard."""
        return rows // (self._stripe * self.count) * self._stripe + rows % self._stripe

    def split(self, rows: Array) -> dict[int, Array]:
        """For each shard that has some of `rows`, their positions among those, ascending."""
        owner = (rows // self._stripe % self.count).astype(np.int16)
        order, edges = np.argsort(owner, kind="stable"), offsets_of(np.bincount(owner))
        return {k: order[a:b] for k, (a, b) in enumerate(itertools.pairwise(edges)) if a < b}

    def remember(self, rows: Array, X: Matrix) -> None:
        """Rows that are likely to be wanted. Only the last two lots are kept."""
        self._known = [(rows, X), *self._known[:1]]

    def take(self, rows: Array) -> Matrix:
        parts, places, missing = [], [], np.arange(len(rows))
        for known, X in self._known:
            order = known.argsort()
            at = order[known.searchsorted(rows[missing], sorter=order) % len(known)]
            is_there = known[at] == rows[missing]
            parts.append(X[at[is_there]])
            places.append(missing[is_there])
            missing = missing[~is_there]

        def fetch() -> None:
            owned = self.split(rows[missing]) or {0: missing}
            local = self.local(rows[missing])
            parts.extend(self.call("take", {k: (local[at],) for k, at in owned.items()}))
            places.extend(missing[at] for at in owned.values())

        if len(missing) or not parts:
            self.surviving(fetch)
        return stacked(*parts)[np.concatenate(places).argsort()]

    def each(
        self, function: Callable[..., Any], *arguments: Any, by_row: Array | None = None
    ) -> list[Any]:
        """`function(X, *arguments)` on every shard, followed by its part of `by_row`."""

        def attempt() -> list[Any]:
            count = sum(summary.rows for summary in self.partitions.summaries)
            self._owned = self.split(np.arange(count))
            own = {k: () if by_row is None else (by_row[rows],) for k, rows in self._owned.items()}
            return self.call("apply", {k: (function, *arguments, *own[k]) for k in own})

        return self.surviving(attempt)

    def by_row(self, function: Callable[..., Array], *arguments: Any) -> Array:
        """As `each`, for a function that gives a number for each row."""
        values = np.concatenate(self.each(function, *arguments))
        values[np.concatenate(list(self._owned.values()))] = values.copy()
        return values

    def whole(self, prepare: Callable[[Future], Future] | None) -> Future:
        """All the rows in one piece, or what `prepare` makes of them, kept for further tasks."""
        if prepare not in self._whole:
            rows = submit(self.client, stacked, self.partitions.futures)
            self._whole[prepare] = prepare(rows) if prepare else rows
        return self._whole[prepare]

    def close(self) -> None:
        release([self._whole.pop(key) for key in list(self._whole)])
        if self._actors:
            self._actors.close()
        self.partitions.close()
