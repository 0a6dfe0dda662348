"""A column as training found it, and any table's cells as its numbers or category codes."""

import collections
from dataclasses import dataclass, field

import numpy as np

from kerneltrick._core.runtime.arrays import Array, Matrix
from kerneltrick._core.runtime.lazy import cached
from kerneltrick.tables._reading.dates import day_comes_first, parse_dates, shape_of
from kerneltrick.tables._reading.spelling import category_key, is_numeric_gap
from kerneltrick.tables._reading.table import Numbers, Table

USED_KINDS = "number", "date", "category", "sparse"
_BOOLEAN_WORDS, _BOOLEAN_DIGITS = ("true", "false"), ("1.", "0.")
"""As `category_key` spells them. Either pair can stand for the other."""
_CURRENCIES = set("$€£¥")
_SAME_SCALE, _OTHER_MARK = 5, 100
"""Factors off the typical value: one still on its scale, and one that suggests a misread mark."""


@dataclass
class Column:
    name: str
    kind: str
    """One of `USED_KINDS`; or identifier, free text, constant, copy, group or ignored."""
    categories: list[str] = field(default_factory=list)
    """The commonest spelling of each. A gap is empty."""
    unit: str = ""
    """A word after each number, such as `kg`."""
    day_first: bool | None = None
    decimal: str | None = None
    sign: str = ""
    """`%`, a currency's, the `:` of a time, or the shape of a date in digits."""
    typical: float | None = None
    """The median size of the numbers. Without it, signs are not compared with training's."""
    first_year: int | None = None
    """The start of the century in which a year of two digits falls."""

    @cached
    def _codes_by_spelling(self) -> tuple[dict[str, int], dict[str, int]]:
        exact = {text: code for code, text in enumerate(self.categories)}
        alike = {category_key(text): code for text, code in exact.items()}
        # pandas reads `NA` as a gap, so a frame and its file may differ in just that.
        if gaps := sorted(key for key in alike if key and is_numeric_gap(key)):
            alike.setdefault("", alike[gaps[0]])
        keys = alike.keys() - {""}
        for known, others in (_BOOLEAN_WORDS, _BOOLEAN_DIGITS), (_BOOLEAN_DIGITS, _BOOLEAN_WORDS):
            if keys == set(known):
                alike |= {other: alike[key] for key, other in zip(known, others, strict=True)}
        return exact, alike

    def codes(self, texts: list[str]) -> Array:
        """The category that each text spells, or -1."""
        exact, alike = self._codes_by_spelling
        known = [exact[t] if t in exact else alike.get(category_key(t), -1) for t in texts]
        return np.array(known, np.int64)

    def values(self, table: Table, position: int) -> Matrix:
        """The matrix of LIBSVM text, or else the column's `array`."""
        if self.kind == "sparse":
            assert table.matrix is not None
            return table.matrix
        return self.array(table, position)

    def array(self, table: Table, position: int) -> Array:
        """Numbers with NaN for gaps, or codes with -1 for unknown categories."""
        if self.kind == "category":
            codes, texts = table.texts(position)
            return self.codes(texts)[codes]
        numbers = self.parsed(table, position)
        what = "a date" if self.kind == "date" else "a finite number"
        table.check(
            position, numbers.is_wrong, f"is not {what}. If it is a gap, name it in --gaps."
        )
        return numbers.values if self.kind == "date" else self._as_trained(table, position, numbers)

    def parsed(self, table: Table, position: int) -> Numbers:
        """The cells as numbers or days. One that could be read in two ways is an error."""
        if self.kind == "date":
            return self._days(table, position)
        if decimal := table.decimal(position, self.decimal):
            numbers = table.numbers(position, decimal, self.unit)
            is_assumed = not (table.source.reading.decimal or table.source.decimals[position])
            if not (is_assumed and self._is_off(numbers.values, _OTHER_MARK)):
                return numbers
        point, comma = (table.numbers(position, mark, self.unit) for mark in ".,")
        is_unclear = abs(point.values - comma.values) > 0
        if not is_unclear.any():
            return min(point, comma, key=lambda numbers: numbers.is_wrong.sum())
        if self.typical:
            for numbers in point, comma:
                if not self._is_off(numbers.values[is_unclear], _SAME_SCALE):
                    return numbers
        problem = "could have a decimal point or a decimal comma. Say which with --decimal."
        raise table.fault(position, is_unclear, problem)

    def _is_off(self, values: Array, factor: float) -> bool:
        """Whether the values are mostly that many times larger or smaller than training's."""
        if not self.typical:
            return False
        size = typical_size(values)
        if size is None:
            return False
        return not 1 / factor < size / self.typical < factor

    def _is_day_first(
        self, table: Table, position: int, codes: Array, texts: list[str]
    ) -> bool | None:
        """By earlier batches, the user, these dates or else training. None if nothing says."""
        source = table.source
        if position in source.day_first:
            return source.day_first[position]
        if source.reading.dates:
            return source.reading.dates == "day-first"
        shown = day_comes_first(texts)
        if not isinstance(shown, str):
            return shown
        if self.day_first is None or self.sign not in ("", shape_of(shown)):
            problem = "could have its day or its month first. Say which with --dates."
            table.check(position, codes == texts.index(shown), problem)
        return self.day_first

    def _days(self, table: Table, position: int) -> Numbers:
        codes, texts = table.texts(position)
        day_first = self._is_day_first(table, position, codes, texts)
        if day_first is not None:
            table.source.day_first[position] = day_first
        days = parse_dates(texts, day_first=bool(day_first), first_year=self.first_year)
        is_wrong = np.isnan(days) & ~np.array(list(map(is_numeric_gap, texts)), bool)
        return Numbers(days[codes], is_wrong[codes], np.full(len(codes), ""))

    def _as_trained(self, table: Table, position: int, numbers: Numbers) -> Array:
        """The values on the training's scale, where only one of the two tables writes `%`."""
        values = numbers.values
        if self.typical is None:
            table.check(position, numbers.units == ":", "is a time, not a number.")
            return values
        is_nonzero = abs(values) > 0
        sign = sign_of(table, position, numbers)
        signs = {sign, self.sign}
        if len(signs) == 1 or not is_nonzero.any() or signs - _CURRENCIES == {""}:
            return values
        if signs == {"%", ""}:
            # A spreadsheet holds 5% as 0.05, but a person would type 5.
            for scaled in values, values * (100 if sign else 0.01):
                if not self._is_off(scaled, _SAME_SCALE):
                    return scaled
        spelled = f"with {self.sign!r}" if self.sign else f"without {sign!r}"
        problem = f"may be on another scale. Write it {spelled}, as in training."
        raise table.fault(position, is_nonzero, problem)


def typical_size(values: Array) -> float | None:
    """The median size of the numbers that are not zero."""
    sizes = abs(values[abs(values) > 0])
    return float(np.median(sizes)) if len(sizes) else None


def sign_of(table: Table, position: int, numbers: Numbers) -> str:
    """The one sign of the column's numbers. A zero may lack it, and so may an amount of money."""
    is_nonzero = abs(numbers.values) > 0
    counts = collections.Counter(numbers.units[is_nonzero & (numbers.units != "")])
    if not counts:
        return ""
    sign = counts.most_common(1)[0][0]
    is_other = is_nonzero & (numbers.units != sign)
    if sign in _CURRENCIES:
        is_other &= numbers.units != ""
    example = table.cells[position][(is_nonzero & (numbers.units == sign)).argmax()]
    table.check(position, is_other, f"and {example!r} may be in different units. Write them alike.")
    return str(sign[0])
