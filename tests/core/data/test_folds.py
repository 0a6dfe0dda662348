"""Held-out rows are really new to the model: in searches, in calibration, and for `-v`."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GroupKFold, KFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from kerneltrick import SVC, SVCCV, SVRCV, NuSVC, kernels
from kerneltrick._cli.libsvm import train
from kerneltrick._core.data.folds import dealt_folds
from kerneltrick.io import write_libsvm
from tests.support.problems import blobs

ONE_FIT = {"Cs": [10], "gammas": [0.2]}


def noisy(count, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(count, 20))
    return X, (X[:, 0] + 2 * rng.normal(size=count) > 0).astype(int)


def held_out(search, X, y, **extras):
    """The rows of each fold, which the search is given with their numbers as a last column."""
    folds = []
    scorer = lambda model, X, y: folds.append(X[:, -1].round().astype(int)) or 0.0  # noqa: E731
    X = np.column_stack([X, np.arange(len(X))])
    with pytest.warns(UserWarning, match="scales differ"):
        search.set_params(scoring=scorer, n_jobs=1).fit(X, y, **extras)
    return folds


@pytest.mark.parametrize("estimator", [SVC, NuSVC])
def test_a_repeat_is_a_weight_in_calibration(estimator):
    (X, y), (Z, truth) = noisy(400), noisy(3000, seed=1)
    for weight in (np.full(400, 5), np.arange(400) % 7):
        rows = np.random.default_rng(0).permutation(np.arange(400).repeat(weight))
        repeated = estimator(probability=True).fit(X[rows], y[rows]).predict_proba(Z)
        assert_allclose(repeated, estimator(probability=True).fit(X, y, weight).predict_proba(Z))
        assert log_loss(truth, repeated) < np.log(2)


FORMS = {
    "sparse": ({}, lambda A, X: sparse.csr_array(A)),
    "precomputed": ({"kernel": "precomputed"}, rbf_kernel),
    "far-off matrix": ({"kernel": "precomputed"}, lambda A, X: rbf_kernel(A + 300, X + 300)),
    "float32 matrix": ({"kernel": "precomputed"}, lambda A, X: np.float32(rbf_kernel(A, X))),
    "callable": ({"kernel": rbf_kernel}, lambda A, X: A),
    "callable on a frame": ({"kernel": rbf_kernel}, lambda A, X: pd.DataFrame(A)),
    "callable on lists": ({"kernel": rbf_kernel}, lambda A, X: A.tolist()),
    "text": (
        {"kernel": kernels.Spectrum(k=2, normalize=True)},
        lambda A, X: ["".join(chr(200 + 9 * j + (x > 0)) for j, x in enumerate(a)) for a in A],
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_copies_are_recognised_in_every_form(form):
    (options, view), (X, y), (Z, truth) = FORMS[form], noisy(200), noisy(1000, seed=1)
    X, y = np.tile(X, (4, 1)), np.tile(y, 4)
    model = SVC(C=10, probability=True, **options).fit(view(X, X), y)
    assert log_loss(truth, model.predict_proba(view(Z, X))) < 0.72
    assert SVCCV(Cs=[10], **options).fit(view(X, X), y).best_score_ < 0.7


def test_copies_with_noisy_labels_still_share_a_fold():
    (X, y), (Z, truth) = noisy(300), noisy(3000, seed=1)
    X, y = X.repeat(5, axis=0), y.repeat(5) ^ (np.random.default_rng(0).random(1500) < 0.1)
    assert log_loss(truth, SVC(probability=True).fit(X, y).predict_proba(Z)) < np.log(2)


def test_a_table_of_frequencies_is_not_taken_for_copies():
    rng = np.random.default_rng(0)
    category, rates = rng.integers(30, size=6000), np.linspace(0.05, 0.95, 30)
    X, y = np.eye(30)[category], rng.random(6000) < rates[category]
    probabilities = SVC(probability=True).fit(X, y).predict_proba(np.eye(30))[:, 1]
    assert_allclose([probabilities[:10].mean(), probabilities[20:].mean()], [0.27, 0.73], atol=0.05)
    assert SVCCV(Cs=[1], gammas=[1]).fit(X, y).best_score_ > 0.7
    X, y = np.tile([[0, 0], [0, 1], [1, 0], [1, 1]], (50, 1)), np.tile([0, 1, 1, 0], 50)
    assert SVCCV().fit(X, y).best_score_ == 1
    assert SVC(probability=True).fit(X, y).predict_proba(X[:1])[0, 0] > 0.95


@pytest.mark.parametrize("search", [SVCCV, SVRCV])
def test_rows_sorted_by_their_target_do_no_harm(search):
    X, _ = blobs(300, 3, sep=0)
    y = X[:, 0] ** 2 + X[:, 1]
    order, y = y.argsort(), y if search is SVRCV else y > 1
    plain, ordered = search().fit(X, y), search().fit(X[order], y[order])
    assert plain.best_score_ == pytest.approx(ordered.best_score_, abs=0.02)
    assert ordered.best_score_ > 0.9
    scores = [search(random_state=s, **ONE_FIT).fit(X, y).cv_results_ for s in (1, 1, 2)]
    first, again, other = (np.array([r[f"split{k}_test_score"] for k in range(5)]) for r in scores)
    assert_array_equal(first, again)
    assert not np.array_equal(first, other)


def test_a_number_of_folds_is_stratified_and_a_splitter_is_used_as_it_is():
    X, y = blobs(2000)[0] / 9, (np.arange(2000) < 100).astype(int)
    folds = held_out(SVCCV(**ONE_FIT), X, y)
    assert [(len(rows), y[rows].sum()) for rows in folds] == [(400, 20)] * 5
    assert_array_equal(np.sort(np.concatenate(folds)), np.arange(2000))
    assert min(map(np.ptp, folds)) > 1800
    folds = held_out(SVRCV(cv=KFold(4), epsilons=[0.1], **ONE_FIT), X, y)
    assert_array_equal(np.concatenate(folds), np.arange(2000))


def patients():
    """Eight nearly equal rows for each, with a target that their features say nothing of."""
    rng, groups = np.random.default_rng(0), np.arange(60).repeat(8)
    X = rng.normal(size=(60, 10))[groups] + 0.01 * rng.normal(size=(480, 10))
    return X, rng.normal(size=60)[groups], groups


@pytest.mark.parametrize("search", [SVCCV, SVRCV])
def test_groups_stay_together(search):
    X, y, groups = patients()
    y, chance = (y, 0.2) if search is SVRCV else (y > 0, 0.7)
    assert search(**ONE_FIT).fit(X, y).best_score_ > 0.9
    assert search(**ONE_FIT).fit(X, y, groups=[f"p{g}" for g in groups]).best_score_ < chance
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(StandardScaler(), search(**ONE_FIT))
        assert pipeline.fit(X, y, groups=groups)[-1].best_score_ < chance
        options = {"cv": GroupKFold(3), "params": {"groups": groups}, "return_estimator": True}
        for inner in cross_validate(search(**ONE_FIT), X, y, **options)["estimator"]:
            assert inner.best_score_ < chance
    with pytest.raises(ValueError, match="at least 5 groups, but there are only 3"):
        search().fit(X, y, groups=groups % 3)


def test_equal_rows_join_their_groups():
    X, y, groups = patients()
    X, y, groups = np.vstack([X, X]), np.r_[y, y], np.r_[groups, groups + 60]
    assert SVRCV(**ONE_FIT).fit(X, y, groups=groups).best_score_ < 0.2
    X[::8] = 0  # A row that all groups have cannot keep them all in one fold.
    assert np.isfinite(SVRCV(**ONE_FIT).fit(X, y, groups=groups).best_score_)


def test_a_searchs_own_calibration_keeps_groups_together():
    X, y, groups = patients()
    search = SVCCV(probability=True, scoring="neg_log_loss", **ONE_FIT).fit(X, y > 0, groups=groups)
    assert -search.best_score_ < 0.8


def test_libsvm_folds_keep_copies_together(tmp_path, capsys):
    X, y = noisy(150)
    write_libsvm(np.tile(X, (3, 1)), np.tile(y, 3), tmp_path / "data")
    train.main(["-q", "-v", "5", "-c", "10", str(tmp_path / "data")])
    assert float(capsys.readouterr().out.split()[-1].rstrip("%")) < 70


@pytest.mark.parametrize("seed", range(20))
def test_dealt_folds_are_even_and_whole(seed):
    rng = np.random.default_rng(seed)
    folds, groups = rng.integers(2, 7), (rng.random(3000) ** 2 * 400).astype(int)
    classes = rng.choice(3, 400, p=[0.7, 0.2, 0.1])[groups]
    classes = np.where(rng.random(3000) < seed % 2 / 3, rng.integers(3, size=3000), classes)
    fold, counts = dealt_folds(classes, folds, seed, groups), np.zeros((folds, 3))
    assert len(set(zip(groups, fold, strict=True))) == len(set(groups))
    np.add.at(counts, (fold, classes), 1)
    assert (np.ptp(counts, axis=0) <= np.bincount(groups).max()).all()


def test_clean_categories_are_a_table_and_heavy_measurements_are_not():
    rng = np.random.default_rng(0)
    category, bits = rng.integers(40, size=2000), rng.integers(2, size=(3000, 6))
    for X, y in ((np.eye(40)[category], category % 2), (bits, bits.sum(axis=1) % 2)):
        assert SVC(C=10, probability=True).fit(X, y).predict_proba(X).max(axis=1).min() > 0.9
        assert SVCCV().fit(X, y).score(X, y) == 1
    X, y = np.eye(40)[category], rng.normal(size=40)[category] + rng.normal(size=2000) / 10
    assert SVRCV(epsilons=[0.1], **ONE_FIT).fit(X, y).best_score_ > 0.95
    X, y = noisy(16)
    assert SVRCV(**ONE_FIT).fit(X.repeat(10, axis=0), y.repeat(10)).best_score_ < 0.5
    X, y = noisy(300)
    X, weight = 1.0 * (X > 0), rng.uniform(10, 1000, 300)
    assert SVC(probability=True).fit(X, y, weight).predict_proba(X).max() < 0.95


def test_a_common_row_does_not_take_over_a_fold():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 2)) * (np.arange(600) % 4 > 0)[:, None]
    assert SVRCV(**ONE_FIT).fit(X, X[:, 0] + rng.normal(size=600) / 10).best_score_ > 0.97
    for distinct in (1, 3):
        X[:30] = 5 + np.arange(30)[:, None] % distinct / 9
        assert SVCCV(scoring="roc_auc", **ONE_FIT).fit(X, np.arange(600) < 30).best_score_ == 1


def test_copies_in_many_groups_are_left_out_of_training():
    (X, y), (Z, truth) = noisy(400), noisy(3000, seed=1)
    X, y = X.repeat(5, axis=0), y.repeat(5)
    groups = np.random.default_rng(0).integers(20, size=2000)
    model = SVC(probability=True).fit(X, y, groups=groups)
    assert log_loss(truth, model.predict_proba(Z)) < np.log(2)
    assert SVCCV(**ONE_FIT).fit(X, y, groups=groups).best_score_ < 0.7
