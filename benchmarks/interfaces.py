"""Every feature through every interface, at a small size, a usual one and ten times that.

python -m benchmarks.interfaces [WORD ...]    # only the jobs whose names have one of the words
"""

import os
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

import kerneltrick as kt
from benchmarks.contestants import best_time, peak_megabytes
from benchmarks.scenarios import ESTIMATORS
from benchmarks.suite import describe_machine
from kerneltrick import kernels

SIZES = 300, 3000, 30_000


def table(rows):
    """Skewed measurements, counts and flags, with a target and three unequal classes."""
    rng = np.random.default_rng(7)
    X = np.c_[
        rng.gamma(2, 0.7, (rows, 12)), rng.poisson(0.4, (rows, 12)), rng.random((rows, 12)) < 0.2
    ]
    target = (
        np.sin(X[:, 0] + X[:, 1])
        + 0.5 * X[:, 12]
        - X[:, 24]
        + 0.3 * X[:, 2]
        + rng.normal(0, 0.2, rows)
    )
    return X, target, np.searchsorted(np.quantile(target, [0.5, 0.85]), target)


def command(name, *arguments):
    words = [Path(sys.executable).with_name(name), *arguments]
    return partial(subprocess.run, words, check=True, stdout=subprocess.DEVNULL)


def jobs(rows):
    """Names and actions. A job may need what an earlier one has made."""
    X, target, y = table(rows)
    for name in ESTIMATORS:
        model, labels = getattr(kt, name)(), target if name.endswith("SVR") else y
        model.set_params(**{"nu": 0.3} if hasattr(model, "nu") else {})
        yield f"{name}: fit", partial(model.fit, X, labels)
        yield f"{name}: predict", partial(model.predict, X)
    frame = pd.DataFrame(X).add_prefix("x")
    for form, Z in ("CSR", sparse.csr_array(X)), ("data frame", frame), ("float32", X.astype("f")):
        model = kt.SVC()
        yield f"SVC, {form}: fit", partial(model.fit, Z, y)
        yield f"SVC, {form}: predict", partial(model.predict, Z)
    for kernel in (
        "linear",
        "poly",
        kernels.Sigmoid(0.005),
        kernels.Laplacian(0.04),
        kernels.Matern(5),
        kernels.RationalQuadratic(5),
        kernels.Cosine(),
        kernels.ChiSquared(0.05),
        0.1 * kernels.HistogramIntersection(),
        kernels.Tanimoto(),
        kernels.Gaussian(4) + kernels.Laplacian(0.1).on(slice(12)),
    ):
        name = (
            kernel
            if isinstance(kernel, str)
            else " + ".join(type(leaf.core).__name__ for leaf in kernel.leaves())
        )
        model = kt.SVC(kernel=kernel)
        yield f"{name}: fit", partial(model.fit, X, y)
        yield f"{name}: predict", partial(model.predict, X)
    words, model = (
        ["".join(row) for row in np.array(list("acgt"))[X.astype(int) % 4]],
        kt.SVC(kernel=kernels.Spectrum(normalize=True)),
    )
    yield "Spectrum: fit", partial(model.fit, words, y)
    yield "Spectrum: predict", partial(model.predict, words)
    yield "SVCCV: fit, a third of the rows", partial(kt.SVCCV().fit, X[::3], y[::3])
    yield "SVRCV: fit, a third of the rows", partial(kt.SVRCV().fit, X[::3], target[::3])
    model = kt.SVC(probability=True)
    yield "probabilities: fit", partial(model.fit, X, y)
    yield "probabilities: predict_proba", partial(model.predict_proba, X)
    yield "files: save", partial(kt.save, model, "model.ktm")
    yield "files: load", partial(kt.load, "model.ktm")
    yield "files: to_onnx", partial(kt.to_onnx, model)
    yield "files: write_libsvm_model", partial(kt.io.write_libsvm_model, model, "model")
    yield "files: read_libsvm_model", partial(kt.io.read_libsvm_model, "model")
    yield "files: write_libsvm", partial(kt.io.write_libsvm, X, y, "rows")
    yield "files: read_libsvm", partial(kt.io.read_libsvm, "rows")
    yield "files: kt-svm-scale", command("kt-svm-scale", "-l", "0", "rows")
    yield "files: kt-svm-train", command("kt-svm-train", "rows", "model")
    yield "files: kt-svm-predict", command("kt-svm-predict", "rows", "model", "out")
    frame.assign(y=y).to_csv("table.csv", index=False)
    yield (
        "table: fit",
        command("kerneltrick", "fit", "table.csv", "--target=y", "-q", "--report=r.html"),
    )
    for verb in "predict", "evaluate":
        yield f"table: {verb}", command("kerneltrick", verb, "table.ktm", "table.csv")
    yield "table: inspect", command("kerneltrick", "inspect", "table.ktm")


def main(words):
    print(describe_machine())
    print(f"| job | {' | '.join(f'{rows:,} rows, s' for rows in SIZES)} | peak MB |")
    print("|---|--:|--:|--:|--:|")
    results = {}
    for rows in SIZES:
        for name, action in jobs(rows):
            if words and not any(word in name for word in words):
                continue
            if rows < SIZES[-1]:
                action()  # Compile.
            seconds = results.setdefault(name, [])
            peak = peak_megabytes(lambda a=action, s=seconds: s.append(best_time(a, 2)))
            if rows == SIZES[-1]:
                shown = " | ".join(f"{each:.2g}" for each in seconds)
                memory = "" if action.func is subprocess.run else f"{peak:.0f}"
                print(f"| {name} | {shown} | {memory} |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main(sys.argv[1:])
