"""The explicit feature map of a polynomial kernel."""

import itertools
import math

import numpy as np

from kerneltrick._core.runtime.arrays import Array, Matrix
from kerneltrick.kernels._metrics import dense

MAX_FACTORS = 2 * 10**7
"""The limit on monomials × degree."""
MAX_ENTRIES = 2**28
"""The limit on rows × monomials: 2 GiB of float64."""
_MOST_EXACT_DEGREE = 16
"""Up to here, multinomial coefficients are small enough to be rounded to whole numbers."""


def polynomial_features(X: Matrix, degree: int, gamma: float, coef0: float) -> Array:
    """Φ for (gamma x·z + coef0) ** degree, by the multinomial theorem.

    The kernel is the homogeneous one on (√gamma x, √coef0). Pure powers come first, and then the
    mixed monomials in lexicographic order.
    """
    rows, variables = X.shape
    if coef0 > 0:
        variables += 1
    count = math.comb(variables + degree - 1, degree)
    if count * degree > MAX_FACTORS or count * rows > MAX_ENTRIES:
        raise ValueError(
            f"The feature map is too large: {rows:,} rows of about 10^{math.log10(count):.1f} "
            f"monomials of degree {degree}. The limits are {MAX_ENTRIES:,} entries and "
            f"{MAX_FACTORS // degree:,} monomials. Use the dual form, k(X, Z)."
        )
    base = math.sqrt(gamma) * dense(X)
    if coef0 > 0:
        base = np.column_stack([base, np.full(rows, math.sqrt(coef0))])

    monomials = itertools.combinations_with_replacement(range(variables), degree)
    factors = np.fromiter(itertools.chain.from_iterable(monomials), int).reshape(count, degree)
    factors = factors[np.argsort(factors[:, 0] != factors[:, -1], kind="stable")]

    features = base[:, factors[:, 0]]
    run = np.ones(count)  # How many times in a row each monomial's latest factor has come.
    log_ways = np.full(count, math.lgamma(degree + 1))
    for position in range(1, degree):
        features *= base[:, factors[:, position]]
        run = np.where(factors[:, position] == factors[:, position - 1], run + 1, 1)
        log_ways -= np.log(run)
    if degree <= _MOST_EXACT_DEGREE:
        features *= np.sqrt(np.rint(np.exp(log_ways)))
    else:
        features *= np.exp(log_ways / 2)
    return np.asarray(features)
