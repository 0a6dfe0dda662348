"""One-against-one classification: the order of pairs, and their votes.

Pairs run (0, 1), (0, 2), ..., (1, 2), ... A positive decision value votes for the first class of
its pair, and any other for the second.
"""

import functools
from typing import NamedTuple

import numpy as np
from scipy import sparse

from kerneltrick._core.gram.base import Terms
from kerneltrick._core.gram.rounding import UNDERFLOW
from kerneltrick._core.runtime.arrays import Array, read_only
from kerneltrick._core.runtime.jit import jit


@functools.lru_cache(maxsize=8)
def class_pairs(classes: int) -> tuple[Array, Array]:
    first, second = np.triu_indices(classes, 1)
    return read_only(first), read_only(second)


@jit
def _pack(offsets: Array, positions: Array, coef: Array, class_ends: Array, out: Array) -> None:
    pair = 0
    for first in range(len(class_ends)):
        for second in range(first + 1, len(class_ends)):
            for term in range(offsets[pair], offsets[pair + 1]):
                is_first = positions[term] < class_ends[first]
                out[second - 1 if is_first else first, positions[term]] = coef[term]
            pair += 1


def packed_coef(terms: Terms, class_sizes: Array) -> Array:
    """LIBSVM's (classes - 1, vectors) layout: a vector's row is its opponent's class, less one
    if that comes after its own."""
    coef = np.zeros((len(class_sizes) - 1, class_sizes.sum()))
    offsets, positions, values = map(read_only, terms)
    _pack(offsets, positions, values, class_sizes.cumsum(), coef)
    return coef


def pair_index(a: Array, b: Array, classes: int) -> Array:
    """The pair of two different classes, given in either order."""
    first, second = np.minimum(a, b), np.maximum(a, b)
    return first * (2 * classes - first - 3) // 2 + second - 1


def unpacked_coef(coef: Array, class_sizes: Array) -> Terms:
    """The reverse of `packed_coef`."""
    (row, position), classes = coef.nonzero(), len(class_sizes)
    own = np.arange(classes).repeat(class_sizes)[position]
    places = pair_index(own, row + (row >= own), classes), position
    shape = classes * (classes - 1) // 2, coef.shape[1]
    return Terms.of(sparse.csr_array((coef[row, position], places), shape))


class SumErrors(NamedTuple):
    """How far each float32 sum may be off.

    That is `relative[row] * magnitudes[pair, row] + absolute[row] * masses[pair]`.
    """

    magnitudes: Array
    masses: Array
    relative: Array
    absolute: Array


NO_ERRORS = SumErrors(np.empty((0, 0)), np.empty(0), np.empty(0), np.empty(0))


@jit
def vote(sums: Array, intercept: Array, errors: SumErrors, classes: int, winners: Array) -> None:
    """Each row's class with most votes, the lowest on a tie; -1 if rounding could change that."""
    magnitudes, masses, relative, absolute = errors
    rows = len(winners)
    sure, possible = np.zeros((classes, rows), np.int32), np.zeros((classes, rows), np.int32)
    pair = 0
    for i in range(classes):
        for j in range(i + 1, classes):
            for row in range(rows):
                value = sums[pair, row] + intercept[pair]
                error = 0.0
                if len(masses):
                    error = relative[row] * magnitudes[pair, row] + absolute[row] * masses[pair]
                    error += UNDERFLOW
                first, second = value > error, value <= -error
                sure[i, row] += first
                sure[j, row] += second
                possible[i, row] += not second
                possible[j, row] += not first
            pair += 1
    for row in range(rows):
        best = 0
        for c in range(classes):
            best = c if sure[c, row] > sure[best, row] else best
        winners[row] = best
        for c in range(classes):
            if c != best and possible[c, row] + (c < best) > sure[best, row]:
                winners[row] = -1


@functools.lru_cache(maxsize=8)
def _incidence(classes: int) -> sparse.csr_array:
    """+1 where a class is first in a pair, and -1 where it is second: shape (classes, pairs)."""
    first, second = class_pairs(classes)
    places = np.concatenate([first, second]), np.tile(np.arange(len(first)), 2)
    return sparse.csr_array((np.repeat([1.0, -1.0], len(first)), places))


def class_scores(values: Array, classes: int) -> Array:
    """scikit-learn's "ovr" scores, shape (rows, classes): votes, plus a confidence below ⅓.

    Here a value of exactly zero votes for the first class.
    """
    incidence = _incidence(classes)
    votes = incidence @ (values >= 0).astype(float) + np.arange(classes)[:, None]
    confidence = incidence @ values
    return (votes + confidence / (3 * (abs(confidence) + 1))).T
