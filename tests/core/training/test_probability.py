"""Calibrated probabilities."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn import datasets, svm
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import scale

from kerneltrick import SVC, NuSVC
from kerneltrick._core.model.probability import Calibration
from kerneltrick._core.training import trainer
from tests.support.problems import CLASSIFIERS, assert_exact, blobs

DATA = {
    "digits": lambda: datasets.load_digits(return_X_y=True),
    "cancer": lambda: datasets.load_breast_cancer(return_X_y=True),
    "blobs": lambda: blobs(6000, 5, sep=0.7),
}


@pytest.mark.parametrize("estimator", CLASSIFIERS)
@pytest.mark.parametrize("name", DATA)
def test_log_loss_is_no_worse_than_scikit_learns(estimator, name):
    X, y = DATA[name]()
    X, X_test, y, y_test = train_test_split(scale(X), y, test_size=0.5, random_state=0)
    model = estimator(probability=True).fit(X, y)
    assert_exact(model, X, y)
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        theirs = getattr(svm, estimator.__name__)(probability=True, random_state=0).fit(X, y)
    ours = model.predict_proba(X_test)
    assert log_loss(y_test, ours) <= 1.03 * log_loss(y_test, theirs.predict_proba(X_test))
    assert_allclose(ours.sum(axis=1), 1)
    assert (model.probA_ < 0).all()
    assert_array_equal(model.dual_coef_, estimator().fit(X, y).dual_coef_)


@pytest.mark.parametrize("estimator", [SVC, NuSVC])
@pytest.mark.parametrize(("n", "d"), [(100, 3), (3000, 3), (1500, 150)])
def test_held_out_values_are_those_of_a_fit_without_the_fold(estimator, n, d, monkeypatch):
    seen = []
    fit_sigmoids = trainer.sigmoids
    monkeypatch.setattr(trainer, "sigmoids", lambda *args: seen.extend(args) or fit_sigmoids(*args))
    fold_weights = trainer.fold_weights
    monkeypatch.setattr(
        trainer, "fold_weights", lambda data, seed: seen.append(data) or fold_weights(data, seed)
    )
    X, y = blobs(n, d, sep=1.5 / np.sqrt(d))
    options = {"gamma": 1 / d, "tol": 1e-6}
    estimator(probability=True, **options).fit(X, y)
    data, part, values, weight = seen
    rows = data.samples.first_rows[part.sample]
    for fold in range(len(weight)):
        held = weight[fold] > 0
        assert abs(y[rows[held]].mean() - 0.5) < 0.06
        model = estimator(**options).fit(X[rows[~held]], y[rows[~held]])
        assert_allclose(values[fold, held], -model.decision_function(X[rows[held]]), atol=1e-3)


def test_two_class_sigmoid_has_scikit_learns_sign():
    X, y = blobs()
    model = SVC(probability=True).fit(X, y)
    first = 1 / (1 + np.exp(-model.probA_ * model.decision_function(X) + model.probB_))
    assert_allclose(model.predict_proba(X)[:, 0], first)


def test_coupling_recovers_consistent_probabilities():
    truth = np.random.default_rng(0).dirichlet(np.ones(5), 20)
    first, second = np.triu_indices(5, 1)
    calibration = Calibration(-np.ones(10), np.zeros(10), np.ones(5, bool))
    assert_allclose(calibration.probabilities(np.log(truth[:, first] / truth[:, second]).T), truth)


def test_repeatable_without_a_seed_and_changed_by_one():
    X, y = blobs(k=3)
    plain, again, seeded = (
        SVC(probability=True, random_state=s).fit(X, y) for s in (None, None, 5)
    )
    assert_array_equal(plain.predict_proba(X), again.predict_proba(X))
    assert not np.array_equal(plain.probA_, seeded.probA_)


def test_few_distinct_rows_are_calibrated_by_their_frequencies():
    X = np.repeat([[0.0], [1.0]], 1000, axis=0)
    y = np.r_[np.arange(1000) < 100, np.arange(1000) < 800]
    probabilities = SVC(probability=True).fit(X, y).predict_proba([[0], [1]])
    assert_allclose(probabilities[:, 1], [0.1, 0.8], atol=0.01)


@pytest.mark.parametrize("classes", [3, 10, 200])
@pytest.mark.parametrize("sharpness", [0.1, 3, 100])
def test_coupling_solves_its_linear_system(classes, sharpness):
    rng, (first, second) = np.random.default_rng(0), np.triu_indices(classes, 1)
    skill, noise = rng.normal(size=(classes, 9)), rng.normal(size=(len(first), 9))
    values = sharpness * (skill[first] - skill[second] + noise * np.linspace(0, 2, 9))
    calibration = Calibration(-np.ones(len(first)), np.zeros(len(first)), np.ones(classes, bool))
    for row, found in enumerate(calibration.probabilities(values)):
        r, wins = np.zeros((classes, classes)), expit(values[:, row]).clip(1e-7, 1 - 1e-7)
        r[first, second], r[second, first] = wins, 1 - wins
        Q, ones = np.diag((r**2).sum(axis=0)) - r * r.T, np.ones((classes, 1))
        system = np.block([[Q, ones], [ones.T, 0]])
        expected = np.linalg.solve(system, np.eye(classes + 1)[-1])[:-1]
        assert_allclose(found, expected, rtol=1e-7, atol=1e-13)


def test_balanced_weights_move_predict_but_not_the_probabilities():
    X, y = blobs(6000, k=10, sep=0)
    X, y = X + 1.2 * (y == 0)[:, None], y == 0
    model = SVC(class_weight="balanced", probability=True).fit(X, y)
    predicted, rare = model.predict(X), model.predict_proba(X)[:, 1]
    assert rare.mean() == pytest.approx(0.1, abs=0.01)
    assert (predicted != (rare > 0.5)).mean() > 0.1
    assert (predicted != (rare > y.mean())).mean() < 0.03
