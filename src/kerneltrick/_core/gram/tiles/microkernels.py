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
from typing import NamedTuple

import numpy as np

import kerneltrick._core.runtime.elementary  # noqa: F401
from kerneltrick._core.gram.base import Precision
from kerneltrick._core.gram.rounding import FEATURE_BLOCK, TERM_GROUP
from kerneltrick._core.gram.tiles.grids import HEADER_WORDS, START_WORD, STEP_WORD, Packing
from kerneltrick._core.runtime.integer_dot import SUM_BITS, integer_dot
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


class _RealSums:
    """How a tile sums over the features of one block of its rows."""

    header_words = 0

    def __init__(self, method: DistanceForm | Metric, block_words: int = 0) -> None:
        self.method, self.block_words = method, block_words

    def start(self, source: Traced, lanes: int) -> Traced:
        return source.constant(0, lanes)

    def add(self, total: Traced, x: Traced, z: Traced) -> Traced:
        if isinstance(self.method, Metric) and self.method.term:
            return total + self.method.term(z.like(x), z)
        if self.method is DistanceForm.DIFFERENCE:
            return fma(z - x, z - x, total)
        return fma(z, x, total)

    def end(self, total: Traced, source: Traced, targets: Callable[[int], Traced]) -> Traced:
        """`source` points to one row's block, and `targets(k)` is word k of the others'."""
        return total


class _IntegerSums(_RealSums):
    """The inner products of rows on a grid; see `grids`."""

    header_words = HEADER_WORDS

    def __init__(self, method: DistanceForm | Metric, packing: Packing) -> None:
        super().__init__(method, packing.block_words)
        self._bits = packing.bits

    def start(self, source: Traced, lanes: int) -> Traced:
        return source[START_WORD].splat(lanes).as_integers(SUM_BITS)

    def add(self, total: Traced, x: Traced, z: Traced) -> Traced:
        return integer_dot(total, z.like(x).as_integers(self._bits), z.as_integers(self._bits))

    def end(self, total: Traced, source: Traced, targets: Callable[[int], Traced]) -> Traced:
        scale = targets(STEP_WORD) * source[STEP_WORD]
        if total.lanes > scale.lanes:  # A float64 word has two sums.
            total = total.picked(range(0, total.lanes, 2)) + total.picked(range(1, total.lanes, 2))
        return total.as_reals(source) * scale


def _counts_zeros(method: DistanceForm | Metric) -> bool:
    return isinstance(method, Metric) and method.is_distance


def _dense(sums: _RealSums, tile: Traced, width: int, *arguments: Traced, tile_rows: int) -> None:
    values, _, starts, _, words, source, count, panel, finish = arguments
    lanes = min(width, _TILE_REGISTERS * tile.lanes) if tile_rows > 1 else width

    def block_sums(rows: list[Traced], strip: Traced, start: Traced, stop: Traced) -> list[Traced]:
        def targets(word: Traced) -> Traced:
            return strip.load((start + word) * lanes, lanes)

        blocks = [row + start for row in rows]
        totals = [Variable(sums.start(block, lanes)) for block in blocks]
        for k in steps(sums.header_words, stop - start):
            z = targets(k)
            for block, total in zip(blocks, totals, strict=True):
                total.value = sums.add(total.value, block[k], z)
        return [sums.end(totals[i].value, blocks[i], targets) for i in range(tile_rows)]

    for first in steps(0, count, tile_rows):
        members = [source(np.minimum(first + i, count - 1)) for i in range(tile_rows)]
        rows = [values + starts[member] for member in members]
        for lane in steps(0, count.like(width), lanes):
            places = [(first + i) * width + lane for i in range(tile_rows)]
            strip = panel + lane * words
            if sums.block_words:  # No registers are left, so the blocks are added up in the tile.
                for place in places:
                    tile[place] = tile.constant(0, lanes)
                size = sums.header_words + sums.block_words
                for start in steps(0, words, size):
                    parts = block_sums(rows, strip, start, np.minimum(start + size, words))
                    for place, part in zip(places, parts, strict=True):
                        tile[place] = tile.load(place, lanes) + part
                totals = [tile.load(place, lanes) for place in places]
            else:
                totals = block_sums(rows, strip, words.like(0), words)
            for place, member, total in zip(places, members, totals, strict=True):
                tile[place] = finish(total, member, lane)


def _sparse(sums: _RealSums, tile: Traced, width: int, *arguments: Traced) -> None:
    values, columns, starts, slots, _, source, count, panel, finish = arguments

    def targets(column: Traced) -> Traced:
        return panel.load(slots[column].widened() * width, width)

    for i in steps(0, count):
        member = source(i)
        row = values + starts[member]
        total = Variable(sums.start(row, width))
        for entry in steps(starts[member] + sums.header_words, starts[member + 1]):
            z = targets(columns[entry])
            total.value = sums.add(total.value, values[entry], z)
            if _counts_zeros(sums.method):  # The panel's norm will stand in for every term at zero.
                total.value -= abs(z)
        tile[i * width] = finish(sums.end(total.value, row, targets), member, 0)


def _binary(sums: _RealSums, tile: Traced, width: int, *arguments: Traced) -> None:
    _, columns, starts, slots, _, source, count, panel, finish = arguments
    flags = panel.as_bytes()
    for i in steps(0, count):
        member = source(i)
        total = Variable(flags.constant(0, width))
        for entry in steps(starts[member], starts[member + 1]):
            total.value += flags.load(slots[columns[entry]].widened() * width, width)
        products = total.value.extended(SUM_BITS, is_signed=False).as_reals(tile)
        tile[i * width] = finish(products, member, 0)


@inlined
def set_flag(panel: Traced, at: Traced) -> None:
    flags = panel.as_bytes()
    flags[at] = flags.constant(1, 0)


class RowFormat(enum.Enum):
    DENSE = enum.auto()
    WIDE = enum.auto()
    """Dense rows of so many features that each sum is taken in blocks, to keep its error small."""
    SPARSE = enum.auto()
    """Sums run straight through a row. Blocks of its entries would make K[i, j] ≠ K[j, i]."""
    BINARY = enum.auto()
    """Sparse rows of at most 255 ones. A panel has a byte per lane, and inner products count."""


class TileKind(NamedTuple):
    """All that a metric loop is generated for."""

    dtype: Precision
    row_format: RowFormat
    method: DistanceForm | Metric
    packing: Packing | None
    """If the rows are on a grid."""

    def fill(self, tile: Traced, width: int, *arguments: Traced, tile_rows: int) -> None:
        sums = _RealSums(self.method, FEATURE_BLOCK if self.row_format is RowFormat.WIDE else 0)
        if self.packing:
            sums = _IntegerSums(self.method, self.packing)
        if self.row_format is RowFormat.BINARY:
            _binary(sums, tile, width, *arguments)
        elif self.row_format is RowFormat.SPARSE:
            _sparse(sums, tile, width, *arguments)
        else:
            _dense(sums, tile, width, *arguments, tile_rows=tile_rows)


def strip_width(dtype: Precision) -> int:
    """A dense panel is stored as strips of this many lanes, each feature by feature."""
    return _TILE_REGISTERS * REGISTER_BYTES // np.dtype(dtype).itemsize


def _finisher(
    kind: TileKind, norms: Traced, panel_norms: Traced
) -> Callable[[Traced, Traced, Traced], Traced]:
    """What turns a sum over features into the metric, for one source and some lanes of a panel."""
    row_format, method = kind.row_format, kind.method

    def finish(total: Traced, member: Traced, lane: Traced) -> Traced:
        own = panel_norms.load(lane, total.lanes)
        if method is DistanceForm.EXPANSION:
            return fma(total, -2, own + norms[member])
        if isinstance(method, Metric) and method.finish:
            return method.finish(total, own + norms[member])
        return total + own if row_format is RowFormat.SPARSE and _counts_zeros(method) else total

    return finish


@functools.cache
def metric_loop(kind: TileKind) -> int:
    """The address of the function that fills a tile with metric values."""

    def trace(
        tile: Traced, width: Traced, norms: Traced, panel_norms: Traced, *arguments: Traced
    ) -> None:
        *rows, sources, count, panel = arguments
        finish = _finisher(kind, norms, panel_norms)
        full = PANEL_BYTES // tile.itemsize
        for known in cases(width, sorted({tile.lanes, full // 2, full})):
            kind.fill(
                tile, known, *rows, sources.__getitem__, count, panel, finish, tile_rows=_TILE_ROWS
            )

    dtype = kind.dtype
    rows = [dtype, np.int32, np.int64, np.int32, int]
    return native(trace, [dtype, int, dtype, dtype, *rows, np.int64, int, dtype], is_kept=True)


@functools.cache
def row_loop(kind: TileKind) -> int:
    """The same for one source and a range of whole panels, each of which is a single strip."""

    def trace(
        out: Traced, first: Traced, last: Traced, norms: Traced, panel_norms: Traced, *rest: Traced
    ) -> None:
        *rows, source, panels, panel_size = rest
        width = PANEL_BYTES // out.itemsize
        for p in steps(first, last):
            finish = _finisher(kind, norms, panel_norms + p * width)
            tile, panel = out + (p - first) * width, panels + p * panel_size
            kind.fill(
                tile, width, *rows, lambda _: source, source.like(1), panel, finish, tile_rows=1
            )

    dtype = kind.dtype
    rows = [dtype, np.int32, np.int64, np.int32, int]
    return native(trace, [dtype, int, int, dtype, dtype, *rows, int, dtype, int], is_kept=True)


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


def _run_totals(
    values_of: Callable[[Traced], Traced], coef: Traced, first: Traced, last: Traced, lanes: int
) -> tuple[Traced, Traced]:
    """Of terms `first:last`: the sum and its magnitude, which LLVM drops if it is not used."""
    total, magnitude = Variable(coef.constant(0, lanes)), Variable(coef.constant(0, lanes))
    for group in steps(first, last, TERM_GROUP):
        subtotal = Variable(coef.constant(0, lanes))
        for term in steps(group, np.minimum(group + TERM_GROUP, last)):
            values = values_of(term)
            subtotal.value = fma(values, coef[term], subtotal.value)
            magnitude.value = fma(abs(values), abs(coef[term]), magnitude.value)
        total.value += subtotal.value
    return total.value, magnitude.value


@inlined
def sum_of_terms(
    values: Traced, positions: Traced, coef: Traced, first: Traced, last: Traced
) -> float:
    """For one target's values: bit for bit what `add_terms` adds to its lane."""
    return _run_totals(lambda term: values[positions[term]], coef, first, last, lanes=0)[0]


@inlined
def add_terms(
    tile: Traced,
    width: Traced,
    origin: Traced,
    positions: Traced,
    coef: Traced,
    first: Traced,
    last: Traced,
    at: Traced,
    *totals: Traced,
) -> None:
    """Add terms `first:last`, whose positions count from the tile's `origin`, to float64 `totals`.

    Those are an array of sums, and perhaps one of magnitudes, each written from `at` on. It covers
    whole multiples of four registers, whatever the width.
    """
    lanes = _STREAM_REGISTERS * tile.lanes
    for lane in steps(0, width, lanes):

        def values_of(term: Traced, lane: Traced = lane) -> Traced:
            return tile.load((positions[term] - origin) * width + lane, lanes)

        parts = _run_totals(values_of, coef, first, last, lanes)
        for out, part in zip(totals, parts, strict=False):
            out[at + lane] = out.load(at + lane, lanes) + part.widened()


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
