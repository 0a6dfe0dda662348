"""How much a model's held-out predictions depend on each column."""

import numpy as np

from kerneltrick.kernels.metrics import dense
from kerneltrick.runtime.arrays import Array, Matrix, offsets_of
from kerneltrick.tables.encoding import RangeScaled
from kerneltrick.tables.model import TableModel

MOST_COLUMNS, MOST_ROWS, REPEATS = 300, 2000, 3


def added_losses(model: TableModel, X: Matrix, y: Array, seed: int) -> dict[str, Array]:
    """For each column and repeat: how far shuffling it raises the loss, summed over encoded rows.

    The loss is a mistake, a squared error, or a changed verdict on outliers.
    """
    names, widths = list(model.feature_names_in_), [coder.width for coder in model.coders]
    if isinstance(coder := model.coders[0], RangeScaled):
        names, widths = [f"feature {index}" for index in coder.indices], [1] * coder.width
    if len(names) > MOST_COLUMNS:
        return {}
    X, rng, edges = dense(X), np.random.default_rng(seed), offsets_of(np.array(widths))
    y = model.outputs(X)[0] if model.schema.task == "outliers" else y

    def loss(rows: Array) -> float:
        predicted = model.outputs(rows)[0]
        is_regression = model.schema.task == "regression"
        return float(((predicted - y) ** 2 if is_regression else predicted != y).sum())

    def shuffled(columns: slice) -> Array:
        rows = X.copy()
        rows[:, columns] = X[rng.permutation(len(X)), columns]
        return rows

    least = loss(X)
    return {
        name: np.array([loss(shuffled(slice(a, b))) - least for _ in range(REPEATS)])
        for name, a, b in zip(names, edges[:-1], edges[1:], strict=True)
    }
