"""Fits on a real cluster of worker processes, on loopback."""

import asyncio
import inspect
import itertools
import os
import pickle
import signal
import subprocess
import sys
import threading
import time

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

import kerneltrick
import kerneltrick.dask as cluster_svm
from kerneltrick import kernels
from kerneltrick._core import policy
from kerneltrick._core.backends.dask.cluster import Actors
from kerneltrick._core.backends.dask.shards import Shards
from kerneltrick.svm._search.cross_validation import CrossValidation
from tests.support.problems import ESTIMATORS, assert_exact, blobs, sparse_task, task, values
from tests.support.tables import command, fit, orchards


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 60}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(autouse=True)
def calls(monkeypatch, client):
    """Small problems are sharded too. This lists the calls to the shards."""
    monkeypatch.setattr(policy, "SHARDED_VARIABLES", 1000)
    monkeypatch.setattr(policy, "FEWEST_REMOTE_VARIABLES", 100)
    made, call = [], Actors.call
    monkeypatch.setattr(Actors, "call", lambda *a: (made.append(a[1]), call(*a))[1])
    if not eventually(lambda: len(client.nthreads()) >= 2):
        # Now and then Dask does not replace a worker that a test has killed.
        client.cluster.scale(len(client.cluster.worker_spec) + 1)
    client.wait_for_workers(2, timeout=60)
    yield made
    assert eventually(lambda: not client.run_on_scheduler(_task_keys)), "Something was left behind."


def _task_keys(dask_scheduler):
    return list(dask_scheduler.tasks)


def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (holds := condition()) and time.monotonic() < deadline:
        time.sleep(0.02)
    return holds


def on_cluster(plain, client):
    return getattr(cluster_svm, type(plain).__name__)(client=client, **plain.get_params(deep=False))


def assert_as_in_process(plain, client, X, y, weight=None, given=None):
    model = on_cluster(plain, client).fit(*(given or (X, y, weight)))
    assert_exact(model, X, y, weight)
    expected = values(plain.fit(X, y, weight), X[:300])
    assert_allclose(values(model, X[:300]), expected, atol=0.03 * max(1, abs(expected).max()))
    return model


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_sharded_fits(estimator, client, calls):
    (X, y), weight = task(estimator, 3000, 5), np.arange(3000.0) % 7
    given = (
        da.from_array(X, ((1, 1299, 0, 1700), (2, 3))),
        da.from_array(y, 700),
        da.from_array(weight),
    )
    assert_as_in_process(estimator(), client, X, y, weight, given)
    assert "report" in calls


@kernels.of_distance
def Cauchy(distance):
    return 1 / (1 + distance**2)


@pytest.mark.parametrize(
    "kernel",
    [
        "linear",
        "poly",
        kernels.Gaussian(gamma=60),
        kernels.Cosine() + Cauchy().on([0]),
        lambda A, B: A @ B.T,
    ],
    ids=["linear", "poly", "local", "composed", "callable"],
)
def test_sharded_kernels(kernel, client):
    X, y = blobs(5000 if isinstance(kernel, kernels.Gaussian) else 2600, 2)
    assert_as_in_process(kerneltrick.SVC(kernel=kernel), client, X + 1e4 * (kernel == "linear"), y)


@pytest.mark.parametrize(
    ("binary", "width", "kernel"), [(True, 0, "rbf"), (False, 10**9, "rbf"), (False, 0, "linear")]
)
def test_sharded_sparse_rows(binary, width, kernel, client):
    X, y = sparse_task(kerneltrick.SVC, 2600, 60, 0.1, binary)
    wide = sparse.hstack([sparse.csr_matrix(X), sparse.csr_matrix((2600, width))], format="csr")
    plain = kerneltrick.SVC(kernel=kernel, gamma=0.2)
    model = on_cluster(plain, client).fit(wide, y)
    assert_allclose(values(model, wide), values(plain.fit(X, y), X), atol=0.02)
    assert isinstance(model.support_vectors_, sparse.csr_matrix)


def test_pairs_and_their_folds_are_tasks(client, calls):
    X, y = blobs(2400, 3, 6)
    model = assert_as_in_process(kerneltrick.SVC(probability=True), client, X, y)
    assert "product" not in calls
    expected = kerneltrick.SVC(probability=True).fit(X, y).predict_proba(X)
    assert_allclose(model.predict_proba(X), expected, atol=0.05)


def test_the_driver_never_holds_x(client, monkeypatch):
    def block(k):
        X, y = blobs(3000, 20, sep=1)
        return np.c_[X + k * 1e-3, y]

    table = da.map_blocks(
        block, da.arange(20, chunks=1), chunks=(3000, 21), new_axis=1, dtype=float
    )
    held, take = [], Shards.take

    def counted(shards, rows):
        held.append(len(rows) + len(shards._log) + sum(len(lot) for lot, _ in shards._recent))
        return take(shards, rows)

    monkeypatch.setattr(Shards, "take", counted)
    monkeypatch.setattr(da.Array, "compute", None)
    assert cluster_svm.SVC(client=client).fit(table[:, :-1], table[:, -1]).solve_report_.converged
    assert 0 < max(held) < len(table) / 4


@pytest.mark.parametrize("classes", [2, 4])
def test_data_frames_and_lazy_predictions(classes, client):
    X, y = blobs(600, 3, classes)
    frame = pd.DataFrame(X, columns=list("abc")).assign(label=np.array(list("wxyz"))[y])
    lazy = dd.from_pandas(frame, npartitions=4).loc[:520]
    X, y, frame = lazy[list("abc")], lazy.label, frame.loc[:520]
    kernel = kernels.Gaussian().on(["a", "c"])
    model = cluster_svm.SVC(kernel=kernel, probability=True, client=client).fit(X, y)
    assert list(model.feature_names_in_) == list("abc")
    for method in "predict", "decision_function", "predict_proba":
        result = getattr(model, method)(X)
        assert isinstance(result, da.Array)
        expected = getattr(model, method)(frame[list("abc")])
        assert_array_equal(result.compute(scheduler=client), expected)
    assert model.score(X, y) == model.score(frame[list("abc")], frame.label) > 0.7


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_lazy_arrays_know_their_shape(estimator, client):
    X, y = task(estimator, 200, 3, 4)
    model = on_cluster(estimator(), client).fit(
        X, np.c_[y, y] if estimator is kerneltrick.SVR else y
    )
    model.decision_function_shape = "ovo"
    for method in "predict", "decision_function", "score_samples", "predict_proba":
        assert hasattr(model, method) == hasattr(estimator(), method)
        if hasattr(model, method):
            result, expected = (getattr(model, method)(Z) for Z in (da.from_array(X, (70, 2)), X))
            assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
            assert_allclose(result.compute(scheduler="sync"), expected)


@pytest.mark.parametrize("fits_a_worker", [True, False])
@pytest.mark.parametrize("search", [kerneltrick.SVCCV, kerneltrick.SVRCV])
def test_searches(search, fits_a_worker, client, monkeypatch):
    monkeypatch.setattr(policy, "WORKER_COPIES", 1 if fits_a_worker else 10**9)
    X, y = task(search._estimator, 500)
    frame = pd.DataFrame(X, columns=["a", "b"])
    plain = search(Cs=[1, 4], gammas=[0.1, 1], cv=2)
    plain.set_params(**{"epsilons": [0.1]} if search is kerneltrick.SVRCV else {}).fit(frame, y)
    lazy = dd.from_pandas(frame, npartitions=3)
    model = on_cluster(plain, client).fit(lazy, y)
    assert_allclose(*(m.cv_results_["mean_test_score"] for m in (model, plain)), atol=5e-3)
    assert model.score(lazy, y) == pytest.approx(plain.score(frame, y), abs=0.02)


@pytest.mark.parametrize("name", cluster_svm.__all__)
def test_each_has_the_ordinary_parameters_and_methods_and_a_client(name, client):
    ours, plain = getattr(cluster_svm, name), getattr(kerneltrick, name)
    *parameters, last = inspect.signature(ours).parameters.values()
    assert (parameters, last.name) == (list(inspect.signature(plain).parameters.values()), "client")
    for method in "decision_function", "predict_proba", "score_samples", "score":
        assert hasattr(ours, method) == hasattr(plain, method)
    assert repr(clone(ours(tol=0.5, client="somewhere"))) == f"{name}(client='somewhere', tol=0.5)"
    with pytest.raises(ValueError, match=f"'client' parameter of {name}"):
        ours(client=8786).fit(*blobs())


def test_a_fitted_model_needs_no_dask(client, tmp_path):
    X, y = blobs()
    pipeline = make_pipeline(cluster_svm.SVC(client=client))
    assert clone(pipeline)[0].client is client
    assert pickle.loads(pickle.dumps(pipeline))[0].client == client.scheduler.address
    search = cluster_svm.SVCCV(Cs=1, gammas=1, client=client.scheduler.address).fit(X, y)
    kerneltrick.save(search, tmp_path / "model.ktm")
    kerneltrick.to_onnx(search)
    (tmp_path / "model.pickle").write_bytes(pickle.dumps([search, pipeline.fit(X, y)]))
    code = (
        "import sys, pickle; sys.modules['dask'] = sys.modules['distributed'] = None\n"
        "import kerneltrick\n"
        "for model in kerneltrick.load('model.ktm'), *pickle.load(open('model.pickle', 'rb')):\n"
        "    print(*model.predict([[0, 0], [2, 2]]))\n"
        "import kerneltrick.dask"
    )
    result = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
    )
    assert result.stdout == "0 1\n" * 3
    assert 'pip install ".[dask]"' in result.stderr


def at_call(monkeypatch, owner, name, number, action, only=lambda *_: True):
    count, original = itertools.count(1), getattr(owner, name)

    def call(*arguments):
        if only(*arguments) and next(count) == number:
            action()
        return original(*arguments)

    monkeypatch.setattr(owner, name, call)


def worker_killer(client):
    pid = min(client.run(os.getpid).values())
    return lambda: psutil.Process(pid).kill(), lambda: not psutil.pid_exists(pid)


@pytest.mark.parametrize(
    ("method", "number", "is_lazy"), [("report", 3, True), ("product", 3, False)]
)
def test_a_killed_worker_costs_only_time(method, number, is_lazy, client, monkeypatch):
    (X, y), (kill, is_dead) = blobs(9000, 6, sep=0.6), worker_killer(client)
    at_call(monkeypatch, Actors, "call", number, kill, lambda _, name, __: name == method)
    given = (da.from_array(X, 1000), y) if is_lazy else None
    assert_as_in_process(kerneltrick.SVC(), client, X, y, given=given)
    assert is_dead()


def test_a_search_outlasts_a_killed_worker(client, monkeypatch):
    (X, y), (kill, is_dead) = blobs(1500, 4, sep=0.6), worker_killer(client)
    plain = kerneltrick.SVCCV(Cs=[1, 4], gammas=[0.1, 0.3, 1], cv=3).fit(X, y)
    at_call(monkeypatch, CrossValidation, "_record", 1, kill)
    model = on_cluster(plain, client).fit(X, y)
    assert_allclose(*(m.cv_results_["mean_test_score"] for m in (model, plain)), atol=3e-3)
    assert is_dead()


@pytest.mark.skipif(os.name == "nt", reason="It sends a signal.")
@pytest.mark.parametrize("classes", [2, 5])
def test_ctrl_c_frees_the_workers(classes, client):
    rng, workers = (
        np.random.default_rng(0),
        [psutil.Process(p) for p in client.run(os.getpid).values()],
    )
    model = cluster_svm.NuSVC(client=client, gamma=1, tol=1e-9)
    (timer := threading.Timer(3, os.kill, [os.getpid(), signal.SIGINT])).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            model.fit(rng.normal(size=(600_000, 4)), rng.integers(classes, size=600_000))
    finally:
        timer.cancel()
    assert eventually(lambda: all(worker.cpu_percent(0.2) < 25 for worker in workers), 40)


@pytest.mark.skipif(os.name == "nt", reason="It sends a signal.")
def test_ctrl_c_while_rows_are_being_sent_leaves_none_behind(client, monkeypatch):
    sent, send = threading.Event(), client.scheduler.scatter

    async def interrupted(**message):
        result = await send(**message)
        os.kill(os.getpid(), signal.SIGINT)
        await asyncio.sleep(0.3)
        sent.set()
        return result

    monkeypatch.setattr(client.scheduler, "scatter", interrupted, raising=False)
    with pytest.raises(KeyboardInterrupt):
        cluster_svm.SVC(client=client).fit(*blobs())
    assert sent.wait(10)  # The fixture `calls` then sees that the scheduler holds nothing.


def test_checkpoints_pass_between_a_cluster_and_one_machine(client, tmp_path):
    X, y = blobs(3000, 4, sep=0.6)
    first = cluster_svm.SVC(client=client, checkpoint=tmp_path / "fit").fit(
        da.from_array(X, 700), y
    )
    again = kerneltrick.SVC(checkpoint=tmp_path / "fit").fit(X, y)
    assert again.solve_report_.iterations < first.solve_report_.iterations / 10


def test_the_commands(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    orchards().to_csv("table.csv", index=False)
    where = "--scheduler", client.scheduler.address
    assert fit("table.csv", *where).facts["score"]["value"] > 0.8
    assert (
        command("predict", "model.ktm", "table.csv", *where).out
        == command("predict", "model.ktm", "table.csv").out
    )


def test_errors_name_their_cause(client):
    X, y = blobs(300)
    faulty = np.where(np.arange(300)[:, None] == 117, np.nan, X)
    for options, rows, labels, message in (
        ({}, da.from_array(faulty, 100), y, "In partition 1 of X: .*NaN at row 17"),
        ({}, faulty, y, "NaN at row 117"),
        ({}, da.from_array(X, 100), y[1:], "X has 300 rows, but y has 299"),
        ({}, da.from_array(X[:0]), y[:0], "X has no rows"),
        ({"kernel": kernels.ChiSquared()}, X, y, "Negative values"),
        ({"kernel": "precomputed"}, X @ X.T, y, "takes neither"),
        ({"client": None}, X, y, "There is no Dask cluster"),
        ({"C": -1}, X, y, "'C' parameter"),
    ):
        with pytest.raises(ValueError, match=message):
            cluster_svm.SVC(**{"client": client} | options).fit(rows, labels)


def test_rows_and_labels_stay_matched_or_are_refused(client):
    X, y = blobs(400, 2, sep=4)
    frame = pd.DataFrame(X, columns=["a", "b"]).assign(y=y)
    mixed = dd.from_pandas(frame, 2).map_partitions(lambda part: part.sample(frac=1), meta=frame)
    model = cluster_svm.SVC(client=client).fit(mixed[["a", "b"]], mixed.y)
    assert model.score(mixed[["a", "b"]], mixed.y) > 0.95
    with pytest.raises(ValueError, match="persist"):
        model.fit(mixed[["a", "b"]].values, mixed.y.values)
    parts = [dask.delayed(frame[:200][["a", "b"]]), dask.delayed(frame[200:][["b", "a"]])]
    with pytest.raises(ValueError, match="differ in their columns"):
        model.fit(dd.from_delayed(parts, frame[["a", "b"]], verify_meta=False), y)


def test_a_worker_killed_while_it_computes(client, monkeypatch):
    (X, y), (kill, is_dead) = blobs(40_000, 20, sep=0.45), worker_killer(client)
    expected = kerneltrick.SVC().fit(X, y)

    def is_long(_, method, arguments):
        return method == "product" and min(len(own[2]) for own in arguments.values()) > 8000

    at_call(monkeypatch, Actors, "call", 1, threading.Timer(0.02, kill).start, is_long)
    model = cluster_svm.SVC(client=client).fit(X, y)
    assert (model.solve_report_.status, is_dead()) == ("converged", True)
    assert_allclose(values(model, X[:500]), values(expected, X[:500]), atol=0.01)


def test_a_worker_killed_during_placement(client, monkeypatch):
    (X, y), (kill, is_dead) = blobs(1500), worker_killer(client)
    at_call(monkeypatch, Actors, "_locate", 1, kill)
    assert_as_in_process(kerneltrick.SVC(), client, X, y)
    assert is_dead()


def test_folds_and_a_raised_nu_are_as_in_process(client):
    X, y = blobs(1200, sep=0.4)
    with pytest.warns(UserWarning, match="margin is zero"):
        assert assert_as_in_process(kerneltrick.NuSVC(), client, X, y).nu_ > 0.5
    X, y = np.tile(X[:100], (3, 1)), np.tile(y[:100], 3)
    plain, groups = kerneltrick.SVCCV(Cs=[100], gammas=[30]), np.arange(300) // 2
    score = on_cluster(plain, client).fit(da.from_array(X, 70), y, groups=groups).best_score_
    assert score == pytest.approx(plain.fit(X, y, groups=groups).best_score_, abs=0.02)
    assert score < 0.75


@pytest.mark.parametrize("kernel", [kernels.Gaussian(gamma=1e-3), kernels.Gaussian(gamma=1e-3) + 1])
def test_repeated_columns_are_truly_certified(kernel, client):
    base, y = blobs(1100, sep=1)
    model = cluster_svm.SVC(kernel=kernel, client=client).fit(base.repeat(2000, axis=1), y)
    assert_exact(model.set_params(kernel="rbf", gamma=2), base, y)
