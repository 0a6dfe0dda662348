"""Benchmarks on generated and bundled data: small fits, latency, start-up, threads and scale."""

import argparse
import os
import subprocess
import sys
import tempfile
import warnings

import numpy as np
from sklearn import datasets, svm
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import rbf_kernel

import kerneltrick
from benchmarks.contestants import best_time, peak_megabytes
from benchmarks.generated import classes
from benchmarks.suite import describe_machine
from kerneltrick._core.gram.tiles.gram import TiledGram

ESTIMATORS = ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"]


def compare(label, ours, theirs, repeats=3):
    if repeats:
        ours()  # Compile.
    mine, other = best_time(ours, repeats or 3), best_time(theirs, repeats or 3)
    print(
        f"{label}: {1e3 * mine:.3g} ms against {1e3 * other:.3g} ms, {other / mine:.1f}×",
        flush=True,
    )


def small():
    """Each estimator against scikit-learn's, on up to 1,000 rows."""
    for name in ESTIMATORS:
        for n in ("iris", 100, 300, 1000):
            X, y = datasets.load_iris(return_X_y=True) if n == "iris" else classes(n)
            if name.endswith("SVR") and n != "iris":
                y = y + X[:, 0] / 2 + np.sin(X[:, 1])
            fits = (
                lambda m=m, X=X, y=y, name=name: getattr(m, name)().fit(X, y)
                for m in (kerneltrick, svm)
            )
            compare(f"{name}, {n}", *fits, repeats=40)


def one_row():
    """The latency of `predict` on one row, against scikit-learn's."""
    for label, (X, y) in {
        "iris": datasets.load_iris(return_X_y=True),
        "digits": datasets.load_digits(return_X_y=True),
        "10,000 × 20": classes(10_000),
    }.items():
        models = [module.SVC().fit(X, y) for module in (kerneltrick, svm)]
        compare(label, *(lambda m=m, X=X: m.predict(X[:1]) for m in models), repeats=500)


def probability():
    """`probability=True` against a plain fit, and against scikit-learn's."""
    for label, (X, y) in {
        "10,000 × 20": classes(15_000),
        "10,000 × 30, 8 classes": classes(15_000, 30, 8),
        "5,000 × 300": classes(7500, 300),
    }.items():
        X, X_test, y, y_test = (
            X[len(y) // 3 :],
            X[: len(y) // 3],
            y[len(y) // 3 :],
            y[: len(y) // 3],
        )
        ours, theirs = kerneltrick.SVC(probability=True), svm.SVC(probability=True, cache_size=2000)
        compare(f"{label}, fit", *(lambda m=m, X=X, y=y: m.fit(X, y) for m in (ours, theirs)))
        compare(
            "  predict_proba", *(lambda m=m, Z=X_test: m.predict_proba(Z) for m in (ours, theirs))
        )
        both = [
            best_time(lambda p=p, X=X, y=y: kerneltrick.SVC(probability=p).fit(X, y))
            for p in (True, False)
        ]
        losses = [log_loss(y_test, model.predict_proba(X_test)) for model in (ours, theirs)]
        print(f"  {both[0] / both[1]:.1f}× plain; log loss {losses[0]:.4f} against {losses[1]:.4f}")


def precomputed():
    """A precomputed matrix of 10,000 rows, against scikit-learn."""
    X, y = classes(10_000)
    K = rbf_kernel(X)
    for C in (1, 30):
        models = (
            kerneltrick.SVC(kernel="precomputed", C=C),
            svm.SVC(kernel="precomputed", C=C, cache_size=2000),
        )
        compare(f"C={C}", *(lambda m=m: m.fit(K, y) for m in models))
    print(f"peak {peak_megabytes(lambda: models[0].fit(K, y)):.0f} MB beside {K.nbytes >> 20} MB")


def threads():
    """Two threads against one."""
    for label, (X, y) in {
        "100,000 × 20": classes(100_000),
        "20,000 × 300": classes(20_000, 300),
        "40,000 × 30, 8 classes": classes(40_000, 30, 8),
    }.items():
        compare(label, *(lambda j=j, X=X, y=y: kerneltrick.SVC(n_jobs=j).fit(X, y) for j in (2, 1)))


def startup():
    """A new process that imports, fits iris and predicts; and the first ever, which compiles."""

    def process(module, **environment):
        code = (
            f"from sklearn.datasets import load_iris; from {module} import SVC;"
            "X, y = load_iris(return_X_y=True); SVC().fit(X, y).predict(X)"
        )
        return lambda: subprocess.run(
            [sys.executable, "-c", code], env=os.environ | environment, check=True
        )

    with tempfile.TemporaryDirectory() as folder:
        for label in ("first run", "later runs"):
            compare(
                label, process("kerneltrick", NUMBA_CACHE_DIR=folder), process("sklearn.svm"), 0
            )


def million():
    """A fit on a million rows against its floor, and a prediction on ten million."""
    X, y = classes(1_000_000, class_sep=1.2, flip_y=0.03)
    model = kerneltrick.SVC().fit(X[:20_000], y[:20_000])
    gram, out = TiledGram(model.kernel_, X[:50_000], 1).as_float32(), np.zeros((2, 50_000))
    arguments = np.arange(4800), np.ones(4800), np.arange(50_000), out, os.cpu_count()
    rate = 4800 * 50_000 / best_time(lambda: gram.add_product(*arguments))
    seconds = []
    peak = peak_megabytes(lambda: seconds.append(best_time(lambda: model.fit(X, y), 1)))
    floor = len(model.support_) * len(y) / rate
    print(
        f"fit: {seconds[0]:.0f} s, {seconds[0] / floor:.1f}× its floor "
        f"at {rate / 1e9:.1f} G values/s; "
        f"{len(model.support_):,} support vectors; peak {peak:.0f} MB; {model.solve_report_}",
        flush=True,
    )
    model, rows = kerneltrick.SVC().fit(X[:2000], y[:2000]), np.tile(X, (10, 1))
    peak = peak_megabytes(lambda: seconds.append(best_time(lambda: model.predict(rows), 1)))
    print(f"predict ten million ({rows.nbytes >> 20} MB): {seconds[1]:.1f} s, peak {peak:.0f} MB")


def main():
    scenarios = {
        f.__name__: f for f in (small, one_row, probability, precomputed, threads, startup, million)
    }
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scenarios", description=__doc__)
    parser.add_argument("scenario", nargs="+", choices=scenarios)
    warnings.simplefilter("ignore")
    print(describe_machine())
    for name in parser.parse_args().scenario:
        print(f"\n{scenarios[name].__doc__}")
        scenarios[name]()


if __name__ == "__main__":
    main()
