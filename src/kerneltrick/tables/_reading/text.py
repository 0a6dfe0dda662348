"""Delimited text as rows of cells."""

import codecs
import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import IO, TYPE_CHECKING

import chardet

from kerneltrick.tables._reading.layout import MOST_TITLES, QUOTES_AS_TEXT, Row, usual_width
from kerneltrick.tables._reading.source import Source
from kerneltrick.tables._reading.spelling import is_number, name_key

if TYPE_CHECKING:
    from _csv import Reader

MAX_LINE_BYTES = 2**24
_BLOCK_BYTES = 2**20
_SAMPLE_BYTES, _SAMPLE_LINES = 2**16, 20
"""The least of a file's start from which its separator is found."""
_ENCODING_LINES = 2000
"""The lines beyond ASCII from which an encoding is guessed."""
_MANY_SEPARATORS = 10
"""A cell with fewer can be a sentence, whose commas are punctuation."""
_UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"]
_CODE_PAGES = [*(f"cp{page}" for page in range(1250, 1257)), "cp932", "gb18030", "cp949", "big5"]
_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
"""The earlier wins a tie, as it is less often part of a cell."""
_SPACE_HANDICAP = 0.75
"""Spaces must do clearly better, as words alone can happen to line up."""


def _cells_beyond_ascii(file: IO[bytes], name: str) -> bytes:
    """A sample of the only cells that tell encodings apart."""
    cells: list[bytes] = []
    unbroken = 0
    while block := file.read(_BLOCK_BYTES):
        unbroken = 0 if b"\n" in block or b"\r" in block else unbroken + len(block)
        if unbroken > MAX_LINE_BYTES:
            raise ValueError(f"{name} has a line of over {MAX_LINE_BYTES >> 20} MB, the limit.")
        if not cells and not block.isascii():
            lines = (block + file.readline(_BLOCK_BYTES)).splitlines()
            telling = [line for line in lines if not line.isascii()][:_ENCODING_LINES]
            cells = re.split(rb"[,;|\t]", b",".join(telling))
    file.seek(0)
    return b"".join(cell + b" " for cell in dict.fromkeys(cells) if not cell.isascii())


def _reader(lines: Iterable[str], separator: str, quotes: bool | None) -> "Reader":
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    return csv.reader(
        lines,
        delimiter=separator,
        quoting=csv.QUOTE_NONE if quotes is False else csv.QUOTE_MINIMAL,
        skipinitialspace=True,
    )


def _separator(lines: list[str], source: Source) -> str:
    """The one that gives the training's names, or else most rows of one width."""
    quotes = source.reading.quotes
    if source.trained.header:
        expected = set(map(name_key, source.expected))
        for separator in source.trained.separator or ",", *_SEPARATORS:
            rows = _reader(lines[:MOST_TITLES], separator, quotes)
            if any(expected <= set(map(name_key, row)) for row in rows):
                return separator

    def merit(separator: str) -> int:
        """The rows of the usual width. One counts twice if no other separator is left in it."""
        rows = [row for row in _reader(lines, separator, quotes) if row]
        width = usual_width(rows)
        if width == 1:
            return 0
        other_separator = re.compile(rf"(?!{re.escape(separator)})([\t;|]|,(?! ))|\S  +\S")

        def is_clean(row: list[str]) -> bool:
            return not any(other_separator.search(cell) and not is_number(cell) for cell in row)

        return sum(2 if is_clean(row) else 1 for row in rows if len(row) == width)

    merits = {each: merit(each) * (_SPACE_HANDICAP if each == " " else 1) for each in _SEPARATORS}
    return max(merits, key=merits.__getitem__) if any(merits.values()) else ","


def _hides_rows(cells: list[str], separator: str) -> bool:
    """Whether a quoted cell has the separators that whole rows would have left in it."""
    for cell in cells:
        count = cell.count(separator)
        expected = len(re.findall(r"[\r\n]+", cell)) * (len(cells) - 1)
        is_prose = count < _MANY_SEPARATORS and f"{separator} " in cell
        if expected and abs(count - expected) <= expected // 10 and not is_prose:
            return True
    return False


def _rows(file: IO[str], source: Source) -> Iterator[Row]:
    head = file.readlines(_SAMPLE_BYTES)
    head += itertools.islice(file, max(0, _SAMPLE_LINES - len(head)))
    if not "".join(head).strip():
        return
    reading = source.reading
    separator = reading.separator = reading.separator or _separator(head, source)
    if reading.quotes is None and separator == source.trained.separator:
        reading.quotes = source.trained.quotes
    source.usual_decimal = "." if separator in ", " else None
    source.form = f"{reading.encoding} text, separated by {_SEPARATORS.get(separator, separator)}"
    lines = (line.removeprefix("\ufeff") for line in itertools.chain(head, file, ["\n", ""]))
    reader = _reader(lines, separator, reading.quotes)
    start = 1
    try:
        for cells in reader:
            end = reader.line_num
            if end > start and not reading.quotes and _hides_rows(cells, separator):
                raise csv.Error(f"a quote joins it to row {end}. If that is meant, give --quotes")
            yield start, cells
            last = start
            start = end + 1
        if cells:  # The empty lines that were added have gone into a cell.
            start = last
            raise csv.Error("a quote is never closed")
    except csv.Error as error:
        raise ValueError(f"{source.name}, row {start}: {error}; {QUOTES_AS_TEXT}") from error


def text_rows(file: IO[bytes], source: Source) -> Iterator[Row]:
    sample = _cells_beyond_ascii(file, source.name)
    trained = source.trained.encoding or "utf-8"
    candidates = _UNICODE + (_CODE_PAGES if trained.startswith("utf") else [trained])
    encoding = source.reading.encoding
    if not encoding:
        found = chardet.detect(sample, include_encodings=candidates, no_match_encoding=trained)
        encoding = found["encoding"] or trained
    csv.field_size_limit(2 * MAX_LINE_BYTES)
    try:
        source.reading.encoding = codecs.lookup(encoding).name
        with io.TextIOWrapper(file, encoding, newline="") as text:
            yield from _rows(text, source)
    except UnicodeError as error:
        raise ValueError(f"{source.name} is not {encoding} text. Name its --encoding.") from error
    except LookupError as error:
        raise ValueError(f"{encoding!r} is not a text encoding.") from error
