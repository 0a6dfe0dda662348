"""The working tree against a commit, each in a process of its own, in turns."""

import functools
import io
import multiprocessing
import shutil
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
import timeit
import warnings
from pathlib import Path

from benchmarks.turns import best_in_turns

ROOT = Path(__file__).parents[1]
_SECONDS = 6.0
_BATCHES, _BATCH_CALLS = (1, 10, 100), 10


def _use(checkout):
    """Nothing may have imported kerneltrick in this process yet."""
    sys.path.insert(0, str(checkout / "src"))
    warnings.simplefilter("ignore")


_loaded = {}


def _times(checkout, case, folder, n_jobs):
    """The seconds of a fit, of the new model's first prediction, and of later small ones."""
    import kerneltrick

    if not Path(kerneltrick.__file__).is_relative_to(checkout):
        raise RuntimeError(f"kerneltrick came from {kerneltrick.__file__}, not from {checkout}.")
    if case.name not in _loaded:
        _loaded.clear()
        _loaded[case.name] = case.load(folder)
    X, y, X_test, _ = _loaded[case.name]
    model = getattr(kerneltrick, case.estimator)(**case.params, n_jobs=n_jobs)
    start = time.perf_counter()
    model.fit(X, y)
    fitted = time.perf_counter()
    model.predict(X_test)
    seconds = [fitted - start, time.perf_counter() - fitted]
    for rows in _BATCHES:
        call = functools.partial(model.predict, X_test[:rows])
        seconds.append(min(timeit.repeat(call, number=1, repeat=_BATCH_CALLS)))
    return seconds


def _export(commit, folder):
    git = subprocess.run(["git", "archive", commit, "--", "src"], cwd=ROOT, capture_output=True)
    if git.returncode:
        sys.exit(f"--against {commit}: {git.stderr.decode().strip()}")
    with tarfile.open(fileobj=io.BytesIO(git.stdout)) as archive:
        archive.extractall(folder, filter="data")


def compare(commit, cases, folder, n_jobs):
    spawn, ratios = multiprocessing.get_context("spawn"), []
    with tempfile.TemporaryDirectory() as temporary:
        # Both start without compiled code, as code from Numba's cache runs at another speed.
        own, other = Path(temporary, "own"), Path(temporary, "other")
        shutil.copytree(ROOT / "src", own / "src", ignore=shutil.ignore_patterns("__pycache__"))
        _export(commit, other)
        batches = " | ".join(f"ratio on {rows}" for rows in _BATCHES)
        print(
            f"| case | fit, s | {commit}, s | ratio | predict, s | {commit}, s | ratio |",
            batches,
            "|",
        )
        print("|---|" + "--:|" * (6 + len(_BATCHES)))
        with spawn.Pool(1, _use, [own]) as ours, spawn.Pool(1, _use, [other]) as theirs:
            for case in cases:
                runs = [
                    functools.partial(pool.apply, _times, (checkout, case, folder, n_jobs))
                    for pool, checkout in ((ours, own), (theirs, other))
                ]
                pairs = list(zip(*best_in_turns(runs, _SECONDS), strict=True))
                ratios.append([old / new for new, old in pairs])
                cells = [f"{new:.4f} | {old:.4f} | {old / new:.2f}" for new, old in pairs[:2]]
                cells += [f"{ratio:.2f}" for ratio in ratios[-1][2:]]
                print(f"| {case.name} | {' | '.join(cells)} |", flush=True)
    fit, predict, *small = map(statistics.geometric_mean, zip(*ratios, strict=True))
    print(f"\nGeometric means: fit {fit:.3f}×, predict {predict:.3f}× as fast as {commit}.")
    print(*(f"On {rows} rows: {mean:.2f}×." for rows, mean in zip(_BATCHES, small, strict=True)))
