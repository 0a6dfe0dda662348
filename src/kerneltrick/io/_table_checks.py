"""Checking the record of a table's model that comes from a file."""

import numpy as np

from kerneltrick._core.formats.machines import checked_array, require
from kerneltrick._core.runtime.records import Record
from kerneltrick.svm._model import Model
from kerneltrick.tables._columns import Column
from kerneltrick.tables._description import fit_lines, model_facts
from kerneltrick.tables._encoding import Coder, OneHot, RangeScaled
from kerneltrick.tables._model import TableModel, table_from
from kerneltrick.tables._schema import Schema

_ESTIMATOR_OF_TASK = {"classification": "SVC", "regression": "SVR", "outliers": "OneClassSVM"}


def _check_column(column: Column) -> None:
    texts = [column.name, column.kind, column.unit, column.sign, *column.categories]
    require(all(isinstance(text, str) for text in texts), "columns")
    require(isinstance(column.typical, float | None), "columns")
    require(isinstance(column.first_year, int | None), "columns")


def _check_schema(schema: Schema) -> None:
    for column in schema.columns:
        _check_column(column)
    if schema.target is not None:
        _check_column(schema.target)
    reading, position = schema.reading, schema.target_position
    assert reading is not None
    separator = reading.separator or ""
    texts = [reading.encoding or "", separator, *reading.gaps]
    require(all(isinstance(text, str) for text in texts) and len(separator) <= 1, "reading")
    if schema.task != "outliers":
        is_placed = position is not None and 0 <= position <= len(schema.columns)
        require(schema.target is not None and is_placed, "target")


def _check_coder(coder: Coder) -> None:
    fields = vars(coder)
    if isinstance(coder, OneHot):
        checked_array(fields, "kept", np.int64)
    elif isinstance(coder, RangeScaled):
        checked_array(fields, "ranges", float, len(checked_array(fields, "indices", np.int64)))
    else:
        require(np.isfinite([coder.fill, coder.centre]).all() and coder.scale > 0, "coders")


def checked_table(record: Record, estimator: Model) -> TableModel:
    model = table_from(record, estimator)
    _check_schema(model.schema)
    require(type(estimator).__name__ == _ESTIMATOR_OF_TASK[model.schema.task], "task")
    for coder in model.coders:
        _check_coder(coder)
    require(sum(coder.width for coder in model.coders) == estimator.n_features_in_, "coders")
    require(np.isfinite(model.target_scale).sum() == 2 and model.first_index in (0, 1), "scales")
    if model.schema.task == "classification":
        count = len(checked_array(record, "class_factors", float, len(model.labels)))
        require(np.isin(estimator.classes_, np.arange(count)).all(), "classes")
    fit_lines(model_facts(model))  # This fails on a summary that lacks a part.
    return model
