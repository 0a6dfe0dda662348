"""The Gram matrix of a Python callable, which is called on blocks."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from kerneltrick.gram.base import Gram
from kerneltrick.gram.cache import CachedGram
from kerneltrick.runtime.arrays import Array

BLOCK_VALUES = 2**21
"""The most values asked for in one call."""

KernelFunction = Callable[[Any, Any], Any]


def take(X: Any, rows: Array) -> Any:
    """Some rows of an array, a sparse matrix, a data frame or a list, in the same kind of thing."""
    if isinstance(X, list | tuple):
        return [X[row] for row in rows]
    return X.iloc[rows] if hasattr(X, "iloc") else X[rows]


def row_count(X: Any) -> int:
    return int(X.shape[0] if hasattr(X, "shape") else len(X))


def checked_block(function: KernelFunction, X: Any, Z: Any) -> Array:
    values = function(X, Z)
    block = np.asarray(values.toarray() if sparse.issparse(values) else values, dtype=float)
    shape = row_count(X), row_count(Z)
    if block.shape != shape:
        raise ValueError(
            f"The kernel was given {shape[0]} and {shape[1]} rows, so it must return an array of "
            f"shape {shape}, not {block.shape}."
        )
    if not np.isfinite(block).all():
        raise ValueError("The kernel returned NaN or infinity. Its values must be finite.")
    return block


class FunctionGram(Gram):
    """K[i, j] = `function(X[i], X[j])`. The function is never called from two threads at once."""

    cost = 50.0
    is_thread_safe = False

    def __init__(self, function: KernelFunction, X: Any) -> None:
        self._function, self._X = function, X
        rows = np.arange(0, row_count(X), 1 + row_count(X) // 32)
        K = checked_block(function, take(X, rows), take(X, rows))
        a, b = np.unravel_index(abs(K - K.T).argmax(), K.shape)
        if abs(K[a, b] - K[b, a]) > 1e-4 * abs(K).max():
            raise ValueError(
                f"A kernel must be symmetric, but it gives {K[a, b]:.9g} for rows {rows[a]} and "
                f"{rows[b]}, and {K[b, a]:.9g} for rows {rows[b]} and {rows[a]}."
            )

    def block(self, sources: Array, targets: Array, out: Array, slots: Array, threads: int) -> None:
        step = max(1, BLOCK_VALUES // max(1, len(sources)))
        left = take(self._X, sources)
        for start in range(0, len(targets), step):
            right = take(self._X, targets[start : start + step])
            columns = slice(start, start + row_count(right))
            out[slots, columns] = checked_block(self._function, left, right)

    def add_product(
        self, sources: Array, coef: Array, targets: Array, out: Array, threads: int
    ) -> None:
        CachedGram(self, np.union1d(sources, targets), 0).add_product(
            sources, coef, targets, out, threads
        )

    def caching(self, rows: Array, budget: int) -> Gram:
        return CachedGram(self, rows, budget)
