"""A slice of `benchmarks/stress.py`, and fits that are many or short of memory."""

import gc
import subprocess
import sys

import psutil
import pytest

from benchmarks.stress import problem, verdict
from kerneltrick._core.runtime import memory
from tests.support.problems import ESTIMATORS, task


@pytest.mark.parametrize("first", range(0, 240, 60))
def test_random_problems_are_certified_or_say_why_not(first):
    verdicts = [verdict(*problem(seed, largest=1200)) for seed in range(first, first + 60)]
    assert verdicts.count("certified") >= 50


def test_coefficients_lost_in_rounding_are_not_called_converged():
    assert verdict(*problem(4462)) in ("stalled", "certified")


def test_a_thousand_fits_take_no_more_memory():
    tasks = [
        (estimator, task(estimator, 700 if k else 60, 5, 3))
        for k in (0, 0, 1)
        for estimator in ESTIMATORS
    ]

    def memory_after(fits):
        for k in range(fits):
            estimator, (X, y) = tasks[k % len(tasks)]
            estimator(gamma=0.1 + k / 1e4).fit(X, y).predict(X)
        gc.collect()
        return psutil.Process().memory_info().rss

    before = memory_after(60)
    assert memory_after(1000) - before < 30 * 2**20


def test_the_cache_keeps_to_a_containers_limit(tmp_path, monkeypatch):
    (tmp_path / "none").write_text("max\n")
    (tmp_path / "limit").write_text(f"{2**30}\n")
    monkeypatch.setattr(
        memory, "_CONTAINER_LIMITS", [tmp_path / n for n in ("none", "absent", "limit")]
    )
    assert memory._automatic.__wrapped__() == 2**27


CAPPED = """
import numpy as np, psutil
from kerneltrick import SVC
from kerneltrick._core.runtime import memory
rng, process = np.random.default_rng(0), psutil.Process()
X, y = rng.normal(size=(8000, 400)), rng.integers(2, size=8000)
model = SVC().fit(X[:3000], y[:3000])
memory._automatic.cache_clear()
process.rlimit(psutil.RLIMIT_AS, (process.memory_info().vms + 400 * 2**20, -1))
print(model.fit(X, y).solve_report_.status)
try:
    model.fit(np.broadcast_to(X[0], (10**6, 400)), np.arange(10**6) % 2)
except MemoryError:
    print(model.shape_fit_, len(model.predict(X[:5])))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="It limits the address space.")
def test_a_memory_cap_shrinks_the_cache_or_gives_an_error_that_leaves_the_model():
    assert (
        subprocess.check_output([sys.executable, "-c", CAPPED], text=True)
        == "converged\n(8000, 400) 5\n"
    )
