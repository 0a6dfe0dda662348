"""The scikit-learn contract: its own checks and tests, and its tools around our estimators."""

import copy
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn import svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import BaggingClassifier
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import kerneltrick
from kerneltrick import SVC, NuSVC
from tests.support.problems import ESTIMATORS, blobs, task, values


class LargestNuSVC(NuSVC):
    """Class weights show most at the largest feasible ν, which differs between data sets."""

    def fit(self, X, y):
        weights = np.bincount(y) * list(self.class_weight.values())
        self.nu = 2 * weights.min() / (weights.min() + weights.max())
        return super().fit(X, y)


FEASIBLE_NU = {
    "check_class_weight_classifiers": LargestNuSVC(kernel="poly", degree=6, coef0=1),
    "check_sample_weight_equivalence_on_dense_data": NuSVC(nu=0.05),
    "check_sample_weight_equivalence_on_sparse_data": NuSVC(nu=0.05),
}
"""The data of these checks makes NuSVC's default ν infeasible."""


@parametrize_with_checks([*(estimator() for estimator in ESTIMATORS), SVC(probability=True)])
@pytest.mark.filterwarnings("ignore:The (margin is zero|columns')")
def test_estimator_checks(estimator, check):
    name = check.func.__name__
    if isinstance(estimator, NuSVC):
        estimator = FEASIBLE_NU.get(name, estimator)
    check(estimator)


def test_scikit_learns_own_svm_tests(tmp_path):
    modules = ["sklearn.svm.tests.test_svm", "sklearn.svm.tests.test_sparse"]
    plugins = Path(__file__).parents[1] / "support"
    (tmp_path / "pytest.ini").write_text(f"[pytest]\npythonpath = '{plugins}'")
    command = [sys.executable, "-m", "pytest", "-q", "-p", "swap_estimators", "--pyargs", *modules]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert int(result.stdout.splitlines()[-1].split()[0]) > 200


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_takes_scikit_learns_parameters(estimator):
    theirs = getattr(svm, estimator.__name__)().get_params()
    ours = estimator().get_params()
    assert {name for name in theirs if theirs[name] != ours[name]} <= {"cache_size", "probability"}
    assert not hasattr(estimator(**theirs).fit(*task(estimator)), "predict_proba")


def test_the_peer_in_these_tests_is_the_real_one():
    assert svm.SVC.__module__.startswith("sklearn.")


def test_linear_models_are_scikit_learns():
    for name in ("LinearSVC", "LinearSVR", "l1_min_c"):
        assert getattr(kerneltrick, name) is getattr(svm, name)


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_copies_predict_the_same_bits(estimator):
    X, y = task(estimator, 300, k=3)
    model = estimator().fit(X, y)
    expected = values(model, X)
    for twin in (pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        assert_array_equal(values(twin, X), expected)


def test_sparse_attributes():
    X, y = blobs(90, k=3)
    model = SVC(kernel="linear").fit(sparse.csr_array(X), y)
    assert all(
        isinstance(a, sparse.csr_matrix)
        for a in (model.dual_coef_, model.support_vectors_, model.coef_)
    )
    assert model.dual_coef_.nnz == 2 * len(model.support_)


def test_meta_estimators():
    X, y = blobs(300, k=3, sep=3)
    grid = {"svc__C": [1e-3, 1], "svc__gamma": [0.5, 1e4]}
    search = GridSearchCV(make_pipeline(StandardScaler(), SVC()), grid, n_jobs=2).fit(X, y)
    assert search.best_params_["svc__gamma"] == 0.5
    for wrapper in (CalibratedClassifierCV(SVC()), BaggingClassifier(SVC(), random_state=0)):
        assert wrapper.fit(X, y).score(X, y) > 0.95
    assert cross_val_score(SVC(kernel="precomputed"), X @ X.T, y).mean() > 0.95


def test_metadata_routing():
    X, y = blobs(sep=0.5)
    with sklearn.config_context(enable_metadata_routing=True):
        model = SVC().set_fit_request(sample_weight=True).set_score_request(sample_weight=False)
        search = GridSearchCV(model, {"C": [1]}).fit(X, y, sample_weight=np.where(y, 50, 0.02))
    assert_array_equal(search.predict(X), 1)


def test_subclass_with_parameters_of_its_own():
    class Custom(SVC):
        _parameter_constraints = {**SVC._parameter_constraints, "extra": [int]}  # noqa: RUF012

        def __init__(self, *, kernel="gaussian", extra=1):
            super().__init__(kernel=kernel)
            self.extra = extra

    with pytest.raises(ValueError, match="'kernel' parameter of Custom"):
        Custom().fit(*blobs())
    assert Custom(kernel="rbf").fit(*blobs()).score(*blobs()) > 0.8
