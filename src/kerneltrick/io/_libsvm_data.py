"""LIBSVM's data files, from Python."""

from typing import Any, Literal, TypeAlias

import numpy as np
from scipy import sparse

from kerneltrick._core.formats.libsvm.rows import MAX_INDEX, read_rows, write_rows
from kerneltrick._core.runtime.arrays import Array, Matrix
from kerneltrick._core.runtime.files import File, replacing
from kerneltrick._core.runtime.threads import thread_count
from kerneltrick.kernels._base import as_matrix

Base: TypeAlias = bool | Literal["auto"]


def as_columns(X: Matrix, zero_based: Base, n_features: int | None, name: File) -> Matrix:
    """A file's matrix, whose columns are its indices, with the first index as column 0."""
    if zero_based not in (True, False, "auto"):
        raise ValueError(f"zero_based must be True, False or 'auto', not {zero_based!r}.")
    has_zero = not X.indices.all()
    if has_zero and not zero_based:
        raise ValueError(f"{name} has the index 0. Pass zero_based=True.")
    shift = int(not has_zero if zero_based == "auto" else not zero_based)
    width = max(1, X.shape[1] - shift)
    if n_features is not None and n_features < width:
        raise ValueError(f"{name} has {width} features, but n_features is {n_features}.")
    X.indices -= shift
    return sparse.csr_array((X.data, X.indices, X.indptr), (X.shape[0], n_features or width))


def read_libsvm(
    path: File, *, zero_based: Base = "auto", n_features: int | None = None
) -> tuple[Matrix, Array]:
    """Read a LIBSVM data file as a CSR array X and its labels y, both float64.

    Parameters
    ----------
    path : str, path or binary stream
        A file or a pipe, plain or gzip.
    zero_based : bool or "auto", default="auto"
        Whether column 0 has the index 0, not 1. "auto" is whether the file uses the index 0, so
        say True for files that count from 0: one of them might not use it.
    n_features : int, optional
        The width of X, for a file whose last features are all zero.
    """
    rows = read_rows(path, thread_count(None))
    return as_columns(rows.X, zero_based, n_features, path), rows.leading[:, 0]


def write_libsvm(X: Any, y: Any, path: File, *, zero_based: bool = False) -> None:
    """Write rows and numeric labels as LIBSVM text that reads back exactly.

    Parameters
    ----------
    X : array, sparse matrix or data frame of shape (rows, features)
    y : array of shape (rows,)
    path : str, path or binary stream
    zero_based : bool, default=False
        Whether column 0 gets the index 0, not 1.
    """
    X, y = sparse.csr_array(as_matrix(X)), np.asarray(y)
    if y.dtype.kind not in "biuf" or y.shape != X.shape[:1] or not np.isfinite(y).all():
        raise ValueError(f"y must be {X.shape[0]} finite numbers, one for each row of X.")
    if X.shape[1] > MAX_INDEX:
        raise ValueError(f"X has {X.shape[1]} features, but LIBSVM's indices end at {MAX_INDEX}.")
    with replacing(path) as file:
        write_rows(file, y.astype(float)[:, None], X, "%r", int(not zero_based))
