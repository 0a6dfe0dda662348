"""Delimited text as rows of cells."""

import codecs
import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import IO, Any

import chardet

from kerneltrick.tables.reading.layout import MOST_TITLES, Row, usual_width
from kerneltrick.tables.reading.source import Source
from kerneltrick.tables.reading.spelling import is_number, name_key

MAX_LINE_BYTES = 2**24
_SAMPLE_BYTES, _SAMPLE_LINES, _ENCODING_LINES = 2**16, 20, 2000
_UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"]
_CODE_PAGES = [*(f"cp{page}" for page in range(1250, 1257)), "cp932", "gb18030", "cp949", "big5"]
_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
"""The earlier wins a tie, as it is less often part of a cell."""
_SPACE_HANDICAP = 0.75


def _cells_beyond_ascii(file: IO[bytes], name: str) -> bytes:
    """A sample of the only cells that tell encodings apart."""
    cells: list[bytes] = []
    while block := file.read(MAX_LINE_BYTES):
        if len(block) == MAX_LINE_BYTES and b"\n" not in block and b"\r" not in block:
            raise ValueError(f"{name} has a line of over {MAX_LINE_BYTES >> 20} MB, the limit.")
        if not cells and not block.isascii():
            lines = (block + file.readline(_SAMPLE_BYTES)).splitlines()
            sample = b",".join([line for line in lines if not line.isascii()][:_ENCODING_LINES])
            cells = re.split(rb"[,;|\t]", sample)
    file.seek(0)
    return b"".join(cell + b" " for cell in dict.fromkeys(cells) if not cell.isascii())


def _reader(lines: Iterable[str], separator: str, quotes: bool | None) -> Any:
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    quoting: Any = csv.QUOTE_NONE if quotes is False else csv.QUOTE_MINIMAL
    return csv.reader(lines, delimiter=separator, quoting=quoting, skipinitialspace=True)


def _separator(lines: list[str], source: Source) -> str:
    """The one that gives the training's names, or else most rows of one width."""
    quotes, expected = source.reading.quotes, set(map(name_key, source.expected))
    for separator in (
        [source.trained.separator or ",", *_SEPARATORS] if source.trained.header else []
    ):
        rows = _reader(lines[:MOST_TITLES], separator, quotes)
        if any(expected <= set(map(name_key, row)) for row in rows):
            return separator

    def merit(separator: str) -> int:
        width = usual_width(rows := [row for row in _reader(lines, separator, quotes) if row])
        rows = [row for row in rows if len(row) == width > 1]
        # A row counts twice if no other separator is left in its cells.
        left = re.compile(rf"(?!{re.escape(separator)})([\t;|]|,(?! ))|\S  +\S")
        return sum(2 - any(left.search(c) and not is_number(c) for c in row) for row in rows)

    best = max(_SEPARATORS, key=lambda each: merit(each) * (_SPACE_HANDICAP if each == " " else 1))
    return best if merit(best) else ","


def _holds_rows(cell: str, separator: str, width: int) -> bool:
    """Whether a quoted cell has just the separators that whole rows would have left in it."""
    breaks = len(re.findall(r"[\r\n]+", cell))
    return cell.count(separator) - cell.count(", ") == breaks * (width - 1) > 0


def _rows(file: IO[str], source: Source) -> Iterator[Row]:
    head = file.readlines(_SAMPLE_BYTES)
    head += itertools.islice(file, max(0, _SAMPLE_LINES - len(head)))
    if not "".join(head).strip():
        return
    reading, trained = source.reading, source.trained
    separator = reading.separator or _separator(head, source)
    is_as_trained = separator == trained.separator
    quotes = trained.quotes if reading.quotes is None and is_as_trained else reading.quotes
    source.reading = replace(reading, separator=separator, quotes=quotes)
    source.usual_decimal = "." if separator in ", " and not is_as_trained else None
    source.form = f"{reading.encoding} text, separated by {_SEPARATORS.get(separator, separator)}"
    lines = (line.removeprefix("\ufeff") for line in itertools.chain(head, file, ["\n", ""]))
    reader, start, end, advice = (
        _reader(lines, separator, quotes),
        1,
        0,
        "--no-quotes reads quotes as text",
    )
    try:
        for cells in reader:
            start, end = end + 1, reader.line_num
            if (
                end > start
                and not quotes
                and any(_holds_rows(c, separator, len(cells)) for c in cells)
            ):
                raise csv.Error(f"a quote joins it to row {end}. If that is meant, give --quotes")
            yield start, cells
        if cells:  # The empty lines that were added have gone into a cell.
            raise csv.Error("a quote is never closed")
    except csv.Error as error:
        raise ValueError(f"{source.name}, row {start}: {error}; {advice}.") from error


def text_rows(file: IO[bytes], source: Source) -> Iterator[Row]:
    sample, trained = _cells_beyond_ascii(file, source.name), source.trained.encoding
    pages = [trained] if trained and not trained.startswith("utf") else _CODE_PAGES
    encoding = (
        source.reading.encoding
        or chardet.detect(
            sample, include_encodings=_UNICODE + pages, no_match_encoding=trained or "utf-8"
        )["encoding"]
    )
    csv.field_size_limit(MAX_LINE_BYTES)
    try:
        encoding = codecs.lookup(encoding or "utf-8").name
        source.reading = replace(source.reading, encoding=encoding)
        with io.TextIOWrapper(file, encoding, newline="") as text:
            yield from _rows(text, source)
    except UnicodeError as error:
        raise ValueError(f"{source.name} is not {encoding} text. Name its --encoding.") from error
    except LookupError as error:
        raise ValueError(f"{encoding!r} is not a text encoding.") from error
