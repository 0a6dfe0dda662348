"""`save` and `load`."""

import copy
import errno
import hashlib
import json
import os
import pickle
import struct
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline

from kerneltrick import SVC, SVCCV, SVR, SVRCV, kernels, load, save
from kerneltrick._core.formats import container
from kerneltrick.kernels import Gaussian, Linear, Matern, Polynomial, Spectrum
from tests.support.problems import ESTIMATORS, blobs, sparse_task, task
from tests.support.users_code import Cauchy

FIXTURES = Path(__file__).parents[1] / "models"
METHODS = "predict", "decision_function", "predict_proba", "score_samples"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.ktm"


def assert_survives(model, X, path):
    save(model, path)
    loaded = load(path)
    assert type(loaded) is type(model)
    for method in METHODS:
        if hasattr(model, method):
            expected, found = getattr(model, method)(X), getattr(loaded, method)(X)
            np.testing.assert_array_equal(found, expected, strict=True)
    assert {name for name in vars(loaded) if name[0] != "_"} == {
        name for name in vars(model) if name[0] != "_"
    }
    assert loaded.solve_report_ == model.solve_report_
    return loaded


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "precomputed"])
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_estimators(estimator, kernel, path):
    X, y = task(estimator, k=3, sep=3)
    X = Gaussian()(X) if kernel == "precomputed" else X / 3
    model = estimator(kernel=kernel).fit(X, y)
    assert assert_survives(model, X, path).get_params() == model.get_params()


@pytest.mark.parametrize(
    "kernel",
    [
        *(getattr(kernels, name)() for name in ("ChiSquared", "Cosine", "Laplacian", "Tanimoto")),
        kernels.HistogramIntersection() + kernels.RationalQuadratic(2, 3) * kernels.Sigmoid(0.01),
        Gaussian(sigma=np.linspace(1, 2, 8)),
        2 * Matern(nu=2.5).on(slice(1, 4)) + Polynomial(2).on([0, 7]) * Linear().on(3) + 1,
    ],
    ids=repr,
)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_kernels(kernel, form, path):
    X, y = sparse_task(SVC, 80, 8, 0.3)
    model = SVC(kernel=kernel).fit(form(X), y)
    loaded = assert_survives(model, form(X), path)
    assert (loaded.kernel, loaded.margin_) == (kernel, model.margin_)
    assert type(loaded.support_vectors_) is type(model.support_vectors_)


@pytest.mark.parametrize(
    "labels",
    [
        ["é", "$array", "\0b"],
        np.array(["a", "b", "c"], object),
        [1.0, 2.0, -3.0],
        np.uint8([3, 2, 1]),
    ],
)
def test_labels_names_text_and_calibration(labels, path):
    X, y = blobs(60, k=3)
    frame = pd.DataFrame({"a": X[:, 0], "dna": ["ACGT"[k:] + "TT" * (k % 2) for k in y]})
    kernel = Spectrum(2).on("dna") + Gaussian().on(["a"])
    model = SVC(kernel=kernel, probability=True, class_weight={np.asarray(labels).tolist()[0]: 0})
    loaded = assert_survives(model.fit(frame, np.asarray(labels)[y]), frame, path)
    assert loaded.feature_names_in_.tolist() == ["a", "dna"]


def test_unusual_models(path):
    X, y = blobs(sep=9)
    assert np.inf == assert_survives(SVC(C=np.inf).fit(X, y > 0), X, path).C
    assert not len(assert_survives(SVR(epsilon=9).fit(X, y), X, path).support_)
    assert_survives(SVR().fit(X, X), X, path)
    model = SVC(kernel="precomputed", warm_start=True).fit(K := X @ X.T, y)
    assert assert_survives(model, K, path).margin_ == model.margin_
    assert load(path).fit(K, y).score(K, y) == 1


def test_searches(path):
    X, y = blobs(60)
    assert_survives(SVRCV(Cs=2, gammas=[1], epsilons=[0.1]).fit(X, y), X, path)
    search = SVCCV(Cs=[1, 2], gammas=[1], probability=True, cv=KFold(3)).fit(X, y)
    loaded = assert_survives(search, X, path)
    np.testing.assert_equal(loaded.cv_results_, search.cv_results_)
    with pytest.raises(ValueError, match="not saved: KFold"):
        loaded.fit(X, y)


@pytest.mark.parametrize("kernel", [Cauchy(2.0), Cauchy() + Linear(), np.inner])
def test_code_is_refused_but_pickles(kernel, path):
    X, y = blobs()
    expected = (model := SVC(kernel=kernel).fit(X, y)).decision_function(X)
    with pytest.raises(ValueError, match="pickle or joblib"):
        save(model, path)
    assert not list(path.parent.iterdir())
    joblib.dump(model, path)
    for again in joblib.load(path), pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(again.decision_function(X), expected)


def test_other_things_are_refused(path):
    with pytest.raises(NotFittedError):
        save(SVC(), path)
    with pytest.raises(ValueError, match=r"Pipeline.*pickle"):
        save(make_pipeline(SVC()).fit(*blobs()), path)
    path.write_bytes(pickle.dumps(SVC()))
    with pytest.raises(ValueError, match="not a kerneltrick model"):
        load(path)


def test_every_damage_is_noticed(path):
    save(SVC().fit(*blobs(4)), path)
    whole = path.read_bytes()
    flipped = [whole[:i] + bytes([whole[i] ^ 1]) + whole[i + 1 :] for i in range(len(whole))]
    causes = {
        "truncated": [whole[:size] for size in range(1, len(whole))],
        "too large": [whole + b"\0", whole[:16] + struct.pack("<Q", 2**60) + whole[24:]],
        "version 9, which is newer": [whole[:8] + b"\x09" + whole[9:]],
        "model.ktm": [b"", *flipped[:32]],
        "altered": flipped[32:],
    }
    for cause, contents in causes.items():
        for content in contents:
            path.write_bytes(content)
            with pytest.raises(ValueError, match=cause):
                load(path)


def places(tree):
    for key in tree if isinstance(tree, dict) else range(len(tree)):
        yield tree, key
        if isinstance(tree[key], dict | list):
            yield from places(tree[key])


def forgeries(path, count):
    """Rewrite a model file with one wrong value and a right checksum, again and again."""
    header, arrays = container.read_parts(path)
    rng, original = np.random.default_rng(0), json.loads(header)
    wrong = [
        None,
        -1,
        0,
        1,
        3,
        2**40,
        10**30,
        0.5,
        "x",
        "<i4",
        "|O",
        [],
        {},
        True,
        {"$float": "nan"},
    ]
    for _ in range(count):
        tree, data = copy.deepcopy(original), bytearray(arrays)
        if rng.random() < 0.5:
            parent, key = (spots := list(places(tree)))[rng.integers(len(spots))]
            parent[key] = wrong[rng.integers(len(wrong))]
        else:
            data[rng.integers(len(data))] = rng.choice([0, 1, 7, 127, 255])
        text = json.dumps(tree).encode()
        body = path.read_bytes()[:16] + struct.pack("<QQ", len(text), len(data)) + text + data
        path.write_bytes(body + hashlib.sha256(body).digest())
        yield


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_forged_file_is_refused_or_safe(form, path):
    X, y = blobs(9, k=3)
    save(SVC(probability=True).fit(form(X), y), path)
    refused = 0
    for _ in forgeries(path, 800):
        try:
            assert load(path).decision_function(X).shape in [(9, 3)]
        except ValueError:
            refused += 1
    assert 200 < refused < 800


def test_a_failed_or_killed_save_leaves_the_old_file(path, monkeypatch):
    save(model := SVC().fit(*blobs()), path)
    path.chmod(0o600)
    save(model, path)
    old = path.read_bytes()
    assert path.stat().st_mode & 0o777 == 0o600

    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space left.*model.ktm'"):
        save(SVC(C=9).fit(*blobs()), path)
    assert list(path.parent.iterdir()) == [path]
    code = "import os, sys, kerneltrick as k; os.fsync = lambda _: os.kill(os.getpid(), 9)\n"
    code += "k.save(k.load(sys.argv[1]).set_params(C=5), sys.argv[1])"
    assert subprocess.call([sys.executable, "-c", code, path]) == -9
    assert path.read_bytes() == old


@pytest.mark.parametrize(
    "fixture",
    sorted(FIXTURES.glob("*.ktm")),
    ids=lambda path: path.name,
)
def test_files_of_every_format_version_open(fixture):
    expected = json.loads(fixture.with_suffix(".json").read_text())
    model = load(fixture)
    X = pd.DataFrame(expected.pop("X"))
    assert model.predict(X).tolist() == pytest.approx(expected.pop("predict"))
    for method, result in expected.items():
        np.testing.assert_allclose(getattr(model, method)(X), result, atol=1e-12)
