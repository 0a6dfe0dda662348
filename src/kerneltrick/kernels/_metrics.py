"""The one number that a kernel's formula needs from two rows.

Terms and finishes are written with ufuncs, so that they serve arrays and SIMD vectors alike.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from kerneltrick._core.runtime.arrays import Array, Matrix
from kerneltrick._core.runtime.public import public
from kerneltrick._core.runtime.traced import Traced

_TINY = 1e-30
"""Turns 0 / 0 into the limit that is wanted, and is too small to change anything else."""
_BLOCK_VALUES = 2**18
"""Entries of Z that a term is applied to at a time: 2 MiB, which a processor's cache holds."""
_CANCELLED_SHARE = 1e-4
"""A squared distance below this share of its two norms has lost four digits, so is recomputed."""


@public("kerneltrick.kernels")
@dataclass(frozen=True, eq=False)
class Metric:
    """Σ term(x, z) over the features, or else the inner product, perhaps with a `finish`."""

    name: str
    """The constant of `kerneltrick.kernels` that it is."""
    is_distance: bool = False
    """Whether it is zero between equal rows. If so, term(0, z) must be |z|."""
    term: Callable[[Traced, Traced], Traced] | None = None
    finish: Callable[[Traced, Traced], Traced] | None = None
    """A function of x·z and ‖x‖² + ‖z‖²."""

    def __reduce__(self) -> str:
        # Metrics are told apart by identity, which must survive when a user's kernel class is
        # pickled whole, as joblib and Dask do with one from a script or a notebook.
        return self.name

    @property
    def power(self) -> int:
        """The norm that goes with it is Σ |x| ** power."""
        return 2 if self.term is None else 1

    def of_itself(self, norms: Array) -> Array:
        """Its value between a row and itself."""
        if self.is_distance:
            return np.zeros(len(norms))
        if self.finish is None:
            return norms
        return self.finish(norms, 2 * norms)

    def matrix(self, X: Matrix, Z: Matrix) -> Array:
        """Its value between each row of X and each row of Z."""
        if sparse.issparse(X) or sparse.issparse(Z):
            X, Z = _without_empty_columns(sparse.csr_array(X), sparse.csr_array(Z))
        if self is SQUARED_DISTANCE:
            return _squared_distances(X, Z)
        if self.term is not None:
            return _summed_terms(self.term, X, Z)
        products = _inner_products(X, Z)
        if self.finish is None:
            return products
        return self.finish(products, _norm_sums(X, Z))


INNER_PRODUCT = Metric("INNER_PRODUCT")
SQUARED_DISTANCE = Metric("SQUARED_DISTANCE", is_distance=True)
OVERLAP_RATIO = Metric(
    "OVERLAP_RATIO", finish=lambda product, norms: (product + _TINY) / (norms - product + _TINY)
)
MANHATTAN_DISTANCE = Metric("MANHATTAN_DISTANCE", is_distance=True, term=lambda x, z: abs(x - z))
CHI_SQUARED_DISTANCE = Metric(
    "CHI_SQUARED_DISTANCE", is_distance=True, term=lambda x, z: (x - z) * (x - z) / (x + z + _TINY)
)
INTERSECTION = Metric("INTERSECTION", term=lambda x, z: np.minimum(x, z))


def squared_difference(x: Traced, z: Traced) -> Traced:
    difference = x - z
    return difference * difference


def dense(X: Matrix) -> Array:
    return np.asarray(X.toarray() if sparse.issparse(X) else X)


def _without_empty_columns(X: sparse.csr_array, Z: sparse.csr_array) -> list[sparse.csr_array]:
    columns = np.union1d(X.indices, Z.indices)
    return [
        sparse.csr_array(
            (M.data, columns.searchsorted(M.indices), M.indptr), (M.shape[0], len(columns) + 1)
        )
        for M in (X, Z)
    ]


def _inner_products(X: Matrix, Z: Matrix) -> Array:
    products = X @ Z.T
    return products if isinstance(products, np.ndarray) else products.toarray()


def _squared_norms(X: Matrix) -> Array:
    return (X * X).sum(axis=1)


def _norm_sums(X: Matrix, Z: Matrix) -> Array:
    return _squared_norms(X)[:, None] + _squared_norms(Z)


def _summed_terms(term: Callable[[Traced, Traced], Traced], X: Matrix, Z: Matrix) -> Array:
    out = np.empty((X.shape[0], Z.shape[0]))
    step = 1 + _BLOCK_VALUES // max(1, Z.shape[1])
    for start in range(0, Z.shape[0], step):
        part = dense(Z[start : start + step])
        for row in range(X.shape[0]):
            out[row, start : start + step] = term(dense(X[row : row + 1]), part).sum(axis=1)
    return out


def _squared_distances(X: Matrix, Z: Matrix) -> Array:
    if not (sparse.issparse(X) or sparse.issparse(Z)):
        from scipy.spatial.distance import cdist

        return np.asarray(cdist(X, Z, "sqeuclidean"))
    norms = _norm_sums(X, Z)
    distances: Array = norms - 2 * _inner_products(X, Z)
    cancelled = distances < _CANCELLED_SHARE * norms
    for row in np.flatnonzero(cancelled.any(axis=1)):
        near = np.flatnonzero(cancelled[row])
        differences = Z[near] - X[np.full(len(near), row)]
        distances[row, near] = _squared_norms(differences)
    return distances
