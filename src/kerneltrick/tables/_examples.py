"""A table's rows as examples, and how to hold some out so that they stand for new rows.

Rows of one group, and copies of one row, are never on both sides. In a table that runs through
time, the held-out rows come after the others.
"""

import contextlib
import itertools
import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from kerneltrick._core.data.equal_rows import row_keys
from kerneltrick._core.data.folds import dealt_folds, held_out_together
from kerneltrick._core.runtime.arrays import Array, Matrix
from kerneltrick.kernels._metrics import dense
from kerneltrick.tables._cases import likeness
from kerneltrick.tables._inference import YEARS, categorical, has_id_name, numeric
from kerneltrick.tables._reading.dates import is_date
from kerneltrick.tables._reading.source import listed
from kerneltrick.tables._reading.spelling import cell_text
from kerneltrick.tables._reading.table import Table
from kerneltrick.tables._schema import Roles, Schema

Split = tuple[Array, Array]
"""The rows to train on, and the rows to score."""

LEAST_ROWS, _LEAST_GROUPS, _LEAST_TIMES = 10, 3, 5
"""With fewer, too little is left to train on once some are held out."""
_REPEATS_OVER_CHANCE, _REPEATED_ONE_IN = 10, 100
"""Repeated rows are copies if they are this many times likelier than chance, and not this rare."""
_IN_ORDER = 0.8
"""The share of a date's changes that go one way. The rest may start another store's rows, say."""
_CALENDAR = YEARS, (180001, 210012), (18000101, 21001231)
"""Numbers that can be years, years and months, or whole dates."""
_TUNING_WINDOWS = 0.55, 0.7, 0.85, 1.0
"""The edges of the periods that a search scores on, as shares of the rows in the order of time."""
_SPANS = 20
"""Rows that are close in time are alike, so each of this many spans counts as one group."""
_TIME_NAME = re.compile(
    r"^(day|week|month|quarter|period|datum|fecha|jahr)$|(^|[\W_])(date(time)?|timestamp|year)$",
    re.I,
)


@dataclass(frozen=True)
class Examples:
    values: list[Matrix]
    y: Array
    classes: Array
    """What folds and samples keep in proportion. Without classes, zeros."""
    groups: Array | None = None
    times: Array | None = None

    def __len__(self) -> int:
        return len(self.y)

    def at(self, rows: Array) -> "Examples":
        groups = None if self.groups is None else self.groups[rows]
        times = None if self.times is None else self.times[rows]
        values = [column[rows] for column in self.values]
        return Examples(values, self.y[rows], self.classes[rows], groups, times)

    def sample(self, size: int, seed: int) -> "Examples":
        """Random rows, in which every class has its share, and a row at least."""
        if size >= len(self):
            return self
        rows = np.random.default_rng(seed).permutation(len(self))
        classes = self.classes[rows]
        place = pd.Series(classes).groupby(classes).cumcount() / np.bincount(classes)[classes]
        return self.at(np.sort(rows[np.argsort(place.to_numpy(), kind="stable")[:size]]))

    @property
    def clusters(self) -> Array | None:
        """Groups or else spans of time: what varies independently, if single rows do not."""
        if self.groups is not None or self.times is None:
            return self.groups
        return np.sort(self.times).searchsorted(self.times) * _SPANS // len(self)

    def scoring_splits(self, folds: int, seed: int) -> list[Split]:
        if self.times is None:
            return self._usable(self._folds(folds, seed))
        # The latest rows are scored at once, or one fold of their groups at a time.
        repeats = 1 if self.groups is None else folds
        latest = (1 - 1 / folds, 1.0)
        return self._forwards([latest] * repeats, seed)

    def tuning_splits(self, folds: int, seed: int) -> list[Split]:
        if self.times is None:
            return self._usable(self._folds(folds, seed))
        return self._forwards(list(itertools.pairwise(_TUNING_WINDOWS)), seed)

    def _folds(self, count: int, seed: int) -> list[tuple[Array, Array]]:
        """For each fold, whether a row is trained on, and whether it is scored."""
        fold = dealt_folds(self.classes, count, seed, self.groups)
        return [(fold != k, fold == k) for k in range(count)]

    def _forwards(self, windows: list[tuple[float, float]], seed: int) -> list[Split]:
        """One for each window, whose ends are shares of the rows in the order of their times."""
        assert self.times is not None
        ordered = np.append(np.sort(self.times), np.inf)
        masks = []
        for start, stop in windows:
            first, end = ordered[int(start * len(self))], ordered[int(stop * len(self))]
            masks.append((self.times < first, (first <= self.times) & (self.times < end)))
        if self.groups is not None:
            pairs = zip(masks, self._folds(len(windows), seed), strict=True)
            masks = [(earlier & train, within & test) for (earlier, within), (train, test) in pairs]
        return self._usable(masks)

    def _usable(self, masks: list[tuple[Array, Array]]) -> list[Split]:
        splits = []
        for is_train, is_test in masks:
            # Training rows of one class leave nothing to learn.
            has_classes = len(np.unique(self.classes[is_train])) > 1 or not self.classes.any()
            if has_classes and is_test.any() and is_train.sum() > 1:
                splits.append((np.flatnonzero(is_train), np.flatnonzero(is_test)))
        return splits


def _copies(columns: list[Matrix], is_sparse: bool) -> Array | None:
    """A group for each distinct row, if far more rows repeat than chance explains."""
    count = columns[0].shape[0]
    if is_sparse:
        group = pd.factorize(row_keys(columns[0]))[0]
        pairs_by_chance = 0.0
    else:
        group = np.zeros(count, np.int64)
        pairs_by_chance = count**2 / 2
        for values in columns:
            codes = pd.factorize(dense(values), use_na_sentinel=False)[0]
            pairs_by_chance *= ((np.bincount(codes) / count) ** 2).sum()
            group = pd.factorize(group * count + codes)[0]
    distinct = int(group.max()) + 1
    unremarkable = max(_REPEATS_OVER_CHANCE * pairs_by_chance, count / _REPEATED_ONE_IN)
    are_copies = distinct >= LEAST_ROWS and count - distinct > unremarkable
    return group if are_copies else None


def _group_codes(table: Table, position: int) -> tuple[Array, Array]:
    """A group for each row, and which rows name none and so are one of their own."""
    column = categorical(table, position)
    codes = column.array(table, position)
    is_gap = (codes == 0) & (not column.categories[0])
    return np.where(is_gap, len(codes) + np.arange(len(codes)), codes), is_gap


def _groups(
    table: Table, schema: Schema, roles: Roles, y: Array, time: str | None
) -> tuple[str | None, Array | None]:
    """The column of --group, or else an identifier that repeats, even one that is ignored."""
    source = table.source
    if roles.group:
        at = source.position(roles.group)
        groups, is_gap = _group_codes(table, at)
        table.check(at, is_gap, "is not a group.")
        if len(np.unique(groups)) < _LEAST_GROUPS:
            raise ValueError(f"--group needs at least {_LEAST_GROUPS} groups in {roles.group!r}.")
        return source.names[at], groups
    if roles.no_group:
        return None, None
    found = {}
    for column in schema.columns:
        name = column.name
        is_id = column.kind == "identifier" or (column.kind == "ignored" and has_id_name(name))
        if is_id and name != time and not pd.Index(table.cells[source.position(name)]).is_unique:
            groups = _group_codes(table, source.position(name))[0]
            if _LEAST_GROUPS <= len(np.unique(groups)) < len(groups):
                found[name] = groups
    if not found:
        return None, None
    # A few repeats, as in a list of names, say nothing of how alike the rows of a group are.
    repeats = {name: len(groups) - len(np.unique(groups)) for name, groups in found.items()}
    common = [name for name in found if 2 * repeats[name] >= max(repeats.values())]
    are_classes = schema.task == "classification"
    name = max(common, key=lambda name: likeness(found[name], y, are_classes))
    return name, found[name]


def _is_in_order(times: Array, is_dated: bool) -> bool:
    known = times[~np.isnan(times)]
    signs = np.sign(np.diff(known))
    if len(np.unique(known)) < _LEAST_TIMES or 2 * len(known) <= len(times):
        return False
    is_dated |= any(low <= known.min() and known.max() <= high for low, high in _CALENDAR)
    # A plain count that starts again is a cycle, such as the month of the year.
    share = _IN_ORDER if is_dated else 1
    return bool(max((signs > 0).sum(), (signs < 0).sum()) >= share * abs(signs).sum())


def _times(
    table: Table, schema: Schema, roles: Roles, values: list[Matrix]
) -> tuple[str | None, Array | None]:
    """The column of --time, or else a date in whose order the table is, even one that is unused.

    `values` are those of the used columns.
    """
    source = table.source
    used = zip(schema.used, values, strict=True)
    parsed = {
        column.name: dense(each) for column, each in used if column.kind in ("number", "date")
    }

    def times_of(at: int) -> Array:
        name = source.names[at]
        return parsed[name] if name in parsed else numeric(table, at).array(table, at)

    if roles.time:
        at = source.position(roles.time)
        return source.names[at], times_of(at)
    if roles.no_time or schema.is_sparse:
        return None, None
    for column in schema.columns:
        at = source.position(column.name)
        is_dated = column.kind == "date" or is_date(cell_text(table.cells[at][0]))
        if is_dated or _TIME_NAME.search(column.name):
            with contextlib.suppress(ValueError):  # An unused column may hold anything.
                times = times_of(at)
                if _is_in_order(times, is_dated):
                    return column.name, times
    return None, None


def examples_of(
    table: Table, schema: Schema, roles: Roles, notes: list[str]
) -> tuple[Examples, dict[str, str | None]]:
    """The rows that have a target, and the columns that are their "group" and "time"."""
    source = table.source
    y = np.zeros(len(table.rows))
    if (position := schema.target_position) is not None:
        y, is_known = schema.targets(table, position)
        if not is_known.all():
            spellings = table.at(~is_known).texts(position)[1]
            spelled = f" ({listed(spellings)})" if any(spellings) else ""
            source.leave_out(f"for lack of a target{spelled}", *table.rows[~is_known])
            table, y = table.at(is_known), y[is_known]
    if len(y) < LEAST_ROWS:
        raise ValueError(
            f"{source.name} has {len(y)} usable rows. Tuning and scoring need {LEAST_ROWS}."
        )
    positions = schema.positions(table)
    values = [column.values(table, positions[column.name]) for column in schema.used]
    time, times = _times(table, schema, roles, values)
    group, groups = _groups(table, schema, roles, y, time)
    if times is not None:
        times = np.where(np.isnan(times), -np.inf, times)  # Undated rows are only trained on.
    if group and not roles.group:
        notes.append(f"{group!r} repeats, so its rows share a fold. --no-group overrides that.")
    if time and not roles.time:
        notes.append(
            f"The table is in the order of {time!r}, so it is tuned and scored forwards in time. "
            "--no-time overrides that."
        )
    copies = _copies(values, schema.is_sparse) if times is None else None
    if copies is not None:
        count = len(copies) - int(copies.max()) - 1
        notes.append(f"Rows that repeat another stay in the same fold as it: {count:,}.")
        groups = held_out_together(copies, groups, _LEAST_GROUPS)
    classes = y if schema.task == "classification" else np.zeros(len(y), np.int64)
    return Examples(values, y, classes, groups, times), {"group": group, "time": time}
