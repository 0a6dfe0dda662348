"""What the commands for tables share: their options, their model, and how they speak."""

import dataclasses
import json
import math
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

from tqdm import tqdm

from kerneltrick._core.runtime.arrays import Array
from kerneltrick._core.runtime.records import Record
from kerneltrick.io._model_file import load
from kerneltrick.tables._model import TableModel
from kerneltrick.tables._reading.files import STANDARD_INPUT, read_batches
from kerneltrick.tables._reading.source import Reading
from kerneltrick.tables._reading.table import Table
from kerneltrick.tables._threshold import positive_class, set_threshold
from kerneltrick.tables._unseen import Unseen

if TYPE_CHECKING:
    from _typeshed import DataclassInstance
    from distributed import Client

Options = TypeVar("Options", bound="DataclassInstance")


def given(kind: type[Options], options: Namespace, **more: object) -> Options:
    """A dataclass of the options that it has fields for, and of `more`."""
    names = {field.name for field in dataclasses.fields(kind)}
    said = {
        name: value for name, value in vars(options).items() if name in names and value is not None
    }
    return kind(**said, **more)


def table_name(options: Namespace) -> str:
    return STANDARD_INPUT if options.table == "-" else options.table


def running(options: Namespace) -> Record:
    return {"n_jobs": options.threads, "device": options.device}


@contextmanager
def cluster(options: Namespace) -> Iterator["Client | None"]:
    """A client of `--scheduler`, or None."""
    if options.scheduler is None:
        yield None
        return
    from kerneltrick._core.backends.dask.cluster import connected

    with connected(options.scheduler) as client:
        yield client


def table_model(options: Namespace) -> TableModel:
    model = load(options.model)
    if not isinstance(model, TableModel):
        model = TableModel.around(model)
    model.estimator.set_params(**running(options))
    positive = positive_class(model, options.positive)
    if options.threshold is not None:
        set_threshold(model, positive, options.threshold)
    return model


def _batches(options: Namespace, model: TableModel) -> Iterator[Table]:
    source = model.source(table_name(options), given(Reading, options))
    is_hidden = True if options.quiet else None  # None hides it where there is no terminal.
    with tqdm(unit=" rows", unit_scale=True, delay=2, leave=False, disable=is_hidden) as bar:
        for table in read_batches(source):
            if getattr(options, "target", None) and model.schema.target_position is None:
                # Training had no such column, so it must not count among the features.
                model.schema.target_position = source.position(options.target)
            yield table
            bar.update(len(table.rows))


def predictions(
    options: Namespace, model: TableModel, unseen: Unseen
) -> Iterator[tuple[Table, tuple[Array, Array]]]:
    """Each batch of the table, with the model's outputs for it."""
    batches = ((table, unseen.encoded(table)) for table in _batches(options, model))
    with cluster(options) as client:
        if client is None:
            yield from ((table, model.outputs(X)) for table, X in batches)
            return
        from kerneltrick.dask._prediction import streamed

        if options.device != "cpu":
            raise ValueError("Give --scheduler or --device, not both.")
        model.estimator.set_params(n_jobs=options.threads or 1)
        yield from streamed(client, TableModel.outputs, model, batches)


def tell(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def _finite(value: object) -> object:
    """The same data with None for each NaN and infinity, which JSON lacks."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def show(options: Namespace, lines: list[tuple[str, str]], facts: Record | None) -> None:
    """Print the lines; or with `--json` the facts, if there are any."""
    if not options.json:
        for name, text in lines:
            heading = f"{name}:"
            print(f"{heading:<25}{text}")
        sys.stdout.flush()
    elif facts is not None:
        print(json.dumps(_finite(facts), indent=2))
