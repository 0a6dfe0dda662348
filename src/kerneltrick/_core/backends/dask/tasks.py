"""Jobs that each run whole on one worker, and outlast the loss of a worker."""

from collections.abc import Callable, Iterator, Sequence

from distributed import Future, as_completed

from kerneltrick._core.backends.base import Job, Result, Shared, Workers
from kerneltrick._core.backends.dask.cluster import noticing_losses, release, submit
from kerneltrick._core.backends.dask.row_log import stacked
from kerneltrick._core.backends.dask.rows import ClusterRows, named_like
from kerneltrick._core.runtime.arrays import Data, Matrix


def _prepared(X: Matrix, first_row: Data, prepare: Callable[[Data], Shared]) -> Shared:
    return prepare(named_like(first_row, X))


class ClusterWorkers(Workers):
    def __init__(self, rows: ClusterRows) -> None:
        self._shards, self._client, self._first_row = rows.shards, rows.client, rows.first_row

    @property
    def total_threads(self) -> int:
        return sum(self._shards.threads.values())

    def threads_for(self, jobs: int) -> int:
        return max(1, min(*self._shards.threads.values(), self.total_threads // jobs))

    def _shared(self, prepare: Callable[[Data], Shared] | None) -> Future:
        """All the rows in one piece, or what `prepare` makes of them. A worker fetches it once."""
        kept = self._shards.kept
        if prepare not in kept:
            future = submit(self._client, stacked, self._shards.partitions.futures)
            if prepare is not None:
                future = submit(self._client, _prepared, [future], self._first_row, prepare)
            kept[prepare] = future
        return kept[prepare]

    def run(
        self,
        prepare: Callable[[Data], Shared] | None,
        work: Callable[[Shared, Job], Result],
        jobs: Sequence[Job],
    ) -> Iterator[tuple[int, Result]]:
        client, shards = self._client, self._shards
        left = dict(enumerate(jobs))
        running: dict[Future, int] = {}
        finished: Iterator[Future] = iter(())
        generation = 0

        def next_result() -> tuple[int, Result]:
            nonlocal finished, generation
            if generation != shards.generation:  # At the start, and after a worker is lost.
                release(list(running))
                running.clear()
                shared = self._shared(prepare)
                for index, job in left.items():
                    running[submit(client, work, [shared], job)] = index
                finished = as_completed(list(running), loop=client.loop)
                generation = shards.generation
            with noticing_losses(client):
                future = next(finished)
                return running[future], future.result()

        try:
            while left:
                index, result = shards.surviving(next_result, may_grow=False)
                del left[index]
                yield index, result
        finally:
            release(list(running))
