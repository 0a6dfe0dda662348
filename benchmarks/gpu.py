"""Check the GPU path against the CPU's, and time it.

python -m benchmarks.gpu               # on CuPy's current GPU
python -m benchmarks.gpu --stand-in    # small, on NumPy, only to show that this script runs
"""

import argparse
import os
import subprocess
import sys

import numpy as np

from benchmarks.contestants import best_time
from benchmarks.scenarios import classes
from benchmarks.suite import describe_machine
from kerneltrick import SVC
from kerneltrick._core.backends.cuda import device as devices
from kerneltrick._core.backends.cuda.gram import device_gram
from kerneltrick.kernels import Gaussian


def product_rate(device, count):
    X = np.random.default_rng(0).random((16 * count, 784))
    gram = device_gram(device, Gaussian(gamma=0.02), X).as_float32()
    sources, z = np.arange(count), gram.place(np.arange(len(X)))
    # Reading a result waits for the device.
    actions = (
        lambda: float(gram.product(sources, np.ones(count), z)[0, 0]),
        lambda: float((z[0][:count, :] @ z[0].T)[0, 0]),
    )
    ours, peak = (2e-12 * count * X.size / min(best_time(a), best_time(a)) for a in actions)
    print(f"product: {ours:.3g} TFLOP/s, {ours / peak:.0%} of the matrix rate of {peak:.3g}")


def fit_ratio(rows):
    (X, y), seconds, values = classes(rows, 128, class_sep=2.0), [], []
    for device in "cuda", "cpu":
        model = SVC(device=device).fit(X[: rows // 20], y[: rows // 20])
        seconds.append(best_time(lambda model=model: model.fit(X, y), 1))
        values.append(model.decision_function(X[:2000]))
        print(f"{device}: {seconds[-1]:.1f} s, {model.solve_report_}", flush=True)
    gap = abs(values[0] - values[1]).max()
    print(f"{rows:,} × 128: {seconds[1] / seconds[0]:.2g}× the CPU; values differ by {gap:.1e}")


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--stand-in", action="store_true")
    if is_small := parser.parse_args().stand_in:
        from tests.support.devices import numpy_device

        devices.open_device = numpy_device
    device = devices.open_device(None)
    print(describe_machine(), device.handle, flush=True)
    environment = os.environ | {"KERNELTRICK_TEST_GPU": "" if is_small else "1"}
    status = subprocess.call(
        [sys.executable, "-m", "pytest", "-q", "tests/core/backends/test_cuda.py"], env=environment
    )
    product_rate(device, 256 if is_small else 4096)
    fit_ratio(4000 if is_small else 500_000)
    sys.exit(status)


if __name__ == "__main__":
    main()
