"""`kerneltrick evaluate`."""

from argparse import Namespace

import numpy as np

from kerneltrick._cli.running import check_files
from kerneltrick._cli.session import predictions, show, table_model
from kerneltrick._core.runtime.arrays import Array
from kerneltrick.tables._description import class_line, score_lines, verdict
from kerneltrick.tables._model import TableModel
from kerneltrick.tables._notes import prediction_notes
from kerneltrick.tables._reading.table import Table
from kerneltrick.tables._scores import HeldOut, scores_of, trivial_prediction
from kerneltrick.tables._threshold import labelled_outliers, positive_class
from kerneltrick.tables._unseen import Unseen


def _target_position(table: Table, model: TableModel, asked: str | None) -> int:
    target = model.schema.target
    if asked:
        return table.source.position(asked)
    if target:
        position = model.schema.positions(table).get(target.name)
        if position is not None:
            return position
    name = f" {target.name!r}" if target and target.name else ""
    raise ValueError(f"{table.source.name} lacks the target{name}. Name its column with --target.")


def _targets(table: Table, model: TableModel, asked: str | None) -> tuple[Array, Array]:
    """Each row's target, and whether it has one. For outliers, that is the text of its label."""
    if model.schema.task != "outliers":
        return model.schema.targets(table, _target_position(table, model, asked))
    if not asked:
        return np.zeros(len(table.rows)), np.ones(len(table.rows), bool)
    codes, texts = table.texts(table.source.position(asked))
    labels = np.array(texts, object)[codes]
    return labels, labels != ""


def run(options: Namespace) -> None:
    check_files({"model": options.model, "input": options.table}, outputs=[])
    model = table_model(options)
    task = model.schema.task
    unseen = Unseen(model)
    parts = []
    for table, (predicted, details) in predictions(options, model, unseen):
        actual, is_known = _targets(table, model, options.target)
        parts.append([actual[is_known], predicted[is_known], details[is_known]])
        table.source.leave_out("for lack of a target", *table.rows[~is_known])
    actual, predicted, details = map(np.concatenate, zip(*parts, strict=True))
    if not len(actual):
        raise ValueError(f"No row of {table.source.name} has a target.")
    notes = [*prediction_notes(table.source, model.schema), *unseen.notes()]
    positive = positive_class(model, options.positive)
    if task == "outliers" and options.target:
        label, actual = labelled_outliers(actual, options.positive)
        positive = 1
        notes.append(f"Rows labelled {label!r} count as outliers. --positive names another label.")
    trivial = model.summary.get("trivial_prediction")
    if trivial is None:  # An estimator does not remember its training rows.
        trivial = trivial_prediction(task, actual, getattr(model.estimator, "nu", 0))
    baseline = np.full(len(actual), trivial)
    held = HeldOut(actual, predicted, details, baseline, is_tilted=model.is_tilted)
    score = scores_of(held, task, model.labels, positive)
    classes = [
        ("Class", f"{each['label']!r}: {class_line(each)}, {each['rows']:,} rows")
        for each in score.get("classes", [])
    ]
    facts = {"task": task, "score": score, "verdict": verdict(score), "notes": notes}
    facts |= {"unseen_categories": unseen.counts, "rows_left_out": table.source.left_out}
    show(options, [*score_lines(score), *classes, *(("Note", note) for note in notes)], facts)
