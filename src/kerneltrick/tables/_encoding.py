"""Imputing, encoding and scaling: all that is learned from the training rows before the SVM."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np
from scipy import sparse

from kerneltrick._core.formats.libsvm.ranges import Ranges, only_columns
from kerneltrick._core.runtime.arrays import Array, Matrix, offsets_of
from kerneltrick.kernels._metrics import dense

MOST_CATEGORIES = 200
_DENSE_FEATURES_PER_COLUMN = 3
"""With more, most features are the zeros of one-hot columns, and the matrix is kept sparse."""


@dataclass(frozen=True)
class Standardised:
    """A gap becomes the median, and sets a flag if training had gaps."""

    fill: float
    centre: float
    scale: float
    has_flag: bool

    @classmethod
    def of(cls, values: Array) -> Self:
        gaps = np.isnan(values)
        fill = 0.0 if gaps.all() else float(np.median(values[~gaps]))
        size = max(abs(values[~gaps]).max(initial=0), 1e-300)  # Squares must not overflow.
        shares = np.where(gaps, fill, values) / size
        scale = size * shares.std() if np.ptp(shares) else np.inf
        return cls(fill, float(size * shares.mean()), float(scale), bool(gaps.any()))

    @property
    def width(self) -> int:
        return 2 if self.has_flag else 1

    def __call__(self, values: Array) -> Array:
        gaps = np.isnan(values)
        scaled = (np.where(gaps, self.fill, values) - self.centre) / self.scale
        return np.column_stack([scaled, gaps]) if self.has_flag else scaled[:, None]


@dataclass(frozen=True)
class OneHot:
    """A column for each of the commonest categories. Any other is all zeros."""

    kept: Array

    @classmethod
    def of(cls, codes: Array) -> Self:
        counts = np.bincount(codes)
        order = np.argsort(-counts, kind="stable")[:MOST_CATEGORIES]
        return cls(np.sort(order[counts[order] > 0]))

    @property
    def width(self) -> int:
        return len(self.kept)

    def __call__(self, codes: Array) -> sparse.csr_array:
        is_kept = np.isin(codes, self.kept)
        entries = (
            np.ones(is_kept.sum()),
            self.kept.searchsorted(codes[is_kept]),
            offsets_of(is_kept),
        )
        return sparse.csr_array(entries, (len(codes), self.width))


@dataclass(frozen=True)
class RangeScaled:
    """Sparse features, each divided by its range. Those that did not vary are left out."""

    indices: Array
    ranges: Array

    @classmethod
    def of(cls, X: Matrix) -> Self:
        found = Ranges.of(sparse.csr_array(X), lower=0, upper=1, y=None)
        return cls(found.indices.astype(np.int64), found.x.most - found.x.least)

    @property
    def width(self) -> int:
        return len(self.indices)

    def __call__(self, X: Matrix) -> sparse.csr_array:
        X = only_columns(X, self.indices)
        return sparse.csr_array((X.data / self.ranges[X.indices], X.indices, X.indptr), X.shape)


Coder: TypeAlias = Standardised | OneHot | RangeScaled
CODERS: dict[str, type[Coder]] = {
    "number": Standardised,
    "date": Standardised,
    "category": OneHot,
    "sparse": RangeScaled,
}


def fitted_coder(kind: str, values: Matrix) -> Coder:
    """The coder for a column of this kind, learned from its training values."""
    if kind == "sparse":
        return RangeScaled.of(values)
    return CODERS[kind].of(dense(values))


def encoded(coders: Sequence[Coder], values: Sequence[Matrix]) -> Matrix:
    """The features of each column, side by side."""
    parts = [
        coder(column) if isinstance(coder, RangeScaled) else coder(dense(column))
        for coder, column in zip(coders, values, strict=True)
    ]
    if sum(coder.width for coder in coders) <= _DENSE_FEATURES_PER_COLUMN * len(coders):
        return np.hstack([dense(part) for part in parts])
    return sparse.hstack([sparse.csr_array(part) for part in parts], format="csr")
