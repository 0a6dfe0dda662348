"""Timing one library on one case, in a process of its own."""

import importlib
import multiprocessing
import threading
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from scipy import sparse

from benchmarks.cases import Case
from tests.oracles.optimality import kkt_violation

OURS = "kerneltrick"
PEERS = {"scikit-learn": "sklearn.svm", "intelex": "sklearnex.svm"}
_REPEATS, _REPEAT_SECONDS = 3, 3.0


@dataclass
class Result:
    fit: float
    predict: float
    predictions: np.ndarray
    megabytes: float
    """Peak resident memory during the first fit, above what was there before."""
    violation: float | None = None
    status: str | None = None
    floors: float | None = None
    """Kernel values used, over support vectors × rows."""


def best_time(
    action: Callable[[], Any], repeats: int = _REPEATS, seconds: float = _REPEAT_SECONDS
) -> float:
    """The least of a few runs, or of fewer once they have taken a while."""
    times: list[float] = []
    while len(times) < repeats and sum(times) < seconds:
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return min(times)


def peak_megabytes(action: Callable[[], Any]) -> float:
    process, done = psutil.Process(), threading.Event()
    samples = [process.memory_info().rss]

    def sample() -> None:
        while not done.wait(0.005):
            samples.append(process.memory_info().rss)

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        action()
    finally:
        done.set()
        sampler.join()
    return (max(*samples, process.memory_info().rss) - samples[0]) / 2**20


def _measure(library: str, case: Case, folder: Path, as_sparse: bool, extra: dict) -> Result | None:
    warnings.simplefilter("ignore")
    estimator = getattr(importlib.import_module(PEERS.get(library, OURS)), case.estimator, None)
    if estimator is None:
        return None
    X, y, X_test, _ = case.load(folder)
    if as_sparse:
        X, X_test = sparse.csr_matrix(X), sparse.csr_matrix(X_test)
    if library == "intelex":
        X, X_test = X.astype(np.float32), X_test.astype(np.float32)
    params = {**case.params, **extra, **({} if library == OURS else {"cache_size": 2000})}
    if library != "scikit-learn":  # Load compiled code and start threads.
        step = 1 + len(y) // 5000
        estimator(**params).fit(X[::step], y[::step]).predict(X_test[:2000])

    models, fits, predictions = [], [], []
    megabytes = peak_megabytes(
        lambda: fits.append(best_time(lambda: models.append(estimator(**params).fit(X, y)), 1))
    )
    if fits[0] < _REPEAT_SECONDS:
        fits.append(best_time(lambda: models.append(estimator(**params).fit(X, y)), _REPEATS - 1))
    # Each run takes a model that has never predicted, if there is one, so set-up counts.
    fresh = iter(models)
    predict = best_time(lambda: predictions.append(next(fresh).predict(X_test)), len(models))
    result = Result(min(fits), predict, predictions[0], megabytes)
    if library == OURS:
        model = models[0]
        pairs_share = min(1, 2 / len(model.n_support_))
        floor = np.count_nonzero(sparse.csr_matrix(model.dual_coef_).data) * len(y) * pairs_share
        result.violation, result.status = kkt_violation(model, X, y), model.solve_report_.status
        result.floors = model.solve_report_.kernel_values / max(1, floor)
    return result


def measure(
    library: str, case: Case, folder: Path, extra: dict, patience: float | None = None
) -> Result | None:
    """None if the library lacks the estimator, or its process takes over `patience` seconds.

    A peer's best times over dense and CSR input count.
    """
    results = []
    for as_sparse in [False, True] if case.sparse_too and library != OURS else [False]:
        with (
            multiprocessing.get_context("spawn").Pool(1) as pool,
            suppress(multiprocessing.TimeoutError),
        ):
            job = pool.apply_async(_measure, (library, case, folder, as_sparse, extra))
            results += filter(None, [job.get(patience)])
    if not results:
        return None
    best = min(results, key=lambda result: result.fit)
    best.predict = min(result.predict for result in results)
    return best
