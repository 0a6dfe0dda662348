"""Computing a block's rows on demand, and reading a move from them, change no bit of a fit."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from kerneltrick import SVC, SVR, NuSVC, NuSVR, OneClassSVM, kernels
from kerneltrick._core import policy
from kerneltrick._core.gram.base import Gram, padded
from kerneltrick._core.gram.tiles.gram import TiledGram
from kerneltrick._core.gram.tiles.lazy_block import write_ahead
from tests.support.problems import assert_exact, sparse_task, task

KERNELS = [
    kernels.Gaussian(gamma=0.1),
    kernels.Gaussian(gamma=90),
    kernels.Polynomial(3, 1, 0.1),
    kernels.Laplacian(0.1),
    kernels.Tanimoto(),
]


@pytest.mark.parametrize("layout", ["dense", "sparse", "binary"])
@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
def test_rows_are_those_of_the_whole_block(kernel, layout):
    rng = np.random.default_rng(0)
    X = rng.random((600, 19))
    if layout != "dense":
        X = sparse.csr_array(X * (X < 0.2) if layout == "sparse" else 1.0 * (X < 0.2))
    exact = TiledGram(kernel, X, 1)
    for gram in exact, exact.as_float32():
        rows = rng.integers(600, size=rng.integers(400, 600))
        whole, K = np.full((2, len(rows), padded(len(rows))), np.nan, gram.dtype)
        gram.square(rows, whole, 1)
        if (lazy := gram.lazy_square(rows, K)) is None:
            assert gram._plan.repairs
            continue
        assert_array_equal(K.diagonal(), whole.diagonal())
        write_ahead(lazy, np.arange(0, len(rows), 2))
        assert_array_equal(K[::2], whole[::2])
        assert np.isnan(K[1::2, 0]).all()


@pytest.mark.parametrize(
    ("model", "data"),
    [
        (SVC(C=10), task(SVC, 5000, 4, sep=0.5)),
        (SVC(), task(SVC, 1500, 8, k=3)),
        (SVC(), sparse_task(SVC, 3000, 60, 0.1, binary=True)),
        (SVC(kernel="linear", C=10), task(SVC, 1200, 4, sep=0.5)),
        (NuSVC(), task(SVC, 1000, 4)),
        (SVR(), task(SVR, 550, 8)),
        (NuSVR(), task(SVR, 2500, 3)),
        (OneClassSVM(), task(SVC, 2500, 3)),
    ],
    ids=lambda value: repr(value) if hasattr(value, "fit") else "",
)
def test_fits_stay_the_same(model, data, monkeypatch):
    # Reading a row that was never written would spread these NaNs.
    monkeypatch.setattr(Gram, "block_memory", lambda _, size: np.full(size, 255, np.uint8))
    results = []
    for n_jobs in 1, 2, 5:
        model.set_params(n_jobs=n_jobs).fit(*data)
        assert "lazy_rows" in model.solve_report_.methods
        results.append((model.dual_coef_.copy(), model.solve_report_))
    assert_exact(model, *data)

    monkeypatch.setattr(policy, "LAZY_VALUE_BYTES", 0)
    model.fit(*data)
    assert "lazy_rows" not in model.solve_report_.methods
    for coef, report in results:
        assert_array_equal(coef, model.dual_coef_)
        assert report == results[0][1]
