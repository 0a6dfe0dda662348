"""Finding rows of totals, subtotals and averages by their arithmetic.

A row is one if most of its numbers are sums or means of the rows above, more closely than chance
would have it.
"""

import re

import numpy as np

from kerneltrick.runtime.arrays import Array
from kerneltrick.runtime.jit import helper, jit
from kerneltrick.tables.reading.table import Table

_LAST_ROWS, _TYPICAL_ROWS = 10, 50
"""Only so far from the end is an average looked for; and the rows that show a column's type."""
_CHANCE, _WEIGHT_OF_A_SIGN = 1e-5, 100
"""A match must be less likely than the first. A label and an earlier total each ease that."""
_SUM_SLACK, _MEAN_SLACK = 0.01, 0.001
"""Of the sum, and of the column's range: cells are often rounded after they were summed."""
_FINEST, _HOPELESS_MISSES = 1e-13, 4
_NO_ROWS = 0.0, 0.0, np.inf, -np.inf
"""A column's tally: its sum, count, least and most."""


@helper
def _chance(row: Array, tallies: Array, has_label: bool) -> float:
    """That data would come as near to the sums of these tallies, or with a label to their means."""
    filled, matches, chance, stands_out = 0, 0, 1.0, has_label
    for j in range(len(row)):
        value, (total, count, least, most) = row[j], tallies[j]
        if filled > 2 * matches + _HOPELESS_MISSES:
            break
        if not abs(value) > 0 or count < 2:
            continue
        reach = max(most, value) - min(least, value)
        # A few extreme rows widen the range without making a near miss any less likely.
        filled, spread = filled + 1, min(reach, 2 * abs(value))
        digit = 1.0  # The place of the value's last digit.
        while digit > _FINEST * abs(value) < abs(value - np.rint(value / digit) * digit):
            digit /= 10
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
def _mark(values: Array, labels: Array, tallies: Array, out: Array) -> None:
    """The tallies, which this keeps up, are of all data above, and of that since the last total."""
    overall, recent = tallies[0], tallies[1]
    for i in range(len(values)):
        row, follows_total = values[i], overall[0, 1] > recent[0, 1]
        chance = min(_chance(row, overall, labels[i] > 0), _chance(row, recent, labels[i] > 0))
        out[i] = chance < _CHANCE * _WEIGHT_OF_A_SIGN ** ((labels[i] > 1) + follows_total)
        for j in range(len(row)):
            if out[i]:
                recent[j, 0], recent[j, 1], recent[j, 2], recent[j, 3] = _NO_ROWS
            elif not np.isnan(row[j]):
                for tally in overall[j], recent[j]:
                    tally[0], tally[1] = tally[0] + row[j], tally[1] + 1
                    tally[2], tally[3] = min(tally[2], row[j]), max(tally[3], row[j])


def _numbers(table: Table, column: int) -> Array:
    return table.numbers(column, table.decimal(column) or ".").values


def _labels(table: Table) -> Array:
    """Among the last rows, 1 for a word that no other row has; 2 if its column is not of names."""
    labels = np.zeros(len(table.rows), np.int64)
    for cells in (cells for cells in table.cells if cells.dtype == object):
        last = range(len(cells))[-_LAST_ROWS:]
        words = [
            i for i in last if re.fullmatch(r"\D+", cells[i]) and (cells == cells[i]).sum() == 1
        ]
        labels[words] = np.maximum(labels[words], 1 + (2 * len(words) < len(last)))
    return labels


class Totals:
    """Takes such rows out of a file's batches, which must come in order."""

    def __init__(self, first: Table) -> None:
        top = first.at(slice(_TYPICAL_ROWS))
        first.decimal(0)  # The whole batch is to settle this, not its top.
        self._columns = [j for j in range(len(top.cells)) if np.isfinite(_numbers(top, j)).any()]
        self._nothing = np.tile(_NO_ROWS, (2, len(self._columns), 1))
        self._state = self._nothing.copy()

    def removed(self, table: Table, is_last: bool) -> Table:
        source, is_total = table.source, np.zeros(len(table.rows), bool)
        if source.reading.totals is False or table.matrix is not None or not self._columns:
            return table
        values = np.column_stack([_numbers(table, column) for column in self._columns])
        is_whole, no_labels = is_last and not self._state[0, :, 1].any(), is_total.astype(np.int64)
        _mark(values, _labels(table) if is_last else no_labels, self._state, is_total)
        if is_last and is_total[-_LAST_ROWS:].any() and not is_total[-1]:
            total, after = table.rows[np.flatnonzero(is_total)[-1] :][:2]
            raise ValueError(
                f"{source.name}, row {after}: it comes after the totals in row {total}. Give "
                f"--skip-rows {after}- if the table ends there, or else --skip-rows {total}."
            )
        if is_whole and not is_total.any():  # Totals can also stand above their rows.
            _mark(values[::-1].copy(), no_labels, self._nothing.copy(), is_total)
            is_total = is_total[::-1]
        source.leave_out("as totals or averages (--no-totals keeps them)", *table.rows[is_total])
        return table.at(~is_total) if is_total.any() else table
