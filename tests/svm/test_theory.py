"""The textbook's mathematics, through the public API."""

import math
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import pairwise
from sklearn.model_selection import GridSearchCV

from kerneltrick import SVC
from kerneltrick.kernels import Gaussian, Linear, Polynomial, Sigmoid
from tests.support.problems import assert_exact, blobs

FINITE_KERNELS = [Linear(), Polynomial(2), Polynomial(3, coef0=1), Polynomial(4, 2.5, 0.3)]


def test_three_point_circle():
    root = math.sqrt(2)
    model = SVC(kernel=Polynomial(degree=2), C=math.inf)
    model.fit([[0, 0], [root, 0], [0, root]], [-1, 1, 1])
    assert_allclose(model.w_, [1, 1, 0], atol=1e-12)
    assert model.b_ == pytest.approx(1, abs=1e-12)
    assert_allclose(model.alpha_, [1, 0.5, 0.5], atol=1e-12)
    assert model.margin_ == pytest.approx(root, abs=1e-12)


@pytest.mark.parametrize("points", [12, 100, 2000])
@pytest.mark.parametrize(("a", "c"), [(0.5, 1.5), (1, 4)])
def test_rings(a, c, points):
    angles = np.linspace(0, 2 * np.pi, points, endpoint=False)
    ring = np.column_stack([np.cos(angles), np.sin(angles)])
    X, y = np.vstack([math.sqrt(a) * ring, math.sqrt(c) * ring]), np.repeat([-1, 1], points)
    model = SVC(kernel=Polynomial(degree=2), C=math.inf).fit(X, y)
    assert_allclose(model.w_, np.array([1, 1, 0]) * 2 / (c - a), atol=2e-3)
    assert model.b_ == pytest.approx((c + a) / (c - a), abs=2e-3)


@pytest.mark.parametrize("kernel", FINITE_KERNELS, ids=repr)
def test_primal_and_dual_forms_agree(kernel):
    X, y = blobs(d=3)
    model = SVC(kernel=kernel).fit(X, y)
    assert_exact(model, X, y)
    signs = 2 * y[model.support_] - 1
    dual = kernel(X, model.support_vectors_) @ (model.alpha_ * signs) - model.b_
    assert_allclose(kernel.feature_map(X) @ model.w_ - model.b_, dual, atol=1e-9)
    assert_allclose(model.decision_function(X), dual, atol=1e-9)
    assert model.margin_ == pytest.approx(2 / np.linalg.norm(model.w_))
    assert model.b_ == -model.intercept_[0]


def test_offset_comes_from_free_support_vectors():
    X, y = blobs()
    kernel = Gaussian(sigma=1)
    model = SVC(kernel=kernel, tol=1e-9).fit(X, y)
    free = model.support_[(model.alpha_ < 1) & (y[model.support_] == 1)]
    assert_allclose(kernel(X[free], model.support_vectors_) @ model.dual_coef_[0] - 1, model.b_)


def test_offset_without_free_support_vectors_is_the_middle():
    model = SVC(kernel=Linear(), C=0.01).fit([[0], [2]], [0, 1])
    assert_allclose(model.alpha_, 0.01)
    assert model.decision_function([[1]]) == pytest.approx(0)


@pytest.mark.parametrize("n", [100, 3000])
def test_margin_and_duality_gap_match_their_definitions(n):
    X, y = blobs(n)
    kernel = Gaussian(sigma=1)
    model = SVC(kernel=kernel, C=3).fit(X, y)
    squared = model.dual_coef_[0] @ kernel(model.support_vectors_) @ model.dual_coef_[0]
    assert model.margin_ == pytest.approx(2 / math.sqrt(squared), rel=1e-10)
    hinge = np.maximum(0, 1 - (2 * y - 1) * model.decision_function(X)).sum()
    gap = squared + 3 * hinge - model.alpha_.sum()
    assert model.solve_report_.duality_gap == pytest.approx(gap, abs=1e-8)
    stored = SVC(kernel="precomputed", C=3).fit(kernel(X), y)
    # This is another solution within tol. Its margin comes from the solver's float32 gradients.
    squared = stored.dual_coef_[0] @ kernel(X[stored.support_]) @ stored.dual_coef_[0]
    assert stored.margin_ == pytest.approx(2 / math.sqrt(squared), rel=1e-4)


def test_attributes_that_do_not_apply_say_why():
    with pytest.raises(AttributeError, match="infinite"):
        _ = SVC().fit(*blobs()).w_
    with pytest.raises(AttributeError, match="two classes"):
        _ = SVC().fit(*blobs(k=3)).alpha_
    assert not hasattr(SVC(), "b_")


def test_feature_map_of_degree_two():
    assert_allclose(Polynomial(degree=2).feature_map([[3, 5]]), [[9, 25, 15 * math.sqrt(2)]])


@pytest.mark.parametrize("kernel", [*FINITE_KERNELS, Polynomial(20, 1, 0.1)], ids=repr)
@pytest.mark.parametrize("d", [1, 2, 4])
def test_feature_maps_give_the_kernel(kernel, d):
    X = blobs(9, d)[0]
    features = kernel.feature_map(sparse.csr_array(X))
    assert_allclose(features @ features.T, kernel(X), rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize(
    ("kernel", "reason"),
    [
        (Gaussian(), "infinite"),
        (Sigmoid(), "no finite feature map"),
        (Polynomial(2, coef0=-1), "indefinite"),
        (Polynomial(10), "too large"),
    ],
)
def test_feature_maps_that_cannot_be_given(kernel, reason):
    with pytest.raises(ValueError, match=reason):
        kernel.feature_map(np.ones((2, 784)))


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, sparse.coo_matrix])
def test_gram_matrices_match_scikit_learn(container):
    X, Z = blobs(7, 3)[0], blobs(5, 3)[0] + 1
    expected = {
        "linear": Linear(),
        "poly": Polynomial(3, coef0=1, gamma=1 / 3),
        "rbf": Gaussian(sigma=math.sqrt(1.5)),
        "sigmoid": Sigmoid(gamma=1 / 3, coef0=1),
    }
    for name, kernel in expected.items():
        assert_allclose(kernel(container(X), Z), pairwise.pairwise_kernels(X, Z, name))
    assert_allclose(Gaussian()(container(X + 1e8)), Gaussian()(X), atol=1e-7)


@pytest.mark.parametrize(
    "make",
    [
        lambda: Gaussian(sigma=0),
        lambda: Gaussian(gamma=-1),
        lambda: Gaussian(gamma=math.nan),
        lambda: Gaussian(sigma=1, gamma=1),
        lambda: Gaussian().set_params(sigma="wide"),
        lambda: Gaussian().set_params(width=1),
        lambda: Polynomial(degree=2.5),
        lambda: Polynomial(degree=0),
        lambda: Polynomial(2, coef0=math.inf),
    ],
)
def test_bad_kernel_parameters(make):
    with pytest.raises(ValueError, match=r"sigma|gamma|degree|coef0"):
        make()


def test_sigma_and_gamma_clear_each_other():
    model = SVC(kernel=Gaussian(sigma=2)).set_params(kernel__gamma=0.5)
    assert model.kernel.get_params() == {"sigma": None, "gamma": 0.5}
    model.kernel.sigma = 3
    assert clone(model).kernel == pickle.loads(pickle.dumps(model.kernel)) == Gaussian(sigma=3)
    assert model.set_params(**model.get_params()).kernel == Gaussian(sigma=3)


def test_searching_a_kernel_parameter():
    search = GridSearchCV(SVC(kernel=Gaussian(gamma=1)), {"kernel__sigma": [1e-3, 1]})
    assert search.fit(*blobs()).best_params_ == {"kernel__sigma": 1}


@pytest.mark.parametrize("change", [{"gamma": 0.1}, {"degree": 2}, {"coef0": 1}])
def test_estimators_own_kernel_parameters_cannot_be_silently_unused(change):
    with pytest.raises(ValueError, match="kernel__gamma"):
        SVC(kernel=Gaussian(), **change).fit(*blobs())


def test_changing_the_kernel_after_fitting_changes_nothing():
    X, y = blobs()
    model = SVC(kernel=Gaussian(sigma=1)).fit(X, y)
    model.set_params(kernel__sigma=100)
    assert_allclose(model.decision_function(X), SVC(gamma=0.5).fit(X, y).decision_function(X))
