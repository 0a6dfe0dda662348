"""`kerneltrick fit`."""

import importlib
import math
import sys
import warnings
from argparse import Namespace
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer_names

from kerneltrick._cli.running import check_files
from kerneltrick._cli.session import cluster, given, running, show, table_name, tell
from kerneltrick._core.runtime.files import replacing
from kerneltrick.io._model_file import save
from kerneltrick.tables._description import fit_lines, model_facts, schema_facts, schema_lines
from kerneltrick.tables._examples import Examples, examples_of
from kerneltrick.tables._fitting import Outcome, fit_table
from kerneltrick.tables._learning import Choices, Learner
from kerneltrick.tables._notes import row_notes, training_notes
from kerneltrick.tables._reading.files import read_table
from kerneltrick.tables._reading.source import Reading, Source
from kerneltrick.tables._schema import Roles, Schema, schema_of
from kerneltrick.tables._summary import summarise
from kerneltrick.tables._threshold import label_code

_SLOW_ROWS = 2500
_REPORT_SECONDS = 2


def _check_relevant(options: Namespace, schema: Schema) -> None:
    kernel, task, target = options.kernel or "rbf", schema.task, schema.target
    applies = {
        "C": task != "outliers",
        "scoring": task != "outliers",
        "epsilon": task == "regression",
        "nu": task == "outliers",
        "balanced": task == "classification",
        "gamma": kernel != "linear",
        "degree": kernel == "poly",
        "coef0": kernel in ("poly", "sigmoid"),
    }
    for name, is_relevant in applies.items():
        if getattr(options, name) and not is_relevant:
            raise ValueError(f"--{name} has no effect on {task} with the {kernel} kernel.")
    if task == "outliers" and len(options.gamma or []) > 1:
        raise ValueError("Outliers have no score to choose by, so give one --gamma.")
    if options.scoring and options.scoring not in get_scorer_names():
        raise ValueError(f"--scoring {options.scoring!r} is not the name of a scikit-learn scorer.")
    if options.threshold is not None or options.positive:
        if not target or len(target.categories) != 2:
            raise ValueError("--threshold and --positive need a target of two classes.")
        if options.positive:
            label_code(target, options.positive)


def _learned(
    options: Namespace, schema: Schema, examples: Examples, split_by: dict[str, Any]
) -> Outcome:
    deadline = options.started + (options.time_limit or math.inf)
    deadline -= _REPORT_SECONDS if options.report else 0
    has_bars = not options.quiet and sys.stderr.isatty() and len(examples) > _SLOW_ROWS
    with cluster(options) as client, warnings.catch_warnings(record=True) as caught:
        where = running(options) | {"verbose": has_bars} | ({"client": client} if client else {})
        library = importlib.import_module("kerneltrick.dask" if client else "kerneltrick")
        choices = given(Choices, options, library=library, running=where)
        warnings.simplefilter("always", UserWarning)
        warnings.filterwarnings("ignore", "The time limit ended the search")
        announce = (lambda _: None) if options.quiet else lambda stage: tell(f"{stage} ...")
        learner = Learner(schema, choices, examples)
        outcome = fit_table(learner, examples, deadline, announce, bool(options.report))
    outcome.notes += {str(each.message)[:25]: str(each.message) for each in caught}.values()
    summarise(outcome, choices, examples, split_by, options.positive, options.threshold)
    outcome.fitted.model.estimator.set_params(verbose=False, n_jobs=None, time_limit=None)
    return outcome


def run(options: Namespace) -> None:
    name = "model" if options.table == "-" else Path(options.table).name
    output = options.output or f"{Path(name).stem}.ktm"
    check_files({"input": options.table}, [output, options.report])
    roles = given(Roles, options)
    source = Source(table_name(options), given(Reading, options), expected=roles.names)
    schema = schema_of(table := read_table(source), roles)
    _check_relevant(options, schema)
    notes = training_notes(table, schema, is_encoding_guessed=not options.encoding)
    examples, split_by = examples_of(table, schema, roles, notes)
    notes, lines = row_notes(source) + notes, schema_lines(schema_facts(schema))
    read = "Read", f"{len(examples):,} rows of {source.form}"
    show(options, [read, *lines, *(("Note", note) for note in notes)], None)
    first_index = int(table.matrix is None or np.all(table.matrix.indices))
    del table  # Its text takes far more memory than the examples do.

    outcome = _learned(options, schema, examples, split_by)
    model, notes = outcome.fitted.model, notes + outcome.notes
    model.first_index = first_index
    with ExitStack() as stack:  # Neither file is replaced until both are made.
        if options.report:
            from kerneltrick.plot._report import report_html

            page = report_html(outcome, Path(source.name).name, notes)
            report = stack.enter_context(replacing(options.report))
            report.write(page.encode(errors="replace"))
            report.flush()
        save(model, output)
    facts = model_facts(model) | {"notes": notes, "rows_left_out": source.left_out}
    facts |= {"output": output, "report": options.report}
    saved = "Saved", " and ".join(filter(None, [output, options.report]))
    show(options, [*fit_lines(facts), *(("Note", note) for note in outcome.notes), saved], facts)
