"""Training rows on a cluster: one large problem is sharded, and many become tasks."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from distributed import Future, as_completed
from scipy import sparse

from kerneltrick._core.backends.dask.cluster import Deadline, noticing_losses, release, submit
from kerneltrick._core.backends.dask.gram import ShardedFormulaGram, ShardedGram
from kerneltrick._core.backends.dask.shards import Shards
from kerneltrick._core.backends.dask.worker import Recipe, is_plain
from kerneltrick._core.data.columns import ColumnStatistics, describe
from kerneltrick._core.data.equal_rows import row_keys
from kerneltrick._core.data.remote import KernelValues, RemoteRows
from kerneltrick._core.gram.base import Gram
from kerneltrick._core.gram.linear import far_centre
from kerneltrick._core.gram.rows import is_mostly_unused, suits_sparse
from kerneltrick._core.model.expansions import AnyKernel
from kerneltrick._core.runtime.arrays import Array, Matrix
from kerneltrick._core.solver import batch
from kerneltrick._core.solver.problem import Problems, Settings, Solutions
from kerneltrick.kernels import Kernel, Linear

_SHARDED_VARIABLES = 20_000
"""A smaller problem is solved sooner by one worker alone."""
_COPIES = 4
"""Of all the rows, that a worker must have room for if it is to run whole fits."""
_TASKS_PER_THREAD = 4


def _columns(X: Matrix) -> Array:
    return np.unique(X.indices)


def _validate(X: Matrix, kernel: Kernel) -> bool:
    try:
        kernel.validate(X)
    except ValueError:
        return False
    return True


def _describe(X: Matrix, recipe: Recipe, weight: Array) -> tuple[ColumnStatistics, float] | None:
    return (describe(recipe.features(X), weight), weight.sum()) if weight.any() else None


def _shift(X: Matrix, recipe: Recipe) -> Array:
    return recipe.features(X) @ recipe.origin


def _predicted(X: Matrix, first_row: Any, model: Any, method: str) -> Array:
    return getattr(model, method)(named_like(first_row, X))


def _solve(
    X: Matrix, recipe: Recipe, family: list[Problems], settings: Settings, deadline: Deadline
) -> list[Solutions]:
    rows, at = np.unique(family[0].variables.rows, return_inverse=True)
    first, *rest = (
        Problems(p.variables._replace(rows=at).at(np.arange(len(at))), p.offsets.copy())
        for p in family
    )
    settings = dataclasses.replace(settings, deadline=deadline.here())
    gram, sizes = recipe.gram(X[rows], settings.threads), np.diff(first.offsets)
    own = np.arange(len(rows))
    gram = batch.stored_if_it_pays(gram, own, sizes, settings.cache_bytes, settings.threads)
    return batch.solve(gram, first, settings, rest)


class ClusterRows(RemoteRows):
    def __init__(self, shards: Shards) -> None:
        self.shards, self.client = shards, shards.client
        shards.surviving(lambda: None)
        summaries = [summary for summary in shards.partitions.summaries if summary.rows]
        self.first_row, self._bytes = summaries[0].first_row, sum(s.size for s in summaries)
        sample, nonzeros = self[np.zeros(1, np.int64)], sum(s.nonzeros for s in summaries)
        self.shape = rows, width = sum(summary.rows for summary in summaries), sample.shape[1]
        if sparse.issparse(sample) and is_mostly_unused(width, nonzeros):
            self.columns = np.unique(np.concatenate(shards.each(_columns)))
            width = len(self.columns) + 1
        self._recipe = Recipe(self.columns, suits_sparse(nonzeros, rows, width))

    def __getitem__(self, rows: Array) -> Matrix:
        return self.shards.take(rows)

    def for_predicting(self, rows: Array) -> Any:
        return named_like(self.first_row, self[rows])

    def predicted(self, model: Any, method: str) -> Array:
        return self.shards.by_row(_predicted, self.first_row, model, method)

    def validate(self, kernel: Kernel) -> None:
        if not all(self.shards.each(_validate, kernel)):
            for k, part in enumerate(self.shards.partitions.futures):
                if error := self.client.submit(kernel.validate, part, pure=False).exception():
                    raise ValueError(f"In partition {k} of X: {error}") from error

    def row_keys(self) -> Array:
        return self.shards.by_row(row_keys)

    def describe(self, weight: Array) -> ColumnStatistics:
        found = filter(None, self.shards.each(_describe, self._recipe, by_row=weight))
        parts, totals = zip(*found, strict=True)
        return ColumnStatistics.pooled(parts, np.array(totals))

    def kernel_values(self, kernel: AnyKernel, may_move: bool) -> KernelValues:
        self.shards.forget()
        recipe, shift = dataclasses.replace(self._recipe, kernel=kernel), None
        if not is_plain(kernel):
            return KernelValues(kernel, ShardedGram(self.shards, recipe))
        ones = np.ones(self.shape[0])
        if isinstance(kernel, Linear) and may_move:
            mean, variance, *_ = self.describe(ones)
            origin = far_centre(mean, mean**2 + variance) if recipe.is_sparse else mean
            recipe = dataclasses.replace(recipe, origin=origin)
            shift = self.shards.by_row(_shift, recipe)
        gram = ShardedFormulaGram(self.shards, recipe, lambda: self.describe(ones).mean)
        return KernelValues(kernel, gram, shift)

    def fits_a_worker(self) -> bool:
        limits = self.client.run_on_scheduler(_memory_limits)
        return all(_COPIES * self._bytes < limit for limit in limits if limit)

    def threads_for(self, tasks: int) -> int:
        """Each task's share of a worker, which is one thread unless there are few tasks."""
        threads = self.shards.threads.values()
        return max(1, min(*threads, sum(threads) // tasks))

    def run_tasks(
        self,
        prepare: Callable[[Future], Future] | None,
        function: Callable[..., Any],
        jobs: Sequence[Any],
    ) -> Iterator[tuple[int, Any]]:
        """Each job's index and `function(shared, *job)`, as they end.

        `prepare` makes the shared future from one of all the rows. Each worker fetches it once.
        """
        left, running = dict(enumerate(jobs)), dict[Future, int]()
        finished, generation = iter(()), 0

        def next_result() -> tuple[int, Any]:
            nonlocal finished, generation
            if generation != self.shards.generation:
                release(list(running))
                running.clear()
                shared = self.shards.whole(prepare)
                for index, job in left.items():
                    running[submit(self.client, function, [shared], *job)] = index
                finished = as_completed(list(running), loop=self.client.loop)
                generation = self.shards.generation
            with noticing_losses(self.client):
                future: Future = next(finished)
                return running[future], future.result()

        try:
            while left:
                index, result = self.shards.surviving(next_result, may_grow=False)
                del left[index]
                yield index, result
        finally:
            release(list(running))

    def solve(
        self, gram: Gram, problems: Problems, settings: Settings, variants: Sequence[Problems]
    ) -> list[Solutions]:
        assert isinstance(gram, ShardedGram)
        work = np.diff(problems.offsets).astype(float) ** 2
        is_lopsided = work.max() >= max(_SHARDED_VARIABLES**2, work.sum() / self.shards.count)
        if is_lopsided or not self.fits_a_worker():
            return batch.solve(gram, problems, settings, variants)

        family, most = [problems, *variants], _TASKS_PER_THREAD * sum(self.shards.threads.values())
        group = ((work.cumsum() - work) * (most / work.sum())).astype(int)
        runs = list(itertools.pairwise([*np.unique(group, return_index=True)[1], len(work)]))
        threads, deadline, jobs = self.threads_for(len(runs)), Deadline(settings.deadline), []
        for first, last in runs:
            own = settings.portable(scales=settings.scales[first:last], threads=threads)
            jobs.append((gram.recipe, [each.only(first, last) for each in family], own, deadline))
        solutions = [Solutions.empty(each) for each in family]
        settings.watch(slice(None), problems.variables.beta)
        for index, parts in self.run_tasks(None, _solve, jobs):
            first, last = runs[index]
            span = problems.span(first, last)
            for whole, part in zip(solutions, parts, strict=True):
                whole.beta[span], whole.values[span], whole.outcomes[first:last] = part
            settings.watch(span, parts[0].beta)
            settings.progress.report(first, last - first)
        return solutions


def _memory_limits(dask_scheduler: Any) -> list[int]:
    return [worker.memory_limit for worker in dask_scheduler.workers.values()]


def named_like(first_row: Any, X: Matrix) -> Any:
    """X as a data frame, if the caller's rows came in one."""
    if not hasattr(first_row, "columns"):
        return X
    import pandas as pd

    return pd.DataFrame(X, columns=list(first_row.columns), copy=False)
