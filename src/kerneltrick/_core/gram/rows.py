"""Dense and sparse rows in the one form that compiled code reads, and passes over them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from kerneltrick._core import policy
from kerneltrick._core.gram.rounding import FEATURE_BLOCK, dense_depth
from kerneltrick._core.runtime.arrays import Array, Matrix, read_only
from kerneltrick._core.runtime.jit import jit
from kerneltrick._core.runtime.threads import for_ranges

_INTERLEAVED_SUMS = 4
_NO_COLUMNS = read_only(np.empty(0, np.int32))
_NO_CENTRE = np.empty(0)


class FlatRows(NamedTuple):
    """Row `i` is `values[starts[i]:starts[i + 1]]`; if sparse, those stand in `columns`."""

    values: Array
    columns: Array
    starts: Array
    width: int
    is_sparse: bool


def rows_of(X: Matrix) -> FlatRows:
    """A view of a C-ordered array or a canonical CSR matrix."""
    count, width = X.shape
    if isinstance(X, np.ndarray):
        starts = np.arange(count + 1) * width
        return FlatRows(read_only(X.reshape(-1)), _NO_COLUMNS, starts, width, False)
    columns = read_only(np.ascontiguousarray(X.indices, np.int32))
    values = read_only(np.ascontiguousarray(X.data))
    return FlatRows(values, columns, X.indptr.astype(np.int64), width, True)


def most_entries(rows: FlatRows) -> int:
    return int((rows.starts[1:] - rows.starts[:-1]).max(initial=1))


def has_few_ones(rows: FlatRows) -> bool:
    """Whether they are sparse flags, whose inner products can be counted in a byte."""
    # The first value often tells.
    if not (rows.is_sparse and (rows.values[:1] == 1).all() and (rows.values == 1).all()):
        return False
    return policy.COUNTS_IN_BYTES and most_entries(rows) <= np.iinfo(np.uint8).max


def sum_depth(rows: FlatRows) -> int:
    """The most roundings that one term of a tile's metric passes through."""
    return most_entries(rows) if rows.is_sparse else dense_depth(rows.width)


@jit
def _count_nonzeros(dense: FlatRows, counts: Array, start: int, stop: int) -> None:
    for row in range(start, stop):
        count = 0
        for value in dense.values[dense.starts[row] : dense.starts[row + 1]]:
            count += value != 0
        counts[row] = count


@jit
def _compress(
    dense: FlatRows, values: Array, columns: Array, starts: Array, start: int, stop: int
) -> None:
    for row in range(start, stop):
        entry, end, column = np.uint64(starts[row]), np.uint64(starts[row + 1]), 0
        source = dense.values[dense.starts[row] :]
        while entry < end:  # Branch-free: a zero is written, and then overwritten.
            value = source[np.uint64(column)]
            values[entry], columns[entry] = value, column
            entry += np.uint64(value != 0)
            column += 1


def compressed(dense: FlatRows, threads: int) -> FlatRows:
    count = len(dense.starts) - 1
    cycles = policy.COMPRESSING_CYCLES * len(dense.values)
    starts = np.zeros(count + 1, np.int64)
    for_ranges(lambda a, b: _count_nonzeros(dense, starts[1:], a, b), count, cycles, threads)
    starts = starts.cumsum()
    values, columns = np.empty(starts[-1]), np.empty(starts[-1], np.int32)
    for_ranges(lambda a, b: _compress(dense, values, columns, starts, a, b), count, cycles, threads)
    return FlatRows(read_only(values), read_only(columns), starts, dense.width, True)


def suits_sparse(nonzeros: int, rows: int, width: int) -> bool:
    return nonzeros < policy.SPARSE_DENSITY * rows * width


def in_best_layout(X: Matrix, threads: int) -> Matrix:
    """X as an array or as CSR, whichever its density suits, whatever it came in."""
    if not isinstance(X, np.ndarray):
        stays = suits_sparse(int(np.count_nonzero(X.data)), *X.shape) or not all(X.shape)
        return X if stays else X.toarray()
    step = 1 + X.size // policy.DENSITY_SAMPLE
    if not suits_sparse(int(np.count_nonzero(X[::step] != 0)) * step, *X.shape):
        return X
    rows = compressed(rows_of(X), threads)
    fits = (
        rows.starts[-1] <= np.iinfo(np.int32).max
    )  # SciPy would otherwise widen the columns to match.
    starts = rows.starts.astype(np.int32) if fits else rows.starts
    return sparse.csr_array((rows.values, rows.columns, starts), shape=X.shape)


def copy_of_rows(X: Matrix, rows: Array, threads: int) -> Matrix:
    if not isinstance(X, np.ndarray):
        return X[rows]
    out = np.empty((len(rows), X.shape[1]), X.dtype)

    def copy(start: int, stop: int) -> None:
        X.take(rows[start:stop], 0, out[start:stop], mode="clip")  # "raise" copies twice.

    for_ranges(copy, len(rows), policy.CONVERTING_CYCLES * out.size, threads)
    return out


def is_mostly_unused(width: int, nonzeros: int) -> bool:
    return width > max(policy.WIDE_SPARSE_COLUMNS, nonzeros)


def column_sums(X: Array) -> Array:
    return np.einsum("ij->j", X)  # Several times as fast as `sum` on few columns.


def used_columns(X: Matrix) -> Array | None:
    """The columns that hold entries, if most of a very wide sparse matrix is empty."""
    if isinstance(X, np.ndarray) or not is_mostly_unused(X.shape[1], X.nnz):
        return None
    return np.unique(X.indices)


def compacted(X: sparse.csr_array) -> tuple[sparse.csr_array, Array]:
    """A CSR matrix without the columns that it does not use, and the columns that are left."""
    columns, places = np.unique(X.indices, return_inverse=True)
    return sparse.csr_array((X.data, places, X.indptr), (X.shape[0], len(columns))), columns


def narrowed(X: Matrix, columns: Array, power: int = 2) -> sparse.csr_array:
    """Only `columns` of X, and a last one with the `power`-norm of what each row has elsewhere.

    Inner products with and distances to rows that lie within `columns` stay as they were.
    """
    X = sparse.csr_array(X)
    position = np.searchsorted(columns, X.indices)
    kept = np.append(columns, -1)[position] == X.indices
    shape = X.shape[0], len(columns) + 1
    if kept.all():
        return sparse.csr_array((X.data, position, X.indptr), shape)
    row = np.arange(shape[0]).repeat(np.diff(X.indptr))
    rest = np.bincount(row[~kept], abs(X.data[~kept]) ** power, shape[0]) ** (1 / power)
    others = np.flatnonzero(rest)
    row = np.concatenate([row[kept], others])
    column = np.concatenate([position[kept], np.full(len(others), len(columns))])
    return sparse.csr_array((np.concatenate([X.data[kept], rest[others]]), (row, column)), shape)


@jit
def _convert(rows: FlatRows, centre: Array, values: Array, start: int, stop: int) -> None:
    for row in range(start, stop):
        source = rows.values[rows.starts[row] : rows.starts[row + 1]]
        target = values[rows.starts[row] :]
        for k in range(len(source)):
            target[k] = source[k] - centre[k] if len(centre) else source[k]


@jit
def _norms(rows: FlatRows, power: int, norms: Array, start: int, stop: int) -> None:
    for row in range(start, stop):
        total, stop_entry = 0.0, rows.starts[row + 1]
        for first in range(rows.starts[row], stop_entry, _INTERLEAVED_SUMS * FEATURE_BLOCK):
            # Four sums take turns, so that no addition waits for the one before.
            a = b = c = d = 0.0
            source = rows.values[first : min(first + _INTERLEAVED_SUMS * FEATURE_BLOCK, stop_entry)]
            for k in range(len(source)):
                value = np.float64(source[k])
                a, b, c, d = b, c, d, a + float(value * value if power == 2 else abs(value))
            total += (a + b) + (c + d)
        norms[row] = total


def norms_of(rows: FlatRows, power: int, threads: int) -> Array:
    """Σ |x| ** power for each row, for a power of 1 or 2."""
    norms = np.empty(len(rows.starts) - 1)
    for_ranges(lambda a, b: _norms(rows, power, norms, a, b), len(norms), len(rows.values), threads)
    return norms


def converted(rows: FlatRows, dtype: DTypeLike, centre: Array | None, threads: int) -> FlatRows:
    """`rows - centre`, rounded to `dtype`. Only dense rows take a centre."""
    values = np.empty(len(rows.values), dtype)
    origin = _NO_CENTRE if centre is None else centre
    count = len(rows.starts) - 1
    cycles = policy.CONVERTING_CYCLES * len(values)
    for_ranges(lambda a, b: _convert(rows, origin, values, a, b), count, cycles, threads)
    return rows._replace(values=read_only(values))
