"""Rows that are kept in panels, so that a few new rows meet them in full vector registers.

A tile's lanes are its targets, so one new row as a target would leave most lanes idle. Here the new
rows are the sources instead.
"""

from typing import NamedTuple

import numpy as np

from kerneltrick._core import policy
from kerneltrick._core.gram.rounding import CHUNK
from kerneltrick._core.gram.tiles.drivers import Plan, Points, pack
from kerneltrick._core.gram.tiles.microkernels import PANEL_BYTES, sum_of_terms
from kerneltrick._core.gram.tiles.schedule import START, STOP, TOTAL, Schedule
from kerneltrick._core.runtime.arrays import Array, aligned
from kerneltrick._core.runtime.jit import borrowing_helper, jit
from kerneltrick._core.runtime.simd import call
from kerneltrick._core.runtime.vectors import fill


class Panels(NamedTuple):
    plan: Plan
    """Its `metric` is a `microkernels.row_loop`."""
    values: Array
    """One row for each panel."""
    norms: Array
    slots: Array
    """Each column's place in a sparse panel, which is the same in all of them."""


def empty_panels(plan: Plan, shape: tuple[int, int], columns: int) -> Panels:
    dtype = plan.numbers.dtype
    lanes = PANEL_BYTES // dtype.itemsize
    return Panels(
        plan._replace(strip=lanes),
        values=aligned(shape, dtype),
        norms=np.zeros(shape[0] * lanes, dtype),
        slots=np.arange(1, columns + 1, dtype=np.int32),
    )


@jit
def fill_panels(panels: Panels, points: Points, rows: Array, first: int, last: int) -> None:
    width = PANEL_BYTES // panels.norms.itemsize
    for p in range(first, last):
        panel, members = panels.values[p], rows[p * width : (p + 1) * width]
        fill(panel, 0, 0.0, len(panel))
        pack(panels.plan, points, members, width, panel, panels.norms[p * width :], panels.slots)


@borrowing_helper
def compute_row(panels: Panels, x: Points, row: int, first: int, last: int, out: Array) -> None:
    """One row's values at a range of panels, from the start of `out`."""
    plan, rows = panels.plan, x.rows
    # fmt: off
    call(plan.metric, out, first, last, x.norms, panels.norms, rows.values, rows.columns,
         rows.starts, panels.slots, rows.width, row, panels.values, panels.values.shape[1])
    # fmt: on
    call(plan.formula, out, (last - first) * (PANEL_BYTES // out.itemsize), plan.numbers)


@jit
def compute_rows(panels: Panels, z: Points, out: Array) -> None:
    """Row `i` of `out` gets the values of new row `i` at all the panels."""
    count, size = panels.values.shape
    step = 1 + policy.PACKED_STRETCH_BYTES // (size * out.itemsize + PANEL_BYTES)
    for first in range(0, count, step):
        last, at = min(first + step, count), first * (PANEL_BYTES // out.itemsize)
        for row in range(len(out)):
            compute_row(panels, z, row, first, last, out[row][at:])


@jit
def add_up(values: Array, schedule: Schedule, out: Array) -> None:
    """Add each sum over each row of `values` to `out`, of shape (sums, rows).

    Terms come in a tile's order, so that a row's result is the same in a batch of any size.
    """
    _, _, positions, coef, runs, chunk_offsets = schedule
    for row in range(len(values)):
        own = values[row]
        if not len(chunk_offsets):
            for start in range(0, len(coef), CHUNK):
                out[0, row] += sum_of_terms(
                    own, positions, coef, start, min(start + CHUNK, len(coef))
                )
        for k in range(len(runs)):
            start, stop = runs[k, START], runs[k, STOP]
            out[runs[k, TOTAL] // 2, row] += sum_of_terms(own, positions, coef, start, stop)
