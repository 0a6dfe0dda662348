"""Platt scaling: folds of the training rows, and a sigmoid for each pair's held-out values."""

import numpy as np

from kerneltrick.runtime.arrays import Array
from kerneltrick.runtime.jit import helper, jit
from kerneltrick.training.layouts import Layout
from kerneltrick.training.samples import Samples

FOLDS = 5
_ENOUGH_ROWS = 1000
"""Held-out rows of each class that fix a sigmoid: more would gain under 0.0005 of log loss."""
_FLATTEST = -1e-6
"""The slope when held-out values say nothing, or the wrong thing: it still ranks as f does."""


def dealt_folds(classes: Array, folds: int, seed: int, groups: Array | None = None) -> Array:
    """A fold for each row, with every class spread evenly over them, and every group in one."""
    if groups is not None:
        _, first, group = np.unique(groups, return_index=True, return_inverse=True)
        return dealt_folds(classes[first], folds, seed)[group]
    shuffled = np.random.default_rng(seed).permutation(len(classes))
    fold = np.empty(len(classes), np.int64)
    fold[shuffled[np.argsort(classes[shuffled], kind="stable")]] = np.arange(len(classes)) % folds
    return fold


def fold_weights(
    samples: Samples, classes: Array, seed: int, groups: Array | None
) -> tuple[Array, Array]:
    """Each sample's weight in training and in scoring, for each stratified fold that is needed.

    `classes` and `groups` go by the caller's rows. A class that lies within one fold is scored
    without being held out.
    """
    members = samples.members[samples.row_weight[samples.members] > 0]
    fold = np.zeros(len(classes), np.int64)
    fold[members] = dealt_folds(
        classes[members], FOLDS, seed, None if groups is None else groups[members]
    )
    sizes = np.bincount((classes * FOLDS + fold)[members], minlength=(classes.max() + 1) * FOLDS)
    sizes = sizes.reshape(-1, FOLDS)
    is_alone = (np.count_nonzero(sizes, axis=1) == 1)[classes]
    # The first folds are enough once they hold plenty of every class.
    has_plenty = (sizes[sizes.any(axis=1)].cumsum(axis=1) >= _ENOUGH_ROWS).all(axis=0)
    needed = max(2, 1 + int(has_plenty.argmax())) if has_plenty.any() else FOLDS
    folds = [k for k in range(needed) if sizes[:, k].any()]
    weight = samples.row_weight
    training = [samples.total(weight * ((fold != k) | is_alone)) for k in folds]
    # Platt's smoothing reads weights as counts, which weights that sum to one are not.
    counts = weight / min(1.0, weight[members].mean())
    return np.array(training), np.array([samples.total(counts * (fold == k)) for k in folds])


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
        for _ in range(100 if da > 0 and spread > 1e-20 * total else 0):
            determinant = daa * dbb - dab * dab
            step_a, step_b = (
                (dab * db - dbb * da) / determinant,
                (dab * da - daa * db) / determinant,
            )
            promise, length = -(da * step_a + db * step_b), 1.0
            if not promise > 1e-13 * total:
                break
            while length > 1e-10:
                trial = _loss(f, goal, weight, a + length * step_a, b + length * step_b)
                if trial[0] <= loss - 1e-4 * length * promise:
                    break
                length /= 2
            if length <= 1e-10:
                break
            a, b = a + length * step_a, b + length * step_b
            loss, da, db, daa, dab, dbb = trial
        out[pair, 0], out[pair, 1] = (a, b - a * centre) if a < 0 else (_FLATTEST, prior)


def sigmoids(layout: Layout, values: Array, weight: Array) -> Array:
    """Each problem's slope and offset, from decision values and weights by fold and variable."""
    totals = layout.weight_by_sign(weight.sum(axis=0))
    variable, fold = np.nonzero(weight.T)
    is_first = layout.sign[variable] > 0
    count = totals[layout.problem[variable], 1 - is_first]
    goals = np.where(is_first, count + 1, 1) / (count + 2)
    out = np.empty((len(totals), 2))
    offsets = np.searchsorted(variable, layout.offsets)
    _fit_sigmoids(values[fold, variable], goals, weight[fold, variable], offsets, out)
    return out
