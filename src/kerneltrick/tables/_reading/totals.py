"""Finding rows of totals, subtotals and averages by their arithmetic.

A row is one if most of its numbers are sums or means of the rows above, more closely than chance
would have it.
"""

import itertools
import re

import numpy as np

from kerneltrick._core.runtime.arrays import Array
from kerneltrick._core.runtime.jit import helper, jit
from kerneltrick.tables._reading.table import Table

_LAST_ROWS, _TYPICAL_ROWS = 10, 50
"""Only so far from the end is an average looked for; and the rows that show a column's type."""
_CHANCE, _WEIGHT_OF_A_SIGN = 1e-5, 100
"""A match must be less likely than the first. A label and an earlier total each ease that."""
_SUM_SLACK, _MEAN_SLACK = 0.01, 0.001
"""Of the sum, and of the column's range: cells are often rounded after they were summed."""
_FINEST = 1e-13
"""A digit that is this small a share of its number is only the rounding of float64."""
_HOPELESS_MISSES = 4
"""A row is given up once this many more of its numbers have missed than matched."""
_NAME_LIKE_LABEL, _CLEAR_LABEL = 1, 2
"""A word that no other row has: in a column of such words, or in one where it stands out."""
_LEAST_ROWS, _SERIES = 5, 3
"""A sum of fewer rows is often chance, as in 1, 2, 3, unless it is labelled or one of a series."""
_NO_ROWS = 0.0, 0.0, np.inf, -np.inf
"""A column's tally: its sum, count, least and most."""


@helper
def _last_digit_place(value: float) -> float:
    """1 for a whole number, 0.1 for one with one decimal, and so on."""
    rounding = _FINEST * abs(value)
    digit = 1.0
    while digit > rounding and abs(value - np.rint(value / digit) * digit) > rounding:
        digit /= 10
    return digit


@helper
def _chance(row: Array, tallies: Array, has_label: bool, least_rows: int) -> float:
    """That data would come as near to the sums of these tallies, or with a label to their means."""
    filled = matches = 0
    chance = 1.0
    stands_out = has_label
    for j in range(len(row)):
        value = row[j]
        total, count = tallies[j, 0], tallies[j, 1]
        if filled > 2 * matches + _HOPELESS_MISSES:
            break
        if not abs(value) > 0 or count < least_rows:
            continue
        filled += 1
        least, most = tallies[j, 2], tallies[j, 3]
        if not has_label and abs(value - total) > 0.5 + _SUM_SLACK * abs(total):
            continue
        reach = max(most, value) - min(least, value)
        # A few extreme rows widen the range without making a near miss any less likely.
        spread = min(reach, 2 * abs(value))
        digit = _last_digit_place(value)
        from_sum, from_mean = abs(value - total), abs(value - total / count)
        if from_sum <= max(digit / 2, _SUM_SLACK * abs(total)):
            stands_out |= reach > most - least
            rarity = count if reach > 2 * (most - least) else 1.0
            chance *= min(1.0, max(2 * from_sum, digit) / spread / rarity)
            matches += 1
        elif has_label and from_mean <= max(digit / 2, _MEAN_SLACK * spread):
            chance *= min(1.0, max(2 * from_mean, digit) / spread)
            matches += 1
    return chance if stands_out and 2 * matches > filled else 1.0


@jit
def _mark(values: Array, labels: Array, least_rows: int, tallies: Array, out: Array) -> None:
    """The tallies, which this keeps up, are of all data above, and of that since the last total."""
    overall, recent = tallies[0], tallies[1]
    for i in range(len(values)):
        row = values[i]
        has_label = labels[i] >= _NAME_LIKE_LABEL
        has_clear_label = labels[i] == _CLEAR_LABEL
        least = 2 if has_clear_label else least_rows
        chance = min(
            _chance(row, overall, has_label, least), _chance(row, recent, has_label, least)
        )
        follows_a_total = overall[0, 1] > recent[0, 1]
        signs = int(has_clear_label) + int(follows_a_total)
        out[i] = chance < _CHANCE * _WEIGHT_OF_A_SIGN**signs
        for j in range(len(row)):
            if out[i]:
                recent[j, 0], recent[j, 1], recent[j, 2], recent[j, 3] = _NO_ROWS
            elif not np.isnan(row[j]):
                for k in range(2):
                    tallies[k, j, 0] += row[j]
                    tallies[k, j, 1] += 1
                    tallies[k, j, 2] = min(tallies[k, j, 2], row[j])
                    tallies[k, j, 3] = max(tallies[k, j, 3], row[j])


def _numbers(table: Table, column: int) -> Array:
    return table.numbers(column, table.decimal(column) or ".").values


def _labels(table: Table) -> Array:
    """Each row's kind of label, or 0. Only the last rows are searched."""
    labels = np.zeros(len(table.rows), np.int64)
    last = range(len(table.rows))[-_LAST_ROWS:]
    for cells in table.cells:
        if cells.dtype != object:
            continue
        words = [
            i for i in last if re.fullmatch(r"\D+", cells[i]) and (cells == cells[i]).sum() == 1
        ]
        kind = _CLEAR_LABEL if 2 * len(words) < len(last) else _NAME_LIKE_LABEL
        labels[words] = np.maximum(labels[words], kind)
    return labels


class Totals:
    """Takes such rows out of a file's batches, which must come in order."""

    def __init__(self, first: Table) -> None:
        top = first.at(slice(_TYPICAL_ROWS))
        first.decimal(0)  # The whole batch is to settle this, not its top.
        self._columns = [j for j in range(len(top.cells)) if np.isfinite(_numbers(top, j)).any()]
        self._nothing = np.tile(_NO_ROWS, (2, len(self._columns), 1))
        self._tallies = self._nothing.copy()
        self._least_rows = 0
        """The fewest rows that an unlabelled total can sum; 0 before the first batch."""

    def _found(self, values: Array, labels: Array, tallies: Array) -> Array:
        is_total = np.zeros(len(values), bool)
        _mark(values, labels, self._least_rows, tallies, is_total)
        return is_total

    def _unsummed(self, values: Array, labels: Array, tallies: Array) -> int | None:
        """The first of these rows, such as minima and counts, that a later total leaves out."""
        for first, total in itertools.combinations(range(len(values)), 2):
            rows = [*range(first), total]
            if labels[first] and self._found(values[rows], labels[rows], tallies.copy())[-1]:
                return first
        return None

    def removed(self, table: Table, is_last: bool) -> Table:
        source = table.source
        no_labels = np.zeros(len(table.rows), np.int64)
        if source.reading.totals is False or table.matrix is not None or not self._columns:
            return table
        values = np.column_stack([_numbers(table, column) for column in self._columns])
        is_first = self._least_rows == 0
        if is_first:
            self._least_rows = 2
            if self._found(values, no_labels, self._nothing.copy()).sum() < _SERIES:
                self._least_rows = _LEAST_ROWS
        labels = _labels(table) if is_last else no_labels
        end = max(0, len(values) - _LAST_ROWS)
        above = self._found(values[:end], labels[:end], self._tallies)
        before_end = self._tallies.copy()
        is_total = np.append(above, self._found(values[end:], labels[end:], self._tallies))
        unclear = None
        if is_last and is_total[end:].any():
            unclear = None if is_total[-1] else np.flatnonzero(is_total)[-1] + 1
        elif (first := self._unsummed(values[end:], labels[end:], before_end)) is not None:
            unclear = end + first
        if unclear is not None:
            row = table.rows[unclear]
            raise ValueError(
                f"{source.name}, row {row}: it stands among totals. Leave out what is not data, "
                f"as with --skip-rows {row}-, or keep every row with --no-totals."
            )
        if is_first and is_last and not is_total.any():  # Totals can also stand above their rows.
            is_total = self._found(values[::-1].copy(), no_labels, self._nothing.copy())[::-1]
        source.leave_out("as totals or averages (--no-totals keeps them)", *table.rows[is_total])
        return table.at(~is_total) if is_total.any() else table
