"""Kernels for counts: histograms, fingerprints, documents and the k-mers of strings."""

from typing import ClassVar

import numpy as np
from scipy import sparse

from kerneltrick._core.runtime.arrays import Array, Matrix, offsets_of, ranges
from kerneltrick._core.runtime.public import public
from kerneltrick.kernels._base import Kernel
from kerneltrick.kernels._metrics import CHI_SQUARED_DISTANCE, INTERSECTION, OVERLAP_RATIO, dense
from kerneltrick.kernels._parameters import COUNT, Rule
from kerneltrick.kernels._radial import ExponentialOfDistance
from kerneltrick.kernels._standard import MetricItself

_LEAST_SCALE = 1e-300
"""What a sparse row of stored zeros is divided by, in place of its largest entry."""
_HASH_BITS = 62
"""So many bits make collisions negligible, and leave a column's number room in an int64."""
_HASH_MULTIPLIER = np.uint64(0xD6E8FEB86659FD93)
"""Odd, so that multiplying by it loses nothing, and with its bits well mixed."""


def _unit_rows(X: Matrix) -> Matrix:
    if not sparse.issparse(X):
        largest = abs(X).max(axis=1, keepdims=True)  # Dividing by it first rules out overflow.
        X = X / np.where(largest > 0, largest, 1)
        return X / np.maximum(np.sqrt((X * X).sum(axis=1, keepdims=True)), 1)
    row = np.arange(X.shape[0]).repeat(np.diff(X.indptr))
    largest = np.full(X.shape[0], _LEAST_SCALE)
    np.maximum.at(largest, row, abs(X.data))
    data = X.data / largest[row]
    data /= np.maximum(np.sqrt(np.bincount(row, data * data, X.shape[0])), 1)[row]
    return sparse.csr_array((data, X.indices, X.indptr), X.shape)


@public("kerneltrick.kernels")
class Cosine(MetricItself):
    """The cosine kernel, k(x, z) = x·z / (‖x‖ ‖z‖).

    It is 0 if either row is all zeros.

    See Also
    --------
    Linear : The same, without scaling the rows.
    Tanimoto : Another normalised inner product.

    Examples
    --------
    >>> from kerneltrick.kernels import Cosine
    >>> Cosine()([[3, 4]], [[30, 40], [1, 0], [0, 0]]).round(9)
    array([[1. , 0.6, 0. ]])
    """

    def embed(self, X: Matrix) -> Matrix:
        return _unit_rows(Kernel.embed(self, X))

    def _features(self, X: Matrix) -> Array:
        return dense(self.embed(X))


@public("kerneltrick.kernels")
class ChiSquared(ExponentialOfDistance):
    """The exponential χ² kernel, k(x, z) = exp(-gamma Σ (x - z)² / (x + z)).

    It suits histograms, and equals scikit-learn's `chi2_kernel`. Features must not be negative.

    Parameters
    ----------
    gamma : float, default=1
        The rate of decay with the χ² distance, above 0.

    See Also
    --------
    HistogramIntersection : A kernel for histograms that has no parameter.

    References
    ----------
    J. Zhang, M. Marszałek, S. Lazebnik and C. Schmid, "Local features and kernels for
    classification of texture and object categories: a comprehensive study", *International
    Journal of Computer Vision*, 2007.

    Examples
    --------
    >>> from kerneltrick.kernels import ChiSquared
    >>> ChiSquared(gamma=0.5)([[1, 0]], [[1, 0], [0, 1]]).round(3)
    array([[1.   , 0.368]])
    """

    metric = CHI_SQUARED_DISTANCE
    needs_nonnegative_rows = True


@public("kerneltrick.kernels")
class HistogramIntersection(MetricItself):
    """The histogram intersection kernel, k(x, z) = Σ min(x, z).

    Features must not be negative.

    See Also
    --------
    ChiSquared : A kernel for histograms that decays with their distance.

    References
    ----------
    A. Barla, F. Odone and A. Verri, "Histogram intersection kernel for image classification",
    *International Conference on Image Processing*, 2003.

    Examples
    --------
    >>> from kerneltrick.kernels import HistogramIntersection
    >>> HistogramIntersection()([[3, 0, 2]], [[1, 4, 2]])
    array([[3.]])
    """

    metric = INTERSECTION
    needs_nonnegative_rows = True


@public("kerneltrick.kernels")
class Tanimoto(MetricItself):
    """The Tanimoto kernel, k(x, z) = x·z / (‖x‖² + ‖z‖² - x·z).

    It suits fingerprints of bits or counts. On bits it is the Jaccard index. Two all-zero rows
    give 1, and only one gives 0.

    See Also
    --------
    Cosine : Another normalised inner product.

    References
    ----------
    L. Ralaivola, S. J. Swamidass, H. Saigo and P. Baldi, "Graph kernels for chemical
    informatics", *Neural Networks* 18(8), 2005.

    Examples
    --------
    >>> from kerneltrick.kernels import Tanimoto
    >>> Tanimoto()([[1, 1, 0], [0, 0, 0]], [[1, 0, 0], [0, 0, 0]]).round(9)
    array([[0.5, 0. ],
           [0. , 1. ]])
    """

    metric = OVERLAP_RATIO


def _window_hashes(letters: Array, k: int) -> Array:
    """A hash of each run of `k` letters, by where it starts."""
    windows = len(letters) - k + 1
    if windows <= 0:
        return np.empty(0, np.int64)
    hashes = np.ones(windows, np.uint64)
    for position in range(k):
        hashes += letters[position : position + windows]
        hashes *= _HASH_MULTIPLIER
        hashes ^= hashes >> 32
    hashes >>= 64 - _HASH_BITS
    return hashes.view(np.int64)


@public("kerneltrick.kernels")
class Spectrum(MetricItself):
    """The spectrum kernel: the inner product of two strings' counts of substrings.

    X is a list of strings, or a table's column of them. A string shorter than `k` has no counts.

    Parameters
    ----------
    k : int, default=3
        The length of the substrings, at least 1.
    normalize : bool, default=False
        Whether to scale each string's counts to unit length, so that long ones do not dominate.

    See Also
    --------
    On : Picks the column of strings from a table.

    References
    ----------
    C. Leslie, E. Eskin and W. S. Noble, "The spectrum kernel: a string kernel for SVM protein
    classification", *Pacific Symposium on Biocomputing*, 2002.

    Examples
    --------
    >>> from kerneltrick.kernels import Spectrum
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

    def embed(self, X: Matrix) -> Matrix:
        # The counts go in columns numbered by a hash, so that no vocabulary need be kept.
        strings = self.strings(X)
        letters = np.frombuffer("".join(strings).encode("utf-32-le", "surrogatepass"), "<u4")
        lengths = np.array([len(string) for string in strings], np.int64)
        counts = np.maximum(lengths - (self.k - 1), 0)
        starts = ranges(offsets_of(lengths)[:-1], counts)
        columns = _window_hashes(letters, self.k)[starts]
        entries = np.ones(len(starts)), columns, offsets_of(counts)
        matrix = sparse.csr_array(entries, (len(strings), 2**_HASH_BITS))
        matrix.sum_duplicates()
        return _unit_rows(matrix) if self.normalize else matrix
