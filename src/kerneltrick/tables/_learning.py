"""Making one model from some rows of a table: encode, tune, and fit with calibration.

Under a time limit, a fit that is cut short is far worse than a finished fit of fewer rows. So
models are fitted on growing samples, and the last finished one counts.
"""

import math
import time
import warnings
from dataclasses import dataclass, field
from types import ModuleType
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import get_scorer

import kerneltrick
from kerneltrick._core.runtime.arrays import Array, Matrix
from kerneltrick._core.runtime.records import Record
from kerneltrick.tables._encoding import Standardised, encoded, fitted_coder
from kerneltrick.tables._examples import Examples
from kerneltrick.tables._model import TableModel
from kerneltrick.tables._ranking import has_dominant_class, ranking_score
from kerneltrick.tables._schema import Schema

_FEWER_FOLDS_ROWS, _FEWER_FOLDS = 3000, 3
"""Above this many rows, a few folds are enough to compare candidates."""
_LEAST_SAMPLE, _LEAST_PER_CLASS = 500, 2
"""The smallest sample that is fitted, however short the time."""
_MOST_GROWTH, _LEAST_GROWTH = 4, 1.15
"""From one sample to the next. More makes its time hard to foresee; less is not worth a fit."""
_OUTLIER_GAMMA = 0.25
"""Over the total variance. A narrower kernel would call many new, ordinary rows outliers."""
_PLANNED_SHARE = 0.8
"""Of the time left, what a fit is planned to take: one that overruns is wasted."""
_TUNING_ROWS_IN_A_SECOND = 2500
"""The most rows for a search of one second. They grow as the square root of its time."""
_FITS_IN_A_SEARCH = 2
"""A search always finishes its first candidate, which takes about as long as this many fits."""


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
    tuning_rows: int = 10_000
    library: ModuleType = kerneltrick
    """Where the estimators come from."""
    running: Record = field(default_factory=dict)
    """Parameters that say where and how the estimators run."""


class Tuned(NamedTuple):
    parameters: Record
    search: BaseEstimator | None = None
    is_complete: bool = True
    """False if a time limit cost the search rows or candidates."""


class Fitted(NamedTuple):
    model: TableModel
    tuned: Tuned
    rows: int
    seconds: float

    def rows_within(self, seconds: float) -> float:
        """A fit's time grows about as the square of its rows."""
        return self.rows * math.sqrt(max(seconds, 0) / self.seconds)


class _InTargetUnits(RegressorMixin, BaseEstimator):
    """Lets a scikit-learn scorer see the target as the table has it, not standardised."""

    def __init__(
        self, scoring: str, centre: float, scale: float, model: BaseEstimator | None = None
    ) -> None:
        self.scoring = scoring
        self.centre = centre
        self.scale = scale
        self.model = model

    def predict(self, X: Matrix) -> Array:
        assert self.model is not None
        return self.centre + self.scale * self.model.predict(X)

    def __call__(self, model: BaseEstimator, X: Matrix, y: Array) -> float:
        unscaled = _InTargetUnits(self.scoring, self.centre, self.scale, model)
        return get_scorer(self.scoring)(unscaled, X, self.centre + self.scale * y)


def _outlier_gamma(X: Matrix) -> float:
    variance = float((X * X).mean(axis=0).sum() - (X.mean(axis=0) ** 2).sum())
    return _OUTLIER_GAMMA / variance if variance else _OUTLIER_GAMMA


class Learner:
    def __init__(self, schema: Schema, choices: Choices, examples: Examples) -> None:
        self.schema = schema
        self.choices = choices
        counts = np.bincount(examples.classes)
        self.tunes_ranking = has_dominant_class(counts) and not choices.balanced
        """Whether to tune for the order of the rows, and to try weighting the classes."""
        self.least_rows = max(_LEAST_SAMPLE, _LEAST_PER_CLASS * len(counts))
        coef0 = choices.coef0
        if coef0 is None:
            coef0 = 1.0 if choices.kernel == "poly" else 0.0
        self._shared = {"kernel": choices.kernel, "degree": choices.degree, "coef0": coef0}
        self._shared |= choices.running
        if schema.task == "classification":
            weight = "balanced" if choices.balanced else None
            self._shared |= {"class_weight": weight, "random_state": choices.seed}

    def _encoded(self, examples: Examples) -> tuple[TableModel, Matrix, Array]:
        pairs = zip(self.schema.used, examples.values, strict=True)
        coders = [fitted_coder(column.kind, values) for column, values in pairs]
        model = TableModel(self.schema, coders, estimator=None)
        y = examples.y
        if self.schema.task == "regression":
            coder = Standardised.of(y)
            scale = coder.scale if coder.scale < np.inf else 1.0
            model.target_scale = coder.centre, scale
            y = coder(y)[:, 0]
        return model, encoded(model.coders, examples.values), y

    def untuned(self, examples: Examples) -> Tuned:
        """The user's values, or else the estimators' own, for when there is no time to search."""
        choices = self.choices
        given = {"C": choices.C, "gamma": choices.gamma, "epsilon": choices.epsilon}
        parameters = {name: sorted(v)[len(v) // 2] for name, v in given.items() if v}
        if "epsilon" in parameters:
            parameters["epsilon"] /= Standardised.of(examples.y).scale
        return Tuned(parameters, is_complete=False)

    def _search_options(self, model: TableModel) -> Record:
        choices = self.choices
        options: Record = {"Cs": choices.C, "gammas": choices.gamma}
        if self.schema.task == "regression":
            centre, scale = model.target_scale
            if choices.epsilon is not None:
                options["epsilons"] = [epsilon / scale for epsilon in choices.epsilon]
            if choices.scoring:
                options["scoring"] = _InTargetUnits(choices.scoring, centre, scale)
            else:
                options["scoring"] = "neg_mean_squared_error"
            return options
        if choices.scoring:
            options["scoring"] = choices.scoring
        elif self.tunes_ranking:
            options["scoring"] = ranking_score
        else:
            options["scoring"] = "balanced_accuracy" if choices.balanced else "accuracy"
        options["probability"] = choices.scoring is not None  # Only if the scorer asks.
        if self.tunes_ranking:
            options["param_grid"] = {"class_weight": [None, "balanced"]}
        return options

    def tune(self, examples: Examples, seconds: float, trial: Fitted | None) -> Tuned:
        """Search for about `seconds`, on as many rows as the pace of a `trial` fit allows."""
        if self.schema.task == "outliers":  # They have no score to choose by.
            return Tuned({})
        choices = self.choices
        started = time.monotonic()
        rows = wanted = min(choices.tuning_rows, len(examples))
        if trial:
            affordable = trial.rows_within(seconds / _FITS_IN_A_SEARCH)
            if affordable < min(wanted, self.least_rows):
                return self.untuned(examples)
            most = max(self.least_rows, _TUNING_ROWS_IN_A_SECOND * math.sqrt(seconds))
            rows = int(min(wanted, affordable, most))
        sample = examples.sample(rows, choices.seed)
        folds = choices.folds if rows <= _FEWER_FOLDS_ROWS else min(_FEWER_FOLDS, choices.folds)
        splits = sample.tuning_splits(folds, choices.seed)
        if not splits:
            return self.untuned(examples)._replace(is_complete=True)
        model, X, y = self._encoded(sample)
        kind = choices.library.SVRCV if self.schema.task == "regression" else choices.library.SVCCV
        options = self._search_options(model) | self._shared
        search = kind(cv=splits, time_limit=seconds if trial else None, **options).fit(X, y)
        is_complete = rows == wanted and time.monotonic() - started < seconds
        return Tuned(search.best_params_, search, is_complete)

    def fit(self, examples: Examples, tuned: Tuned, seconds: float | None = None) -> Fitted:
        choices = self.choices
        library = choices.library
        task = self.schema.task
        started = time.monotonic()
        model, X, y = self._encoded(examples)
        options = {"time_limit": seconds, **self._shared, **tuned.parameters}
        if task == "outliers":
            gamma = choices.gamma[0] if choices.gamma else _outlier_gamma(X)
            tuned = Tuned({"nu": choices.nu, "gamma": gamma})
            model.estimator = library.OneClassSVM(**options | tuned.parameters).fit(X)
        elif task == "regression":
            model.estimator = library.SVR(**options).fit(X, y)
        else:
            # Folds that go by position stay the same when columns are reordered or respelled.
            clusters = examples.clusters
            groups = np.arange(len(y)) if clusters is None else clusters
            model.estimator = library.SVC(probability=True, **options).fit(X, y, groups=groups)
            counts = np.bincount(y, minlength=len(model.labels))
            model.class_factors = (
                1 / np.maximum(counts, 1) if choices.balanced else np.ones(len(counts))
            )
        return Fitted(model, tuned, len(y), max(time.monotonic() - started, 1e-3))

    def fit_by(
        self, deadline: float, examples: Examples, tuned: Tuned, smaller: Fitted | None = None
    ) -> Fitted:
        """A finished fit of as many rows as the time allows, and no fewer than `smaller` has."""
        if deadline == math.inf:
            return self.fit(examples, tuned)
        seed = self.choices.seed
        fitted = smaller or self.fit(examples.sample(self.least_rows, seed), tuned)
        while fitted.rows < len(examples):
            left = deadline - time.monotonic()
            rows = int(min(fitted.rows_within(_PLANNED_SHARE * left), _MOST_GROWTH * fitted.rows))
            if rows < min(len(examples), _LEAST_GROWTH * fitted.rows):
                break
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Solver terminated early")
                larger = self.fit(examples.sample(rows, seed), tuned, left)
            if larger.seconds >= left:
                break
            fitted = larger
        return fitted
