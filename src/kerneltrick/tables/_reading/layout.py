"""Finding the table among a sheet's rows: its header, and the titles and notes around it."""

import collections
import itertools
import re
from collections.abc import Iterable, Iterator

import numpy as np

from kerneltrick.tables._reading.source import MAX_COLUMNS, Source
from kerneltrick.tables._reading.spelling import (
    cell_text,
    is_number,
    is_numeric_gap,
    name_key,
    parse_number,
)
from kerneltrick.tables._reading.table import Table

Row = tuple[int, list[str]]
"""A row's number in its file, and its cells."""

_SAMPLE_ROWS = 200
"""The rows in which the table's layout is looked for."""
MOST_TITLES = 50
"""The rows that can stand above the header."""
_TYPICAL_ROWS = 20
"""The rows of data that are enough to show what a column holds."""
_ROWS_PER_CATEGORY = 4
"""A column whose values repeat more often than this holds categories."""
_BATCH_CELLS, _LEAST_BATCH = 500_000, 2000
"""The size of a batch, which bounds the memory; and its fewest rows, however wide they are."""
_PROSE = re.compile(r"[:*]|\S \S+ \S+ \S")
_WORDS = re.compile(r"\S \S|^\D+$")
QUOTES_AS_TEXT = "--no-quotes reads quotes as text."


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def usual_width(rows: list[list[str]]) -> int:
    """Titles and notes of one cell count for less, as they can outnumber a short table's rows."""
    counts = collections.Counter(map(len, reversed(rows)))
    return max(counts, key=lambda width: counts[width] * (2 if width > 1 else 1))


def _rises(cells: list[str]) -> bool:
    parsed = (parse_number(cell, decimal=".") for cell in cells)
    numbers = [number for number in parsed if number is not None]
    return len(numbers) > 2 and all(a < b for a, b in itertools.pairwise(numbers))


class _Sample:
    """The first rows of a sheet, whose later half shows what data looks like."""

    def __init__(self, rows: list[list[str]], source: Source) -> None:
        self.rows = [[cell_text(cell) for cell in row] for row in rows]
        self._source = source
        self.width = usual_width(rows)
        self._expected = set(map(name_key, source.expected))
        body = [row for row in self.rows[len(rows) // 2 :] if len(row) == self.width]
        columns = zip(*body[:_TYPICAL_ROWS], strict=True)
        filled = ([cell for cell in column if not is_numeric_gap(cell)] for column in columns)
        self._is_numeric = [2 * sum(map(is_number, cells)) > len(cells) for cells in filled]

    def _known_names(self, at: int) -> int:
        """Data can equal a few names that are numbers, so those count only if all are there."""
        known = self._expected.intersection(map(name_key, self.rows[at]))
        return len(known) if known == self._expected else sum(not n.isdecimal() for n in known)

    def votes(self, at: int) -> list[bool]:
        """For each cell that tells: whether it is unlike the data below it, as a name would be."""
        votes = []
        rows = self.rows[at + 1 :]
        for j, (cell, is_numeric) in enumerate(zip(self.rows[at], self._is_numeric, strict=False)):
            below = [row[j] for row in rows if j < len(row)]
            is_repetitive = len(below) > _ROWS_PER_CATEGORY * len(set(below))
            is_category = is_repetitive and len(below) >= _TYPICAL_ROWS
            if is_numeric_gap(cell):
                # In a row of units, a dash says that there is none.
                if is_numeric and cell == "-" and cell not in below:
                    votes.append(True)
            elif is_numeric or is_category or cell in below:
                is_like_data = is_number(cell.lstrip("<>≤≥~ ")) and is_numeric
                votes.append(not is_like_data and cell not in below)
        return votes

    def is_header(self, at: int) -> bool:
        trained = self._source.trained.header
        below = self.rows[at + 1 :][:_TYPICAL_ROWS]
        if self._known_names(at):
            return True
        if trained is None and _rises(self.rows[at]) and not any(map(_rises, below)):
            return True  # Years, wavelengths, or the positions that pandas writes.
        votes = self.votes(at)
        return 2 * sum(votes) >= len(votes) if votes else trained is not False

    def is_further_header(self, at: int) -> bool:
        """Units stand above numbers alone. With other cells, it could be data that is unusual."""
        filled = [n for cell, n in zip(self.rows[at], self._is_numeric, strict=False) if cell]
        trained = self._source.trained
        votes = self.votes(at)
        is_full = len(filled) == self.width and (trained.header is None or trained.further_headers)
        return len(votes) > 1 and all(votes) and (all(filled) or is_full)

    def start(self) -> int:
        """The header, or else the first row of data."""
        top = range(min(MOST_TITLES, len(self.rows)))
        sizes = [_filled(row) for row in self.rows]
        usual = float(np.median(sizes[len(sizes) // 2 :]))
        wide = [k for k in top if 2 * sizes[k] > usual and len(self.rows[k]) >= self.width - 1]
        if not wide:
            wide = [0]
        named = max(wide, key=self._known_names)
        # A name that a user has typed may be wrong, and equal a cell of data.
        if self._known_names(named) and (self._source.trained.header or all(self.votes(named))):
            return named
        at = wide[0]
        while at + 1 in top and sizes[at + 1] > sizes[at] and self.is_header(at + 1):
            at += 1
        while at > 0 and not self.is_header(at):
            above = self.rows[at - 1]
            is_title = sizes[at - 1] == 1 and not any(map(is_number, above))
            if is_title or len(above) != self.width:
                break
            at -= 1  # With no header to end them, such rows are no titles, but data with gaps.
        return at


def _wanted(sheet: Iterable[Row], source: Source) -> Iterator[Row]:
    """Rows of mere separators could be meant as gaps, so those between others are named."""
    blanks: list[int] = []
    skipped = source.reading.skip_rows
    for number, cells in sheet:
        if len(cells) > MAX_COLUMNS:
            raise source.too_wide()
        if not cells:
            continue
        if not (cells[0].strip() or _filled(cells)):
            blanks.append(number)
        elif skipped and any(number in rows for rows in skipped):
            source.leave_out("as asked", number)
        else:
            if blanks:
                source.leave_out("as blank", *blanks)
                blanks.clear()
            yield number, cells


def _at_table_width(row: Row, source: Source) -> Row:
    number, cells = row
    width = len(source.names)
    if len(cells) < width or _filled(cells[width:]):
        raise ValueError(
            f"{source.name}, row {number}: it has {len(cells)} cells, but the table has {width} "
            f"columns. Look for a missing cell or a stray separator. --skip-rows {number} leaves "
            f"it out, and {QUOTES_AS_TEXT}"
        )
    return number, cells[:width]


def _is_note(cells: list[str], width: int) -> bool:
    """A row that is padded with empty cells could be data, so it must read more like a note."""
    if len(cells) < width:
        return ": " in cells[0] or (not _filled(cells[1:]) and bool(_WORDS.search(cells[0])))
    return width > 2 and not _filled(cells[1:]) and bool(_PROSE.search(cells[0]))


def _data(rows: Iterable[Row], header: list[str] | None, source: Source) -> Iterator[Row]:
    """The rows at the table's width, without repeats of the header or notes at the end."""
    width = len(source.names)
    notes: list[Row] = []
    for row in rows:
        number, cells = row
        if cells == header:
            source.leave_out("as a repeat of the header", number)
        elif len(cells) == width and cells[-1] and not notes:
            yield row
        elif _is_note(cells, width):
            notes.append(row)
        else:
            yield from (_at_table_width(each, source) for each in (*notes, row))
            notes.clear()
    source.leave_out("as a note below the table", *(number for number, _ in notes))


def batches_of(sheet: Iterable[Row], source: Source) -> Iterator[Table]:
    """The sheet's table, a batch at a time."""
    rows = _wanted(sheet, source)
    head = list(itertools.islice(rows, _SAMPLE_ROWS))
    if not head:
        raise ValueError(f"{source.name} is empty.")
    sample = _Sample([cells for _, cells in head], source)
    start = sample.start()
    source.leave_out("as a title", *(number for number, _ in head[:start]))
    has_header = sample.is_header(start) if source.reading.header is None else source.reading.header
    source.reading.header = has_header
    first_data = start + 1 if has_header else start
    top = sample.rows[start]
    body = sample.rows[first_data:]
    lacks_one_name = has_header and len(top) > 1 and len(top) == sample.width - 1
    is_short = lacks_one_name and any(row[-1] for row in body)
    if is_short and len({row[0] for row in body}) == len(body):
        top = sample.rows[start] = ["", *top]  # R gives its row names no heading.
    width = max(j + 1 for row in [top, *body] for j, cell in enumerate(row[: len(top)]) if cell)
    if not has_header and len(body) < _TYPICAL_ROWS:  # Too few rows to call a column empty.
        width = len(top)
    source.name_columns(top[:width] if has_header else range(1, width + 1))
    header = head[start][1] if has_header and not all(map(is_number, top)) else None
    while has_header and first_data + 1 < len(head) and sample.is_further_header(first_data):
        source.leave_out("as units or a further header", head[first_data][0])
        source.reading.further_headers = True
        first_data += 1
    data = _data(itertools.chain(head[first_data:], rows), header, source)
    batch_rows = max(_LEAST_BATCH, _BATCH_CELLS // width)
    while batch := list(itertools.islice(data, batch_rows)):
        numbers, cells = zip(*batch, strict=True)
        yield Table(source, list(np.array(cells, object).T), np.array(numbers))
