"""`kerneltrick fit`."""

import importlib
import math
import sys
import warnings
from argparse import Namespace
from contextlib import ExitStack
from pathlib import Path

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
"""With fewer rows, a fit ends before a progress bar could be read."""
_REPORT_SECONDS = 2
"""The part of a time limit that is kept for drawing the report."""
_WARNING_PREFIX = 25
"""Warnings that agree in this many first characters are one warning, from different fits."""


def _check_relevant(options: Namespace, schema: Schema) -> None:
    kernel = options.kernel or "rbf"
    task, target = schema.task, schema.target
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
    options: Namespace, schema: Schema, examples: Examples, split_by: dict[str, str | None]
) -> Outcome:
    deadline = options.started + (options.time_limit or math.inf)
    if options.report:
        deadline -= _REPORT_SECONDS
    has_bars = not options.quiet and sys.stderr.isatty() and len(examples) > _SLOW_ROWS

    def announce(stage: str) -> None:
        if not options.quiet:
            tell(f"{stage} ...")

    with cluster(options) as client, warnings.catch_warnings(record=True) as caught:
        where = running(options) | {"verbose": has_bars}
        if client:
            where["client"] = client
        library = importlib.import_module("kerneltrick.dask" if client else "kerneltrick")
        choices = given(Choices, options, library=library, running=where)
        warnings.simplefilter("always", UserWarning)
        warnings.filterwarnings("ignore", "The time limit ended the search")
        learner = Learner(schema, choices, examples)
        outcome = fit_table(learner, examples, deadline, announce, explains=bool(options.report))
    messages = [str(warning.message) for warning in caught]
    outcome.notes += {message[:_WARNING_PREFIX]: message for message in messages}.values()
    summarise(outcome, choices, examples, split_by, options.positive, options.threshold)
    outcome.fitted.model.estimator.set_params(verbose=False, n_jobs=None, time_limit=None)
    return outcome


def run(options: Namespace) -> None:
    name = "model" if options.table == "-" else Path(options.table).name
    output = options.output or f"{Path(name).stem}.ktm"
    check_files({"input": options.table}, [output, options.report])
    roles = given(Roles, options)
    source = Source(table_name(options), given(Reading, options), expected=roles.names)
    table = read_table(source)
    schema = schema_of(table, roles)
    _check_relevant(options, schema)
    notes = training_notes(table, schema, is_encoding_guessed=not options.encoding)
    examples, split_by = examples_of(table, schema, roles, notes)
    notes = row_notes(source) + notes
    lines = schema_lines(schema_facts(schema))
    read = "Read", f"{len(examples):,} rows of {source.form}"
    show(options, [read, *lines, *(("Note", note) for note in notes)], facts=None)
    has_index_zero = table.matrix is not None and not table.matrix.indices.all()
    del table  # Its text takes far more memory than the examples do.

    outcome = _learned(options, schema, examples, split_by)
    notes += outcome.notes
    model = outcome.fitted.model
    model.first_index = 0 if has_index_zero else 1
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
