"""Scores of held-out predictions, with their uncertainty and a trivial baseline."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from kerneltrick._core.runtime.arrays import Array
from kerneltrick._core.runtime.records import Record
from kerneltrick.tables._ranking import curve, has_dominant_class, ranking

_RESAMPLES = 1000
_MOST_UNITS = 2000
"""More rows or groups are pooled into this many, which bounds the bootstrap's memory."""
_Z = 1.959964
"""The normal quantile of a 95% interval."""
_LEAST_PROBABILITY = 1e-15
"""It keeps the log loss of a sure mistake finite."""


@dataclass
class HeldOut:
    """For each row that a model did not learn from."""

    actual: Array
    predicted: Array
    details: Array
    """Probabilities, or outlier scores."""
    baseline: Array
    """What always saying the commonest class, or the mean, would predict."""
    groups: Array | None = None
    is_tilted: bool = False
    """Whether the predictions give up accuracy on purpose, to find more of some class."""


def trivial_prediction(task: str, y: Array, nu: float) -> float:
    """The commonest class, the mean, or the share of outliers that was asked for."""
    if task == "classification":
        return int(np.bincount(y).argmax())
    return float(y.mean()) if task == "regression" else nu


def _bootstrap(
    terms: list[Array], groups: Array | None, statistic: Callable[..., Array]
) -> list[float]:
    """The 95% interval of a statistic of sums over rows, resampling whole groups."""
    rng = np.random.default_rng(0)
    count = len(terms[0])
    unit = np.arange(count) if groups is None else np.unique(groups, return_inverse=True)[1]
    # Pooling at random keeps the variance.
    unit = rng.permutation(unit.max() + 1)[unit] % _MOST_UNITS
    sums = np.array([np.bincount(unit, weights=term) for term in terms])
    draws = rng.integers(sums.shape[1], size=(_RESAMPLES, sums.shape[1]))
    values = statistic(*(row[draws].sum(axis=1) for row in sums))
    values = values[np.isfinite(values)]
    return np.quantile(values, [0.025, 0.975]).tolist() if len(values) else [math.nan] * 2


def _wilson(p: float, n: float) -> list[float]:
    centre = p + _Z**2 / (2 * n)
    reach = _Z * math.sqrt(p * (1 - p) / n + _Z**2 / (4 * n * n))
    return [min(1, max(0, (centre + sign * reach) / (1 + _Z**2 / n))) for sign in (-1, 1)]


def _widest(first: list[float], second: list[float]) -> list[float]:
    return [max(0, min(first[0], second[0])), min(1, max(first[1], second[1]))]


def _share(hits: Array, groups: Array | None) -> Record:
    """Wilson's interval, widened to the bootstrap's where rows come in groups."""
    share = float(hits.mean())
    interval = _wilson(share, len(hits))
    if groups is not None:
        interval = _widest(interval, _bootstrap([hits, np.ones(len(hits))], groups, np.divide))
    return {"value": share, "interval": interval}


def ranked_classes(held: HeldOut, positive: int | None) -> dict[int, tuple[Array, Array]]:
    """For the positive class, or else each that the rows can judge: its rows, and their scores."""
    columns = held.details.shape[1]
    if columns == 0:
        return {}
    if columns == 1:  # The lower the score, the more of an outlier.
        return {1: (held.actual == 1, -held.details[:, 0])} if 0 < held.actual.mean() < 1 else {}
    judged = [c for c, count in enumerate(np.bincount(held.actual)) if 0 < count < len(held.actual)]
    return {c: (held.actual == c, held.details[:, c]) for c in judged if positive in (None, c)}


def _ranking(held: HeldOut, positive: int | None) -> Record:
    """AUC and average precision; for several classes, the mean of each against the rest."""
    classes = list(ranked_classes(held, positive).values())
    if not classes:
        return {}
    aucs, influences, factors = zip(*(ranking(*each) for each in classes), strict=True)
    auc = float(np.mean(aucs))
    influence = np.mean(influences, axis=0)
    resampled = _bootstrap([influence], held.groups, lambda error: auc + error)
    return {
        "auc": auc,
        "auc_interval": _widest(_wilson(auc, len(classes) ** 2 / sum(factors)), resampled),
        "average_precision": float(np.mean([curve(*each).average_precision for each in classes])),
        "baseline_precision": float(np.mean([is_member.mean() for is_member, _ in classes])),
    }


def log_losses(actual: Array, probabilities: Array) -> Array:
    return -np.log(probabilities[np.arange(len(actual)), actual].clip(min=_LEAST_PROBABILITY))


def confusion(held: HeldOut, classes: int) -> Array:
    """Counts, with a row for each actual class."""
    cells = held.actual * classes + held.predicted
    return np.bincount(cells, minlength=classes**2).reshape(classes, classes)


def _classification(held: HeldOut, labels: list[str], positive: int | None) -> Record:
    counts = confusion(held, len(labels))
    recall = counts.diagonal() / counts.sum(axis=1)
    precision = counts.diagonal() / counts.sum(axis=0)
    scores = {
        "metric": "accuracy",
        **_share(held.actual == held.predicted, held.groups),
        "baseline": float(np.mean(held.actual == held.baseline)),
        "balanced_accuracy": float(np.nanmean(recall)),
        "classes": [
            {
                "label": label,
                "rows": int(counts[c].sum()),
                "precision": precision[c],
                "recall": recall[c],
            }
            for c, label in enumerate(labels)
        ],
    }
    if held.details.shape[1]:
        scores["log_loss"] = float(log_losses(held.actual, held.details).mean())
    scores |= _ranking(held, positive)
    scores["positive"] = None if positive is None else labels[positive]
    if "auc" in scores and (held.is_tilted or has_dominant_class(counts.sum(axis=1))):
        scores["headline"] = "auc"
    return scores


def _r2(squared_errors: Array, n: Array, total: Array, total_squares: Array) -> Array:
    """R², from the sums over some rows of the squared errors, of 1, of y and of y²."""
    spread = total_squares - total**2 / n
    return 1 - squared_errors / np.where(spread > 0, spread, np.nan)


def _regression(held: HeldOut) -> Record:
    size = np.ptp(held.actual) or 1.0  # So that squares neither overflow nor vanish.
    y = (held.actual - held.actual.mean()) / size
    errors = (held.predicted - held.actual) / size
    baseline_errors = (held.baseline - held.actual) / size
    terms = [errors**2, np.ones(len(y)), y, y**2]
    totals = {}
    if held.actual.min() >= 0:  # Then the amounts have a total that people budget with.
        predicted, actual = held.predicted / size, held.actual / size
        totals = {
            "total_ratio": float(predicted.sum() / actual.sum()),
            "total_ratio_interval": _bootstrap([predicted, actual], held.groups, np.divide),
        }
    return totals | {
        "metric": "r2",
        "value": float(_r2(*(term.sum() for term in terms))),
        "interval": _bootstrap(terms, held.groups, _r2),
        "baseline": float(1 - np.sum(baseline_errors**2) / np.sum(y**2)),
        "rmse": float(size * np.sqrt(np.mean(errors**2))),
        "mae": float(size * abs(errors).mean()),
        "baseline_rmse": float(size * np.sqrt(np.mean(baseline_errors**2))),
    }


def _outliers(held: HeldOut, has_labels: bool) -> Record:
    share = _share(held.predicted, held.groups)
    scores = {"metric": "outlier_share", **share, "baseline": float(held.baseline[0])}
    if not has_labels:
        return scores
    hits = np.sum(held.actual & held.predicted)
    scores |= {"precision": hits / held.predicted.sum(), "recall": hits / held.actual.sum()}
    scores |= _ranking(held, positive=1)
    if np.ptp(held.actual):
        scores["headline"] = "auc"
    return scores


def scores_of(held: HeldOut, task: str, labels: list[str], positive: int | None) -> Record:
    """A score that is undefined, such as the precision of a class never predicted, is NaN.

    `positive` is the class that is looked for, of two; for outliers it says that they are labelled.
    """
    with np.errstate(all="ignore"):
        if task == "classification":
            scores = _classification(held, labels, positive)
        elif task == "regression":
            scores = _regression(held)
        else:
            scores = _outliers(held, has_labels=bool(positive))
    return {"rows": len(held.predicted), "headline": scores["metric"], **scores}
