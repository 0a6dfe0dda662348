"""Rows as small integers times a step, which a processor multiplies faster than it does reals.

Pixels, counts and flags already lie on such a *grid*, a lattice, so their inner products are exact.
Other wide rows can be rounded to a grid, with a step for each block of features. That is coarser
than float32, and serves only where a float64 check follows.

The integers are packed into *words* of the tile's precision, so that panels and drivers need not
know of them. Each block of a row begins with two more words: its step, and the integer from which
its sums start. A sparse row is one block, of only those words that are not zero.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from kerneltrick._core import policy
from kerneltrick._core.gram.base import FLOAT32, Precision
from kerneltrick._core.gram.rounding import UNIT
from kerneltrick._core.gram.rows import FlatRows, has_few_ones, most_entries, rows_of
from kerneltrick._core.runtime import integer_dot
from kerneltrick._core.runtime.arrays import Array, Matrix, offsets_of, read_only
from kerneltrick._core.runtime.integer_dot import BYTE, SHORT
from kerneltrick._core.runtime.jit import borrowing_helper, jit
from kerneltrick._core.runtime.simd import REGISTER_BYTES
from kerneltrick._core.runtime.threads import for_ranges
from kerneltrick._core.runtime.vectors import dot, largest_size
from kerneltrick.kernels._metrics import Metric

STEP_WORD, START_WORD, HEADER_WORDS = range(3)
_LIMITS: dict[int, np.iinfo] = {BYTE: np.iinfo(np.uint8), SHORT: np.iinfo(np.int16)}
_LARGEST_INTEGER = 2**15 - 2
_LARGEST_SUM = 2**31 - 1
"""By the Cauchy-Schwarz inequality, no sum overflows if no block's with itself does."""
_LONGEST_BLOCK = math.sqrt(_LARGEST_SUM) - 40
"""In steps, with room for what rounding adds."""
_LEAST_STEP = 2e-19
"""The product of two must not underflow float32."""
_LATTICE_UNITS = 16
"""Values such as pixels ÷ 255 miss their lattice by a few roundings."""
_USUAL_ROUNDING, _ROUNDING_SPREAD = math.sqrt(1 / 12), 1.15
"""A rounded feature's root mean square error in steps, and how far beyond that a row's may be."""
_OTHER_ROUNDINGS = 8
"""To measure a row's error, and to round two steps and multiply a sum by them."""


class Packing(NamedTuple):
    """What a tile must know of a grid."""

    bits: int
    block_words: int
    """Of a dense row, without the header."""


class Grid(NamedTuple):
    packing: Packing
    dtype: Precision
    tolerance: float
    """The most that a row may be from its grid point, relative to its length."""
    step: float = 0.0
    """A lattice's. Without one, each block gets the finest that its sums allow."""
    origin: float = 0.0

    @property
    def per_word(self) -> int:
        return BYTE * self.dtype.itemsize // self.packing.bits

    @property
    def word_cost(self) -> float:
        return integer_dot.DOT_COSTS[self.packing.bits]

    @property
    def block_features(self) -> int:
        return self.packing.block_words * self.per_word

    def blocks(self, rows: FlatRows) -> int:
        return 1 if rows.is_sparse else -(-rows.width // self.block_features)

    def width(self, rows: FlatRows) -> int:
        """In words."""
        return HEADER_WORDS * self.blocks(rows) + -(-rows.width // self.per_word)

    def depth(self, rows: FlatRows) -> int:
        """So many roundings would do as much harm to an inner product, or to a norm."""
        depth = math.ceil(2 * self.tolerance / UNIT[self.dtype.itemsize])
        if self.dtype != FLOAT32:  # Norms are summed in float64, a block at a time.
            depth += most_entries(rows) if rows.is_sparse else self.block_features
        return depth + self.blocks(rows) + _OTHER_ROUNDINGS


@jit
def _count_words(rows: FlatRows, per_word: int, counts: Array, start: int, stop: int) -> None:
    for row in range(start, stop):
        columns = rows.columns[rows.starts[row] : rows.starts[row + 1]]
        count = min(1, len(columns))
        for k in range(len(columns) - 1):
            count += (columns[k] ^ columns[k + 1]) >= per_word
        counts[row] = HEADER_WORDS + count


def _word_counts(rows: FlatRows, grid: Grid, threads: int) -> Array:
    count = len(rows.starts) - 1
    counts = np.full(count, grid.width(rows))
    if rows.is_sparse:
        cycles = len(rows.values)
        for_ranges(
            lambda a, b: _count_words(rows, grid.per_word, counts, a, b), count, cycles, threads
        )
    return counts


def _lattices(rows: FlatRows, dtype: Precision, may_move: bool) -> Iterator[Grid]:
    """Those that a sample of the entries lies on, the narrowest first."""
    places = np.linspace(0, len(rows.values) - 1, policy.LATTICE_SAMPLE).astype(np.int64)
    sample = rows.values[places]
    origin = float(sample.min()) if may_move else 0.0
    levels = np.unique(np.append(sample - origin, 0))
    largest, gap = abs(levels).max(), np.diff(levels).min(initial=np.inf)
    if not _LEAST_STEP < gap <= largest < gap * _LARGEST_INTEGER:
        return
    step = float(largest / np.rint(largest / gap))
    tolerance, integers = _LATTICE_UNITS * UNIT[dtype.itemsize], np.rint(levels / step)
    if abs(levels - step * integers).max() > tolerance * largest:
        return
    for bits in integer_dot.DOT_COSTS:
        limits = _LIMITS[bits]
        if limits.min <= integers[0] and integers[-1] <= limits.max:
            yield Grid(Packing(bits, policy.LATTICE_BLOCK_WORDS), dtype, tolerance, step, origin)


def _rounding_grid() -> Grid:
    grid = Grid(Packing(SHORT, policy.ROUNDED_BLOCK_WORDS), FLOAT32, tolerance=0)
    usual_error = _USUAL_ROUNDING * math.sqrt(grid.block_features) / _LARGEST_INTEGER
    return grid._replace(tolerance=_ROUNDING_SPREAD * usual_error)


def _pays(grid: Grid, rows: FlatRows) -> bool:
    count = len(rows.starts) - 1
    cost = partial(
        policy.tile_register_cost,
        columns=rows.width,
        is_sparse=rows.is_sparse,
        register_bytes=REGISTER_BYTES,
    )
    words = float(_word_counts(rows, grid, 1).mean())
    gain = cost(entries=len(rows.values) / count) / cost(entries=words, word_cost=grid.word_cost)
    return gain > policy.GRID_GAIN


def grids_for(X: Matrix, metric: Metric, dtype: Precision, may_round: bool) -> list[Grid]:
    """The grids that these rows may lie on, and that would be quicker than reals, best first."""
    count = X.shape[0]
    if metric.term or not policy.looks_for_grid(rows=count, entries=X.size / max(1, count)):
        return []
    rows = rows_of(X)
    if has_few_ones(rows):
        return []
    with np.errstate(all="ignore"):
        # Moving all rows changes no distance, so then a lattice need not pass through zero.
        grids = list(_lattices(rows, dtype, may_move=metric.is_distance and not rows.is_sparse))
    if may_round and SHORT in integer_dot.DOT_COSTS:
        grids.append(_rounding_grid())
    return [grid for grid in grids if _pays(grid, rows) and integer_dot.works(grid.packing.bits)]


class _Recipe(NamedTuple):
    """A `Grid`, as compiled code takes it."""

    centre: Array
    step: float
    tolerance: float
    lowest: float
    highest: float
    block_features: int
    """For sparse rows, the most entries in any."""
    block_words: int
    word_shift: int
    """The logarithm of the integers in a word."""
    bias: int
    is_in_float32: bool


@borrowing_helper
def _round(x: Array, step: float, recipe: _Recipe, q: Array) -> None:
    """Write the nearest multiples of the step to `q`, and leave their errors in `x`."""
    inverse, lowest, highest = 1 / step, recipe.lowest, recipe.highest
    for k in range(len(x)):
        q[k] = min(max(np.rint(x[k] * inverse), lowest), highest)
        x[k] -= step * q[k]


@borrowing_helper
def _scatter(
    q: Array, columns: Array, shift: int, integers: Array, word_columns: Array, at: int
) -> None:
    """Write a sparse row whose first word is `at`."""
    for word in range(HEADER_WORDS):
        word_columns[at + word] = word
    at, last = at + HEADER_WORDS - 1, -1
    for k in range(len(columns)):
        word = columns[k] >> shift
        at += word != last
        last = word
        word_columns[np.uint64(at)] = HEADER_WORDS + word
        integers[np.uint64(((at - word) << shift) + columns[k])] = np.int32(q[k])


@borrowing_helper
def _write_word(bits: int, shift: int, integers: Array, at: int) -> None:
    for k in range(1 << shift):
        integers[(at << shift) + k] = bits >> k * BYTE * integers.itemsize


@jit
def _encode(
    rows: FlatRows,
    recipe: _Recipe,
    out: tuple[Array, Array, Array, Array],
    start: int,
    stop: int,
) -> None:
    """A row that is not on the grid gets a norm of NaN.

    Words are written only as integers, so that one compilation serves both precisions.
    """
    integers, word_columns, word_starts, norms = out
    shift = recipe.word_shift
    scratch, q = np.empty(recipe.block_features), np.empty(recipe.block_features)
    for row in range(start, stop):
        at, first, last = word_starts[row], rows.starts[row], rows.starts[row + 1]
        norm = error = 0.0
        for entry in range(first, max(last, first + 1), recipe.block_features):
            count = min(recipe.block_features, last - entry)
            x, values, centre = scratch[:count], rows.values[entry:], recipe.centre[entry - first :]
            for k in range(count):
                x[k] = values[k] - centre[k]
            squared, step = dot(x, 0, x, 0, count), recipe.step
            if not step:
                step = max(largest_size(x, count) / _LARGEST_INTEGER, _LEAST_STEP)
                step = np.float64(np.float32(max(step, np.sqrt(squared) / _LONGEST_BLOCK)))
            _round(x, step, recipe, q)
            norm += squared
            error += dot(x, 0, x, 0, count) if dot(q, 0, q, 0, count) <= _LARGEST_SUM else np.inf

            if rows.is_sparse:
                _scatter(q, rows.columns[first:last], shift, integers, word_columns, at)
            else:
                block = integers[(at + HEADER_WORDS) << shift :]
                for k in range(count):
                    block[k] = np.int32(q[k])
            step_bits = np.float64(step).view(np.int64)
            if recipe.is_in_float32:
                step_bits = np.int64(np.float32(step).view(np.int32))
            _write_word(int(step_bits), shift, integers, at + STEP_WORD)
            if recipe.bias:
                total = 0
                for k in range(count):
                    total += int(q[k])
                _write_word(recipe.bias * total, shift, integers, at + START_WORD)
            at += HEADER_WORDS + recipe.block_words
        norms[row] = norm if error <= recipe.tolerance**2 * norm < np.inf else np.nan


def on_grid(
    rows: FlatRows, grid: Grid, centre: Array | None, threads: int
) -> tuple[FlatRows, Array]:
    """The words of `rows - centre`, and the norms that those rows had: NaN if off the grid."""
    count, bits = len(rows.starts) - 1, grid.packing.bits
    starts = offsets_of(_word_counts(rows, grid, threads))
    words, norms = np.zeros(starts[-1], grid.dtype), np.empty(count)
    columns = np.empty(len(words) if rows.is_sparse else 0, np.int32)
    longest, limits = most_entries(rows), _LIMITS[bits]
    recipe = _Recipe(
        centre=np.zeros(longest) if centre is None else centre,
        step=grid.step,
        tolerance=grid.tolerance,
        lowest=float(max(limits.min, -limits.max)),
        highest=float(limits.max),
        block_features=longest if rows.is_sparse else grid.block_features,
        block_words=grid.packing.block_words,
        word_shift=grid.per_word.bit_length() - 1,
        bias=integer_dot.BYTE_BIAS if bits == BYTE else 0,
        is_in_float32=grid.dtype == FLOAT32,
    )
    out = words.view(limits.dtype), columns, starts, norms
    cycles = policy.ENCODING_CYCLES * len(rows.values)
    for_ranges(lambda a, b: _encode(rows, recipe, out, a, b), count, cycles, threads)
    return FlatRows(
        read_only(words), read_only(columns), starts, grid.width(rows), rows.is_sparse
    ), norms
