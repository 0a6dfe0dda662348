"""Rows dealt over the workers in stripes, and calls that reach each row where it is."""

import itertools
import time
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from distributed import Client, Future

from kerneltrick._core.backends.base import Result
from kerneltrick._core.backends.dask.cluster import Actors, Reply, release, surviving
from kerneltrick._core.backends.dask.partitions import Partitions
from kerneltrick._core.backends.dask.row_log import RowLog, stacked
from kerneltrick._core.backends.dask.worker import Recipe, Shard, Sources
from kerneltrick._core.runtime.arrays import Array, Matrix, offsets_of, spans

_STRIPES = 8
"""For each worker, so that rows sorted by class or by place still spread evenly."""
_CENSUS_SECONDS, _WORTHWHILE_GROWTH = 5.0, 1.25
"""How often workers are counted, and how many times as many repay dealing the rows again."""
_FETCHED_ROWS = 2**15


class Shards:
    """Use it within `surviving`, since a row's place changes when the `generation` does."""

    def __init__(self, client: Client, partitions: Partitions) -> None:
        self.client, self.partitions, self.generation = client, partitions, 0
        self._actors: Actors | None = None
        self._recipes: dict[int, Recipe] = {}
        self.kept: dict[object, Future] = {}
        """What tasks share, until the rows are placed anew."""
        self._recent: list[tuple[Array, Matrix]] = []
        self._log, self._entry = RowLog(), np.empty(0, np.int64)
        self._is_placed = self._has_partitions = False
        self._last_census = time.monotonic()

    def _place(self) -> None:
        self._dismiss()
        if not self._has_partitions:
            self.partitions.place()
            self._has_partitions = True
        self.client.wait_for_workers(1)
        self.threads = self.client.nthreads()
        """Of each worker."""
        starts = offsets_of(np.array([summary.rows for summary in self.partitions.summaries]))
        count = int(starts[-1])
        if not count:
            raise ValueError("X has no rows.")
        self.count = min(len(self.threads), count)
        self._stripe = max(1, count // (_STRIPES * self.count))
        pieces: list[list[tuple[slice, Future]]] = [[] for _ in range(self.count)]
        for a, b in itertools.pairwise(np.union1d(starts, np.arange(0, count, self._stripe))):
            k = int(starts.searchsorted(a, "right")) - 1
            piece = slice(int(a - starts[k]), int(b - starts[k])), self.partitions.futures[k]
            pieces[a // self._stripe % self.count].append(piece)
        arguments = {
            worker: [[cut for cut, _ in own], *(part for _, part in own)]
            for worker, own in zip(self.threads, pieces, strict=False)
        }
        self._actors = Actors(self.client, Shard, arguments)
        self._recipes = {}
        self._is_placed = True
        self.generation += 1
        self._told = [0] * self.count
        """How much of the log each shard has."""
        self._entry = self._entry if len(self._entry) else np.full(count, -1)

    def surviving(self, attempt: Callable[[], Result], may_grow: bool = True) -> Result:
        """Run `attempt`, again if a worker is lost. Workers that have joined get a share too."""

        def placed_attempt() -> Result:
            is_due = time.monotonic() > self._last_census + _CENSUS_SECONDS
            if may_grow and self._is_placed and is_due:
                self._last_census = time.monotonic()
                self._is_placed = len(self.client.nthreads()) < _WORTHWHILE_GROWTH * len(
                    self.threads
                )
            if not self._is_placed:
                self._place()
            return attempt()

        def recover() -> None:
            self._is_placed = self._has_partitions = False

        return surviving(placed_attempt, recover)

    def call(self, method: str, arguments: Mapping[int, Sequence[object]]) -> list[Reply]:
        assert self._actors is not None
        return self._actors.call(method, arguments)

    def call_all(self, method: str, *arguments: object) -> list[Reply]:
        return self.call(method, dict.fromkeys(range(self.count), arguments))

    def define(self, recipe: Recipe) -> int:
        """Make sure that the shards have a recipe, and return their name for it."""
        size = recipe.dtype.itemsize
        if self._recipes.get(size) is not recipe:
            self.call_all("define", recipe)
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
        if len(rows):
            self._recent = [(rows, X), *self._recent[:1]]

    def enter(self, rows: Array) -> Array:
        """Each row's place in the log, which now has them all."""
        new = np.unique(rows[self._entry[rows] < 0])
        for span in spans(len(new), _FETCHED_ROWS):
            X, first = self.take(new[span]), len(self._log)
            self._log.append(X)
            self._entry[new[span]] = np.arange(first, len(self._log))
        return self._entry[rows].astype(np.int32)

    def call_with_sources(
        self, method: str, entries: Array, coef: Array, arguments: Mapping[int, Sequence[object]]
    ) -> list[Reply]:
        size, calls = len(self._log), {}
        starts = {self._told[k] for k in arguments} - {size}
        news = {start: self._log[np.arange(start, size)] for start in starts}
        for k, own in arguments.items():
            calls[k] = Sources(news.get(self._told[k]), entries, coef), *own
            self._told[k] = size
        return self.call(method, calls)

    def forget(self) -> None:
        """Empty the log, whose rows another kernel may not need."""
        if len(self._log):
            self.surviving(lambda: self.call_all("forget"))
            self._log = RowLog()
            self._told = [0] * self.count
            self._entry[:] = -1

    def take(self, rows: Array) -> Matrix:
        entries = self._entry[rows]
        places, missing = [np.flatnonzero(entries >= 0)], np.flatnonzero(entries < 0)
        parts = [self._log[entries[places[0]]]] if len(places[0]) else []
        for known, X in self._recent:
            if not len(missing):
                break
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
        self, function: Callable[..., object], *arguments: object, by_row: Array | None = None
    ) -> list[Reply]:
        """`function(X, *arguments)` on every shard, followed by its part of `by_row`."""

        def attempt() -> list[Reply]:
            count = sum(summary.rows for summary in self.partitions.summaries)
            self._owned = self.split(np.arange(count))
            own = {k: () if by_row is None else (by_row[rows],) for k, rows in self._owned.items()}
            return self.call("apply", {k: (function, *arguments, *own[k]) for k in own})

        return self.surviving(attempt)

    def by_row(self, function: Callable[..., Array], *arguments: object) -> Array:
        """As `each`, for a function that gives a result for each row."""
        values = np.concatenate(self.each(function, *arguments))
        values[np.concatenate(list(self._owned.values()))] = values.copy()
        return values

    def _dismiss(self) -> None:
        release(list(self.kept.values()))
        self.kept.clear()
        if self._actors:
            self._actors.close()

    def close(self) -> None:
        self._dismiss()
        self.partitions.close()
