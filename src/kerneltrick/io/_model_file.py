"""Saving and loading fitted models, as data alone."""

import dataclasses
from typing import Any

import numpy as np
from scipy import sparse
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
from kerneltrick._core.formats.machines import checked_array, machine_from, machine_record, require
from kerneltrick._core.runtime.files import File
from kerneltrick.svm._diagnosis import SolveReport

_ESTIMATORS = "SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"
_SEARCHES = "SVCCV", "SVRCV"
_ESTIMATOR_ATTRIBUTES = (
    "classes_",
    "class_weight_",
    "n_features_in_",
    "feature_names_in_",
    "shape_fit_",
    "n_iter_",
    "fit_status_",
    "pair_nu_",
)
_SEARCH_ATTRIBUTES = "cv_results_", "best_index_", "best_params_", "best_score_", "C_"
_ONLY_FOR_FITTING = "cv", "scoring", "random_state"
_FAULTS = ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError


def _parameters(model: Any, kind: Any) -> dict[str, Any]:
    parameters = {name: getattr(model, name) for name in kind._get_param_names()}
    del parameters["device"], parameters["checkpoint"]  # These belong to one machine.
    for name in parameters.keys() & _ONLY_FOR_FITTING:
        try:
            encoded(parameters[name], [])
        except NotData:  # Fitting again then names this text in its error.
            parameters[name] = f"not saved: {type(parameters[name]).__name__}"
    return parameters


def _record(model: Any) -> dict[str, Any]:
    name = type(model).__name__
    if type(model).__module__ == "kerneltrick.tables._model":
        from kerneltrick.tables._record import table_record

        return _record(model.estimator) | {"table": table_record(model)}
    if name not in _ESTIMATORS + _SEARCHES or not type(model).__module__.startswith("kerneltrick."):
        raise NotData(f"A {type(model).__module__}.{name}")
    check_is_fitted(model)
    own = vars(model)
    record = {"estimator": name, "parameters": _parameters(model, getattr(kerneltrick, name))}
    if name in _SEARCHES:
        attributes = {key: own[key] for key in _SEARCH_ATTRIBUTES}
        return record | {"attributes": attributes, "best": _record(model.best_estimator_)}
    return record | {
        "attributes": {key: own[key] for key in _ESTIMATOR_ATTRIBUTES if key in own},
        "report": own.get("solve_report_") and dataclasses.asdict(model.solve_report_),
        "squared_norm": own.get("_squared_norm"),
        "sparse_type": model._sparse_type.__name__,
        "machine": machine_record(model._fitted_machine),
    }


def _restore_estimator(model: Any, record: dict[str, Any]) -> None:
    attributes, classes = record["attributes"], 1
    vars(model).update({key: attributes[key] for key in _ESTIMATOR_ATTRIBUTES if key in attributes})
    if is_classifier(model):
        classes = len(labels := attributes["classes_"])
        require(classes > 1 and labels.ndim == 1 and (labels[1:] > labels[:-1]).all(), "classes_")
        checked_array(attributes, "class_weight_", float, classes)
    width = attributes.get("n_features_in_")
    require(width is None or (type(width) is int and width > 0), "n_features_in_")
    if "feature_names_in_" in attributes:
        require(attributes["feature_names_in_"].shape == (width,), "feature_names_in_")
    machine = machine_from(record["machine"], classes, width)
    require(classes > 1 or is_regressor(model) or machine.terms.sums == 1, "intercept")
    kinds = {"csr_array": sparse.csr_array, "csr_matrix": sparse.csr_matrix}
    model._sparse_type = kinds[record["sparse_type"]]
    model._adopt_machine(machine)
    if "pair_nu_" in attributes:  # Without it, every pair has the parameter `nu`.
        model.pair_nu_ = checked_array(attributes, "pair_nu_", float, len(machine.intercept))
    if record["report"] is not None:
        model.solve_report_ = SolveReport(**record["report"])
        model._squared_norm = float(record["squared_norm"])


def _restored(record: dict[str, Any], kinds: tuple[str, ...]) -> Any:
    require(record["estimator"] in kinds, "estimator")
    model = getattr(kerneltrick, record["estimator"])(**record["parameters"])
    require(isinstance(model.n_jobs, int | None), "n_jobs")
    require(model.device == "cpu" and model.checkpoint is None, "parameters")
    if record["estimator"] in _ESTIMATORS:
        _restore_estimator(model, record)
    else:
        vars(model).update({key: record["attributes"][key] for key in _SEARCH_ATTRIBUTES})
        model.best_estimator_ = _restored(record["best"], (model._estimator.__name__,))
    return model


def save(model: Any, path: File) -> None:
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
    """
    try:
        write_container({"saved_by": kerneltrick.__version__, **_record(model)}, path)
    except NotData as error:
        raise ValueError(
            f"{error} is code, and a model file holds only kerneltrick's own models, as data. "
            "Use pickle or joblib.dump, and load such a file only from a source that you trust."
        ) from None


def load(path: File) -> Any:
    """Read a model that `save` or `kerneltrick fit` wrote. No code in the file is run.

    Raises
    ------
    ValueError
        If the file is truncated, altered, too large, or of a newer format.
    """
    header, arrays = read_parts(path)
    try:
        with np.errstate(all="ignore"):
            record = decoded(header, arrays)
            model = _restored(record, _ESTIMATORS + _SEARCHES)
            if "table" not in record:
                return model
            from kerneltrick.tables._record import table_from  # Only tables need pandas.

            return table_from(record["table"], model)
    except _FAULTS as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise ValueError(f"{path} is not a valid kerneltrick model: {cause}.") from error
