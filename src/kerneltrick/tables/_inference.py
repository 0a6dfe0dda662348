"""Telling from a training table's cells what each column is."""

import collections
import re

import numpy as np

from kerneltrick._core.runtime.arrays import Array
from kerneltrick.tables._columns import Column, sign_of, typical_size
from kerneltrick.tables._reading.dates import POSIX_FIRST_YEAR, is_date, shape_of
from kerneltrick.tables._reading.spelling import category_key, is_number, is_numeric_gap, unit_of
from kerneltrick.tables._reading.table import Numbers, Table

_FEW_VALUES = 20
"""Up to this many values say too little to call a column an identifier, or free text."""
_SAMPLED_TEXTS = 1000
"""The cells that are enough to show how a column is spelled."""
_MEASURED_VALUES = 10
"""With more different numbers than this, a column holds measurements rather than codes."""
_RARE_SHARE, _FEW_SPELLINGS = 0.1, 5
"""Words among measurements that are this rare, or of this few kinds, do not make a column text."""
_PROSE_WORDS = 5
"""Cells with more words than this, on average, are sentences rather than names."""
_UNIQUE_SHARE = 0.9
"""An identifier is distinct in at least this share of its rows."""
_DENSE_SHARE = 0.6
"""A count fills this share of its range, even after some of its rows were dropped."""
YEARS = 1800, 2100
_GREATEST_AGE = 120
_LEAST_LARGE_NUMBER = 1000
"""Ages, heights and the like stay below this."""
_DAYS_IN_A_YEAR = 365.2425
_LEADING_ZERO = re.compile(r"\s*0\d+\s*")
_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid)$|^id[\W_]"
    r"|^(index|#|row[ _]?(id|no|number|names?)?|level_0|unnamed: 0(\.\d)?|__index_level_\d+__)$"
    r"|^(patient|subject|participant|respondent|individual|customer|user)"
    r"[ _]?(id|no\.?|number|code)?$)"
    r"|[a-z]I[Dd]$"
)
_WITH_UNIT = re.compile(r"[-+\d.,]+ ?([^\d\s.,]{1,8})")


def has_id_name(name: str) -> bool:
    return bool(_ID_NAME.search(name))


def are_nearly_consecutive(distinct: Array) -> bool:
    """Whether these different numbers are whole, and fill most of their range, as a count does."""
    is_dense = len(distinct) >= _DENSE_SHARE * (np.ptp(distinct) + 1)
    return bool(is_dense and (distinct == np.rint(distinct)).all())


def categorical(table: Table, position: int) -> Column:
    """Other spellings of a word are merged; those of a code, such as `a` or `3.10`, are not."""
    codes, texts = table.texts(position)
    is_short = max(map(len, texts)) <= 2 and any(map(str.isalpha, texts))
    spellings: dict[str, str] = {}
    for k in np.argsort(-np.bincount(codes), kind="stable"):
        key = category_key(texts[k])
        text = texts[k] if key else ""
        if is_short or is_number(key):
            key = re.sub(r"^\+(?=\d)|(?<=\d)[.,]0+$", "", text)
        spellings.setdefault(key, text)
    categories = sorted(spellings.values(), key=lambda text: (category_key(text), text))
    return Column(table.source.names[position], "category", categories)


def _first_year(days: Array) -> int:
    """The start of the century that leaves most room around these dates' years of two digits."""
    years = np.unique((1970 + days[~np.isnan(days)] // _DAYS_IN_A_YEAR) % 100)
    gaps = np.diff(years, append=years[0] + 100)
    return 1900 + int(years[gaps.argmax()] + gaps.max() / 2 + 0.5) % 100


def _dates_or_units(table: Table, position: int, numbers: Numbers) -> Column:
    """How to read a column in which some cells are not plain numbers."""
    name = table.source.names[position]
    _, texts = table.texts(position)
    texts = [text for text in texts[:_SAMPLED_TEXTS] if not is_numeric_gap(text)]
    if 2 * sum(map(is_date, texts)) > len(texts):
        return Column(name, "date", first_year=POSIX_FIRST_YEAR)
    units = collections.Counter(m[1] for m in map(_WITH_UNIT.fullmatch, texts) if m)
    if units and not (abs(numbers.values) > 0).any():
        unit, count = units.most_common(1)[0]
        if count > max(_MEASURED_VALUES, len(texts) / 2):
            return Column(name, "number", unit=unit)
    return Column(name, "number")


def _is_text(table: Table, position: int, numbers: Numbers) -> bool:
    """Whether the cells that are not numbers show the column to be text, rather than faulty."""
    known = numbers.values[~np.isnan(numbers.values)]
    wrong = int(numbers.is_wrong.sum())
    if len(np.unique(known)) <= min(_MEASURED_VALUES, max(wrong, len(known) / 2)):
        return wrong > 1 or len(known) < _FEW_VALUES
    wrong_cells = table.cells[position][numbers.is_wrong][:_SAMPLED_TEXTS]
    spellings = set(map(unit_of, wrong_cells.astype(str)))
    return wrong > _RARE_SHARE * (wrong + len(known)) and len(spellings) > _FEW_SPELLINGS


def _as_numbers(table: Table, position: int) -> tuple[Column, Numbers]:
    column = Column(table.source.names[position], "number")
    numbers = table.numbers(position, table.decimal(position) or ".")
    if numbers.is_wrong.any():
        column = _dates_or_units(table, position, numbers)
    return column, column.parsed(table, position)


def _settled(table: Table, position: int, column: Column, numbers: Numbers) -> Column:
    """The column with what later tables are read by. A cell that does not fit is an error."""
    problem = (
        f"is not a {column.kind}, as its column should hold. Correct it, make it a gap with "
        "--gaps, or leave its row out with --skip-rows; or give the column to --categorical or "
        "--ignore."
    )
    table.check(position, numbers.is_wrong, problem)
    if column.kind == "date":
        column.day_first = table.source.day_first.get(position)
        column.sign = next(filter(None, map(shape_of, table.texts(position)[1])), "")
        column.first_year = _first_year(numbers.values)
        return column
    column.sign = sign_of(table, position, numbers)
    column.typical = typical_size(numbers.values)
    if table.cells[position].dtype == object:
        column.decimal = table.decimal(position)
    return column


def numeric(table: Table, position: int) -> Column:
    """The column as numbers or dates."""
    column, numbers = _as_numbers(table, position)
    return _settled(table, position, column, numbers)


def numeric_unless_text(table: Table, position: int) -> Column | None:
    column, numbers = _as_numbers(table, position)
    if numbers.is_wrong.any() and _is_text(table, position, numbers):
        return None
    return _settled(table, position, column, numbers)


def _textual(table: Table, position: int) -> Column:
    column = categorical(table, position)
    codes = column.array(table, position)
    named = [text for text in column.categories if text]
    first_named = 1 if len(named) < len(column.categories) else 0  # A gap has the code 0.
    filled = int(np.count_nonzero(codes >= first_named))
    if len(column.categories) < 2:
        return Column(column.name, "constant")
    if has_id_name(column.name) and len(named) > min(_FEW_VALUES, len(codes) // 2):
        return Column(column.name, "identifier")
    if len(named) > max(_FEW_VALUES, filled // 2) or len(named) == len(codes):
        is_prose = np.mean([len(text.split()) for text in named[:_SAMPLED_TEXTS]]) > _PROSE_WORDS
        is_unique = len(named) > _UNIQUE_SHARE * filled
        return Column(column.name, "identifier" if is_unique and not is_prose else "free text")
    return column


def _are_row_numbers(values: Array) -> bool:
    """Whether whole numbers are row numbers, perhaps of rows that were sampled or shuffled."""
    least, most = values.min(), values.max()
    is_count = len(np.unique(values)) == len(values) and are_nearly_consecutive(values)
    if not is_count or len(values) < _FEW_VALUES or YEARS[0] <= least <= most <= YEARS[1]:
        return False
    # Ages or heights can be like that too, but neither start near zero nor reach thousands.
    is_long_count = most > _GREATEST_AGE and (np.diff(values) > 0).all()
    return bool(least <= max(1, most / 20) or most >= _LEAST_LARGE_NUMBER or is_long_count)


def inferred(table: Table, position: int) -> Column:
    name = table.source.names[position]
    cells = table.cells[position]
    if name in table.source.stored_index and len(table.texts(position)[1]) == len(cells):
        return Column(name, "identifier")
    is_label = has_id_name(name) and table.numbers(position, ".").is_wrong.any()
    column = None if is_label else numeric_unless_text(table, position)
    if column is None:
        return _textual(table, position)
    values = column.array(table, position)
    known = values[~np.isnan(values)]
    distinct = len(np.unique(known))
    if len(known) < len(values):  # A gap counts as one more value.
        distinct += 1
    if distinct < 2:
        return Column(name, "constant")
    if column.kind == "date" or column.sign or column.unit or (known != np.rint(known)).any():
        return column
    if has_id_name(name):
        return _textual(table, position)
    has_codes = cells.dtype == object and any(map(_LEADING_ZERO.fullmatch, cells[:_SAMPLED_TEXTS]))
    if has_codes:
        textual = _textual(table, position)
        if textual.kind == "category":
            return textual
    return Column(name, "identifier") if _are_row_numbers(values) else column
