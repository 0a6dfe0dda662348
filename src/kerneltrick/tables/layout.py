"""Finding the table among a sheet's rows: titles above it, its header, and totals below it."""

import collections
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from kerneltrick.tables.spelling import NUMERIC_GAPS, category_key, cell_text, is_number, name_key
from kerneltrick.tables.table import Source, Table, distinct_names

Row = tuple[int, list[str]]
"""A row's number in its file, and its cells."""

MAX_COLUMNS = 100_000
_SAMPLE_ROWS, _MOST_TITLES = 200, 50
_BATCH_CELLS, _LEAST_BATCH = 500_000, 2000
_TOTALS = re.compile(r"(grand )?totals?:?|sum|mean|average|gesamt|summe", re.IGNORECASE)


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


class _Sample:
    def __init__(self, rows: list[list[str]], expected: Sequence[str]) -> None:
        self.rows = [[cell_text(cell) for cell in row] for row in rows]
        self.width = collections.Counter(map(len, reversed(rows))).most_common(1)[0][0]
        self._expected = {name_key(name) for name in expected if not name.isdecimal()}
        self._body = [row for row in self.rows[len(rows) // 2 :][:20] if len(row) == self.width]

    def _is_numeric(self, column: int) -> bool:
        cells = [row[column] for row in self._body if row[column].lower() not in NUMERIC_GAPS]
        return 2 * sum(map(is_number, cells)) > len(cells)

    def _known_names(self, at: int) -> int:
        return sum(name_key(cell) in self._expected for cell in self.rows[at])

    def is_header(self, at: int) -> bool:
        cells = self.rows[at][: self.width]
        if self._known_names(at) or (
            len(cells) > 2 and cells[:-1] == list(map(str, range(len(cells) - 1)))
        ):
            return True
        numeric = [cell for j, cell in enumerate(cells) if self._is_numeric(j)]
        words = [
            cell for cell in numeric if cell.lower() not in NUMERIC_GAPS and not is_number(cell)
        ]
        if words or any(map(is_number, numeric)):
            return bool(words)
        below = self.rows[at + 1 :]
        return not any(
            row[j : j + 1] == [cell] for row in below for j, cell in enumerate(cells) if cell
        )

    def start(self) -> int:
        """The header, or else the first row of data."""
        top = range(min(_MOST_TITLES, len(self.rows)))
        if self._known_names(best := max(top, key=self._known_names)) > 1:
            return best
        sizes = [_filled(row) for row in self.rows]
        usual = float(np.median(sizes[len(sizes) // 2 :]))
        at = next(
            (k for k in top if 2 * sizes[k] > usual and len(self.rows[k]) >= self.width - 1), 0
        )
        while at + 1 in top and sizes[at + 1] > sizes[at] and self.is_header(at + 1):
            at += 1
        return at


def _without_blanks(rows: Iterable[Row], source: Source) -> Iterator[Row]:
    """Rows of mere separators could be meant as gaps, so those between others are counted."""
    inner, last = 0, None
    for row in rows:
        if row[1] and (row[1][0].strip() or "".join(row[1]).strip()):
            inner, last = inner + (last or 0), 0
            yield row
        elif last is not None:
            last += bool(row[1])
    source.remarks += [f"Blank rows are left out: {inner:,}."] * bool(inner)


def _without_totals(rows: Iterator[Row], sample: _Sample, source: Source) -> Iterator[Row]:
    if (last := next(rows, None)) is None:
        return
    for row in rows:
        yield last
        last = row
    first = next(filter(None, map(cell_text, last[1])), "")
    is_known = category_key(first) in source.words or any(first in row for row in sample.rows[:-1])
    if _TOTALS.fullmatch(first) and not is_known:
        source.remarks.append(f"Row {last[0]}, {first!r}, is taken for totals and left out.")
    else:
        yield last


def _fitted(row: Row, source: Source) -> list[str]:
    (number, cells), width = row, len(source.names)
    if len(cells) < width or _filled(cells[width:]):
        raise ValueError(
            f"{source.name}, row {number}: it has {len(cells)} cells, but the table has {width} "
            "columns. Look for a missing cell, or a stray separator or quote."
        )
    return cells[:width]


def batches_of(
    sheet: Iterable[Row], source: Source, header: bool | None, expected: Sequence[str]
) -> Iterator[Table]:
    """The sheet's table, a batch at a time. The `expected` names help to find its header."""
    rows = _without_blanks(sheet, source)
    if not (head := list(itertools.islice(rows, _SAMPLE_ROWS))):
        raise ValueError(f"{source.name} is empty.")
    if max(len(cells) for _, cells in head) > MAX_COLUMNS:
        raise ValueError(f"{source.name} has over {MAX_COLUMNS:,} columns. Use LIBSVM's format.")
    sample = _Sample([cells for _, cells in head], expected)
    start = sample.start()
    if start:
        source.remarks.append(
            f"The table starts at row {head[start][0]}; what is above is left out."
        )
    source.has_header = sample.is_header(start) if header is None else header
    top = sample.rows[start]
    width = max(
        j + 1 for row in sample.rows[start:] for j, cell in enumerate(row[: len(top)]) if cell
    )
    if source.has_header:
        source.names = distinct_names(top[:width])
    else:
        source.names = [str(j + 1) for j in range(len(top) if len(sample.rows) < 20 else width)]
        width = len(source.names)
    body = _without_totals(itertools.chain(head[start + source.has_header :], rows), sample, source)
    while batch := list(itertools.islice(body, max(_LEAST_BATCH, _BATCH_CELLS // width))):
        cells = [row[1] if len(row[1]) == width else _fitted(row, source) for row in batch]
        yield Table(source, list(np.array(cells, object).T), np.array([row[0] for row in batch]))
