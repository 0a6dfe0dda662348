"""Training rows on a cluster, and what the driver asks of them all."""

from collections.abc import Callable

import numpy as np
from distributed import Scheduler
from scipy import sparse

from kerneltrick._core import policy
from kerneltrick._core.backends.dask.shards import Shards
from kerneltrick._core.backends.dask.worker import Recipe
from kerneltrick._core.data.columns import ColumnStatistics, describe
from kerneltrick._core.data.equal_rows import row_keys
from kerneltrick._core.data.rows import RemoteRows
from kerneltrick._core.data.samples import Samples
from kerneltrick._core.gram.rows import is_mostly_unused, suits_sparse
from kerneltrick._core.runtime.arrays import Array, Data, Matrix
from kerneltrick.kernels import Kernel


def _columns(X: sparse.csr_array) -> Array:
    return np.unique(X.indices)


def _validate(X: Matrix, kernel: Kernel) -> bool:
    try:
        kernel.validate(X)
    except ValueError:
        return False
    return True


def _describe(X: Matrix, recipe: Recipe, weight: Array) -> tuple[ColumnStatistics, float] | None:
    return (describe(recipe.features(X), weight), weight.sum()) if weight.any() else None


def _applied(X: Matrix, first_row: Data, function: Callable[[Data], Array]) -> Array:
    return function(named_like(first_row, X))


class ClusterRows(RemoteRows):
    def __init__(self, shards: Shards) -> None:
        self.shards, self.client = shards, shards.client
        shards.surviving(lambda: None)  # This places them.
        summaries = [summary for summary in shards.partitions.summaries if summary.rows]
        self.first_row = summaries[0].first_row
        self._bytes = sum(summary.size for summary in summaries)
        nonzeros = sum(summary.nonzeros for summary in summaries)
        sample = self[np.zeros(1, np.int64)]
        self.shape = rows, width = sum(summary.rows for summary in summaries), sample.shape[1]
        if sparse.issparse(sample) and is_mostly_unused(width, nonzeros):
            self.columns = np.unique(np.concatenate(shards.each(_columns)))
            width = len(self.columns) + 1
        self.recipe = Recipe(self.columns, suits_sparse(nonzeros, rows, width))

    def __getitem__(self, rows: Array) -> Matrix:
        return self.shards.take(rows)

    def for_predicting(self, rows: Array) -> Data:
        return named_like(self.first_row, self[rows])

    def mapped(self, function: Callable[[Data], Array]) -> Array:
        """A function with a result for each row, such as `predict`, run by the workers."""
        return self.shards.by_row(_applied, self.first_row, function)

    def validate(self, kernel: Kernel) -> None:
        if not all(self.shards.each(_validate, kernel)):
            for k, part in enumerate(self.shards.partitions.futures):
                if error := self.client.submit(kernel.validate, part, pure=False).exception():
                    raise ValueError(f"In partition {k} of X: {error}") from error

    def keys(self, threads: int) -> Array:
        return self.shards.by_row(row_keys)

    def describe(self, samples: Samples) -> ColumnStatistics:
        return self.statistics(samples.row_weight)

    def statistics(self, weight: Array) -> ColumnStatistics:
        found = filter(None, self.shards.each(_describe, self.recipe, by_row=weight))
        parts, totals = zip(*found, strict=True)
        return ColumnStatistics.pooled(parts, np.array(totals))

    def fits_a_worker(self) -> bool:
        limits = self.client.run_on_scheduler(_memory_limits)
        return all(policy.WORKER_COPIES * self._bytes < limit for limit in limits if limit)


def _memory_limits(dask_scheduler: Scheduler) -> list[int]:
    return [worker.memory_limit for worker in dask_scheduler.workers.values()]


def named_like(first_row: Data, X: Matrix) -> Data:
    """X as a data frame, if the caller's rows came in one."""
    if not hasattr(first_row, "columns"):
        return X
    import pandas as pd

    return pd.DataFrame(np.asarray(X), columns=list(first_row.columns), copy=False)
