"""Export to ONNX.

The SVM operators of `ai.onnx.ml` hold their numbers in float32, which changes labels when C is
large or the origin is far off. So the graph is made of core operators, and computes in float64.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import DTypeLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from kerneltrick._core.gram.base import FLOAT32, FLOAT64
from kerneltrick.svm._registry import is_registered, registered_names

if TYPE_CHECKING:
    from onnx import ModelProto


def to_onnx(model: BaseEstimator, *, dtype: DTypeLike = np.float64) -> ModelProto:
    """A fitted model as an ONNX model, whose input `X` has shape (rows, features).

    Parameters
    ----------
    model : SVC, NuSVC, SVR, NuSVR, OneClassSVM, SVCCV or SVRCV
        Fitted, with a built-in kernel.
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

    if is_registered(model):
        check_is_fitted(model)
        model = getattr(model, "best_estimator_", model)
    if not is_registered(model):
        names = ", ".join(registered_names())
        given = f"{type(model).__module__}.{type(model).__qualname__}"
        raise TypeError(f"to_onnx takes kerneltrick's {names}, not {given}.")
    if np.dtype(dtype) not in (np.float32, np.float64):
        raise ValueError(f"dtype must be float32 or float64, not {np.dtype(dtype)}.")
    return exported(model, FLOAT32 if np.dtype(dtype) == FLOAT32 else FLOAT64)
