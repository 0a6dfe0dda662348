"""`kerneltrick evaluate`."""

from argparse import Namespace

import numpy as np

from kerneltrick.cli.running import check_files
from kerneltrick.cli.session import predictions, show, table_model
from kerneltrick.tables.description import percent, score_lines
from kerneltrick.tables.model import TableModel
from kerneltrick.tables.scores import HeldOut, scores_of, trivial_prediction
from kerneltrick.tables.table import Table
from kerneltrick.tables.unseen import Unseen


def _target_position(table: Table, model: TableModel, asked: str | None) -> int:
    target = model.schema.target
    if asked:
        return table.source.position(asked)
    if target and (position := model.schema.positions(table).get(target.name)) is not None:
        return position
    name = f" {target.name!r}" if target and target.name else ""
    raise ValueError(f"{table.source.name} lacks the target{name}. Name its column with --target.")


def run(options: Namespace) -> None:
    check_files({"model": options.model, "input": options.table}, [])
    model = table_model(options)
    task, unseen, parts, skipped = model.schema.task, Unseen(model), [], 0
    for table, outputs in predictions(options, model, unseen):
        actual, is_known = np.zeros(len(table.rows)), np.ones(len(table.rows), bool)
        if task != "outliers":
            actual, is_known = model.schema.targets(
                table, _target_position(table, model, options.target)
            )
        parts.append([array[is_known] for array in (actual, *outputs)])
        skipped += int((~is_known).sum())
    actual, predicted, details = map(np.concatenate, zip(*parts, strict=True))
    if not len(actual):
        raise ValueError(f"No row of {table.source.name} has a target.")
    trivial = model.summary.get("trivial_prediction")
    if trivial is None:  # An estimator does not remember its training rows.
        trivial = trivial_prediction(task, actual, getattr(model.estimator, "nu", 0))
    score = scores_of(
        HeldOut(actual, predicted, details, np.full(len(actual), trivial)), task, model.labels
    )
    notes = [*table.source.remarks, *unseen.notes()]
    notes += [f"Rows without a target are left out: {skipped:,}."] * bool(skipped)
    classes = [
        (
            "Class",
            f"{c['label']!r}: precision {percent(c['precision'])}, "
            f"recall {percent(c['recall'])}, {c['rows']:,} rows",
        )
        for c in score.get("classes", [])
    ]
    lines = [*score_lines(score), *classes, *(("Note", note) for note in notes)]
    show(
        options,
        lines,
        {"task": task, "score": score, "unseen_categories": unseen.counts, "notes": notes},
    )
