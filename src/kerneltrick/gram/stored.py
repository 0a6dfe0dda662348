"""Blocks and products from kernel values that are already in memory."""

import numpy as np

from kerneltrick.gram.base import Gram, padded
from kerneltrick.gram.microkernels import CHUNK, PANEL_BYTES, add_terms
from kerneltrick.gram.tiles import zeros_like
from kerneltrick.runtime.arrays import Array, read_only
from kerneltrick.runtime.jit import helper, jit
from kerneltrick.runtime.threads import for_ranges
from kerneltrick.runtime.vectors import add_scaled, copy, dot, fill

_STRIP = 512
"""Targets read from each stored row at a time: long enough to prefetch, short enough to keep."""
READING_COST = 2.0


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


@jit
def _gather_squares(store: Array, rows: Array, offsets: Array, widths: Array, out: Array) -> None:
    place = 0
    for b in range(len(widths)):
        members = rows[offsets[b] : offsets[b + 1]]
        for row in members:
            read_row(store, row, members, False, out, place)
            place += widths[b]


def gather(store: Array, rows: Array, columns: Array, out: Array, slots: Array, threads: int) -> None:
    """Write `store[rows[i], columns]` to `out[slots[i]]`."""
    store, flat, places = read_only(store), out.reshape(-1), slots * out.shape[1]
    cycles = 2 * READING_COST * len(rows) * len(columns)
    for_ranges(
        lambda a, b: _gather(store, rows[a:b], columns, flat, places[a:b]), len(rows), cycles, threads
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
    tile = zeros_like(coef, CHUNK * _STRIP)
    sums, magnitudes, positions = np.empty(_STRIP), np.empty(_STRIP), np.arange(len(rows))
    for at in range(start, stop, _STRIP):
        strip = columns[at : min(at + _STRIP, stop)]
        is_run, width = _is_run(strip), -(-len(strip) // 64) * 64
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
                    copy(tile, (i - origin) * width, extra, ~rows[i] * len(columns) + at, len(strip))
            add_terms(tile, width, origin, positions, coef, origin, last, sums, magnitudes, 0)
        copy(out, at, sums, 0, len(strip))
        copy(out, out.shape[1] + at, magnitudes, 0, len(strip))


def add_rows(
    store: Array, extra: Array, rows: Array, coef: Array, columns: Array, out: Array, threads: int
) -> None:
    """Add `coef @ store[rows][:, columns]` and its magnitude to `out`, as the tiles would.

    A negative row `~i` stands for `extra[i]`, which holds just those columns. Sums are taken in
    `coef`'s precision.
    """
    store = read_only(store)
    cycles = READING_COST * len(rows) * len(columns)
    for_ranges(
        lambda a, b: _add_rows(store, extra, rows, coef, columns, out, a, b),
        len(columns),
        cycles,
        threads,
        PANEL_BYTES,
    )


class PrecomputedGram(Gram):
    """A symmetric matrix that the user computed, in float32 or float64. It is never copied."""

    cost = READING_COST

    def __init__(self, K: Array) -> None:
        self._K = K.T if K.flags.f_contiguous else np.ascontiguousarray(K)

    def block(self, sources: Array, targets: Array, out: Array, slots: Array, threads: int) -> None:
        gather(self._K, sources, targets, out, slots, threads)

    def squares(self, rows: Array, offsets: Array) -> Array:
        sizes = np.diff(offsets)
        out = np.zeros((sizes * padded(sizes)).sum())
        _gather_squares(read_only(self._K), rows, offsets, padded(sizes), out)
        return out

    def add_product(
        self, sources: Array, coef: Array, targets: Array, out: Array, threads: int
    ) -> None:
        add_rows(self._K, np.empty((0, 0)), sources, coef, targets, out, threads)


@jit
def _probe(K: Array, v: Array, start: int, stop: int, rows: Array, squares: Array, columns: Array) -> None:
    n = len(v)
    for i in range(start, stop):
        rows[i], squares[i] = dot(v, 0, K, i * n, n), dot(K, i * n, K, i * n, n)
        add_scaled(columns, 0, v[i], K, i * n, n)


def asymmetry(K: Array, threads: int) -> int | None:
    """A row in which K and Kᵀ differ by more than float32 rounding, or that is not finite.

    Comparing Kv with Kᵀv for a random v reads the matrix once, in order.
    """
    K, n = read_only(K.T if K.flags.f_contiguous else K), len(K)
    v = np.random.default_rng(0).uniform(1, 2, n) * (-1.0) ** np.arange(n)
    rows, squares, parts = np.empty(n), np.empty(n), []

    def probe(start: int, stop: int) -> None:
        parts.append(columns := np.zeros(n))
        _probe(K, v, start, stop, rows, squares, columns)

    for_ranges(probe, n, K.size, threads)
    with np.errstate(all="ignore"):
        excess = abs(rows - sum(parts)) - 2e-5 * np.sqrt(squares + squares.mean())
    return None if (excess <= 0).all() else int(excess.argmax())
