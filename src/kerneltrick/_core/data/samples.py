"""The rows to train on: those with weight, each distinct one once, in a canonical order.

Merging equal rows into one with their total weight is exact. Ordering them by a hash of their
content makes a fit independent of the order of its rows, and a weight the same as a repeat.
"""

import functools
from dataclasses import dataclass

import numpy as np

from kerneltrick._core import policy
from kerneltrick._core.gram.rows import FlatRows, rows_of
from kerneltrick._core.runtime.arrays import Array, Matrix
from kerneltrick._core.runtime.jit import jit
from kerneltrick._core.runtime.lazy import cached
from kerneltrick._core.runtime.threads import for_ranges

_SHARING_ERROR = 1e-15
"""What each subtraction of a share may leave of a coefficient, relative to it."""


@dataclass(frozen=True)
class Samples:
    """Sample `s` stands for the caller's rows `members[offsets[s]:offsets[s + 1]]`.

    Samples are in order of class.
    """

    members: Array
    offsets: Array
    row_weight: Array
    """For each of the caller's rows."""

    @cached
    def first_rows(self) -> Array:
        return self.members[self.offsets[:-1]]

    @cached
    def weight(self) -> Array:
        return self.total(self.row_weight)

    def total(self, by_row: Array) -> Array:
        """Add up a quantity over each sample's rows."""
        values = by_row[self.members]
        is_merged = len(self.offsets) <= len(self.members)
        return np.add.reduceat(values, self.offsets[:-1]) if is_merged else values


@jit
def _add_hashes(
    rows: FlatRows, bits: Array, salt: int, hashes: Array, start: int, stop: int
) -> None:
    for row in range(start, stop):
        first, total = rows.starts[row], np.uint64(0)
        for entry in range(np.uint64(first), np.uint64(rows.starts[row + 1])):
            column = rows.columns[entry] if rows.is_sparse else np.int64(entry) - first
            mixed = bits[entry] ^ (bits[entry] >> np.uint64(32))
            mixed += np.uint64(column + salt) * np.uint64(0x9E3779B97F4A7C15)
            mixed *= np.uint64(0xD6E8FEB86659FD93)
            mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
            total += mixed if rows.values[entry] != 0 else np.uint64(0)
        hashes[row] += total


@jit
def _mark_changes(rows: FlatRows, order: Array, is_new: Array, start: int, stop: int) -> None:
    """Set `is_new` wherever a row differs from the one before it in `order`."""
    for k in range(max(1, start), stop):
        if not is_new[k]:
            a, b = rows.starts[order[k - 1]], rows.starts[order[k]]
            size = rows.starts[order[k] + 1] - b
            differs = size != rows.starts[order[k - 1] + 1] - a
            if not differs:
                for entry in range(size):
                    differs |= rows.values[a + entry] != rows.values[b + entry]
                    differs |= rows.is_sparse and rows.columns[a + entry] != rows.columns[b + entry]
            is_new[k] = differs


def row_hashes(tables: list[Matrix], threads: int) -> Array:
    """A hash of each row across all of `tables`, which is the same for dense and sparse ones."""
    parts, hashes = [rows_of(table) for table in tables], np.zeros(tables[0].shape[0], np.uint64)

    def add_hashes(start: int, stop: int) -> None:
        for salt, rows in enumerate(parts):
            _add_hashes(rows, rows.values.view(np.uint64), salt << 40, hashes, start, stop)

    for_ranges(add_hashes, len(hashes), policy.HASHING_CYCLES * len(parts[0].values), threads)
    return hashes


def merged(tables: list[Matrix], classes: Array, weight: Array, threads: int) -> Samples:
    """Merge the rows that agree in class and in each of `tables`."""
    count, hashes = len(weight), row_hashes(tables, threads)
    # Class, hash and row in one word, which NumPy sorts far faster than it would sort indices.
    row_bits, class_bits = count.bit_length(), max(1, int(classes.max()).bit_length())
    keys = hashes >> (class_bits + row_bits) << row_bits | np.arange(count, dtype=np.uint64)
    keys |= classes.astype(np.uint64) << (64 - class_bits)
    keys = keys[weight > 0]
    keys.sort()
    members, keys = (keys & (2**row_bits - 1)).astype(np.int64), keys >> row_bits
    is_new = np.ones(len(members) + 1, bool)
    np.not_equal(keys[1:], keys[:-1], out=is_new[1:-1])
    if repeats := int(np.count_nonzero(~is_new)):  # Equal hashes do not yet prove rows equal.
        for table in tables:
            mark = functools.partial(_mark_changes, rows_of(table), members, is_new)
            for_ranges(mark, len(members), policy.COMPARING_CYCLES * repeats, threads)
    return Samples(members, is_new.nonzero()[0], weight)


def unmerged(classes: Array, weight: Array) -> Samples:
    """One sample per row, for kernels whose rows cannot be compared."""
    members = np.flatnonzero(weight > 0)
    members = members[np.argsort(classes[members], kind="stable")]
    return Samples(members, np.arange(len(members) + 1), weight)


@jit
def _share_out(
    members: Array,
    offsets: Array,
    weight: Array,
    sample: Array,
    coef: Array,
    unit: Array,
    out: tuple[Array, ...],
) -> int:
    source, rows, shares = out
    count = 0
    for k in range(len(sample)):
        left, last = abs(coef[k]), offsets[sample[k] + 1] - 1
        residue = _SHARING_ERROR * (last - offsets[sample[k]]) * left
        for position in range(offsets[sample[k]], last + 1):
            if weight[members[position]] == 0:
                continue
            bound = unit[k] * weight[members[position]]
            share = bound if left >= bound - residue else left
            source[count], rows[count] = k, members[position]
            shares[count] = share * np.sign(coef[k])
            count += 1
            left -= share
            if left <= residue and unit[k] * weight[members[min(position + 1, last)]] > 2 * residue:
                break
    return count


def shared_out(samples: Samples, sample: Array, coef: Array, unit: Array) -> tuple[Array, ...]:
    """Divide coefficients among their samples' rows, filling one row's box before the next.

    A row's box is `unit` times its weight. Return, for each share, the index of the coefficient,
    the row and the amount.
    """
    offsets = samples.offsets
    size = int((offsets[sample + 1] - offsets[sample]).sum())
    out = np.empty(size, np.int64), np.empty(size, np.int64), np.empty(size)
    count = _share_out(samples.members, offsets, samples.row_weight, sample, coef, unit, out)
    return tuple(array[:count] for array in out)
