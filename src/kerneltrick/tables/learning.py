"""Making one model from some rows of a table: encode, tune, and fit with calibration."""

import math
import time
from dataclasses import dataclass, field
from typing import Any

import numpy as np

import kerneltrick
from kerneltrick.runtime.arrays import Array, Matrix
from kerneltrick.tables.encoding import CODERS, Standardised, encoded
from kerneltrick.tables.model import TableModel
from kerneltrick.tables.schema import Schema
from kerneltrick.training.folds import dealt_folds

_FEWER_FOLDS_ROWS = 3000


@dataclass(frozen=True)
class Choices:
    """What a user has said about the SVM. A list of values is searched; None is searched freely."""

    kernel: str = "rbf"
    C: list[float] | None = None
    gamma: list[float] | None = None
    epsilon: list[float] | None = None
    degree: int = 3
    coef0: float | None = None
    nu: float = 0.05
    balanced: bool = False
    scoring: str | None = None
    folds: int = 5
    seed: int = 0
    time_limit: float = math.inf
    tuning_rows: int = 10_000
    library: Any = kerneltrick
    """Where the estimators come from."""
    running: dict[str, Any] = field(default_factory=dict)
    """Parameters that say where and how the estimators run."""


@dataclass(frozen=True)
class Examples:
    values: list[Matrix]
    y: Array
    groups: Array | None

    def at(self, rows: Array) -> "Examples":
        groups = None if self.groups is None else self.groups[rows]
        return Examples([column[rows] for column in self.values], self.y[rows], groups)

    def folds(self, task: str, count: int, seed: int) -> Array:
        classes = self.y if task == "classification" else np.zeros(len(self.y))
        return dealt_folds(classes, count, seed, self.groups)


class Learner:
    """`parameters` are those of the last search, and `search` is that search."""

    def __init__(self, schema: Schema, choices: Choices) -> None:
        self.schema, self.choices, self.search = schema, choices, None
        self.parameters: dict[str, Any] = {}
        coef0 = float(choices.kernel == "poly") if choices.coef0 is None else choices.coef0
        self._shared = {"kernel": choices.kernel, "degree": choices.degree, "coef0": coef0}
        self._shared |= choices.running
        if schema.task == "classification":
            weight = "balanced" if choices.balanced else None
            self._shared |= {"class_weight": weight, "random_state": choices.seed}

    def _encoded(self, examples: Examples) -> tuple[TableModel, Matrix, Array]:
        pairs = zip(self.schema.used, examples.values, strict=True)
        model = TableModel(self.schema, [CODERS[c.kind].of(values) for c, values in pairs], None)
        y = examples.y
        if self.schema.task == "regression":
            coder = Standardised.of(y)
            model.target_scale, y = (
                (coder.centre, coder.scale if coder.scale < np.inf else 1.0),
                coder(y)[:, 0],
            )
        return model, encoded(model.coders, examples.values), y

    def tune(self, examples: Examples, seconds: float) -> None:
        choices, task = self.choices, self.schema.task
        if task == "outliers":
            return
        # The search's time grows about as the square of its rows.
        most = min(choices.tuning_rows, max(300, 2500 * math.sqrt(seconds)))
        rows = np.sort(
            np.random.default_rng(choices.seed).permutation(len(examples.y))[: int(most)]
        )
        model, X, y = self._encoded(examples := examples.at(rows))
        count = choices.folds if len(rows) <= _FEWER_FOLDS_ROWS else min(3, choices.folds)
        fold = examples.folds(task, count, choices.seed)
        splits = [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in np.unique(fold)]
        options: dict[str, Any] = {"Cs": choices.C, "gammas": choices.gamma}
        if task == "regression":
            options["epsilons"] = choices.epsilon and [
                e / model.target_scale[1] for e in choices.epsilon
            ]
            options["scoring"] = choices.scoring or "neg_mean_squared_error"
        else:
            options["scoring"] = choices.scoring or (
                "balanced_accuracy" if choices.balanced else "accuracy"
            )
            options["probability"] = choices.scoring is not None  # Only if the scorer asks.
            splits = [split for split in splits if np.ptp(y[split[0]])]
        kind: Any = choices.library.SVRCV if task == "regression" else choices.library.SVCCV
        limit = None if seconds == math.inf else max(seconds, 1e-3)
        self.search = search = kind(cv=splits, time_limit=limit, **options, **self._shared).fit(
            X, y
        )
        self.parameters = search.best_params_

    def fit(self, examples: Examples, deadline: float) -> TableModel:
        choices, task, library = self.choices, self.schema.task, self.choices.library
        model, X, y = self._encoded(examples)
        limit = None if deadline == math.inf else max(deadline - time.monotonic(), 1.0)
        options = {"time_limit": limit, **self._shared, **self.parameters}
        if task == "outliers":
            # A narrower kernel than this would call many new, ordinary rows outliers.
            spread = float((X * X).mean(axis=0).sum() - (X.mean(axis=0) ** 2).sum()) or 1.0
            self.parameters = {"nu": choices.nu, "gamma": (choices.gamma or [0.25 / spread])[0]}
            model.estimator = library.OneClassSVM(**options | self.parameters).fit(X)
        elif task == "regression":
            model.estimator = library.SVR(**options).fit(X, y)
        else:
            # Folds that go by position stay the same when columns are reordered or respelled.
            groups = np.arange(len(y)) if examples.groups is None else examples.groups
            model.estimator = library.SVC(probability=True, **options).fit(X, y, groups=groups)
            counts = np.bincount(y, minlength=len(model.labels))
            model.class_factors = (
                1 / np.maximum(counts, 1) if choices.balanced else np.ones(len(counts))
            )
        return model
