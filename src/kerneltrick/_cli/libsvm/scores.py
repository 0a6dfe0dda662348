"""The scores that LIBSVM prints."""

import numpy as np

from kerneltrick._core.runtime.arrays import Array

LAPLACE = (
    "Prob. model for test data: target value = predicted value + z,\n"
    "z: Laplace distribution e^(-|z|/sigma)/(2sigma),sigma="
)


def regression_scores(predicted: Array, y: Array) -> list[str]:
    a, b = predicted - predicted.mean(), y - y.mean()
    with np.errstate(all="ignore"):
        return [
            f"Mean squared error = {np.mean((predicted - y) ** 2):g}",
            f"Squared correlation coefficient = {(a @ b) ** 2 / ((a @ a) * (b @ b)):g}",
        ]


def accuracy(predicted: Array, y: Array) -> str:
    return f"Accuracy = {100 * np.mean(predicted == y):g}%"
