"""Cases that need no data folder: other parameters and shapes, to which nothing was tuned."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from sklearn import datasets
from sklearn.preprocessing import normalize, scale

_PREDICTED_ROWS = 4000


@dataclass(frozen=True)
class GeneratedCase:
    name: str
    make: Callable
    params: dict = field(default_factory=dict)
    estimator: str = "SVC"
    sparse_too: bool = False

    def load(self, folder):
        """As `Case.load`. The first training rows are also the test rows."""
        X, y = self.make()
        return X, y, X[:_PREDICTED_ROWS], y[:_PREDICTED_ROWS]


def classes(n, d=20, k=2, **options):
    options = {"n_informative": min(d, 10), "n_redundant": 0, "random_state": 0, **options}
    X, y = datasets.make_classification(n, d, n_classes=k, **options)
    return scale(X), y


def _unscaled():
    X, y = classes(8000)
    return X * np.geomspace(0.1, 1000, 20) + 50, y


def _word_counts():
    X, labels = datasets.make_multilabel_classification(
        5000, 3000, length=25, sparse=True, random_state=0
    )
    return X, labels[:, 0]


def embeddings(n, k, d=768):
    """Unit rows near a subspace of few dimensions, in which the classes overlap."""
    rng, latent = np.random.default_rng(0), 64
    y = rng.integers(k, size=n)
    points = rng.normal(size=(n, latent)) + 0.35 * rng.normal(size=(k, latent))[y]
    X = points * np.arange(1, latent + 1) ** -0.3 @ rng.normal(size=(latent, d))
    return normalize(X + 1.5 * rng.normal(size=(n, d))), y


def _swiss_roll():
    X, position = datasets.make_swiss_roll(3000, noise=1, random_state=0)
    return scale(X), np.sin(position)


_usual = partial(classes, 8000)
_friedman = partial(datasets.make_friedman1, 6000, noise=1, random_state=0)
_moons = partial(datasets.make_moons, noise=0.3, random_state=0)
_one_cluster_each = partial(classes, n_clusters_per_class=1)

_CASES = [
    GeneratedCase("C=2⁻⁵, γ=2⁻⁷", _usual, {"C": 2**-5, "gamma": 2**-7}),
    GeneratedCase("C=2, γ=2⁻¹⁵", _usual, {"C": 2, "gamma": 2**-15}),
    GeneratedCase("C=2¹⁵, γ=2⁻⁹", _usual, {"C": 2**15, "gamma": 2**-9}),
    GeneratedCase("C=2¹¹, γ=2⁻⁵", _usual, {"C": 2**11, "gamma": 2**-5}),
    GeneratedCase("C=8, γ=0.5", _usual, {"C": 8, "gamma": 0.5}),
    GeneratedCase("C=1, γ=8", _usual, {"gamma": 8}),
    GeneratedCase("unscaled", _unscaled),
    GeneratedCase("linear", _usual, {"kernel": "linear"}),
    GeneratedCase("polynomial", _usual, {"kernel": "poly"}),
    GeneratedCase("ν=0.2", _usual, {"nu": 0.2}, "NuSVC"),
    GeneratedCase("one class", _usual, {}, "OneClassSVM"),
    GeneratedCase(
        "1% minority",
        partial(classes, 20_000, weights=[0.99], flip_y=0),
        {"class_weight": "balanced"},
    ),
    GeneratedCase("30 classes of 400", partial(_one_cluster_each, 12_000, 40, 30)),
    GeneratedCase("two features", partial(_moons, 30_000), {"C": 10}),
    GeneratedCase("embeddings", partial(embeddings, 10_000, 2)),
    GeneratedCase("embeddings, 10 classes", partial(embeddings, 12_000, 10)),
    # From here on, 2,000 to 6,000 rows.
    GeneratedCase("100 classes of 50", partial(_one_cluster_each, 5000, k=100)),
    GeneratedCase("4 classes of 1,200", partial(classes, 4800, 36, 4), {"C": 10}),
    GeneratedCase("60 features", partial(classes, 3000, 60), {"C": 5}),
    GeneratedCase("10,000 features", partial(classes, 2000, 10_000)),
    GeneratedCase("word counts", _word_counts, {"C": 4}),
    GeneratedCase("two features, C=1000", partial(_moons, 5000), {"C": 1000}),
    GeneratedCase("regression", _friedman, {}, "SVR"),
    GeneratedCase("regression, C=100", _friedman, {"C": 100}, "SVR"),
    GeneratedCase("ν regression", _friedman, {}, "NuSVR"),
    GeneratedCase("ν regression, C=300", _swiss_roll, {"C": 300}, "NuSVR"),
]
GENERATED = {case.name: case for case in _CASES}
