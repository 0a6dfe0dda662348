"""Recomputing the sparse distances of a tile that cancellation has spoiled.

Few data need this, so it is a generated loop, which costs other data no compilation.
"""

import functools

import numpy as np

from kerneltrick._core.gram.rounding import REPAIRED_SHARE
from kerneltrick._core.runtime.simd import Variable, native, steps, when
from kerneltrick._core.runtime.traced import Traced


class _Cursor:
    """Steps through the entries of one sparse row."""

    def __init__(self, row: Traced, values: Traced, columns: Traced, starts: Traced) -> None:
        self._values, self._columns = values, columns
        self._at, self._stop = Variable(starts[row]), starts[row + 1]
        self.entries = self._stop - starts[row]

    def next_column(self) -> Traced:
        column = Variable(self._columns.constant(np.iinfo(np.int32).max, 0))
        with when(self._at.value < self._stop):
            column.value = self._columns[self._at.value]
        return column.value

    def take(self, column: Traced) -> Traced:
        """The row's value there, which is 0 unless that is its next column."""
        value = Variable(self._values.constant(0, 0))
        with when((self._at.value < self._stop) & (self.next_column() == column)):
            value.value = self._values[self._at.value]
            self._at.value += 1
        return value.value


def _squared_distance(x: _Cursor, z: _Cursor, zero: Traced) -> Traced:
    total = Variable(zero)
    for _ in steps(0, x.entries + z.entries):  # Those that shared columns leave over add nothing.
        column = np.minimum(x.next_column(), z.next_column())
        total.value += np.square(x.take(column) - z.take(column))
    return total.value


@functools.cache
def repair_loop() -> int:
    """The address of the function that mends a float64 tile of squared distances in place."""

    def trace(tile: Traced, width: Traced, *arguments: Traced) -> None:
        half = len(arguments) // 2
        sources, source_count, source_norms, *x = arguments[:half]
        targets, target_count, target_norms, *z = arguments[half:]
        for i in steps(0, source_count):
            for lane in steps(0, target_count):
                norms, at = source_norms[sources[i]] + target_norms[targets[lane]], i * width + lane
                with when(tile[at] < REPAIRED_SHARE * norms):
                    rows = _Cursor(sources[i], *x), _Cursor(targets[lane], *z)
                    tile[at] = _squared_distance(*rows, zero=tile.constant(0, 0))

    side = [np.int64, int, float, float, np.int32, np.int64]
    return native(trace, [float, int, *side, *side], is_kept=True)
