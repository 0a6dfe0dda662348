"""Migrating the pickles of 0.1.0, which named its private modules and classes.

They are loaded against temporary stand-ins for those modules. Each model's attributes are then
turned into a record of format version 1, and read as a model file's would be.
"""

import io
import pickle
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType, NotImplementedType
from typing import Self

import joblib

from kerneltrick._core.formats.container import MAGIC
from kerneltrick._core.runtime.files import File, reading, replacing
from kerneltrick._core.runtime.records import Record
from kerneltrick.svm._model import Model, restore, unfitted_vars
from kerneltrick.tables._model import TableModel, table_from

_PUBLIC_HOMES = {
    "estimators.classifiers": "kerneltrick",
    "estimators.regressors": "kerneltrick",
    "estimators.outliers": "kerneltrick",
    "estimators.diagnosis": "kerneltrick",
    "tuning.searches": "kerneltrick",
    "kernels.base": "kerneltrick.kernels",
    "kernels.algebra": "kerneltrick.kernels",
    "kernels.counts": "kerneltrick.kernels",
    "kernels.radial": "kerneltrick.kernels",
    "kernels.standard": "kerneltrick.kernels",
    "tables.model": "kerneltrick.tables",
    "dask.estimators": "kerneltrick.dask",
}
"""For each old module of public classes, where those are now."""
_PRIVATE_MODULES = (
    "gram.base",
    "model.expansions",
    "model.machine",
    "model.probability",
    "solver.problem",
    "training.formulations",
    "training.trainer",
    "training.warm_start",
    "tables.columns",
    "tables.encoding",
    "tables.schema",
)
_NAMED_TUPLES = "Terms", "Tolerance"
_PRIVATE_ATTRIBUTES = "_fitted_machine", "_fit", "_sparse_type", "_squared_norm"
_standing_in = threading.Lock()


class _Fields:
    """Stands in for a private class, and keeps an instance's attributes."""


class _Items(tuple[object, ...]):
    """Stands in for a private named tuple."""

    def __new__(cls, *items: object) -> Self:
        return super().__new__(cls, items)


class _OldModule(ModuleType):
    def __getattr__(self, name: str) -> type:
        if name.startswith("__"):
            raise AttributeError(name)
        home = _PUBLIC_HOMES.get(self.__name__.removeprefix("kerneltrick."))
        if home is not None:
            return getattr(import_module(home), name)
        return _Items if name in _NAMED_TUPLES else _Fields


@contextmanager
def _old_modules() -> Iterator[None]:
    """joblib takes no unpickler of ours, and so finds classes only by importing their modules."""
    names = [f"kerneltrick.{name}" for name in (*_PUBLIC_HOMES, *_PRIVATE_MODULES)]
    with _standing_in:
        sys.modules.update({name: _OldModule(name) for name in names})
        try:
            yield
        finally:
            for name in names:
                del sys.modules[name]


def _estimator_record(old: Record) -> Record:
    machine = dict(vars(old["_fitted_machine"]))
    machine["offsets"], machine["positions"], machine["coef"] = machine["terms"]
    if machine["calibration"] is not None:
        machine["calibration"] = vars(machine["calibration"])
    return {
        "attributes": old,
        "report": vars(old["solve_report_"]) if "solve_report_" in old else None,
        "squared_norm": old.get("_squared_norm"),
        "sparse_type": old["_sparse_type"].__name__,
        "machine": machine,
        "warm_start": vars(old["_fit"].memory) if "_fit" in old else None,
    }


def _public_fields(instance: _Fields) -> Record:
    """Without what it had worked out from them, and kept."""
    return {name: value for name, value in vars(instance).items() if not name.startswith("_")}


def _table_record(old: Record) -> Record:
    schema = vars(old["schema"])
    return {
        **old,
        **schema,
        "columns": [_public_fields(column) for column in schema["columns"]],
        "target": None if schema["target"] is None else _public_fields(schema["target"]),
        "coders": [_public_fields(coder) for coder in old["coders"]],
    }


def _upgrade(model: object) -> None:
    """In place, if it is a fitted model of 0.1.0."""
    if isinstance(model, Model) and "_fitted_machine" in vars(model):
        record = _estimator_record(model.__dict__)
        rest = unfitted_vars(model).items()
        model.__dict__ = {name: value for name, value in rest if name not in _PRIVATE_ATTRIBUTES}
        restore(model, record)
    elif isinstance(model, TableModel) and isinstance(vars(model)["schema"], _Fields):
        vars(model).update(vars(table_from(_table_record(vars(model)), model.estimator)))


class _UpgradingPickler(pickle.Pickler):
    """Pickling visits every object, however deep in a pipeline it is."""

    def reducer_override(self, value: object) -> NotImplementedType:
        _upgrade(value)
        return NotImplemented


def _objects_in(file: "io.BufferedReader[io.BytesIO]") -> list[object]:
    """All that were dumped there, one after another."""
    objects = [joblib.load(file)]
    while file.peek(1):
        objects.append(joblib.load(file))
    return objects


def upgrade_pickle(old: File, new: File) -> None:
    """Rewrite a pickle or joblib file of kerneltrick 0.1.0, for this and later releases to open.

    It takes any object that holds kerneltrick's models, such as a pipeline or a dict of them. Each
    keeps its parameters, attributes and predictions. As with any pickle, code in the file is run,
    so upgrade only files that you trust. Your own kernels and classes must be importable.

    Parameters
    ----------
    old : str, path or binary stream
        What `pickle.dump` or `joblib.dump` wrote, compressed or not.
    new : str, path or binary stream
        It gets an uncompressed pickle, which both `pickle.load` and `joblib.load` read. It may be
        the same path as `old`, which is then replaced only once the new file is whole.

    Raises
    ------
    ValueError
        If `old` is not a whole pickle, or names something that cannot be imported.

    See Also
    --------
    kerneltrick.load : Model files of every version need no upgrade.
    """
    with reading(old) as file:
        content = io.BufferedReader(io.BytesIO(file.read()))
    if content.peek(len(MAGIC)).startswith(MAGIC):
        raise ValueError(f"{old} is a model file, which needs no upgrade. Use kerneltrick.load.")
    try:
        with _old_modules():
            objects = _objects_in(content)
    except (ImportError, AttributeError) as error:
        raise ValueError(
            f"{old} needs code that cannot be found: {error}. Install or define it, as you would "
            "to load the pickle."
        ) from error
    except Exception as error:  # Damaged bytes can make an unpickler raise anything.
        raise ValueError(f"{old} is not a whole pickle or joblib file ({error!r}).") from error
    with replacing(new) as file:
        for each in objects:
            _UpgradingPickler(file).dump(each)
