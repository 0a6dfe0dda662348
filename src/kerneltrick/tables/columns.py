"""What each column of a table is, and its cells as numbers or category codes."""

import re
from dataclasses import dataclass, field

import numpy as np

from kerneltrick.runtime.arrays import Array, Matrix
from kerneltrick.runtime.lazy import cached
from kerneltrick.tables.dates import is_date
from kerneltrick.tables.spelling import NUMERIC_GAPS, category_key, parse_number
from kerneltrick.tables.table import Table

USED_KINDS = "number", "date", "category", "sparse"
_MOSTLY = 0.9
"""With this share of numbers or dates, the other cells are mistakes, not signs of a category."""
_FEW = 20
_TRUTHS = ("true", "false"), ("1.", "0.")
_CODE = re.compile(r"\s*0\d+\s*")
_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid)$|^(index|row ?(id|no|number|names?)?|unnamed: 0)$)|[a-z]I[Dd]$"
)
_WITH_UNIT = re.compile(r"[-+\d.,]+ ?([^\d\s.,]{1,8})")


@dataclass
class Column:
    name: str
    kind: str
    """One of `USED_KINDS`, or else identifier, free text, constant, copy, group or ignored."""
    categories: list[str] = field(default_factory=list)
    """The commonest spelling of each. A gap is empty."""
    unit: str = ""
    day_first: bool | None = None
    decimal: str | None = None

    @cached
    def _codes(self) -> tuple[dict[str, int], dict[str, int]]:
        exact = {text: code for code, text in enumerate(self.categories)}
        alike = {category_key(text): code for text, code in exact.items()}
        # pandas reads `NA` as a gap, so a frame and its file may differ in just that.
        if gap := next((key for key in sorted(NUMERIC_GAPS) if key in alike and key), None):
            alike.setdefault("", alike[gap])
        keys = alike.keys() - {""}
        for known, others in _TRUTHS, _TRUTHS[::-1]:
            if keys == set(known):
                alike |= {other: alike[key] for key, other in zip(known, others, strict=True)}
        return exact, alike

    def values(self, table: Table, position: int) -> Matrix:
        """Numbers with NaN for gaps, or codes with -1 for unknown categories."""
        if self.kind == "sparse":
            return table.matrix
        if self.kind == "number":
            return table.checked(
                position, table.numbers(position, self.unit, self.decimal), "a finite number."
            )
        if self.kind == "date":
            return table.checked(position, table.days(position, self.day_first), "a date.")
        (codes, texts), (exact, alike) = table.texts(position), self._codes
        known = [exact[t] if t in exact else alike.get(category_key(t), -1) for t in texts]
        return np.array(known, np.int64)[codes]


def categorical(table: Table, position: int) -> Column:
    """Spellings are merged, unless all are so short that case may matter, as in `a` and `A`."""
    codes, texts = table.texts(position)
    is_short = max(map(len, texts)) <= 2 and any(map(str.isalpha, texts))
    spellings: dict[str, str] = {}
    for k in np.argsort(-np.bincount(codes), kind="stable"):
        key = category_key(texts[k])
        spellings.setdefault(key and (texts[k] if is_short else key), key and texts[k])
    categories = sorted(spellings.values(), key=lambda text: (category_key(text), text))
    return Column(table.source.names[position], "category", categories)


def _numeric_kind(name: str, values: Array) -> str:
    known = values[~np.isnan(values)]
    distinct = len(np.unique(known))
    if distinct + (len(known) < len(values)) < 2:
        return "constant"
    if (known != np.rint(known)).any():
        return "number"
    if _ID_NAME.search(name):
        return "identifier" if distinct > min(_FEW, len(values) // 2) else "category"
    counts_rows = _FEW <= distinct == len(values) == np.ptp(known) + 1
    are_years = 1800 <= known.min() <= known.max() <= 2100
    return "identifier" if counts_rows and not are_years else "number"


def numeric(table: Table, position: int, is_certain: bool = False) -> Column | None:
    """The column as numbers or dates, if that is what it mostly holds."""
    column = Column(table.source.names[position], "number")
    values, is_wrong = table.numbers(position)
    if (
        is_wrong.any()
        and np.isnan(values[~is_wrong]).all()
        and table.cells[position].dtype == object
    ):
        texts = [
            text for text in table.texts(position)[1][:1000] if text.lower() not in NUMERIC_GAPS
        ]
        units = {match and match[1] for match in map(_WITH_UNIT.fullmatch, texts)}
        if np.mean(list(map(is_date, texts))) >= _MOSTLY:
            column.kind, (values, is_wrong) = "date", table.days(position)
            column.day_first = table.source.habits.get(("day first", position))
        elif len(units) == 1 and (unit := units.pop()) and len(texts) > _FEW // 2:
            column.unit, (values, is_wrong) = unit, table.numbers(position, unit)
    known = values[~np.isnan(values)]
    is_rare = is_wrong.sum() <= max(1, (1 - _MOSTLY) * (len(known) + is_wrong.sum()))
    if is_wrong.any() and not (is_certain or (is_rare and len(np.unique(known)) > _FEW // 2)):
        return None
    if table.cells[position].dtype == object:
        column.decimal = table.decimal(position)
    advice = "as the rest of its column is. Correct it, or use --categorical or --ignore."
    table.checked(position, (values, is_wrong), f"a {column.kind}, {advice}")
    return column


def _textual(table: Table, position: int) -> Column:
    column = categorical(table, position)
    codes, named = column.values(table, position), [text for text in column.categories if text]
    filled = int(np.count_nonzero(codes >= (len(named) < len(column.categories))))
    if len(column.categories) < 2:
        return Column(column.name, "constant")
    if len(named) > max(_FEW, filled // 2) or len(named) == len(codes):
        is_prose = np.mean([len(text.split()) for text in named[:1000]]) > 5
        is_unique = len(named) > _MOSTLY * filled or _ID_NAME.search(column.name)
        return Column(column.name, "identifier" if is_unique and not is_prose else "free text")
    return column


def inferred(table: Table, position: int) -> Column:
    name = table.source.names[position]
    is_label = _ID_NAME.search(name) and table.numbers(position)[1].any()
    if is_label or not (column := numeric(table, position)):
        return _textual(table, position)
    kind = _numeric_kind(name, column.values(table, position))
    has_codes = any(type(c) is str and _CODE.fullmatch(c) for c in table.cells[position][:2000])
    if kind == "category" or has_codes:
        textual = _textual(table, position)
        if kind == "category" or textual.kind == "category":
            return textual
    if kind != "number" and (column.kind, kind) != ("date", "identifier"):
        column.kind = kind
    return column


def sorted_as_labels(column: Column) -> Column:
    """Without the gap, and in the order of their values if they are all numbers."""
    labels = [text for text in column.categories if text]
    values = {text: parse_number(text, "," if "," in text else ".") for text in labels}
    numbers = {
        text: value for text, value in values.items() if value is not None and value == value
    }
    if numbers and None not in values.values():
        labels = sorted(numbers, key=numbers.__getitem__)
    return Column(column.name, "category", labels)
