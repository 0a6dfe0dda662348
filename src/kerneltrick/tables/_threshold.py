"""Of two classes: which one is looked for, and from what probability a row is flagged as it."""

import numpy as np

from kerneltrick._core.runtime.arrays import Array
from kerneltrick.tables._columns import Column
from kerneltrick.tables._inference import categorical
from kerneltrick.tables._model import TableModel
from kerneltrick.tables._reading.source import Source, listed
from kerneltrick.tables._reading.table import Table

_CLEARLY_RARER = 1.5
"""With classes nearer in size than this factor, the rarer one could differ between samples."""
_RARE_SHARE, _LEAST_RECALL = 0.2, 0.2
"""For a class that is this rare, a threshold that finds less of it than this is of no use."""


def label_code(target: Column, label: str) -> int:
    code = int(target.codes([label])[0])
    if code < 0:
        raise ValueError(f"--positive {label!r} is none of the labels {listed(target.categories)}.")
    return code


def rarer_class(counts: Array) -> int | None:
    return int(counts.argmin()) if counts.max() >= _CLEARLY_RARER * counts.min() else None


def positive_class(model: TableModel, label: str | None, counts: Array | None = None) -> int | None:
    """Of two classes, the one named; or else the training's, a clearly rarer one or the second."""
    target = model.schema.target
    if model.schema.task != "classification" or target is None or len(target.categories) != 2:
        return None
    label = label or model.summary.get("positive")
    if label is not None:
        return label_code(target, label)
    rarer = None if counts is None else rarer_class(counts)
    return 1 if rarer is None else rarer


def labelled_outliers(labels: Array, label: str | None) -> tuple[str, Array]:
    """The label that marks outliers, the one named or else a clearly rarer one, and its rows."""
    table = Table(Source("labels", names=["label"]), [labels], np.arange(len(labels)))
    column = categorical(table, position=0)
    codes = column.array(table, position=0)
    code = None
    if label:
        code = label_code(column, label)
    elif len(column.categories) == 2:
        code = rarer_class(np.bincount(codes))
    if code is None:
        known = listed(column.categories)
        raise ValueError(f"Say with --positive which of the labels {known} marks outliers.")
    return column.categories[code], (codes == code).astype(np.int64)


def set_threshold(model: TableModel, positive: int | None, threshold: float) -> None:
    if positive is None or not hasattr(model.estimator, "predict_proba"):
        raise ValueError("--threshold needs a model of two classes that gives probabilities.")
    # p × (1 − threshold) beats (1 − p) × threshold just where p is above the threshold.
    model.class_factors = np.where(np.arange(2) == positive, 1 - threshold, threshold)


def useful_threshold(probabilities: Array) -> float | None:
    """The one with the best expected F1, if one half would find too little of a rare class.

    Calibrated probabilities are enough to tell. As no label is used, the same rows can be scored.
    """
    ordered = np.sort(probabilities)[::-1]
    recall = ordered[ordered > 0.5].sum() / ordered.sum()
    if ordered.mean() > _RARE_SHARE or recall >= _LEAST_RECALL:
        return None
    f1 = 2 * ordered.cumsum() / (np.arange(1, len(ordered) + 1) + ordered.sum())
    return min(0.5, float(f"{ordered[f1.argmax()]:.2g}"))
