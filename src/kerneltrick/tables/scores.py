"""Scores of held-out predictions, with their uncertainty and a trivial baseline."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from kerneltrick.runtime.arrays import Array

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
    unit = (
        rng.permutation(unit.max() + 1)[unit] % _MOST_UNITS
    )  # Pooling at random keeps the variance.
    sums = np.array([np.bincount(unit, term) for term in terms])
    draws = rng.integers(sums.shape[1], size=(_RESAMPLES, sums.shape[1]))
    values = statistic(*(row[draws].sum(axis=1) for row in sums))
    values = values[np.isfinite(values)]
    return np.quantile(values, [0.025, 0.975]).tolist() if len(values) else [math.nan] * 2


def _share(hits: Array, groups: Array | None) -> dict[str, Any]:
    """Wilson's interval, widened to the bootstrap's where rows come in groups."""
    n, p = len(hits), float(hits.mean())
    centre, reach = p + _Z**2 / (2 * n), _Z * math.sqrt(p * (1 - p) / n + _Z**2 / (4 * n * n))
    low, high = (min(1, max(0, (centre + sign * reach) / (1 + _Z**2 / n))) for sign in (-1, 1))
    if groups is not None:
        least, most = _bootstrap([hits, np.ones(n)], groups, np.divide)
        low, high = min(low, least), max(high, most)
    return {"value": p, "interval": [low, high]}


def confusion(held: HeldOut, classes: int) -> Array:
    """Counts, with a row for each actual class."""
    return np.bincount(held.actual * classes + held.predicted, minlength=classes**2).reshape(
        classes, -1
    )


def _classification(held: HeldOut, labels: list[str]) -> dict[str, Any]:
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
        given = held.details[np.arange(len(held.actual)), held.actual]
        scores["log_loss"] = float(-np.log(given.clip(1e-15)).mean())
    return scores


def _regression(held: HeldOut) -> dict[str, Any]:
    size = np.ptp(held.actual) or 1.0  # So that squares neither overflow nor vanish.
    y, errors = (held.actual - held.actual.mean()) / size, (held.predicted - held.actual) / size

    def r2(squares: Array, n: Array, total: Array, total_squares: Array) -> Array:
        return 1 - squares / (total_squares - total**2 / n)

    terms, trivial = (
        [errors**2, np.ones(len(y)), y, y**2],
        ((held.baseline - held.actual) / size) ** 2,
    )
    return {
        "metric": "r2",
        "value": float(r2(*(term.sum() for term in terms))),
        "interval": _bootstrap(terms, held.groups, r2),
        "baseline": float(1 - trivial.sum() / terms[3].sum()),
        "rmse": float(size * np.sqrt(terms[0].mean())),
        "mae": float(size * abs(errors).mean()),
        "baseline_rmse": float(size * np.sqrt(trivial.mean())),
    }


def scores_of(held: HeldOut, task: str, labels: list[str]) -> dict[str, Any]:
    """A score that is undefined, such as the precision of a class never predicted, is NaN."""
    with np.errstate(all="ignore"):
        if task == "outliers":
            scores = {
                "metric": "outlier_share",
                **_share(held.predicted, held.groups),
                "baseline": float(held.baseline[0]),
            }
        else:
            scores = _regression(held) if task == "regression" else _classification(held, labels)
    return {"rows": len(held.predicted), **scores}
