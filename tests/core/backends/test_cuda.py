"""`device="cuda"` against the CPU. With KERNELTRICK_TEST_GPU=1 it runs on the real thing."""

import dataclasses
import math
import os
import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import kerneltrick
from kerneltrick import SVC, SVCCV, SVR, SVRCV, OneClassSVM, kernels
from kerneltrick._core import policy
from kerneltrick._core.backends.cuda import active
from kerneltrick._core.backends.cuda import device as devices
from kerneltrick._core.backends.cuda.gram import device_gram
from tests.support.devices import numpy_device, strict_device
from tests.support.problems import ESTIMATORS, assert_exact, blobs, sparse_task, task, values
from tests.support.tables import command, fit, orchards

IS_REAL = bool(os.environ.get("KERNELTRICK_TEST_GPU"))
STRICT = devices.open_device if IS_REAL else strict_device


@pytest.fixture(autouse=True)
def device(request, monkeypatch):
    """Small problems take the paths of large ones."""
    monkeypatch.setattr(devices, "open_device", opener := getattr(request, "param", STRICT))
    monkeypatch.setattr(policy, "SMALL_BLOCK_CYCLES", 0)
    monkeypatch.setattr(policy, "FEWEST_REMOTE_VARIABLES", 100)
    return opener(None)


def assert_as_on_the_cpu(model, X, y, weight=None, given=None):
    model.set_params(device="cuda").fit(X if given is None else given, y, weight)
    assert_exact(model, X, y, weight)
    ours = values(model, X[:300] if given is None else given[:300, :])
    assert_allclose(ours, values(model.set_params(device="cpu"), X[:300]), rtol=1e-9, atol=1e-9)
    size = max(1, abs(ours).max())
    assert_allclose(ours, values(model.fit(X, y, weight), X[:300]), atol=0.03 * size)


@pytest.mark.parametrize("device", [STRICT] if IS_REAL else [numpy_device, STRICT], indirect=True)
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_every_estimator(estimator, device):
    X, y = task(estimator, 3000, 5)
    assert_as_on_the_cpu(estimator(), X, y, np.arange(3000) % 7)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "sigmoid"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_device_arrays(kernel, dtype, device):
    X, y = blobs(2600, 4)
    X = (X + 1e4 * (kernel in ("rbf", "linear"))).astype(dtype)
    model = SVC(kernel=kernel, gamma=0.01 if kernel == "sigmoid" else "scale")
    assert_as_on_the_cpu(model, X, y, given=device.put(X))
    on_device = model.set_params(device="cuda").fit(device.put(X), device.put(y))
    assert on_device.score(device.put(X), y) > 0.85
    assert_array_equal(on_device.support_vectors_, X[on_device.support_])


@kernels.of_distance
def Cauchy(distance, width=2.0):
    return 1 / (1 + (distance / width) ** 2)


@pytest.mark.parametrize(
    "kernel",
    [
        kernels.Gaussian(sigma=[1, 2, 3]),
        kernels.Laplacian(0.3),
        kernels.Matern(nu=0.5),
        kernels.Matern(nu=2.5),
        kernels.RationalQuadratic(),
        kernels.Cosine(),
        kernels.ChiSquared(),
        kernels.HistogramIntersection(),
        kernels.Tanimoto(),
        2 * kernels.Gaussian().on([0, 1]) + kernels.Linear() * kernels.Laplacian(0.1) + 1,
        kernels.Constant(2),
        Cauchy(),
    ],
    ids=repr,
)
def test_every_kernel(kernel, device):
    X, y = blobs(700, 3)
    assert_as_on_the_cpu(SVC(kernel=kernel), abs(X), y, given=device.put(abs(X)))


def test_sparse_rows_strings_classes_and_probabilities():
    X, y = sparse_task(SVC, 900, 40, 0.1)
    wide = sparse.hstack([sparse.csr_array(X), sparse.csr_array((900, 10**7))], format="csr")
    assert_as_on_the_cpu(SVC(gamma=0.5), sparse.csr_array(X), y)
    words = ["".join("abc"[int(v > 0) + int(v > 0.6)] for v in row) for row in X]
    X, classes = blobs(1500, 3, 4)
    for model, rows, labels, method in (
        (SVC(gamma=0.5), wide, y, "decision_function"),
        (SVC(kernel=kernels.Spectrum(normalize=True)), words, y, "decision_function"),
        (SVC(probability=True), X, classes, "predict_proba"),
        (SVR(), X, np.c_[classes, X[:, 0]], "predict"),
    ):
        expected = getattr(model.fit(rows, labels), method)(rows)
        model.set_params(device="cuda").fit(rows, labels)
        assert_allclose(getattr(model, method)(rows), expected, atol=0.02)


def test_little_crosses_in_a_round_and_x_stays(device, monkeypatch):
    fetched, rounds, report = [], [], active.DeviceActiveSet._report

    def to_host(array):
        fetched.append(array.shape)
        return device.to_host(array)

    def counted(*arguments):
        before, result = len(fetched), report(*arguments)
        rounds.append(sum(map(math.prod, fetched[before:])) - 2 * len(result.free))
        return result

    monkeypatch.setattr(
        devices, "open_device", lambda _: dataclasses.replace(device, to_host=to_host)
    )
    monkeypatch.setattr(active.DeviceActiveSet, "_report", counted)
    X, y = blobs(9000, 7, sep=0.8)
    model = SVC(device="cuda").fit(device.put(X), y)
    assert_exact(model, X, y)
    assert 0 < max(rounds) < 3000
    assert sum(shape[0] for shape in fetched if shape[1:] == (7,)) < len(model.support_) + 20


@pytest.mark.skipif(IS_REAL, reason="It measures the host's memory.")
def test_tiles_keep_to_the_budget():
    X, rows = blobs(3000, 10)[0], np.arange(3000)
    gram = device_gram(numpy_device(megabytes=4), kernels.Matern(nu=2.5), X)
    tracemalloc.start()
    gram.add_product(rows, np.ones(3000), rows, np.zeros((2, 3000)), 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5 * 2**20


@pytest.mark.parametrize("search", [SVCCV, SVRCV])
def test_searches(search, device):
    X, y = task(search._estimator, 500)
    model = search(
        Cs=[1, 4], gammas=[0.1, 1], cv=2, param_grid={"epsilon": [0.1]} if search is SVRCV else None
    )
    expected = model.fit(X, y).cv_results_["mean_test_score"]
    model.set_params(device="cuda").fit(device.put(X), device.put(y))
    assert_allclose(model.cv_results_["mean_test_score"], expected, atol=5e-3)
    assert model.score(device.put(X), y) > 0.8


def test_models_travel_to_machines_without_a_gpu(tmp_path, monkeypatch):
    X, y = blobs(400)
    models = [SVC(device="cuda").fit(X, y), SVCCV(Cs=1, gammas=1, device="cuda").fit(X, y)]
    expected = [model.decision_function(X) for model in models]
    monkeypatch.setattr(devices, "open_device", None)
    for model, result in zip(models, expected, strict=True):
        kerneltrick.save(model, tmp_path / "model.ktm")
        for copy in kerneltrick.load(tmp_path / "model.ktm"), pickle.loads(pickle.dumps(model)):
            assert (copy.device, model.device) == ("cpu", "cuda")
            assert_allclose(copy.decision_function(X), result, atol=1e-9)


def test_the_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    orchards().to_csv("table.csv", index=False)
    assert fit("table.csv", "--device", "cuda").facts["score"]["value"] > 0.8
    frames = [
        command("predict", "model.ktm", "table.csv", "--device", d).frame for d in ("cpu", "cuda")
    ]
    assert_allclose(frames[0].iloc[:, 2:], frames[1].iloc[:, 2:], atol=1e-8)


def test_errors_name_their_cause(device):
    X, y = blobs(300)
    branching = kernels.of_distance(lambda distance: 1.0 if distance < 1 else 1 / distance)
    for kernel, rows, message in (
        ("precomputed", X @ X.T, "cannot run on a GPU"),
        (lambda A, B: A @ B.T, X, "cannot run on a GPU"),
        (branching(), X, "only arithmetic and NumPy's ufuncs"),
        (kernels.ChiSquared(), device.put(X), "Negative values"),
        ("rbf", device.put(np.where(np.arange(300)[:, None] == 17, np.nan, X)), "NaN.* row 17"),
        ("rbf", device.put(y), r"shape \(rows, features\)"),
    ):
        with pytest.raises(ValueError, match=message):
            SVC(kernel=kernel, device="cuda").fit(rows, y)
    with pytest.raises(ValueError, match="X has 1 features"):
        OneClassSVM(device="cuda").fit(X).predict(device.put(X[:, :1]))
    with pytest.raises(ValueError, match=r"needs .* MB on the GPU"):
        device.matrix(sparse.eye_array(10**6, format="csr"))


NO_DRIVER = """
import sys, types
def fail(): raise RuntimeError("cudaErrorNoDevice")
sys.modules["cupy"] = types.SimpleNamespace(cuda=types.SimpleNamespace(Device=fail))
sys.modules["array_api_compat"] = types.SimpleNamespace(cupy=None)
"""


@pytest.mark.parametrize(
    ("setup", "message"),
    [("import sys; sys.modules['cupy'] = None", 'pip install ".[cuda]"'), (NO_DRIVER, "NoDevice")],
    ids=["no CuPy", "no GPU"],
)
def test_a_missing_gpu_is_an_error(setup, message):
    code = f"{setup}\nimport kerneltrick; kerneltrick.SVC(device='cuda').fit([[0], [1]], [0, 1])"
    assert (
        message
        in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    )
