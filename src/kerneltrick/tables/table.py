"""Rows of cells with named columns, whose errors name the file, the row and the column."""

import contextlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from kerneltrick.runtime.arrays import Array, Matrix
from kerneltrick.runtime.lazy import cached
from kerneltrick.tables.dates import day_comes_first, parse_dates
from kerneltrick.tables.spelling import (
    NUMERIC_GAPS,
    cell_text,
    decimal_evidence,
    name_key,
    parse_number,
)

_EVIDENCE_ROWS = 1000


@dataclass
class Source:
    """What all batches of one file share."""

    name: str
    names: list[str]
    has_header: bool = True
    decimal: str | None = None
    """The decimal mark, if the user gave it."""
    usual_decimal: str | None = "."
    """The one to assume if no cell shows it."""
    day_first: bool | None = None
    form: str = ""
    """How the file was read, in words."""
    remarks: list[str] = field(default_factory=list)
    """What was left out."""
    words: Collection[str] = ()
    """Categories that a model knows, so that none is taken for a row of totals."""
    habits: dict[tuple[str, int], Any] = field(default_factory=dict)
    """What earlier batches have shown about each column."""

    @cached
    def _positions(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for position, name in enumerate(self.names):
            positions.setdefault(name_key(name), []).append(position)
        return positions

    def find(self, name: str) -> int | None:
        """The column of this name, or else the only one that is another spelling of it."""
        alike = self._positions.get(name_key(name), [])
        exact = [position for position in alike if self.names[position] == name]
        return (exact or alike)[0] if exact or len(alike) == 1 else None

    def position(self, given: str) -> int:
        """The column that a user means by a name, or by a position from 1."""
        if (position := self.find(given)) is not None:
            return position
        if given.isdecimal() and 1 <= int(given) <= len(self.names):
            return int(given) - 1
        known = listed(self.names, 20) if self.has_header else f"1 to {len(self.names)}"
        raise ValueError(f"{self.name} has no column {given!r}. Its columns are {known}.")


def listed(items: Sequence[Any], most: int = 8) -> str:
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(repr(str(item)[:60]) for item in items[:most]) + more


def distinct_names(names: Sequence[Any]) -> list[str]:
    """A name for every column, as pandas would give it."""
    seen: dict[str, int] = {}
    result = []
    for position, name in enumerate(names):
        name = cell_text(name) or f"Unnamed: {position}"
        seen[name] = seen.get(name, -1) + 1
        result.append(f"{name}.{seen[name]}" if seen[name] else name)
    return result


@dataclass
class Table:
    source: Source
    cells: list[Array]
    """Each column, as numbers or as objects."""
    rows: Array
    """Each row's number in its file."""
    matrix: Matrix = None
    """The features of LIBSVM text, whose only named column is the label."""

    @classmethod
    def of(cls, frame: Any, source: Source | None = None, first_row: int = 0) -> "Table":
        """From a data frame of any library, or a two-dimensional array."""
        if not hasattr(frame, "columns"):
            frame = pd.DataFrame(frame)
        if isinstance(frame, pd.DataFrame):
            columns = [column for _, column in frame.items()]
            is_plain = [isinstance(c.dtype, np.dtype) and c.dtype.kind in "iuf" for c in columns]
            cells = [
                c.to_numpy(None if plain else object)
                for c, plain in zip(columns, is_plain, strict=True)
            ]
        else:
            cells = [np.array(frame[name].to_list(), object) for name in frame.columns]
        has_header = not isinstance(frame.columns, pd.RangeIndex)
        source = source or Source("X", distinct_names(frame.columns), has_header)
        return cls(source, cells, np.arange(len(frame)) + first_row)

    def fault(self, row: int, column: int, problem: str) -> ValueError:
        source, text = self.source, cell_text(self.cells[column][row])
        place = f"{source.name}, row {self.rows[row]}, column {source.names[column]!r}"
        return ValueError(f"{place}: {text[:60]!r} {problem}")

    def texts(self, column: int) -> tuple[Array, list[str]]:
        """Each row's position among some texts, and those texts."""
        try:
            codes, values = pd.factorize(self.cells[column], use_na_sentinel=False)
        except TypeError:  # Lists and the like cannot be hashed.
            codes, values = pd.factorize(np.array(list(map(str, self.cells[column])), object))
        return codes, [cell_text(value) for value in values]

    def _evidence(self, column: int) -> int:
        if ("evidence", column) not in (habits := self.source.habits):
            cells = [
                cell.strip() for cell in self.cells[column][:_EVIDENCE_ROWS] if type(cell) is str
            ]
            has_commas = any("," in cell for cell in cells)
            is_point = not has_commas and self.source.usual_decimal == "."
            habits["evidence", column] = (
                -any("." in c for c in cells) if is_point else decimal_evidence(cells)
            )
        return int(habits["evidence", column])

    def decimal(self, column: int, trained: str | None = None) -> str | None:
        """By the column's own cells, the others', or else what is usual and was `trained` on."""
        if self.source.decimal:
            return self.source.decimal
        if not (evidence := self._evidence(column)):
            if ("evidence", -1) not in (habits := self.source.habits):
                habits["evidence", -1] = sum(map(self._evidence, range(len(self.cells))))
            evidence = habits["evidence", -1]
        likely = {self.source.usual_decimal, trained} - {None}
        return ",."[evidence < 0] if evidence else likely.pop() if len(likely) == 1 else None

    def numbers(
        self, column: int, unit: str = "", trained: str | None = None
    ) -> tuple[Array, Array]:
        """The values, with NaN for the rest, and which of the rest are not gaps."""
        cells = self.cells[column]
        decimal = self.decimal(column, trained) if cells.dtype == object else "."
        with contextlib.suppress(ValueError, TypeError, OverflowError):
            # Python would read `2020_01` as a number.
            if decimal == "." and not (cells.dtype == object and "_" in "".join(cells)):
                values = cells.astype(float)
                return np.where(np.isinf(values), np.nan, values), np.isinf(values)
        codes, texts = self.texts(column)
        texts = [text.removesuffix(unit).rstrip() for text in texts] if unit else texts
        parsed = [parse_number(text, decimal or ".") for text in texts]
        for k, text in enumerate(texts if decimal is None else ()):
            other = parse_number(text, ",")
            if parsed[k] is not None and other is not None and abs(parsed[k] - other) > 0:  # type: ignore[operator]
                problem = "could have a decimal point or a decimal comma. Say which with --decimal."
                raise self.fault(int((codes == k).argmax()), column, problem)
            parsed[k] = other if parsed[k] is None else parsed[k]
        return np.array(parsed, float)[codes], np.array([x is None for x in parsed], bool)[codes]

    def days(self, column: int, usual: bool | None = None) -> tuple[Array, Array]:
        """As `numbers`, for dates. `usual` is whether the day comes first, if nothing shows it."""
        (codes, texts), source = self.texts(column), self.source
        day_first = source.habits.get(("day first", column), source.day_first)
        if day_first is None and isinstance(day_first := day_comes_first(texts), str):
            if usual is None:
                problem = "could have its day or its month first. Say which with --dates."
                raise self.fault(int((codes == texts.index(day_first)).argmax()), column, problem)
            day_first = usual
        if day_first is not None:
            source.habits["day first", column] = day_first
        days = parse_dates(texts, bool(day_first))
        is_gap = np.array([text.lower() in NUMERIC_GAPS for text in texts], bool)
        return days[codes], (np.isnan(days) & ~is_gap)[codes]

    def checked(self, column: int, parsed: tuple[Array, Array], what: str) -> Array:
        values, is_wrong = parsed
        if is_wrong.any():
            raise self.fault(int(is_wrong.argmax()), column, f"is not {what}")
        return values
