"""How much a model's held-out predictions depend on each column."""

import numpy as np

from kerneltrick._core.runtime.arrays import Array, Matrix, offsets_of
from kerneltrick.kernels._metrics import dense
from kerneltrick.tables._encoding import RangeScaled
from kerneltrick.tables._model import TableModel
from kerneltrick.tables._scores import log_losses

MOST_COLUMNS, MOST_ROWS, REPEATS = 300, 2000, 3
"""The predictions that importances cost are the product of these three."""
_LEAST_ROWS = 20
"""Importances from fewer rows would be noise."""


def _widths(model: TableModel) -> dict[str, int]:
    """How many of the estimator's features each column has become."""
    first = model.coders[0]
    if isinstance(first, RangeScaled):
        return {f"feature {index}": 1 for index in first.indices[: MOST_COLUMNS + 1]}
    return {n: coder.width for n, coder in zip(model.feature_names_in_, model.coders, strict=True)}


def rows_within(model: TableModel, predictions: float) -> float:
    """The rows that so many predictions can explain; none if too few, or with too many columns."""
    columns = len(_widths(model))
    rows = predictions / (1 + REPEATS * columns)
    return rows if rows >= _LEAST_ROWS and columns <= MOST_COLUMNS else 0


def added_losses(model: TableModel, X: Matrix, y: Array, seed: int) -> dict[str, Array]:
    """For each column and repeat: how far shuffling it raises the loss, summed over encoded rows.

    The loss is the log loss, a squared error, or a changed verdict on outliers.
    """
    task = model.schema.task
    rng = np.random.default_rng(seed)
    widths = _widths(model)
    edges = offsets_of(np.array(list(widths.values())))
    X = dense(X)
    if task == "outliers":
        y = model.outputs(X)[0]

    def loss(rows: Array) -> float:
        predicted, details = model.outputs(rows)
        if task == "classification":
            return float(log_losses(y, details).sum())
        return float(((predicted - y) ** 2).sum())

    def shuffled(columns: slice) -> Array:
        rows = X.copy()
        rows[:, columns] = X[rng.permutation(len(X)), columns]
        return rows

    least = loss(X)
    return {
        name: np.array([loss(shuffled(slice(a, b))) - least for _ in range(REPEATS)])
        for name, a, b in zip(widths, edges[:-1], edges[1:], strict=True)
    }


def pooled(folds: list[tuple[Array, dict[str, Array]]], task: str) -> dict[str, Array]:
    """From each fold's targets and added losses: the loss for each row, or the R² that is lost."""
    if not folds:
        return {}
    y = np.concatenate([targets for targets, _ in folds])
    scale = float(len(y))
    if task == "regression" and y.var() != 0:
        scale *= y.var()
    names = dict.fromkeys(name for _, losses in folds for name in losses)
    zero = np.zeros(REPEATS)
    return {name: sum((part.get(name, zero) for _, part in folds), zero) / scale for name in names}
