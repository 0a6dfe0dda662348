"""How well scores put the rows of a class before the others."""

from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata
from sklearn.base import BaseEstimator

from kerneltrick._core.runtime.arrays import Array, Matrix

_DOMINANT_SHARE = 2 / 3


def has_dominant_class(counts: Array) -> bool:
    """Whether always naming the commonest class is so accurate that tuning could not beat it."""
    return bool(len(counts) > 1 and counts.max() >= _DOMINANT_SHARE * counts.sum())


class Ranking(NamedTuple):
    auc: float
    """The chance that a row of the class outranks one of another."""
    influence: Array
    """Each row's part in the AUC's error (DeLong, DeLong and Clarke-Pearson, 1988)."""
    variance_factor: float
    """The AUC's variance, over AUC × (1 − AUC) (Hanley and McNeil, 1982; Newcombe, 2006)."""


def ranking(is_member: Array, scores: Array) -> Ranking:
    ranks = rankdata(scores)
    members = int(is_member.sum())
    others = len(scores) - members
    beaten = (ranks[is_member] - rankdata(scores[is_member])) / others
    lost_to = 1 - (ranks[~is_member] - rankdata(scores[~is_member])) / members
    auc = float(beaten.mean())
    influence = np.empty(len(scores))
    influence[is_member] = (beaten - auc) / members
    influence[~is_member] = (lost_to - auc) / others
    overlap = (1 - auc) / (2 - auc) + auc / (1 + auc)
    return Ranking(auc, influence, (1 + (len(scores) / 2 - 1) * overlap) / (members * others))


class Curve(NamedTuple):
    """What flagging the rows at or above each threshold gives, from the highest one down."""

    thresholds: Array
    recall: Array
    precision: Array
    false_positive_rate: Array
    """As a share of the other classes' rows."""

    @property
    def average_precision(self) -> float:
        return float(np.diff(self.recall, prepend=0) @ self.precision)


def curve(is_member: Array, scores: Array) -> Curve:
    negated, level = np.unique(-scores, return_inverse=True)
    hits = np.bincount(level, weights=is_member).cumsum()
    flagged = np.bincount(level).cumsum()
    return Curve(
        thresholds=-negated,
        recall=hits / hits[-1],
        precision=hits / flagged,
        false_positive_rate=(flagged - hits) / (~is_member).sum(),
    )


def ranking_score(model: BaseEstimator, X: Matrix, y: Array) -> float:
    """A scorer: the mean of AUC and average precision, over the classes that `y` can judge.

    AUC is the steadier on few rows; average precision tells models apart where AUC is near 1.
    """
    values = model.decision_function(X)
    classes = model.classes_
    columns = [(classes[1], values)] if values.ndim == 1 else zip(classes, values.T, strict=True)
    scores = []
    for label, column in columns:
        is_member = y == label
        if is_member.any() and not is_member.all():
            if values.ndim == 1 and is_member.mean() > 0.5:
                is_member, column = ~is_member, -column
            scores += [ranking(is_member, column).auc, curve(is_member, column).average_precision]
    return float(np.mean(scores)) if scores else 0.0
