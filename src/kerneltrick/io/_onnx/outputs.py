"""The outputs of each kind of estimator in ONNX, with the signs and shapes of its methods."""

import json
from typing import TYPE_CHECKING

import numpy as np
from sklearn.base import is_classifier, is_regressor

from kerneltrick._core.runtime.arrays import Array
from kerneltrick.io._onnx import pairs as onnx_pairs
from kerneltrick.io._onnx.graph import Graph, Tensor
from kerneltrick.io._onnx.values import check_exportable, decision_values
from kerneltrick.svm._base import BaseSVM, public_sign, state_of
from kerneltrick.svm._classifiers import BaseClassifier, decides_by_scores

if TYPE_CHECKING:
    from onnx import ModelProto


def exported(model: BaseSVM, dtype: np.dtype[np.floating]) -> "ModelProto":
    machine = state_of(model).machine
    check_exportable(machine.kernel)
    graph = Graph(type(model).__name__, dtype, machine.vectors.shape[1])
    widths: dict[str, int] = {}

    def of_block(rows: Tensor) -> dict[str, Tensor]:
        values = decision_values(machine, graph.if_finite(rows, "X contains NaN or infinity"))
        outputs = _outputs(model, graph.if_finite(values, "The kernel overflows float64"))
        widths.update({name: width for name, (_, width) in outputs.items()})
        return {name: tensor for name, (tensor, _) in outputs.items()}

    for name, matrix in graph.in_blocks(of_block).items():
        if name == "label":
            labels = _labels(model)
            graph.output(name, graph.node("Gather", labels, matrix.argmax(1)), labels.dtype, ())
        elif widths[name] == 1:
            graph.output(name, matrix.take(0, 1).astype(dtype), dtype, ())
        else:
            graph.output(name, matrix.astype(dtype), dtype, (widths[name],))
    for key, attribute in ("feature_names", "feature_names_in_"), ("classes", "classes_"):
        if hasattr(model, attribute):
            listed = json.dumps(getattr(model, attribute).tolist())
            graph.model.metadata_props.add(key=key, value=listed)
    return graph.model


def _outputs(model: BaseSVM, values: Tensor) -> dict[str, tuple[Tensor, int]]:
    """Each output's matrix and its width. A row's label is that of its first largest column."""
    machine = state_of(model).machine
    functions = len(machine.intercept)
    if is_regressor(model):
        return {"variable": (values, functions)}
    classes = len(_labels(model))
    if classes == 2:
        scores = values * public_sign(machine), 1
    elif model.decision_function_shape == "ovr":
        scores = onnx_pairs.class_scores(values, classes), classes
    else:
        scores = values, functions
    by_scores = isinstance(model, BaseClassifier) and decides_by_scores(model)
    outputs = {"label": scores if by_scores else (onnx_pairs.votes(values, classes), classes)}
    if (order := machine.voting_order) is not None and not by_scores:
        outputs["label"] = outputs["label"][0] - order.argsort() / classes, classes
    calibration = machine.calibration
    if hasattr(model, "predict_proba") and calibration is not None:
        outputs["probabilities"] = onnx_pairs.probabilities(values, calibration), classes
    return outputs | {"scores": scores}


def _labels(model: BaseSVM) -> Array:
    labels = model.classes_ if is_classifier(model) else np.array([1, -1])
    if all(isinstance(label, str) for label in labels):
        return labels.astype(object)
    if labels.dtype.kind not in "biuf" or labels.itemsize > 8:
        raise ValueError(f"ONNX has no type for labels of dtype {labels.dtype}.")
    return labels
