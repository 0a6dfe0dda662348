"""Resuming a fit from its checkpoint."""

import functools
import subprocess
import sys
import time

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import fbeta_score, make_scorer

import kerneltrick
from kerneltrick import SVC, SVCCV
from kerneltrick._core.formats.container import decoded, read_parts
from tests.support.problems import ESTIMATORS, assert_exact, blobs, task


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.checkpoint"


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_a_fit_goes_on_from_where_it_stopped(estimator, path):
    X, y = task(estimator, 2000, 4, 3, sep=0.7)
    cold = estimator().fit(X, y).solve_report_.iterations
    with pytest.warns(ConvergenceWarning):
        estimator(checkpoint=path, max_iter=20).fit(X, y)
    assert_exact(estimator(checkpoint=path).fit(X, y), X, y)
    assert estimator(checkpoint=path, n_jobs=1).fit(X, y).solve_report_.iterations < cold / 4


HANGS_MIDWAY = """
import itertools, sys, time
from kerneltrick import SVC
from kerneltrick._core.solver import state
from tests.support.problems import blobs
rounds, improve = itertools.count(), state.improve
state.improve = lambda *a: time.sleep(1000) if next(rounds) == 12 else improve(*a)
SVC(checkpoint=sys.argv[1]).fit(*blobs(20_000, 4, sep=0.7))
"""


def test_a_killed_fit_resumes(path, request):
    def saved():
        state = path.exists() and decoded(*read_parts(path))["state"]
        return len(state["beta"]) if state else 0

    with subprocess.Popen(
        [sys.executable, "-c", HANGS_MIDWAY, path], cwd=request.config.rootpath
    ) as fit:
        while saved() < 2000 and fit.poll() is None:
            time.sleep(0.05)
        fit.kill()
    X, y = blobs(20_000, 4, sep=0.7)
    resumed = SVC(checkpoint=path).fit(X, y)
    assert_exact(resumed, X, y)
    assert resumed.solve_report_.iterations != SVC().fit(X, y).solve_report_.iterations


def test_other_data_or_parameters_are_refused(path):
    X, y = blobs(300)
    SVC(checkpoint=path).fit(sparse.csr_array(X), y)
    SVC(checkpoint=path, tol=1e-4).fit(sparse.csr_array(X), y)
    path.unlink()
    SVC(checkpoint=path).fit(X, y)
    before, nudged = path.read_bytes(), X + 1e-9 * (np.arange(300) == 299)[:, None]
    for model, data, difference in (
        (SVC(), (nudged, y), "data"),
        (SVC(), (X, 1 - y), "data"),
        (SVC(), (X, y, 1.0 + y), "data"),
        (SVC(C=2, kernel=lambda A, B: A @ B.T), (X, y), "C and kernel"),
        (kerneltrick.NuSVC(), (X, y), "estimator"),
    ):
        with pytest.raises(ValueError, match=f"a checkpoint for other {difference}"):
            model.set_params(checkpoint=path).fit(*data)
    assert path.read_bytes() == before


def test_other_files_are_never_replaced(path):
    kerneltrick.save(SVC().fit(*blobs()), path)
    for content in path.read_bytes(), b"notes":
        path.write_bytes(content)
        with pytest.raises(ValueError, match="not a whole checkpoint"):
            SVC(checkpoint=path).fit(*blobs())
        assert path.read_bytes() == content
    with pytest.raises(OSError, match="missing"):
        SVC(checkpoint=path.parent / "missing" / "file").fit(*blobs())


def test_a_search_keeps_its_scores(path):
    (X, y), calls, stop = blobs(200), [], [20]

    def scorer(model, X, y):
        calls.append(model.C)
        if len(calls) == stop[0]:
            raise KeyboardInterrupt
        return model.score(X, y)

    search = SVCCV(Cs=[0.1, 1], gammas=[0.1, 1, 10], scoring=scorer, checkpoint=path, n_jobs=1)
    with pytest.raises(KeyboardInterrupt):
        search.fit(X, y)
    stop[0] = calls.clear()
    scores = search.fit(X, y).cv_results_["mean_test_score"]
    assert len(calls) == 15
    assert_array_equal(
        scores, search.set_params(checkpoint=None).fit(X, y).cv_results_["mean_test_score"]
    )


def scaled(model, X, y, factor):
    return factor * model.score(X, y)


def closing_over(factor):
    return lambda model, X, y: np.sum(factor) * model.score(X, y)


def reading(settings):
    return lambda model, X, y: settings["factor"] * model.score(X, y)


def with_global(factor):
    return eval("lambda model, X, y: factor * model.score(X, y)", {"factor": factor})


class Scaled:
    def __init__(self, factor):
        self.factor = factor

    def __call__(self, model, X, y):
        return self.factor * model.score(X, y)


class Costs:
    __slots__ = ("factor",)

    def __init__(self, factor):
        self.factor = factor

    def __call__(self, model, X, y):
        return self.factor * model.score(X, y)


class Prices:
    def __init__(self, factor):
        self.factor = factor


def priced(model, X, y, prices):
    return prices.factor * model.score(X, y)


def with_class_attribute(factor):
    settings = type("Settings", (), {"factor": factor})
    return lambda model, X, y: settings.factor * model.score(X, y)


def pricing_false_alarms(prices):
    """These agree on a model that never raises an alarm."""
    return lambda m, X, y: -np.mean(np.where(y, 1, prices["alarm"]) * (m.predict(X) != y))


UNSEEN = {
    "slots": [Costs(1), Costs(-1)],
    "class attribute": [with_class_attribute(1), with_class_attribute(-1)],
    "argument": [functools.partial(priced, prices=Prices(f)) for f in (1, -1)],
    "prices": [pricing_false_alarms({"alarm": price}) for price in (1, 10)],
    "list": [closing_over([1]), closing_over([-1])],
    "dict": [reading({"factor": 1}), reading({"factor": -1})],
}
"""Scorers that differ in what their spelling leaves out."""
SCORERS = UNSEEN | {
    "lambda": [lambda m, X, y: m.score(X, y), lambda m, X, y: -m.score(X, y)],
    "constant": [lambda m, X, y: 2 * m.score(X, y), lambda m, X, y: 3 * m.score(X, y)],
    "closure": [closing_over(1), closing_over(-1)],
    "array": [closing_over(np.ones(2)), closing_over(-np.ones(2))],
    "global": [with_global(1), with_global(-1)],
    "partial": [functools.partial(scaled, factor=f) for f in (1, -1)],
    "object": [Scaled(1), Scaled(-1)],
    "method": [Scaled(1).__call__, Scaled(-1).__call__],
    "made": [make_scorer(lambda y, p: np.mean(y == p)), make_scorer(lambda y, p: np.mean(y != p))],
    "keyword": [make_scorer(fbeta_score, beta=beta) for beta in (0.1, 9)],
}
GRID = {"Cs": [0.001, 1], "gammas": [0.1, 10], "n_jobs": 1}


@pytest.mark.parametrize("kind", SCORERS)
def test_a_search_never_resumes_another_scorers_scores(kind, path):
    (X, y), (first, second) = blobs(150, k=3, sep=1), SCORERS[kind]
    y = y == 2
    for _ in range(2):
        SVCCV(scoring=first, checkpoint=path, **GRID).fit(X, y)
    search = SVCCV(scoring=second, checkpoint=path, **GRID)
    if kind not in UNSEEN:
        with pytest.raises(ValueError, match="checkpoint for other scoring"):
            search.fit(X, y)
        return
    expected = SVCCV(scoring=second, **GRID).fit(X, y).cv_results_["mean_test_score"]
    assert_array_equal(search.fit(X, y).cv_results_["mean_test_score"], expected)


def test_a_search_never_resumes_other_kernels_labels_or_groups(path):
    X, y = blobs(100)
    first, second = (lambda A, B: A @ B.T), (lambda A, B: (A @ B.T) ** 2)
    SVCCV(kernel=first, Cs=[1], checkpoint=path).fit(X, y)
    for model, data, difference in (
        (SVCCV(kernel=second), (X, y), "kernel"),
        (SVCCV(kernel=first), (X, y + 1), "data"),
        (SVCCV(kernel=first), (X, y, None, np.arange(100) // 2), "data"),
    ):
        with pytest.raises(ValueError, match=f"checkpoint for other {difference}"):
            model.set_params(Cs=[1], checkpoint=path).fit(*data)


def test_candidates_that_are_spelled_alike_keep_their_own_scores(path):
    def powered(degree):
        return lambda A, B: (A @ B.T) ** degree[0]

    X, y = blobs(100)
    grid = {"kernel": [powered([1]), powered([2])]}
    search = SVCCV(kernel=grid["kernel"][0], Cs=[1], param_grid=grid, checkpoint=path)
    scores = search.fit(X - 1, y).cv_results_["mean_test_score"]
    assert scores[0] > scores[1]
    assert_array_equal(search.fit(X - 1, y).cv_results_["mean_test_score"], scores)


RESUMES = """
import sys
from kerneltrick import SVCCV
from tests.support.problems import blobs
def scorer(model, X, y):
    print(end="x" if "a" in {"a", "b", "c"} else "")
    return model.score(X, y)
SVCCV(Cs=[1], gammas=[1], scoring=scorer, checkpoint=sys.argv[1]).fit(*blobs())
"""


def test_another_process_resumes_the_same_scorer(path, request):
    command, root = [sys.executable, "-c", RESUMES, path], request.config.rootpath
    assert [subprocess.check_output(command, cwd=root) for _ in range(2)] == [b"xxxxx", b""]
