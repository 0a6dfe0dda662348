"""`kerneltrick fit`."""

import importlib
import sys
import warnings
from argparse import Namespace
from contextlib import ExitStack
from pathlib import Path

from kerneltrick.cli.running import check_files
from kerneltrick.cli.session import cluster, given, running, show, tell
from kerneltrick.io.models import save
from kerneltrick.runtime.files import replacing
from kerneltrick.tables.description import fit_lines, model_facts, schema_facts, schema_lines
from kerneltrick.tables.fitting import fit_table
from kerneltrick.tables.learning import Choices
from kerneltrick.tables.reading import Reading, read_table
from kerneltrick.tables.schema import Roles, schema_of

_SLOW_ROWS = 2500


def _check_relevant(options: Namespace, task: str) -> None:
    kernel = options.kernel or "rbf"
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


def run(options: Namespace) -> None:
    name = "model" if options.table == "-" else Path(options.table).name
    output = options.output or f"{Path(name).stem}.ktm"
    check_files({"input": options.table}, [output, options.report])
    roles = given(Roles, options)
    table = read_table(
        options.table, given(Reading, options), [roles.target] if roles.target else []
    )
    schema, notes = schema_of(table, roles), table.source.remarks
    _check_relevant(options, schema.task)
    if not table.source.has_header:
        notes.append("No header was found, so columns go by position. --header overrides that.")
    told = len(notes)
    read = "Read", f"{len(table.rows):,} rows of {table.source.form}"
    show(
        options,
        [read, *(("Note", note) for note in notes), *schema_lines(schema_facts(schema))],
        None,
    )
    has_bars = not options.quiet and sys.stderr.isatty() and len(table.rows) > _SLOW_ROWS
    with cluster(options) as client, warnings.catch_warnings(record=True) as caught:
        where = running(options) | {"verbose": has_bars} | ({"client": client} if client else {})
        library = importlib.import_module("kerneltrick.dask" if client else "kerneltrick")
        choices = given(Choices, options, library=library, running=where)
        warnings.simplefilter("always", UserWarning)
        announce = (lambda _: None) if options.quiet else lambda stage: tell(f"{stage} ...")
        outcome = fit_table(table, schema, roles, choices, announce, bool(options.report))
    notes += {str(each.message)[:25]: str(each.message) for each in caught}.values()
    outcome.model.estimator.set_params(verbose=False, n_jobs=None, time_limit=None)
    with ExitStack() as stack:  # Neither file is replaced until both are made.
        if options.report:
            from kerneltrick.plot.report import report_html

            page = report_html(outcome, Path(table.source.name).name, notes)
            report = stack.enter_context(replacing(options.report))
            report.write(page.encode(errors="replace"))
            report.flush()
        save(outcome.model, output)
    facts = model_facts(outcome.model) | {
        "notes": notes,
        "output": output,
        "report": options.report,
    }
    saved = "Saved", " and ".join(filter(None, [output, options.report]))
    show(options, [*fit_lines(facts), *(("Note", note) for note in notes[told:]), saved], facts)
