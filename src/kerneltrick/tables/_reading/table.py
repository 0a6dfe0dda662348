"""Rows of cells with named columns, whose errors name the file, the row and the column."""

import contextlib
import itertools
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from kerneltrick._core.runtime.arrays import Array, Data
from kerneltrick.tables._reading.source import Source
from kerneltrick.tables._reading.spelling import (
    category_key,
    cell_text,
    is_numeric_gap,
    parse_number,
    unit_of,
)

_EVIDENCE_ROWS, _ENOUGH_VOTES = 1000, 20
"""The cells that are searched for a decimal mark, and those among them that settle it."""


class Numbers(NamedTuple):
    values: Array
    """NaN for a gap, and for a cell that is wrong."""
    is_wrong: Array
    units: Array


def _cells_of(column: pd.Series) -> Array:
    """A pandas column as numbers, or else as strings."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf":
        return column.to_numpy()
    # Spelling each distinct value once is far quicker, but lists and the like cannot be hashed.
    if column.dtype != object:
        with contextlib.suppress(NotImplementedError):
            codes, distinct = column.factorize(use_na_sentinel=False)
            return np.array(list(map(cell_text, distinct.tolist())), object)[codes]
    return np.array(list(map(cell_text, column.tolist())), object)


def _comma_vote(cell: str) -> int:
    """1 if the cell is a number only with a decimal comma, -1 if only with a point, or else 0."""
    fits_comma = parse_number(cell, decimal=",") is not None
    fits_point = parse_number(cell, decimal=".") is not None
    return int(fits_comma) - int(fits_point)


@dataclass
class Table:
    source: Source
    cells: list[Array]
    """Each column, as numbers or as strings."""
    rows: Array
    """Each row's number in its file."""
    matrix: sparse.csr_array | None = None
    """The features of LIBSVM text, whose only named column is the label."""
    _parsed: dict[tuple[int, str, str], Numbers] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, frame: Data, source: Source, first_row: int = 0) -> "Table":
        """From a data frame of any library, or a two-dimensional array."""
        if not hasattr(frame, "columns"):
            frame = pd.DataFrame(frame)
        elif not isinstance(frame, pd.DataFrame):
            lists = {name: frame[name].to_list() for name in frame.columns}
            frame = pd.DataFrame(lists, dtype=object)
        if not source.names:
            source.reading.header = not isinstance(frame.columns, pd.RangeIndex)
            source.name_columns(frame.columns)
        cells = [_cells_of(column) for _, column in frame.items()]
        return cls(source, cells, np.arange(len(frame)) + first_row)

    def at(self, rows: Array | slice) -> "Table":
        matrix = None if self.matrix is None else self.matrix[rows]
        return Table(self.source, [column[rows] for column in self.cells], self.rows[rows], matrix)

    def fault(self, column: int, is_wrong: Array, problem: str) -> ValueError:
        """About the first cell that is wrong."""
        row = is_wrong.argmax()
        source = self.source
        place = f"{source.name}, row {self.rows[row]}, column {source.names[column]!r}"
        return ValueError(f"{place}: {cell_text(self.cells[column][row])[:60]!r} {problem}")

    def check(self, column: int, is_wrong: Array, problem: str) -> None:
        if is_wrong.any():
            raise self.fault(column, is_wrong, problem)

    def texts(self, column: int) -> tuple[Array, list[str]]:
        """Each row's position among some texts, and those texts."""
        codes, values = pd.factorize(self.cells[column], use_na_sentinel=False)
        texts = list(map(cell_text, values))
        if gaps := set(map(category_key, self.source.reading.gaps)):
            texts = ["" if category_key(text) in gaps else text for text in texts]
        return codes, texts

    def _comma_evidence(self, column: Array) -> int:
        """How many more cells need a decimal comma than a decimal point, of the first that tell."""
        if column.dtype != object:
            return 0
        cells = [cell.strip() for cell in column[:_EVIDENCE_ROWS]]
        if self.source.usual_decimal == "." and not any("," in cell for cell in cells):
            return -1 if any("." in cell for cell in cells) else 0
        votes = (_comma_vote(cell) for cell in cells if "," in cell or "." in cell)
        return sum(itertools.islice(filter(None, votes), _ENOUGH_VOTES))

    def decimal(self, column: int, trained: str | None = None) -> str | None:
        """By the column's own cells, the others', or else what is usual and was `trained` on."""
        source = self.source
        if not source.decimals:
            evidence = np.array(list(map(self._comma_evidence, self.cells)))
            signs = np.sign(np.where(evidence, evidence, evidence.sum()))
            source.decimals = [{1: ",", -1: "."}.get(sign) for sign in signs]
        if known := source.reading.decimal or source.decimals[column]:
            return known
        separator = source.reading.separator
        if trained and separator is not None and separator == source.trained.separator:
            return trained
        # A file that is saved in another way may well have another mark.
        return source.usual_decimal if trained in (None, source.usual_decimal) else None

    def numbers(self, column: int, decimal: str, suffix: str = "") -> Numbers:
        """The cells as numbers, with this decimal mark, and perhaps with a unit such as `kg`."""
        key = column, decimal, suffix
        if key not in self._parsed:
            numbers = self._plain_numbers(column, decimal)
            if numbers is None:
                numbers = self._spelled_numbers(column, decimal, suffix)
            self._parsed[key] = numbers
        return self._parsed[key]

    def _plain_numbers(self, column: int, decimal: str) -> Numbers | None:
        cells = self.cells[column]
        if cells.dtype == object:
            if decimal != "." or "_" in "".join(cells):  # Python reads `2020_01` as a number.
                return None
            if not cells.all():
                cells = np.where(cells == "", "nan", cells)
        with contextlib.suppress(ValueError):
            values = cells.astype(float)
            gaps = [parse_number(gap, ".") for gap in self.source.reading.gaps]
            if not np.isinf(values).any():
                values[np.isin(values, np.array(gaps, float))] = np.nan
                return Numbers(values, np.zeros(len(values), bool), np.full(len(values), ""))
        return None

    def _spelled_numbers(self, column: int, decimal: str, suffix: str) -> Numbers:
        codes, texts = self.texts(column)
        texts = [text.removesuffix(suffix).rstrip() for text in texts]
        if self.cells[column].dtype != object:
            decimal = "."
        values = np.array([parse_number(text, decimal) for text in texts], float)
        is_wrong = np.isnan(values) & ~np.array(list(map(is_numeric_gap, texts)), bool)
        units = np.array(list(map(unit_of, texts)), object)
        return Numbers(values[codes], is_wrong[codes], units[codes])
