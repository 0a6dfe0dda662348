"""Every path through the solver, against independent optimality conditions and LIBSVM."""

import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning

import kerneltrick
from kerneltrick import SVC, SVR, NuSVC, NuSVR
from kerneltrick.kernels import Gaussian
from tests.oracles.optimality import kkt_violation
from tests.support.problems import (
    ESTIMATORS,
    REGRESSORS,
    assert_exact,
    blobs,
    sparse_task,
    task,
    values,
)

every_estimator = pytest.mark.parametrize("estimator", ESTIMATORS)
PATHS = {
    "whole block": lambda estimator: task(estimator, 150, 4, k=3),
    "one round": lambda estimator: task(estimator, 900, 4),
    "stages": lambda estimator: task(estimator, 5000, 4),
    "cached rows": lambda estimator: task(estimator, 1500, 400, sep=0.1),
    "many pairs": lambda estimator: task(estimator, 3000, 60, k=4, sep=0.3),
    "sparse": lambda estimator: sparse_task(estimator, 2500, 500, 0.04),
    "binary": lambda estimator: sparse_task(estimator, 3000, 60, 0.1, binary=True),
}


@every_estimator
@pytest.mark.parametrize("path", PATHS)
def test_every_kind_of_input_is_exact(estimator, path):
    X, y = PATHS[path](estimator)
    model = estimator().fit(X, y)
    assert_exact(model, X, y)
    assert model.solve_report_.violation == pytest.approx(kkt_violation(model, X, y), abs=1e-9)


@every_estimator
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
@pytest.mark.parametrize(("n", "k"), [(120, 3), (1500, 2)])
def test_agrees_with_libsvm(estimator, kernel, n, k):
    X, y = task(estimator, n, 3, k)
    options = {"kernel": kernel, "tol": 1e-6, "coef0": 1}
    ours = estimator(**options).fit(X + 1, y)
    theirs = getattr(svm, estimator.__name__)(**options).fit(X + 1, y)
    expected = values(theirs, X)
    assert_allclose(values(ours, X), expected, atol=2e-3 * abs(expected).max())
    for name in ("dual_coef_", "intercept_", "n_support_", "support_", "support_vectors_"):
        assert getattr(ours, name).dtype == getattr(theirs, name).dtype
        assert getattr(ours, name).ndim == getattr(theirs, name).ndim


def test_pair_layout_matches_scikit_learn():
    X, y = blobs(200, 3, k=5)
    options = {"tol": 1e-8, "decision_function_shape": "ovo"}
    ours, theirs = SVC(**options).fit(X, y), svm.SVC(**options).fit(X, y)
    assert_array_equal(ours.support_, theirs.support_)
    assert_allclose(ours.dual_coef_, theirs.dual_coef_, atol=1e-3)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-5)
    assert_array_equal(ours.predict(X), theirs.predict(X))


def test_many_small_pairs_share_one_matrix():
    X, y = blobs(2000, 300, k=40, sep=0.05)
    model, unshared = SVC().fit(X, y), SVC(cache_size=1).fit(X, y)
    assert_exact(model, X, y)
    assert "stored_matrix" in set(model.solve_report_.methods) - set(unshared.solve_report_.methods)
    assert_array_equal(model.dual_coef_, unshared.dual_coef_)


@pytest.mark.parametrize("estimator", [SVC, SVR])
def test_narrow_kernel_with_many_free_variables(estimator):
    X, y = task(estimator, 7000, 3, sep=0.5)
    model = estimator(gamma=40, C=10).fit(X, y)
    assert "spatial_order" in model.solve_report_.methods
    assert_exact(model, X, y)
    expected = model.kernel_(X, model.support_vectors_) @ model.dual_coef_[0] + model.intercept_
    assert_allclose(values(model, X), expected, atol=1e-11)


@settings(max_examples=250, derandomize=True, deadline=None, database=None)
@given(
    name=st.sampled_from([estimator.__name__ for estimator in ESTIMATORS]),
    kernel=st.sampled_from(["rbf", "linear", "poly", "sigmoid"]),
    n=st.sampled_from([6, 30, 200, 800, 2300]),
    d=st.sampled_from([1, 2, 7, 40]),
    log_c=st.integers(-2, 3),
    log_scale=st.integers(-6, 6),
    offset=st.sampled_from([0, 0, 3, 1e4]),
    is_weighted=st.booleans(),
    is_coarse=st.booleans(),
    is_sparse=st.booleans(),
    shrinking=st.booleans(),
    seed=st.integers(0, 2**16),
)
def test_random_problems_are_optimal(
    name, kernel, n, d, log_c, log_scale, offset, is_weighted, is_coarse, is_sparse, shrinking, seed
):
    rng, estimator = np.random.default_rng(seed), getattr(kerneltrick, name)
    y = np.arange(n) % rng.integers(2, 4)
    X = rng.normal(size=(n, d)) + y[:, None] * 2 / np.sqrt(d)
    X = np.round(X) if is_coarse else X
    X *= rng.random(X.shape) < (0.25 if is_sparse else 1)
    y = y + 0.3 * rng.normal(size=n) if estimator in REGRESSORS else y
    can_move = kernel == "rbf" or (kernel == "linear" and name != "OneClassSVM")
    X = (X + offset * can_move) * 10.0 ** (log_scale if kernel != "linear" else min(log_scale, 1))
    weight = rng.choice([0.5, 1, 2, 3], n) * ((np.arange(n) < 6) | (rng.random(n) < 0.9))
    weight = weight if is_weighted else None
    model = estimator(kernel=kernel, shrinking=shrinking)
    model.set_params(
        **{"C": 10.0**log_c} if hasattr(model, "C") else {"nu": rng.uniform(0.05, 0.25)}
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The (margin is zero|kernel is indefinite|columns')")
        model.fit(sparse.csr_array(X) if is_sparse else X, y, sample_weight=weight)
    assert_exact(model, X, y, weight)


@pytest.mark.parametrize("path", ["stages", "cached rows", "many pairs", "sparse"])
@pytest.mark.parametrize("estimator", [SVC, NuSVC, SVR])
def test_fit_depends_on_neither_threads_nor_row_order_nor_container(estimator, path):
    X, y = PATHS[path](estimator)
    order = np.random.default_rng(0).permutation(len(y))
    expected = values(estimator(n_jobs=1).fit(X, y), X[:200])
    for model in (
        estimator(n_jobs=2).fit(X, y),
        estimator(n_jobs=5).fit(sparse.csr_array(X[order]), y[order]),
    ):
        assert_allclose(values(model, X[:200]), expected, rtol=0, atol=1e-11)


@pytest.mark.parametrize("cache_size", [1e-3, 0.5])
@pytest.mark.parametrize("estimator", [SVC, NuSVR])
def test_tiny_cache_is_still_exact(estimator, cache_size):
    X, y = PATHS["cached rows"](estimator)
    assert_exact(estimator(cache_size=cache_size).fit(X, y), X, y)


@every_estimator
@pytest.mark.parametrize("path", ["stages", "cached rows"])
def test_tight_tolerance(estimator, path):
    X, y = PATHS[path](estimator)
    assert_exact(estimator(tol=1e-9).fit(X, y), X, y)


@pytest.mark.parametrize("k", [2, 4])
@pytest.mark.parametrize("kernel", ["rbf", "poly"])
def test_labels_are_those_of_float64_even_on_the_boundary(kernel, k):
    X, y = blobs(3000, 3, k, sep=1)
    model = SVC(kernel=kernel, C=100, decision_function_shape="ovo").fit(X, y)
    first, second = X[:400].copy(), X[401:801].copy()
    for _ in range(30):  # Bisect towards the boundary, far past float32's resolution.
        middle = (first + second) / 2
        is_same = model.predict(middle) == model.predict(first)
        first[is_same], second[~is_same] = middle[is_same], middle[~is_same]
    rows = np.vstack([first, second, [[1e25, 0, 0]]])
    decisions = model.decision_function(rows).reshape(len(rows), -1) * (-1 if k == 2 else 1)
    winners = np.where(decisions > 0, *np.triu_indices(k, 1))
    assert_array_equal(model.predict(rows), [np.bincount(row).argmax() for row in winners])


@pytest.mark.parametrize("path", ["stages", "sparse", "binary"])
def test_a_rows_result_does_not_depend_on_its_batch(path):
    X, y = PATHS[path](SVC)
    model = SVC().fit(X, y)
    rows = np.vstack([X[:99], X[:1] + 1e6])
    expected = model.kernel_(rows, model.support_vectors_) @ model.dual_coef_[0] + model.intercept_
    assert_allclose(model.decision_function(rows), expected, atol=1e-11)
    assert_array_equal(
        [model.decision_function(row[None])[0] for row in rows], model.decision_function(rows)
    )


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_narrow_kernel_on_huge_values(container):
    X, y = sparse_task(SVC, 300, 40, 0.1)
    X = np.vstack([X * 1e8, X * 1e8 + 0.3 * (X > 0)])
    model = SVC(kernel=Gaussian(gamma=1)).fit(container(X), np.tile(y, 2))
    assert_exact(model, X, np.tile(y, 2))


@every_estimator
@pytest.mark.parametrize("n", [200, 4000])
def test_max_iter_stops_and_warm_start_finishes(estimator, n):
    X, y = task(estimator, n)
    with pytest.warns(ConvergenceWarning, match=r"max_iter=9\)"):
        model = estimator(max_iter=9, warm_start=True).fit(X, y)
    assert np.all(model.n_iter_ == 9)
    assert (model.solve_report_.status, model.fit_status_) == ("max_iter", 1)
    assert np.isfinite(values(model, X)).all()
    assert_exact(model.set_params(max_iter=-1).fit(X, y), X, y)
    assert np.max(model.fit(X, y).n_iter_) <= 0.2 * np.max(estimator().fit(X, y).n_iter_)


@pytest.mark.parametrize("estimator", [SVC, SVR, NuSVR])
@pytest.mark.parametrize("C", [0.8, 1.2])
def test_warm_start_after_a_change_of_c(estimator, C):
    X, y = task(estimator, 4000, 4, k=3)
    model = estimator(warm_start=True).fit(X, y).set_params(C=C).fit(X, y)
    assert_exact(model, X, y)
    assert model.solve_report_.iterations < estimator(C=C).fit(X, y).solve_report_.iterations


@every_estimator
def test_warm_start_on_other_data_is_still_exact(estimator):
    X, y = task(estimator, 300, k=3)
    model = estimator(warm_start=True).fit(X, y)
    assert_exact(model.fit(X[::-1] + 1, np.roll(y, 1)), X[::-1] + 1, np.roll(y, 1))
    assert_exact(model.fit(X[:50], y[:50]), X[:50], y[:50])


@pytest.mark.parametrize("estimator", REGRESSORS)
@pytest.mark.parametrize("n", [80, 2500])
def test_several_targets(estimator, n):
    X, y = task(estimator, n)
    Y = np.column_stack([y, X[:, 1] ** 2, np.ones(n)])
    model = estimator(tol=1e-6).fit(X, Y)
    assert_exact(model, X, Y)
    assert model.dual_coef_.shape == (3, len(model.support_))
    singly = [estimator(tol=1e-6).fit(X, target).predict(X) for target in Y.T]
    assert_allclose(model.predict(X), np.transpose(singly), atol=1e-3)


@pytest.mark.parametrize(
    "options", [{"gamma": 0}, {"kernel": "poly", "degree": 0}, {"kernel": "sigmoid", "gamma": 0}]
)
def test_constant_kernels(options):
    X, y = blobs(31)
    expected = svm.SVC(**options).fit(X, y).decision_function(X)
    assert_allclose(SVC(**options).fit(X, y).decision_function(X), expected, atol=1e-9)
