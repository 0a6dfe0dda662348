"""What each thread of a GPU does: pack a row, or compute a tile of kernel values.

A tile stays in registers, from its metric through the kernel's formula to its weighted sums. The
threads of a warp have neighbouring targets, so that they read neighbouring memory. The warps of a
block have the same targets and different sources, so that they share those reads.
"""

import functools
from collections.abc import Callable, Hashable
from typing import NamedTuple

import numpy as np

from kerneltrick._core.backends.cuda.tracing import Program, Thread, Value
from kerneltrick._core.gram.base import FLOAT64, Precision
from kerneltrick._core.gram.rounding import TERM_GROUP
from kerneltrick._core.runtime.traced import Traced
from kerneltrick.kernels._metrics import SQUARED_DISTANCE, Metric, squared_difference

LANES, WARPS = 32, 4
"""The threads of a warp, and the warps of a block."""
TILE_SOURCES, TILE_TARGETS = TERM_GROUP, 4
"""One thread's tile. Its height is the most terms that may be summed in float32."""
BLOCK_SOURCES, BLOCK_TARGETS = WARPS * TILE_SOURCES, LANES * TILE_TARGETS


class Recipe(NamedTuple):
    """All that is compiled into a kernel's programs."""

    dtype: Precision
    metric: Metric
    by_differences: bool
    reads_products: bool
    """Whether inner products come from a matrix product, and not from a loop over features."""
    function: Callable[..., Traced]
    constants: tuple[Hashable, ...]
    n_numbers: int


@functools.cache
def packing(dtype: Precision, power: int, is_centred: bool) -> Program:
    """Copy some `rows` of X to the columns of a panel, and find their norms."""
    thread = Thread(dtype)
    column = thread.position("blockIdx.x") * LANES + thread.position("threadIdx.x")
    row = thread.integers("rows")[np.minimum(column, thread.integers("count") - 1)]
    norm = thread.total(FLOAT64)
    for feature in thread.steps(thread.integers("width")):
        entry = thread.reals("X")[row, feature].converted(FLOAT64)
        if is_centred:
            entry = entry - thread.reals("centre")[feature]
        entry = entry.converted(dtype)
        thread.reals("features")[feature * thread.integers("stride") + column] = entry
        exact = entry.converted(FLOAT64)
        norm.add(exact * exact if power == 2 else abs(exact))
    thread.reals("norms")[column] = norm.converted(dtype)
    return thread.program()


@functools.cache
def values(recipe: Recipe) -> Program:
    """Write the kernel's values between two panels, x and z, to `out`."""
    thread = Thread(recipe.dtype)
    sources, targets = _sources(thread, thread.position("blockIdx.y")), _targets(thread)
    for source, row in zip(sources, _tile(thread, recipe, sources, targets), strict=True):
        start = source * thread.integers("z_stride")
        for target, value in zip(targets, row, strict=True):
            thread.reals("out")[start + target] = value
    return thread.program()


@functools.cache
def sums(recipe: Recipe) -> Program:
    """Σ coef × K and its magnitude, at each target of z, over each warp's share of x.

    The sources come in `groups`, and each block takes so many `turns`, one group at a time.
    """
    thread = Thread(recipe.dtype)
    block, turns = thread.position("blockIdx.y"), thread.integers("turns")
    targets, last_group = _targets(thread), thread.integers("groups") - 1
    totals = [(thread.total(FLOAT64), thread.total(FLOAT64)) for _ in targets]
    for turn in thread.steps(turns):
        # A turn past the last group repeats that one, with no weight.
        group = block * turns + turn
        is_needed = (group <= last_group).converted(recipe.dtype)
        sources = _sources(thread, np.minimum(group, last_group))
        coef = [thread.reals("coef")[source] * is_needed for source in sources]
        columns = zip(*_tile(thread, recipe, sources, targets), strict=True)
        for column, (total, magnitude) in zip(columns, totals, strict=True):
            terms = [c * value for c, value in zip(coef, column, strict=True)]
            total.add(functools.reduce(np.add, terms).converted(FLOAT64))
            magnitude.add(functools.reduce(np.add, map(abs, terms)).converted(FLOAT64))

    out, stride = thread.reals("out"), thread.integers("z_stride")
    start = 2 * (block * WARPS + thread.position("threadIdx.y")) * stride
    for target, (total, magnitude) in zip(targets, totals, strict=True):
        out[start + target] = total
        out[start + stride + target] = magnitude
    return thread.program()


def _sources(thread: Thread, group: Traced) -> list[Value]:
    first = group * BLOCK_SOURCES + thread.position("threadIdx.y") * TILE_SOURCES
    return [first + k for k in range(TILE_SOURCES)]


def _targets(thread: Thread) -> list[Value]:
    first = thread.position("blockIdx.x") * BLOCK_TARGETS + thread.position("threadIdx.x")
    return [first + k * LANES for k in range(TILE_TARGETS)]


def _tile(
    thread: Thread, recipe: Recipe, sources: list[Value], targets: list[Value]
) -> list[list[Value]]:
    """The kernel's values, by source and then by target."""
    metric, term = recipe.metric, recipe.metric.term
    if recipe.by_differences:
        term = squared_difference
    if recipe.reads_products:
        starts = [source * thread.integers("z_stride") for source in sources]
        tile = [[thread.reals("products")[start + j] for j in targets] for start in starts]
    else:
        tile = _summed_over_features(thread, term or np.multiply, sources, targets)

    finish = _expanded_distance if metric is SQUARED_DISTANCE else metric.finish
    if term is None and finish is not None:
        x_norms = [thread.reals("x_norms")[source] for source in sources]
        z_norms = [thread.reals("z_norms")[target] for target in targets]
        tile = [
            [finish(product, x + z) for product, z in zip(row, z_norms, strict=True)]
            for row, x in zip(tile, x_norms, strict=True)
        ]
    numbers = [thread.reals(f"number{k}") for k in range(recipe.n_numbers)]
    return [[recipe.function(value, *recipe.constants, *numbers) for value in row] for row in tile]


def _expanded_distance(product: Traced, norms: Traced) -> Traced:
    return norms - 2 * product


def _summed_over_features(
    thread: Thread,
    term: Callable[[Traced, Traced], Traced],
    sources: list[Value],
    targets: list[Value],
) -> list[list[Value]]:
    tile = [[thread.total(thread.dtype) for _ in targets] for _ in sources]
    for feature in thread.steps(thread.integers("width")):
        x_start = feature * thread.integers("x_stride")
        z_start = feature * thread.integers("z_stride")
        z_entries = [thread.reals("z")[z_start + target] for target in targets]
        for source, row in zip(sources, tile, strict=True):
            x_entry = thread.reals("x")[x_start + source]
            for total, z_entry in zip(row, z_entries, strict=True):
                total.add(term(x_entry, z_entry))
    return tile
