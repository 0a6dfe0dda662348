"""The compiled kernel values against NumPy's, in every layout and precision."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from kerneltrick._core.gram.base import padded
from kerneltrick._core.gram.cache import CachedGram
from kerneltrick._core.gram.tiles.gram import TiledGram
from kerneltrick._core.solver.gradient import Gradient
from kerneltrick.kernels import Gaussian, Linear, Polynomial, Sigmoid

KERNELS = [
    Gaussian(gamma=0.1),
    Gaussian(gamma=9),
    Linear(),
    Polynomial(3, 1, 0.1),
    Sigmoid(0.1, -1),
]


def rows(layout, n=333, d=37):
    rng = np.random.default_rng(0)
    X, mask = rng.normal(size=(n, d)), rng.random((n, d)) < 0.15
    mask[5] = False
    if layout == "dense":
        return X + 1
    return sparse.csr_array(X * mask if layout == "sparse" else 1.0 * mask)


def product(gram, sources, coef, targets, threads=1):
    out = np.zeros((2, len(targets)))
    gram.add_product(sources, coef, targets, out, threads)
    return out


@pytest.mark.parametrize("layout", ["dense", "sparse", "binary"])
@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
def test_blocks_and_products(kernel, layout):
    X, rng = rows(layout), np.random.default_rng(1)
    K, exact = kernel(X), TiledGram(kernel, X, 1)
    for gram, tolerance in ((exact, 1e-12), (exact.as_float32(), 2e-4)):
        for count, width in [(1, 1), (5, 9), (49, 33), (97, 65), (3, 333), (200, 130)]:
            sources, targets = rng.permutation(333)[:count], rng.permutation(333)[:width]
            expected, coef = K[np.ix_(sources, targets)], rng.normal(size=count)
            block = np.empty((count, width), gram.dtype)
            gram.block(sources, targets, block, np.arange(count), 1)
            assert_allclose(block, expected, rtol=tolerance, atol=tolerance)
            square = np.empty((width, padded(width)), gram.dtype)
            gram.square(targets, square, 2)
            assert_allclose(square[:, :width], K[np.ix_(targets, targets)], tolerance, tolerance)
            sums, magnitudes = product(gram, sources, coef, targets)
            assert_allclose(magnitudes, abs(coef) @ abs(expected), 10 * tolerance, 10 * tolerance)
            assert_allclose(sums, coef @ expected, atol=tolerance * (1 + magnitudes.max()))


@pytest.mark.parametrize("layout", ["dense", "sparse", "binary"])
@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
def test_a_product_by_symmetry_is_the_plain_one(kernel, layout):
    gram, rng = TiledGram(kernel, rows(layout, 1800), 1), np.random.default_rng(1)
    for count in 1, 63, 64, 129, 1700:
        own, coef = rng.permutation(1800)[:count], rng.normal(size=count)
        one, three, expected = *np.ones((2, 2, count)), 1 + product(gram, own, coef, own)
        gram.add_own_product(own, coef, one, 1)
        gram.add_own_product(own, coef, three, 3)
        assert_allclose(one, expected, rtol=0, atol=1e-13 * expected[1].max())
        assert_array_equal(one, three)


@pytest.mark.parametrize(("sources", "targets"), [(1.0, 1.0), (0.7, 1.0), (1.0, 0.7), (0.8, 0.8)])
def test_a_check_by_symmetry_saves_values_and_keeps_its_bound(sources, targets):
    X, rng = rows("dense", 1500, 6), np.random.default_rng(1)
    kernel = Gaussian(gamma=0.1)
    gram = TiledGram(kernel, X, 1)
    coef = rng.normal(size=1500) * (rng.random(1500) < sources)
    points = np.flatnonzero(rng.random(1500) < targets)
    gradient = Gradient(np.arange(1500), gram, gram, 2)
    gradient.recompute(coef, points)
    expected = kernel(X[points], X).astype(np.longdouble) @ coef
    assert (abs(gradient.values[points] - expected) <= gradient.error[points]).all()
    assert gradient.error.max() < 1e-9
    assert gradient.kernel_values < 0.8 * np.count_nonzero(coef) * len(points)


def test_a_second_check_builds_on_the_first_and_keeps_its_bound():
    X, rng, kernel = rows("dense", 400, 6), np.random.default_rng(1), Gaussian(gamma=0.1)
    gram, coef = TiledGram(kernel, X, 1), rng.normal(size=400)
    gradient, K = Gradient(np.arange(400), gram, gram, 1), kernel(X).astype(np.longdouble)
    for points in np.arange(10, 300), np.arange(5, 305), np.arange(0, 310, 2):
        coef = coef + (rng.random(400) < 0.05)
        gradient.kernel_values = 0
        gradient.recompute(coef, points)
        assert (abs(gradient.values - K @ coef) <= gradient.error)[points].all()
    assert gradient.error.max() < 1e-10
    assert gradient.kernel_values < 0.2 * 400 * len(points)


def test_elementary_functions_are_accurate_to_float64():
    X = np.concatenate([[0, 1], np.linspace(-25, 25, 4001), np.geomspace(1e-12, 1, 99)])[:, None]
    everyone, out = np.arange(len(X)), np.empty((1, len(X)))
    TiledGram(Sigmoid(), X, 1).block(everyone[1:2], everyone, out, everyone[:1], 1)
    assert_allclose(out[0], np.tanh(X[:, 0]), rtol=2e-15)
    TiledGram(Gaussian(gamma=1), X, 1).block(everyone[:1], everyone, out, everyone[:1], 1)
    assert_allclose(out[0], np.exp(-(X[:, 0] ** 2)), rtol=3e-13, atol=1e-270)
    assert_allclose(out[0], np.exp(-(X[:, 0] ** 2)), rtol=0, atol=5e-16)


@pytest.mark.parametrize("layout", ["dense", "sparse"])
@pytest.mark.parametrize("budget", [50_000, 10**7])
def test_cache_changes_no_bit(layout, budget):
    gram = TiledGram(Gaussian(gamma=0.05), rows(layout), 1).as_float32()
    rng = np.random.default_rng(0)
    cache, no_cache = (CachedGram(gram, np.arange(333), room) for room in (budget, 0))
    for _ in range(12):
        sources, targets = rng.integers(0, 333, 110), np.sort(rng.permutation(333)[:150])
        coef = rng.normal(size=110)
        sums = product(cache, sources, coef, targets)
        assert_array_equal(sums, product(no_cache, sources, coef, targets))
        assert_allclose(sums, product(gram, sources, coef, targets), atol=1e-6 * sums.max())
        squares = np.empty((2, 150, 160), np.float32)
        cache.square(targets, squares[0], 1)
        gram.square(targets, squares[1], 1)
        assert_array_equal(*squares)


@pytest.mark.parametrize("layout", ["dense", "sparse"])
@pytest.mark.parametrize("budget", [0, 50_000, 10**7])
def test_a_cache_sums_as_the_tiles_do_unless_those_go_by_sign(layout, budget):
    gram = TiledGram(Polynomial(3, 1, 0.1), rows(layout), 1).as_float32()
    cache, rng = CachedGram(gram, np.arange(333), budget), np.random.default_rng(0)
    for _ in range(12):
        terms = rng.integers(0, 333, 110), rng.normal(size=110)
        targets = np.sort(rng.permutation(333)[:150])
        assert_array_equal(product(cache, *terms, targets), product(gram, *terms, targets))


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_skipping_distant_rows_changes_nothing(container):
    rng = np.random.default_rng(0)
    X = np.hstack([np.eye(20)[rng.integers(0, 20, 3000)], rng.random((3000, 2))])
    kernel, coef, everyone = Gaussian(gamma=30), rng.normal(size=3000), np.arange(3000)
    gram = TiledGram(kernel, container(X), 1)
    order = gram.spatial_order(everyone)
    assert_allclose(
        product(gram, everyone, coef, order, 2)[0], (coef @ kernel(X))[order], atol=1e-12
    )
