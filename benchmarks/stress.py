"""Random problems, each of which must be certified independently or say that it is not.

NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=$(mktemp -d) python -m benchmarks.stress [COUNT [FIRST_SEED]]

With `--grids`, rows become small integers wherever they can, whether or not that pays.
"""

import collections
import sys
import time
import warnings

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

import kerneltrick
from kerneltrick import kernels
from tests.oracles.optimality import kkt_violation
from tests.support.grids import force_grids

ESTIMATORS = ["SVC", "SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"]
KERNELS = ["rbf"] * 5 + ["linear", "poly", "sigmoid", "precomputed", "object"]
REFUSALS = "infeasible", "float64", "same class", "greater than one"
"""Errors that say why a problem has no answer."""
PATIENCE = 20


def rows(rng, largest):
    count, width = int(4 * (largest / 4) ** rng.random() ** 1.5), int(40 ** rng.random())
    X = rng.normal(size=(count, width))
    match rng.integers(5):
        case 0:
            X = X.round()
        case 1:
            X = X * (rng.random(X.shape) < 0.2)
        case 2:
            X = X * 10 ** rng.uniform(-1, 1, width)
    if rng.random() < 0.3:
        X = X[rng.integers(1 + count // 2, size=count)]
    signal = np.sin(X @ rng.normal(size=width) / np.sqrt(width)) + rng.choice(
        [0, 0.1, 1]
    ) * rng.normal(size=count)
    scale = 10 ** rng.uniform(-8, 8) if rng.random() < 0.5 else 1.0
    offset = 10 ** rng.uniform(0, 8) * (rng.random() < 0.25)
    return (X + offset) * scale, signal, scale, offset


def problem(seed, largest=4000):
    rng = np.random.default_rng(seed)
    name, kernel = rng.choice(ESTIMATORS), str(rng.choice(KERNELS))
    X, y, scale, offset = rows(rng, largest)
    model = getattr(kerneltrick, name)(time_limit=PATIENCE, shrinking=rng.random() < 0.9)
    gamma = 10 ** rng.uniform(-2, 1.5) / (X.shape[1] * scale**2)
    if kernel == "object":
        choices = (
            kernels.Laplacian(gamma**0.5),
            kernels.Matern(gamma**-0.5),
            kernels.RationalQuadratic(gamma**-0.5),
        )
        model.kernel = choices[rng.integers(3)] + kernels.Gaussian(gamma=gamma) * rng.random()
    elif kernel == "precomputed":
        model.kernel, X = kernel, kernels.Gaussian(gamma=gamma)(X)
    else:
        model.set_params(kernel=kernel, gamma=gamma if rng.random() < 0.5 else "scale")
        model.set_params(degree=int(rng.integers(1, 5)), coef0=int(rng.integers(2)))
        X = sparse.csr_array(X) if not offset and rng.random() < 0.2 else X
    if hasattr(model, "C"):
        model.C = 10 ** rng.uniform(-3, 6 if rng.random() < 0.1 else 4)
    if hasattr(model, "nu"):
        model.nu = rng.uniform(0.01, 0.7)
    if name.endswith("SVC"):
        y = np.searchsorted(
            np.quantile(y, np.sort(rng.uniform(0.2, 0.8, rng.choice([1, 1, 1, 3])))), y
        )
    weight = [
        None,
        None,
        rng.integers(3, size=len(y)) + (np.arange(len(y)) == 0),
        10 ** rng.uniform(-2, 2, len(y)),
    ]
    return model, X, y, weight[rng.integers(4)]


def verdict(model, X, y, weight):
    """ "certified", or how the fit said that it is not. Anything else raises."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("error")
        warnings.simplefilter("always", UserWarning)
        try:
            model.fit(X, y, weight)
        except ValueError as error:
            if cause := next((word for word in REFUSALS if word in str(error)), None):
                return "refused" if cause == "float64" else "ill-posed"
            raise
    if not model.solve_report_.converged:
        assert any(each.category is ConvergenceWarning for each in caught), (
            "It fell short silently."
        )
        return model.solve_report_.status
    assert np.isfinite(getattr(model, "decision_function", model.predict)(X)).all()
    violation = kkt_violation(model, X, y, weight)
    assert violation <= model.tol, f"It claims to have converged at a violation of {violation:.3g}."
    return "certified"


def main(count=5000, first=0):
    everything, gaussian, slowest = collections.Counter(), collections.Counter(), 0.0
    for seed in range(first, first + count):
        (model, *data), started = problem(seed), time.perf_counter()
        try:
            outcome = verdict(model, *data)
        except Exception as error:
            outcome = "FAILED"
            print(f"seed {seed}: {error!r} from {model!r} on {data[0].shape}", flush=True)
        if outcome == "time_limit":
            print(f"seed {seed}: out of time, {model!r} on {data[0].shape}", flush=True)
        everything[outcome] += 1
        slowest = max(slowest, time.perf_counter() - started)
        if model.kernel == "rbf" and getattr(model, "C", 1) <= 1e4 and outcome != "ill-posed":
            gaussian[outcome] += 1
    print(f"all: {dict(everything)}; the slowest took {slowest:.0f} s")
    share = gaussian["certified"] / max(1, gaussian.total())
    print(f"Gaussian, C ≤ 10⁴: {dict(gaussian)}, {share:.1%} certified")
    sys.exit(bool(everything["FAILED"]))


if __name__ == "__main__":
    if "--grids" in sys.argv:
        sys.argv.remove("--grids")
        force_grids()
    main(*map(int, sys.argv[1:]))
