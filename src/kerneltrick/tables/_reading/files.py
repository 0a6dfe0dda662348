"""Reading CSV, TSV, Excel, Parquet and LIBSVM text, whole or a batch at a time."""

import itertools
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from typing import IO

import numpy as np
import pyarrow
import python_calamine
from pyarrow import parquet

from kerneltrick._core.formats.libsvm import rows as libsvm_rows
from kerneltrick._core.runtime.files import File, reading
from kerneltrick._core.runtime.threads import thread_count
from kerneltrick.tables._reading.layout import Row, batches_of
from kerneltrick.tables._reading.source import Source, listed
from kerneltrick.tables._reading.spelling import cell_text
from kerneltrick.tables._reading.table import Table
from kerneltrick.tables._reading.text import text_rows
from kerneltrick.tables._reading.totals import Totals

STANDARD_INPUT = "standard input"
_HEAD_BYTES = 2**20
"""The start of a file, which shows its format."""
_PARQUET_CELLS = 500_000
"""The size of a batch, which bounds the memory."""
_LIBSVM_LINE = re.compile(rb"^[ \t]*[-+.\deE]+([ \t]+(qid|\d+):[^\s,;]+)+\s*(#.*)?$", re.MULTILINE)
_WORKBOOKS = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
"""The first bytes of a ZIP archive, as .xlsx and .ods files are, and of an .xls file."""


def _workbook_rows(file: IO[bytes], source: Source, has_merges: bool) -> Iterator[Row]:
    book = python_calamine.CalamineWorkbook.from_filelike(file)
    asked = source.reading.sheet
    if asked is not None and asked not in book.sheet_names:
        raise ValueError(f"{source.name} has no sheet {asked!r}, only {listed(book.sheet_names)}.")
    visible = python_calamine.SheetVisibleEnum.Visible
    names = [asked] if asked else [s.name for s in book.sheets_metadata if s.visible == visible]
    sheets = (book.get_sheet_by_name(name, load_merged_cells=has_merges) for name in names)
    sheet = max(sheets, key=lambda each: each.height * each.width)
    hint = f", the largest of {len(names)}; --sheet chooses another" if len(names) > 1 else ""
    source.form = f"the sheet {sheet.name!r}{hint}"
    rows = sheet.to_python()
    top, left = sheet.start or (0, 0)
    if has_merges:  # A merged cell's value belongs to each of its rows.
        for (first, column), (last, _) in sheet.merged_cell_ranges:
            if first >= top and 0 <= column - left < sheet.width:
                for row in rows[first - top + 1 : last - top + 1]:
                    row[column - left] = rows[first - top][column - left]
    return ((number, list(map(cell_text, row))) for number, row in enumerate(rows, top + 1))


def _parquet_batches(file: IO[bytes], source: Source) -> Iterator[Table]:
    stored = parquet.ParquetFile(file)
    source.form = "Parquet"
    source.reading.header = True
    source.name_columns(stored.schema_arrow.names)
    source.stored_index = (stored.schema_arrow.pandas_metadata or {}).get("index_columns", [])
    row = 1
    for batch in stored.iter_batches(1 + _PARQUET_CELLS // max(1, len(source.names))):
        frame = batch.to_pandas(ignore_metadata=True, integer_object_nulls=True)
        yield Table.of(frame, source, first_row=row)
        row += len(frame)


def _libsvm_batches(file: IO[bytes], source: Source) -> Iterator[Table]:
    source.form = "LIBSVM text"
    source.reading.header = True
    source.name_columns(["label"])
    for labels, X, lines in libsvm_rows.row_batches(file, source.name, thread_count(None)):
        if len(lines):
            yield Table(source, [labels[:, 0]], lines, X)


def _batches(source: Source) -> Iterator[Table]:
    with ExitStack() as stack:
        path: File = sys.stdin.buffer if source.name == STANDARD_INPUT else source.name
        if not (isinstance(path, str) and os.path.isfile(path)):
            # Libraries seek, which a pipe cannot. A file without a name cannot be left behind.
            pipe = stack.enter_context(reading(path))
            path = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(pipe, path)
            path.seek(0)
        file = stack.enter_context(libsvm_rows.opened(path))
        start = file.tell()
        head = file.read(_HEAD_BYTES).replace(b"\r", b"\n")
        file.seek(start)
        has_heading = head.lstrip()[:1] not in b"#+-.0123456789"
        is_libsvm = _LIBSVM_LINE.search(head) and not (has_heading or source.reading.separator)
        if head.startswith(_WORKBOOKS):
            sheet = _workbook_rows(file, source, has_merges=b"opendocument" not in head[:100])
            yield from batches_of(sheet, source)
        elif not (head.startswith(b"PAR1") or is_libsvm):
            yield from batches_of(text_rows(file, source), source)
        elif source.reading.skip_rows:
            raise ValueError("--skip-rows applies to delimited text and workbooks.")
        elif is_libsvm:
            yield from _libsvm_batches(file, source)
        else:
            yield from _parquet_batches(file, source)


def _checked_batches(source: Source) -> Iterator[Table]:
    try:
        batches = _batches(source)
        first = next(batches, None)
        if first is None:
            raise ValueError(
                f"{source.name} has no rows of data below its header (see --no-header)."
            )
        yield from itertools.chain([first], batches)
    except (pyarrow.ArrowException, python_calamine.CalamineError) as error:
        raise ValueError(f"{source.name} cannot be read as a table. {error}") from error


def read_batches(source: Source) -> Iterator[Table]:
    """A file's or a pipe's rows of data, of which there must be some."""
    totals = None
    for table, following in itertools.pairwise(itertools.chain(_checked_batches(source), [None])):
        assert table is not None
        if totals is None:
            totals = Totals(table)
        data = totals.removed(table, is_last=following is None)
        if len(data.rows):
            yield data


def read_table(source: Source) -> Table:
    parts = list(_checked_batches(source))
    cells = [np.concatenate(column) for column in zip(*(part.cells for part in parts), strict=True)]
    table = Table(source, cells, np.concatenate([part.rows for part in parts]))
    if matrices := [part.matrix for part in parts if part.matrix is not None]:
        table.matrix = libsvm_rows.stacked(matrices)
    return Totals(table).removed(table, is_last=True)
