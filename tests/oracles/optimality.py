"""An independent check of a fitted SVM, from its public attributes, in plain float64 NumPy.

It shares no code with kerneltrick, and works on scikit-learn's estimators too.
"""

import itertools

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

_BLOCK_VALUES = 2**24


def dense(X):
    return X.toarray() if sparse.issparse(X) else np.asarray(X)


def _gamma(model, X, weight):
    if model.gamma == "auto":
        return 1 / X.shape[1]
    if model.gamma != "scale":
        return model.gamma
    share = weight / weight.sum() / X.shape[1]
    if sparse.issparse(X):
        variance = (share @ X.multiply(X)).sum() - (share @ X).sum() ** 2
    else:
        variance = (share @ (X - (share @ X).sum()) ** 2).sum()
    return 1 / (X.shape[1] * variance) if np.ptp(dense(X[np.flatnonzero(weight)[:1000]])) else 1.0


def kernel_of(model, X, weight):
    """k(A, B) as the model's parameters define it for the training data X."""
    if callable(model.kernel):
        return model.kernel
    gamma = _gamma(model, X, weight)

    def gaussian(A, B):
        if not sparse.issparse(A):
            if A.shape[0] * B.size < 1e8:
                return np.exp(-gamma * cdist(A, B, "sqeuclidean"))
            A, B = A - B[0], B - B[0]  # A far-off origin would cancel below.
        a, b = (
            dense((M.multiply(M) if sparse.issparse(M) else M * M).sum(1)).ravel() for M in (A, B)
        )
        return np.exp(-gamma * (a[:, None] + b - 2 * dense(A @ B.T)))

    return {
        "rbf": gaussian,
        "linear": lambda A, B: dense(A @ B.T),
        "poly": lambda A, B: (gamma * dense(A @ B.T) + model.coef0) ** model.degree,
        "sigmoid": lambda A, B: np.tanh(gamma * dense(A @ B.T) + model.coef0),
    }[model.kernel]


def _sums(kernel, X, rows, beta):
    """Kβ at some rows, for β on the same rows."""
    used = np.flatnonzero(beta)
    if not len(used):
        return np.zeros(len(rows))
    if kernel is None:
        return X[np.ix_(rows, rows[used])] @ beta[used]
    vectors, pieces = X[rows[used]], 1 + len(rows) * len(used) // _BLOCK_VALUES
    return np.concatenate(
        [kernel(X[r], vectors) @ beta[used] for r in np.array_split(rows, pieces)]
    )


def _violation(g, beta, lower, upper):
    slack = 1e-9 * np.where(np.isfinite(upper - lower), upper - lower, 0)
    assert (lower - slack <= beta).all(), "β is below its box"
    assert (beta <= upper + slack).all(), "β is above its box"
    can_rise = (beta < upper - slack) | ((upper == 0) & (beta < 0))
    can_fall = (beta > lower + slack) | ((lower == 0) & (beta > 0))
    return g[can_rise].max(initial=-np.inf) - g[can_fall].min(initial=np.inf)


def _check_sum(beta, total, rounding=0.0):
    assert abs(beta.sum() - total) <= 1e-8 * max(abs(beta).sum(), total) + rounding, "Σβ is wrong"


def _pair_violations(model, kernel, X, y, weight):
    coef, index = dense(model.dual_coef_), np.searchsorted(model.classes_, y)
    coef = -coef if len(model.classes_) == 2 else coef
    weight = weight * model.class_weight_[index]
    for pair, (i, j) in enumerate(itertools.combinations(range(len(model.classes_)), 2)):
        if not (weight[index == i].any() and weight[index == j].any()):
            continue
        beta = np.zeros(len(y))
        for own, row in ((i, j - 1), (j, i)):
            is_own = index[model.support_] == own
            beta[model.support_[is_own]] = coef[row, is_own]
        assert not beta[weight == 0].any(), "a row without weight is a support vector"
        rows = np.flatnonzero(((index == i) | (index == j)) & (weight > 0))
        beta, is_first = beta[rows], index[rows] == i
        box = getattr(model, "C", 1) * weight[rows]
        lower, upper = np.where(is_first, 0, -box), np.where(is_first, box, 0)
        _check_sum(beta, 0)
        if hasattr(model, "nu"):
            nu = model.pair_nu_[pair] if hasattr(model, "pair_nu_") else model.nu
            beta *= nu * box.sum() / abs(beta).sum()
            g = -_sums(kernel, X, rows, beta)
            for side in (is_first, ~is_first):
                yield _violation(g[side], beta[side], lower[side], upper[side])
        else:
            g = np.where(is_first, 1, -1) - _sums(kernel, X, rows, beta)
            yield _violation(g, beta, lower, upper)


def _row_violations(model, kernel, X, y, weight):
    rows = np.flatnonzero(weight > 0)
    box, zero = getattr(model, "C", 1) * weight[rows], np.zeros(len(rows))
    for target, coef in enumerate(dense(model.dual_coef_)):
        beta = np.zeros(len(weight))
        beta[model.support_] = coef
        beta = beta[rows]
        sums = _sums(kernel, X, rows, beta)
        if hasattr(model, "offset_"):
            _check_sum(beta, model.nu * box.sum())
            yield _violation(-sums, beta, zero, box)
            continue
        # Each β of a ν-regressor is a difference of two multipliers, which add up to this.
        _check_sum(beta, 0, 1e-14 * model.nu * box.sum() if hasattr(model, "nu") else 0)
        g = np.reshape(y, (len(weight), -1))[rows, target] - sums
        above, below = np.maximum(beta, 0), np.minimum(beta, 0)
        if hasattr(model, "nu") and abs(beta).sum() > model.nu * box.sum() * (1 - 1e-8):
            yield _violation(g, above, zero, box)
            yield _violation(g, below, -box, zero)
        else:  # A ν-regressor that does not use up its budget has no tube.
            epsilon = getattr(model, "epsilon", 0)
            sides = (g - epsilon, g + epsilon), (above, below), (zero, -box), (box, zero)
            yield _violation(*map(np.concatenate, sides))


def kkt_violation(model, X, y=None, sample_weight=None):
    """The largest violation over the model's problems. Asserts that each is feasible."""
    X = sparse.csr_matrix(X, dtype=float) if sparse.issparse(X) else np.asarray(X, dtype=float)
    weight = np.ones(X.shape[0]) if sample_weight is None else np.asarray(sample_weight, float)
    kernel = None if model.kernel == "precomputed" else kernel_of(model, X, weight)
    if model.kernel == "linear" and not hasattr(model, "offset_") and not sparse.issparse(X):
        X = X - X.mean(axis=0)  # Since Σβ = 0, this shifts every gradient alike.
    violations = _pair_violations if hasattr(model, "classes_") else _row_violations
    return max(0.0, *violations(model, kernel, X, y, weight))
