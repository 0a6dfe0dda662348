"""Accounting for what was left out of a table, or read as something else."""

from kerneltrick.tables._columns import Column
from kerneltrick.tables._encoding import MOST_CATEGORIES
from kerneltrick.tables._reading.source import Source, listed
from kerneltrick.tables._reading.table import Table
from kerneltrick.tables._schema import Schema

_MOST_SPELLINGS = 4


def row_notes(source: Source) -> list[str]:
    return [
        f"Left out {reason}: {'rows' if len(rows) > 1 else 'row'} {listed(rows)}."
        for reason, rows in source.left_out.items()
    ]


def _category_notes(table: Table, column: Column) -> list[str]:
    _, texts = table.texts(table.source.position(column.name))
    merged = []
    for text, code in dict(zip(texts, column.codes(texts), strict=True)).items():
        if code >= 0 and column.categories[code] not in (text, ""):
            merged.append(f"{text[:40]!r} as {column.categories[code][:40]!r}")
    if not merged:
        return []
    more = " and others" if len(merged) > _MOST_SPELLINGS else ""
    return [f"Read in {column.name!r}: {', '.join(merged[:_MOST_SPELLINGS])}{more}."]


def _with_target(schema: Schema, columns: list[Column]) -> list[Column]:
    return columns if schema.target is None else [schema.target, *columns]


def _encoding_notes(table: Table, schema: Schema) -> list[str]:
    """Code pages are hard to tell apart, so show a word by which a reader can."""
    encoding = table.source.reading.encoding
    if not encoding or encoding.startswith("utf"):
        return []
    columns = _with_target(schema, schema.columns)
    words = [word for c in columns for word in (c.name, *c.categories) if not word.isascii()]
    note = (
        f"As {encoding}, the text reads {listed(words, most=3)}. If that is wrong, give --encoding."
    )
    return [note] if words else []


def training_notes(table: Table, schema: Schema, is_encoding_guessed: bool) -> list[str]:
    notes = _encoding_notes(table, schema) if is_encoding_guessed else []
    if not schema.has_header:
        notes.append("No header was found, so columns go by position. --header overrides that.")
    for column in _with_target(schema, schema.used):
        if column.kind == "category":
            notes += _category_notes(table, column)
        if len(column.categories) > MOST_CATEGORIES and column is not schema.target:
            notes.append(
                f"Of the {len(column.categories):,} categories in {column.name!r}, the "
                f"{MOST_CATEGORIES} commonest are told apart."
            )
    return notes


def prediction_notes(source: Source, schema: Schema) -> list[str]:
    notes = row_notes(source)
    if schema.has_header and not source.reading.header:
        notes.append("No header was found, so columns go by their position in training.")
    if "--sheet" in source.form:
        notes.append(f"Read {source.form}.")
    return notes
