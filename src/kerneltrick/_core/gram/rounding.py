"""Worst-case bounds on the rounding error of kernel values and of their weighted sums.

Nothing here assumes that errors cancel: with repeated columns or rows they all have one sign. The
analysis is the standard one for sums. If each term passes through at most `depth` roundings, a sum
is off by at most `depth` units of rounding times the sum of its terms' sizes. Summing in blocks
keeps that depth small. See Higham, "Accuracy and stability of numerical algorithms" (2002),
chapters 3 and 4. The small whole numbers here count roundings in the tiles' own arithmetic.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from kerneltrick._core.runtime.arrays import Array
from kerneltrick.kernels._base import Kernel
from kerneltrick.kernels._metrics import SQUARED_DISTANCE

Reals: TypeAlias = float | Array
"""One number, or one for each target."""

UNIT = {4: 2.0**-24, 8: 2.0**-53}
"""By item size: the largest relative error of one rounding."""
FLOAT64_UNIT = UNIT[8]
CUTOFF = {4: 20, 8: 42}
"""By item size: the squared distance, in falloffs, past which a kernel value is below rounding."""
SECOND_ORDER = 1.01
"""Covers errors of errors, and the rounding of the bounds themselves."""
UNDERFLOW = 1e-20
"""The most that a float32 sum loses where coefficients or terms fall below its range."""

CHUNK, TERM_GROUP = 48, 8
"""A float32 product sums its terms in groups, the groups of a chunk, and the chunks in float64."""
CHUNK_ERROR = (TERM_GROUP + CHUNK // TERM_GROUP + 1) * UNIT[4]
"""Of such a product, relative to its magnitude, with the rounding of its coefficients."""
FEATURE_BLOCK = 128
"""A long, dense inner product is summed so many features at a time."""
REPAIRED_SHARE = 1e-3
"""A sparse float64 distance below this share of the two norms is recomputed by differences."""
_TABULATED_BITS = np.arange(1, 1025, dtype=np.int32).clip(max=1020) << 21
_TABULATED_NORMS = _TABULATED_BITS.view(np.float32).astype(float)
"""For each value of a float32's exponent and first two bits, the first number above it."""


def is_summed_in_blocks(features: int) -> bool:
    return features > 2 * FEATURE_BLOCK


def dense_depth(features: int) -> int:
    """The most roundings that one term of a dense tile's metric passes through."""
    return FEATURE_BLOCK + features // FEATURE_BLOCK if is_summed_in_blocks(features) else features


class ErrorBound(NamedTuple):
    """K[i, j] is off by at most `relative` × |K[i, j]| + `absolute` × length[i] × length[j].

    Each is one number, or an array with one for each target j. Lengths are `Gram.lengths`.
    """

    relative: Reals = 0.0
    absolute: Reals = 0.0

    def or_worse(self, other: "ErrorBound") -> "ErrorBound":
        return ErrorBound(max(self.relative, other.relative), max(self.absolute, other.absolute))

    def of_sum(self, magnitude: Array, mass: Reals, lengths: Array, summing: float) -> Array:
        """The error of Σ c·K at some targets, which have these `lengths`.

        `magnitude` is Σ |c·K|, `mass` is Σ |c| × length over the sources, and `summing` is the
        error of the sum itself, relative to its magnitude.
        """
        return (self.relative + summing) * magnitude + self.absolute * lengths * mass


class Arithmetic(NamedTuple):
    """How a kernel's metric is computed, as far as its rounding error goes."""

    itemsize: int
    depth: int
    """The most roundings that one of its terms passes through."""
    rounds_rows: bool
    """Whether the rows themselves were rounded, by converting or by moving them."""
    is_sparse: bool
    by_differences: bool
    repairs: bool


def value_error(
    kernel: Kernel, arithmetic: Arithmetic, norms: Reals, largest_norm: float
) -> ErrorBound:
    """For targets with these `norms`, and sources with at most the `largest_norm`.

    A kernel that states no bound is taken to be what its formula returns.
    """
    unit = UNIT[arithmetic.itemsize]
    reach, units = _metric_error(kernel, arithmetic, norms, largest_norm)
    compounding = 1 / max(1 - unit * arithmetic.depth, unit)
    relative, absolute = kernel.rounding_error(reach, units * unit * compounding, unit) or (0, 0)
    if math.isfinite(kernel.falloff):
        # Values past the cutoff are skipped, by distances that are themselves rounded.
        absolute = absolute + 2 * math.exp(-CUTOFF[arithmetic.itemsize])
    return ErrorBound(SECOND_ORDER * relative, SECOND_ORDER * absolute)


def _metric_error(
    kernel: Kernel, arithmetic: Arithmetic, norms: Reals, largest_norm: float
) -> tuple[Reals, Reals]:
    """`reach` and `error` as `Kernel.rounding_error` takes them, with the error in units."""
    metric, depth = kernel.metric, arithmetic.depth
    assert metric is not None
    rows = int(arithmetic.rounds_rows)
    # Norms are summed in float64, so a float32 one is rounded just once.
    norm_error = 1 if arithmetic.itemsize == 4 else depth + 3
    if metric.finish:  # A ratio, whose denominator is at least half the sum of the norms.
        return 1.0, 2 * (depth + norm_error + 4 * rows + 3)
    if not metric.is_distance:
        return 1.0, depth + 2 * rows
    if metric is SQUARED_DISTANCE:
        return _squared_distance_error(kernel, arithmetic, norms, largest_norm, norm_error)

    # Both the Manhattan and the χ² distance m have ‖z‖₁ ≤ 3‖x‖₁ + m.
    both = norms + np.minimum(largest_norm, 3 * norms + kernel.bulk)
    reach = np.minimum(both, kernel.bulk)
    if arithmetic.is_sparse:  # Each term is added, and then its share of the norm is taken away.
        return reach, (2 * depth + norm_error + 3 * rows + 6) * both
    return reach, 3 * rows * both + (depth + 6) * reach


def _squared_distance_error(
    kernel: Kernel, arithmetic: Arithmetic, norms: Reals, largest_norm: float, norm_error: int
) -> tuple[Reals, Reals]:
    depth, bulk, x = arithmetic.depth, kernel.bulk, norms**0.5
    z = np.minimum(math.sqrt(largest_norm), x + math.sqrt(bulk))  # Within the kernel's bulk.
    reach = np.minimum((x + z) ** 2, bulk)
    of_rows = 2 * np.sqrt(reach) * (x + z) if arithmetic.rounds_rows else 0
    if arithmetic.by_differences:
        return reach, of_rows + (depth + 2) * reach
    expansion = 2 * depth * x * z + (norm_error + 1) * (x * x + z * z) + reach
    if not arithmetic.repairs:
        return reach, of_rows + expansion
    # A distance is either recomputed, or so large a share of the norms that little cancels.
    unrepaired = (depth + norm_error + 2) / REPAIRED_SHARE * reach
    least = np.minimum(expansion, unrepaired) if kernel.smoothness else unrepaired
    return reach, of_rows + least + (2 * depth + 2) * reach


def projection_error(entries: int) -> ErrorBound:
    """Of the linear kernel, through w in float64, for moved rows of at most so many entries."""
    return ErrorBound(0.0, SECOND_ORDER * (entries + 2) * UNIT[8])


class ErrorTable:
    """Float32 bounds for many targets, tabulated by the exponent and first bits of their norms."""

    def __init__(self, kernel: Kernel, arithmetic: Arithmetic, largest_norm: float) -> None:
        norms = _TABULATED_NORMS
        with np.errstate(over="ignore", invalid="ignore"):
            bounds = value_error(kernel, arithmetic, norms, largest_norm)
        overflows = np.where(norms < 1e30, 0, np.inf)
        self._relative, self._absolute = (bound + overflows for bound in bounds)

    def at(self, norms: Array) -> ErrorBound:
        steps = norms.view(np.int32) >> 21 & 1023
        return ErrorBound(self._relative[steps], self._absolute[steps])


def combined_error(kernel: Kernel, leaves: Sequence[ErrorBound], itemsize: int) -> ErrorBound:
    """Of a sum or product of kernels, from the bounds of its leaves."""
    # No value exceeds the product of its rows' lengths, so a relative error is an absolute one.
    errors = [leaf.relative + leaf.absolute for leaf in leaves]
    combining = 4 * (len(leaves) + 1) * UNIT[itemsize]
    worst: Reals = 0.0
    for error in errors:
        worst = np.maximum(worst, error) if kernel.addends() else worst + error + worst * error
    return ErrorBound(0.0, SECOND_ORDER * (worst + combining))


def combined_lengths(kernel: Kernel, leaves: Sequence[Array], count: int) -> Array:
    """Of `count` rows under a sum or product of kernels, from their lengths under its leaves."""
    squares = kernel.without_signs().combine(lengths**2 for lengths in leaves)
    return np.sqrt(squares) + np.zeros(count)
