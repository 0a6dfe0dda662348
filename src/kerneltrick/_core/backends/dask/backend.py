"""The backend for a cluster: one large problem is sharded, and many become tasks."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from distributed import Client

from kerneltrick._core import policy
from kerneltrick._core.backends.base import Backend
from kerneltrick._core.backends.dask.cluster import connected
from kerneltrick._core.backends.dask.gram import ClusterBuilder, ShardedGram
from kerneltrick._core.backends.dask.partitions import Partitions
from kerneltrick._core.backends.dask.rows import ClusterRows
from kerneltrick._core.backends.dask.shards import Shards
from kerneltrick._core.backends.dask.tasks import ClusterWorkers
from kerneltrick._core.backends.dask.worker import Recipe
from kerneltrick._core.data.dataset import Dataset
from kerneltrick._core.gram.base import Gram
from kerneltrick._core.gram.factory import GramBuilder, stored_if_it_pays
from kerneltrick._core.runtime.arrays import Data, Matrix
from kerneltrick._core.runtime.deadline import PortableDeadline
from kerneltrick._core.solver import batch
from kerneltrick._core.solver.problem import Problems, Settings, Solutions


class _Job(NamedTuple):
    recipe: Recipe
    versions: list[Problems]
    """Some problems, and then their variants."""
    settings: Settings
    deadline: PortableDeadline


def _solve(X: Matrix, job: _Job) -> list[Solutions]:
    """On a worker, with a Gram matrix of just the rows that the job uses."""
    rows, position = np.unique(job.versions[0].variables.rows, return_inverse=True)
    every = np.arange(len(position))  # Indexing by it copies arrays that may have come read-only.
    problems, *variants = (
        Problems(each.variables._replace(rows=position).at(every), each.offsets.copy())
        for each in job.versions
    )
    settings = dataclasses.replace(job.settings, deadline=job.deadline.here())
    gram = job.recipe.gram(X[rows], settings.threads)
    gram = stored_if_it_pays(
        gram, np.arange(len(rows)), problems.sizes, settings.cache_bytes, settings.threads
    )
    return batch.solve(gram, problems, settings, variants)


def _rows_of(data: Dataset) -> ClusterRows:
    assert isinstance(data.rows, ClusterRows)
    return data.rows


@dataclasses.dataclass(frozen=True)
class ClusterBackend(Backend):
    client: Client | str | None
    check: Callable[[Data], Matrix]
    """Checks one partition of the caller's rows, on a worker."""

    @contextmanager
    def placed(self, X: Data, labels: Sequence[Data]) -> Iterator[tuple[Data, Sequence[Data]]]:
        if isinstance(X, ClusterRows):
            yield X, labels
            return
        with connected(self.client) as client:
            partitions = Partitions(client, X, labels, self.check)
            shards = Shards(client, partitions)
            try:
                yield ClusterRows(shards), partitions.labels
            finally:
                shards.close()

    def gram_builder(self, data: Dataset) -> GramBuilder:
        return ClusterBuilder(_rows_of(data))

    def workers(self, data: Dataset) -> ClusterWorkers | None:
        rows = _rows_of(data)
        return ClusterWorkers(rows) if rows.fits_a_worker() else None

    def solve(
        self,
        data: Dataset,
        gram: Gram,
        problems: Problems,
        settings: Settings,
        variants: Sequence[Problems],
    ) -> list[Solutions]:
        assert isinstance(gram, ShardedGram)
        is_sharded = policy.shards_problems(sizes=problems.sizes, workers=gram.shards.count)
        workers = None if is_sharded else self.workers(data)
        if workers is None:
            return super().solve(data, gram, problems, settings, variants)

        versions = [problems, *variants]
        runs = _even_runs(problems, policy.TASKS_PER_THREAD * workers.total_threads)
        threads, deadline = workers.threads_for(len(runs)), PortableDeadline(settings.deadline)
        jobs = [
            _Job(
                gram.recipe,
                [each.only(first, last) for each in versions],
                settings.portable(settings.scales[first:last], threads),
                deadline,
            )
            for first, last in runs
        ]
        solutions = [Solutions.empty(each) for each in versions]
        settings.watch(slice(None), problems.variables.beta)
        for index, parts in workers.run(None, _solve, jobs):
            first, last = runs[index]
            span = problems.span(first, last)
            for whole, part in zip(solutions, parts, strict=True):
                whole.beta[span], whole.values[span], whole.outcomes[first:last] = part
            settings.watch(span, parts[0].beta)
            settings.progress.report(first, last - first)
        return solutions


def _even_runs(problems: Problems, most: int) -> list[tuple[int, int]]:
    """At most so many ranges of consecutive problems, with about equal work."""
    work = problems.sizes.astype(float) ** 2
    run = ((work.cumsum() - work) * (most / work.sum())).astype(int)
    starts = np.unique(run, return_index=True)[1].tolist()
    return list(itertools.pairwise([*starts, len(work)]))
