"""The commands as whole processes, and the reader of LIBSVM text, against their peers.

python -m benchmarks.commands FOLDER

The folder holds a9a, a9a.t, heart_scale, penguins.csv, adult.data, adult.test
"""

import itertools
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from scipy import sparse
from sklearn.datasets import dump_svmlight_file, load_svmlight_file
from sklearn.svm import SVC

import kerneltrick
from benchmarks.contestants import best_time
from kerneltrick.io import read_libsvm


def output_of(*command: object) -> bytes:
    return subprocess.run(list(map(str, command)), check=True, capture_output=True).stdout


def process_time(*command: object) -> float:
    return best_time(lambda: output_of(*command))


def time_and_megabytes(*command: object) -> tuple[float, float]:
    started, peak = time.perf_counter(), 0
    process = psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.01)
    assert process.returncode == 0
    return time.perf_counter() - started, peak / 2**20


def row(job: str, ours: float, theirs: float) -> None:
    print(f"| {job} | {ours:.2f} | {theirs:.2f} | {theirs / ours:.1f} |", flush=True)


def libsvm(folder: Path, scratch: Path) -> None:
    print("| job | kerneltrick, s | original, s | ratio |\n|---|--:|--:|--:|")
    ours, model = Path(sys.executable).with_name("kt-svm"), scratch / "model"
    for tool, *arguments in (
        ("train", folder / "a9a", model),
        ("predict", folder / "a9a.t", model, scratch / "out"),
    ):
        output_of(f"{ours}-{tool}", *arguments)  # Compile.
        times = [process_time(f"{prefix}-{tool}", *arguments) for prefix in (ours, "svm")]
        row(f"`svm-{tool}` on a9a", *times)
    row(
        "`svm-train` on heart_scale, against importing `sklearn.svm`",
        process_time(f"{ours}-train", folder / "heart_scale", model),
        process_time(sys.executable, "-c", "import sklearn.svm"),
    )
    rng, path = np.random.default_rng(0), scratch / "data"
    for name, digits in ("16 digits", 17), ("3 digits", 3):
        X = sparse.random_array((10_000, 500), density=0.1, rng=rng).tocsr()
        X.data = X.data.round(digits)
        dump_svmlight_file(X, rng.integers(2, size=10_000), str(path), zero_based=False)
        path.write_bytes(path.read_bytes() * round(200e6 / path.stat().st_size))
        times = [
            best_time(lambda read=read: read(path)) for read in (read_libsvm, load_svmlight_file)
        ]
        row(f"`read_libsvm`, 200 MB with values of {name}", *times)


def tables(folder: Path, scratch: Path) -> None:
    ours, model = Path(sys.executable).with_name("kerneltrick"), scratch / "model.ktm"
    penguins = folder / "penguins.csv", "--target", "species", "--report", scratch / "report.html"
    print(f"penguins with a report: {process_time(ours, 'fit', *penguins, '-o', model):.1f} s")

    seconds = process_time(ours, "fit", folder / "adult.data", "--target", 15, "-o", model)
    frame = pd.read_csv(folder / "adult.data", header=None, skipinitialspace=True)
    X = kerneltrick.load(model).transform(frame)
    X = (
        X.toarray(),
        sparse.csr_matrix((X.data, X.indices.astype("i"), X.indptr.astype("i")), X.shape),
    )
    peer = min(best_time(lambda X=X: SVC(cache_size=2000).fit(X, frame[14])) for X in X)
    test = folder / "adult.test"
    lines = [line + "\n" for line in test.read_text().split("\n") if "," in line]
    score = json.loads(output_of(ours, "evaluate", model, test, "--json"))["score"]["value"]
    print(f"adult: {seconds:.1f} s, {seconds / peer:.2f} plain fits of {peer:.1f} s, {score:.1%}")
    for count in 10**5, 10**6:
        (test := scratch / "test.csv").write_text(
            "".join(itertools.islice(itertools.cycle(lines), count))
        )
        seconds, peak = time_and_megabytes(ours, "predict", model, test, "-o", scratch / "out")
        print(f"predicting {count:,} rows: {seconds:.1f} s, {peak:.0f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        for part in libsvm, tables:
            part(Path(sys.argv[1]), Path(name))
