"""Time this checkout against another on the benchmark cases, in turns, and print the ratios."""

import argparse
import multiprocessing
import statistics
import sys
import time
import warnings
from pathlib import Path

from benchmarks.cases import read_cases
from benchmarks.suite import describe_machine

_LEAST_TURNS, _MOST_TURNS, _SECONDS = 3, 25, 6.0
_loaded = {}


def _use(checkout):
    sys.path.insert(0, str(checkout / "src"))
    warnings.simplefilter("ignore")


def _times(case, folder):
    """The seconds of a fit, and of the new model's first prediction."""
    import kerneltrick

    if case.name not in _loaded:
        _loaded.clear()
        _loaded[case.name] = case.load(folder)
    X, y, X_test, _ = _loaded[case.name]
    model, start = getattr(kerneltrick, case.estimator)(**case.params), time.perf_counter()
    model.fit(X, y)
    fitted = time.perf_counter()
    model.predict(X_test)
    return fitted - start, time.perf_counter() - fitted


def best_times(pools, case, folder):
    """For each pool, its best fit and its best prediction. A first turn compiles."""
    for pool in pools:
        pool.apply(_times, (case, folder))
    turns, end = [], time.monotonic() + _SECONDS
    while len(turns) < _LEAST_TURNS or (len(turns) < _MOST_TURNS and time.monotonic() < end):
        turns.append([pool.apply(_times, (case, folder)) for pool in pools])
    return [tuple(map(min, zip(*own, strict=True))) for own in zip(*turns, strict=True)]


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.versions", description=__doc__)
    parser.add_argument("other", type=Path, help="a checkout of the version to compare with")
    parser.add_argument("cases", type=Path, help="a TOML file of cases")
    parser.add_argument("data", type=Path, help="the folder of their .npz files")
    parser.add_argument("--only", nargs="+", metavar="CASE", help="run just these")
    options = parser.parse_args()
    if not (options.other / "src" / "kerneltrick").is_dir():
        parser.error(f"{options.other} is not a checkout of kerneltrick")
    cases, spawn = read_cases(options.cases), multiprocessing.get_context("spawn")
    print(describe_machine(), end="\n\n")
    print("| case | fit, s | other, s | ratio | predict, s | other, s | ratio |")
    print("|---|" + "--:|" * 6)
    ratios = []
    with (
        spawn.Pool(1, _use, [Path(__file__).parents[1]]) as ours,
        spawn.Pool(1, _use, [options.other.resolve()]) as other,
    ):
        for name in options.only or cases:
            pairs = list(zip(*best_times([ours, other], cases[name], options.data), strict=True))
            ratios.append([theirs / mine for mine, theirs in pairs])
            cells = [f"{mine:.4f} | {theirs:.4f} | {theirs / mine:.2f}" for mine, theirs in pairs]
            print(f"| {name} | {' | '.join(cells)} |", flush=True)
    fit, predict = map(statistics.geometric_mean, zip(*ratios, strict=True))
    print(f"\nGeometric means: fit {fit:.3f}×, predict {predict:.3f}× as fast as the other.")


if __name__ == "__main__":
    main()
