"""A model of a whole table, with a score from rows that had no part in making the scored models."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from kerneltrick.runtime.arrays import Array
from kerneltrick.tables import importance
from kerneltrick.tables.columns import categorical
from kerneltrick.tables.encoding import encoded
from kerneltrick.tables.learning import Choices, Examples, Learner
from kerneltrick.tables.model import TableModel
from kerneltrick.tables.schema import Roles, Schema
from kerneltrick.tables.scores import HeldOut, scores_of, trivial_prediction
from kerneltrick.tables.table import Table

LEAST_ROWS = 10
NESTED_ROWS = 2500
"""Up to this many rows, every fold is held out in turn. With more, one is enough."""


@dataclass
class Outcome:
    model: TableModel
    held_out: HeldOut
    search: Any
    importances: dict[str, Array]
    """For each column and repeat, the score that shuffling it costs."""


def _copies(columns: list[Array]) -> Array | None:
    """A group for each distinct row, if far more rows repeat than chance explains.

    A copy in the training rows would otherwise give away the answer for a held-out row.
    """
    group, chance = np.zeros(count := len(columns[0]), np.int64), count**2 / 2
    for values in columns:
        codes = pd.factorize(values, use_na_sentinel=False)[0]
        chance *= ((np.bincount(codes) / count) ** 2).sum()
        group = pd.factorize(group * count + codes)[0]
    distinct = int(group.max()) + 1
    return (
        group
        if distinct >= LEAST_ROWS and count - distinct > max(10 * chance, count / 100)
        else None
    )


def _examples(table: Table, schema: Schema, roles: Roles) -> Examples:
    source, positions = table.source, schema.positions(table)
    y, is_known = np.zeros(len(table.rows)), np.ones(len(table.rows), bool)
    if schema.target_position is not None:
        y, is_known = schema.targets(table, schema.target_position)
    if gaps := np.count_nonzero(~is_known):
        first = table.rows[is_known.argmin()]
        source.remarks.append(f"Rows without a target are left out: {gaps:,}, from row {first}.")
    if is_known.sum() < LEAST_ROWS:
        raise ValueError(
            f"{source.name} has {is_known.sum()} usable rows. Tuning and scoring need {LEAST_ROWS}."
        )
    groups = None
    if roles.group:
        column = categorical(table, at := source.position(roles.group))
        groups = column.values(table, at)
        table.checked(
            at, (groups, is_known & (groups == 0) & (not column.categories[0])), "a group."
        )
        if len(np.unique(groups[is_known])) < 3:
            raise ValueError(f"--group needs at least 3 groups in {column.name!r}.")
    values = [column.values(table, positions[column.name]) for column in schema.used]
    examples = Examples(values, y, groups).at(np.flatnonzero(is_known))
    if groups is None and not schema.is_sparse and (copies := _copies(examples.values)) is not None:
        count = len(copies) - int(copies.max()) - 1
        source.remarks.append(f"Rows that repeat another stay in the same fold as it: {count:,}.")
        return Examples(examples.values, examples.y, copies)
    return examples


def fit_table(
    table: Table,
    schema: Schema,
    roles: Roles,
    choices: Choices,
    announce: Callable[[str], None],
    explains: bool,
) -> Outcome:
    """If it `explains`, also measure each column's importance."""
    started, budget, task = time.monotonic(), choices.time_limit, schema.task
    examples, learner = _examples(table, schema, roles), Learner(schema, choices)
    fold = examples.folds(task, choices.folds, choices.seed)
    folds = np.unique(fold)
    if task == "classification":  # A fold that holds all but one class leaves nothing to learn.
        folds = np.array([k for k in folds if len(np.unique(examples.y[fold != k])) > 1])
        if not len(folds):
            raise ValueError("No fold can be held out, as each class lies within one group.")
    is_nested = len(fold) <= NESTED_ROWS or (roles.group and len(np.unique(examples.groups)) < 50)  # type: ignore[arg-type]
    folds = folds if is_nested else folds[:1]
    tuning_time = 0.5 * budget / (len(folds) + bool(is_nested))
    parts, losses, explained = [], [], []
    for done, k in enumerate(folds):
        announce(f"Tuning and scoring on fold {done + 1} of {len(folds)}")
        train, test = examples.at(np.flatnonzero(fold != k)), examples.at(np.flatnonzero(fold == k))
        learner.tune(train, tuning_time)
        model = learner.fit(train, started + 0.75 * budget)
        X = encoded(model.coders, test.values)
        trivial = np.full(len(test.y), trivial_prediction(task, train.y, choices.nu))
        parts.append((np.flatnonzero(fold == k), *model.outputs(X), trivial))
        if explains:
            rows = np.random.default_rng(choices.seed).permutation(len(test.y))
            rows = rows[: importance.MOST_ROWS // len(folds)]
            losses.append(importance.added_losses(model, X[rows], test.y[rows], choices.seed))
            explained.append(test.y[rows])
    announce("Fitting on all rows")
    if is_nested:
        learner.tune(examples, tuning_time)
    model = learner.fit(examples, started + budget)

    rows, predicted, details, baseline = map(np.concatenate, zip(*parts, strict=True))
    held = examples.at(rows)
    held_out = HeldOut(held.y, predicted, details, baseline, held.groups)
    parameters = {"kernel": choices.kernel, **learner.parameters}
    if "epsilon" in parameters:
        parameters["epsilon"] *= model.target_scale[1]
    model.first_index = int(table.matrix is None or table.matrix.indices.all())
    model.summary = {
        "rows": len(fold),
        "parameters": parameters,
        "seed": choices.seed,
        "trivial_prediction": trivial_prediction(task, examples.y, choices.nu),
        "validation": {"folds": len(np.unique(fold)), "held_out": len(folds), "group": roles.group},
        "score": scores_of(held_out, task, model.labels),
    }
    importances = {}
    if losses:
        y = np.concatenate(explained)
        scale = len(y) * ((y.var() or 1.0) if task == "regression" else 1)
        names = dict.fromkeys(name for part in losses for name in part)
        importances = {name: sum(part.get(name, 0) for part in losses) / scale for name in names}
    return Outcome(model, held_out, learner.search, importances)  # type: ignore[arg-type]
