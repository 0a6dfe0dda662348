"""Scores of held-out predictions, with their uncertainty and a trivial baseline."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from kerneltrick._core.runtime.arrays import Array
from kerneltrick.tables._ranking import curve, has_dominant_class, ranking

_RESAMPLES, _MOST_UNITS = 1000, 2000
_Z = 1.959964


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
    rng, count = np.random.default_rng(0), len(terms[0])
    unit = np.arange(count) if groups is None else np.unique(groups, return_inverse=True)[1]
    # Pooling at random keeps the variance.
    unit = rng.permutation(unit.max() + 1)[unit] % _MOST_UNITS
    sums = np.array([np.bincount(unit, term) for term in terms])
    draws = rng.integers(sums.shape[1], size=(_RESAMPLES, sums.shape[1]))
    values = statistic(*(row[draws].sum(axis=1) for row in sums))
    values = values[np.isfinite(values)]
    return np.quantile(values, [0.025, 0.975]).tolist() if len(values) else [math.nan] * 2


def _wilson(p: float, n: float) -> list[float]:
    centre, reach = p + _Z**2 / (2 * n), _Z * math.sqrt(p * (1 - p) / n + _Z**2 / (4 * n * n))
    return [min(1, max(0, (centre + sign * reach) / (1 + _Z**2 / n))) for sign in (-1, 1)]


def _widest(first: list[float], second: list[float]) -> list[float]:
    return [max(0, min(first[0], second[0])), min(1, max(first[1], second[1]))]


def _share(hits: Array, groups: Array | None) -> dict[str, Any]:
    """Wilson's interval, widened to the bootstrap's where rows come in groups."""
    interval = _wilson(share := float(hits.mean()), len(hits))
    if groups is not None:
        interval = _widest(interval, _bootstrap([hits, np.ones(len(hits))], groups, np.divide))
    return {"value": share, "interval": interval}


def ranked_classes(held: HeldOut, positive: int | None) -> dict[int, tuple[Array, Array]]:
    """For the positive class, or else each that the rows can judge: its rows, and their scores."""
    counts, columns = np.bincount(held.actual), held.details.shape[1]
    if columns == 1:  # The lower the score, the more of an outlier.
        return {1: (held.actual == 1, -held.details[:, 0])} if 0 < held.actual.mean() < 1 else {}
    judged = [c for c, count in enumerate(counts) if columns and 0 < count < len(held.actual)]
    return {c: (held.actual == c, held.details[:, c]) for c in judged if positive in (None, c)}


def _ranking(held: HeldOut, positive: int | None) -> dict[str, Any]:
    """AUC and average precision; for several classes, the mean of each against the rest."""
    if not (classes := list(ranked_classes(held, positive).values())):
        return {}
    aucs, influences, factors = zip(*(ranking(*each) for each in classes), strict=True)
    auc, influence = float(np.mean(aucs)), np.mean(influences, axis=0)
    resampled = _bootstrap([influence], held.groups, lambda error: auc + error)
    return {
        "auc": auc,
        "auc_interval": _widest(_wilson(auc, len(classes) ** 2 / sum(factors)), resampled),
        "average_precision": float(np.mean([curve(*each).average_precision for each in classes])),
        "baseline_precision": float(np.mean([is_member.mean() for is_member, _ in classes])),
    }


def log_losses(actual: Array, probabilities: Array) -> Array:
    return -np.log(probabilities[np.arange(len(actual)), actual].clip(1e-15))


def confusion(held: HeldOut, classes: int) -> Array:
    """Counts, with a row for each actual class."""
    return np.bincount(held.actual * classes + held.predicted, minlength=classes**2).reshape(
        classes, -1
    )


def _classification(held: HeldOut, labels: list[str], positive: int | None) -> dict[str, Any]:
    counts = confusion(held, len(labels))
    recall, precision = (counts.diagonal() / counts.sum(axis=axis) for axis in (1, 0))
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
    scores |= _ranking(held, positive) | {
        "positive": None if positive is None else labels[positive]
    }
    if "auc" in scores and (held.is_tilted or has_dominant_class(counts.sum(axis=1))):
        scores["headline"] = "auc"
    return scores


def _regression(held: HeldOut) -> dict[str, Any]:
    size = np.ptp(held.actual) or 1.0  # So that squares neither overflow nor vanish.
    y, errors = (held.actual - held.actual.mean()) / size, (held.predicted - held.actual) / size

    def r2(squares: Array, n: Array, total: Array, total_squares: Array) -> Array:
        return 1 - squares / np.where((spread := total_squares - total**2 / n) > 0, spread, np.nan)

    terms, trivial = (
        [errors**2, np.ones(len(y)), y, y**2],
        ((held.baseline - held.actual) / size) ** 2,
    )
    totals = {}
    if held.actual.min() >= 0:  # Then the amounts have a total that people budget with.
        sums = [held.predicted / size, held.actual / size]
        ratio, interval = sums[0].sum() / sums[1].sum(), _bootstrap(sums, held.groups, np.divide)
        totals = {"total_ratio": float(ratio), "total_ratio_interval": interval}
    return totals | {
        "metric": "r2",
        "value": float(r2(*(term.sum() for term in terms))),
        "interval": _bootstrap(terms, held.groups, r2),
        "baseline": float(1 - trivial.sum() / terms[3].sum()),
        "rmse": float(size * np.sqrt(terms[0].mean())),
        "mae": float(size * abs(errors).mean()),
        "baseline_rmse": float(size * np.sqrt(trivial.mean())),
    }


def _outliers(held: HeldOut, has_labels: bool) -> dict[str, Any]:
    share = _share(held.predicted, held.groups)
    scores = {"metric": "outlier_share", **share, "baseline": float(held.baseline[0])}
    if not has_labels:
        return scores
    hits = np.sum(held.actual & held.predicted)
    scores |= {"precision": hits / held.predicted.sum(), "recall": hits / held.actual.sum()}
    return scores | _ranking(held, 1) | ({"headline": "auc"} if np.ptp(held.actual) else {})


def scores_of(held: HeldOut, task: str, labels: list[str], positive: int | None) -> dict[str, Any]:
    """A score that is undefined, such as the precision of a class never predicted, is NaN.

    `positive` is the class that is looked for, of two; for outliers it says that they are labelled.
    """
    with np.errstate(all="ignore"):
        if task == "classification":
            scores = _classification(held, labels, positive)
        else:
            scores = _regression(held) if task == "regression" else _outliers(held, bool(positive))
    return {"rows": len(held.predicted), "headline": scores["metric"], **scores}
