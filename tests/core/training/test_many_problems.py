"""Many classes, many targets and many columns: the same results, in memory that the job needs."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from kerneltrick import SVC, SVR, NuSVC, NuSVR, OneClassSVM
from kerneltrick._core import policy
from tests.support.problems import assert_exact, blobs, peak_bytes, values


@pytest.fixture
def small_parts(monkeypatch):
    def shrink():
        monkeypatch.setattr(policy, "PART_VARIABLES", 1)
        monkeypatch.setattr(policy, "PART_PROBLEMS", 4)

    return shrink


def many_problems(estimator):
    X, y = blobs(210, 3, k=7, sep=1.2)
    X[:14], weight = X[14:28], (np.arange(210) % 4 + 1) * (y != 2)
    return X, y if estimator in (SVC, NuSVC) else np.sin(X[:, :1] * np.arange(13)), weight


@pytest.mark.parametrize(
    "model",
    [SVC(probability=True), NuSVC(probability=True), SVR(), NuSVR(kernel="linear")],
    ids=repr,
)
def test_solving_in_parts_changes_nothing(model, small_parts):
    X, y, weight = many_problems(type(model))
    names = "dual_coef_", "intercept_", "support_", "n_iter_", "probA_", "probB_", "solve_report_"
    whole = [getattr(model.fit(X, y, weight), name, None) for name in names]
    small_parts()
    model.fit(X, y, weight)
    np.testing.assert_equal([getattr(model, name, None) for name in names], whole)
    assert_exact(model, X, y, weight)


@pytest.mark.parametrize("estimator", [SVC, SVR])
def test_parts_resume(estimator, small_parts, tmp_path):
    X, y, weight = many_problems(estimator)
    cold = estimator(warm_start=True).fit(X, y, weight)
    steps = cold.solve_report_.iterations
    small_parts()
    assert cold.fit(X, y, weight).solve_report_.iterations < steps / 5
    with pytest.warns(ConvergenceWarning):
        estimator(checkpoint=tmp_path / "file", max_iter=3).fit(X, y, weight)
    assert_exact(estimator(checkpoint=tmp_path / "file").fit(X, y, weight), X, y, weight)
    resumed = estimator(checkpoint=tmp_path / "file").fit(X, y, weight)
    assert resumed.solve_report_.iterations < steps / 5


def by_hand(model, Z):
    """Each pair's decision value, from the public attributes."""
    K, ends = model.kernel_(Z, model.support_vectors_), np.r_[0, model.n_support_.cumsum()]
    coef = sparse.csr_array(model.dual_coef_).toarray()
    halves = np.array([K[:, a:b] @ coef[:, a:b].T for a, b in itertools.pairwise(ends)])
    first, second = np.triu_indices(len(model.classes_), 1)
    return (halves[first, :, second - 1] + halves[second, :, first]).T + model.intercept_


@pytest.mark.parametrize("classes", [40, 250])
def test_many_classes(classes):
    X = np.random.default_rng(0).normal(size=(4 * classes, 8))
    X, y = 0.3 * X + X[np.arange(len(X)) % classes], np.arange(len(X)) % classes
    model = SVC(probability=True, decision_function_shape="ovo").fit(X, y)
    for Z in (X[:1], X[:70]):
        assert_allclose(model.decision_function(Z), by_hand(model, Z), atol=1e-12)
        assert_array_equal(model.predict(Z), model.predict(X[:200])[: len(Z)])
    pairs, terms = classes * (classes - 1) // 2, len(X) * (classes - 1)
    assert peak_bytes(lambda: model.fit(X, y)) < 40e6 + 50 * terms + 250 * pairs
    assert peak_bytes(lambda: model.predict_proba(X)) < 120e6


@pytest.mark.parametrize("width", [2**12, 2**20, 2**30])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_hashed_columns_cost_only_what_they_hold(width, kernel):
    rng = np.random.default_rng(0)
    columns = rng.choice(width, 500, replace=False)[rng.integers(500, size=(120, 10))]
    X = sparse.csr_array(
        (rng.random(1200), (np.arange(120).repeat(10), columns.ravel())), (120, width)
    )
    model = SVC(kernel=kernel, decision_function_shape="ovo").fit(X[:100], np.arange(100) % 5)
    assert_allclose(model.decision_function(X), by_hand(model, X), atol=1e-12)
    model.fit(X[:100], np.arange(100) % 5)
    assert peak_bytes(lambda: model.predict(X[-1:])) < 1e6
    if kernel == "linear":
        assert peak_bytes(lambda: model.coef_) < 1e6
    if width == 2**12:
        assert_allclose(model.decision_function(X.toarray()), by_hand(model, X), atol=1e-12)


@pytest.mark.parametrize("width", [5000, 70_000])
@pytest.mark.parametrize(
    "model", [SVC(), SVR(kernel="poly"), SVC(kernel="linear"), OneClassSVM()], ids=repr
)
def test_far_more_columns_than_rows(model, width):
    X, y = blobs(40, width, sep=0.02)
    assert_exact(model.fit(X[:30], y[:30]), X[:30], y[:30])
    expected = model.kernel_(X, model.support_vectors_) @ model.dual_coef_[0] + model.intercept_
    for rows in (slice(-1, None), slice(None)):
        assert_allclose(values(model, X[rows]), expected[rows], atol=1e-10)
        assert_allclose(values(model, sparse.csr_array(X[rows])), expected[rows], atol=1e-10)
