"""The order in which a product's terms are added up, tile by tile.

Each sum has two float64 totals. A *run* is some consecutive terms of one sum, whose sources are in
one chunk and which go to one total.

Where kernel values are never negative, the two totals are those of the positive and the negative
terms. Their sum is the sum, and their difference its magnitude, for half the multiplications.
"""

from typing import NamedTuple

import numpy as np

from kerneltrick._core.gram.base import Precision, Terms
from kerneltrick._core.gram.rounding import CHUNK
from kerneltrick._core.runtime.arrays import Array, offsets_of
from kerneltrick._core.runtime.jit import borrowing_helper

TOTAL, START, STOP = range(3)
"""The columns of `Schedule.runs`."""
SUM_AND_MAGNITUDE, BY_SIGN, SUM_ALONE = range(3)
"""What the two totals of a sum may hold."""
_NO_RUNS, _NO_CHUNKS = np.empty((0, 3), np.int64), np.empty(0, np.int64)


class Schedule(NamedTuple):
    sums: int
    totals: int
    positions: Array
    coef: Array
    """In the tiles' precision."""
    runs: Array
    chunk_offsets: Array
    """Each chunk's range of `runs`. It is empty for a single sum over all sources."""


def single_sum(coef: Array, dtype: Precision, totals: int) -> Schedule:
    """The driver makes its runs, since it may reorder the sources, or leave some out."""
    coef = coef.astype(dtype, copy=False)
    return Schedule(1, totals, np.arange(len(coef)), coef, _NO_RUNS, _NO_CHUNKS)


def schedule_of(terms: Terms, sources: int, dtype: Precision, totals: int) -> Schedule:
    if terms.sums == 1 and len(terms.coef) == sources:
        return single_sum(terms.coef, dtype, totals)
    total, chunk = 2 * terms.owners(), terms.positions // CHUNK
    if totals == BY_SIGN:
        total += terms.coef < 0
    is_first = np.ones(len(total) + 1, bool)
    is_first[1:-1] = (total[1:] != total[:-1]) | (chunk[1:] != chunk[:-1])
    edges = is_first.nonzero()[0]
    starts = edges[:-1]
    runs = np.array([total[starts], starts, edges[1:]]).T[np.argsort(chunk[starts], kind="stable")]
    sizes = np.bincount(chunk[starts], minlength=-(-sources // CHUNK))
    coef = terms.coef.astype(dtype, copy=False)
    return Schedule(terms.sums, totals, terms.positions, coef, runs.copy(), offsets_of(sizes))


@borrowing_helper
def put_positive_first(sources: Array, coef: Array, new_sources: Array, new_coef: Array) -> None:
    first, last = 0, len(sources) - 1
    for k in range(len(sources)):
        is_negative = coef[k] < 0
        place = np.uint64(last if is_negative else first)
        new_sources[place], new_coef[place] = sources[k], coef[k]
        first, last = first + 1 - is_negative, last - is_negative


@borrowing_helper
def write_single_runs(coef: Array, count: int, totals: int, runs: Array, offsets: Array) -> None:
    """For the first `count` of a single sum's terms. If they go by sign, the positive are first."""
    cut = count
    if totals == BY_SIGN:
        for k in range(count):
            cut -= coef[k] < 0
    run = offsets[0] = 0
    for origin in range(0, count, CHUNK):
        start, last = origin, min(origin + CHUNK, count)
        while start < last:
            stop = cut if start < cut < last else last
            runs[run, TOTAL], runs[run, START], runs[run, STOP] = start >= cut, start, stop
            run, start = run + 1, stop
        offsets[origin // CHUNK + 1] = run
