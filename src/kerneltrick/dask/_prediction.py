"""Predictions by the workers: lazy ones of a Dask collection, and a stream of batches."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import dask
import numpy as np
from distributed import Client, Future

from kerneltrick._core.backends.dask.cluster import noticing_losses, scatter, submit, surviving
from kerneltrick._core.backends.dask.partitions import row_blocks
from kerneltrick._core.runtime.arrays import Array, row_count


def _predict(X: Any, model: Any, method: str, none: Array) -> Array:
    return getattr(model, method)(X) if row_count(X) else none


def lazily(model: Any, method: str, X: Any) -> Any:
    """A Dask array of `model.method` on each partition of X."""
    outputs = len(getattr(model, "classes_", model.intercept_))
    if method == "predict" and hasattr(model, "classes_"):
        none = model.classes_[:0]
    elif hasattr(model, "offset_"):
        none = np.empty(0, np.intp if method == "predict" else float)
    elif method == "decision_function" and (outputs == 2 or model.decision_function_shape == "ovo"):
        none = np.empty((0, len(model.intercept_)) if outputs > 2 else 0)
    else:
        none = np.empty((0, outputs) if outputs > 1 else 0)
    arguments = dask.delayed(model, traverse=False), method, none
    if hasattr(X, "map_partitions"):
        return X.map_partitions(_predict, *arguments, meta=none)
    X = row_blocks(X)
    axes = {"drop_axis": 1} if X.ndim > none.ndim else {"new_axis": 1} if X.ndim < none.ndim else {}
    return X.map_blocks(
        _predict, *arguments, meta=none, chunks=(X.chunks[0], *none.shape[1:]), **axes
    )


def streamed(
    client: Client, function: Callable[..., Any], model: Any, batches: Iterable[tuple[Any, Any]]
) -> Iterator[tuple[Any, Any]]:
    """For each (label, X), in order: the label and `function(model, X)`. Few are held at once."""
    shared: list[Future] = []

    def attempt(window: list[tuple[Any, Any]]) -> list[Any]:
        shared[:] = shared or scatter(client, [model])
        with noticing_losses(client):
            return client.gather([submit(client, function, shared, X) for _, X in window])

    client.wait_for_workers(1)
    size, batches = 2 * sum(client.nthreads().values()), iter(batches)
    while window := list(itertools.islice(batches, size)):
        results = surviving(functools.partial(attempt, window), shared.clear)
        yield from zip((label for label, _ in window), results, strict=True)
