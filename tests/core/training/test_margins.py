"""Problems whose optimum is w = 0, or nearly: the model must not be made of rounding errors."""

import io
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import rbf_kernel

import kerneltrick
from kerneltrick import SVC, NuSVC, OneClassSVM, kernels
from tests.support.problems import assert_exact, blobs


def overlapping(count, width=4, noise=2, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(count, width))
    return X, (X[:, 0] + noise * rng.normal(size=count) > 0).astype(int)


def raised(model, *data):
    with pytest.warns(UserWarning, match="margin is zero") as caught:
        model.fit(*data)
    assert f"nu={model.nu_:.6g}" in str(caught[0].message)
    assert model.nu_ > model.nu
    assert_exact(model, *data)
    return model


@pytest.mark.parametrize(
    ("count", "width", "options"),
    [
        (4000, 4, {}),
        (1500, 4, {"tol": 1e-8}),
        (400, 1, {}),
        (1500, 2, {"gamma": 1e-3}),
        (150, 4, {"kernel": "linear"}),
        (3000, 4, {"kernel": "linear"}),
        (1500, 3, {"kernel": "poly", "coef0": 1}),
    ],
)
def test_nu_rises_to_a_model_as_good_as_svc(count, width, options):
    (X, y), new = overlapping(count, width), overlapping(20_000, width, seed=1)
    model = raised(NuSVC(**options), X, y)
    assert model.score(*new) > SVC(**options).fit(X, y).score(*new) - 0.015
    assert model.nu_ < 0.95
    again = NuSVC(nu=model.nu_, **options).fit(X, y)  # It does not warn.
    assert again.nu_ == model.nu_
    assert (again.predict(new[0]) == model.predict(new[0])).mean() > 0.97


def test_a_raised_nu_is_the_same_in_any_units_and_form():
    X, y = overlapping(600, 2)
    expected = raised(NuSVC(kernel="linear"), X, y)
    small = raised(NuSVC(kernel="linear"), X * 1e-5, y)
    assert small.nu_ == pytest.approx(expected.nu_, abs=0.02)
    for data in ((sparse.csr_array(X), y), (X, y, np.full(600, 1e-4)), (X, y, np.full(600, 5))):
        assert raised(NuSVC(kernel="linear"), *data).nu_ == pytest.approx(expected.nu_, abs=1e-3)
    K = rbf_kernel(X)
    plain, scaled = (raised(NuSVC(kernel="precomputed"), each, y).nu_ for each in (K, 100 * K))
    assert plain == pytest.approx(scaled, abs=1e-3)


def test_only_pairs_that_overlap_are_raised():
    X, y = overlapping(1200, 2)
    X, y = np.vstack([X, X[:600] + 8]), np.r_[y, np.full(600, 2)]
    model = raised(NuSVC(), X, y)
    assert_array_equal(model.pair_nu_, [model.nu_, 0.5, 0.5])
    kerneltrick.save(model, file := io.BytesIO())
    loaded = kerneltrick.load(io.BytesIO(file.getvalue()))
    assert_array_equal(loaded.pair_nu_, model.pair_nu_)
    assert model.set_params(nu=0.1).nu_ == loaded.nu_


def test_probabilities_and_warm_starts_after_nu_has_risen():
    (X, y), (Z, truth) = overlapping(1500, 2), overlapping(20_000, 2, seed=1)
    model = raised(NuSVC(probability=True, warm_start=True), X, y)
    expected = log_loss(truth, SVC(probability=True).fit(X, y).predict_proba(Z))
    assert log_loss(truth, model.predict_proba(Z)) < expected + 0.005
    before = model.decision_function(Z)
    assert_allclose(raised(model, X, y).decision_function(Z), before, atol=0.01)


def test_a_thin_margin_that_generalises_is_kept():
    def spirals(count, seed):
        rng = np.random.default_rng(seed)
        turn, y = rng.uniform(0, 6 * np.pi, count), rng.integers(2, size=count)
        X = turn[:, None] * np.column_stack([np.cos(turn + np.pi * y), np.sin(turn + np.pi * y)])
        return X + 0.2 * rng.normal(size=X.shape), y

    (X, y), new = spirals(1000, 0), spirals(5000, 1)
    with warnings.catch_warnings(action="ignore"):
        model = NuSVC().fit(X, y)
    assert_exact(model, X, y)
    assert model.score(*new) > SVC().fit(X, y).score(*new) + 0.15


def test_classes_that_are_close_but_apart_keep_their_nu():
    X, y = blobs(300, k=2, sep=8)
    X, y = np.vstack([X * 1e-4, X[:150] + 5]), np.r_[y, np.full(150, 2)]
    model = NuSVC(nu=0.2).fit(X, y)
    assert_exact(model, X, y)
    assert (model.nu_, model.score(X, y)) == (0.2, 1)


@pytest.mark.parametrize("count", [100, 3000])
@pytest.mark.parametrize("nu", [1e-7, 0.0004, 0.01, 1])
@pytest.mark.parametrize("gamma", [1e-7, 1e-4, 0.1])
@pytest.mark.parametrize("tol", [1e-3, 0.5, 1e6])
def test_far_rows_are_outliers(count, nu, gamma, tol):
    X = 100 * np.random.default_rng(0).normal(size=(count, 5))
    model = OneClassSVM(nu=nu, gamma=gamma, tol=tol).fit(X)
    assert_exact(model, X)
    assert model.offset_ > 0
    assert_array_equal(model.predict(X[:50] + 1e6), -1)
    assert (model.predict(X) == -1).mean() <= nu or tol > 1e-3


@pytest.mark.parametrize("kernel", [kernels.Laplacian(), 1e-6 * kernels.Matern()], ids=repr)
def test_far_rows_are_outliers_for_any_kernel_that_fades(kernel):
    X = 100 * np.random.default_rng(0).normal(size=(3000, 5))
    model = OneClassSVM(nu=0.0004, kernel=kernel).fit(X, sample_weight=np.geomspace(1e-3, 9, 3000))
    assert_array_equal(model.predict(np.vstack([X[:5] + 1e6, X[-5:]])), [-1] * 5 + [1] * 5)


@pytest.mark.parametrize("limit", [{"max_iter": 0}, {"max_iter": 3}, {"time_limit": 1e-9}])
def test_far_rows_are_outliers_when_a_limit_stops_the_fit(limit):
    X = 100 * np.random.default_rng(0).normal(size=(3000, 5))
    with pytest.warns(ConvergenceWarning):
        model = OneClassSVM(nu=0.0004, gamma=0.1, **limit).fit(X)
    assert_array_equal(model.predict(X[:50] + 1e6), -1)


@pytest.mark.parametrize("count", [100, 3000])
def test_rows_around_the_origin_have_no_linear_frontier(count):
    X = np.random.default_rng(0).normal(size=(count, 3))
    with pytest.warns(UserWarning, match="no frontier"):
        model = OneClassSVM(kernel="linear").fit(X)
    assert_array_equal(model.predict(X), 1)
