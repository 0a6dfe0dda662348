"""Compiled drivers that cover a block or a product with tiles; see `microkernels`."""

from typing import NamedTuple

import numpy as np

from kerneltrick._core.gram.rounding import CHUNK, FEATURE_BLOCK
from kerneltrick._core.gram.rows import FlatRows
from kerneltrick._core.gram.tiles.microkernels import (
    PANEL_BYTES,
    add_mirrored_terms,
    add_terms,
    set_flag,
)
from kerneltrick._core.gram.tiles.neighbourhoods import Neighbours, nearby
from kerneltrick._core.gram.tiles.schedule import (
    BY_SIGN,
    START,
    STOP,
    SUM_ALONE,
    SUM_AND_MAGNITUDE,
    TOTAL,
    Schedule,
    put_positive_first,
    write_single_runs,
)
from kerneltrick._core.runtime.arrays import Array
from kerneltrick._core.runtime.jit import borrowing_helper, helper, jit
from kerneltrick._core.runtime.simd import REGISTER_BYTES, call
from kerneltrick._core.runtime.vectors import add_scaled, copy, fill, zeros_like

_FIRST_SOURCE, _LAST_SOURCE, _FIRST_TARGET, _LAST_TARGET, _BASE = range(5)


class Points(NamedTuple):
    """Rows in a tile's precision, with their norms."""

    rows: FlatRows
    norms: Array
    is_binary: bool


class Plan(NamedTuple):
    """The generated loops for one kernel, row format and precision."""

    metric: int
    formula: int
    numbers: Array
    strip: int
    is_binary: bool
    repair: int
    """What recomputes sparse distances that cancellation has spoiled, or 0."""


@helper
def _workspace(points: Points, targets: Array) -> tuple[Array, Array, Array, Array]:
    """The tile, the panel, its norms, and each column's row in a sparse panel (0 if all zero)."""
    rows, lanes = points.rows, PANEL_BYTES // points.norms.itemsize
    depth = rows.width
    if rows.is_sparse:
        depth = entries = 0
        for t in range(len(targets)):  # The most entries in any run of `lanes` targets.
            entries += rows.starts[targets[t] + 1] - rows.starts[targets[t]]
            if t >= lanes:
                entries -= rows.starts[targets[t - lanes] + 1] - rows.starts[targets[t - lanes]]
            depth = max(depth, min(entries, rows.width) + 1)
    slots = np.empty(rows.width if rows.is_sparse else 0, np.int32)
    fill(slots, 0, 0, len(slots))
    tile = zeros_like(points.norms, (CHUNK + 1) * lanes)
    widest = _next_panel(tile, targets, 0)[1]
    return tile, zeros_like(tile, depth * widest + 1), zeros_like(tile, lanes), slots


@helper
def _next_panel(tile: Array, targets: Array, at: int) -> tuple[Array, int]:
    """The targets in the panel that starts `at`, and its width."""
    narrow, width = REGISTER_BYTES // tile.itemsize, PANEL_BYTES // tile.itemsize
    if len(targets) - at <= width // 2 + narrow:
        width = narrow if len(targets) - at <= narrow else width // 2
    return targets[at : at + width], width


@borrowing_helper
def _pack_dense(rows: FlatRows, members: Array, strip: int, panel: Array) -> None:
    # A block of features at a time, so that its part of the panel stays in the first-level cache.
    for first in range(0, rows.width, FEATURE_BLOCK):
        for lane in range(len(members)):
            start = rows.starts[members[lane]]
            at = (lane & -strip) * rows.width + (lane & (strip - 1))
            for k in range(first, min(first + FEATURE_BLOCK, rows.width)):
                panel[np.uint64(at + k * strip)] = rows.values[np.uint64(start + k)]


@borrowing_helper
def pack(
    plan: Plan, points: Points, members: Array, width: int, panel: Array, norms: Array, slots: Array
) -> None:
    """Copy some rows to a panel. A sparse column that has no slot yet is given the next."""
    rows, used = points.rows, 0
    for lane in range(len(members)):
        norms[lane] = points.norms[members[lane]]
    if not rows.is_sparse:
        _pack_dense(rows, members, min(width, plan.strip), panel)
        return
    for lane in range(len(members)):
        start, stop = rows.starts[members[lane]], rows.starts[members[lane] + 1]
        for entry in range(np.uint64(start), np.uint64(stop)):
            column = np.uint64(rows.columns[entry])
            used += slots[column] == 0
            slot = slots[column] = slots[column] if slots[column] else used
            if plan.is_binary:
                set_flag(panel, slot * width + lane)
            else:
                panel[np.uint64(slot * width + lane)] = rows.values[entry]


@borrowing_helper
def _unpack(
    plan: Plan, rows: FlatRows, members: Array, width: int, panel: Array, slots: Array
) -> None:
    """Return a sparse panel to all zeros."""
    if rows.is_sparse:
        used = 0
        for member in members:
            for entry in range(np.uint64(rows.starts[member]), np.uint64(rows.starts[member + 1])):
                column = np.uint64(rows.columns[entry])
                used = max(used, slots[column])
                slots[column] = 0
        fill(panel, 0, 0.0, (used + 1) * width // (panel.itemsize if plan.is_binary else 1) + 1)


@borrowing_helper
def _fill_tile(
    plan: Plan,
    x: Points,
    chunk: Array,
    z: Points,
    members: Array,
    width: int,
    workspace: tuple[Array, Array, Array, Array],
) -> None:
    tile, panel, norms, slots = workspace
    rows = x.rows
    # fmt: off
    call(plan.metric, tile, width, x.norms, norms, rows.values, rows.columns, rows.starts, slots,
         rows.width, chunk, len(chunk), panel)
    if plan.repair:
        call(plan.repair, tile, width, chunk, len(chunk), x.norms, rows.values, rows.columns,
             rows.starts, members, len(members), z.norms, z.rows.values, z.rows.columns,
             z.rows.starts)
    # fmt: on
    call(plan.formula, tile, len(chunk) * width, plan.numbers)


@borrowing_helper
def _report(totals: Array, held: int, targets: int, out: Array, at: int) -> None:
    """Add a panel's totals to `out`, from its column `at`."""
    _, count, stride = out.shape
    lanes = len(totals) // (2 * count)
    for s in range(count):
        first, second = 2 * s * lanes, (2 * s + 1) * lanes
        sum_at, magnitude_at = s * stride + at, (count + s) * stride + at
        if held == BY_SIGN:
            for lane in range(targets):
                positive, negative = (
                    totals[np.uint64(first + lane)],
                    totals[np.uint64(second + lane)],
                )
                totals[np.uint64(first + lane)] = positive + negative
                totals[np.uint64(second + lane)] = positive - negative
        add_scaled(out, sum_at, 1.0, totals, first, targets)
        if held != SUM_ALONE:
            add_scaled(out, magnitude_at, 1.0, totals, second, targets)


@jit
def product(
    plan: Plan,
    x: Points,
    sources: Array,
    schedule: Schedule,
    z: Points,
    targets: Array,
    near: Neighbours,
    out: Array,
    first: int,
) -> None:
    """Add each sum at `targets[t]` to `out[0, :, first + t]`, and any magnitudes to `out[1]`."""
    workspace = tile, panel, norms, slots = _workspace(z, targets)
    count, held, positions, coef, runs, chunk_offsets = schedule
    lanes, used = PANEL_BYTES // tile.itemsize, len(sources)
    totals = np.empty(2 * count * lanes)
    if not len(chunk_offsets):
        if held == BY_SIGN:
            new_sources, new_coef = np.empty(used, np.int64), zeros_like(coef, used)
            put_positive_first(sources, coef, new_sources, new_coef)
            sources, coef = new_sources, new_coef
        chunk_offsets = np.empty(used // CHUNK + 2, np.int64)
        runs = np.empty((len(chunk_offsets), 3), np.int64)
        write_single_runs(coef, used, held, runs, chunk_offsets)
    kept, kept_coef = sources, coef  # Those near the panel.
    if len(near.source_cell):
        kept, kept_coef = np.empty(used, np.int64), zeros_like(coef, used)
    at = 0
    while at < len(targets):
        members, width = _next_panel(tile, targets, at)
        pack(plan, z, members, width, panel, norms, slots)
        fill(totals, 0, 0.0, len(totals))
        if len(near.source_cell):
            used = nearby(near, members, sources, coef, kept, kept_coef)
            write_single_runs(kept_coef, used, held, runs, chunk_offsets)
        for origin in range(0, used, CHUNK):
            _fill_tile(
                plan, x, kept[origin : min(origin + CHUNK, used)], z, members, width, workspace
            )
            for run in range(chunk_offsets[origin // CHUNK], chunk_offsets[origin // CHUNK + 1]):
                start, stop, total = runs[run, START], runs[run, STOP], runs[run, TOTAL] * lanes
                # fmt: off
                if held == SUM_AND_MAGNITUDE:
                    add_terms(tile, width, origin, positions, kept_coef, start, stop, total, totals,
                              totals[lanes:])
                else:
                    add_terms(tile, width, origin, positions, kept_coef, start, stop, total, totals)
                # fmt: on
        _report(totals, held, len(members), out, first + at)
        _unpack(plan, z.rows, members, width, panel, slots)
        at += width


@jit
def mirrored_product(
    plan: Plan,
    x: Points,
    rows: Array,
    coef: Array,
    out: Array,
    first: int,
    last: int,
    start: int,
    stop: int,
    mirrored: Array,
) -> None:
    """Use each float64 value of sources `rows[first:last]` and targets `rows[start:stop]` twice.

    The targets fill whole panels. Their sums and magnitudes are added to their places in `out`, and
    those of the sources to `mirrored`.
    """
    workspace = tile, panel, norms, slots = _workspace(x, rows[start:stop])
    width, positions = PANEL_BYTES // tile.itemsize, np.empty(CHUNK, np.int64)
    for k in range(CHUNK):
        positions[k] = k
    for at in range(start, stop, width):
        members = rows[at : at + width]
        pack(plan, x, members, width, panel, norms, slots)
        for origin in range(first, last, CHUNK):
            chunk = rows[origin : min(origin + CHUNK, last)]
            _fill_tile(plan, x, chunk, x, members, width, workspace)
            add_terms(tile, width, 0, positions, coef[origin:], 0, len(chunk), at, out[0], out[1])
            add_mirrored_terms(
                tile, len(chunk), coef[at:], mirrored[0], mirrored[1], origin - first
            )
        _unpack(plan, x.rows, members, width, panel, slots)


@jit
def blocks(
    plan: Plan,
    x: Points,
    z: Points,
    sources: Array,
    places: Array,
    targets: Array,
    segments: Array,
    out: Array,
    direct: bool,
    transposed: bool,
) -> None:
    """Compute blocks of K[sources, targets] into the flat `out`.

    Each row of `segments` is a block: a range of sources, a range of targets, and a `base`. Value
    (i, t) is written `direct` to `places[i] + t - base`, or `transposed` to `places[t] + i - base`.
    With both, the sources are the targets, and only one triangle is computed.
    """
    workspace = tile, panel, norms, slots = _workspace(z, targets)
    for b in range(len(segments)):
        first, last = segments[b, _FIRST_SOURCE], segments[b, _LAST_SOURCE]
        at, stop = segments[b, _FIRST_TARGET], segments[b, _LAST_TARGET]
        base = segments[b, _BASE]
        while at < stop:
            members, width = _next_panel(tile, targets[:stop], at)
            pack(plan, z, members, width, panel, norms, slots)
            for origin in range(at if direct and transposed else first, last, CHUNK):
                chunk = sources[origin : min(origin + CHUNK, last)]
                _fill_tile(plan, x, chunk, z, members, width, workspace)
                if direct:
                    for i in range(len(chunk)):
                        copy(out, places[origin + i] + at - base, tile, i * width, len(members))
                if transposed:
                    for lane in range(len(members)):
                        place = places[at + lane] + origin - base
                        for i in range(len(chunk)):
                            out[np.uint64(place + i)] = tile[np.uint64(i * width + lane)]
            _unpack(plan, z.rows, members, width, panel, slots)
            at += width
