"""Deciding what to learn from a table: the task, the target and each column's part."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kerneltrick.runtime.arrays import Array
from kerneltrick.tables.columns import (
    USED_KINDS,
    Column,
    categorical,
    inferred,
    numeric,
    sorted_as_labels,
)
from kerneltrick.tables.spelling import NUMERIC_GAPS, category_key
from kerneltrick.tables.table import Table, listed

MAX_CLASSES = 1000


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


@dataclass
class Schema:
    task: str
    """classification, regression or outliers."""
    columns: list[Column]
    """All but the target, in the table's order."""
    target: Column | None
    target_position: int | None
    has_header: bool

    @property
    def used(self) -> list[Column]:
        return [column for column in self.columns if column.kind in USED_KINDS]

    @property
    def is_sparse(self) -> bool:
        return self.columns[0].kind == "sparse"

    def positions(self, table: Table) -> dict[str, int]:
        """Where another table has our columns: by name, or in order if either has no header."""
        source, names = table.source, [column.name for column in self.columns]
        if self.is_sparse != (table.matrix is not None):
            kind = "LIBSVM text" if self.is_sparse else "a table with columns"
            raise ValueError(f"The model was fitted on {kind}, which {source.name} is not.")
        if self.is_sparse:
            return {"features": 0, "label": 0}
        everything = list(names)
        if self.target and self.target_position is not None:
            everything.insert(self.target_position, self.target.name)
        if not (self.has_header and source.has_header):
            for order in everything, names:
                if len(order) == len(source.names):
                    return {name: position for position, name in enumerate(order)}
            raise ValueError(
                f"{source.name} has {len(source.names)} columns. As it or the training table has "
                f"no header, they go by position, and there must be {len(everything)}, or "
                f"{len(names)} without the target."
            )
        found = {name: at for name in everything if (at := source.find(name)) is not None}
        exact = {at for name, at in found.items() if source.names[at] == name}
        found = {
            name: at for name, at in found.items() if source.names[at] == name or at not in exact
        }
        if missing := [column.name for column in self.used if column.name not in found]:
            raise ValueError(
                f"{source.name} lacks the columns {listed(missing)}, which the model needs. It "
                f"has {listed(source.names, 20)}."
            )
        return found

    def targets(self, table: Table, position: int) -> tuple[Array, Array]:
        """Class codes or numbers, and which rows have one. An unknown label is an error."""
        assert self.target is not None
        values = self.target.values(table, position)
        if self.task == "regression":
            return values, ~np.isnan(values)
        codes, texts = table.texts(position)
        unknown = np.unique(codes[values < 0])
        is_numeric = all(
            category_key(text)[-1].isdigit() or category_key(text)[-1] == "."
            for text in self.target.categories
        )
        gaps = NUMERIC_GAPS if is_numeric else {""}
        if new := [k for k in unknown if category_key(texts[k]) not in gaps]:
            problem = (
                f"is a label that the model never saw. The new labels are "
                f"{listed([texts[k] for k in new])}, and it knows {listed(self.target.categories)}."
            )
            raise table.fault(int(np.isin(codes, new).argmax()), position, problem)
        return values, values >= 0


def _are_classes(values: Array) -> bool:
    """Whether numbers name classes: a few whole ones, or an evenly used count from 0 or 1."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if len(distinct) <= 2:
        return True
    if (distinct != np.rint(distinct)).any() or counts.mean() < 3:
        return False
    is_count = distinct[0] in (0, 1) and np.ptp(distinct) + 1 == len(distinct) <= 200
    return len(distinct) <= 12 or (is_count and counts.min() >= max(10, counts.mean() / 3))


def _target(table: Table, position: int, task: str | None) -> tuple[str, Column]:
    name = table.source.names[position]
    column = None if task == "classification" else numeric(table, position, task == "regression")
    if column and column.kind == "date":
        raise ValueError(f"The target {name!r} holds dates. Give it as a number, such as days.")
    if column and (task or not _are_classes(column.values(table, position))):
        return "regression", column
    column = sorted_as_labels(categorical(table, position))
    if not 2 <= (count := len(column.categories)) <= min(MAX_CLASSES, max(2, len(table.rows) // 2)):
        raise ValueError(
            f"The target {name!r} of {table.source.name} has {count:,} different values in "
            f"{len(table.rows):,} rows ({listed(column.categories, 3)}). Classes must number "
            f"at least 2, and at most {MAX_CLASSES:,} or half the rows."
        )
    spellings = set(table.texts(position)[1]) - set(column.categories)
    if merged := sorted(text for text in spellings if category_key(text) not in NUMERIC_GAPS):
        table.source.remarks.append(f"Read as other spellings of a class: {listed(merged)}.")
    return "classification", column


def schema_of(table: Table, roles: Roles) -> Schema:
    source, is_sparse = table.source, table.matrix is not None
    if roles.task == "outliers" and roles.target:
        raise ValueError("Outliers are found without a --target. To leave it out, use --ignore.")
    if roles.task != "outliers" and not (roles.target or is_sparse):
        raise ValueError(f"Name the column to predict with --target: {listed(source.names, 20)}.")
    position = None if roles.task == "outliers" else source.position(roles.target or "label")
    task, target = ("outliers", None) if position is None else _target(table, position, roles.task)
    said = {
        "number": roles.numeric,
        "category": roles.categorical,
        "ignored": roles.ignore,
        "identifier": roles.id,
        "group": [roles.group] if roles.group else [],
    }
    kinds = {position: "target"}
    for kind, names in said.items():
        for at in map(source.position, names):
            if kinds.setdefault(at, kind) != kind:
                raise ValueError(
                    f"The column {source.names[at]!r} cannot be both {kinds[at]} and {kind}."
                )

    def column(at: int) -> Column:
        match kinds.get(at):
            case None if position is not None and np.array_equal(
                table.cells[at], table.cells[position]
            ):
                return Column(source.names[at], "copy")
            case None:
                return inferred(table, at)
            case "number":
                return numeric(table, at, is_certain=True) or Column(source.names[at], "number")
            case "category":
                return categorical(table, at)
        return Column(source.names[at], kinds[at])

    others = [at for at in range(len(source.names)) if at != position]
    columns = [Column("features", "sparse")] if is_sparse else list(map(column, others))
    schema = Schema(task, columns, target, position, source.has_header)
    if not schema.used:
        reasons = ", ".join(f"{column.name!r} is {column.kind}" for column in columns[:8])
        raise ValueError(
            f"{source.name} has no column to learn from ({reasons or 'it has only the target'}). "
            "Use --numeric or --categorical to keep one, or check --separator."
        )
    return schema
