"""The LIBSVM commands as whole processes, and the reader, against their originals.

python -m benchmarks.commands FOLDER    # with a9a, a9a.t and heart_scale
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from benchmarks.contestants import best_time
from kerneltrick.io import read_libsvm


def process_time(*command: object) -> float:
    return best_time(
        lambda: subprocess.run(list(map(str, command)), check=True, capture_output=True)
    )


def row(job: str, ours: float, theirs: float) -> None:
    print(f"| {job} | {ours:.2f} | {theirs:.2f} | {theirs / ours:.1f} |", flush=True)


def main(folder: Path, scratch: Path) -> None:
    print("| job | kerneltrick, s | original, s | ratio |\n|---|--:|--:|--:|")
    ours, model = Path(sys.executable).with_name("kt-svm"), scratch / "model"
    for tool, *arguments in (
        ("train", folder / "a9a", model),
        ("predict", folder / "a9a.t", model, scratch / "out"),
    ):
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


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(sys.argv[1]), Path(name))
