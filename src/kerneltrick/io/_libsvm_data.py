"""LIBSVM's data files, from Python."""

from typing import Literal, TypeAlias

import numpy as np
from scipy import sparse

from kerneltrick._core.formats.libsvm.rows import MAX_INDEX, read_rows, write_rows
from kerneltrick._core.runtime.arrays import Array, Data
from kerneltrick._core.runtime.files import File, replacing
from kerneltrick._core.runtime.threads import thread_count
from kerneltrick.kernels._base import as_matrix

Base: TypeAlias = bool | Literal["auto"]


def as_columns(
    X: sparse.csr_array, zero_based: Base, n_features: int | None, name: File
) -> sparse.csr_array:
    """A file's matrix, whose columns are its indices, with the first index as column 0."""
    if zero_based not in (True, False, "auto"):
        raise ValueError(f"zero_based must be True, False or 'auto', not {zero_based!r}.")
    has_zero = not X.indices.all()
    if has_zero and not zero_based:
        raise ValueError(f"{name} has the index 0. Pass zero_based=True.")
    starts_at_zero = has_zero if zero_based == "auto" else zero_based
    shift = 0 if starts_at_zero else 1
    width = max(1, X.shape[1] - shift)
    if n_features is not None and n_features < width:
        raise ValueError(f"{name} has {width} features, but n_features is {n_features}.")
    X.indices -= shift
    return sparse.csr_array((X.data, X.indices, X.indptr), (X.shape[0], n_features or width))


def read_libsvm(
    path: File, *, zero_based: Base = "auto", n_features: int | None = None
) -> tuple[sparse.csr_array, Array]:
    """Read a LIBSVM data file as a sparse matrix and its labels.

    Each line holds a label, and then `index:value` for each feature that is not zero. Comments
    after `#`, and `qid:` entries, are skipped.

    Parameters
    ----------
    path : str, path-like or binary stream
        A file or a pipe, plain or gzip. A stream is read from where it stands, and is left open.
    zero_based : bool or "auto", default="auto"
        Whether column 0 has the index 0, not 1. "auto" is whether the file uses the index 0, so
        say True for files that count from 0: one of them might not use it.
    n_features : int, default=None
        The width of `X`, for a file whose last features are all zero. By default, the largest
        index sets it.

    Returns
    -------
    X : scipy.sparse.csr_array of shape (n_samples, n_features)
        The rows, in float64.
    y : ndarray of shape (n_samples,)
        The labels, in float64.

    Raises
    ------
    ValueError
        If a line is malformed, in which case the message names it; or if the file has no rows, or
        an index that `zero_based` or `n_features` rules out.

    See Also
    --------
    write_libsvm : Write such a file.

    Examples
    --------
    >>> from io import BytesIO
    >>> from kerneltrick.io import read_libsvm
    >>> X, y = read_libsvm(BytesIO(b"1 1:0.5 3:2\\n-1 2:4\\n"))
    >>> X.toarray()
    array([[0.5, 0. , 2. ],
           [0. , 4. , 0. ]])
    >>> y
    array([ 1., -1.])
    """
    rows = read_rows(path, thread_count(None))
    return as_columns(rows.X, zero_based, n_features, path), rows.leading[:, 0]


def write_libsvm(X: Data, y: Data, path: File, *, zero_based: bool = False) -> None:
    """Write rows and numeric labels as LIBSVM text that reads back exactly.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The rows, which must be finite.
    y : array-like of shape (n_samples,)
        Their labels, which must be finite numbers.
    path : str, path-like or binary stream
        Where to write. An existing file is replaced only once the new one is whole.
    zero_based : bool, default=False
        Whether column 0 gets the index 0, not 1.

    See Also
    --------
    read_libsvm : Read such a file.

    Examples
    --------
    >>> from io import BytesIO
    >>> from kerneltrick.io import write_libsvm
    >>> file = BytesIO()
    >>> write_libsvm([[0.5, 0, 2], [0, 4, 0]], [1, -1], file)
    >>> file.getvalue()
    b'1 1:0.5 3:2.0 \\n-1 2:4.0 \\n'
    """
    X = sparse.csr_array(as_matrix(X))
    y = np.asarray(y)
    if y.dtype.kind not in "biuf" or y.shape != X.shape[:1] or not np.isfinite(y).all():
        raise ValueError(f"y must be {X.shape[0]} finite numbers, one for each row of X.")
    if X.shape[1] > MAX_INDEX:
        raise ValueError(f"X has {X.shape[1]} features, but LIBSVM's indices end at {MAX_INDEX}.")
    first_index = 0 if zero_based else 1
    with replacing(path) as file:
        write_rows(file, y.astype(float)[:, None], X, style="%r", first_index=first_index)
