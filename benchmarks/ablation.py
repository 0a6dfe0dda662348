"""What each of the solver's methods and shortcuts gains: the same work with it, and without it.

A shortcut is turned off by overriding its thresholds in `kerneltrick._core.policy`. The exit status
is 1 if one gains under 10% on every input that it was tried on.
"""

import argparse
import functools
import multiprocessing
import os
import sys
import tempfile
import time
import warnings
from contextlib import contextmanager, nullcontext
from math import inf
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np

from benchmarks.cases import read_cases
from benchmarks.inputs import INPUTS, Input
from benchmarks.suite import describe_machine
from benchmarks.turns import in_turns

WORTHWHILE = 1.1
_SECONDS, _LEAST_TURNS, _TIME_LIMIT, _MANY = 3.0, 5, 20.0, 2**40


class Shortcut(NamedTuple):
    overrides: dict
    inputs: list[str]
    """Those on which it has been seen to gain most."""
    is_compiled: bool = False
    """Whether compiled code holds its thresholds, and so must be compiled again."""


SHORTCUTS = {
    "whole blocks": Shortcut({"SMALL_BLOCK_CYCLES": 0, "FEW_VARIABLES": 0}, ["100 classes"]),
    "whole blocks of few variables": Shortcut(
        {"FEW_VARIABLES": 0}, ["20 classes of 2,000 features"]
    ),
    "SMO on cached rows": Shortcut(
        {"KEPT_SHORT_ROW_COST": inf, "KEPT_LONG_ROW_COST": inf, "FREE_ROW_COST": inf},
        ["3,000 rows of 500 features"],
    ),
    "turning to cached rows": Shortcut({"FREE_ROW_COST": inf}, ["short documents"]),
    "but not for large linear fits": Shortcut({"LINEAR_ROWS": inf}, ["linear, 200 features"]),
    "one round": Shortcut({"ONE_ROUND_CYCLES": 0}, ["8 classes of 60 features"]),
    "checking one round at every row": Shortcut({"ONE_ROUND_COST": 0}, ["10 classes"]),
    "starting afresh after it": Shortcut({"FRUITLESS_VIOLATION": inf}, ["high C, 2,500 rows"]),
    "lazy rows": Shortcut({"LAZY_VALUE_BYTES": 0}, ["flags"]),
    "stages": Shortcut({"FIRST_STAGE": _MANY}, ["40,000 rows"]),
    "skipping settled stages": Shortcut({"SETTLED_STAGE_STEPS": -1}, ["300,000 separable rows"]),
    "shrinking": Shortcut({"SHRINKING_RESERVE": _MANY}, ["40,000 rows"]),
    "resuming loosely": Shortcut(
        {"RESUMING_TOLERANCES": inf}, ["regression, 4,500 rows", "regression"]
    ),
    "anchors": Shortcut({"ANCHORED_VARIABLES": inf}, ["40,000 overlapping rows"]),
    "keeping free variables": Shortcut({"MOST_KEPT": 0}, ["regression"]),
    "spatial order": Shortcut({"FEWEST_SPATIAL_ROWS": inf}, ["a narrow kernel"]),
    "windows of free variables": Shortcut({"WINDOWED_FREE": inf}, ["a narrow kernel"]),
    "Newton's method": Shortcut(
        {"MOST_FACTORED": 1, "POLISHED_FREE": -1, "ILL_CONDITIONED_STEPS": inf},
        ["high C, 400 rows"],
        is_compiled=True,
    ),
    "Newton's method first": Shortcut({"TOKEN_TURN": 10**4}, ["high C"], is_compiled=True),
    "momentum": Shortcut({"MOST_BENDS": 0}, ["regression, high C"], is_compiled=True),
    "over-relaxation": Shortcut(
        {"OVERSHOOT": 0.0}, ["4 classes", "regression, many free"], is_compiled=True
    ),
    "less of it for unlike pairs": Shortcut(
        {"FULL_LIKENESS": 1e-30}, ["all rows support vectors"], is_compiled=True
    ),
    "float32": Shortcut({"LARGEST_FLOAT32_VALUE": 0}, ["40,000 rows"]),
    "lattices": Shortcut({"FEWEST_GRID_ROWS": inf}, ["pixels"]),
    "rounded rows": Shortcut({"MOST_ROUNDED_VARIABLES": 0}, ["embeddings"]),
    "giving up rounded rows": Shortcut(
        {"ROUNDED_TRIAL_ROWS": inf}, ["2,000 rows of 10,000 features"]
    ),
    "building on the last check": Shortcut(
        {"RECHECKED_SHARE": 0}, ["heavy tails", "regression, many free", "regression, high C"]
    ),
    "bounding stale rows' drift": Shortcut({"DRIFT_SAVING": inf}, ["100,000 rows of 60 features"]),
    "not checking plain failures": Shortcut(
        {"TOLERABLE_GOAL_SHARE": -1, "TOLERABLE_VIOLATION_SHARE": -1}, ["40,000 rows"]
    ),
    "caching rows": Shortcut({"CACHING_COST": inf}, ["regression of 300 features"]),
    "cached rows by symmetry": Shortcut({"SYMMETRY_COST": inf}, ["2,000 rows of 10,000 features"]),
    "blocks from the cache": Shortcut({"CACHED_BLOCK_SHARE": inf}, ["regression of 300 features"]),
    "mirroring blocks": Shortcut(
        {"MIRRORING_COST": inf},
        ["100 classes of 1,000 features"],
    ),
    "a stored matrix for pairs": Shortcut(
        {"STORING_COST": inf, "LARGE_STORING_COST": inf}, ["100 classes of 1,000 features"]
    ),
    "a stored matrix for a search": Shortcut(
        {"SEARCH_STORING_COST": inf}, ["a search of 400 features"]
    ),
    "a stored matrix for a callable": Shortcut({"FEW_CALLED_ROWS": 0}, ["a callable, 10 classes"]),
    "sparse tiles": Shortcut({"SPARSE_DENSITY": 0}, ["flags"]),
    "counting in bytes": Shortcut({"COUNTS_IN_BYTES": False}, ["flags"]),
    "packing the shorter side": Shortcut({"PACKING_WEIGHT": 0}, ["documents"]),
    "gathering sources": Shortcut({"GATHERING_TARGETS": inf}, ["700,000 rows"]),
    "mirroring float64 products": Shortcut({"FEWEST_MIRRORED": inf}, ["no rows interact"]),
    "a problem to each thread": Shortcut({"BALANCE": inf}, ["10 classes of 256 features"]),
    "voting in float32": Shortcut({"FLOAT32_VOTE_ROWS": inf}, ["predicting"]),
    "voting on rounded rows": Shortcut({"ROUNDED_VOTE_ERROR": 0}, ["predicting embeddings"]),
    "sums by sign": Shortcut({"SUMS_BY_SIGN": False}, ["predicting, 26 classes"]),
    "vectors kept in panels": Shortcut({"MOST_PANELS_BYTES": 0}, ["predicting a row"]),
    "predicting by neighbourhoods": Shortcut(
        {"FEWEST_SPATIAL_PREDICTIONS": inf}, ["predicting, a narrow kernel"]
    ),
    "predicting through w": Shortcut(
        {"MOST_DENSE_WEIGHTS": 0, "WEIGHTS_PER_ENTRY": 0}, ["predicting, linear"]
    ),
    "summing very many pairs afterwards": Shortcut(
        {"MOST_TILED_SUMS": inf}, ["predicting, 300 classes"]
    ),
    "summing a few rows afterwards": Shortcut(
        {"FEW_TERMS": inf}, ["predicting a document, 60 classes"]
    ),
    "BLAS for a few long rows": Shortcut({"LONG_ROW": inf}, ["predicting a row of 10,000"]),
    "BLAS for huge rows": Shortcut({"HUGE_ROW": inf}, ["predicting rows of 200,000"]),
}

_made = {}


def _seconds(name, given, overrides):
    import kerneltrick
    from kerneltrick._core import policy

    warnings.simplefilter("ignore")
    if name not in _made:
        _made.clear()
        _made[name] = given.make()[:2]
    X, y = _made[name]
    model = getattr(kerneltrick, given.estimator)(**given.params, time_limit=_TIME_LIMIT)
    with mock.patch.dict(vars(policy), overrides):
        start = time.perf_counter()
        model.fit(X, y)
        if given.predicted:
            rows = X[np.arange(given.predicted) % len(y)]
            model.predict(rows)
            start = time.perf_counter()
            model.predict(rows)
        return time.perf_counter() - start


def _compile_into(folder):
    os.environ["NUMBA_CACHE_DIR"] = folder


@contextmanager
def _process():
    """One whose compiled code, which may hold overridden thresholds, is kept apart."""
    spawn = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder, spawn.Pool(1, _compile_into, [folder]) as pool:
        yield pool


def _gains(shortcut, inputs, pool):
    """For each input: the gain, its name, and the seconds with the shortcut and without it."""
    with _process() if shortcut.is_compiled else nullcontext(pool) as other:
        for name, given in inputs.items():
            runs = [
                functools.partial(pool.apply, _seconds, (name, given, {})),
                functools.partial(other.apply, _seconds, (name, given, shortcut.overrides)),
            ]
            on, off = map(np.array, in_turns(runs, _SECONDS, _LEAST_TURNS))
            yield np.median(off / on), name, np.median(on), np.median(off)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.ablation", description=__doc__)
    parser.add_argument("words", nargs="*", help="run the shortcuts whose names hold one of these")
    parser.add_argument("--everywhere", action="store_true", help="on all inputs, with a row each")
    parser.add_argument("--data", type=Path, help="with that, also on the cases in this folder")
    options = parser.parse_args()
    every = dict(INPUTS)
    for name, case in read_cases().items() if options.data else ():
        every[name] = Input(functools.partial(case.load, options.data), case.estimator, case.params)

    print(describe_machine(), end="\n\n")
    print("| shortcut | input | with, ms | without, ms | gain |\n|---|---|--:|--:|--:|")
    idle = []
    with _process() as pool:
        for title, shortcut in SHORTCUTS.items():
            if options.words and not any(word in title for word in options.words):
                continue
            inputs = every if options.everywhere else {n: INPUTS[n] for n in shortcut.inputs}
            results = sorted(_gains(shortcut, inputs, pool), reverse=True)
            for gain, name, on, off in results if options.everywhere else results[:1]:
                over = "over " if off > _TIME_LIMIT else ""
                cells = f"{1000 * on:.4g} | {over}{1000 * off:.4g} | {over}{gain:.2f}×"
                print(f"| {title} | {name} | {cells} |", flush=True)
            if results[0][0] < WORTHWHILE:
                idle.append(title)
    if idle:
        sys.exit(f"\nThese gained under 10%: {', '.join(idle)}.")


if __name__ == "__main__":
    main()
