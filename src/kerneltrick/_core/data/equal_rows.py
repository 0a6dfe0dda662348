"""Finding the rows that are equal, whatever their labels, in every form that X can take."""

import hashlib
import pickle

import numpy as np
from scipy import sparse

from kerneltrick._core.data.samples import row_hashes
from kerneltrick._core.runtime.arrays import Array, Data, is_sparse, read_only
from kerneltrick._core.runtime.jit import jit
from kerneltrick._core.runtime.threads import for_ranges

_SAME_VALUE = {4: 1e-6, 8: 1e-13}
"""By item size: kernel values this close, relative to their size, differ only by rounding."""
_SAME_POINT = 1e-7
"""So do values this close relative to their range, which covers cancellation in their making."""


def row_keys(X: Data, threads: int = 1) -> Array:
    """A 64-bit hash of each row of a matrix, a data frame, or a list of anything."""
    if is_sparse(X):
        return row_hashes([sparse.csr_array(X).astype(np.float64, copy=False)], threads)
    if hasattr(X, "shape"):
        X = np.asarray(X).reshape(X.shape[0], -1)
        if X.dtype.kind in "fiub":
            return row_hashes([np.ascontiguousarray(X, float)], threads)
        X = X.tolist()
    return np.array([_object_key(row) for row in X], np.uint64)


def _object_key(row: object) -> int:
    try:
        return int.from_bytes(hashlib.blake2b(pickle.dumps(row), digest_size=8).digest())
    except (pickle.PicklingError, TypeError, AttributeError):  # Then it equals only itself.
        return id(row)


@jit
def _find_twins(K: Array, own: Array, slack: Array, twins: Array, start: int, stop: int) -> None:
    for i in range(start, stop):
        row, low, high = K[i], own[i] - slack[i], own[i] + slack[i]
        for j in range(i):
            if low <= row[j] <= high and low <= own[j] <= high:
                twins[i] = j
                break


def kernel_matrix_keys(K: Array, threads: int) -> Array:
    """For each row, the first that is the same point in feature space."""
    K, count = read_only(K.T if K.flags.f_contiguous else K), len(K)
    own, twins = K.diagonal().astype(float), np.arange(count)
    slack = _SAME_VALUE[K.itemsize] * abs(own) + _SAME_POINT * float(np.ptp(K[0]))
    for_ranges(lambda a, b: _find_twins(K, own, slack, twins, a, b), count, K.size, threads)
    return twins
