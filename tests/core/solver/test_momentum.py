"""Momentum keeps β feasible and its gradient true, only ever gains, and saves steps."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose

from kerneltrick._core.gram.base import padded
from kerneltrick._core.solver.methods.momentum import smo_with_momentum
from kerneltrick._core.solver.methods.smo import smo
from kerneltrick._core.solver.problem import Variables
from kerneltrick.kernels import Gaussian, Sigmoid

TOL = 1e-3


@numba.njit
def descend(K, g, variables, limit, has_momentum):
    arguments = K.ravel(), K.shape[1], np.arange(len(g)), g, variables, TOL, limit, None
    return smo_with_momentum(*arguments)[0] if has_momentum else smo(*arguments)


def problem(seed, kernel, C):
    """Noisy labels, in one group or two, with a gradient that is far from zero."""
    rng = np.random.default_rng(seed)
    n = rng.integers(100, 300)
    X = rng.normal(size=(n, 4))
    y = np.sign(X[:, 0] + rng.normal(size=n))
    box, group = C * rng.choice([0.3, 1, 1], n), rng.integers(1 + seed % 2, size=n)
    K = np.zeros((n, padded(n)))
    K[:, :n] = kernel(X)
    lower, upper = np.where(y < 0, -box, 0), np.where(y < 0, 0, box)
    return K, Variables(np.arange(n), y + 1e3, lower, upper, group, np.zeros(n))


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("kernel", [Gaussian(gamma=0.2), Sigmoid(0.1)], ids=repr)
def test_invariants(seed, kernel):
    K, variables = problem(seed, kernel, C=10 ** (1 + seed % 4))
    _, linear, lower, upper, group, beta = variables
    g, square, objective = linear.copy(), K[:, : len(K)], 0
    for limit in 1, 500, 2000, 10**7:
        assert descend(K, g, variables, limit, True) <= limit
        assert ((lower <= beta) & (beta <= upper)).all()
        assert_allclose(np.bincount(group, beta), 0, atol=1e-12 * abs(beta).sum())
        assert_allclose(g, linear - square @ beta, rtol=0, atol=TOL / 100)
        objective, before = (linear - 1e3) @ beta - beta @ square @ beta / 2, objective
        assert objective >= before
    for c in set(group):
        top = g[(group == c) & (beta < upper)].max()
        assert top - g[(group == c) & (beta > lower)].min() <= 1.01 * TOL


def test_it_saves_steps():
    steps = {True: 0, False: 0}
    for seed in range(4):
        for has_momentum in steps:
            K, variables = problem(seed, Gaussian(gamma=0.2), C=1000)
            steps[has_momentum] += descend(
                K, variables.linear.copy(), variables, 10**7, has_momentum
            )
    assert steps[True] < steps[False] / 2
