"""SVCCV and SVRCV, against GridSearchCV."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import make_friedman1, make_moons
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    ShuffleSplit,
    StratifiedKFold,
    TimeSeriesSplit,
)
from sklearn.utils.estimator_checks import parametrize_with_checks

from kerneltrick import SVC, SVCCV, SVR, SVRCV
from kerneltrick.kernels import Gaussian, Laplacian, Spectrum
from tests.kernels.test_kernels import sequences
from tests.support.problems import blobs, task

CS, GAMMAS = [10, 0.1, 1000], [0.05, 2]


def assert_same_search(ours, theirs, atol):
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    for key in ("split0_test_score", "split2_test_score", "mean_test_score", "std_test_score"):
        assert_allclose(ours.cv_results_[key], theirs.cv_results_[key], atol=atol)
    assert ours.best_score_ == pytest.approx(theirs.best_score_, abs=atol)


@pytest.mark.parametrize(("n", "d", "k"), [(150, 2, 3), (2500, 3, 2), (1500, 200, 2)])
@pytest.mark.parametrize("scoring", [None, "roc_auc"])
def test_classifier_scores_match_grid_search(n, d, k, scoring):
    X, y = blobs(n, d, 2 if scoring else k, sep=1.5 / np.sqrt(d))
    gammas, options = (
        [gamma / d for gamma in GAMMAS],
        {"cv": StratifiedKFold(3), "scoring": scoring},
    )
    ours = SVCCV(Cs=CS, gammas=gammas, tol=1e-5, **options).fit(X, y)
    theirs = GridSearchCV(SVC(tol=1e-5), {"C": CS, "gamma": gammas}, **options).fit(X, y)
    assert_same_search(ours, theirs, 1e-4 if n < 200 else 1.3e-3)
    assert_array_equal(
        ours.decision_function(X), SVC(tol=1e-5, **ours.best_params_).fit(X, y).decision_function(X)
    )
    assert ours.score(X, y) == pytest.approx(theirs.score(X, y), abs=0.02)


@pytest.mark.parametrize("n", [120, 1500])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, pd.DataFrame])
def test_regressor_scores_match_grid_search(n, container):
    X, y = task(SVR, n)
    options = {"cv": KFold(3), "scoring": "neg_mean_absolute_error"}
    ours = SVRCV(Cs=CS[:2], gammas=GAMMAS, epsilons=[0.05, 0.5], tol=1e-6, **options)
    grid = {"C": CS[:2], "gamma": GAMMAS, "epsilon": [0.05, 0.5]}
    theirs = GridSearchCV(SVR(tol=1e-6), grid, **options)
    assert_same_search(ours.fit(container(X), y), theirs.fit(container(X), y), 1e-4)


@pytest.mark.parametrize(
    "cv",
    [
        GroupKFold(3),
        ShuffleSplit(3, train_size=0.4, test_size=0.3, random_state=0),
        TimeSeriesSplit(3),
    ],
    ids=repr,
)
def test_splitters_weights_and_nothing_learned_from_held_out_rows(cv):
    X, y = blobs(240)
    X, y = np.round(X * np.linspace(1, 3, 240)[:, None]), y * (np.arange(240) % 7 > 1)
    extras = {"sample_weight": np.arange(240) % 4 * 1.0}
    extras |= {"groups": np.arange(240) // 20} if isinstance(cv, GroupKFold) else {}

    def mean_value(model, X, y, sample_weight=None):
        return np.average(model.decision_function(X), weights=sample_weight)

    shared, options = {"class_weight": "balanced", "tol": 1e-8}, {"cv": cv, "scoring": mean_value}
    ours = SVCCV(Cs=[0.3, 3], gammas=["scale", 0.1], **shared, **options).fit(X, y, **extras)
    theirs = GridSearchCV(SVC(**shared), {"C": [0.3, 3], "gamma": ["scale", 0.1]}, **options)
    assert_same_search(ours, theirs.fit(X, y, **extras), 1e-5)


def test_scorer_of_probabilities():
    X, y = blobs(300, k=3)
    options = {"cv": StratifiedKFold(3), "scoring": "neg_log_loss"}
    ours = SVCCV(Cs=CS[:2], gammas=GAMMAS, probability=True, **options).fit(X, y)
    theirs = GridSearchCV(SVC(probability=True), {"C": CS[:2], "gamma": GAMMAS}, **options).fit(
        X, y
    )
    assert_same_search(ours, theirs, 5e-3)
    assert_allclose(np.exp(ours.predict_log_proba(X)).sum(axis=1), 1)
    assert not hasattr(SVCCV(), "predict_proba")


@pytest.mark.parametrize(
    ("kernel", "grid"),
    [
        ("linear", {}),
        ("precomputed", {}),
        (lambda A, B: A @ B.T, {}),
        ("poly", {"degree": [2, 3], "gamma": [0.5]}),
        (
            Gaussian().on(0) + Laplacian(),
            {"kernel__k1__kernel__sigma": [0.1, 2], "kernel__k2__gamma": [1]},
        ),
        (Gaussian(), {"kernel": [Gaussian(sigma=3), Laplacian()]}),
        (Spectrum(normalize=True), {"kernel__k": [1, 4]}),
    ],
)
def test_any_kernel_with_a_grid_of_its_parameters(kernel, grid):
    X, y = blobs(150)
    X = (
        X @ X.T
        if kernel == "precomputed"
        else sequences(150)
        if isinstance(kernel, Spectrum)
        else X
    )
    options = {"cv": StratifiedKFold(3), "scoring": "roc_auc"}
    ours = SVCCV(kernel=kernel, Cs=[0.1, 5], param_grid=grid, **options).fit(X, y)
    assert_same_search(
        ours, GridSearchCV(SVC(kernel=kernel), {"C": [0.1, 5], **grid}, **options).fit(X, y), 4e-3
    )


def test_automatic_search_extends_past_its_first_grid():
    X = np.random.default_rng(0).uniform(0, 1000, (1500, 2))
    y = (X // 125).sum(axis=1) % 2  # A chessboard needs a far narrower kernel than usual.
    search = SVCCV().fit(X, y)
    assert search.best_params_["gamma"] > 7 / X.var(axis=0).sum()
    assert search.best_score_ > 0.85


def test_automatic_search_avoids_high_c_and_ignores_units():
    X, y = make_moons(600, noise=0.35, random_state=0)
    search = SVCCV().fit(X, y)
    assert len(search.cv_results_["params"]) < 45
    assert (search.cv_results_["param_C"] > 1000).mean() < 0.1
    assert SVCCV().fit(X * 1024 + 64, y).best_score_ == pytest.approx(search.best_score_, abs=0.004)


def test_automatic_regression_follows_the_targets_scale():
    X, y = make_friedman1(400, 5, noise=0.5, random_state=0)
    assert SVRCV().fit(X, 1e4 * y).best_score_ > 0.95


def test_counts_instead_of_lists():
    results = SVCCV(Cs=4, gammas=3).fit(*blobs()).cv_results_
    assert (len(set(results["param_C"])), len(set(results["param_gamma"]))) == (4, 3)


def test_threads_change_nothing_and_the_search_pickles():
    X, y = blobs(1500, 3)
    one, two = (SVCCV(Cs=CS[:2], gammas=GAMMAS, n_jobs=n).fit(X, y) for n in (1, 2))
    assert_array_equal(one.cv_results_["mean_test_score"], two.cv_results_["mean_test_score"])
    assert_array_equal(pickle.loads(pickle.dumps(one)).support_, two.best_estimator_.support_)


def test_progress_bar_ends_full(capsys):
    SVCCV(verbose=True).fit(*blobs())
    assert "100%" in capsys.readouterr().err.split("\r")[-1]


def test_unconverged_fits_warn():
    with pytest.warns(ConvergenceWarning) as caught:
        SVCCV(Cs=[1], gammas=[1], max_iter=2).fit(*blobs())
    assert "5 fits of the search" in str(caught[0].message)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kernel": Gaussian(), "gammas": [1]}, "kernel__gamma"),
        ({"Cs": [1, -1]}, "'C' parameter"),
        ({"scoring": "neg_log_loss"}, "probability=True"),
        ({"Cs": []}, "Cs must be"),
        ({"Cs": [1], "param_grid": {"C": [2]}}, "not in both"),
        ({"param_grid": {"sigma": [2]}}, "sigma"),
        ({"scoring": ["accuracy", "f1"]}, "one scorer"),
        ({"cv": [(np.arange(0, 100, 2), np.arange(1, 100, 2))]}, "same class"),
    ],
)
def test_bad_searches(options, message):
    with pytest.raises(ValueError, match=message):
        SVCCV(**options).fit(*blobs())


@parametrize_with_checks(
    [
        SVCCV(Cs=[1, 3], gammas=["scale"], cv=2),
        SVRCV(Cs=[1], gammas=["scale"], epsilons=[0.1], cv=2),
    ]
)
@pytest.mark.filterwarnings("ignore:The (columns'|least populated)")
def test_estimator_checks(estimator, check):
    check(estimator)
