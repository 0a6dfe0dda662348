"""Migrating the pickles of 0.1.0, which named its private modules and classes.

They are loaded against temporary stand-ins for those modules. Each model's private attributes are
then turned into a record of format version 1, and read as a model file's would be.
"""

import bz2
import gc
import gzip
import io
import lzma
import pickle
import sys
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType
from typing import NamedTuple, NoReturn, Self

import joblib

from kerneltrick._core.formats.container import MAGIC
from kerneltrick._core.runtime.files import File, reading, replacing
from kerneltrick._core.runtime.records import Record
from kerneltrick.svm._base import BaseSVM, adopt
from kerneltrick.svm._state import FittedState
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
_standing_in = threading.Lock()


class _Fields:
    """Stands in for a private class, and keeps an instance's attributes."""

    def __reduce__(self) -> NoReturn:
        raise TypeError("a part of a model is kept outside it")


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


def _upgrade_estimator(model: BaseSVM) -> None:
    old = model.__dict__
    machine = dict(vars(old.pop("_fitted_machine")))
    machine["offsets"], machine["positions"], machine["coef"] = machine["terms"]
    if machine["calibration"] is not None:
        machine["calibration"] = vars(machine["calibration"])
    record = {
        "squared_norm": old.pop("_squared_norm", None),
        "sparse_type": old.pop("_sparse_type").__name__,
        "machine": machine,
        "warm_start": vars(old.pop("_fit").memory) if "_fit" in old else None,
    }
    old.pop("support_vectors_", None)  # It was read-only, and is now a copy made on demand.
    attributes = {name: value for name, value in old.items() if name.endswith("_")}
    adopt(model, FittedState.from_record(record), attributes)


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


def _upgrade_loaded_models() -> None:
    """In place. The garbage collector knows them all, however an object holds or pickles them."""
    for each in gc.get_objects():
        if issubclass(type(each), BaseSVM) and "_fitted_machine" in vars(each):
            _upgrade_estimator(each)
        elif issubclass(type(each), TableModel) and isinstance(vars(each).get("schema"), _Fields):
            vars(each).update(vars(table_from(_table_record(vars(each)), each.estimator)))


def _inflated(content: bytes) -> bytes:
    """`zlib.decompress` would ignore all but the first of several streams."""
    pieces = []
    while content:
        inflater = zlib.decompressobj()
        pieces.append(inflater.decompress(content))
        content = inflater.unused_data
    return b"".join(pieces)


class _Compression(NamedTuple):
    decompress: Callable[[bytes], bytes] = bytes
    compress: Callable[[bytes], bytes] = bytes


_COMPRESSIONS = {
    b"\x1f\x8b": _Compression(gzip.decompress, gzip.compress),
    b"BZh": _Compression(bz2.decompress, bz2.compress),
    b"\xfd7zXZ": _Compression(lzma.decompress, lzma.compress),
    b"\x5d\x00": _Compression(lzma.decompress, lzma.compress),
    b"\x78": _Compression(_inflated, zlib.compress),
}
"""By a file's first bytes. joblib could undo these, but would lose all objects after the first."""


def _objects_in(content: bytes) -> list[object]:
    """All that were dumped there, one after another."""
    file = io.BufferedReader(io.BytesIO(content))  # joblib rewinds a file that cannot `peek`.
    objects = [joblib.load(file)]
    while file.peek(1):
        objects.append(joblib.load(file))
    return objects


def _cause(error: Exception) -> str:
    """Of a failure to load."""
    if isinstance(error, ModuleNotFoundError) and str(error.name).startswith("kerneltrick."):
        return f"holds something from {error.name}; only models and kernels can be upgraded"
    if isinstance(error, ImportError) or type(error) is AttributeError:
        return f"needs code that cannot be found ({error}). Install or define it first"
    return f"is not a whole pickle or joblib file, or its own code failed: {error!r}"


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
        It gets a pickle with the same compression, which loads in the same way. It may be the same
        path as `old`, which is then replaced only once the new file is whole.

    Raises
    ------
    ValueError
        If `old` is not a whole pickle, or names something that cannot be imported.

    See Also
    --------
    kerneltrick.load : Model files of every version need no upgrade.
    """
    with reading(old) as file:
        content = file.read()
    if content.startswith(MAGIC):
        raise ValueError(f"{old} is a model file, which needs no upgrade. Use kerneltrick.load.")
    matches = (kind for prefix, kind in _COMPRESSIONS.items() if content.startswith(prefix))
    compression = next(matches, _Compression())
    try:
        with _old_modules():
            objects = _objects_in(compression.decompress(content))
            _upgrade_loaded_models()
    except Exception as error:  # Damaged bytes can make an unpickler raise anything.
        raise ValueError(f"{old} {_cause(error)}.") from error
    try:
        upgraded = b"".join(map(pickle.dumps, objects))
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise ValueError(f"{old} holds something that cannot be pickled again: {error}.") from error
    with replacing(new) as file:
        file.write(compression.compress(upgraded))
