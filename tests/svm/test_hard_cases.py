"""Inputs on which other SVM tools are wrong, hang or mislead."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process.kernels import RBF
from sklearn.metrics.pairwise import chi2_kernel, rbf_kernel

from kerneltrick import SVC, SVCCV, SVR, NuSVC, NuSVR, OneClassSVM
from tests.support.problems import (
    CLASSIFIERS,
    ESTIMATORS,
    REGRESSORS,
    assert_exact,
    blobs,
    primal_objective,
    task,
    values,
)

every_estimator = pytest.mark.parametrize("estimator", ESTIMATORS)
every_classifier = pytest.mark.parametrize("estimator", CLASSIFIERS)
both_containers = pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
# One size for the solver of whole blocks, and one for working sets.
both_sizes = pytest.mark.parametrize("n", [100, 2500])


@both_containers
@pytest.mark.parametrize("offset", [0, 1e3, 1e4, 1e5, 1e6])
def test_linear_model_ignores_the_origin(offset, container):
    X, y = blobs()
    model = SVC(kernel="linear").fit(container(X + offset), y)
    assert_allclose(model.w_, [0.914, 0.980], atol=1e-3)
    hinge = np.maximum(0, 1 - (2 * y - 1) * model.decision_function(X + offset))
    assert model.w_ @ model.w_ / 2 + hinge.sum() == pytest.approx(40.18, abs=0.01)


@both_sizes
@pytest.mark.parametrize("estimator", [*CLASSIFIERS, *REGRESSORS])
def test_every_linear_formulation_ignores_the_origin(estimator, n):
    X, y = task(estimator, n)
    near = estimator(kernel="linear", tol=1e-6).fit(X, y)
    far = estimator(kernel="linear", tol=1e-6).fit(X + 1e6, y)
    assert_allclose(values(far, X + 1e6), values(near, X), atol=1e-3)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.filterwarnings("ignore:The columns' scales")
def test_one_far_off_column_in_sparse_data(kernel):
    X, y = blobs(600)
    rare = sparse.random_array((600, 50), density=0.02, rng=0)
    near, far = (sparse.hstack([sparse.csr_array(X + shift), rare], "csr") for shift in (5, 1e7))
    models = [SVC(kernel=kernel, gamma=0.5, tol=1e-6).fit(Z, y) for Z in (near, far)]
    assert_allclose(values(models[1], far), values(models[0], near), atol=1e-4)


@both_sizes
@both_containers
@every_estimator
def test_gaussian_model_ignores_the_origin(estimator, container, n):
    X, y = task(estimator, n)
    far = X + 1.7e9
    rounded = far - 1.7e9
    expected = values(estimator(gamma=0.5, tol=1e-6).fit(rounded, y), rounded)
    model = estimator(gamma=0.5, tol=1e-6).fit(container(far), y)
    assert_allclose(values(model, container(far)), expected, atol=1e-3)


def test_polynomial_on_a_large_constant_column():
    X = [[3, 7e4], [5, 7e4]]
    model = SVC(kernel="poly", degree=2, gamma=0.5).fit(X, [0, 1])
    assert_allclose(model.decision_function(X), [-1, 1], atol=1e-4)


def test_polynomial_far_from_the_origin_is_optimal_or_names_the_scale(recwarn):
    X, y = blobs(60, sep=1)
    model = SVC(kernel="poly").fit(X + 100, y)
    if model.solve_report_.converged:
        assert_exact(model, X + 100, y)
    else:
        assert "scale" in str(recwarn.pop(ConvergenceWarning).message)
    assert model.score(X + 100, y) > 0.7


def test_huge_polynomial_is_solved_or_refused():
    X, y = blobs(40)
    model = SVC(kernel="poly", degree=10, gamma=1)
    try:
        model.fit(X * 100, y)
    except ValueError as error:
        assert "Scale the features" in str(error)  # noqa: PT017
    else:
        assert_exact(model, X * 100, y)


@every_estimator
def test_overflowing_kernel_is_refused(estimator):
    X, y = task(estimator, 40)
    with pytest.raises(ValueError, match="beyond float64"):
        estimator(kernel="poly", degree=100, gamma=1).fit(X * 100, y)


def test_scale_gamma_of_sparse_data_far_from_the_origin():
    X, y = blobs()
    assert SVC().fit(sparse.csr_array(X + 1e9), y).kernel_.gamma == pytest.approx(0.348, abs=1e-3)


@both_containers
def test_rounding_level_variance_counts_as_zero(container):
    X = np.full((30, 3), 0.1)
    assert SVC().fit(container(X), np.arange(30) % 2).kernel_.gamma == 1
    X[::2] = np.nextafter(0.1, 1)
    assert SVC().fit(container(X), np.arange(30) % 2).kernel_.gamma == 1


def test_badly_scaled_linear_problem():
    X, y = blobs(sep=1)
    X *= [1, 1e4]
    model = SVC(kernel="linear").fit(X, y)
    assert primal_objective(model, X, y) == pytest.approx(60.36, abs=0.01)
    assert model.score(X, y) == 0.74
    assert model.n_iter_[0] < 20_000


def test_huge_c():
    X, y = blobs(sep=0.5)
    model = SVC(kernel="linear", C=1e7).fit(X, y)
    assert primal_objective(model, X, y) == pytest.approx(8.244e8, rel=1e-4)
    assert model.score(X, y) == 0.62
    assert model.n_iter_[0] < 20_000


@both_sizes
@pytest.mark.parametrize(
    "model",
    [
        SVC(kernel="linear", C=1e6),
        SVC(C=1e6),
        SVC(kernel="poly", C=1e5),
        SVR(kernel="linear", C=1e6),
        SVR(C=1e5),
        NuSVR(kernel="linear", C=1e6),
        NuSVR(C=1e5),
    ],
    ids=repr,
)
def test_ill_conditioned_problems_take_few_steps(model, n):
    X, y = task(type(model), n, sep=0.5)
    assert_exact(model.fit(X, y), X, y)
    assert np.max(model.n_iter_) < 200 * n + 100_000


@pytest.mark.parametrize(
    ("kernel", "X", "y"),
    [
        ("linear", [[0, 0], [1, 1], [0, 1], [1, 0]], [0, 0, 1, 1]),
        ("rbf", [[0, 0], [0, 0], [1, 1]], [0, 1, 1]),
        ("linear", *blobs(5000, d=20, sep=0.3)),
        ("poly", *blobs(3000)),
        ("rbf", *blobs(3000, d=1)),
    ],
    ids=["xor", "opposite duplicates", "large linear", "large polynomial", "large Gaussian"],
)
def test_hard_margin_on_inseparable_data(kernel, X, y):
    with pytest.raises(ValueError, match="not separable with this kernel"):
        SVC(kernel=kernel, C=math.inf).fit(X, y)


def test_hard_tube_that_cannot_hold_the_data():
    with pytest.raises(ValueError, match="within epsilon"):
        SVR(kernel="linear", C=math.inf).fit(*task(SVR))
    with pytest.raises(ValueError, match="finite C"):
        NuSVR(C=math.inf).fit(*task(SVR))


@both_sizes
@every_estimator
def test_unreachable_tolerance_stops_at_rounding_level(estimator, n):
    X, y = task(estimator, n)
    with pytest.warns(ConvergenceWarning, match="rounding level"):
        model = estimator(tol=1e-18).fit(X, y)
    assert model.solve_report_.status == "stalled"
    assert model.solve_report_.violation < 1e-10
    assert model.fit_status_ == 1


def test_indefinite_sigmoid_warns_and_repeats():
    X, y = blobs(80, sep=3)
    with pytest.warns(UserWarning, match="indefinite"):
        first, second = (SVC(kernel="sigmoid").fit(X + 3, y) for _ in range(2))
    assert_array_equal(first.dual_coef_, second.dual_coef_)


@every_classifier
@pytest.mark.parametrize("by_class", [False, True])
def test_class_without_weight_keeps_its_place(estimator, by_class):
    X, y = blobs(60, k=3, sep=4)
    model = estimator(probability=True, class_weight={0: 0} if by_class else None)
    model.fit(X, y, sample_weight=None if by_class else y != 0)
    centres = [[0, 0], [4, 4], [8, 8]]
    assert_array_equal(model.predict(centres), [1, 1, 2])
    assert_array_equal(model.classes_, [0, 1, 2])
    assert model.dual_coef_.shape == (2, len(model.support_))
    assert model.intercept_.shape == model.n_support_.shape == model.n_iter_.shape == (3,)
    assert_array_equal(model.predict_proba(centres)[:, 0], 0)
    assert_array_equal(model.decision_function(centres).argmax(axis=1), [1, 1, 2])


@every_estimator
@pytest.mark.parametrize("kernel", ["linear", "precomputed"])
def test_support_refers_to_the_callers_rows(estimator, kernel):
    X, y = task(estimator, 40)
    X, weight = X + 3, np.arange(40) >= 10
    data = X @ X.T if kernel == "precomputed" else X
    model = estimator(kernel=kernel).fit(data, y, sample_weight=weight)
    assert model.support_.min() >= 10
    assert_exact(model, data, y, weight)
    by_hand = X @ X[model.support_].T @ model.dual_coef_[0] + model.intercept_
    assert_allclose(values(model, data), by_hand, atol=1e-9)


@both_sizes
@every_estimator
def test_weights_equal_repeated_rows(estimator, n):
    X, y = task(estimator, n)
    rng = np.random.default_rng(2)
    weight = rng.integers(0, 4, n) + (y > 0.5)
    repeated = rng.permutation(np.repeat(np.arange(n), weight))
    options = {"class_weight": "balanced"} if estimator in CLASSIFIERS else {}
    weighted = estimator(**options).fit(X, y, sample_weight=weight)
    plain = estimator(**options).fit(X[repeated], y[repeated])
    assert_allclose(values(weighted, X), values(plain, X), rtol=1e-9, atol=1e-9)
    assert_exact(plain, X[repeated], y[repeated])


@every_classifier
def test_class_weight_scales_the_box_but_not_gamma(estimator):
    X, y = blobs()
    model = estimator(class_weight={1: 2}).fit(X, y)
    assert model.kernel_ == estimator().fit(X, y).kernel_
    same = estimator(gamma=model.kernel_.gamma).fit(X, y, sample_weight=1 + y)
    assert_allclose(values(model, X), values(same, X), atol=1e-8)


@every_estimator
def test_bad_weights(estimator):
    X, y = task(estimator)
    weight = np.ones(100)
    weight[7] = np.nan
    with pytest.raises(ValueError, match="sample_weight contains NaN at row 7"):
        estimator().fit(X, y, sample_weight=weight)
    weight[7] = -1
    with pytest.warns(UserWarning, match="negative for 1 rows, the first being row 7"):
        model = estimator().fit(X, y, sample_weight=weight)
    without = estimator().fit(np.delete(X, 7, axis=0), np.delete(y, 7))
    assert_allclose(values(model, X), values(without, X), atol=1e-9)


@pytest.mark.parametrize("n", [300, 3000])
@pytest.mark.parametrize("nu", [1e-6, 0.01, 0.2])
def test_one_class_rejects_about_nu(nu, n):
    X, _ = blobs(n, d=3)
    assert nu - 60 / n <= (OneClassSVM(nu=nu).fit_predict(X) == -1).mean() <= nu


@pytest.mark.parametrize("nu", [0.5, 1])
def test_one_class_on_equal_rows(nu):
    assert_array_equal(OneClassSVM(nu=nu).fit_predict(np.ones((10, 2))), 1)


def test_one_class_with_nu_of_one():
    model = OneClassSVM(nu=1).fit(blobs()[0])
    assert np.isfinite(model.offset_).all()
    assert_array_equal(model.dual_coef_, 1)


def test_infeasible_nu_states_the_largest():
    X, y = blobs(40)[0], np.arange(40) >= 36
    with pytest.raises(ValueError, match=r"infeasible.*False and True.*at most 0\.2,"):
        NuSVC().fit(X + 3 * y[:, None], y)
    model = NuSVC(nu=0.2, probability=True).fit(X + 3 * y[:, None], y)
    assert np.isfinite(model.predict_proba(X)).all()
    assert_exact(model, X + 3 * y[:, None], y)


@both_sizes
@pytest.mark.parametrize("scale", [1e-6, 1e4])
def test_nu_model_ignores_the_units(scale, n):
    X, y = blobs(n)
    expected = NuSVC(kernel="linear", tol=1e-6).fit(X, y).decision_function(X)
    model = NuSVC(kernel="linear").fit(X * scale, y)
    assert_allclose(model.decision_function(X * scale), expected, atol=0.1)


def test_regression_on_tiny_targets():
    X, y = task(SVR)
    model = SVR(C=1e-6, epsilon=1e-7).fit(X, y * 1e-6)
    assert_allclose(model.predict(X) * 1e6, SVR().fit(X, y).predict(X), atol=0.01)


@every_classifier
def test_one_row_per_class_ranks_its_own_class_first(estimator):
    X = np.eye(4)
    assert_array_equal(
        estimator(probability=True).fit(X, range(4)).predict_proba(X).argmax(1), range(4)
    )


@pytest.mark.parametrize("seed", range(8))
def test_probability_never_falls_with_the_decision_value(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(40, 3)), rng.integers(0, 2, 40)
    model = SVC(probability=True).fit(X, y)
    assert (np.diff(model.predict_proba(X)[np.argsort(model.decision_function(X)), 1]) >= 0).all()


@pytest.mark.parametrize("estimator", REGRESSORS)
@both_containers
def test_targets_inside_the_tube_give_the_constant_model(estimator, container):
    X, y = container(blobs(20)[0]), np.linspace(2, 2.05, 20)
    model = SVR().fit(X, y)
    assert model.support_.size == 0
    assert_allclose(model.predict(X), 2.025)
    assert_allclose(estimator().fit(X, np.full(20, 2.0)).predict(X), 2)


@every_estimator
def test_prediction_uses_fitted_state_only(estimator):
    X, y = task(estimator)
    rows = X.copy()
    model = estimator(gamma=0.5).fit(X, y)
    expected = values(estimator(gamma=0.5).fit(X, y), rows)
    model.set_params(kernel="precomputed", gamma=9, degree=1, coef0=4)
    X[:] = 0
    assert_array_equal(values(model, rows), expected)


def test_time_limit_returns_a_usable_model():
    X, y = blobs(20_000, d=10, k=3, sep=1)
    with pytest.warns(ConvergenceWarning, match="time_limit"):
        model = SVC(time_limit=1e-9).fit(X, y)
    assert model.solve_report_.status == "time_limit"
    assert model.score(X, y) > 0.8


@pytest.mark.parametrize("model", [SVR(epsilon=0), NuSVR()], ids=repr)
def test_each_target_has_its_own_scale(model):
    X, y = task(SVR)
    Y = np.column_stack([y * 1e-5, np.ones(100), y * 1e3])
    together = model.fit(X, Y).predict(X)
    for column, target in enumerate(Y.T):
        assert_allclose(together[:, column], model.fit(X, target).predict(X), rtol=1e-6)


@pytest.mark.parametrize("estimator", REGRESSORS)
def test_targets_that_differ_only_by_rounding(estimator):
    X, y = blobs()
    assert_allclose(estimator().fit(X, np.where(y, 0.3, 0.1 + 0.2)).predict(X), 0.3)


def test_parameters_of_a_callable_kernel_are_fitted_state():
    X, y = blobs()
    model = SVC(kernel=RBF(1.0)).fit(X, y)
    expected = model.decision_function(X)
    assert_array_equal(model.set_params(kernel__length_scale=0.01).decision_function(X), expected)


def test_warm_start_to_the_constant_model_leaves_no_residue():
    X, y = task(SVR, 300)
    model = SVR(C=3.3, warm_start=True).fit(X, y, sample_weight=np.geomspace(0.1, 9, 300))
    assert model.set_params(epsilon=5).fit(X, y).support_.size == 0


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@every_estimator
def test_single_warm_steps_reach_the_optimum(estimator):
    X, y = task(estimator, 20)
    model = estimator(warm_start=True, max_iter=1)
    assert any(model.fit(X, y).solve_report_.violation < 0.01 for _ in range(1000))


def centred_on_the_second(A, B):
    return (A - B.mean(axis=0)) @ (B - B.mean(axis=0)).T


@pytest.mark.parametrize(
    "kernel",
    [
        centred_on_the_second,
        lambda A, B: centred_on_the_second(B, A).T,
        lambda A, B: rbf_kernel(A, B, gamma=1 / np.vstack([A, B]).var()),
        lambda A, B: A @ B.T / len(A),
        lambda A, B: A @ B.T / abs(A @ B.T).max(),
        lambda A, B: A @ B.T + np.eye(len(A), len(B)),
    ],
)
@pytest.mark.parametrize("n", [6, 150, 3000])
def test_a_kernel_that_depends_on_its_batch_is_refused(kernel, n):
    X, y = blobs(n, k=3)
    for model in (SVC(kernel=kernel), SVR(kernel=kernel), OneClassSVM(kernel=kernel)):
        with pytest.raises(ValueError, match="depend on the batch"):
            model.fit(X, y)


def test_a_kernel_that_only_centres_for_precision_is_accepted():
    X, y = blobs(150, k=3)
    model = SVC(kernel=lambda A, B: rbf_kernel(A - B.mean(axis=0), B - B.mean(axis=0), 0.5))
    assert_array_equal(model.fit(X, y).predict(X), SVC(gamma=0.5).fit(X, y).predict(X))


@both_containers
@every_estimator
def test_support_vectors_are_a_writable_copy(estimator, container):
    X, y = task(estimator)
    model = estimator().fit(container(X := abs(X)), y)
    expected = values(estimator().fit(container(X), y), X)
    if container is np.asarray:
        assert chi2_kernel(model.support_vectors_, X).shape == (len(model.support_), 100)
    vectors = model.support_vectors_
    (vectors.data if sparse.issparse(vectors) else vectors)[:] = 0
    assert_array_equal(values(model, X), expected)
    refitted = model.fit(X + 1, y)
    assert_array_equal(refitted.support_vectors_, X[refitted.support_] + 1)


@pytest.mark.parametrize("estimator", [*ESTIMATORS, SVCCV])
def test_a_subclass_can_make_a_parameter_a_property(estimator):
    class Halving(estimator):
        @property
        def tol(self):
            return self._tol

        @tol.setter
        def tol(self, value):
            self._tol = value / 2

    assert Halving(tol=0.5).fit(*task(estimator, 30)).tol == 0.25
