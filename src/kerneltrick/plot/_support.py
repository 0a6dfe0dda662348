"""Which support vectors are free, and which are at their bound.

A coefficient's bound is its row's weight times its class's, times C. The ν formulations have no C,
or rescale their solution, but their coefficients sum to ν × the total of the bounds.
"""

import copy
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import is_classifier, is_regressor

from kerneltrick._core.model.pairs import class_pairs, pair_index
from kerneltrick._core.runtime.arrays import Array, Data, row_count, take
from kerneltrick.kernels._metrics import dense
from kerneltrick.plot._models import as_numbers
from kerneltrick.svm import _inputs as inputs
from kerneltrick.svm._base import BaseSVM

_OTHER_DATA = (
    "To mark the support vectors, X, y and sample_weight must be those of the fit, but {}. To draw "
    "other rows, pass support_vectors=False."
)
_ROW_TOLERANCE = 1e-5
"""A support vector may differ this much from its row, relatively, as one may be in float32."""
_BOUND_TOLERANCE = 1e-9
"""A coefficient that is relatively this near its bound is at it."""


@dataclass(frozen=True)
class Support:
    """Rows of the training data. With several classes, bounded means so in at least one pair."""

    free: Array
    bounded: Array


NO_SUPPORT = Support(np.empty(0, int), np.empty(0, int))


def class_indices(svm: BaseSVM, y: Data) -> Array:
    """Each label's place in `classes_`."""
    places = {label: place for place, label in enumerate(svm.classes_.tolist())}
    try:
        return np.array([places[label] for label in np.ravel(y).tolist()])
    except KeyError as error:
        raise ValueError(f"y holds {error}, which is not one of the model's classes.") from None


def least_pair_values(svm: BaseSVM, X: Data) -> Array:
    """Each class's least decision value against another, shape (rows, classes).

    A class wins all its pairs where this is positive, and its margin is where this is 1.
    """
    pairwise = copy.copy(svm)
    pairwise.decision_function_shape = "ovo"
    values = pairwise.decision_function(X)
    if values.ndim == 1:
        return np.column_stack([-values, values])
    first, second = class_pairs(len(svm.classes_))
    sides = [(values[:, first == c], -values[:, second == c]) for c in range(len(svm.classes_))]
    return np.column_stack([np.hstack(side).min(axis=1) for side in sides])


def _check_rows(svm: BaseSVM, X: Data) -> None:
    if row_count(X) != svm.shape_fit_[0]:
        raise ValueError(_OTHER_DATA.format(f"X has {row_count(X)} rows, not {svm.shape_fit_[0]}"))
    vectors = as_numbers(svm.support_vectors_)
    rows = as_numbers(X)
    if vectors is not None and rows is not None and min(vectors.shape):
        stored = sparse.csr_array(vectors)
        moved = abs(stored - sparse.csr_array(rows[svm.support_])).max()
        if moved > _ROW_TOLERANCE * abs(stored).max():
            raise ValueError(_OTHER_DATA.format("the support vectors are not where they were in X"))


def _class_bounds(svm: BaseSVM, classes: Array, weight: Array, alpha: Array) -> tuple[Array, float]:
    """The bound of each entry of `dual_coef_`, and the most that a pair was rescaled by."""
    count = len(svm.classes_)
    own = classes[svm.support_]
    weight = weight * svm.class_weight_[classes]
    if hasattr(svm, "C"):
        return svm.C * weight[svm.support_], 1.0
    slots = np.arange(count - 1)[:, None]
    opponent = np.where(slots >= own, slots + 1, slots)
    sums = np.zeros((count, count))
    np.add.at(sums, (own, opponent), alpha)
    totals = np.bincount(classes, weights=weight, minlength=count)
    nu = svm.pair_nu_[pair_index(own, opponent, count)]
    factor = (sums + sums.T)[own, opponent] / (nu * (totals[own] + totals[opponent]))
    # A pair with a class of no weight was never solved.
    return np.where(factor > 0, factor, np.inf) * weight[svm.support_], factor.max()


def support_of(
    svm: BaseSVM, X: Data, y: Data, sample_weight: ArrayLike | None, target: int = 0
) -> Support:
    """For the rows that `svm` was fitted on. A regressor's y is that of `target` alone."""
    _check_rows(svm, X)
    rows = svm.support_
    alpha = abs(dense(svm.dual_coef_))
    if not len(rows):
        return NO_SUPPORT
    weight = inputs.as_weights(sample_weight, row_count(X))
    vectors = take(X, rows)
    scale = 1.0
    if is_classifier(svm):
        classes = class_indices(svm, y)
        bound, scale = _class_bounds(svm, classes, weight, alpha)
        offset = least_pair_values(svm, vectors)[np.arange(len(rows)), classes[rows]] - 1
    elif is_regressor(svm):
        alpha = alpha[[target]]
        bound = svm.C * weight[rows]
        offset = abs(y[rows] - svm.predict(vectors).reshape(len(rows), -1)[:, target])
    else:
        bound = weight[rows]
        offset = svm.decision_function(vectors)
    is_bounded = (alpha >= bound * (1 - _BOUND_TOLERANCE)).any(axis=0)
    is_free = alpha.any(axis=0) & ~is_bounded
    # At an optimum all free vectors lie on the margin, so wrong weights or labels show.
    is_optimum = not svm.fit_status_ and getattr(svm.kernel_, "is_positive_semidefinite", False)
    spread = np.ptp(offset[is_free]) if is_optimum and is_free.any() else 0
    allowed_spread = (4 * svm.tol + 1e-6) * max(scale, 1)
    if (alpha > bound * (1 + _BOUND_TOLERANCE)).any() or spread > allowed_spread:
        raise ValueError(_OTHER_DATA.format("with these the model is not optimal"))
    return Support(rows[is_free], rows[is_bounded])
