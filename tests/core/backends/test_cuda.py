"""`device="cuda"` against the CPU. With KERNELTRICK_TEST_GPU=1 it runs on the real thing."""

import math
import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.model_selection import KFold, cross_val_score

import kerneltrick
from kerneltrick import SVC, SVCCV, SVR, SVRCV, OneClassSVM, kernels
from kerneltrick._core import policy
from kerneltrick._core.backends.cuda import active, cupy_device
from kerneltrick._core.backends.cuda.gram import device_gram
from kerneltrick._core.gram.base import padded
from tests.support.devices import IS_REAL, NumpyDevice, default_device
from tests.support.problems import ESTIMATORS, assert_exact, blobs, sparse_task, task, values
from tests.support.tables import command, fit, orchards


@pytest.fixture(autouse=True)
def device(monkeypatch):
    """Small problems take the paths of large ones."""
    monkeypatch.setattr(cupy_device, "open_device", default_device)
    monkeypatch.setattr(policy, "SMALL_BLOCK_CYCLES", 0)
    monkeypatch.setattr(policy, "FEWEST_DEVICE_VARIABLES", 100)
    monkeypatch.setattr(policy, "DEVICE_FIRST_STAGE", 1000)
    return default_device()


def assert_as_on_the_cpu(model, X, y, weight=None, given=None):
    model.set_params(device="cuda").fit(X if given is None else given, y, weight)
    assert_exact(model, X, y, weight)
    ours = values(model, X[:300] if given is None else given[:300, :])
    assert_allclose(ours, values(model.set_params(device="cpu"), X[:300]), rtol=1e-9, atol=1e-9)
    size = max(1, abs(ours).max())
    assert_allclose(ours, values(model.fit(X, y, weight), X[:300]), atol=0.03 * size)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_every_estimator(estimator):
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
    assert on_device.score(device.put(X), device.put(y), device.put(np.ones(len(y)))) > 0.85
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
    fetched, rounds = [], []
    report, to_host = active.DeviceActiveSet._report, type(device).to_host

    def noted(self, array, out=None):
        fetched.append(array.shape)
        return to_host(self, array, out)

    def counted(*arguments):
        before, result = len(fetched), report(*arguments)
        rounds.append(sum(map(math.prod, fetched[before:])) - len(result.free))
        return result

    monkeypatch.setattr(type(device), "to_host", noted)
    monkeypatch.setattr(active.DeviceActiveSet, "_report", counted)
    X, y = blobs(9000, 7, sep=0.8)
    model = SVC(device="cuda").fit(device.put(X), y)
    assert_exact(model, X, y)
    assert 0 < max(rounds) < 5000
    assert sum(shape[0] for shape in fetched if shape[1:] == (7,)) < len(model.support_) + 20


@pytest.mark.parametrize(
    "kernel", [kernels.Matern(nu=2.5), kernels.Gaussian() * kernels.Linear() + 1], ids=repr
)
def test_tiles_keep_to_the_budget(kernel, monkeypatch):
    X, rows = blobs(3000, 100)[0] / 10, np.arange(3000)
    gram = device_gram(NumpyDevice(megabytes=4), kernel, X)
    monkeypatch.setattr(NumpyDevice, "launch", lambda *_: None)  # A GPU has registers for that.
    tracemalloc.start()
    gram.add_product(rows, np.ones(3000), rows, np.zeros((2, 3000)), 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6 * 2**20


@pytest.mark.parametrize("seed", range(12))
def test_products_and_blocks_of_any_shape(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(policy, "DEVICE_BLOCKS", int(rng.choice([1, 7, 2048])))
    kernel = [
        kernels.Gaussian(),
        kernels.Polynomial(3, -1),
        kernels.Laplacian(),
        kernels.Tanimoto(),
    ]
    kernel, width = kernel[seed % 4], [1, 12, 70][seed % 3]
    X = rng.random((700, width)) / math.sqrt(width)
    exact = device_gram(default_device(rng.choice([0.5, 64])), kernel, X)
    for gram, tolerance in (exact, 1e-12), (exact.as_float32(), 1e-4):
        sources, targets = (rng.integers(700, size=rng.choice([1, 129, 420])) for _ in "st")
        K, coef = kernel(X[sources], X[targets]), rng.normal(size=len(sources))
        sums, block = np.ones((2, len(targets))), np.empty(K.shape, gram.dtype)
        gram.add_product(sources, coef, targets, sums, 1)
        assert_allclose(sums - 1, [coef @ K, abs(coef) @ abs(K)], atol=tolerance * len(coef))
        gram.block(sources, targets, block, np.arange(len(sources))[::-1], 1)
        assert_allclose(block[::-1], K, atol=tolerance)
        square = np.ones((len(sources), padded(len(sources))), gram.dtype)
        gram.square(sources, square, 1)
        assert_allclose(square[:, : len(sources)], kernel(X[sources]), atol=tolerance)
        assert not square[:, len(sources) :].any()


@pytest.mark.parametrize(
    "function",
    [
        lambda d: np.arctan(1 / (d + 1)) * np.cos(d) ** 2 + np.log1p(d) ** -1.5 * np.sign(d - 1),
        lambda d: (d < 1) * (1 - d) ** 3 + 2**-d + np.minimum(np.hypot(d, 1), math.inf),
        lambda d: np.logaddexp(d, 1) + np.logaddexp2(2, -d) + np.heaviside(np.floor(d) - 2, 0.3),
        lambda d: 3,
    ],
    ids=["functions", "comparisons", "rewritten", "constant"],
)
def test_a_users_function_may_use_any_ufunc(function, device):
    X, rows = blobs(40, 3)[0], np.arange(40)
    kernel, block = kernels.of_distance(function)(), np.empty((20, 20))
    device_gram(device, kernel, X).block(rows[:20], rows[20:], block, rows[:20], 1)
    assert_allclose(block, kernel(X[:20], X[20:]), rtol=1e-12)


@pytest.mark.skipif(not IS_REAL, reason="It needs CuPy.")
def test_other_libraries_arrays():
    import cupy
    from cupyx.scipy.sparse import csr_matrix

    X, y = blobs(900, 40)
    expected = SVC().fit(X, y).decision_function(X)
    model, given = SVC(device="cuda"), cupy.asarray(X)
    for rows in cupy.asfortranarray(given), given.repeat(2, axis=1)[:, ::2]:
        assert_allclose(model.fit(rows, y).decision_function(rows), expected, atol=5e-3)
    scores = cross_val_score(model, given, cupy.asarray(y), cv=KFold(3), error_score="raise")
    assert_allclose(scores, cross_val_score(SVC(), X, y, cv=KFold(3)), atol=0.01)
    with pytest.raises(ValueError, match="toarray"):
        model.fit(csr_matrix(given), y)
    torch = pytest.importorskip("torch")
    rows, labels = torch.asarray(X, device="cuda").half(), torch.asarray(y, device="cuda")
    assert_allclose(model.fit(rows, labels).decision_function(rows), expected, atol=0.02)


@pytest.mark.parametrize("search", [SVCCV, SVRCV])
def test_searches(search, device):
    X, y = task(search._estimator, 500)
    model = search(
        Cs=[1, 4], gammas=[0.1, 1], cv=2, param_grid={"epsilon": [0.1]} if search is SVRCV else None
    )
    expected = model.fit(X, y).cv_results_["mean_test_score"]
    model.set_params(device="cuda").fit(device.put(X), device.put(y))
    assert_allclose(model.cv_results_["mean_test_score"], expected, atol=5e-3)
    assert model.score(device.put(X), device.put(y)) > 0.8


def test_models_travel_to_machines_without_a_gpu(tmp_path, monkeypatch):
    X, y = blobs(400)
    models = [SVC(device="cuda").fit(X, y), SVCCV(Cs=1, gammas=1, device="cuda").fit(X, y)]
    expected = [model.decision_function(X) for model in models]
    monkeypatch.setattr(cupy_device, "open_device", None)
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
