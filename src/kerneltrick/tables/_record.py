"""A table's model as plain data."""

import dataclasses
from typing import Any

import numpy as np

from kerneltrick._core.formats.machines import checked_array, require
from kerneltrick.tables._columns import Column
from kerneltrick.tables._description import fit_lines, model_facts
from kerneltrick.tables._encoding import CODERS, OneHot, RangeScaled
from kerneltrick.tables._model import TableModel
from kerneltrick.tables._reading.source import Reading
from kerneltrick.tables._schema import Schema

ESTIMATORS = {"classification": "SVC", "regression": "SVR", "outliers": "OneClassSVM"}
_PLAIN = "target_scale", "class_factors", "first_index", "summary"


def table_record(model: TableModel) -> dict[str, Any]:
    return {
        **dataclasses.asdict(model.schema),
        "coders": [dataclasses.asdict(coder) for coder in model.coders],
        **{name: getattr(model, name) for name in _PLAIN},
    }


def _column(record: dict[str, Any]) -> Column:
    column = Column(**record)
    texts = [column.name, column.kind, column.unit, column.sign, *column.categories]
    require(all(isinstance(text, str) for text in texts), "columns")
    require(isinstance(column.typical, float | None), "columns")
    require(isinstance(column.first_year, int | None), "columns")
    return column


def table_from(record: dict[str, Any], estimator: Any) -> TableModel:
    target, position = record["target"] and _column(record["target"]), record["target_position"]
    columns = list(map(_column, record["columns"]))
    reading = Reading(**record.get("reading") or {})  # Format version 1 has none.
    texts = [reading.encoding or "", reading.separator or "", *reading.gaps]
    require(all(isinstance(text, str) for text in texts) and len(texts[1]) < 2, "reading")
    schema = Schema(record["task"], columns, target, position, bool(record["has_header"]), reading)
    require(type(estimator).__name__ == ESTIMATORS[schema.task], "task")
    require(schema.task == "outliers" or (target and 0 <= position <= len(columns)), "target")
    coders = []
    for column, fields in zip(schema.used, record["coders"], strict=True):
        coders.append(coder := CODERS[column.kind](**fields))
        if isinstance(coder, OneHot):
            checked_array(fields, "kept", np.int64)
        elif isinstance(coder, RangeScaled):
            checked_array(fields, "ranges", float, len(checked_array(fields, "indices", np.int64)))
        else:
            require(np.isfinite([coder.fill, coder.centre]).all() and coder.scale > 0, "coders")
    require(sum(coder.width for coder in coders) == estimator.n_features_in_, "coders")
    model = TableModel(schema, coders, estimator, **{name: record[name] for name in _PLAIN})
    require(np.isfinite(model.target_scale).sum() == 2 and model.first_index in (0, 1), "scales")
    if schema.task == "classification":
        count = len(checked_array(record, "class_factors", float, len(model.labels)))
        require(np.isin(estimator.classes_, np.arange(count)).all(), "classes")
    fit_lines(model_facts(model))  # This fails on a summary that lacks a part.
    return model
