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

from kerneltrick._core.gram.tiles.drivers import Plan, Points, pack
from kerneltrick._core.gram.tiles.microkernels import PANEL_BYTES
from kerneltrick._core.runtime.arrays import Array
from kerneltrick._core.runtime.jit import helper, jit
from kerneltrick._core.runtime.simd import call
from kerneltrick._core.runtime.threads import in_background
from kerneltrick._core.runtime.vectors import copy, fill, is_signalled, signal, zeros_like


class LazyBlock(NamedTuple):
    plan: Plan
    """Its `metric` is a `microkernels.row_loop`."""
    points: Points
    rows: Array
    panels: Array
    """One row for each panel."""
    norms: Array
    slots: Array
    """Each column's place in a sparse panel, which is the same in all of them."""
    K: Array
    """The block, padded."""
    is_ready: Array
    """For each row."""
    is_abandoned: Array
    """One flag, which says that no more rows are needed."""


@helper
def new_scratch(block: LazyBlock) -> Array:
    """Room for one thread to work on a row."""
    return zeros_like(block.norms, len(block.norms))


@helper
def _compute(block: LazyBlock, v: int, first_panel: int, last_panel: int, scratch: Array) -> None:
    """Row `v`'s values at some panels, from the start of `scratch`."""
    plan, x, panels = block.plan, block.points, block.panels
    # fmt: off
    call(plan.metric, scratch, first_panel, last_panel, x.norms, block.norms, x.rows.values,
         x.rows.columns, x.rows.starts, block.slots, x.rows.width, block.rows, v, panels,
         panels.shape[1])
    # fmt: on
    width = PANEL_BYTES // scratch.itemsize
    call(plan.formula, scratch, (last_panel - first_panel) * width, plan.numbers)


@jit
def prepare(block: LazyBlock, diagonal: Array) -> None:
    """Pack the panels, and write the block's diagonal.

    The whole matrix's `diagonal` is NaN until some block has needed a value, and then keeps it.
    """
    fill(block.panels, 0, 0.0, block.panels.size)
    width, scratch = PANEL_BYTES // block.norms.itemsize, new_scratch(block)
    for p in range(len(block.panels)):
        members, norms = block.rows[p * width : (p + 1) * width], block.norms[p * width :]
        pack(block.plan, block.points, members, width, block.panels[p], norms, block.slots)
        for lane in range(len(members)):
            v = p * width + lane
            if np.isnan(diagonal[members[lane]]):
                _compute(block, v, p, p + 1, scratch)
                diagonal[members[lane]] = scratch[lane]
            block.K[v, v] = diagonal[members[lane]]


@helper
def write_row(block: LazyBlock, v: int, scratch: Array) -> None:
    count, stride = block.K.shape
    _compute(block, v, 0, len(block.panels), scratch)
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
