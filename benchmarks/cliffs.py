"""Ordinary but awkward inputs, against plain scikit-learn: is any call slower, or far hungrier?

Each library runs each input in a process of its own. The exit status is 1 if there is a cliff.
"""

import argparse
import importlib
import multiprocessing
import sys
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import normalize

from benchmarks.contestants import best_time, peak_megabytes
from benchmarks.suite import describe_machine

SLOWER = 0.9
"""A call is a cliff below this share of scikit-learn's speed, which allows for noise."""
HUNGRIER, FREE_MEGABYTES = 3, 50
"""Or above so many times its memory, unless that is under so many MB more."""
_SECONDS, _MOST_REPEATS = 0.3, 300


def blobs(rows, features, classes=2, gap=1.0):
    rng, y = np.random.default_rng(0), np.arange(rows) % classes
    centres = rng.normal(size=(classes, features)) * gap * 2 / np.sqrt(features)
    return centres[y] + rng.normal(size=(rows, features)), y


def documents(rows, features, classes=2, words=40):
    """Hashed bags of words: common words, and some that go with the class."""
    rng, y = np.random.default_rng(0), np.arange(rows) % classes
    ranks = rng.zipf(1.3, (rows, words)) + (rng.random((rows, words)) < 0.3) * (y[:, None] << 20)
    columns = (ranks.ravel().astype(np.uint64) * np.uint64(2654435761)) % np.uint64(features - 1)
    places = np.arange(rows).repeat(words), columns.astype(np.int32)
    return normalize(sparse.csr_matrix((np.ones(rows * words), places), (rows, features))), y


def changed(make, of_X=lambda X: X, of_y=lambda y: y):
    def made():
        X, y = make()
        return of_X(X), of_y(y)

    return made


def frame(X):
    return pd.DataFrame(X).add_prefix("x")


def product(A, B):
    return A @ B.T


@dataclass
class Input:
    make: Callable
    estimator: str = "SVC"
    params: dict = field(default_factory=dict)


PLAIN = partial(blobs, 1000, 20, 3)
LINEAR, PROBABILITY = {"kernel": "linear"}, {"probability": True}
INPUTS = {
    "300 classes of 20": Input(partial(blobs, 6000, 20, 300, 3)),
    "300 classes of 20, linear": Input(partial(blobs, 6000, 128, 300, 6), params=LINEAR),
    "100 classes, probabilities": Input(partial(blobs, 3000, 20, 100, 3), params=PROBABILITY),
    "1,000 classes of 5": Input(partial(blobs, 5000, 20, 1000, 3)),
    "1,000 classes, probabilities": Input(partial(blobs, 5000, 20, 1000, 3), params=PROBABILITY),
    "200 classes, ν": Input(partial(blobs, 4000, 20, 200, 3), "NuSVC"),
    "2²⁰ hashed, linear": Input(partial(documents, 2000, 2**20, 5), params=LINEAR),
    "2²⁰ hashed": Input(partial(documents, 2000, 2**20, 5)),
    "2²⁰ hashed, 100 rows, linear": Input(partial(documents, 100, 2**20, 5), params=LINEAR),
    "2²⁴ hashed, linear": Input(partial(documents, 2000, 2**24), params=LINEAR),
    "2¹⁶ hashed, 200 rows": Input(partial(documents, 200, 2**16)),
    "2¹⁸ hashed, 100 classes, linear": Input(partial(documents, 3000, 2**18, 100), params=LINEAR),
    "2¹⁸ hashed, regression": Input(partial(documents, 2000, 2**18, 5), "SVR", LINEAR),
    "60 × 500,000": Input(partial(blobs, 60, 500_000)),
    "60 × 500,000, linear": Input(partial(blobs, 60, 500_000), params=LINEAR),
    "200 × 20,000, 5 classes": Input(partial(blobs, 200, 20_000, 5)),
    "200 × 20,000, probabilities": Input(partial(blobs, 200, 20_000), params=LINEAR | PROBABILITY),
    "20 × 10,000, regression": Input(partial(blobs, 20, 10_000), "SVR"),
    "20 rows": Input(partial(blobs, 20, 4)),
    "100 rows": Input(partial(blobs, 100, 4, 3)),
    "100 rows, probabilities": Input(partial(blobs, 100, 4, 3), params=PROBABILITY),
    "100 rows, regression": Input(partial(blobs, 100, 4, 3), "SVR"),
    "100 rows, one class": Input(partial(blobs, 100, 4), "OneClassSVM"),
    "300,000 rows far apart": Input(partial(blobs, 300_000, 10, 2, 10)),
    "300,000 rows far apart, linear": Input(partial(blobs, 300_000, 10, 2, 10), params=LINEAR),
    "100,000 rows in a wide tube": Input(
        partial(blobs, 100_000, 10, 2, 10), "SVR", {"epsilon": 0.4}
    ),
    "every row a support vector": Input(partial(blobs, 3000, 20), params={"gamma": 5}),
    "no margin at ν": Input(partial(blobs, 4000, 4, 2, 0.3), "NuSVC"),
    "array": Input(PLAIN),
    "array, linear": Input(PLAIN, params=LINEAR),
    "array, polynomial": Input(PLAIN, params={"kernel": "poly"}),
    "array, probabilities": Input(PLAIN, params=PROBABILITY),
    "array, one class": Input(PLAIN, "OneClassSVM"),
    "float32": Input(changed(PLAIN, np.float32)),
    "integers": Input(changed(PLAIN, lambda X: (3 * X).astype(int))),
    "Fortran order": Input(changed(PLAIN, np.asfortranarray)),
    "lists": Input(changed(PLAIN, np.ndarray.tolist, np.ndarray.tolist)),
    "data frame, text labels": Input(changed(PLAIN, frame, lambda y: pd.Series(y).astype(str))),
    "CSR, full": Input(changed(PLAIN, sparse.csr_matrix)),
    "CSR, thin": Input(partial(documents, 1000, 3000, 3)),
    "CSC, thin, linear": Input(
        changed(partial(documents, 1000, 3000, 3), sparse.csc_matrix), params=LINEAR
    ),
    "precomputed": Input(changed(PLAIN, rbf_kernel), params={"kernel": "precomputed"}),
    "precomputed, 4,000 far apart": Input(
        changed(partial(blobs, 4000, 20, 2, 5), rbf_kernel), params={"kernel": "precomputed"}
    ),
    "callable": Input(PLAIN, params={"kernel": rbf_kernel}),
    "callable, 5,000 rows": Input(partial(blobs, 5000, 20), params={"kernel": rbf_kernel}),
    "callable, 50 classes": Input(partial(blobs, 1000, 20, 50, 3), params={"kernel": rbf_kernel}),
    "callable, linear": Input(PLAIN, params={"kernel": product}),
}
BATCH = 200


def measure(module, name):
    """Seconds for each call, and the peak MB over all of them."""
    warnings.simplefilter("ignore")
    given, library = INPUTS[name], importlib.import_module(module)
    X, y = given.make()
    model = getattr(library, given.estimator)(**given.params)
    methods = [m for m in ("predict", "decision_function", "predict_proba") if hasattr(model, m)]
    batch = X[: BATCH if len(np.unique(y)) < 1000 else BATCH // 10]
    calls = {"fit": partial(model.fit, X, y)}
    calls |= {f"{m}, one row": lambda m=m, Z=X[:1]: getattr(model, m)(Z) for m in methods}
    calls |= {f"{m}, batch": lambda m=m: getattr(model, m)(batch) for m in methods}
    # Compiled code is loaded on a small problem, so that the memory is the input's own.
    small = np.random.default_rng(0).normal(size=(3000, 3))
    getattr(library, given.estimator)().fit(small, small[:, 0] > 0).predict(small)
    first = {}

    def call_each():
        for label, call in calls.items():
            start = time.perf_counter()
            call()
            first[label] = time.perf_counter() - start

    megabytes = peak_megabytes(call_each)
    times = {}
    for label, call in calls.items():
        is_long = module != "kerneltrick" and first[label] > 1  # The peer has nothing to compile.
        times[label] = first[label] if is_long else best_time(call, _MOST_REPEATS, _SECONDS)
    return times, megabytes


def compared(name):
    """An input's row of the table, and its cliffs."""
    results = []
    for module in ("kerneltrick", "sklearn.svm"):
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            results.append(pool.apply(measure, (module, name)))
    (ours, our_memory), (theirs, their_memory) = results
    ratios = {label: theirs[label] / ours[label] for label in ours}
    cliffs = [
        f"{name}: {label} takes {1e3 * ours[label]:.3g} ms against {1e3 * theirs[label]:.3g} ms"
        for label, ratio in ratios.items()
        if ratio < SLOWER
    ]
    if our_memory > max(HUNGRIER * their_memory, their_memory + FREE_MEGABYTES):
        cliffs.append(f"{name}: {our_memory:.0f} MB against {their_memory:.0f} MB")
    worst = (min(r for k, r in ratios.items() if kind in k) for kind in ("fit", "one", "batch"))
    cells = name, f"{1e3 * ours['fit']:.3g}", *(f"{ratio:.1f}×" for ratio in worst)
    return f"| {' | '.join(cells)} | {our_memory:.0f} | {their_memory:.0f} |", cliffs


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cliffs", description=__doc__)
    parser.add_argument("words", nargs="*", help="run just the inputs whose names hold one of them")
    words, all_cliffs = parser.parse_args().words or [""], []
    print(describe_machine(), end="\n\n")
    print("| input | fit, ms | fit | one row | batch | peak MB | scikit-learn's |")
    print("|---|" + "--:|" * 6)
    for name in (name for name in INPUTS if any(word in name for word in words)):
        row, cliffs = compared(name)
        if cliffs:  # That run may have had to compile, so a second one decides.
            row, cliffs = compared(name)
        print(row, flush=True)
        all_cliffs += cliffs
    print("", *all_cliffs or ["No cliffs."], sep="\n")
    sys.exit(bool(all_cliffs))


if __name__ == "__main__":
    main()
