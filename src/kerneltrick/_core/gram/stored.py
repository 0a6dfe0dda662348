"""Blocks and products from kernel values that are already in memory."""

import numpy as np

from kerneltrick._core import policy
from kerneltrick._core.gram.rounding import CHUNK
from kerneltrick._core.gram.tiles.microkernels import MOST_PANEL_ROWS, PANEL_BYTES, add_terms
from kerneltrick._core.runtime.arrays import Array, read_only
from kerneltrick._core.runtime.jit import helper, jit
from kerneltrick._core.runtime.threads import for_ranges
from kerneltrick._core.runtime.vectors import add_scaled, copy, fill, zeros_like


@helper
def read_row(store: Array, row: int, columns: Array, is_run: bool, out: Array, place: int) -> None:
    if is_run:
        copy(out, place, store, row * store.shape[1] + columns[0], len(columns))
    else:
        values = store[row]
        for t in range(len(columns)):
            out[np.uint64(place + t)] = values[np.uint64(columns[t])]


@helper
def _is_run(columns: Array) -> bool:
    gaps = len(columns) == 0
    for t in range(len(columns)):
        gaps |= columns[t] != columns[0] + t
    return not gaps


@jit
def _gather(store: Array, rows: Array, columns: Array, out: Array, places: Array) -> None:
    is_run = _is_run(columns)
    for i in range(len(rows)):
        read_row(store, rows[i], columns, is_run, out, places[i])


def gather(
    store: Array, rows: Array, columns: Array, out: Array, slots: Array, threads: int
) -> None:
    """Write `store[rows[i], columns]` to `out[slots[i]]`."""
    store = read_only(store)
    flat, places = out.reshape(-1), slots * out.shape[1]
    cycles = 2 * policy.READING_COST * len(rows) * len(columns)
    for_ranges(
        lambda a, b: _gather(store, rows[a:b], columns, flat, places[a:b]),
        len(rows),
        cycles,
        threads,
    )


@jit
def _add_rows(
    store: Array,
    extra: Array,
    rows: Array,
    coef: Array,
    columns: Array,
    out: Array,
    start: int,
    stop: int,
) -> None:
    tile = zeros_like(coef, CHUNK * policy.STORED_STRIP)
    sums, magnitudes, positions = (
        np.empty(policy.STORED_STRIP),
        np.empty(policy.STORED_STRIP),
        np.arange(len(rows)),
    )
    for at in range(start, stop, policy.STORED_STRIP):
        strip = columns[at : min(at + policy.STORED_STRIP, stop)]
        is_run = _is_run(strip)
        width = -(-len(strip) // MOST_PANEL_ROWS) * MOST_PANEL_ROWS
        fill(sums, 0, 0.0, width)
        fill(magnitudes, 0, 0.0, width)
        add_scaled(sums, 0, 1.0, out, at, len(strip))
        add_scaled(magnitudes, 0, 1.0, out, out.shape[1] + at, len(strip))
        for origin in range(0, len(rows), CHUNK):
            last = min(origin + CHUNK, len(rows))
            for i in range(origin, last):
                if rows[i] >= 0:
                    read_row(store, rows[i], strip, is_run, tile, (i - origin) * width)
                else:
                    copy(
                        tile, (i - origin) * width, extra, ~rows[i] * len(columns) + at, len(strip)
                    )
            add_terms(tile, width, origin, positions, coef, origin, last, 0, sums, magnitudes)
        copy(out, at, sums, 0, len(strip))
        copy(out, out.shape[1] + at, magnitudes, 0, len(strip))


def add_rows(
    store: Array, extra: Array, rows: Array, coef: Array, columns: Array, out: Array, threads: int
) -> None:
    """Add `coef @ store[rows][:, columns]` and its magnitude to `out`.

    A negative row `~i` stands for `extra[i]`, which holds just those columns. Sums are taken in
    `coef`'s precision.
    """
    store = read_only(store)
    cycles = policy.READING_COST * len(rows) * len(columns)
    for_ranges(
        lambda a, b: _add_rows(store, extra, rows, coef, columns, out, a, b),
        len(columns),
        cycles,
        threads,
        PANEL_BYTES,
    )
