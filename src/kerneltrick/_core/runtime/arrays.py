"""Array types, and the allocation and views that compiled code wants."""

import math
from typing import Any, TypeAlias, TypeGuard

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy import sparse

Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Array | sparse.csr_array
"""A two-dimensional NumPy array, or a SciPy CSR matrix in canonical form."""
Data: TypeAlias = Any
"""Rows as a user gives them, unchecked: an array of any library, a frame, or a list of anything."""

CACHE_LINE = 64


def is_sparse(X: object) -> TypeGuard[sparse.csr_array]:
    """For any of SciPy's sparse containers, which have all that we use of a CSR array's methods."""
    return sparse.issparse(X)


def aligned(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """An uninitialised array that starts on a cache line, so that no vector load spans two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(size + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.ctypes.data % CACHE_LINE)


def read_only(array: Array) -> Array:
    """A read-only view. Numba compiles once for these, whether the caller's array was or not."""
    view = array.view()
    view.setflags(write=False)
    return view


def offsets_of(sizes: Array) -> Array:
    """Where each of several consecutive segments starts, and where the last one ends."""
    offsets = np.zeros(len(sizes) + 1, np.int64)
    sizes.cumsum(out=offsets[1:])
    return offsets


def ranges(starts: Array, sizes: Array) -> Array:
    """The ranges `start, ..., start + size - 1`, one after another."""
    offsets = offsets_of(sizes)
    return np.arange(offsets[-1]) + (starts - offsets[:-1]).repeat(sizes)


def spans(count: int, size: int) -> list[slice]:
    """`range(count)` in pieces of at most `size`, but at least one."""
    size = max(1, size)
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def nonzeros(values: Array) -> Array:
    """Their positions. NumPy finds those of booleans many times faster than those of reals."""
    return (values != 0).nonzero()[0]


def distinct(values: Array) -> tuple[Array, Array]:
    """The values of an array without neighbours' repeats, and each entry's position among them."""
    is_new = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=is_new[1:])
    if is_new.all():  # The usual case. A running sum of booleans is slow.
        return values, np.arange(len(values))
    return values[is_new], is_new.cumsum() - 1


class GrowingArray:
    """An array that is written a piece at a time, up to a known length, and never held twice.

    Memory is taken only as it fills. Another thread may read `written` meanwhile.
    """

    written: Array = np.empty(0)
    _room: Array | None = None

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity

    def append(self, piece: Array) -> None:
        start = len(self.written)
        if not start:
            self.written = piece
            return
        if self._room is None:
            self._room = np.empty((self._capacity, *piece.shape[1:]), piece.dtype)
            self._room[:start] = self.written
        self._room[start : start + len(piece)] = piece
        self.written = self._room[: start + len(piece)]


def take(X: Data, rows: Array) -> Data:
    """Some rows of an array, a sparse matrix, a data frame or a list, in the same kind of thing."""
    if isinstance(X, list | tuple):
        return [X[row] for row in rows]
    return X.iloc[rows] if hasattr(X, "iloc") else X[rows]


def row_count(X: Data) -> int:
    return int(X.shape[0] if hasattr(X, "shape") else len(X))
