"""Time the GPU path against the card's own matrix rate, and against the CPU path.

python -m benchmarks.gpu               # on CuPy's current GPU
python -m benchmarks.gpu --stand-in    # small, on NumPy: only the counts of bytes mean anything
"""

import argparse
import functools
from unittest import mock

import numpy as np

import kerneltrick
from benchmarks.contestants import best_time
from benchmarks.inputs import classes, regression
from benchmarks.suite import describe_machine
from kerneltrick._core.backends.cuda import cupy_device
from kerneltrick._core.backends.cuda.gram import device_gram
from kerneltrick._core.runtime.memory import MEGABYTE
from kerneltrick.kernels import Gaussian, Laplacian

SOURCES, TARGETS, PREDICTED = 4096, 131_072, 100_000
WARMING_ROWS = 40_000
"""A first fit of so many rows compiles all that the timed ones need."""
STAND_IN_DIVISOR = 50
"""The stand-in has so many times fewer rows."""

PRODUCTS = {
    "16 features": (16, Gaussian(gamma=1 / 16)),
    "128 features": (128, Gaussian(gamma=1 / 128)),
    "784 features": (784, Gaussian(gamma=1 / 784)),
    "128 features, γ = 1": (128, Gaussian(gamma=1)),
    "128 features, Laplacian": (128, Laplacian(1 / 128)),
}
FITS = {
    "10,000 × 20": (classes, 10_000, 20, {}),
    "50,000 × 128": (classes, 50_000, 128, {}),
    "50,000 × 128, γ = 1": (classes, 50_000, 128, {"gamma": 1}),
    "60,000 × 784, 10 classes": (classes, 60_000, 784, {"count": 10, "gap": 3, "C": 10}),
    "SVR, 200,000 × 16": (regression, 200_000, 16, {}),
    "1,000,000 × 16": (classes, 1_000_000, 16, {"gap": 2}),
    "500,000 × 128": (classes, 500_000, 128, {"gap": 2}),
}


def product_rates(device, gram, sources, targets):
    """G values/s of a kernel's weighted sums, and of a bare matrix product of the same shape."""
    rows, pieces = np.arange(sources), list(gram.pieces(np.arange(targets)))
    x, z = gram.place(rows)[0].features, pieces[0][0].features

    # Reading a result waits for the device.
    def ours():
        return float(gram.product(rows, np.ones(sources), pieces)[0, 0])

    def bare():
        return float((x.T @ z)[0, 0])

    return (
        1e-9 * sources * targets / best_time(ours, repeats=6),
        1e-9 * x.shape[1] * z.shape[1] / best_time(bare, repeats=6),
    )


def time_products(device, divisor):
    print("| product | type | G values/s | share of the matrix rate |\n|---|---|--:|--:|")
    for name, (width, kernel) in PRODUCTS.items():
        X = np.random.default_rng(0).normal(size=(TARGETS // divisor, width))
        exact = device_gram(device, kernel, X)
        for gram in dict.fromkeys([exact.as_float32(), exact]):
            ours, bare = product_rates(device, gram, SOURCES // divisor, len(X))
            print(f"| {name} | {gram.dtype} | {ours:.3g} | {ours / bare:.0%} |", flush=True)


def megabytes_fetched(device, action):
    """What an action copies from the device to the host."""
    sizes, to_host = [], type(device).to_host

    def counted(*arguments):
        copy = to_host(*arguments)
        sizes.append(copy.nbytes)
        return copy

    with mock.patch.object(type(device), "to_host", counted):
        action()
    return sum(sizes) / MEGABYTE


def time_fits(device, divisor):
    print(
        "| rows × features | support vectors | GPU fit, s | against the CPU | MB to the host | "
        "GPU decisions, s | against the CPU | largest difference |\n|---|" + "--:|" * 7
    )
    for name, (kind, rows, features, options) in FITS.items():
        case = kind(rows // divisor, features, **options)
        X, y = case.make()
        estimator, Z = getattr(kerneltrick, case.estimator), X[: PREDICTED // divisor]
        fits, predictions, values = [], [], []
        for where in "cpu", "cuda":
            model = estimator(**case.params, device=where)
            decide = getattr(model, "decision_function", model.predict)
            model.fit(X[:WARMING_ROWS], y[:WARMING_ROWS])
            decide(Z)
            fit = functools.partial(model.fit, X, y)
            fits.append(best_time(fit, repeats=2))
            predictions.append(best_time(functools.partial(decide, Z), repeats=2))
            values.append(decide(Z[:2000]))
        print(
            f"| {name} | {len(model.support_):,} | {fits[1]:.2f} | {fits[0] / fits[1]:.1f}× | "
            f"{megabytes_fetched(device, fit):,.0f} | {predictions[1]:.3f} | "
            f"{predictions[0] / predictions[1]:.1f}× | {abs(values[0] - values[1]).max():.0e} |",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--stand-in", action="store_true")
    divisor = 1
    if parser.parse_args().stand_in:
        from tests.support.devices import NumpyDevice

        cupy_device.open_device, divisor = NumpyDevice, STAND_IN_DIVISOR
    device = cupy_device.open_device(None)
    print(describe_machine(), flush=True)
    time_products(device, divisor)
    time_fits(device, divisor)


if __name__ == "__main__":
    main()
