"""A model's sums at new rows, by every route through the tiles, against NumPy's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from kerneltrick import kernels
from kerneltrick._core import policy
from kerneltrick._core.gram.base import Terms
from kerneltrick._core.model.expansions.tiled import TiledExpansion

KERNELS = [
    kernels.Gaussian(gamma=0.05),
    kernels.Laplacian(0.1),
    kernels.Matern(4, 0.5),
    kernels.Sigmoid(0.1, -1),
    kernels.Tanimoto(),
]


def rows(rng, layout, count):
    width = 300 if layout == "wide" else 40
    X, mask = rng.normal(size=(count, width)), rng.random((count, width)) < 0.2
    if layout in ("dense", "wide"):
        return X * (40 / width) ** 0.5
    return sparse.csr_array(X * mask if layout == "sparse" else 1.0 * mask)


def coefficients(rng, sums, count):
    """One sum has every vector. Of several, one is empty, and signs change anywhere."""
    coef = rng.normal(size=(sums, count))
    return coef if sums == 1 else coef * (rng.random(coef.shape) < np.linspace(0, 1, sums)[:, None])


@pytest.mark.parametrize("layout", ["dense", "wide", "sparse", "binary"])
@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
def test_few_rows_and_many_get_the_same_sums(kernel, layout):
    rng = np.random.default_rng(0)
    for count, sums in (1, 1), (31, 3), (200, 1), (333, 7):
        X, Z, coef = rows(rng, layout, count), rows(rng, layout, 70), coefficients(rng, sums, count)
        expansion = TiledExpansion(kernel, X, Terms.of(coef), 2)
        for size in 1, 5, 20, 70:
            sums_there = expansion.sums(Z, slice(0, size))
            assert_allclose(sums_there, coef @ kernel(X, Z[:size]), atol=1e-11)


def test_a_few_rows_need_not_be_flags_like_the_vectors():
    rng, kernel = np.random.default_rng(0), KERNELS[0]
    X, Z, coef = rows(rng, "binary", 100), rows(rng, "dense", 2), coefficients(rng, 1, 100)
    sums = TiledExpansion(kernel, X, Terms.of(coef), 1).sums(Z, slice(0, 2))
    assert_allclose(sums, coef @ kernel(X, Z), atol=1e-12)


@pytest.mark.parametrize("sums", [1, 7])
@pytest.mark.parametrize("layout", ["dense", "wide", "sparse", "binary"])
def test_keeping_panels_changes_no_bit(monkeypatch, layout, sums):
    rng = np.random.default_rng(0)
    X, Z, coef = rows(rng, layout, 300), rows(rng, layout, 5), coefficients(rng, sums, 300)
    kept = TiledExpansion(KERNELS[0], X, Terms.of(coef), 1).sums(Z, slice(0, 5))
    monkeypatch.setattr(policy, "MOST_PANELS_BYTES", 0)
    assert_array_equal(kept, TiledExpansion(KERNELS[0], X, Terms.of(coef), 1).sums(Z, slice(0, 5)))


@pytest.mark.parametrize("sums", [1, 7])
@pytest.mark.parametrize("kernel", [KERNELS[0], KERNELS[3]], ids=repr)
def test_estimates_come_with_their_true_magnitudes(kernel, sums):
    rng = np.random.default_rng(0)
    X, Z, coef = rows(rng, "dense", 333), rows(rng, "dense", 70), coefficients(rng, sums, 333)
    rough = TiledExpansion(kernel, X, Terms.of(coef), 1).rough_sums
    estimates, errors = rough.sums(Z, slice(0, 70))
    assert_allclose(errors.magnitudes, abs(coef) @ abs(kernel(X, Z)), rtol=1e-5)
    assert_allclose(estimates, coef @ kernel(X, Z), atol=1e-6 * errors.magnitudes.max())
