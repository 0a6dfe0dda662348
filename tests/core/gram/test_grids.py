"""Tiles of small integers, against NumPy in extended precision and against tiles of reals."""

import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from kerneltrick import SVC, SVR, kernels
from kerneltrick._core import policy
from kerneltrick._core.gram.base import padded
from kerneltrick._core.gram.tiles.gram import TiledGram
from kerneltrick._core.gram.tiles.lazy_block import write_ahead
from kerneltrick._core.policy import Method
from kerneltrick._core.runtime import integer_dot, simd
from tests.core.gram.test_rounding import (
    LONG,
    assert_bounds_hold,
    correlated_rows,
    kernel_and_truth,
)
from tests.support.grids import force_grids
from tests.support.problems import ESTIMATORS, assert_exact, blobs, host_gram, values

ON_PRODUCTS = ["linear", "Gaussian", "polynomial", "sigmoid", "Tanimoto", "rational", "product"]


@pytest.fixture(params=[8, 16])
def bits(request, monkeypatch):
    force_grids(monkeypatch.setattr, [request.param])
    return request.param


@pytest.fixture
def forced(monkeypatch):
    force_grids(monkeypatch.setattr)


def pixels(count, width, density=1.0):
    """With ink in strokes, as neighbouring pixels have."""
    rng = np.random.default_rng(0)
    is_inked = (rng.random((count, width)) < density).repeat(8, axis=1)[:, :width]
    return rng.integers(256, size=(count, width)) * is_inked


def square(gram, rows):
    out = np.empty((len(rows), padded(len(rows))), gram.dtype)
    gram.square(rows, out, 2)
    return out[:, : len(rows)]


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_integer_products_are_exact(bits, container):
    # Widths around a word and a block, and counts around a register and a panel.
    for count, width in (1, 9), (5, 1), (33, 7), (49, 256), (70, 257), (130, 513), (20, 2050):
        X = pixels(count, width, 0.6)
        X[0, :2], X[-1, -1], X[count // 2, 1:-1] = (255, 1)[: min(2, width)], 254, 255
        X -= (bits == 16) * 128 * (X % 3 == 1)
        gram = TiledGram.quickest(kernels.Linear(), container(X.astype(float)), 2)
        assert gram.grid.packing.bits == gram.as_float32().grid.packing.bits == bits
        assert_array_equal(square(gram, np.arange(count)), X @ X.T)
        assert_allclose(square(gram.as_float32(), np.arange(count)), X @ X.T, 1e-6, 1)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("top", [2000, 2896, 2897, 5000, 32000])
def test_sums_never_overflow(forced, container, top):
    X = np.full((40, 1100), float(top))
    X[::2] *= -1
    X[:, :8], X[1] = np.arange(8), np.arange(1100) % 2
    kernel = kernels.Polynomial(degree=1, coef0=0, gamma=1)
    exact = TiledGram.quickest(kernel, container(X), 1)
    assert_array_equal(square(exact, np.arange(40)), X @ X.T)
    lengths = np.linalg.norm(X, axis=1)
    for gram in exact.as_float32(), exact.as_rounded():
        error = abs(square(gram, np.arange(40)) - X @ X.T)
        assert (error <= 3e-4 * np.outer(lengths, lengths)).all()


@pytest.mark.parametrize("layout", ["dense", "sparse", "float32"])
@pytest.mark.parametrize("name", ON_PRODUCTS)
def test_lattices_are_within_their_bounds(bits, name, layout):
    rng = np.random.default_rng(ON_PRODUCTS.index(name))
    for width in 6, 300, 3000:
        base = rng.integers(256, size=(60, 6)) * (rng.random((60, 6)) < 0.8)
        base[:3] = [[0], [1], [255]]
        base = base / 255
        base = base.astype(np.float32).astype(float) if layout == "float32" else base
        repeats = np.full(6, width // 6)
        kernel, K = kernel_and_truth(name, base, repeats, 10 ** rng.uniform(-2, 0))
        X = base.repeat(repeats, axis=1)
        if layout == "sparse":
            X = sparse.csr_array(X)
            X.resize(len(base), 4 * width)
        gram = host_gram(kernel, X, 1)
        assert (gram.integers is Method.LATTICE) == (layout != "float32")
        assert name == "linear" or gram.as_float32().integers is Method.LATTICE
        assert_bounds_hold(gram, K, rng)


@pytest.mark.parametrize("name", ON_PRODUCTS[1:])
def test_rounded_rows_are_within_their_bounds(forced, name):
    rng, rounded = np.random.default_rng(ON_PRODUCTS.index(name)), 0
    for width in 3, 20, 128, 129, 300, 1000, 5000:
        base, repeats = correlated_rows(rng, 40, width)  # Their errors all have one sign.
        others = abs(rng.standard_t(3, (40, min(width, 300)))), np.ones(min(width, 300), int)
        for rows in (base, repeats), others:
            kernel, K = kernel_and_truth(name, *rows, 10 ** rng.uniform(-2, 0))
            gram = host_gram(kernel, rows[0].repeat(rows[1], axis=1), 1).as_rounded()
            rounded += gram.integers is Method.ROUNDED_ROWS
            assert_bounds_hold(gram, K, rng)
    assert rounded >= 7


def test_a_lattice_for_distances_need_not_pass_through_zero(bits):
    X, kernel = (pixels(80, 300, 0.5) / 255 - 0.1307) / 0.3081, kernels.Gaussian(gamma=1e-3)
    gram = TiledGram.quickest(kernel, X, 1)
    assert gram.integers is Method.LATTICE
    assert_allclose(square(gram, np.arange(80)), kernel(X), rtol=1e-13)
    assert not TiledGram.quickest(kernels.Polynomial(2), X, 1).integers


@pytest.mark.parametrize("stray", [0.5, 1 + 1e-11, 256, -1, 1e5, 1e-9])
def test_one_stray_value_is_never_rounded_away(forced, stray):
    X = pixels(400, 64).astype(float)
    X[217, 5] = stray
    products = square(TiledGram.quickest(kernels.Linear(), X, 1), np.arange(400))
    assert_allclose(products, X.astype(LONG) @ X.T, rtol=2e-15)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_lazy_rows_of_integers_are_those_of_a_block(bits, container):
    X, rows = container(pixels(450, 40, 0.5) / 255), np.arange(450)
    gram = TiledGram.quickest(kernels.Gaussian(gamma=0.1), X, 1).as_float32()
    K = np.empty((450, padded(450)), np.float32)
    write_ahead(gram.lazy_square(rows, K), rows)
    assert gram.integers is Method.LATTICE
    assert_array_equal(K[:, :450], square(gram, rows))


def images(density):
    X = pixels(900, 200, density)
    score = X @ np.random.default_rng(1).normal(size=200)
    return X, (score - np.median(score)) / score.std()


@pytest.mark.parametrize("density", [1, 0.2])
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_a_fit_on_a_lattice_is_exact_for_any_threads(forced, estimator, density):
    X, y = images(density)
    X, y = X / 255, y if "SVR" in estimator.__name__ else y > 0
    one, three = (estimator(n_jobs=n).fit(X, y) for n in (1, 3))
    assert "lattice" in one.solve_report_.methods
    assert_exact(one, X, y)
    assert_array_equal(one.dual_coef_, three.dual_coef_)


@pytest.mark.parametrize("dtype", [np.uint8, np.int64, np.float32, np.float64])
def test_whole_numbers_of_any_type_are_a_lattice(forced, dtype):
    X, y = images(1)
    model = SVC().fit(X.astype(dtype), y > 0)
    assert "lattice" in model.solve_report_.methods
    assert_array_equal(model.dual_coef_, SVC().fit(X, y > 0).dual_coef_)


@pytest.mark.parametrize("density", [1, 0.2])
@pytest.mark.parametrize(
    "kernel", [kernels.Gaussian(gamma=0.03), kernels.Polynomial(2, 1, 0.01)], ids=repr
)
@pytest.mark.parametrize("estimator", [SVC, SVR])
def test_new_rows_need_not_be_on_the_lattice(bits, estimator, kernel, density):
    X, y = images(density)
    model = estimator(kernel=kernel).fit(X / 255, y if estimator is SVR else y > 0)
    noise = np.random.default_rng(2).normal(size=X.shape)
    one_off = X / 255
    one_off[-1, 3] += 1e-7
    for Z in X / 255, one_off, (X + noise) / 255, X / 51, -X / 255, X[:1] / 255, X[:3] / 256:
        expected = kernel(Z, model.support_vectors_) @ model.dual_coef_[0] + model.intercept_
        assert_allclose(values(model, Z), expected, rtol=1e-11, atol=1e-11)
        if estimator is SVC:
            assert_array_equal(model.predict(Z), expected > 0)


def test_a_new_row_that_overflows_is_refused(forced):
    X, y = images(1)
    model, Z = SVC(kernel="poly").fit(X, y > 0), X[:50].astype(float)
    Z[7, 0] = 1e200
    with pytest.raises(ValueError, match="Row 7"):
        model.predict(Z)


@pytest.mark.parametrize(("gap", "is_given_up"), [(0.3, False), (0.02, True)])
def test_rounding_is_given_up_where_most_rows_become_support_vectors(monkeypatch, gap, is_given_up):
    monkeypatch.setattr(integer_dot, "DOT_COSTS", {16: 1})
    verdicts, judge = [], policy.gives_up_rounded_rows

    def recorded(**facts):
        verdicts.append(judge(**facts))
        return verdicts[-1]

    monkeypatch.setattr(policy, "gives_up_rounded_rows", recorded)
    X, y = blobs(1500, 400, 2, gap)
    model = SVC().fit(X, y)
    assert "rounded_rows" in model.solve_report_.methods
    assert verdicts.count(True) == is_given_up
    assert_exact(model, X, y)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("threshold", [0, np.inf])
def test_votes_on_rounded_rows_are_those_of_float64(forced, monkeypatch, threshold, classes):
    monkeypatch.setattr(policy, "ROUNDED_VOTE_ERROR", threshold)
    X, y = blobs(600, 300, classes, 0.2)
    model = SVC(decision_function_shape="ovo").fit(X, y)
    # Rows ever closer to a boundary, found by bisecting between two classes.
    low, high, near = X[y == 0][:40], X[y == 1][:40], []
    for _ in range(20):
        middle = (low + high) / 2
        decisions = model.decision_function(middle).reshape(40, -1)[:, :1]
        is_low = decisions > 0 if classes > 2 else decisions < 0
        low, high = np.where(is_low, middle, low), np.where(is_low, high, middle)
        near.append(middle)
    Z = np.vstack([*near, 1e30 * X[:1], 0 * X[:1]])
    decisions = model.decision_function(Z).reshape(len(Z), -1) * (-1 if classes == 2 else 1)
    winners = np.where(decisions > 0, *np.triu_indices(classes, 1))
    assert_array_equal(model.predict(Z), [np.bincount(row).argmax() for row in winners])


def test_an_instruction_that_gives_wrong_sums_is_not_used(forced, monkeypatch):
    assert integer_dot.works(8)
    monkeypatch.setattr(integer_dot, "integer_dot", lambda total, x, z: total)
    monkeypatch.setattr(integer_dot, "works", integer_dot.works.__wrapped__)
    assert TiledGram.quickest(kernels.Linear(), pixels(50, 50) / 255, 1).grid.packing.bits == 16


SHOW_INSTRUCTIONS = """
from kerneltrick._core.gram.base import FLOAT32
from kerneltrick._core.gram.tiles import microkernels as tiles
from kerneltrick._core.runtime import integer_dot, simd
tiles.native = lambda trace, arguments, is_kept: simd.assembly(trace, arguments)
for bits in integer_dot.DOT_COSTS:
    method, packing = tiles.DistanceForm.EXPANSION, tiles.Packing(bits, 128)
    print(tiles.metric_loop(tiles.TileKind(FLOAT32, tiles.RowFormat.DENSE, method, packing)))
"""


@pytest.mark.skipif(not simd.IS_X86, reason="Numba generates code only for its own architecture")
@pytest.mark.parametrize(
    ("name", "features", "instructions"),
    [
        ("haswell", "+avx,+avx2,+fma", ["vpmaddwd"]),
        ("alderlake", "+avx,+avx2,+fma,+avxvnni", ["vpdpbusd"]),
        ("znver4", "+avx,+avx2,+fma,+avx512f,+avx512bw,+avx512vnni", ["vpdpbusd", "vpdpwssd"]),
    ],
)
def test_tiles_use_the_targets_instructions(name, features, instructions):
    target = {"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": features}
    command = [sys.executable, "-c", SHOW_INSTRUCTIONS]
    code = subprocess.check_output(command, env=os.environ | target, text=True)
    assert all(instruction in code for instruction in instructions)
    assert "pmulld" not in code  # Which is what LLVM falls back on.
