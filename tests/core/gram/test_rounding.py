"""The error bounds hold when rounding errors all have one sign, and so do the verdicts on them.

The oracle is NumPy in extended precision, where the platform has it.
"""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from kerneltrick import SVC, kernels
from kerneltrick._core.backends.cuda.gram import device_gram
from kerneltrick._core.gram.precomputed import PrecomputedGram, stored_whole
from kerneltrick._core.solver.gradient import Gradient
from tests.support.devices import default_device
from tests.support.problems import ESTIMATORS, REGRESSORS, assert_exact, bounded_product, host_gram

LONG = np.longdouble
ORACLE_ERROR = 200 * float(np.finfo(LONG).eps)
"""Relative to a sum's magnitude."""


def correlated_rows(rng, count, width):
    """A few distinct columns, and how often each is repeated to make `width`."""
    distinct = min(width, rng.choice([1, 2, 5]))
    base = rng.normal(size=(count, distinct))
    match rng.integers(5):
        case 0:  # Just off a power of two, where rounding is coarsest.
            base = 2.0 ** rng.integers(-1, 2, base.shape) * (1 + 2.0**-24 * rng.choice([0.99, 3]))
        case 1:
            base[:, 0] = 0.1 * rng.choice([1, 30])
        case 2:
            base = base[rng.integers(3, size=count)]
        case 3:
            base = rng.standard_t(2, base.shape) + rng.choice([0, 30])
    repeats = 1 + rng.multinomial(width - distinct, np.ones(distinct) / distinct)
    return abs(base) * 10 ** rng.uniform(-2, 2), repeats


def kernel_and_truth(name, base, repeats, sharpness):
    """A kernel that suits the rows, and its Gram matrix from their distinct columns alone."""
    x, z = base.astype(LONG)[:, None], base.astype(LONG)[None]

    def total(terms):
        return (terms * repeats).sum(axis=2)

    def rate(metric):
        return float(sharpness / (np.median(metric) or metric.max() or 1))

    product, squared, manhattan = total(x * z), total((x - z) ** 2), total(abs(x - z))
    chi = total((x - z) ** 2 / (x + z + LONG(1e-30)))
    gamma, length = rate(squared), rate(squared) ** -0.5
    gaussian, s = np.exp(-gamma * squared), np.sqrt(squared) / length
    norms, slope = product.diagonal(), rate(product)
    return {
        "linear": (kernels.Linear(), product),
        "Gaussian": (kernels.Gaussian(gamma=gamma), gaussian),
        "polynomial": (kernels.Polynomial(3, -1, slope), (slope * product - 1) ** 3),
        "sigmoid": (kernels.Sigmoid(slope, -1), np.tanh(slope * product - 1)),
        "Laplacian": (kernels.Laplacian(rate(manhattan)), np.exp(-rate(manhattan) * manhattan)),
        "chi squared": (kernels.ChiSquared(rate(chi)), np.exp(-rate(chi) * chi)),
        "intersection": (kernels.HistogramIntersection(), total(np.minimum(x, z))),
        "Tanimoto": (
            kernels.Tanimoto(),
            (product + LONG(1e-30)) / (norms[:, None] + norms - product + LONG(1e-30)),
        ),
        "Matern 1/2": (kernels.Matern(length, 0.5), np.exp(-s)),
        "Matern 3/2": (
            kernels.Matern(length, 1.5),
            (1 + np.sqrt(LONG(3)) * s) * np.exp(-np.sqrt(LONG(3)) * s),
        ),
        "rational": (kernels.RationalQuadratic(length, 2), (1 + s * s / 4) ** -2),
        "sum": (
            kernels.Gaussian(gamma=gamma) + slope * kernels.Linear() + 1,
            gaussian + slope * product + 1,
        ),
        "product": (
            kernels.Gaussian(gamma=gamma) * kernels.Polynomial(2, 1, slope),
            gaussian * (slope * product + 1) ** 2,
        ),
    }[name]


NAMES = [
    *("linear", "Gaussian", "polynomial", "sigmoid", "Laplacian", "chi squared", "intersection"),
    *("Tanimoto", "Matern 1/2", "Matern 3/2", "rational", "sum", "product"),
]


def assert_bounds_hold(exact, K, rng):
    count = len(K)
    just_off = np.full(count, 1 + 0.99 * 2.0**-24)
    for gram in {exact, exact.as_float32()}:
        for coef in (just_off, np.full(count, 0.1), rng.normal(size=count), np.eye(count)[7]):
            sums, bound = bounded_product(gram, coef)
            assert (abs(sums - coef @ K) <= bound + ORACLE_ERROR * (abs(coef) @ abs(K))).all()


@pytest.mark.parametrize("layout", ["dense", "sparse", "binary"])
@pytest.mark.parametrize("name", NAMES)
def test_tiles_are_within_their_bounds(name, layout):
    rng = np.random.default_rng(NAMES.index(name))
    for width in (1, 3, 3, 20, 20, 256, 257, 1000, 1000, 50_000):
        base, repeats = correlated_rows(rng, 60 if width < 50_000 else 12, width)
        if layout != "dense":
            base *= rng.random(base.shape) < 0.7
        base = 1.0 * (base > 0) if layout == "binary" else base
        kernel, K = kernel_and_truth(name, base, repeats, 10 ** rng.uniform(-2, 1.5))
        X = base.repeat(repeats, axis=1)
        if layout != "dense":  # With so many empty columns, it stays sparse.
            X = sparse.csr_array(X)
            X.resize(len(base), 4 * width)
        assert_bounds_hold(host_gram(kernel, X, 1), K, rng)


@pytest.mark.parametrize("name", NAMES)
def test_a_device_is_within_its_bounds(name):
    rng = np.random.default_rng(NAMES.index(name))
    for width in (1, 3, 20, 300, 2000):
        base, repeats = correlated_rows(rng, 30, width)
        kernel, K = kernel_and_truth(name, base, repeats, 10 ** rng.uniform(-2, 1.5))
        assert_bounds_hold(
            device_gram(default_device(), kernel, base.repeat(repeats, axis=1)), K, rng
        )


def test_stored_values_keep_the_bounds_of_their_origin():
    rng = np.random.default_rng(0)
    base, repeats = 5 + rng.normal(size=(100, 2)), np.array([3000, 2000])
    kernel, K = kernel_and_truth("Gaussian", base, repeats, 1)
    assert_bounds_hold(
        stored_whole(host_gram(kernel, base.repeat(repeats, axis=1), 1), 100, 1), K, rng
    )
    given = np.full((500, 500), 1 + 0.99 * 2.0**-24) + np.eye(500)
    assert_bounds_hold(PrecomputedGram(given), given.astype(LONG), rng)


def test_skipping_distant_rows_is_within_the_bounds():
    # Every row has crowds of others just past the cutoff, in either precision.
    rng = np.random.default_rng(0)
    for cutoff in (20.01, 42.01):
        base = np.sqrt(cutoff) * (np.arange(2400) % 30)[:, None] + 1e-4 * rng.random((2400, 1))
        gram = host_gram(kernels.Gaussian(gamma=1), base, 1)
        assert gram.spatial_order(np.arange(2400)) is not None
        coef = 1.0 * (np.arange(2400) % 2)
        truth = coef @ np.exp(-((base.astype(LONG) - base[:60].T) ** 2))
        for each in (gram, gram.as_float32()):
            sums, bound = bounded_product(each, coef)
            assert (abs(sums[:60] - truth) <= bound[:60] + ORACLE_ERROR * truth).all()


def test_a_compensated_check_has_a_smaller_bound_that_holds():
    X, coef, rows = np.full((5000, 1), 1.1), np.full(5000, 0.1), np.arange(5000)
    gram, errors = host_gram(kernels.Linear(), X, 1), []
    gradient = Gradient(rows, gram, gram, 1)
    for piece in (None, 8):
        gradient.recompute(coef, rows[:1], piece)
        truth = 5000 * LONG(0.1) * LONG(1.1) ** 2
        assert abs(gradient.values[0] - truth) <= gradient.error[0]
        errors.append(gradient.error[0])
    assert errors[1] < errors[0] / 100


def repeated_columns(count, copies):
    rng = np.random.default_rng(1)
    base = rng.normal(size=(count, 2))
    return base, base.repeat(copies, axis=1), base[:, 0] + rng.normal(size=count) / 2


@pytest.mark.parametrize(
    ("estimator", "count", "copies"),
    [(SVC, 1000, 10_000), (SVC, 300, 25_000), *((each, 700, 2500) for each in ESTIMATORS[1:])],
)
def test_a_fit_on_repeated_columns_is_truly_certified(estimator, count, copies):
    base, X, y = repeated_columns(count, copies)
    y = y if estimator in REGRESSORS else y > 0
    model = estimator(gamma=2 / copies).fit(X, y)
    assert_exact(model.set_params(gamma=2), base, y)  # The same kernel, with none of the rounding.


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_votes_on_repeated_columns_are_those_of_float64(container):
    def spread(X):
        X = container(X)
        if sparse.issparse(X):
            X.resize(X.shape[0], 40_000)
        return X

    base, X, y = repeated_columns(150, 5000)
    model = SVC(gamma=2 / 5000, C=10).fit(spread(X), y > 0)
    narrow = SVC(gamma=2, C=10).fit(base, y > 0)
    # Rows ever closer to the boundary, found by bisecting between the classes.
    low, high = base[narrow.predict(base)][:20], base[~narrow.predict(base)][:20]
    near = []
    for step in range(22):
        middle = (low + high) / 2
        is_low = narrow.predict(middle)[:, None]
        low, high = np.where(is_low, middle, low), np.where(is_low, high, middle)
        near += [middle] * (step > 6)
    Z = spread(np.vstack(near).repeat(5000, axis=1))
    assert_array_equal(model.predict(Z), model.decision_function(Z) > 0)


@pytest.mark.parametrize("scale", [1e-44, 1e-30])
def test_votes_with_coefficients_below_float32(scale):
    base, _, y = repeated_columns(1500, 1)
    model = SVC(C=scale).fit(base, y > np.median(y))
    assert_array_equal(model.predict(base), model.decision_function(base) >= 0)
