"""LIBSVM's model files, to and from estimators."""

import dataclasses

import numpy as np
from sklearn.base import BaseEstimator, is_classifier

from kerneltrick._core.formats.libsvm.model import SVM_TYPES, LibsvmModel, read_model, write_model
from kerneltrick._core.runtime.files import File
from kerneltrick._core.runtime.records import Record
from kerneltrick._core.runtime.threads import thread_count
from kerneltrick.io._libsvm_data import Base, as_columns
from kerneltrick.io._model_file import Loaded
from kerneltrick.kernels._named import name_of_kernel
from kerneltrick.svm._base import BaseSVM, adopt, state_of
from kerneltrick.svm._classifiers import SVC, NuSVC, decides_by_scores
from kerneltrick.svm._outliers import OneClassSVM
from kerneltrick.svm._regressors import SVR, NuSVR
from kerneltrick.svm._state import FittedState

_ESTIMATORS: dict[str, type[BaseSVM]] = dict(
    zip(SVM_TYPES, (SVC, NuSVC, OneClassSVM, SVR, NuSVR), strict=True)
)


def read_libsvm_model(
    path: File, *, zero_based: Base = "auto", n_features: int | None = None
) -> Loaded:
    """Read a LIBSVM model file as a fitted estimator that predicts as LIBSVM does.

    The file has no C, nu, epsilon or training rows, so those parameters have their defaults, and
    `support_` just counts from 0 unless the kernel is precomputed.

    Parameters
    ----------
    path : str, path or binary stream
        What `svm-train` or `kt-svm-train` wrote.
    zero_based : bool or "auto", default="auto"
        As for `read_libsvm`.
    n_features : int, optional
        The width that X must have. The file does not say, so by default X may be wider than the
        support vectors, or narrower if it is sparse.

    Returns
    -------
    SVC, NuSVC, OneClassSVM, SVR or NuSVR
        As the file's `svm_type` says.
    """
    model = read_model(path, thread_count(None))
    machine = dataclasses.replace(model.machine, is_open=n_features is None)
    if machine.vectors is not None:
        machine.vectors = as_columns(machine.vectors, zero_based, n_features, path)
    elif n_features is not None and n_features <= machine.support.max(initial=0):
        raise ValueError(f"{path} uses training rows beyond n_features={n_features}.")
    name, parameters = name_of_kernel(machine.kernel) or ("", {})
    estimator = _ESTIMATORS[model.svm_type](kernel=name, **parameters)
    attributes: Record = {} if n_features is None else {"n_features_in_": int(n_features)}
    if model.is_classifier:
        if len(model.labels) < 2:
            raise ValueError(
                f"{path} has only the class {model.labels[0]}; a classifier needs two."
            )
        order = model.labels.argsort()
        machine = machine.reordered(order)
        machine.voting_order = order.argsort()
        attributes |= {"classes_": model.labels[order], "class_weight_": np.ones(len(order))}
        estimator.set_params(probability=machine.calibration is not None)
    adopt(estimator, FittedState(machine), attributes)
    return estimator


def write_libsvm_model(model: BaseEstimator, path: File, *, zero_based: bool = False) -> None:
    """Write a fitted estimator, or a search's best one, as a LIBSVM model file.

    Parameters
    ----------
    model : estimator
        With one of LIBSVM's five kernels, and integer labels or one target.
    path : str, path or binary stream
        A path is replaced only once the new file is whole.
    zero_based : bool, default=False
        Whether column 0 gets the index 0, not 1.
    """
    model = getattr(model, "best_estimator_", model)
    svm_type = next((name for name, kind in _ESTIMATORS.items() if isinstance(model, kind)), None)
    if svm_type is None:
        raise ValueError(f"LIBSVM's format holds a fitted SVM alone, not a {type(model).__name__}.")
    machine = state_of(model).machine
    written = LibsvmModel(svm_type, machine)
    if is_classifier(model):
        labels = model.classes_
        if labels.dtype.kind not in "biuf" or abs(labels.astype(float)).max() >= 2**31:
            raise ValueError(f"LIBSVM's labels are 32-bit integers, unlike {labels.tolist()[:5]}.")
        if decides_by_scores(model):
            raise ValueError("LIBSVM cannot break ties by score. Set break_ties=False.")
        order = np.arange(len(labels)) if machine.voting_order is None else machine.voting_order
        if machine.calibration is not None:  # LIBSVM has no class of probability zero.
            order = order[machine.calibration.present[order]]
        written = LibsvmModel(svm_type, machine.reordered(order), labels[order].astype(np.int64))
    elif machine.terms.sums > 1:
        raise ValueError(f"LIBSVM's format holds one target, not {machine.terms.sums}.")
    write_model(written, path, int(not zero_based))
