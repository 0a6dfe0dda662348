"""The columns' statistics against NumPy's, when the rows are tallied in pieces."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from kerneltrick._core import policy
from kerneltrick._core.data.columns import describe


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_pieces_add_up_whatever_the_threads(container, monkeypatch):
    monkeypatch.setattr(policy, "TALLIED_ENTRIES", 1)
    rng = np.random.default_rng(0)
    X = rng.normal(3, 2, size=(5003, 11)) * (rng.random((5003, 11)) < 0.4)
    weight = rng.uniform(0.1, 2, 5003)
    assert policy.tallied_pieces(entries=np.count_nonzero(X), columns=11) > 3
    one, three = (describe(container(X), weight, threads) for threads in (1, 3))
    mean = np.average(X, axis=0, weights=weight)
    variance = np.average((X - mean) ** 2, axis=0, weights=weight)
    assert_allclose(one, [mean, variance, X.min(axis=0), X.max(axis=0)], rtol=1e-12)
    assert_array_equal(one, three)
