"""The scaling that `svm-scale` does, and the range files that it keeps it in."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from kerneltrick._core.formats.libsvm.numbers import integer, number
from kerneltrick._core.formats.libsvm.rows import MAX_INDEX, opened, wrong_format
from kerneltrick._core.gram.rows import narrowed
from kerneltrick._core.runtime.arrays import Array, Matrix
from kerneltrick._core.runtime.files import PathLike, replacing


class Mapping(NamedTuple):
    """Takes `least` to `lower` and `most` to `upper`, for each of some columns."""

    lower: float
    upper: float
    least: Array
    most: Array

    def __call__(self, values: Array, columns: Array | int) -> Array:
        lower, upper, least, most = self.lower, self.upper, self.least[columns], self.most[columns]
        with np.errstate(all="ignore"):
            scaled = lower + (upper - lower) * (values - least) / (most - least)
        scaled = np.where(values == least, lower, np.where(values == most, upper, scaled))
        if not np.isfinite(scaled).all():
            raise ValueError("A value cannot be scaled: its range is empty, or beyond float64.")
        return scaled


@dataclass(frozen=True)
class Ranges:
    indices: Array
    """The features that vary, in order. All others become zero."""
    x: Mapping
    y: Mapping | None

    @classmethod
    def of(cls, X: Matrix, lower: float, upper: float, y: Mapping | None) -> "Ranges":
        indices = np.unique(X.indices)
        used = narrowed(X, indices).tocsc()
        least, most = used.min(axis=0).toarray()[:-1], used.max(axis=0).toarray()[:-1]
        varies = least < most
        return cls(indices[varies], Mapping(lower, upper, least[varies], most[varies]), y)

    def scaled(self, X: Matrix) -> Matrix:
        """A feature is made dense only if its zeros do not stay zero."""
        known = narrowed(X, self.indices, 1)[:, :-1]
        filled = np.flatnonzero(self.x(np.zeros(known.shape[1]), np.arange(known.shape[1])))
        dense = sparse.csr_array(self.x(known[:, filled].toarray(), filled))
        known.data = np.where(np.isin(known.indices, filled), 0, self.x(known.data, known.indices))
        both = known + sparse.csr_array(
            (dense.data, filled[dense.indices], dense.indptr), known.shape
        )
        both.sort_indices()
        entries = both.data, self.indices[both.indices], both.indptr
        return sparse.csr_array(entries, (X.shape[0], MAX_INDEX + 1))


def write_ranges(ranges: Ranges, path: PathLike) -> None:
    def pair(a: float, b: float) -> str:
        return f"{a:.17g} {b:.17g}\n"

    x, y = ranges.x, ranges.y
    text = f"y\n{pair(y.lower, y.upper)}{pair(y.least[0], y.most[0])}" if y else ""
    text += f"x\n{pair(x.lower, x.upper)}"
    text += "".join(f"{i} {pair(a, b)}" for i, a, b in zip(ranges.indices, *x[2:], strict=True))
    with replacing(path) as file:
        file.write(text.encode())


def read_ranges(path: PathLike) -> Ranges:
    with opened(path) as file:
        lines = enumerate(file.read().decode(errors="replace").splitlines(), 1)
    rows = [(line, text.split()) for line, text in lines if text.strip()]
    at = 3 if rows and rows[0][1] == ["y"] else 0
    if len(rows) < at + 2 or rows[at][1] != ["x"]:
        raise ValueError(f"{path} is not a whole range file: it needs a line 'x' and its limits.")
    features: dict[int, list[float]] = {}

    def pair(line: int, tokens: list[str], is_feature: bool = False) -> list[float]:
        try:
            if len(tokens) != 2 + is_feature:
                raise ValueError(f"it must have {2 + is_feature} numbers, not {len(tokens)}.")
            low, high = (number(token, "a limit") for token in tokens[-2:])
            if low > high:
                raise ValueError("the lower limit is above the upper one.")
            if is_feature and (index := integer(tokens[0], "the index", 0)) in features:
                raise ValueError(f"the index {index} is repeated.")
        except ValueError as error:
            raise wrong_format(path, line, str(error)) from None
        if is_feature and low < high:
            features[index] = [low, high]
        return [low, high]

    for row in rows[at + 2 :]:
        pair(*row, is_feature=True)
    indices = sorted(features)
    (lower, upper), extents = (
        pair(*rows[at + 1]),
        np.reshape([features[i] for i in indices], (-1, 2)),
    )
    y = None
    if at:
        (y_lower, y_upper), (least, most) = pair(*rows[1]), pair(*rows[2])
        y = Mapping(y_lower, y_upper, np.array([least]), np.array([most]))
    return Ranges(np.array(indices, np.int64), Mapping(lower, upper, *extents.T), y)
