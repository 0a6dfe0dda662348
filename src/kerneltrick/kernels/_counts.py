"""Kernels for counts: histograms, fingerprints, documents and the k-mers of strings."""

from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from kerneltrick._core.runtime.arrays import Array, Matrix, offsets_of, ranges
from kerneltrick.kernels._base import Kernel
from kerneltrick.kernels._metrics import CHI_SQUARED_DISTANCE, INTERSECTION, OVERLAP_RATIO, dense
from kerneltrick.kernels._parameters import COUNT, Rule
from kerneltrick.kernels._radial import ExponentialOfDistance
from kerneltrick.kernels._standard import MetricItself


def _unit_rows(X: Matrix) -> Matrix:
    if not sparse.issparse(X):
        largest = abs(X).max(axis=1, keepdims=True)  # Dividing by it first rules out overflow.
        X = X / np.where(largest > 0, largest, 1)
        return X / np.maximum(np.sqrt((X * X).sum(axis=1, keepdims=True)), 1)
    row = np.arange(X.shape[0]).repeat(np.diff(X.indptr))
    largest = np.full(X.shape[0], 1e-300)
    np.maximum.at(largest, row, abs(X.data))
    data = X.data / largest[row]
    data /= np.maximum(np.sqrt(np.bincount(row, data * data, X.shape[0])), 1)[row]
    return sparse.csr_array((data, X.indices, X.indptr), X.shape)


class Cosine(MetricItself):
    """k(x, z) = x·z / (‖x‖ ‖z‖), and 0 if either row is all zeros."""

    def embed(self, X: Matrix) -> Matrix:
        return _unit_rows(Kernel.embed(self, X))

    def _features(self, X: Matrix) -> Array:
        return dense(self.embed(X))


class ChiSquared(ExponentialOfDistance):
    """k(x, z) = exp(-gamma Σ (x - z)² / (x + z)), as scikit-learn's `chi2_kernel`.

    Features must not be negative.

    Parameters
    ----------
    gamma : float, default=1
    """

    metric = CHI_SQUARED_DISTANCE
    needs_nonnegative_rows = True


class HistogramIntersection(MetricItself):
    """k(x, z) = Σ min(x, z). Features must not be negative."""

    metric = INTERSECTION
    needs_nonnegative_rows = True


class Tanimoto(MetricItself):
    """k(x, z) = x·z / (‖x‖² + ‖z‖² - x·z), for binary or count fingerprints.

    On binary rows it is the Jaccard index. Two all-zero rows give 1, and only one gives 0.

    Examples
    --------
    >>> Tanimoto()([[1, 1, 0], [0, 0, 0]], [[1, 0, 0], [0, 0, 0]]).round(9)
    array([[0.5, 0. ],
           [0. , 1. ]])
    """

    metric = OVERLAP_RATIO


class Spectrum(MetricItself):
    """The inner product of two strings' counts of each substring of length `k`.

    X is a list of strings, or a table's column of them. A string shorter than `k` has no counts.

    Parameters
    ----------
    k : int, default=3
    normalize : bool, default=False
        Whether to scale each string's counts to unit length, so that long ones do not dominate.

    Examples
    --------
    >>> Spectrum(k=2)(["banana"], ["nana", "xyz"])
    array([[6., 0.]])
    """

    reads_text = True
    _rules: ClassVar = {
        "k": COUNT,
        "normalize": Rule("True or False", lambda value: isinstance(value, bool | np.bool_)),
    }

    def __init__(self, k: int = 3, normalize: bool = False) -> None:
        self.k = k
        self.normalize = normalize

    def embed(self, X: Any) -> Matrix:
        """Counts in columns numbered by a 62-bit hash, so that no vocabulary need be kept."""
        strings = self.strings(X)
        letters = np.frombuffer("".join(strings).encode("utf-32-le", "surrogatepass"), "<u4")
        lengths = np.array([len(string) for string in strings], np.int64)
        counts = np.maximum(lengths - (self.k - 1), 0)
        windows = max(0, len(letters) - self.k + 1)
        hashes = np.ones(windows, np.uint64)
        for position in range(self.k if windows else 0):
            hashes += letters[position : position + windows]
            hashes *= np.uint64(0xD6E8FEB86659FD93)
            hashes ^= hashes >> 32
        starts = ranges(offsets_of(lengths)[:-1], counts)
        hashes = hashes[starts]
        entries = np.ones(len(starts)), (hashes >> 2).astype(np.int64), offsets_of(counts)
        matrix = sparse.csr_array(entries, (len(strings), 2**62))
        matrix.sum_duplicates()
        return _unit_rows(matrix) if self.normalize else matrix
