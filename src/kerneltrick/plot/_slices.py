"""The plane through the input space on which a model is drawn."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np
from scipy import sparse
from sklearn.decomposition import PCA

from kerneltrick._core.runtime.arrays import Array, Data, Matrix
from kerneltrick.kernels import Kernel
from kerneltrick.kernels._metrics import dense
from kerneltrick.plot._models import Model, as_numbers, column_names

Features: TypeAlias = Sequence[str | int]
"""Two columns, each by its name or its position."""

_SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
_PADDING = 0.08
"""The room on each side of the data, as a share of its range."""
_GRID_VALUES = 2e7
"""The features of all grid points together, which bounds the time that a picture takes."""
_LEAST_RESOLUTION, _MOST_RESOLUTION = 20, 300


@dataclass(frozen=True)
class Space:
    """Rows as numbers, and the model that takes such rows."""

    model: Model
    X: Data
    """As the model takes them."""
    table: Matrix
    names: list[str]

    @classmethod
    def of(cls, model: Model, X: Data, dimensions: int) -> Self:
        """The caller's own columns if they fit in `dimensions`, or else those the kernel sees."""
        table = as_numbers(X)
        names = column_names(X)
        if table is None or table.shape[1] > dimensions:
            names = model.transformed_names(X)
            X = model.transform(X)
            model = Model(model.svm)
            table = as_numbers(X)
        if model.svm.kernel == "precomputed":
            raise ValueError("A precomputed kernel cannot be drawn: it has no input space.")
        if table is None or getattr(model.svm.kernel_, "takes_text", False):
            raise ValueError("Only a table of finite numbers can be drawn, not text or objects.")
        plain = [f"x{column + 1}".translate(_SUBSCRIPTS) for column in range(table.shape[1])]
        return cls(model, X, table, names or plain)

    def inputs(self, rows: Array) -> Data:
        """Made-up rows, ready for the support vector machine."""
        X = self.model.transform(_like(self.X, rows))
        kernel = self.model.svm.kernel_
        leaves = kernel.leaves() if isinstance(kernel, Kernel) else []
        if any(leaf.core.needs_nonnegative_rows for leaf in leaves):
            # The picture's edges reach past the data, and so perhaps past the kernel's domain.
            vectors = as_numbers(self.model.svm.support_vectors_)
            assert vectors is not None
            is_signed = dense(vectors).min(axis=0) < 0
            return _like(X, np.maximum(dense(X), np.where(is_signed, -np.inf, 0)))
        return X


def _like(X: Data, rows: Array) -> Data:
    """The rows in the same kind of container as X."""
    container = type(X)
    if hasattr(X, "columns"):
        return container(dict(zip(X.columns, rows.T, strict=True)))
    return container(rows) if sparse.issparse(X) else rows


def span(values: Array, count: int) -> Array:
    """Evenly spaced numbers from a little below `values` to a little above."""
    pad = _PADDING * np.ptp(values)
    if pad == 0:
        pad = 1
    return np.linspace(values.min() - pad, values.max() + pad, count)


@dataclass(frozen=True)
class Slice:
    """The rows `origin + point @ basis`, for the points of a plane."""

    origin: Array
    basis: Array
    labels: list[str]

    @classmethod
    def through(cls, space: Space, features: Features | None) -> Self:
        table = space.table
        count = len(space.names)
        mean = table.mean(axis=0)
        if features is None and count > 2:
            pca = PCA(2, random_state=0).fit(table)
            shares = enumerate(pca.explained_variance_ratio_, 1)
            labels = [f"principal component {n} ({share:.0%} of variance)" for n, share in shares]
            return cls(mean, pca.components_, labels)
        columns = list(range(count)) if features is None else _columns(features, space.names)
        basis = np.zeros((2, count))
        basis[range(len(columns)), columns] = 1
        mean[columns] = 0
        return cls(mean, basis, [space.names[column] for column in columns])

    def project(self, table: Matrix) -> Array:
        return table @ self.basis.T - self.origin @ self.basis.T

    @property
    def resolution(self) -> int:
        """Grid points a side: fewer for wide rows, which are dense on a slice."""
        affordable = math.sqrt(_GRID_VALUES / len(self.origin))
        return int(np.clip(affordable, _LEAST_RESOLUTION, _MOST_RESOLUTION))


def _columns(features: Features, names: list[str]) -> list[int]:
    places = {key: place for place, name in enumerate(names) for key in (place, name)}
    columns = [places.get(feature, -1) for feature in np.array(features, object, ndmin=1)]
    if len(columns) != 2 or -1 in columns or columns[0] == columns[1]:
        raise ValueError(
            f"features must be two different columns, by position below {len(names)} or by a name "
            f"such as {names[0]!r}, not {features!r}."
        )
    return columns
