"""Deciding what to learn from a table: the task, the target and each column's part."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from kerneltrick._core.runtime.arrays import Array
from kerneltrick.tables._cases import names_cases
from kerneltrick.tables._columns import USED_KINDS, Column
from kerneltrick.tables._inference import categorical, inferred, numeric
from kerneltrick.tables._reading.source import MOST_LISTED_COLUMNS, Reading, listed
from kerneltrick.tables._reading.spelling import MISSING, category_key, is_number, is_numeric_gap
from kerneltrick.tables._reading.table import Table
from kerneltrick.tables._target import target_of

_COMPARED_COLUMNS = 20
"""The numeric columns that are enough to show whether some rows are one case's."""


@dataclass(frozen=True)
class Roles:
    """What a user has said about the columns, each by its name or its position from 1."""

    target: str | None = None
    task: str | None = None
    numeric: Sequence[str] = ()
    categorical: Sequence[str] = ()
    ignore: Sequence[str] = ()
    id: Sequence[str] = ()
    group: str | None = None
    time: str | None = None
    no_group: bool = False
    no_time: bool = False

    @property
    def names(self) -> list[str]:
        """Those that a header must have."""
        given = self.target, self.group, self.time, *self.numeric, *self.categorical, *self.ignore
        return [name for name in (*given, *self.id) if name and not name.isdecimal()]


@dataclass
class Schema:
    task: str
    """classification, regression or outliers."""
    columns: list[Column]
    """All but the target, in the table's order."""
    target: Column | None
    target_position: int | None
    has_header: bool
    reading: Reading | None = None
    """How the training table was read, if it was a file."""

    @property
    def used(self) -> list[Column]:
        return [column for column in self.columns if column.kind in USED_KINDS]

    @property
    def is_sparse(self) -> bool:
        return self.columns[0].kind == "sparse"

    def positions(self, table: Table) -> dict[str, int]:
        """Where another table has our columns: by name, or in order if either has no header."""
        source = table.source
        names = [column.name for column in self.columns]
        if self.is_sparse != (table.matrix is not None):
            kind = "LIBSVM text" if self.is_sparse else "a table with columns"
            raise ValueError(f"The model was fitted on {kind}, which {source.name} is not.")
        if self.is_sparse:
            return {"features": 0, "label": 0}
        everything = list(names)
        if self.target_position is not None:
            everything.insert(self.target_position, self.target.name if self.target else "")
        if not (self.has_header and source.reading.header):
            for order in everything, names:
                if len(order) == len(source.names):
                    return {name: position for position, name in enumerate(order)}
            either = f", or {len(everything)} with the target" if everything != names else ""
            raise ValueError(
                f"{source.name} has {len(source.names)} columns. As it or the training table has "
                f"no header, they go by position, and there must be {len(names)}{either}."
            )
        nearest = {name: source.find(name) for name in everything}
        found = {name: at for name, at in nearest.items() if at is not None}
        # A column whose name matches exactly cannot also stand for another spelling.
        exact = {at for name, at in found.items() if source.names[at] == name}
        found = {
            name: at for name, at in found.items() if source.names[at] == name or at not in exact
        }
        if missing := [column.name for column in self.used if column.name not in found]:
            raise ValueError(
                f"{source.name} lacks the columns {listed(missing)}, which the model needs. It "
                f"has {listed(source.names, MOST_LISTED_COLUMNS)}."
            )
        return found

    def targets(self, table: Table, position: int) -> tuple[Array, Array]:
        """Class codes or numbers, and which rows have one. An unknown label is an error."""
        assert self.target is not None
        values = self.target.array(table, position)
        if self.task == "regression":
            return values, ~np.isnan(values)
        codes, texts = table.texts(position)
        are_numbers = all(map(is_number, self.target.categories))

        def is_gap(text: str) -> bool:
            is_blank = is_numeric_gap(text) if are_numbers else not category_key(text)
            return is_blank or text.lower() in MISSING

        new = [k for k in np.unique(codes[values < 0]) if not is_gap(texts[k])]
        problem = (
            f"is a label that the model never saw. The new labels are "
            f"{listed([texts[k] for k in new])}, and it knows {listed(self.target.categories)}. "
            "If it means that there is none, name it in --gaps."
        )
        table.check(position, np.isin(codes, new), problem)
        return values, values >= 0


def _said_kinds(table: Table, roles: Roles, target: int | None) -> dict[int, str]:
    source = table.source
    kinds = {} if target is None else {target: "target"}
    said = {
        "number": roles.numeric,
        "category": roles.categorical,
        "ignored": roles.ignore,
        "identifier": roles.id,
        "group": [roles.group] if roles.group else [],
    }
    for kind, names in said.items():
        for at in map(source.position, names):
            if kinds.setdefault(at, kind) != kind and (at, kind) != (target, "category"):
                raise ValueError(
                    f"The column {source.names[at]!r} cannot be both {kinds[at]} and {kind}."
                )
    return kinds


def _find_cases(table: Table, schema: Schema, columns: dict[int, Column]) -> None:
    """Make identifiers of those of these columns, by position, that name cases."""
    assert schema.target_position is not None
    y, is_known = schema.targets(table, schema.target_position)
    y = y[is_known]
    are_classes = schema.task == "classification"
    columns = {at: c for at, c in columns.items() if c.kind in ("category", "number")}
    values = {at: column.array(table, at)[is_known] for at, column in columns.items()}
    numbers = [at for at, column in columns.items() if column.kind == "number"][:_COMPARED_COLUMNS]
    for at, column in columns.items():
        others = [values[other] for other in numbers if other != at]
        if names_cases(column, values[at], y, are_classes, others) and len(schema.used) > 1:
            column.kind = "identifier"
            column.categories = []


def schema_of(table: Table, roles: Roles) -> Schema:
    source = table.source
    is_sparse = table.matrix is not None
    if roles.task == "outliers" and roles.target:
        raise ValueError("Outliers are found without a --target. To leave it out, use --ignore.")
    if roles.task != "outliers" and not (roles.target or is_sparse):
        known = listed(source.names, MOST_LISTED_COLUMNS)
        raise ValueError(f"Name the column to predict with --target: {known}.")
    position = None if roles.task == "outliers" else source.position(roles.target or "label")
    kinds = _said_kinds(table, roles, position)

    def is_copy_of_target(at: int) -> bool:
        return position is not None and np.array_equal(table.cells[at], table.cells[position])

    def column(at: int) -> Column:
        match kinds.get(at):
            case None if is_copy_of_target(at):
                return Column(source.names[at], "copy")
            case None:
                return inferred(table, at)
            case "number":
                return numeric(table, at)
            case "category":
                return categorical(table, at)
        return Column(source.names[at], kinds[at])

    if is_sparse:
        others = {}
        columns = [Column("features", "sparse")]
    else:
        others = {at: column(at) for at in range(len(source.names)) if at != position}
        columns = list(others.values())
    # Row numbers belong to one file; the other options are in each column's own record.
    reading = replace(source.reading, skip_rows=(), sheet=None, decimal=None, dates=None)
    schema = Schema(
        "outliers",
        columns,
        target=None,
        target_position=position,
        has_header=bool(reading.header),
        reading=reading,
    )
    if position is not None:
        features = (c.array(table, at) for at, c in others.items() if c.kind in ("number", "date"))
        is_categorical = position in map(source.position, roles.categorical)
        schema.task, schema.target = target_of(
            table, position, roles.task, features, keeps_gap_words=is_categorical
        )
        if not roles.no_group:
            _find_cases(table, schema, {at: c for at, c in others.items() if at not in kinds})
    if not schema.used:
        reasons = ", ".join(f"{column.name!r} is {column.kind}" for column in columns[:8])
        raise ValueError(
            f"{source.name} has no column to learn from ({reasons or 'it has only the target'}). "
            "Use --numeric or --categorical to keep one, or check --separator."
        )
    return schema
