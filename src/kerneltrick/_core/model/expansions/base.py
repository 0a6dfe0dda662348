"""What every way of evaluating a model's sums has in common."""

from abc import ABC, abstractmethod

import numpy as np

from kerneltrick._core import policy
from kerneltrick._core.runtime.arrays import Array, Data, Matrix


def rows_at(Z: Matrix, rows: slice | Array) -> Matrix:
    if isinstance(Z, np.ndarray):
        return np.ascontiguousarray(Z[rows], dtype=object if Z.dtype == object else np.float64)
    is_whole = isinstance(rows, slice) and rows.stop - rows.start == Z.shape[0]
    return Z if is_whole else Z[rows]


class Expansion(ABC):
    cycles_per_row: float
    block_rows: int
    """How many rows to evaluate at a time."""
    is_thread_safe = True

    @abstractmethod
    def sums(self, Z: Data, rows: slice | Array) -> Array:
        """The sums at some rows of Z, in float64: shape (sums, rows)."""


def rows_per_block(entries: float) -> int:
    """For rows that each take so many numbers. A few times the usual memory may fill a panel."""
    usual = policy.PREDICTED_ENTRIES / entries
    return int(max(1, usual, min(policy.PREDICTED_PANEL, policy.PREDICTED_OVERDRAFT * usual)))
