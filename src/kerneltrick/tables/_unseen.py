"""Counting the categories in new tables that training did not have."""

import difflib

import numpy as np

from kerneltrick._core.runtime.arrays import Array, Matrix
from kerneltrick.kernels._metrics import dense
from kerneltrick.tables._columns import Column
from kerneltrick.tables._encoding import encoded
from kerneltrick.tables._model import TableModel
from kerneltrick.tables._reading.spelling import cell_text
from kerneltrick.tables._reading.table import Table


class Unseen:
    def __init__(self, model: TableModel) -> None:
        self._model = model
        self.counts: dict[str, int] = {}
        """Rows, by column."""
        self._examples: dict[str, str] = {}

    def encoded(self, table: Table) -> Matrix:
        """The table as the model's estimator takes it, counting on the way."""
        model = self._model
        positions = model.schema.positions(table)
        values = model.values(table)
        for column, codes in zip(model.schema.used, values, strict=True):
            if column.kind == "category":
                rows = np.flatnonzero(dense(codes) < 0)
                if len(rows):
                    self._count(column, table, positions[column.name], rows)
        return encoded(model.coders, values)

    def _count(self, column: Column, table: Table, position: int, rows: Array) -> None:
        """Add these rows, and keep the column's first one as an example."""
        self.counts[column.name] = self.counts.get(column.name, 0) + len(rows)
        if column.name not in self._examples:
            text = cell_text(table.cells[position][rows[0]])
            alike = difflib.get_close_matches(text[:100], column.categories, n=1)
            known = f" (training had {alike[0][:40]!r})" if alike else ""
            self._examples[column.name] = f"{text[:40]!r} in row {table.rows[rows[0]]}{known}"

    def notes(self) -> list[str]:
        return [
            f"Unseen categories in the column {name!r}: {count:,}, such as {self._examples[name]}. "
            "They count as none of the known ones."
            for name, count in self.counts.items()
        ]
