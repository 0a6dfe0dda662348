"""Pickles name only public classes, and those of 0.1.0 can be upgraded."""

import bz2
import copy
import gzip
import io
import json
import lzma
import pickle
import sys
import zlib
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import kerneltrick
from kerneltrick import SVC, SVCCV, SVR, kernels
from kerneltrick._core.formats import container
from kerneltrick.io import upgrade_pickle
from tests.support.problems import ESTIMATORS, assert_exact, blobs, task, values
from tests.support.users_code import Cauchy, CountingSVC

FIXTURES = Path(__file__).parents[1] / "models"


def expectations(name):
    return json.loads((FIXTURES / f"{name}.json").read_text())


def upgraded(name):
    new = io.BytesIO()
    upgrade_pickle(FIXTURES / name, new)
    assert_only_public_names(pickle.dumps(models := joblib.load(io.BytesIO(new.getvalue()))))
    return models


def assert_only_public_names(content):
    named = []

    class Listing(pickle.Unpickler):
        def find_class(self, module, name):
            named.append((module, name))
            return super().find_class(module, name)

    Listing(io.BytesIO(content)).load()
    ours = [(module, name) for module, name in named if module.startswith("kerneltrick")]
    assert ours
    for module, name in ours:
        assert "._" not in module
        assert name in sys.modules[module].__all__


def assert_predicts_as_recorded(models):
    record = expectations("1-pipelines")
    X = np.array(record["X"])
    forms = {
        "dense": X,
        "sparse": sparse.csr_matrix(X),
        "frame": pd.DataFrame(X, columns=list("abc")),
        "kernel": X @ X.T,
    }
    for name, outputs in record["outputs"].items():
        rows = forms[outputs.pop("rows")]
        for method, expected in outputs.items():
            assert_allclose(getattr(models[name], method)(rows), expected, atol=1e-11, err_msg=name)
    return X, record["y"]


@pytest.mark.parametrize("name", ["1-pipelines.pickle", "1-pipelines.joblib"])
def test_the_releases_pipelines_kernels_and_subclasses_are_upgraded_whole(name):
    models = upgraded(name)
    X, y = assert_predicts_as_recorded(models)
    assert models["own kernel"].kernel == Cauchy(2.0) + 0.5 * kernels.Linear().on(["a"])
    assert models["own kernel"].feature_names_in_.tolist() == list("abc")
    assert (type(models["subclass"]), models["subclass"].rows_seen_) == (CountingSVC, 30)
    assert isinstance(models["sparse"].support_vectors_, sparse.csr_matrix)
    assert models["sparse"].class_weight_.tolist() == [2, 1, 1]
    assert models["callable"].nu_ == 0.6
    assert len(models["search"].cv_results_["params"]) == 4
    assert models["pipeline"][-1].solve_report_.converged
    assert models["unfitted"].get_params() == SVR(kernel=kernels.Polynomial(2), C=5).get_params()
    assert repr(models["unfitted for a cluster"]) == "SVC(C=7)"

    cold = clone(models["warm start"]).fit(X, y).solve_report_.iterations
    assert models["warm start"].fit(X, y).solve_report_.iterations < cold / 2
    assert_exact(models["warm start"], X, np.array(y))


def test_the_releases_estimators_are_upgraded_and_fit_again():
    models, record = upgraded("1-estimators.pickle"), expectations("1-estimators")
    X, y = np.array(record["X"]), record["y"]
    assert models["NuSVC"].nu_ == 0.4
    assert models["SVC"].support_vectors_.flags.writeable
    for name, outputs in record["outputs"].items():
        for method, expected in outputs.items():
            assert_allclose(getattr(models[name], method)(X), expected, atol=1e-12)
        assert models[name].fit(X, y).solve_report_.converged


def assert_table_predicts_as_recorded(model):
    expected = expectations("1-table-spellings")
    X = pd.DataFrame(expected.pop("X"))
    assert model.predict(X).tolist() == pytest.approx(expected.pop("predict"))
    for method, result in expected.items():
        assert_allclose(getattr(model, method)(X), result, atol=1e-12)


def test_the_releases_table_model_is_upgraded():
    model = upgraded("1-table-spellings.pickle")
    assert_table_predicts_as_recorded(model)
    assert model.summary == kerneltrick.load(FIXTURES / "1-table-spellings.ktm").summary


def test_pickles_of_version_2_open_as_they_are():
    models = pickle.loads((FIXTURES / "2-pipelines.pickle").read_bytes())
    assert_predicts_as_recorded(models)
    assert_table_predicts_as_recorded(models["table"])


def test_upgrading_in_place_keeps_every_object_and_can_be_repeated(tmp_path):
    path = tmp_path / "models.pickle"
    path.write_bytes((FIXTURES / "1-pipelines.pickle").read_bytes() + pickle.dumps("a note"))
    for _ in range(2):
        upgrade_pickle(path, path)
        assert_predicts_as_recorded(joblib.load(path))
        with path.open("rb") as file:
            assert [type(pickle.load(file)), pickle.load(file)] == [dict, "a note"]
    assert "kerneltrick.estimators.classifiers" not in sys.modules


@pytest.mark.parametrize("library", [gzip, bz2, lzma, zlib])
def test_a_compressed_file_keeps_its_compression_and_every_object(library, tmp_path):
    path, models = tmp_path / "models", (FIXTURES / "1-pipelines.pickle").read_bytes()
    path.write_bytes(library.compress(models + pickle.dumps(1)) + library.compress(pickle.dumps(2)))
    upgrade_pickle(path, path)
    file = io.BytesIO(library.decompress(path.read_bytes()))
    assert_predicts_as_recorded(pickle.load(file))
    assert [pickle.load(file), pickle.load(file), file.read()] == [1, 2, b""]


class Nesting:
    """It holds its contents as a pickle within the pickle."""

    def __getstate__(self):
        return vars(self).get("pickled") or pickle.dumps(self.contents)

    def __setstate__(self, state):
        self.contents = pickle.loads(state)


def test_models_in_a_nested_pickle_are_upgraded():
    old, new = Nesting(), io.BytesIO()
    old.pickled = (FIXTURES / "1-pipelines.pickle").read_bytes()
    upgrade_pickle(io.BytesIO(pickle.dumps(old)), new)
    assert_predicts_as_recorded(pickle.loads(new.getvalue()).contents)


class PicklingItself(SVC):
    def __getstate__(self):
        return self.__dict__.copy()

    def __setstate__(self, state):
        self.__dict__.update(state)


def test_a_subclass_may_pickle_in_its_own_way():
    X, y = blobs(k=3)
    model = PicklingItself(warm_start=True).fit(X, y)
    assert_only_public_names(pickle.dumps(model))
    for again in pickle.loads(pickle.dumps(model)), copy.deepcopy(model):
        assert_array_equal(again.decision_function(X), model.decision_function(X))
        assert_exact(again.fit(X, y), X, y)


def test_a_failed_upgrade_names_its_cause_and_loses_nothing(tmp_path):
    path, whole = tmp_path / "models.pickle", (FIXTURES / "1-pipelines.pickle").read_bytes()
    for content, cause in (
        (b"", "not a whole pickle"),
        (whole[:-99], "not a whole pickle"),
        ((FIXTURES / "1-pipelines.joblib").read_bytes()[:-99], "not a whole pickle"),
        ((FIXTURES / "1-table.ktm").read_bytes(), "model file, which needs no upgrade"),
        (whole.replace(b"users_code", b"lost__code"), "cannot be found.*lost__code"),
        (b"ckerneltrick.plot.lift\nLiftDisplay\n.", "plot.lift; only models"),
        (whole.replace(b"Cauchy", b"Absent"), "cannot be found.*Absent"),
    ):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=cause):
            upgrade_pickle(path, path)
        assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], content)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_a_pickle_names_only_public_classes_and_keeps_every_attribute(estimator, form):
    X, y = task(estimator, k=3, sep=3)
    model = estimator(kernel=2 * kernels.Gaussian().on([0]) + kernels.Matern()).fit(form(X), y)
    model.note, model.offset_ = "a user's own", np.array([0.25])
    assert_only_public_names(pickle.dumps(make_pipeline(StandardScaler(), model)))
    for again in pickle.loads(pickle.dumps(model)), copy.deepcopy(model):
        assert vars(again).keys() == vars(model).keys()
        for name, value in vars(model).items():
            if sparse.issparse(value):
                assert_array_equal(getattr(again, name).toarray(), value.toarray())
            elif not name.startswith("_"):
                np.testing.assert_equal(getattr(again, name), value)
        assert_array_equal(values(again, X), values(model, X))


def test_a_pickle_holds_the_record_of_the_model_file(tmp_path):
    model = SVC(probability=True).fit(*blobs(k=3))
    kerneltrick.save(model, tmp_path / "model.ktm")
    in_file = container.decoded(*container.read_parts(tmp_path / "model.ktm"))
    in_pickle = model.__getstate__()["_state"]
    assert in_pickle.pop("version") == container.VERSION
    assert in_pickle.pop("warm_start")
    np.testing.assert_equal(in_pickle, {name: in_file[name] for name in in_pickle})


def test_searches_and_memory_maps(tmp_path):
    X, y = blobs(300, k=3)
    search = SVCCV(Cs=2, gammas=1, probability=True).fit(X, y)
    assert_only_public_names(pickle.dumps(search))
    joblib.dump(search, tmp_path / "search.joblib")
    mapped = joblib.load(tmp_path / "search.joblib", mmap_mode="r")
    assert_array_equal(mapped.predict_proba(X), search.predict_proba(X))
    assert_array_equal(mapped.predict(X), search.predict(X))
    assert mapped.best_params_ == search.best_params_


def test_a_pickle_from_a_later_format_is_refused():
    state = SVC().fit(*blobs()).__getstate__()
    state["_state"]["version"] += 1
    with pytest.raises(ValueError, match=r"newer than the 2 .* Upgrade kerneltrick"):
        SVC().__setstate__(state)
