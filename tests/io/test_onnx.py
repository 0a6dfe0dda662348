"""Exported models, run by ONNX Runtime, against the estimators' own methods."""

import json
import subprocess
import sys

import numpy as np
import onnx
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx.reference import ReferenceEvaluator
from scipy import sparse
from sklearn import svm
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

from kerneltrick import SVC, SVCCV, SVR, SVRCV, OneClassSVM, kernels, to_onnx
from kerneltrick.io._onnx import graph as onnx_graph
from kerneltrick.kernels import Gaussian, Laplacian, Linear, Matern, Polynomial, RationalQuadratic
from tests.support.problems import ESTIMATORS, blobs, sparse_task, task

onnxruntime = pytest.importorskip("onnxruntime")
METHODS = {
    "label": "predict",
    "variable": "predict",
    "probabilities": "predict_proba",
    "scores": "decision_function",
}
degenerate = pytest.mark.filterwarnings("ignore::UserWarning")


def run(exported, X):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(exported.SerializeToString(), options)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, {"X": X}), strict=True))


def near(X):
    return X + 0.3 * np.random.default_rng(2).normal(size=X.shape)


def assert_faithful(model, X, tol=1e-11):
    exported = to_onnx(model, dtype=X.dtype)
    onnx.checker.check_model(exported, full_check=True)
    outputs = run(exported, np.asarray(X))
    assert {METHODS[name] for name in outputs} == {m for m in METHODS.values() if hasattr(model, m)}
    for declared in exported.graph.output:
        got, expected = outputs[declared.name], getattr(model, METHODS[declared.name])(X)
        row_shape = [dim.dim_value for dim in declared.type.tensor_type.shape.dim[1:]]
        assert got.shape == expected.shape == (len(X), *row_shape)
        if declared.name == "label":
            assert got.dtype == (object if expected.dtype.kind == "U" else expected.dtype)
            assert_array_equal(got, expected)
        else:
            assert got.dtype == X.dtype
            assert_allclose(got, expected, rtol=tol, atol=tol)
    return outputs


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "sigmoid"])
@degenerate
def test_named_kernels(estimator, kernel):
    X, y = task(estimator, d=3)
    assert_faithful(estimator(kernel=kernel, gamma=0.1, coef0=0.3).fit(X, y), near(X))


@pytest.mark.parametrize(
    "kernel",
    [
        Gaussian(sigma=[0.7, 2, 3]),
        Polynomial(4, coef0=1, gamma=0.1),
        Laplacian(0.3),
        Matern(nu=0.5),
        Matern(nu=2.5),
        RationalQuadratic(alpha=0.7),
        0.3 * Gaussian(sigma=[1, 2]).on([-1, 0]) * Linear().on(0).on(slice(1, 3)) + 1,
    ],
    ids=repr,
)
def test_kernel_objects(kernel):
    X, y = blobs(d=3, k=3)
    assert_faithful(SVC(kernel=kernel).fit(X, y), np.vstack([X, near(X)]))


@pytest.mark.parametrize("gamma", [0.1, 1 + 1e-8, 1e-50])
@degenerate
def test_the_optimiser_keeps_constants_in_float64(gamma):
    X, y = task(SVR, sep=0)
    X /= np.sqrt(gamma)
    assert_faithful(SVR(kernel=Polynomial(2, 1, gamma)).fit(X, y), X)


@pytest.mark.parametrize("classes", [2, 3, 12])
@pytest.mark.parametrize("shape", ["ovr", "ovo"])
def test_probabilities(classes, shape):
    X, y = blobs(150, k=classes)
    model = SVC(probability=True, decision_function_shape=shape).fit(X, y)
    assert_faithful(model, np.vstack([near(X), 50 * X]))


@pytest.mark.parametrize("absent", [[0], [2], [0, 3], [1, 2]])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_classes_without_weight(absent, kernel):
    X, y = blobs(k=4)
    model = SVC(kernel=kernel, probability=True).fit(X, y, ~np.isin(y, absent))
    assert not assert_faithful(model, near(X))["probabilities"][:, absent].any()


def test_tied_votes():
    X, y = blobs(k=7, sep=0)
    plain, broken = (
        assert_faithful(SVC(break_ties=breaks).fit(X, y), 2 * X)["label"]
        for breaks in (False, True)
    )
    assert (plain != broken).any()


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("breaks", [False, True])
def test_decision_values_of_exactly_zero(classes, breaks):
    X, y = np.array([[-1.0], [1], [3]])[:classes], np.arange(classes)
    model = SVC(kernel="linear", break_ties=breaks, C=10).fit(X, y)
    assert model.intercept_[0] == 0
    assert_faithful(model, np.array([[0.0], [1], [2]]))


@pytest.mark.parametrize(
    "labels",
    [
        np.array([-3, 2**62 + 1]),
        np.array([7, 200], np.uint8),
        np.array([False, True]),
        np.array([1.0, 2.0]),
        np.array(["", "naïve"]),
        np.array(["a", "b"], object),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_labels_keep_their_type(labels):
    X, y = blobs()
    assert_faithful(SVC().fit(X, labels[y]), X)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_several_targets_of_sparse_rows(kernel):
    X, y = sparse_task(SVR, 80, 30, 0.1)
    assert_faithful(SVR(kernel=kernel).fit(sparse.csr_array(X), np.c_[y, y * y, -y]), near(X))


@pytest.mark.parametrize(
    "model",
    [
        SVR(epsilon=100),
        SVR(epsilon=100, kernel="linear"),
        SVC(gamma=0, C=0.1, probability=True),
        SVC(kernel="poly", degree=0, C=0.3, break_ties=True),
        OneClassSVM(kernel="sigmoid", gamma=0, coef0=0.3),
    ],
    ids=repr,
)
@degenerate
def test_constant_models(model):
    X, y = blobs(90, k=3)
    assert_faithful(model.fit(X, y), X)


@pytest.mark.parametrize(("offset", "gap"), [(1e9, 0), (0, 1e7)])
@degenerate
def test_far_off_rows_keep_their_digits(offset, gap):
    X, y = blobs()
    X += offset
    X[:50] += gap
    assert_faithful(SVC(gamma=0.5).fit(X, y), near(X))


def test_large_c():
    X, y = blobs(sep=0.5)
    assert_faithful(SVC(C=1e6).fit(X, y), near(X), tol=1e-7)


def test_float32_rounds_only_the_results():
    X, y = blobs(k=3)
    model = SVC(probability=True, C=1e4).fit(X + 1e5, y)
    assert_faithful(model, near(X + 1e5).astype(np.float32), tol=1e-7)


@pytest.mark.parametrize("search", [SVCCV(Cs=[1], gammas=[1], probability=True), SVRCV(Cs=[1])])
def test_searches(search):
    X, y = blobs(40)
    assert_faithful(search.fit(X, y), near(X))


def test_any_number_of_rows(monkeypatch):
    monkeypatch.setattr(onnx_graph, "_BLOCK_VALUES", 300)
    X, y = blobs(k=3)
    model = SVC(probability=True).fit(X, y)
    whole, exported = assert_faithful(model, X), to_onnx(model)
    for count in range(14):
        for name, part in run(exported, X[:count]).items():
            assert_allclose(part, whole[name][:count], atol=1e-12, strict=True)


def test_onnx_reference_runtime_agrees():
    X, y = blobs(k=3)
    exported = to_onnx(SVC(probability=True).fit(X, y))
    reference = ReferenceEvaluator(exported).run(None, {"X": X})
    for got, expected in zip(reference, run(exported, X).values(), strict=True):
        assert_allclose(got, expected, atol=1e-12)


def test_names_and_versions():
    X, y = blobs()
    frame = pd.DataFrame(X, columns=["a, b", "größe"])
    model = SVC(kernel=Gaussian().on("größe"), probability=True).fit(frame, y)
    exported = to_onnx(model)
    metadata = {entry.key: json.loads(entry.value) for entry in exported.metadata_props}
    assert metadata == {"feature_names": ["a, b", "größe"], "classes": [0, 1]}
    assert [(opset.domain, opset.version) for opset in exported.opset_import] == [("", 13)]
    outputs = run(exported, X)
    assert list(outputs) == ["label", "probabilities", "scores"]
    assert_array_equal(outputs["label"], model.predict(frame))


@pytest.mark.parametrize(
    ("kernel", "value", "complaint"),
    [
        ("rbf", np.nan, "NaN or inf"),
        ("sigmoid", np.inf, "NaN or inf"),
        ("poly", 1e200, "overflows"),
    ],
)
@degenerate
def test_a_run_fails_where_predict_would(kernel, value, complaint):
    X, y = blobs()
    exported = to_onnx(SVC(kernel=kernel).fit(X, y))
    X[7, 0] = value
    with pytest.raises(Exception, match=complaint):
        run(exported, X)


class Doubled(Gaussian):
    def embed(self, X):
        return 2 * X


def dot(X, Z):
    return X @ Z.T


@pytest.mark.parametrize(
    ("kernel", "name"),
    [
        ("precomputed", "'precomputed'"),
        (dot, "<function dot"),
        (Doubled(), "Doubled"),
        (Linear() + kernels.Cosine().on([0, 1]), "Cosine"),
    ],
)
def test_other_kernels_are_refused(kernel, name):
    model = SVC(kernel=kernel).fit(np.eye(4), [0, 1, 0, 1])
    with pytest.raises(ValueError, match=f"kernel {name}.* cannot be exported"):
        to_onnx(model)


def test_other_mistakes_are_named():
    X, y = blobs()
    for model, name in (svm.SVC(), "sklearn.svm"), (make_pipeline(SVC()), "Pipeline"):
        with pytest.raises(TypeError, match=f"not .*{name}"):
            to_onnx(model)
    for model in SVC(), SVCCV():
        with pytest.raises(NotFittedError):
            to_onnx(model)
    with pytest.raises(ValueError, match="not float16"):
        to_onnx(SVC().fit(X, y), dtype="float16")
    with pytest.raises(ValueError, match="break_ties"):
        to_onnx(SVC(break_ties=True, decision_function_shape="ovo").fit(X, y))
    with pytest.raises(ValueError, match="labels of dtype datetime64"):
        to_onnx(SVC().fit(X, y.astype("datetime64[D]")))


def test_a_model_over_the_size_limit_is_refused():
    model = SVC(gamma=1).fit(sparse.eye_array(100, 2**22, format="csr"), np.arange(100) % 2)
    with pytest.raises(ValueError, match=r"3\.1 GiB.* under 2 GiB"):
        to_onnx(model)


def test_onnx_is_needed_only_to_export():
    code = "import sys; sys.modules['onnx'] = None; from kerneltrick import to_onnx; to_onnx(0)"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "in to_onnx" in result.stderr
    assert "extra 'onnx'" in result.stderr
