"""Platt scaling: folds of the training rows, and a sigmoid for each pair's held-out values.

The method is from Platt, "Probabilistic outputs for support vector machines" (1999). Sigmoids are
fitted by Newton's method with backtracking, as in Lin, Lin and Weng, "A note on Platt's
probabilistic outputs for support vector machines" (2007).
"""

from typing import NamedTuple

import numpy as np

from kerneltrick._core.data.dataset import Dataset
from kerneltrick._core.data.folds import weighted_folds
from kerneltrick._core.model.probability import FLATTEST_SLOPE
from kerneltrick._core.runtime.arrays import Array
from kerneltrick._core.runtime.jit import helper, jit
from kerneltrick._core.training.layouts import Part

FOLDS = 5
_ENOUGH_ROWS = 1000
"""Distinct held-out rows of each class that fix a sigmoid to within 0.0005 of log loss."""
_MOST_STEPS, _SHORTEST_STEP, _SUFFICIENT_DECREASE = 100, 1e-10, 1e-4
"""The paper's settings for its line search."""
_LEAST_SPREAD, _LEAST_PROMISE = 1e-20, 1e-13
"""Per unit of weight: a smaller variance of the values, or decrease of the loss, is rounding."""


class Folds(NamedTuple):
    """Each sample's weight, by fold."""

    training: Array
    scoring: Array


def fold_weights(data: Dataset, seed: int) -> Folds:
    """As many stratified folds as are needed.

    A class that lies within one fold is scored without being held out.
    """
    samples, classes, weight = data.samples, data.row_classes, data.samples.row_weight
    # Platt's smoothing reads weights as counts, which weights that sum to one are not.
    counts = weight / min(1.0, weight[weight > 0].mean())
    is_trained, is_scored = weighted_folds(data, FOLDS, seed)
    in_fold = np.array([samples.total(counts * each) for each in is_scored])
    sizes = np.array([np.bincount(data.classes, each > 0, data.class_count) for each in in_fold]).T
    is_alone = (np.count_nonzero(sizes, axis=1) == 1)[classes]
    # The first folds are enough once they hold plenty of every class.
    has_plenty = (sizes[sizes.any(axis=1)].cumsum(axis=1) >= _ENOUGH_ROWS).all(axis=0)
    needed = max(2, 1 + int(has_plenty.argmax())) if has_plenty.any() else FOLDS
    folds = [k for k in range(needed) if sizes[:, k].any()]
    training = [samples.total(weight * (is_trained[k] | is_alone)) for k in folds]
    return Folds(np.array(training), in_fold[folds])


@helper
def _loss(f: Array, goal: Array, weight: Array, a: float, b: float) -> tuple[float, ...]:
    """The cross-entropy of 1 / (1 + exp(a f + b)), its gradient and its Hessian."""
    loss = da = db = daa = dab = dbb = 0.0
    for k in range(len(f)):
        z = a * f[k] + b
        small = np.exp(-abs(z))
        p = (small if z > 0 else 1) / (1 + small)
        loss += weight[k] * (goal[k] * z + max(-z, 0.0) + np.log1p(small))
        slope, bend = weight[k] * (goal[k] - p), weight[k] * p * (1 - p)
        da, db = da + slope * f[k], db + slope
        daa, dab, dbb = daa + bend * f[k] ** 2, dab + bend * f[k], dbb + bend
    return loss, da, db, daa, dab, dbb


@jit
def _fit_sigmoids(values: Array, goals: Array, weights: Array, offsets: Array, out: Array) -> None:
    for pair in range(len(out)):
        span = slice(offsets[pair], offsets[pair + 1])
        f, goal, weight = values[span], goals[span], weights[span]
        total = wins = centre = spread = 0.0
        for k in range(len(f)):
            total, wins = total + weight[k], wins + weight[k] * goal[k]
            centre += weight[k] * f[k]
        centre /= total
        for k in range(len(f)):
            f[k] -= centre
            spread += weight[k] * f[k] ** 2
        prior = np.log(total / wins - 1)
        a, b = 0.0, prior
        loss, da, db, daa, dab, dbb = _loss(f, goal, weight, a, b)
        # The loss is convex, so the best slope is negative only if it starts out that way.
        has_slope = da > 0 and spread > _LEAST_SPREAD * total
        for _ in range(_MOST_STEPS if has_slope else 0):
            determinant = daa * dbb - dab * dab
            step_a = (dab * db - dbb * da) / determinant
            step_b = (dab * da - daa * db) / determinant
            promise, length = -(da * step_a + db * step_b), 1.0
            if not promise > _LEAST_PROMISE * total:
                break
            while length > _SHORTEST_STEP:
                trial = _loss(f, goal, weight, a + length * step_a, b + length * step_b)
                if trial[0] <= loss - _SUFFICIENT_DECREASE * length * promise:
                    break
                length /= 2
            if length <= _SHORTEST_STEP:
                break
            a, b = a + length * step_a, b + length * step_b
            loss, da, db, daa, dab, dbb = trial
        out[pair, 0], out[pair, 1] = (a, b - a * centre) if a < 0 else (FLATTEST_SLOPE, prior)


def sigmoids(part: Part, values: Array, weight: Array) -> Array:
    """Each problem's slope and offset, from decision values and weights by fold and variable."""
    totals = part.weight_by_sign(weight.sum(axis=0))
    variable, fold = np.nonzero(weight.T)
    is_first = part.sign[variable] > 0
    count = totals[part.problem[variable], np.where(is_first, 0, 1)]
    goals = np.where(is_first, count + 1, 1) / (count + 2)
    out = np.empty((len(totals), 2))
    offsets = np.searchsorted(variable, part.offsets)
    _fit_sigmoids(values[fold, variable], goals, weight[fold, variable], offsets, out)
    return out
