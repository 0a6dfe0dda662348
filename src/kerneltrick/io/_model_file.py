"""Saving and loading fitted models, as data alone."""

from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.utils.validation import check_is_fitted

import kerneltrick
from kerneltrick._core.formats.container import (
    NotData,
    decoded,
    encoded,
    read_parts,
    write_container,
)
from kerneltrick._core.formats.machines import check_machine_record, checked_array, require
from kerneltrick._core.runtime.files import File
from kerneltrick._core.runtime.records import Record
from kerneltrick.svm._base import BaseSVM
from kerneltrick.svm._model import Model, fitted_record, restore
from kerneltrick.svm._registry import as_plain, class_named, is_registered

if TYPE_CHECKING:
    from kerneltrick.tables import TableModel

Loaded: TypeAlias = Any
"""A model whose class, and so whose methods, only the file knows."""

_ONLY_FOR_FITTING = "cv", "scoring", "random_state"
_FAULTS = ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError


def _parameters(model: Model) -> Record:
    parameters = model.get_params(deep=False)
    del parameters["device"], parameters["checkpoint"]  # These belong to one machine.
    for name in parameters.keys() & _ONLY_FOR_FITTING:
        try:
            encoded(parameters[name], [])
        except NotData:  # Fitting again then names this text in its error.
            parameters[name] = f"not saved: {type(parameters[name]).__name__}"
    return parameters


def _record(model: "Model | TableModel") -> Record:
    if not is_registered(model):
        from kerneltrick.tables._model import TableModel, table_record  # These need pandas.

        if type(model) is not TableModel:
            raise NotData(f"A {type(model).__module__}.{type(model).__name__}")
        return {**_record(model.estimator), "table": table_record(model)}
    assert isinstance(model, Model)
    check_is_fitted(model)
    plain = as_plain(model)
    record = fitted_record(plain)
    record.pop("warm_start", None)  # It matters only for fitting again.
    if "best" in record:
        record["best"] = _record(model.best_estimator_)
    return {"estimator": type(plain).__name__, "parameters": _parameters(plain), **record}


def _check_estimator_record(model: BaseSVM, record: Record) -> None:
    attributes, classes = record["attributes"], 1
    if is_classifier(model):
        labels = attributes["classes_"]
        classes = len(labels)
        require(classes > 1 and labels.ndim == 1 and (labels[1:] > labels[:-1]).all(), "classes_")
        checked_array(attributes, "class_weight_", float, classes)
    width = attributes.get("n_features_in_")
    require(width is None or (type(width) is int and width > 0), "n_features_in_")
    if "feature_names_in_" in attributes:
        require(attributes["feature_names_in_"].shape == (width,), "feature_names_in_")
    check_machine_record(record["machine"], classes, width)
    functions = len(record["machine"]["intercept"])
    require(classes > 1 or is_regressor(model) or functions == 1, "intercept")
    if "pair_nu_" in attributes:  # Without it, every pair has the parameter `nu`.
        checked_array(attributes, "pair_nu_", float, functions)
    require("warm_start" not in record, "warm_start")
    require((record["report"] is None) == (record["squared_norm"] is None), "squared_norm")


def _restored(record: Record) -> Model:
    kind = class_named(record["estimator"])
    if kind is None:
        raise ValueError("it has invalid estimator")
    model = kind(**record["parameters"])
    require(isinstance(model.n_jobs, int | None), "n_jobs")
    require(model.device == "cpu" and model.checkpoint is None, "parameters")
    if isinstance(model, BaseSVM):
        _check_estimator_record(model, record)
    else:
        best = record["best"] = _restored(record["best"])
        is_same_task = is_classifier(best) if is_classifier(model) else is_regressor(best)
        require(isinstance(best, BaseSVM) and is_same_task, "estimator")
    restore(model, record)
    return model


def save(model: "Model | TableModel", path: File) -> None:
    """Write a fitted model to one data-only file, which replaces `path` only once it is whole.

    Parameters
    ----------
    model : estimator
        Any of this package's estimators or searches, with a built-in or composed kernel.
    path : str, path or binary stream
        By convention it ends in `.ktm`.

    Raises
    ------
    ValueError
        If the model holds code, such as a kernel of your own. Use pickle or joblib for those.

    See Also
    --------
    load : Read the file back.
    """
    try:
        write_container({"saved_by": kerneltrick.__version__, **_record(model)}, path)
    except NotData as error:
        raise ValueError(
            f"{error} is code, and a model file holds only kerneltrick's own models, as data. "
            "Use pickle or joblib.dump, and load such a file only from a source that you trust."
        ) from None


def load(path: File) -> Loaded:
    """Read a model that `save` or `kerneltrick fit` wrote. No code in the file is run.

    Parameters
    ----------
    path : str, path or binary stream
        A file of this or any earlier format version.

    Returns
    -------
    estimator, search or TableModel
        Of the class that was saved, ready to predict on the CPU.

    Raises
    ------
    ValueError
        If the file is truncated, altered, too large, or of a newer format.

    Examples
    --------
    >>> from io import BytesIO
    >>> from kerneltrick import SVC, load, save
    >>> file = BytesIO()
    >>> save(SVC().fit([[0], [1]], ["no", "yes"]), file)
    >>> load(BytesIO(file.getvalue())).predict([[0.9]])
    array(['yes'], dtype='<U3')
    """
    header, arrays = read_parts(path)
    try:
        with np.errstate(all="ignore"):
            record = decoded(header, arrays)
            model = _restored(record)
            if "table" not in record:
                return model
            from kerneltrick.io._table_checks import checked_table  # Only tables need pandas.

            return checked_table(record["table"], model)
    except _FAULTS as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise ValueError(f"{path} is not a valid kerneltrick model: {cause}.") from error
