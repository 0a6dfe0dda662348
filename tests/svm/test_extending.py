"""A formulation and a backend, each added from one place. `tests/kernels` adds a kernel."""

import io
import pickle
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize

import kerneltrick
from kerneltrick import SVC, SVCCV, kernels
from kerneltrick._core.backends.base import Backend
from kerneltrick._core.backends.devices import DEVICES
from kerneltrick._core.gram.cache import BlockGram
from kerneltrick._core.gram.factory import GramBuilder
from kerneltrick._core.training.formulations import Formulation
from kerneltrick.svm import _registry as registry
from kerneltrick.svm._outliers import OneClassSVM
from tests.support.problems import ESTIMATORS, assert_exact, blobs, task, values


@dataclass(frozen=True)
class EnclosingBall(Formulation):
    """Tax and Duin's data description: maximise Σ α k(x, x) - αᵀKα, with Σα = 1."""

    C: float = 1.0
    sums_to_zero = False

    def linear(self, variables):
        return variables.diagonal / 2

    def totals(self, weight):
        return np.array([[1.0, 0.0]])


class SVDD(OneClassSVM):
    def _formulation(self):
        return EnclosingBall(C=self.nu)  # Here `nu` is the largest α.


def ball_objective(alpha, K):
    return alpha @ K.diagonal() - alpha @ K @ alpha


def alpha_of(model, count):
    alpha = np.zeros(count)
    alpha[model.support_] = model.dual_coef_[0]
    return alpha


@pytest.mark.parametrize(
    "kernel", [kernels.Linear(), kernels.Polynomial(2, 1), kernels.Linear() + kernels.Laplacian()]
)
def test_a_formulation_that_needs_the_diagonal_agrees_with_scipy(kernel):
    X = blobs(40)[0]
    K = kernel(X)
    optimum = minimize(
        lambda alpha: -ball_objective(alpha, K),
        np.full(40, 1 / 40),
        jac=lambda alpha: 2 * K @ alpha - K.diagonal(),
        bounds=[(0, 0.2)] * 40,
        constraints={"type": "eq", "fun": lambda alpha: alpha.sum() - 1},
        options={"ftol": 1e-12, "maxiter": 1000},
    )
    for given, rows in (kernel, X), ("precomputed", K), (lambda A, B: kernel(A, B), X):
        alpha = alpha_of(SVDD(kernel=given, nu=0.2, tol=1e-9).fit(rows), 40)
        assert ball_objective(alpha, K) == pytest.approx(-optimum.fun, rel=1e-7)


def test_it_is_exact_on_many_rows_too():
    X, kernel = blobs(3000, 5)[0], kernels.Polynomial(2, 1)
    model = SVDD(kernel=kernel, nu=0.01).fit(X)
    assert "working_sets" in model.solve_report_.methods
    K, alpha = kernel(X), alpha_of(model, 3000)
    gradient = K.diagonal() / 2 - K @ alpha
    assert alpha.sum() == pytest.approx(1)
    assert gradient[alpha < 0.01].max() - gradient[alpha > 0].min() <= model.tol


def test_registering_it_is_all_that_files_and_onnx_need(monkeypatch):
    X = blobs()[0]
    model, file = SVDD(nu=0.1).fit(X), io.BytesIO()
    with pytest.raises(ValueError, match="SVDD is code"):
        kerneltrick.save(model, file)
    monkeypatch.setattr(registry, "_BY_NAME", dict(registry._BY_NAME))
    monkeypatch.setattr(registry, "_STORED_AS", dict(registry._STORED_AS))
    registry.registered(SVDD)
    kerneltrick.save(model, file)
    for again in kerneltrick.load(io.BytesIO(file.getvalue())), pickle.loads(pickle.dumps(model)):
        assert type(again) is SVDD
        assert_allclose(again.decision_function(X), model.decision_function(X))
    assert kerneltrick.to_onnx(model).graph.name == "SVDD"


class NumpyGram(BlockGram):
    cost = 20.0
    blocks = 0

    def __init__(self, kernel, X):
        self._kernel, self._X = kernel, X

    def block(self, sources, targets, out, slots, threads):
        NumpyGram.blocks += 1
        out[slots, : len(targets)] = self._kernel(self._X[sources], self._X[targets])


class NumpyBuilder(GramBuilder):
    def __init__(self, X):
        self._X = X

    def precomputed(self):
        raise ValueError("NumPy takes no precomputed kernel.")

    def linear(self, may_centre):
        return NumpyGram(kernels.Linear(), self._X)

    def formula(self, kernel):
        return NumpyGram(kernel, self._X)

    called = composed = formula


class NumpyBackend(Backend):
    def gram_builder(self, data):
        return NumpyBuilder(data.rows.in_full(data.samples))


@pytest.fixture
def numpy_device(monkeypatch):
    monkeypatch.setitem(DEVICES, "numpy", lambda cache_size: NumpyBackend())
    NumpyGram.blocks = 0
    yield "numpy"
    assert NumpyGram.blocks


@pytest.mark.parametrize("rows", [100, 1200])
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_a_backend_serves_every_estimator(estimator, rows, numpy_device):
    X, y = task(estimator, rows, 3)
    model = estimator(device=numpy_device, tol=1e-5).fit(X, y)
    assert_exact(model, X, y)
    assert_allclose(values(model, X), values(estimator(tol=1e-5).fit(X, y), X), atol=2e-3)


def test_and_searches_and_probabilities(numpy_device):
    X, y = blobs(200, k=3)
    options = {"Cs": [1, 4], "gammas": [0.1, 1], "probability": True, "tol": 1e-6}
    ours, expected = SVCCV(device=numpy_device, **options).fit(X, y), SVCCV(**options).fit(X, y)
    assert_allclose(ours.cv_results_["mean_test_score"], expected.cv_results_["mean_test_score"])
    assert_allclose(ours.predict_proba(X), expected.predict_proba(X), atol=1e-4)


def test_an_unknown_device_is_named():
    with pytest.raises(ValueError, match=r"'device' parameter of SVC .*'cuda'.* Got 'numpy'"):
        SVC(device="numpy").fit(*blobs())
