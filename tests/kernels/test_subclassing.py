"""A new kernel is one class, written with public names only, and then works everywhere."""

import pickle
import subprocess
import sys

import cloudpickle
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import clone

from kerneltrick import SVC, check_kernel, kernels
from kerneltrick.kernels import SQUARED_DISTANCE, Formula, Kernel, Linear, of_distance
from tests.support.problems import assert_exact, bounded_product, host_gram, sparse_task


def cauchy(squared_distance, rate):
    return 1 / (1 + rate * np.maximum(squared_distance, 0))


class DampedCauchy(Kernel):
    metric = SQUARED_DISTANCE
    is_positive_semidefinite = True

    def __init__(self, scale=1.0):
        self.scale = scale

    def formula(self):
        return Formula(cauchy, numbers=(self.scale**-2,))

    def embed(self, X):
        X = super().embed(X)
        return X.arcsinh() if sparse.issparse(X) else np.arcsinh(X)

    @property
    def smoothness(self):
        return self.scale**2

    def rounding_error(self, reach, error, unit):
        return 4 * unit, error / self.smoothness


def damped_cauchy(X, Z):
    return 1 / (1 + cdist(np.arcsinh(X), np.arcsinh(Z), "sqeuclidean") / 4)


CASES = {
    "alone": (DampedCauchy(scale=2.0), damped_cauchy),
    "in a sum": (
        DampedCauchy(scale=2.0) + 0.5 * Linear().on([0, 1]),
        lambda X, Z: damped_cauchy(X, Z) + 0.5 * X[:, :2] @ Z[:, :2].T,
    ),
}
dense_and_sparse = pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])


@dense_and_sparse
@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("n", [80, 1800])
def test_it_fits_exactly_and_predicts_like_its_gram_matrix(n, name, form):
    kernel, gram = CASES[name]
    rows, labels = sparse_task(SVC, n + 50, 30, density=0.15)
    X, y, new = rows[:n], labels[:n], rows[n:]
    model = SVC(kernel=kernel, tol=1e-6).fit(form(X), y)
    assert_exact(model, form(X), y)
    precomputed = SVC(kernel="precomputed", tol=1e-6).fit(gram(X, X), y)
    expected = precomputed.decision_function(gram(new, X))
    assert_allclose(model.decision_function(form(new)), expected, atol=1e-4)
    assert_array_equal(model.predict(form(new)), precomputed.predict(gram(new, X)))


@dense_and_sparse
def test_it_runs_in_float32_within_its_stated_error(form):
    X = sparse_task(SVC, 150, 30, density=0.15)[0]
    gram = host_gram(DampedCauchy(scale=2.0), form(X), 1).as_float32()
    assert gram.dtype == np.float32
    coef = np.eye(150)[9]
    sums, bound = bounded_product(gram, coef)
    assert (abs(sums - coef @ damped_cauchy(X, X)) <= bound).all()


@pytest.mark.parametrize("name", CASES)
def test_it_clones_pickles_and_passes_the_check(name):
    kernel = CASES[name][0]
    X, y = sparse_task(SVC, 60, 30, density=0.15)
    check_kernel(kernel, X)
    model = SVC(kernel=kernel).fit(X, y)
    assert clone(model).kernel == kernel
    restored = pickle.loads(pickle.dumps(model))
    assert_array_equal(restored.decision_function(X), model.decision_function(X))


def test_a_class_that_is_sent_whole_to_another_process_keeps_its_metric():
    @of_distance
    def Distance(distance):
        return distance

    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer)([[1, 1]], [[4, 5]]).item())"
    printed = subprocess.check_output(
        [sys.executable, "-c", code], input=cloudpickle.dumps(Distance())
    )
    assert float(printed) == 5


@pytest.mark.parametrize("name", kernels.__all__)
def test_public_names_pickle_as_themselves(name):
    exported = getattr(kernels, name)
    assert pickle.loads(pickle.dumps(exported)) is exported
    if isinstance(exported, type):
        assert exported.__module__ == "kerneltrick.kernels"


def test_decorated_functions_keep_their_own_module():
    assert of_distance(cauchy).__module__ == __name__
