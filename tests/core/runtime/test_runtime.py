"""Threads, processes, interruption, memory and other processors."""

import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import kerneltrick
from kerneltrick import SVC, SVR
from kerneltrick._core.runtime.threads import for_each, thread_count
from tests.support.problems import blobs, peak_bytes

ROOT = Path(__file__).parents[3]


def probabilities(_=None):
    X, y = blobs(5000, 5, k=2)
    return SVC(probability=True, random_state=0, n_jobs=2).fit(X, y).predict_proba(X)


def test_concurrent_fits_are_identical():
    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(probabilities, range(4)):
            assert_array_equal(result, probabilities())


def test_concurrent_predictions_are_identical():
    X, y = blobs(3000, 5, k=3)
    model = SVC().fit(X, y)
    with ThreadPoolExecutor(4) as pool:
        for result in list(pool.map(model.predict, [X] * 8)):
            assert_array_equal(result, model.predict(X))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_fitting_after_a_fork():
    expected = probabilities()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(probabilities).get(120), expected)


def test_thread_count(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    cores = joblib.cpu_count()
    assert [thread_count(n) for n in (None, -1, -999, 3)] == [cores, cores, 1, 3]
    for backend in ("loky", "threading"):
        jobs = (joblib.delayed(thread_count)(None) for _ in range(2))
        assert max(joblib.Parallel(2, backend=backend)(jobs)) <= max(1, cores // 2)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert [thread_count(None), thread_count(2)] == [1, 2]


def test_a_failure_stops_the_other_threads():
    done = []

    def task(index):
        done.append(index)
        time.sleep(0.001)
        assert index != 3

    with pytest.raises(AssertionError):
        for_each(task, 10_000, 3)
    assert len(done) < 5000


@pytest.mark.parametrize("job", ["two classes", "many classes", "predict"])
def test_ctrl_c_stops_every_thread(job):
    X, y = blobs(400_000, 20, k=6 if job == "many classes" else 2, sep=0.1)
    model = SVC(n_jobs=2).fit(X[:9000], y[:9000])
    model.predict(X[:5000])
    rows = np.tile(X, (5, 1)) if job == "predict" else X
    timer = threading.Timer(0.5, signal.raise_signal, [signal.SIGINT])
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        model.decision_function(rows) if job == "predict" else model.fit(X, y)
    frames = [
        frame for thread, frame in sys._current_frames().items() if thread != threading.get_ident()
    ]
    time.sleep(0.05)
    assert not any(
        "kerneltrick" in frame.f_code.co_filename and frame.f_code.co_name != "work"
        for frame in frames
    )
    assert model.shape_fit_ == (9000, 20)


@pytest.mark.parametrize(("n", "d"), [(40_000, 5), (12_000, 150)])
def test_memory_of_a_fit_is_the_data_and_the_cache(n, d):
    X, y = blobs(n, d, sep=2.5 / np.sqrt(d))
    SVC(cache_size=10).fit(X[:7000], y[:7000])
    assert peak_bytes(lambda: SVC(cache_size=10).fit(X, y)) < 4 * X.nbytes + 110e6 < n * n * 2


def test_precomputed_matrix_is_not_copied():
    X, y = blobs(5000, sep=3)
    K = X @ X.T
    SVC(kernel="precomputed").fit(K[:2500, :2500], y[:2500])
    assert peak_bytes(lambda: SVC(kernel="precomputed").fit(K, y)) < K.nbytes / 4


def test_prediction_streams():
    X, y = blobs(200, 30)
    model, rows = SVR(n_jobs=2).fit(X, y), np.zeros((400_000, 30), np.float32)
    model.predict(rows[:9])
    assert peak_bytes(lambda: model.predict(rows)) < rows.nbytes / 2


def test_verbose_shows_a_bar_that_ends_full(capsys):
    for k in (2, 3, 30):
        SVC(verbose=True).fit(*blobs(3000, k=k))
        assert "100%" in capsys.readouterr().err.split("\r")[-1]
    SVC().fit(*blobs())
    assert capsys.readouterr() == ("", "")


def test_works_with_nowhere_to_cache(tmp_path):
    package = shutil.copytree(
        Path(kerneltrick.__file__).parent,
        tmp_path / "kerneltrick",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    for folder in [package, *(path for path in package.rglob("*") if path.is_dir())]:
        (folder / "__pycache__").touch()  # A file in the way stops even root from writing there.
    blocked = str(package / "__pycache__")
    environment = {
        **os.environ,
        "HOME": blocked,
        "XDG_CACHE_HOME": blocked,
        "NUMBA_CACHE_DIR": blocked,
    }
    code = (
        "import numpy, kerneltrick._core.data.columns as c;"
        "print(c.describe(numpy.eye(2), numpy.ones(2)).mean, c._tally.stats.cache_path)"
    )
    output = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=environment)
    assert output.split() == [b"[0.5", b"0.5]", b"None"]


def python(code, **environment):
    return subprocess.run(
        [sys.executable, "-c", code],
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
        timeout=120,
    )


DESCRIBE = (
    "import numpy, kerneltrick._core.data.columns as c;"
    "print(c.describe(numpy.eye(2), numpy.ones(2)).mean, sum(c._tally.stats.cache_hits.values()))"
)


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_damaged_cache_is_compiled_again(suffix, tmp_path):
    assert python(DESCRIBE, NUMBA_CACHE_DIR=str(tmp_path)).stdout == "[0.5 0.5] 0\n"
    (file,) = tmp_path.rglob(f"*.{suffix}")
    for content in (b"", file.read_bytes()[:-40]):
        file.write_bytes(content)
        assert python(DESCRIBE, NUMBA_CACHE_DIR=str(tmp_path)).stdout == "[0.5 0.5] 0\n"
    assert python(DESCRIBE, NUMBA_CACHE_DIR=str(tmp_path)).stdout == "[0.5 0.5] 1\n"


ADD = """
import ctypes, numpy
from kerneltrick._core.runtime import simd
builds, build = [], simd._compiled
simd._compiled = lambda *source: builds.append(source) or build(*source)
def add(x):
    x[0] = x[0] + {}
x = numpy.ones(1)
ctypes.CFUNCTYPE(None, ctypes.c_void_p)(simd.native(add, [float], is_kept=True))(x.ctypes.data)
print(x[0], len(builds))
"""


def test_generated_loops_are_kept_by_their_code(tmp_path):
    def run(addend, **target):
        return python(ADD.format(addend), NUMBA_CACHE_DIR=str(tmp_path), **target).stdout.split()

    assert [run(1), run(1), run(2)] == [["2.0", "1"], ["2.0", "0"], ["3.0", "1"]]
    for file in tmp_path.rglob("*.nbc"):
        file.write_bytes(file.read_bytes()[:-40])
    assert [run(1), run(1)] == [["2.0", "1"], ["2.0", "0"]]
    assert run(1, NUMBA_CPU_NAME="generic") == ["2.0", "1"]


def test_an_edit_to_a_file_without_compiled_code_is_noticed(tmp_path):
    package = tmp_path / "kerneltrick"
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(kerneltrick.__file__).parent, package, ignore=ignored)
    environment = {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    hits = [python(DESCRIBE, **environment).stdout.split()[-1] for _ in range(2)]
    for edited in "_core/policy.py", "kernels/_metrics.py":
        with (package / edited).open("a") as file:
            file.write("EDITED = True\n")
        hits.append(python(DESCRIBE, **environment).stdout.split()[-1])
    assert hits == ["0", "1", "0", "0"]


def test_says_that_it_needs_the_compiler():
    code = "from kerneltrick import SVC; SVC().fit([[0], [1]], [0, 1])"
    assert "Unset NUMBA_DISABLE_JIT" in python(code, NUMBA_DISABLE_JIT="1").stderr.splitlines()[-1]


FORKS_DURING_A_FIRST_FIT = """
import os, signal, threading, time
import numpy as np
from kerneltrick import SVC
from kerneltrick._core.runtime import simd

def fit():
    X = np.random.default_rng(0).normal(size=(3000, 3))
    return SVC().fit(X, X[:, 0] > 0).solve_report_.converged

def slowly(*arguments):  # This is called with the compiler's lock held.
    is_compiling.release()
    time.sleep(0.1)
    return create(*arguments)

is_compiling, create = threading.Semaphore(0), simd._CODEGEN.create_library
simd._CODEGEN.create_library = slowly
(thread := threading.Thread(target=fit)).start()
children = []
while thread.is_alive() and len(children) < 4:
    if is_compiling.acquire(timeout=0.05):
        children.append(os.fork())
        if not children[-1]:
            signal.alarm(100)
            os._exit(not fit())
print({os.waitpid(child, 0)[1] for child in children})
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_fits_while_another_thread_was_compiling():
    SVC().fit(*blobs(3000, 3))  # So that only the tiles' loops are left to compile.
    assert python(FORKS_DURING_A_FIRST_FIT).stdout == "{0}\n"
