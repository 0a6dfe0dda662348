"""Which rows are close enough to matter, for a kernel that fades with distance.

Rows are split into *cells* by a k-d tree (Bentley, 1975). Two cells are neighbours unless their
bounding boxes are so far apart that every kernel value between them is below rounding.
"""

from typing import NamedTuple

import numpy as np

from kerneltrick._core import policy
from kerneltrick._core.gram.rows import FlatRows
from kerneltrick._core.runtime.arrays import Array
from kerneltrick._core.runtime.jit import helper, jit
from kerneltrick._core.runtime.vectors import fill

_SPARE_CELLS = 4
"""Splits are uneven, so there is room for so many times the cells that even ones would make."""


class Cells(NamedTuple):
    order: Array
    """The rows, cell by cell, with nearby cells close together."""
    cell: Array
    """The cell of each row."""
    low: Array
    high: Array


@helper
def _expand(rows: FlatRows, row: int, out: Array) -> None:
    fill(out, 0, 0.0, rows.width)
    first = rows.starts[row]
    for entry in range(first, rows.starts[row + 1]):
        out[rows.columns[entry] if rows.is_sparse else entry - first] = rows.values[entry]


@helper
def _entry(rows: FlatRows, row: int, column: int) -> float:
    if not rows.is_sparse:
        return rows.values[rows.starts[row] + column]
    value = 0.0
    for entry in range(np.uint64(rows.starts[row]), np.uint64(rows.starts[row + 1])):
        value += rows.values[entry] if rows.columns[entry] == column else 0.0
    return value


@helper
def _split(rows: FlatRows, members: Array, work: Array) -> int:
    """Partition at the mean of the column that varies most; return the size of the first part."""
    x, total, squares = work[0], work[1], work[2]
    fill(work, 0, 0.0, work.size)
    sample = members[:: 1 + len(members) // policy.SPLITTING_SAMPLE]
    for row in sample:
        _expand(rows, row, x)
        for j in range(rows.width):
            total[j] += x[j] / len(sample)
            squares[j] += x[j] ** 2 / len(sample)
    column = 0
    for j in range(rows.width):
        if squares[j] - total[j] ** 2 > squares[column] - total[column] ** 2:
            column = j
    count = 0
    for k in range(len(members)):
        row = members[k]
        members[k], members[count] = members[count], row
        count += _entry(rows, row, column) <= total[column]
    return count if 0 < count < len(members) else len(members) // 2


@jit
def _partition(rows: FlatRows, size: int, cells: Cells) -> int:
    order, cell, low, high = cells
    work, ends = np.empty((3, rows.width)), np.empty(len(order) + 1, np.int64)
    start = depth = count = 0
    ends[0] = len(order)
    x = work[0]
    while start < len(order):
        members = order[start : ends[depth]]
        if len(members) > size and count + depth + 1 < len(low):
            ends[depth + 1] = start + _split(rows, members, work)
            depth += 1
            continue
        for row in members:
            cell[row] = count
            _expand(rows, row, x)
            for j in range(rows.width):
                low[count, j], high[count, j] = min(low[count, j], x[j]), max(high[count, j], x[j])
        start = ends[depth]
        depth -= 1
        count += 1
    return count


def cells_of(rows: FlatRows) -> Cells:
    count = len(rows.starts) - 1
    size = max(policy.CELL_ROWS, count // policy.MOST_CELLS)
    shape = _SPARE_CELLS * count // size + 1, rows.width
    cells = Cells(
        np.arange(count), np.empty(count, np.int64), np.full(shape, np.inf), np.full(shape, -np.inf)
    )
    used = _partition(rows, size, cells)
    return cells._replace(low=cells.low[:used], high=cells.high[:used])


@jit
def _expand_all(rows: FlatRows, out: Array) -> None:
    for row in range(len(out)):
        _expand(rows, row, out[row])


def single_cells(rows: FlatRows) -> Cells:
    """Each row as a cell of its own."""
    order = np.arange(len(rows.starts) - 1)
    points = np.empty((len(order), rows.width))
    _expand_all(rows, points)
    return Cells(order, order, points, points)


@jit
def _mark_neighbours(
    low: Array, high: Array, other_low: Array, other_high: Array, reach: float, out: Array
) -> None:
    gaps = np.empty(other_low.shape[1])
    for a in range(len(low)):
        fill(gaps, 0, 0.0, len(gaps))
        for j in range(low.shape[1]):
            least, most = low[a, j], high[a, j]
            for b in range(len(gaps)):
                gap = max(other_low[j, b] - most, least - other_high[j, b])
                gaps[b] += gap * gap if gap > 0 else 0.0
        for b in range(len(gaps)):
            out[a, b] = gaps[b] <= reach


class Neighbours(NamedTuple):
    """`is_near[target_cell[t], source_cell[s]]`; with no cells, every row is near every other."""

    is_near: Array
    target_cell: Array
    source_cell: Array


EVERYWHERE = Neighbours(np.empty((0, 0), np.uint8), np.empty(0, np.int64), np.empty(0, np.int64))


def neighbours(targets: Cells, sources: Cells, squared_distance: float) -> Neighbours:
    is_near = np.empty((len(targets.low), len(sources.low)), np.uint8)
    boxes = targets.low, targets.high, sources.low.T.copy(), sources.high.T.copy()
    _mark_neighbours(*boxes, squared_distance, is_near)
    return Neighbours(is_near, targets.cell, sources.cell)


@helper
def nearby(
    near: Neighbours, members: Array, sources: Array, coef: Array, kept: Array, kept_coef: Array
) -> int:
    """Copy to `kept` the sources near any of the targets `members`, and return their count."""
    last, count = -1, 0
    is_near = np.empty(near.is_near.shape[1], np.uint8)
    fill(is_near, 0, 0, len(is_near))
    for member in members:
        if near.target_cell[member] != last:
            last = near.target_cell[member]
            for b in range(len(is_near)):
                is_near[b] |= near.is_near[last, b]
    for i in range(len(sources)):
        kept[np.uint64(count)], kept_coef[np.uint64(count)] = sources[i], coef[i]
        count += is_near[np.uint64(near.source_cell[np.uint64(sources[i])])]
    return count
