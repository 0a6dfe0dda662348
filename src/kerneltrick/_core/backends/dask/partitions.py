"""The caller's rows as checked partitions on the workers, which can be placed there again."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import dask
import joblib
import numpy as np
from distributed import Client, Future

from kerneltrick._core.backends.dask.cluster import noticing_losses, release, scatter
from kerneltrick._core.runtime.arrays import Data, Matrix, is_sparse, row_count, take

_PARTITION_BYTES = 2**26


class Summary(NamedTuple):
    rows: int
    nonzeros: int
    size: int
    """In bytes."""
    digest: str
    first_row: Data


def _summary(X: Matrix, first_row: Data) -> Summary:
    arrays = (X,) if isinstance(X, np.ndarray) else (X.data, X.indices, X.indptr)
    nonzeros = arrays[0].size if X.dtype == object else np.count_nonzero(arrays[0])
    size = sum(array.nbytes for array in arrays)
    return Summary(X.shape[0], int(nonzeros), size, joblib.hash(arrays), first_row)


def _checked(check: Callable[[Data], Matrix], index: int, part: Data) -> Matrix:
    try:
        return check(part) if row_count(part) else np.empty((0, 0))
    except ValueError as error:
        raise ValueError(f"In partition {index} of X: {error}") from error


def first_row(X: Data) -> Data:
    return take(X.tocsr() if is_sparse(X) else X, np.arange(min(1, row_count(X))))


def row_blocks(X: Data) -> Data:
    """A Dask array with whole rows in each block, or else X."""
    return X.rechunk({1: -1}) if getattr(X, "numblocks", (1,))[1:] > (1,) else X


def _blocks(X: Data) -> list[Data]:
    # Optimising would give X and y each a copy of the tasks that they share.
    return list(np.ravel(np.array(row_blocks(X).to_delayed(optimize_graph=False), object)))


class Partitions:
    """`labels` are the arrays that came with X, such as y, here in memory."""

    def __init__(
        self, client: Client, X: Data, labels: Sequence[Data], check: Callable[[Data], Matrix]
    ) -> None:
        self._client, self._X, self._labels, self._check = client, X, labels, check
        self.futures: list[Future] = []
        self.summaries: list[Summary] = []
        if not dask.is_dask_collection(X):
            self._first, self._X = first_row(X), check(X)

    def place(self) -> None:
        self.close()
        with noticing_losses(self._client):
            summaries, self.labels = (
                self._computed() if dask.is_dask_collection(self._X) else self._scattered()
            )
        if self.summaries and [s.digest for s in summaries] != [s.digest for s in self.summaries]:
            raise RuntimeError(
                "A worker was lost, and X came out differently when Dask computed it again. Make "
                "it deterministic, or write it to storage first."
            )
        names = [list(getattr(s.first_row, "columns", ())) for s in summaries if s.rows]
        if other := next((each for each in names if each != names[0]), None):
            raise ValueError(
                f"The partitions of X differ in their columns: {names[0]} and {other}."
            )
        self.summaries = summaries

    def _computed(self) -> tuple[list[Summary], Sequence[Data]]:
        blocks = _blocks(self._X)
        check = dask.delayed(self._check, traverse=False)
        parts = [dask.delayed(_checked)(check, k, block) for k, block in enumerate(blocks)]
        summaries = [
            dask.delayed(_summary)(part, dask.delayed(first_row)(block))
            for part, block in zip(parts, blocks, strict=True)
        ]
        # One graph, so that frames come from the same run of whatever makes them.
        lazy = [_blocks(label) for label in self._labels if dask.is_dask_collection(label)]
        # Arrays have been optimised apart, so theirs must give the same rows in every run.
        has_arrays = any(hasattr(each, "numblocks") for each in (self._X, *self._labels))
        trial = self._client.compute(dask.delayed(list)(lazy), sync=True) if has_arrays else None
        rest = dask.delayed(tuple)([summaries, lazy])
        *self.futures, future = self._client.compute([*parts, rest], optimize_graph=False)
        try:
            summaries, computed = future.result()
        finally:
            future.release()
        joined = list(map(np.concatenate, computed))
        for first, second in zip(trial or (), joined, strict=False):
            if joblib.hash(np.concatenate(first)) != joblib.hash(second):
                raise ValueError(
                    "y comes out in another order each time that Dask computes it, so it may not "
                    "match X. Call persist() on the table that both come from."
                )
        pending = iter(joined)
        return summaries, [next(pending) if dask.is_dask_collection(x) else x for x in self._labels]

    def _scattered(self) -> tuple[list[Summary], Sequence[Data]]:
        self._client.wait_for_workers(1)
        X, workers = self._X, len(self._client.nthreads())
        size = X.data.nbytes if is_sparse(X) else X.nbytes
        count = len(self.summaries) or max(workers, math.ceil(size / _PARTITION_BYTES))
        edges = np.linspace(0, X.shape[0], count + 1).astype(int)
        parts = [X[a:b] for a, b in itertools.pairwise(edges)]
        self.futures = scatter(self._client, parts)
        summaries = self.summaries or [_summary(part, self._first) for part in parts]
        return summaries, dask.compute(*self._labels, scheduler=self._client, traverse=False)

    def close(self) -> None:
        release(self.futures)
