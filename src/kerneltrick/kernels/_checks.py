"""Testing whether a function is a valid kernel on some data."""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from scipy import sparse

from kerneltrick._core.runtime.arrays import Array, Data, row_count, take
from kerneltrick.kernels._metrics import dense

KernelFunction: TypeAlias = Callable[[Data, Data], Data]
"""From two batches of a user's rows to their matrix of values, which is unchecked too."""

_MOST_ROWS = 1000
"""The eigenvalues of so many rows take a fraction of a second."""
_LEFT_BATCH, _RIGHT_BATCH = 3, 5
"""Rows in the batches that are compared with the sample: few, so that their statistics differ."""
_NAMED_ROWS = 5
"""The most rows that an error message lists."""
_FLOAT32_NOISE = 1e-5
"""Batches of other sizes may be summed in another order."""


def checked_block(kernel: KernelFunction, X: Data, Z: Data) -> Array:
    """The kernel's values between X and Z, as a finite float64 array of the right shape."""
    block = dense(kernel(X, Z)).astype(float, copy=False)
    shape = row_count(X), row_count(Z)
    if block.shape != shape:
        raise ValueError(
            f"The kernel was given {shape[0]} and {shape[1]} rows, so it must return an array of "
            f"shape {shape}, not {block.shape}."
        )
    if not np.isfinite(block).all():
        raise ValueError("The kernel returned NaN or infinity. Its values must be finite.")
    return block


def symmetric_sample(
    kernel: KernelFunction, X: Data, most: int, tolerance: float
) -> tuple[Array, Array]:
    """Up to `most` evenly spread rows and their Gram matrix.

    It must be finite and symmetric, and the same in whatever batches it is asked for.
    """
    rows = _spread_rows(X, most)
    K = checked_block(kernel, take(X, rows), take(X, rows))
    _check_sample(kernel, X, rows, K, tolerance)
    return rows, K


def whole_matrix(kernel: KernelFunction, X: Data, most: int, tolerance: float) -> Array:
    """The Gram matrix of all rows from one call, checked on a sample of up to `most` of them."""
    rows = _spread_rows(X, most)
    every = take(X, np.arange(row_count(X)))
    K = np.ascontiguousarray(checked_block(kernel, every, every))
    _check_sample(kernel, X, rows, K[np.ix_(rows, rows)], tolerance)
    return K


def _spread_rows(X: Data, most: int) -> Array:
    return np.arange(0, row_count(X), math.ceil(row_count(X) / most))


def _check_sample(kernel: KernelFunction, X: Data, rows: Array, K: Array, tolerance: float) -> None:
    a, b = np.unravel_index(abs(K - K.T).argmax(), K.shape)
    if abs(K[a, b] - K[b, a]) > tolerance * abs(K).max():
        raise ValueError(
            f"A kernel must be symmetric, but it gives {K[a, b]:.9g} for rows {rows[a]} and "
            f"{rows[b]}, and {K[b, a]:.9g} for rows {rows[b]} and {rows[a]}."
        )
    _check_batches(kernel, X, rows, K, max(tolerance, _FLOAT32_NOISE))


def _check_batches(
    kernel: KernelFunction, X: Data, rows: Array, K: Array, tolerance: float
) -> None:
    """Compare K with its values between two small batches, which have one row in common."""
    # The shortest rows are least like the whole sample, in their mean and in their extremes.
    order = K.diagonal().argsort(kind="stable")
    shared = min(_LEFT_BATCH - 1, len(rows) // 2)
    left, right = order[: shared + 1], order[shared : shared + _RIGHT_BATCH]
    block = checked_block(kernel, take(X, rows[left]), take(X, rows[right]))
    whole = K[np.ix_(left, right)]
    a, b = np.unravel_index(abs(block - whole).argmax(), block.shape)
    if abs(block[a, b] - whole[a, b]) > tolerance * abs(K).max():
        raise ValueError(
            f"The kernel's values depend on the batch: for rows {rows[left][a]} and "
            f"{rows[right][b]} it gives {whole[a, b]:.9g} in one batch, and {block[a, b]:.9g} in "
            "another. It is called on blocks, so each value must depend on its two rows alone. "
            "Work out any mean, scale or bandwidth beforehand, or use kernel='precomputed'."
        )


def check_kernel(kernel: KernelFunction, X: Data, tol: float = 1e-9) -> None:
    """Check that a kernel is symmetric and positive semidefinite on up to 1,000 rows of X.

    Passing does not prove that it is on all data.

    Parameters
    ----------
    kernel : Kernel or callable
        It takes two batches of rows and returns their matrix of values.
    X : {array-like, sparse matrix, data frame} of shape (n_rows, n_features), or list
        Rows of the kind that the kernel takes. Those checked are spread evenly through it.
    tol : float, default=1e-9
        What to put down to rounding, as a share of the largest value or eigenvalue.

    Raises
    ------
    ValueError
        Naming the property that fails, and rows that show it.

    See Also
    --------
    kerneltrick.kernels.Kernel : The base class of kernel objects.

    Examples
    --------
    >>> import numpy as np
    >>> from kerneltrick import check_kernel
    >>> check_kernel(lambda A, B: A @ B.T, np.array([[0.0], [1.0]]))
    >>> check_kernel(lambda A, B: abs(A - B.T), np.array([[0.0], [1.0]]))
    Traceback (most recent call last):
    ValueError: The kernel is not positive semidefinite: k(x, z)² exceeds k(x, x) k(z, z) for rows \
0 and 1. Its Gram matrix on 2 rows has eigenvalues from -1 to 1, so it is no inner product in any \
feature space, and an SVM may stop at a poor local optimum.
    """
    if row_count(X) == 0:
        raise ValueError("X has no rows to check the kernel on.")
    is_sparse = sparse.issparse(X)
    rows, K = symmetric_sample(kernel, X.tocsr() if is_sparse else X, _MOST_ROWS, tol)
    eigenvalues, eigenvectors = np.linalg.eigh(K)
    if eigenvalues[0] >= -tol * abs(eigenvalues).max():
        return
    diagonal = K.diagonal()
    largest = abs(K).max()
    excess = (K / largest) ** 2 - np.outer(diagonal / largest, diagonal / largest)
    a, b = np.unravel_index(excess.argmax(), K.shape)
    if diagonal.min() < -tol * largest:
        witness = f"k(x, x) is {diagonal.min():.3g} for row {rows[diagonal.argmin()]}"
    elif excess[a, b] > tol:
        witness = f"k(x, z)² exceeds k(x, x) k(z, z) for rows {rows[a]} and {rows[b]}"
    else:
        heaviest = np.sort(rows[np.argsort(-abs(eigenvectors[:, 0]))[:_NAMED_ROWS]]).tolist()
        witness = f"a combination of rows, led by {heaviest}, has a negative squared length"
    raise ValueError(
        f"The kernel is not positive semidefinite: {witness}. Its Gram matrix on {len(rows)} rows "
        f"has eigenvalues from {eigenvalues[0]:.3g} to {eigenvalues[-1]:.3g}, so it is no inner "
        "product in any feature space, and an SVM may stop at a poor local optimum."
    )
