"""A square block whose rows are computed only when they are first needed.

SMO often reads under half of a working set's rows. All the targets are packed once, and a row is
then one pass over those panels. Its values are those of a whole block, bit for bit.

While SMO runs, other threads compute rows ahead of it. Nobody waits: a row that is not ready is
computed by whoever needs it, and two threads that write the same row write the same bytes.
"""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from kerneltrick._core.gram.tiles.drivers import Points
from kerneltrick._core.gram.tiles.microkernels import PANEL_BYTES
from kerneltrick._core.gram.tiles.packed import Panels, compute_row
from kerneltrick._core.runtime.arrays import Array
from kerneltrick._core.runtime.jit import borrowing_helper, helper, jit
from kerneltrick._core.runtime.threads import in_background
from kerneltrick._core.runtime.vectors import copy, fill, is_signalled, signal, zeros_like


class LazyBlock(NamedTuple):
    panels: Panels
    points: Points
    rows: Array
    K: Array
    """The block, padded."""
    is_ready: Array
    """For each row."""
    is_abandoned: Array
    """One flag, which says that no more rows are needed."""


@helper
def new_scratch(block: LazyBlock) -> Array:
    """Room for one thread to work on a row."""
    return zeros_like(block.panels.norms, len(block.panels.norms))


@jit
def write_diagonal(block: LazyBlock, diagonal: Array) -> None:
    """The whole matrix's `diagonal` is NaN until a block has needed a value, and then keeps it."""
    panels, points, rows, K = block.panels, block.points, block.rows, block.K
    scratch = new_scratch(block)
    width = PANEL_BYTES // scratch.itemsize
    for v in range(len(rows)):
        if np.isnan(diagonal[rows[v]]):
            compute_row(panels, points, rows[v], v // width, v // width + 1, scratch)
            diagonal[rows[v]] = scratch[v % width]
        K[v, v] = diagonal[rows[v]]


@borrowing_helper
def write_row(block: LazyBlock, v: int, scratch: Array) -> None:
    count, stride = block.K.shape
    compute_row(block.panels, block.points, block.rows[v], 0, len(block.panels.values), scratch)
    fill(scratch, count, 0.0, stride - count)
    copy(block.K, v * stride, scratch, 0, stride)
    signal(block.is_ready, v)


@jit
def write_ahead(block: LazyBlock, queue: Array) -> None:
    """Compute these rows in turn, until the block is abandoned."""
    scratch, is_ready, is_abandoned = new_scratch(block), block.is_ready, block.is_abandoned
    for v in queue:
        if is_signalled(is_abandoned, 0):
            return
        if not is_signalled(is_ready, v):
            write_row(block, v, scratch)


@contextmanager
def written_ahead(
    block: LazyBlock | None, order: Callable[[], Array], helpers: int
) -> Iterator[None]:
    """While the `with` statement runs, let so many other threads compute rows in this order."""
    if block is None or not helpers:
        yield
        return
    queue = functools.cache(order)  # A helper works it out, so that the caller need not wait.
    with in_background(lambda k: write_ahead(block, queue()[k::helpers].copy()), helpers):
        try:
            yield
        finally:
            block.is_abandoned[0] = 1
