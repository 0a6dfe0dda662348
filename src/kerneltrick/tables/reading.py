"""Reading CSV, TSV, Excel, Parquet and LIBSVM text, a batch at a time."""

import codecs
import csv
import itertools
import math
import os
import re
import shutil
import tempfile
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import charset_normalizer
import duckdb
import numpy as np
import python_calamine

from kerneltrick.formats import libsvm_rows
from kerneltrick.runtime.threads import thread_count
from kerneltrick.tables.layout import Row, batches_of
from kerneltrick.tables.spelling import cell_text
from kerneltrick.tables.table import Source, Table, distinct_names, listed

_SAMPLE_BYTES = 2**20
_ENCODINGS = ["utf_8", "utf_16", "cp1252", "cp1251", "cp1250", "cp932", "gb18030", "cp949"]
"""In order of preference: on a table's few words, several often read equally well."""
_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}
_LIBSVM_LINE = re.compile(rb"^[ \t]*[-+.\deE]+([ \t]+(qid|\d+):[^\s,;]+)+\s*(#.*)?$", re.MULTILINE)
_WORKBOOKS = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


@dataclass(frozen=True)
class Reading:
    """What a user has said about a file. The rest is found out."""

    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    dates: str | None = None
    header: bool | None = None
    sheet: str | None = None


def _encoding(path: Path) -> str:
    with path.open("rb") as file:
        blocks = iter(lambda: file.read(_SAMPLE_BYTES) + file.readline(_SAMPLE_BYTES), b"")
        sample = next((block for block in blocks if not block.isascii()), b"")
    if b"\0" in sample:  # In UTF-16, a line feed is only half of a character.
        sample = sample[: len(sample) // 2 * 2]
    matches = charset_normalizer.from_bytes(sample, cp_isolation=_ENCODINGS, threshold=math.inf)
    ranked = [
        (name != "utf_8", match.chaos, _ENCODINGS.index(name), name)
        for match in matches
        for name in match.could_be_from_charset
    ]
    return min(ranked)[-1] if ranked else "utf_8"


def _separator(lines: list[str], scratch: Path) -> str:
    text = "".join(line.rstrip("\r\n") + "\n" for line in lines if line.strip()).replace("\0", "")
    (sample := scratch / "sample.csv").write_text(text, "utf-8", newline="")
    options = "all_varchar = true, null_padding = true, strict_mode = false, parallel = false"
    with duckdb.connect() as database:
        query = f"SELECT Delimiter FROM sniff_csv(?, {options})"
        found = str(database.execute(query, [str(sample)]).fetchall()[0][0])[0]
    is_aligned = found not in text and all(len(line.split()) > 2 for line in lines[-3:-1])
    return " " if is_aligned and len(lines) > 3 else found


def _text_rows(path: Path, source: Source, reading: Reading, scratch: Path) -> Iterator[Row]:
    encoding, number = reading.encoding or _encoding(path), 0
    try:
        encoding = codecs.lookup(encoding).name
        with path.open(encoding=encoding, newline="") as file:
            head = [line.removeprefix("\ufeff") for line in file.readlines(_SAMPLE_BYTES // 16)]
            head += itertools.islice(file, max(0, 20 - len(head)))
            if not "".join(head).strip():
                return
            separator = reading.separator or _separator(head, scratch)
            source.usual_decimal = "." if separator in ", " else None
            source.form = f"{encoding} text, separated by {_SEPARATORS.get(separator, separator)}"
            lines = itertools.chain(head, file)
            lines = map(str.strip, lines) if separator == " " else lines  # type: ignore[assignment]
            csv.field_size_limit(2**24)
            reader = csv.reader(
                itertools.chain(lines, ["\n", ""]), delimiter=separator, skipinitialspace=True
            )
            cells: list[str] = []
            for cells in reader:
                start, number = number + 1, reader.line_num
                yield start, cells
            if cells:  # The empty lines that were added have gone into a cell.
                raise ValueError(f"{source.name}, row {start}: a quote is never closed.")
    except UnicodeError as error:
        raise ValueError(
            f"{source.name} is not {encoding} text. Name its --encoding, such as cp1252."
        ) from error
    except LookupError as error:
        raise ValueError(f"{encoding!r} is not a text encoding.") from error
    except csv.Error as error:
        raise ValueError(f"{source.name}, row {number + 1}: {error}.") from error


def _workbook_rows(path: Path, source: Source, sheet: str | None) -> Iterator[Row]:
    with path.open("rb") as file:
        book = python_calamine.CalamineWorkbook.from_filelike(file)
    if sheet is not None and sheet not in book.sheet_names:
        raise ValueError(f"{source.name} has no sheet {sheet!r}, only {listed(book.sheet_names)}.")
    names = [sheet] if sheet else book.sheet_names
    sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
    chosen = max(sheets, key=lambda each: each.height * each.width)
    hint = f", the largest of {len(names)}; --sheet chooses another" if len(names) > 1 else ""
    source.form = f"the sheet {chosen.name!r}{hint}"
    for number, cells in enumerate(chosen.iter_rows() if chosen.height else (), 1):
        yield number, list(map(cell_text, cells))


def _parquet_batches(path: Path, source: Source) -> Iterator[Table]:
    with duckdb.connect() as database:
        source.form = "Parquet"
        result, row = database.execute("SELECT * FROM read_parquet(?)", [str(path)]), 1
        source.names = distinct_names([column[0] for column in result.description])
        while len(frame := result.fetch_df_chunk(1 + 256 // len(source.names))):
            yield Table.of(frame, source, row)
            row += len(frame)


def _libsvm_batches(path: Path, source: Source) -> Iterator[Table]:
    source.names = ["label"]
    source.form = "LIBSVM text"
    with libsvm_rows.opened(path) as file:
        for labels, X, lines in libsvm_rows.row_batches(file, source.name, thread_count(None)):
            if len(lines):
                yield Table(source, [labels[:, 0]], lines, X)


def _as_plain_file(name: str, path: Path) -> None:
    """Put the bytes where libraries can seek in them, under a name that is no glob pattern."""
    if os.path.isfile(name) and not name.lower().endswith(".gz") and os.name == "posix":
        path.symlink_to(os.path.abspath(name))
    else:
        with libsvm_rows.opened(name) as file, path.open("wb") as copy:
            shutil.copyfileobj(file, copy)


def read_batches(
    name: str, reading: Reading, expected: Sequence[str] = (), words: Collection[str] = ()
) -> Iterator[Table]:
    """A file's or a pipe's rows, of which there must be some. `-` is standard input."""
    day_first = None if reading.dates is None else reading.dates == "day-first"
    source = Source(
        "standard input" if name == "-" else name,
        [],
        True,
        reading.decimal,
        ".",
        day_first,
        words=words,
    )
    with tempfile.TemporaryDirectory(prefix="kerneltrick-") as scratch:
        _as_plain_file(name, path := Path(scratch) / "table")
        with path.open("rb") as file:
            head = file.read(_SAMPLE_BYTES).removeprefix(codecs.BOM_UTF8).replace(b"\r", b"\n")
        if head.startswith(b"PAR1"):
            batches = _parquet_batches(path, source)
        elif head.startswith(_WORKBOOKS):
            rows = _workbook_rows(path, source, reading.sheet)
            batches = batches_of(rows, source, reading.header, expected)
        elif _LIBSVM_LINE.search(head) and not reading.separator:
            batches = _libsvm_batches(path, source)
        else:
            rows = _text_rows(path, source, reading, Path(scratch))
            batches = batches_of(rows, source, reading.header, expected)
        try:
            if (first := next(batches, None)) is None:
                raise ValueError(f"{source.name} has no rows of data.")
            yield first
            yield from batches
        except (duckdb.Error, python_calamine.CalamineError) as error:
            cause = str(error).splitlines()[0].replace(str(path), source.name)
            raise ValueError(f"{source.name} cannot be read as a table. {cause}") from error


def read_table(name: str, reading: Reading, expected: Sequence[str] = ()) -> Table:
    parts = list(read_batches(name, reading, expected))
    cells = [np.concatenate(column) for column in zip(*(part.cells for part in parts), strict=True)]
    table = Table(parts[0].source, cells, np.concatenate([part.rows for part in parts]))
    if parts[0].matrix is not None:
        table.matrix = libsvm_rows.stacked([part.matrix for part in parts])
    return table
