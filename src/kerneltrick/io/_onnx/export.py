"""Export to ONNX.

The SVM operators of `ai.onnx.ml` hold their numbers in float32, which changes labels when C is
large or the origin is far off. So the graph is made of core operators, and computes in float64.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from kerneltrick.svm._classifiers import SVC, NuSVC
from kerneltrick.svm._outliers import OneClassSVM
from kerneltrick.svm._regressors import SVR, NuSVR
from kerneltrick.svm._search.estimators import SVCCV, SVRCV

if TYPE_CHECKING:
    from onnx import ModelProto

_ESTIMATORS = SVC, NuSVC, SVR, NuSVR, OneClassSVM
_SEARCHES = SVCCV, SVRCV


def to_onnx(model: Any, *, dtype: DTypeLike = np.float64) -> ModelProto:
    """A fitted model as an ONNX model, whose input `X` has shape (rows, features).

    Parameters
    ----------
    model : SVC, NuSVC, SVR, NuSVR, OneClassSVM, SVCCV or SVRCV
    dtype : float64 or float32, default=float64
        The type of the input, and of the outputs other than `label`. Either computes in float64.

    Returns
    -------
    onnx.ModelProto
        A regressor's output is `variable`, as `predict`. The others have `label`, as `predict`;
        `probabilities`, if the model has `predict_proba`; and `scores`, as `decision_function`.

    Raises
    ------
    TypeError
        If the model is of any other type.
    ValueError
        If its kernel or labels cannot be exported, or it would take 2 GiB or more.
    """
    # This needs the extra, which `from kerneltrick import *` must not.
    from kerneltrick.io._onnx.outputs import exported

    if type(model).__module__ == "kerneltrick.dask._estimators":
        model = model._ordinary()
    if type(model) in _SEARCHES:
        model = model._best()
    if type(model) not in _ESTIMATORS:  # A subclass may predict anything.
        names = ", ".join(kind.__name__ for kind in (*_ESTIMATORS, *_SEARCHES))
        given = f"{type(model).__module__}.{type(model).__qualname__}"
        raise TypeError(f"to_onnx takes kerneltrick's {names}, not {given}.")
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise ValueError(f"dtype must be float32 or float64, not {np.dtype(dtype)}.")
    return exported(model, np.dtype(dtype))
