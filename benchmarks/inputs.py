"""Generated inputs for the ablation, each of a kind that some shortcut is for."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from benchmarks import generated
from benchmarks.cliffs import blobs, documents, product


class Input(NamedTuple):
    make: Callable
    estimator: str = "SVC"
    params: dict = {}  # noqa: RUF012
    predicted: int = 0
    """If not zero, what is timed is the prediction of so many rows, and not the fit."""


def waves(rows, features, noise=0.2):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, features))
    y = np.sin(X @ rng.normal(size=features) * 2 / np.sqrt(features)) + X[:, 0] * X[:, -1] / 2
    return X, y + noise * rng.normal(size=rows)


def flags(rows, features, density):
    rng = np.random.default_rng(0)
    X = sparse.csr_array(rng.random((rows, features)) < density, dtype=float)
    score = X @ rng.normal(size=features)
    return X, score + score.std() / 2 * rng.normal(size=rows) > np.median(score)


def strokes(rows, features, density):
    """Pixels ÷ 255, with ink in runs of eight."""
    rng = np.random.default_rng(0)
    is_inked = (rng.random((rows, features // 8)) < density).repeat(8, axis=1)
    X = rng.integers(256, size=is_inked.shape) * is_inked / 255
    score = X @ rng.normal(size=features)
    return X, score > np.median(score)


def heavy_tails(rows, features):
    X, y = generated.embeddings(rows, 2, features)
    return X * np.random.default_rng(1).lognormal(0, 0.5, (rows, 1)), y


def many_topics(rows, count):
    return documents(rows, 2**14)[0], np.arange(rows) % count


def checkerboard(rows, features=2, squares=8):
    X = np.random.default_rng(0).uniform(size=(rows, features))
    return X, (X * squares).astype(int).sum(axis=1) % 2


def classes(rows, features, count=2, gap=1.0, predicted=0, estimator="SVC", **params):
    return Input(partial(blobs, rows, features, count, gap), estimator, params, predicted)


def regression(rows, features, noise=0.2, estimator="SVR", **params):
    return Input(partial(waves, rows, features, noise), estimator, params)


INPUTS = {
    "100 rows": classes(100, 4),
    "2,000 rows of 10,000 features": classes(2000, 10_000, gap=0.5),
    "1,000 rows": classes(1000, 6),
    "1,500 rows of 40 features": classes(1500, 40, gap=0.5),
    "3,000 rows of 500 features": classes(3000, 500, gap=0.5),
    "12,000 rows of 300 features": classes(12_000, 300, C=10),
    "40,000 rows": classes(40_000, 10),
    "40,000 overlapping rows": classes(40_000, 3, gap=0.4),
    "100,000 rows of 60 features": classes(100_000, 60, gap=1.6),
    "300,000 separable rows": classes(300_000, 8, gap=8),
    "700,000 rows": classes(700_000, 20, gap=2.2),
    "all rows support vectors": classes(20_000, 20, gamma=0.5, C=10),
    "no rows interact": classes(6000, 30, gamma=2),
    "a narrow kernel": classes(30_000, 3, gamma=100, C=10),
    "a checkerboard": Input(partial(checkerboard, 60_000), params={"gamma": 200, "C": 100}),
    "high C": classes(4000, 3, C=3e4),
    "high C, 2,500 rows": classes(2500, 3, C=3000),
    "high C, 400 rows": classes(400, 2, C=1e6),
    "linear, 200 features": classes(12_000, 200, kernel="linear", C=0.1),
    "linear, high C": classes(10_000, 20, kernel="linear", C=100),
    "a tight tolerance": classes(10_000, 8, tol=1e-9),
    "10 classes": classes(12_000, 16, 10, gap=2),
    "8 classes of 60 features": classes(3000, 60, 8, gap=0.7, C=3),
    "4 classes": Input(partial(generated.classes, 4800, 36, 4), params={"C": 10}),
    "10 classes of 256 features": classes(7000, 256, 10, gap=3, C=10),
    "20 classes of 2,000 features": classes(2000, 2000, 20),
    "100 classes": classes(2000, 20, 100),
    "100 classes of 1,000 features": classes(3000, 1000, 100),
    "ν": classes(20_000, 6, estimator="NuSVC", nu=0.6),
    "one class": classes(40_000, 6, estimator="OneClassSVM", nu=0.2),
    "regression": regression(10_000, 8, C=10),
    "regression, 4,500 rows": regression(4500, 5, C=10),
    "regression of 300 features": regression(5000, 300, C=10),
    "regression, many free": regression(7000, 10, noise=0.05, C=30, epsilon=0.01),
    "regression, high C": regression(4000, 5, C=300),
    "ν regression": regression(12_000, 3, estimator="NuSVR", C=10),
    "documents": Input(partial(documents, 20_000, 2**16, words=300), params={"C": 10}),
    "short documents": Input(partial(documents, 5000, 2**14, words=8), params={"C": 10}),
    "flags": Input(partial(flags, 20_000, 200, 0.15)),
    "pixels": Input(partial(strokes, 5000, 400, 0.25), params={"C": 10}),
    "embeddings": Input(partial(generated.embeddings, 8000, 2)),
    "heavy tails": Input(partial(heavy_tails, 5000, 500), params={"C": 10}),
    "a callable, 10 classes": classes(1500, 20, 10, kernel=product),
    "a search of 400 features": classes(1500, 400, estimator="SVCCV", Cs=4, gammas=2),
    "predicting": classes(10_000, 50, predicted=10_000),
    "predicting, a narrow kernel": classes(20_000, 3, predicted=20_000, gamma=100),
    "predicting, 26 classes": classes(8000, 16, 26, predicted=4000),
    "predicting embeddings": Input(partial(generated.embeddings, 5000, 4), predicted=2000),
    "predicting a row": classes(20_000, 20, gap=0.5, predicted=1),
    "predicting, linear": classes(5000, 50, predicted=5000, kernel="linear"),
    "predicting, 300 classes": classes(3000, 10, 300, predicted=200),
    "predicting a document, 60 classes": Input(partial(many_topics, 3000, 60), predicted=1),
    "predicting a row of 10,000": classes(400, 10_000, predicted=1),
    "predicting rows of 200,000": classes(100, 200_000, predicted=20),
}
