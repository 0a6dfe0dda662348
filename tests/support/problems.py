"""Small generated problems, and the checks that most tests end with."""

import tracemalloc

import numpy as np

from kerneltrick import SVC, SVR, NuSVC, NuSVR, OneClassSVM
from kerneltrick._core.gram.factory import HostBuilder, gram_of
from kerneltrick._core.gram.rows import in_best_layout
from kerneltrick._core.solver.gradient import Gradient
from tests.oracles.optimality import kkt_violation

CLASSIFIERS = [SVC, NuSVC]
REGRESSORS = [SVR, NuSVR]
ESTIMATORS = [*CLASSIFIERS, *REGRESSORS, OneClassSVM]


def blobs(n=100, d=2, k=2, sep=1.5):
    y = np.arange(n) % k
    return np.random.default_rng(0).normal(size=(n, d)) + sep * y[:, None], y


def task(estimator, n=100, d=2, k=2, sep=1.5):
    """Blobs, with a noisy real target if the estimator is a regressor."""
    X, y = blobs(n, d, k, sep)
    if estimator in REGRESSORS:
        return X, np.sin(X[:, 0]) + y + 0.2 * np.random.default_rng(1).normal(size=n)
    return X, y


def sparse_task(estimator, n, d, density, binary=False):
    rng = np.random.default_rng(0)
    X = (rng.random((n, d)) < density) * (1.0 if binary else rng.uniform(0.2, 1, (n, d)))
    score = X @ rng.normal(size=d) + 0.3 * rng.normal(size=n)
    return X, score if estimator in REGRESSORS else (score > np.median(score)).astype(int)


def values(model, X):
    return model.decision_function(X) if hasattr(model, "decision_function") else model.predict(X)


def assert_exact(model, X, y=None, sample_weight=None):
    assert model.solve_report_.status == "converged"
    assert kkt_violation(model, X, y, sample_weight) <= model.tol


def host_gram(kernel, X, threads=2):
    """The Gram matrix that a fit would get for these rows, if none of them were equal."""
    return gram_of(kernel, HostBuilder(lambda: X, lambda: in_best_layout(X, threads), threads))


def bounded_product(gram, coef):
    """K × coef as the solver computes it, and the solver's bound on its error."""
    gradient = Gradient(np.arange(len(coef)), gram, gram, 2)
    gradient.update(coef)
    return gradient.values, gradient.error


def peak_bytes(action):
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def primal_objective(model, X, y):
    hinge = np.maximum(0, 1 - (2 * y - 1) * model.decision_function(X))
    return (model.coef_**2).sum() / 2 + model.C * hinge.sum()
