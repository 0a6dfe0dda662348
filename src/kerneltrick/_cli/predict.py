"""`kerneltrick predict`."""

import csv
import re
import sys
from argparse import Namespace
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np

from kerneltrick._cli.running import check_files
from kerneltrick._cli.session import predictions, show, table_model, tell
from kerneltrick._core.runtime.files import replacing
from kerneltrick.tables._model import TableModel
from kerneltrick.tables._notes import prediction_notes
from kerneltrick.tables._reading.table import Table
from kerneltrick.tables._unseen import Unseen

_FORMULA = re.compile(r"[=@].|[-+](?![\d.]+([eE][-+]?\d+)?$|[-+]*$).", re.DOTALL)


def as_text(cell: str) -> str:
    """A cell that no spreadsheet takes for a formula."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def _kept(table: Table, model: TableModel, asked: Sequence[str]) -> list[int]:
    """Identifiers, groups, columns that training lacked, and those asked for."""
    positions = model.schema.positions(table)
    columns = model.schema.columns
    kinds = {positions[c.name]: c.kind for c in columns if c.name in positions}
    kept = {at for at, kind in kinds.items() if kind in ("identifier", "group")}
    kept |= set(range(len(table.cells))) - set(positions.values())
    return sorted(kept | set(map(table.source.position, asked)))


def _header(names: list[str], model: TableModel, details: int) -> list[str]:
    is_outliers = model.schema.task == "outliers"
    extra = ["score"] if is_outliers else [f"probability_{label}" for label in model.labels]
    ours = ["prediction", *extra[:details]]
    return [as_text(f"input_{name}" if name in ours else name) for name in names] + ours


def _csv(rows: Iterable[Sequence[object]]) -> bytes:
    # The writer quotes only the line breaks that its own lines end in, so those must be both.
    lines: list[str] = []
    csv.writer(SimpleNamespace(write=lines.append), lineterminator="\r\n").writerows(rows)
    return "".join([f"{line[:-2]}\n" for line in lines]).encode()


def run(options: Namespace) -> None:
    if options.json and not options.output:
        raise ValueError("With --json, give the predictions an --output file.")
    check_files({"model": options.model, "input": options.table}, [options.output])
    model = table_model(options)
    unseen = Unseen(model)
    labels = np.array(list(map(as_text, model.labels)), object)
    count = 0
    with replacing(options.output) if options.output else nullcontext(sys.stdout.buffer) as file:
        for table, (predicted, details) in predictions(options, model, unseen):
            kept = _kept(table, model, options.keep)
            columns: list[Iterable[object]] = []
            for codes, texts in map(table.texts, kept):
                columns.append(np.array(list(map(as_text, texts)), object)[codes])
            if model.schema.task == "regression":
                columns.append(predicted.tolist())
            else:
                columns.append(labels[predicted])
            columns += [[f"{value:.9g}" for value in column] for column in details.T.tolist()]
            if not count:
                names = [table.source.names[at] for at in kept]
                file.write(_csv([_header(names, model, details.shape[1])]))
            file.write(_csv(zip(*columns, strict=True)))
            count += len(predicted)
    notes = [*prediction_notes(table.source, model.schema), *unseen.notes()]
    for note in notes:
        tell(f"Note: {note}")
    if options.output:
        facts = {
            "rows": count,
            "output": options.output,
            "unseen_categories": unseen.counts,
            "rows_left_out": table.source.left_out,
            "notes": notes,
        }
        show(options, [("Saved", f"{count:,} predictions in {options.output}")], facts)
