"""Each method is reached, says so, and is exact; and thresholds stand only in the policy."""

import ast
import itertools
import re
from pathlib import Path

import numpy as np
import pytest

from benchmarks.ablation import SHORTCUTS
from benchmarks.inputs import INPUTS
from kerneltrick import SVC, SVR, NuSVC, NuSVR, OneClassSVM, SolveReport
from kerneltrick._core import policy
from kerneltrick._core.policy import Method
from tests.support.problems import ESTIMATORS, assert_exact, task

CORE = Path(policy.__file__).parent


def squared_product(A, B):
    return (A @ B.T + 1) ** 2


# For each method: the estimators that can use it, then a task and parameters that lead there.
# Regressors have two variables on each row, which SMO on cached rows does not take. A ν
# formulation does not start from zero, as stages do.
ROUTES = {
    "whole_block": (ESTIMATORS, (150, 4, 3), {}),
    "one_round": (ESTIMATORS, (650, 4), {}),
    "cached_rows": ([SVC, NuSVC, OneClassSVM], (1500, 400, 2, 0.1), {}),
    "working_sets": (ESTIMATORS, (5000, 4), {}),
    "stages": ([SVC, SVR], (5000, 4), {}),
    "shrinking": (ESTIMATORS, (5000, 4), {}),
    "anchors": ([SVC, SVR, NuSVR], (20000, 3, 2, 1), {}),
    "newton": ([SVC, SVR, NuSVR], (1500, 2, 2, 1), {"C": 1e5}),
    "float32": (ESTIMATORS, (3000, 4), {}),
    "spatial_order": (ESTIMATORS, (7000, 3, 2, 0.5), {"gamma": 40}),
    "momentum": ([SVC, SVR, NuSVR], (1500, 4, 2, 0.5), {"C": 100}),
    "lazy_rows": (ESTIMATORS, (3000, 4), {}),
    "stored_matrix": (ESTIMATORS, (400, 3), {"kernel": squared_product}),
}


@pytest.mark.parametrize(
    ("method", "estimator"),
    [(method, estimator) for method, route in ROUTES.items() for estimator in route[0]],
)
def test_every_method_runs_and_is_exact(method, estimator):
    _, shape, parameters = ROUTES[method]
    X, y = task(estimator, *shape)
    model = estimator(**parameters).fit(X, y)
    assert method in model.solve_report_.methods
    assert_exact(model, X, y)


def test_methods_that_did_not_run_are_not_reported():
    assert SVC().fit(*task(SVC, 150)).solve_report_.methods == ("whole_block",)
    unshrunk = SVC(shrinking=False).fit(*task(SVC, 5000, 4))
    methods = set(unshrunk.solve_report_.methods) - {"momentum"}  # That depends on the steps.
    assert methods == {"working_sets", "float32", "lazy_rows"}


def test_every_method_has_a_route_and_a_description():
    names = {method.name.lower() for method in Method}
    # The backends' and the grids' own tests reach these.
    assert names == {*ROUTES, "remote_gradients", "lattice", "rounded_rows"}
    assert names == set(re.findall(r'- "(\w+)":', SolveReport.__doc__))


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        ({}, Method.CACHED_ROWS),
        ({"cost": 1.0}, Method.WORKING_SETS | Method.CACHED_ROWS),
        ({"cost": 1.0, "has_cheap_products": True}, Method.WORKING_SETS),
        ({"variables": 6000}, Method.WORKING_SETS),
        ({"variables": 10**5, "rows": 10**5}, Method.WORKING_SETS),
        ({"variables": 300, "rows": 300}, Method.WORKING_SETS),
        ({"is_remote": True}, Method.WORKING_SETS),
        ({"is_in_spatial_order": True}, Method.WORKING_SETS),
    ],
)
def test_rows_are_cached_if_they_are_costly_and_each_has_one_variable(facts, expected):
    assert (
        policy.choose_method(**{"variables": 3000, "rows": 3000, "cost": 20.0, **facts}) is expected
    )


@pytest.mark.parametrize(
    ("facts", "turns"),
    [
        ({}, True),
        ({"free": 100}, False),
        ({"cost": 0.5}, False),
        ({"steps": 5000}, False),
        ({"room": 1000}, False),
    ],
)
def test_cached_rows_take_over_if_many_variables_are_free_after_few_steps(facts, turns):
    usual = {"rows": 4000, "admitted": 1000, "free": 500, "steps": 500, "cost": 2.0, "room": 4000}
    assert policy.turns_to_cached_rows(**usual | facts) is turns


@pytest.mark.parametrize(
    ("estimator", "parameters"),
    [
        (SVC, {"C": 10}),
        (SVC, {"C": 10, "probability": True, "random_state": 0}),
        (NuSVC, {"nu": 0.1}),
        (OneClassSVM, {"nu": 0.02}),
    ],
)
def test_a_fit_that_turns_to_cached_rows_is_exact(estimator, parameters, monkeypatch):
    monkeypatch.setattr(policy, "KEPT_SHORT_ROW_COST", np.inf)
    monkeypatch.setattr(policy, "FREE_ROW_COST", 0.05)
    X, y = task(estimator, 3000, 30, 2, 0.2)
    one, two = (estimator(**parameters, gamma=0.1, n_jobs=n).fit(X, y) for n in (1, 2))
    assert {"working_sets", "cached_rows"} <= set(one.solve_report_.methods)
    assert_exact(one, X, y)
    assert np.array_equal(one.dual_coef_, two.dual_coef_)


@pytest.mark.parametrize(
    ("facts", "is_one_round"),
    [
        ({}, True),
        ({"is_in_float32": False}, False),
        ({"is_remote": True}, False),
        ({"variables": 2500}, False),
        ({"variables": 2500, "has_lazy_rows": True}, True),
        ({"variables": 4000, "has_lazy_rows": True}, False),
    ],
)
def test_mid_sized_problems_get_one_round(facts, is_one_round):
    usual = {"variables": 1000, "rows": 1000, "cost": 2.0, "is_in_float32": True}
    assert (policy.choose_method(**usual | facts) is Method.ONE_ROUND) is is_one_round


@pytest.mark.parametrize(
    ("parameters", "hands_over"), [({}, False), ({"C": 1000}, True), ({"tol": 1e-9}, True)]
)
@pytest.mark.parametrize("estimator", [SVC, SVR])
def test_one_round_hands_over_if_it_is_not_enough(estimator, parameters, hands_over):
    X, y = task(estimator, 1000, 4)
    model = estimator(**parameters).fit(X, y)
    assert "one_round" in model.solve_report_.methods
    assert ("working_sets" in model.solve_report_.methods) is hands_over
    assert_exact(model, X, y)


def test_stages_start_afresh_after_a_fruitless_round():
    X, y = task(SVC, 2200, 3, 2, 0.6)
    model = SVC(C=3000).fit(X, y)
    assert {"one_round", "stages"} <= set(model.solve_report_.methods)
    assert_exact(model, X, y)


def test_only_many_small_costly_problems_share_a_stored_matrix():
    pairs = np.full(780, 100)
    assert policy.stores_matrix(sizes=pairs, rows=2000, cost=40)
    assert not policy.stores_matrix(sizes=pairs, rows=2000, cost=2)
    assert not policy.stores_matrix(sizes=np.array([2000]), rows=2000, cost=40)


def test_the_solver_and_the_gram_matrices_have_no_bare_thresholds():
    bare = []
    for path in *CORE.glob("solver/**/*.py"), *CORE.glob("gram/**/*.py"):
        if path.name == "rounding.py":  # Its numbers are counts of roundings, derived there.
            continue
        for function in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(function, ast.FunctionDef):
                bare += [
                    f"{path.name}:{node.lineno}"
                    for node in ast.walk(function)
                    if isinstance(node, ast.Constant)
                    and isinstance(node.value, int | float)
                    and node.value not in (0, 1, 2, 3)
                ]
    assert not bare


def test_every_threshold_has_a_reason_and_a_use():
    text = Path(policy.__file__).read_text("utf-8")
    sources = "".join(path.read_text("utf-8") for path in CORE.parent.rglob("*.py"))
    statements = ast.parse(text).body
    for statement, following in itertools.pairwise(statements):
        if isinstance(statement, ast.Assign):
            assert isinstance(following, ast.Expr), f"line {statement.lineno} gives no reason"
    for name in filter(str.isupper, vars(policy)):
        assert f"policy.{name}" in sources or len(re.findall(rf"\b{name}\b", text)) > 1, name


def test_the_ablation_names_real_thresholds_and_inputs():
    for shortcut in SHORTCUTS.values():
        assert shortcut.overrides.keys() <= vars(policy).keys()
        assert set(shortcut.inputs) <= INPUTS.keys()
