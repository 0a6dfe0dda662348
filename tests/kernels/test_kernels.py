"""Built-in, composed and user-defined kernels, against independent formulas."""

import math
import pickle
from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.gaussian_process import kernels as gp
from sklearn.metrics import pairwise
from sklearn.model_selection import GridSearchCV

from kerneltrick import SVC, SVR, check_kernel, kernels
from kerneltrick.kernels import (
    ChiSquared,
    Cosine,
    Gaussian,
    HistogramIntersection,
    Laplacian,
    Linear,
    Matern,
    Polynomial,
    RationalQuadratic,
    Sigmoid,
    Spectrum,
    Tanimoto,
)
from tests.oracles.optimality import kkt_violation
from tests.support.problems import (
    ESTIMATORS,
    REGRESSORS,
    assert_exact,
    blobs,
    bounded_product,
    host_gram,
    values,
)

WIDTHS = np.linspace(1, 4, 12)


@kernels.of_distance
def Cauchy(distance, scale=1.0, power=1):
    return 1 / (1 + (distance / scale) ** 2) ** power


@kernels.of_distance
def Wendland(distance, radius=1.0):
    return math.pow(1 - distance / radius, 8) if distance < radius else 0.0


@kernels.of_inner_product
def Exponential(product, gamma=1.0):
    return np.exp(gamma * product)


@kernels.of_rows
def Anova(x, z, gamma=1.0):
    total = 0.0
    for a, b in zip(x, z):  # noqa: B905
        total += math.exp(-gamma * (a - b) ** 2)
    return total / len(x)


def tanimoto(X, Z):
    union = (X * X).sum(1)[:, None] + (Z * Z).sum(1) - X @ Z.T
    return np.divide(X @ Z.T, union, out=np.ones_like(union), where=union > 0)


def rbf(X, Z, gamma):
    return np.exp(-gamma * cdist(X, Z, "sqeuclidean"))


CASES = {
    "Laplacian": (Laplacian(0.1), lambda X, Z: pairwise.laplacian_kernel(X, Z, 0.1)),
    **{f"Matern {nu}": (Matern(4, nu), gp.Matern(4, nu=nu)) for nu in (0.5, 1.5, 2.5)},
    "RationalQuadratic": (RationalQuadratic(3, 0.7), gp.RationalQuadratic(3, 0.7)),
    "Cosine": (Cosine(), pairwise.cosine_similarity),
    "ChiSquared": (ChiSquared(0.2), lambda X, Z: pairwise.chi2_kernel(X, Z, 0.2)),
    "Intersection": (
        HistogramIntersection(),
        lambda X, Z: cdist(X, Z, "cityblock") / -2 + (X.sum(1)[:, None] + Z.sum(1)) / 2,
    ),
    "Tanimoto": (Tanimoto(), tanimoto),
    "widths": (Gaussian(sigma=WIDTHS), gp.RBF(WIDTHS)),
    "columns": (
        Gaussian(gamma=0.2).on([7, 1, -1]),
        lambda X, Z: rbf(X[:, [7, 1, 11]], Z[:, [7, 1, 11]], 0.2),
    ),
    "sum": (
        0.5 * Gaussian(gamma=0.2).on([0, 1]) + Tanimoto().on(slice(2, None)),
        lambda X, Z: 0.5 * rbf(X[:, :2], Z[:, :2], 0.2) + tanimoto(X[:, 2:], Z[:, 2:]),
    ),
    "product": (
        ((Cosine() + 1) * Gaussian(gamma=0.05).on(0)).on(slice(3, 9)),
        lambda X, Z: (
            (pairwise.cosine_similarity(X[:, 3:9], Z[:, 3:9]) + 1) * rbf(X[:, 3:4], Z[:, 3:4], 0.05)
        ),
    ),
    "of_distance": (Cauchy(3.0, power=2), lambda X, Z: (1 + cdist(X, Z) ** 2 / 9) ** -2),
    "with if": (Wendland(radius=30.0), lambda X, Z: np.maximum(0, 1 - cdist(X, Z) / 30) ** 8),
    "of_inner_product": (Exponential(0.02), lambda X, Z: np.exp(0.02 * X @ Z.T)),
    "of_rows": (
        Anova(0.3),
        lambda X, Z: sum(rbf(X[:, [j]], Z[:, [j]], 0.3) for j in range(12)) / 12,
    ),
}
every_kernel = pytest.mark.parametrize("name", CASES)


def counts(n, form="dense"):
    rng = np.random.default_rng(0)
    y = np.arange(n) % 2
    X = rng.gamma(2, 0.5 + np.outer(y, np.arange(12) % 2))
    if form != "dense":
        X *= rng.random(X.shape) < 0.15 + 0.15 * np.outer(y, np.arange(12) % 2)
    X[:2] = 0
    return 1.0 * (X > 0) if form == "binary" else X, y


@every_kernel
@pytest.mark.parametrize("form", ["dense", "sparse", "binary"])
def test_values_by_numpy_and_by_tiles(name, form):
    (kernel, formula), X = CASES[name], counts(150, form)[0]
    expected = formula(X, X)
    data = X if form == "dense" else sparse.csr_array(X)
    assert_allclose(kernel(data, X[:40]), expected[:, :40], atol=1e-12)
    exact = host_gram(kernel.bound(None), data, 1)
    for gram in (exact, exact.as_float32()):
        for coef in (np.eye(150)[9], np.random.default_rng(0).normal(size=150)):
            sums, bound = bounded_product(gram, coef)
            assert (abs(sums - coef @ expected) <= bound + 1e-11).all()
            assert bound.max() < 0.1


@every_kernel
@pytest.mark.parametrize(("n", "form"), [(80, "dense"), (1800, "dense"), (1800, "sparse")])
def test_every_estimator_is_exact(name, n, form):
    (kernel, formula), (X, y) = CASES[name], counts(n, form)
    K, data = formula(X, X), X if form == "dense" else sparse.csr_array(X)
    for estimator in ESTIMATORS:
        target = y + X[:, 0] / 4 if estimator in REGRESSORS else y
        model = estimator(kernel=kernel)
        model.set_params(**{"nu": 0.9} if hasattr(model, "nu") else {}).fit(data, target)
        coef = sparse.csr_array(model.dual_coef_).toarray()[0]
        assert_allclose(
            values(model, data), K[:, model.support_] @ coef + model.intercept_, atol=1e-9
        )
        if estimator is SVC:
            assert_array_equal(model.predict(data), values(model, data) >= 0)
        assert kkt_violation(model.set_params(kernel="precomputed"), K, target) <= 1e-3


@every_kernel
def test_kernels_clone_pickle_and_pass_the_check(name):
    kernel, (X, y) = CASES[name][0], counts(60)
    check_kernel(kernel, X)
    model = SVC(kernel=kernel).fit(X, y)
    assert clone(model).kernel == kernel
    assert_array_equal(values(pickle.loads(pickle.dumps(model)), X), values(model, X))


@pytest.mark.parametrize(
    "kernel", [Laplacian(0.1), ChiSquared(0.1), Tanimoto(), Cosine()], ids=repr
)
def test_very_wide_rows_with_unseen_columns(kernel):
    X, y = counts(200, "sparse")
    X[:100, 9:] = 0
    narrow = sparse.csr_array(X)
    wide = sparse.csr_array((narrow.data, narrow.indices * 10**6, narrow.indptr), (200, 12 * 10**6))
    expected = values(SVC(kernel=kernel, tol=1e-8).fit(X[:100], y[:100]), X)
    assert_allclose(
        values(SVC(kernel=kernel, tol=1e-8).fit(wide[:100], y[:100]), wide), expected, atol=1e-6
    )


def sequences(n):
    rng = np.random.default_rng(0)
    odds = [[0.3, 0.3, 0.2, 0.2], [0.2, 0.2, 0.3, 0.3]]
    return ["".join(rng.choice(list("ACGé"), rng.integers(60), p=odds[i % 2])) for i in range(n)]


@pytest.mark.parametrize("k", [1, 3, 9])
def test_spectrum_counts_substrings(k):
    strings = ["", "A", *sequences(30)]
    bags = [Counter(s[i : i + k] for i in range(len(s) - k + 1)) for s in strings]
    expected = [[sum(a[mer] * b[mer] for mer in a) for b in bags] for a in bags]
    assert_array_equal(Spectrum(k)(strings), expected)


@pytest.mark.parametrize("container", [list, np.array, pd.Series])
@pytest.mark.parametrize(
    "kernel", [Spectrum(2, True), Spectrum(6, True) + 0.5 * Spectrum(1, True)], ids=repr
)
def test_spectrum_in_an_estimator(kernel, container):
    strings, y = sequences(1700), np.arange(1500) % 2
    model = SVC(kernel=kernel).fit(container(strings[:1500]), y)
    K = kernel(strings, strings[:1500])
    expected = K[:, model.support_] @ model.dual_coef_[0] + model.intercept_
    assert_allclose(model.decision_function(container(strings)), expected, atol=1e-9)
    assert_array_equal(model.predict(container(strings)), expected >= 0)
    assert kkt_violation(model.set_params(kernel="precomputed"), K[:1500], y) <= 1e-3


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_columns_by_name_with_text_beside_numbers(frame):
    X, y = blobs(60)
    strings = sequences(60)
    table = frame({"age": X[:, 0], "gene": strings, "income": X[:, 1]})
    kernel = Gaussian().on(["income", "age"]) * Spectrum(1, normalize=True).on("gene")
    K = Gaussian()(X) * Spectrum(1, normalize=True)(strings)
    assert_allclose(kernel(table), K)
    expected = SVC(kernel="precomputed").fit(K, y).decision_function(K)
    assert_allclose(SVC(kernel=kernel).fit(table, y).decision_function(table), expected, atol=1e-6)


def test_nested_parameters_are_searchable():
    X, y = blobs()
    table = pd.DataFrame(X, columns=["age", "income"])
    kernel = 0.5 * Gaussian().on(["age", "income"]) + 0 * Linear()
    grid = {"kernel__k1__k2__kernel__sigma": [1e-4, 2], "kernel__k1__k1__value": [1]}
    search = GridSearchCV(SVC(kernel=kernel), grid).fit(table, y)
    assert search.best_estimator_.kernel_.k1.k2.kernel.sigma == 2
    search = GridSearchCV(SVR(kernel=Cauchy()), {"kernel__scale": [1e-4, 2.0]}).fit(X, y)
    assert search.best_params_ == {"kernel__scale": 2}


def test_feature_map_of_a_composition():
    X, y = blobs(40, 3)
    kernel = 2 * Polynomial(2).on([0, 1]) * Cosine() + Linear().on(2) + 1
    features = kernel.feature_map(X)
    assert_allclose(features @ features.T, kernel(X))
    model = SVC(kernel=kernel).fit(X, y)
    assert_allclose(features @ model.w_ - model.b_, model.decision_function(X), atol=1e-9)


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (ChiSquared(), "at least 0, but row 0 has -0.13"),
        (Linear() + HistogramIntersection().on(1), "at least 0, but row 0"),
        (Gaussian(sigma=[1, 2, 3]), "3 widths, but X has 2"),
        (Linear().on("age"), "no column named 'age': pass a data frame"),
        (Linear().on([0, 2]), "which has 2"),
        (Linear().on(slice(2, None)), "which has 2"),
        (Spectrum().on(0), "takes strings, but row 0"),
        (Spectrum(), "one column, not 2"),
        (kernels.of_inner_product(lambda product: np.log(product))(), "NaN or infinity"),
        (kernels.of_rows(lambda x, z: x[0] * z[1])(), "must be symmetric"),
    ],
)
def test_input_that_a_kernel_cannot_take(kernel, message):
    with pytest.raises(ValueError, match=message):
        SVC(kernel=kernel).fit(*blobs())


def test_negative_counts_at_prediction():
    X, y = counts(30)
    with pytest.raises(ValueError, match="row 2 has -"):
        SVC(kernel=ChiSquared()).fit(X, y).predict(-X)


def test_bad_constructions():
    for make in (
        lambda: -1 * Linear(),
        lambda: Matern(nu=2),
        lambda: Linear().on([]),
        lambda: Cauchy("wide"),
    ):
        with pytest.raises(ValueError, match=r"at least 0|parameter of"):
            make()


def test_check_kernel_explains_failures():
    X = blobs(50)[0]
    with pytest.raises(ValueError, match=r"not positive semidefinite.*rows.*eigenvalues from -"):
        check_kernel(Sigmoid(), X)
    with pytest.raises(ValueError, match=r"k\(x, x\) is -"):
        check_kernel(lambda A, B: -A @ B.T, X)
    with pytest.raises(ValueError, match="must be symmetric"):
        check_kernel(lambda A, B: A @ (B + 1).T, X)


@pytest.mark.parametrize(
    "kernel",
    [
        2 * (kernels.Gaussian() + 0.5) + kernels.Linear().on([0]),
        (kernels.Cosine() + 3 * kernels.Laplacian()).on([1, 2]) * 0.5,
        kernels.Gaussian() * (kernels.Constant(1) + 2),
        kernels.Gaussian() * kernels.Laplacian() + 1,
    ],
    ids=repr,
)
def test_weighted_sums_in_large_fits_and_predictions(kernel):
    X, y = blobs(7000, 3)
    model = SVC(kernel=kernel).fit(X, y)
    assert_exact(model, X, y)
    expected = kernel(X[:200], model.support_vectors_) @ model.dual_coef_[0] + model.intercept_
    np.testing.assert_allclose(model.decision_function(X[:200]), expected, atol=1e-8)
