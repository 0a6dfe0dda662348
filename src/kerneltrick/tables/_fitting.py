"""A model of a whole table, with a score from rows that had no part in making the scored models."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from kerneltrick._core.runtime.arrays import Array
from kerneltrick.tables import _importance as importance
from kerneltrick.tables._encoding import encoded
from kerneltrick.tables._examples import Examples, Split
from kerneltrick.tables._learning import Fitted, Learner
from kerneltrick.tables._model import TableModel
from kerneltrick.tables._scores import HeldOut, trivial_prediction

NESTED_ROWS, _NESTED_GROUPS = 2500, 50
"""Up to this many rows or groups, every fold is held out in turn."""
_ENOUGH_SCORED_ROWS = 500
"""Of a larger table, only as many folds are held out as give this many rows."""
_FIRST_BATCH = 100
"""Under a time limit, the rows that are predicted first, to learn the pace."""
_TUNING, _FITTING, _SCORING, _EXPLAINING = 0.4, 0.82, 0.9, 0.05
"""Shares of a time limit: for searches, until fitting and scoring end, and for importances."""


@dataclass
class Outcome:
    fitted: Fitted
    """The model to save."""
    held_out: HeldOut
    folds: int
    """How many were held out."""
    importances: dict[str, Array]
    """For each column and repeat, the score that shuffling it costs."""
    notes: list[str]


@dataclass
class _Scored:
    """What each fold that has been held out has given."""

    models: list[Fitted] = field(default_factory=list)
    outputs: list[tuple[Array, ...]] = field(default_factory=list)
    """Rows, with their predictions, details and baseline."""
    losses: list[tuple[Array, dict[str, Array]]] = field(default_factory=list)
    """Targets, with what shuffling each column adds to their loss."""


class _Run:
    def __init__(self, learner: Learner, examples: Examples, deadline: float) -> None:
        self._learner = learner
        self._examples = examples
        self._deadline = deadline
        self._choices = learner.choices
        self._task = learner.schema.task
        self._started = time.monotonic()
        self._budget = max(deadline - self._started, 0)
        self._trial: Fitted | None = None
        self.scored = _Scored()

    def _at(self, share: float) -> float:
        return self._started + share * self._budget

    def _time_a_trial(self, train: Examples) -> None:
        """Fit a few rows to learn the pace; twice if there is time, as the first loads code."""
        learner = self._learner
        sample = train.sample(learner.least_rows, self._choices.seed)
        self._trial = learner.fit(sample, learner.untuned(train))
        if time.monotonic() + self._trial.seconds < self._at(_TUNING):
            self._trial = learner.fit(sample, self._trial.tuned)

    def _predict(self, model: TableModel, rows: Array, trivial: float) -> float:
        """Score as many of the rows as there is time for. Return the seconds that one takes."""
        done = 0
        size = len(rows) if self._deadline == math.inf else _FIRST_BATCH
        pace = 0.0
        while done < len(rows) and size >= min(_FIRST_BATCH, len(rows) - done):
            batch = rows[done : done + size]
            started = time.monotonic()
            predicted, details = model.outputs(
                encoded(model.coders, self._examples.at(batch).values)
            )
            self.scored.outputs.append((batch, predicted, details, np.full(len(batch), trivial)))
            done += len(batch)
            pace = max(time.monotonic() - started, 1e-6) / len(batch)
            size = int(min(2 * done, (self._at(_SCORING) - time.monotonic()) / pace))
        return pace

    def score(self, split: Split, searches: int, explained_rows: int) -> None:
        learner, choices = self._learner, self._choices
        train_rows, test_rows = split
        train = self._examples.at(train_rows)
        is_first = not self.scored.models
        if is_first and self._deadline < math.inf:
            self._time_a_trial(train)
        tuned = learner.tune(train, _TUNING * self._budget / searches, self._trial)
        smaller = self._trial if is_first and tuned.search is None else None
        fitted = learner.fit_by(self._at(_FITTING), train, tuned, smaller)
        self.scored.models.append(fitted)
        rows = np.random.default_rng(choices.seed).permutation(test_rows)
        trivial = trivial_prediction(self._task, train.y, choices.nu)
        pace = self._predict(fitted.model, rows, trivial)
        seconds = _EXPLAINING * self._budget / searches
        count = int(min(explained_rows, importance.rows_within(fitted.model, seconds / pace)))
        if count:
            test = self._examples.at(rows[:count])
            X = encoded(fitted.model.coders, test.values)
            losses = importance.added_losses(fitted.model, X, test.y, choices.seed)
            self.scored.losses.append((test.y, losses))

    def has_time_for_a_fold(self) -> bool:
        """And then for the last fit, which takes about as long."""
        spent = time.monotonic() - self._started
        return spent * (1 + 2 / len(self.scored.models)) < _FITTING * self._budget

    def last_fit(self, searches: int) -> Fitted:
        """The last scored model, unless one that is as well tuned can be finished on more rows."""
        learner = self._learner
        scored = self.scored.models[-1]
        tuned = scored.tuned
        if searches > 1 and all(each.tuned.is_complete for each in self.scored.models):
            again = learner.tune(self._examples, _TUNING * self._budget / searches, self._trial)
            if again.is_complete:
                tuned = again
        return learner.fit_by(self._deadline, self._examples, tuned, scored)


def _time_limit_notes(fitted: Fitted, rows: int) -> list[str]:
    notes = []
    if not fitted.tuned.is_complete:
        what = "no time for a search" if fitted.tuned.search is None else "the search cut short"
        notes.append(f"The time limit left {what}.")
    if fitted.rows < rows:
        notes.append(f"The time limit allowed a model of {fitted.rows:,} of the {rows:,} rows.")
    return notes


def fit_table(
    learner: Learner,
    examples: Examples,
    deadline: float,
    announce: Callable[[str], None],
    explains: bool,
) -> Outcome:
    """If it `explains`, also measure each column's importance."""
    splits = examples.scoring_splits(learner.choices.folds, learner.choices.seed)
    if not splits:
        cause = (
            "one group (see --no-group)" if examples.times is None else "one time (see --no-time)"
        )
        raise ValueError(f"No rows can be held out, as each class lies within {cause}.")
    groups = math.inf if examples.groups is None else len(np.unique(examples.groups))
    is_nested = len(examples) <= NESTED_ROWS or groups < _NESTED_GROUPS
    if not is_nested:
        sizes = np.cumsum([len(test) for _, test in splits])
        splits = splits[: 1 + sizes.searchsorted(_ENOUGH_SCORED_ROWS)]
    # A small table gets one more search, on all its rows, for the model that is saved.
    searches = len(splits) + 1 if is_nested else len(splits)
    explained_rows = importance.MOST_ROWS // len(splits) if explains else 0
    run = _Run(learner, examples, deadline)
    for done, split in enumerate(splits):
        if done and not run.has_time_for_a_fold():
            break
        announce(f"Tuning and scoring on fold {done + 1} of {len(splits)}")
        run.score(split, searches, explained_rows)
    announce("Fitting on all rows")
    fitted = run.last_fit(searches)
    scored = run.scored

    rows, predicted, details, baseline = map(np.concatenate, zip(*scored.outputs, strict=True))
    held = examples.at(rows)
    held_out = HeldOut(held.y, predicted, details, baseline, held.clusters, fitted.model.is_tilted)
    importances = importance.pooled(scored.losses, learner.schema.task)
    notes = _time_limit_notes(fitted, len(examples))
    return Outcome(fitted, held_out, len(scored.models), importances, notes)
