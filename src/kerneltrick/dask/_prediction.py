"""Predictions by the workers: lazy ones of a Dask collection, and a stream of batches."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import dask
import numpy as np
from distributed import Client, Future

from kerneltrick._core.backends.base import Result, Shared
from kerneltrick._core.backends.dask.cluster import noticing_losses, scatter, submit, surviving
from kerneltrick._core.backends.dask.partitions import row_blocks
from kerneltrick._core.runtime.arrays import Array, Data, row_count
from kerneltrick.svm._model import Model

Label = TypeVar("Label")


def _predict(X: Data, model: Model, method: str, empty: Array) -> Array:
    return getattr(model, method)(X) if row_count(X) else empty


def lazily(model: Model, method: str, X: Data) -> Data:
    """A Dask array of `model.method` on each partition of X."""
    outputs = len(model.classes_ if hasattr(model, "classes_") else model.intercept_)
    if method == "predict" and hasattr(model, "classes_"):
        empty = model.classes_[:0]
    elif hasattr(model, "offset_"):
        empty = np.empty(0, np.intp if method == "predict" else float)
    elif method == "decision_function" and (outputs == 2 or model.decision_function_shape == "ovo"):
        empty = np.empty((0, len(model.intercept_)) if outputs > 2 else 0)
    else:
        empty = np.empty((0, outputs) if outputs > 1 else 0)
    arguments = dask.delayed(model, traverse=False), method, empty
    if hasattr(X, "map_partitions"):
        return X.map_partitions(_predict, *arguments, meta=empty)
    X = row_blocks(X)
    axes = {}
    if X.ndim != empty.ndim:
        axes = {"drop_axis": 1} if X.ndim > empty.ndim else {"new_axis": 1}
    return X.map_blocks(
        _predict, *arguments, meta=empty, chunks=(X.chunks[0], *empty.shape[1:]), **axes
    )


def streamed(
    client: Client,
    function: Callable[[Shared, Data], Result],
    model: Shared,
    batches: Iterable[tuple[Label, Data]],
) -> Iterator[tuple[Label, Result]]:
    """For each (label, X), in order: the label and `function(model, X)`. Few are held at once."""
    shared: list[Future] = []

    def attempt(window: list[tuple[Label, Data]]) -> list[Result]:
        if not shared:
            shared.extend(scatter(client, [model]))
        with noticing_losses(client):
            return client.gather([submit(client, function, shared, X) for _, X in window])

    client.wait_for_workers(1)
    size, batches = 2 * sum(client.nthreads().values()), iter(batches)
    while window := list(itertools.islice(batches, size)):
        results = surviving(functools.partial(attempt, window), shared.clear)
        yield from zip((label for label, _ in window), results, strict=True)
