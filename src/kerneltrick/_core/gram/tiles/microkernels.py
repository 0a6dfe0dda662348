"""The innermost loops, generated for the target processor, the precision and the kernel.

A *panel* holds a few target rows, feature by feature, so that each vector lane is one target.
Source rows stream past it, a *chunk* at a time. A tile is the chunk × panel block of kernel values:
a metric loop fills it, the kernel's formula maps it in place, and it is summed or copied out while
it is still in the first-level cache. A panel is `PANEL_BYTES` wide or, for the last few targets,
half of that or one register.

Packing panels and holding a small tile of sums in registers follows Goto and van de Geijn, "Anatomy
of high-performance matrix multiplication" (2008).
"""

import enum
import functools
from collections.abc import Callable

import numpy as np

import kerneltrick._core.runtime.elementary  # noqa: F401
from kerneltrick._core.gram.base import Precision
from kerneltrick._core.gram.rounding import FEATURE_BLOCK, TERM_GROUP
from kerneltrick._core.runtime.simd import (
    REGISTER_BYTES,
    REGISTERS,
    Variable,
    cases,
    fma,
    inlined,
    native,
    steps,
)
from kerneltrick._core.runtime.traced import Traced
from kerneltrick.kernels._metrics import Metric

PANEL_BYTES = min(256, 8 * REGISTER_BYTES)
MOST_PANEL_ROWS = 64
"""On any processor and in either precision, a panel's width divides this."""
# Six sources by this many registers of targets use three quarters of the register file.
_TILE_ROWS = 6
_TILE_REGISTERS = REGISTERS // 8
_STREAM_REGISTERS = 4


class DistanceForm(enum.Enum):
    """How a squared distance is computed. Any other metric says how itself."""

    EXPANSION = enum.auto()
    """‖x‖² + ‖z‖² - 2 x·z: as cheap as a product, but it cancels when the norms are large."""
    DIFFERENCE = enum.auto()
    """Σ (x - z)², for dense rows."""


def _with_term(method: DistanceForm | Metric, total: Traced, x: Traced, z: Traced) -> Traced:
    if isinstance(method, Metric) and method.term:
        return total + method.term(z.like(x), z)
    return fma(z - x, z - x, total) if method is DistanceForm.DIFFERENCE else fma(z, x, total)


def _counts_zeros(method: DistanceForm | Metric) -> bool:
    return isinstance(method, Metric) and method.is_distance


def _dense(
    method: DistanceForm | Metric,
    tile: Traced,
    width: int,
    *arguments: Traced,
    in_blocks: bool = False,
    tile_rows: int = _TILE_ROWS,
) -> None:
    values, _, starts, _, features, sources, count, panel, finish = arguments
    lanes = min(width, _TILE_REGISTERS * tile.lanes) if tile_rows > 1 else width

    def sums_over(rows: list[Traced], lane: Traced, start: Traced, stop: Traced) -> list[Traced]:
        sums = [Variable(tile.constant(0, lanes)) for _ in rows]
        for k in steps(start, stop):
            z = panel.load(lane * features + k * lanes, lanes)
            for row, total in zip(rows, sums, strict=True):
                total.value = _with_term(method, total.value, row[k], z)
        return [total.value for total in sums]

    for first in steps(0, count, tile_rows):
        members = [sources[np.minimum(first + i, count - 1)] for i in range(tile_rows)]
        rows = [values + starts[member] for member in members]
        for lane in steps(0, count.like(width), lanes):
            places = [(first + i) * width + lane for i in range(tile_rows)]
            if in_blocks:  # No registers are left, so the blocks are added up in the tile.
                for place in places:
                    tile[place] = tile.constant(0, lanes)
                for start in steps(0, features, FEATURE_BLOCK):
                    parts = sums_over(
                        rows, lane, start, np.minimum(start + FEATURE_BLOCK, features)
                    )
                    for place, part in zip(places, parts, strict=True):
                        tile[place] = tile.load(place, lanes) + part
                totals = [tile.load(place, lanes) for place in places]
            else:
                totals = sums_over(rows, lane, 0, features)
            for place, member, total in zip(places, members, totals, strict=True):
                tile[place] = finish(total, member, lane)


def _sparse(method: DistanceForm | Metric, tile: Traced, width: int, *arguments: Traced) -> None:
    values, columns, starts, slots, _, sources, count, panel, finish = arguments
    for i in steps(0, count):
        member = sources[i]
        total = Variable(tile.constant(0, width))
        for entry in steps(starts[member], starts[member + 1]):
            z = panel.load(slots[columns[entry]].widened() * width, width)
            total.value = _with_term(method, total.value, values[entry], z)
            if _counts_zeros(method):  # The panel's norm will stand in for every term at zero.
                total.value -= abs(z)
        tile[i * width] = finish(total.value, member, 0)


def _binary(method: DistanceForm | Metric, tile: Traced, width: int, *arguments: Traced) -> None:
    _, columns, starts, slots, _, sources, count, panel, finish = arguments
    flags = panel.as_bytes()
    for i in steps(0, count):
        member = sources[i]
        total = Variable(flags.constant(0, width))
        for entry in steps(starts[member], starts[member + 1]):
            total.value += flags.load(slots[columns[entry]].widened() * width, width)
        tile[i * width] = finish(total.value.counted(tile), member, 0)


@inlined
def set_flag(panel: Traced, at: Traced) -> None:
    flags = panel.as_bytes()
    flags[at] = flags.constant(1, 0)


class RowFormat(enum.Enum):
    DENSE = enum.member(_dense)
    WIDE = enum.member(functools.partial(_dense, in_blocks=True))
    """Dense rows of so many features that each sum is taken in blocks, to keep its error small."""
    SPARSE = enum.member(_sparse)
    """Sums run straight through a row. Blocks of its entries would make K[i, j] ≠ K[j, i]."""
    BINARY = enum.member(_binary)
    """Sparse rows of at most 255 ones. A panel has a byte per lane, and inner products count."""


def strip_width(dtype: Precision) -> int:
    """A dense panel is stored as strips of this many lanes, each feature by feature."""
    return _TILE_REGISTERS * REGISTER_BYTES // np.dtype(dtype).itemsize


def _finisher(
    row_format: RowFormat, method: DistanceForm | Metric, norms: Traced, panel_norms: Traced
) -> Callable[[Traced, Traced, Traced], Traced]:
    """What turns a sum over features into the metric, for one source and some lanes of a panel."""

    def finish(total: Traced, member: Traced, lane: Traced) -> Traced:
        own = panel_norms.load(lane, total.lanes)
        if method is DistanceForm.EXPANSION:
            return fma(total, -2, own + norms[member])
        if isinstance(method, Metric) and method.finish:
            return method.finish(total, own + norms[member])
        return total + own if row_format is RowFormat.SPARSE and _counts_zeros(method) else total

    return finish


@functools.cache
def metric_loop(dtype: Precision, row_format: RowFormat, method: DistanceForm | Metric) -> int:
    """The address of the function that fills a tile with metric values."""

    def trace(
        tile: Traced, width: Traced, norms: Traced, panel_norms: Traced, *arguments: Traced
    ) -> None:
        finish = _finisher(row_format, method, norms, panel_norms)
        full = PANEL_BYTES // tile.itemsize
        for known in cases(width, sorted({tile.lanes, full // 2, full})):
            row_format.value(method, tile, known, *arguments, finish)

    rows = [dtype, np.int32, np.int64, np.int32, int]
    return native(trace, [dtype, int, dtype, dtype, *rows, np.int64, int, dtype])


@functools.cache
def row_loop(dtype: Precision, row_format: RowFormat, method: DistanceForm | Metric) -> int:
    """The same for one source and a range of whole panels, each of which is a single strip."""
    fill_tile = row_format.value
    if row_format is RowFormat.DENSE:
        fill_tile = functools.partial(_dense, tile_rows=1)

    def trace(
        out: Traced, first: Traced, last: Traced, norms: Traced, panel_norms: Traced, *rest: Traced
    ) -> None:
        *rows, sources, v, panels, panel_size = rest
        width = PANEL_BYTES // out.itemsize
        for p in steps(first, last):
            finish = _finisher(row_format, method, norms, panel_norms + p * width)
            tile, panel = out + (p - first) * width, panels + p * panel_size
            fill_tile(method, tile, width, *rows, sources + v, v.like(1), panel, finish)

    rows = [dtype, np.int32, np.int64, np.int32, int]
    return native(trace, [dtype, int, int, dtype, dtype, *rows, np.int64, int, dtype, int])


@functools.cache
def formula_loop(
    dtype: Precision, function: Callable[..., Traced], constants: tuple[int, ...], count: int
) -> int:
    """The address of the function that maps a tile in place, by a formula of `count` numbers."""

    def trace(tile: Traced, size: Traced, numbers: Traced) -> None:
        lanes = _STREAM_REGISTERS * tile.lanes
        parameters = [*constants, *(numbers[i] for i in range(count))]
        for at in steps(0, size, lanes):
            tile[at] = function(tile.load(at, lanes), *parameters)

    return native(trace, [dtype, int, dtype])


@inlined
def add_terms(
    tile: Traced,
    width: Traced,
    origin: Traced,
    positions: Traced,
    coef: Traced,
    first: Traced,
    last: Traced,
    sums: Traced,
    magnitudes: Traced,
    at: Traced,
) -> None:
    """Add terms `first:last`, whose positions count from the tile's `origin`, to float64 totals.

    It covers whole multiples of four registers, whatever the width.
    """
    lanes = _STREAM_REGISTERS * tile.lanes
    for lane in steps(0, width, lanes):
        total, magnitude = Variable(tile.constant(0, lanes)), Variable(tile.constant(0, lanes))
        for group in steps(first, last, TERM_GROUP):
            subtotal = Variable(tile.constant(0, lanes))
            for term in steps(group, np.minimum(group + TERM_GROUP, last)):
                values = tile.load((positions[term] - origin) * width + lane, lanes)
                subtotal.value = fma(values, coef[term], subtotal.value)
                magnitude.value = fma(abs(values), abs(coef[term]), magnitude.value)
            total.value += subtotal.value
        for out, part in ((sums, total), (magnitudes, magnitude)):
            out[at + lane] = out.load(at + lane, lanes) + part.value.widened()


@inlined
def add_mirrored_terms(
    tile: Traced, count: Traced, coef: Traced, sums: Traced, magnitudes: Traced, at: Traced
) -> None:
    """Add a whole float64 panel's terms to the totals of the tile's `count` sources."""
    width = PANEL_BYTES // tile.itemsize
    weights = coef.load(0, width)
    for i in steps(0, count):
        terms = tile.load(i * width, width) * weights
        sums[at + i] = sums[at + i] + terms.total()
        magnitudes[at + i] = magnitudes[at + i] + abs(terms).total()
