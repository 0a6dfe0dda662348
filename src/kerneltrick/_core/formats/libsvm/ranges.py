"""The scaling that `svm-scale` does, and the range files that it keeps it in."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from kerneltrick._core.formats.libsvm.numbers import integer, number
from kerneltrick._core.formats.libsvm.rows import MAX_INDEX, opened, wrong_format
from kerneltrick._core.gram.rows import narrowed
from kerneltrick._core.runtime.arrays import Array, Matrix
from kerneltrick._core.runtime.files import PathLike, replacing


def only_columns(X: Matrix, columns: Array) -> sparse.csr_array:
    """These columns of X, which must be in order. Any beyond its width are zero."""
    return sparse.csr_array(narrowed(X, columns, 1))[:, :-1]


class Mapping(NamedTuple):
    """Takes `least` to `lower` and `most` to `upper`, for each of some columns."""

    lower: float
    upper: float
    least: Array
    most: Array

    def __call__(self, values: Array, columns: Array | int) -> Array:
        lower, upper = self.lower, self.upper
        least, most = self.least[columns], self.most[columns]
        with np.errstate(all="ignore"):
            scaled = lower + (upper - lower) * (values - least) / (most - least)
        # The ends are exact, whatever the rounding above.
        scaled = np.where(values == most, upper, scaled)
        scaled = np.where(values == least, lower, scaled)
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
    def of(cls, X: sparse.csr_array, lower: float, upper: float, y: Mapping | None) -> "Ranges":
        indices = np.unique(X.indices)
        used = sparse.csc_array(narrowed(X, indices))
        least, most = used.min(axis=0).toarray()[:-1], used.max(axis=0).toarray()[:-1]
        varies = least < most
        return cls(indices[varies], Mapping(lower, upper, least[varies], most[varies]), y)

    def scaled(self, X: sparse.csr_array) -> sparse.csr_array:
        """A feature is made dense only if its zeros do not stay zero."""
        known = only_columns(X, self.indices)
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
    for index, least, most in zip(ranges.indices, x.least, x.most, strict=True):
        text += f"{index} {pair(least, most)}"
    with replacing(path) as file:
        file.write(text.encode())


@contextmanager
def _blaming(path: PathLike, line: int) -> Iterator[None]:
    """Add the file and the line to an error in the block."""
    try:
        yield
    except ValueError as error:
        raise wrong_format(path, line, str(error)) from None


def _limits(tokens: list[str], count: int) -> tuple[float, float]:
    """The last two numbers of a line that must have `count`."""
    if len(tokens) != count:
        raise ValueError(f"it must have {count} numbers, not {len(tokens)}.")
    low, high = (number(token, "a limit") for token in tokens[-2:])
    if low > high:
        raise ValueError("the lower limit is above the upper one.")
    return low, high


def read_ranges(path: PathLike) -> Ranges:
    with opened(path) as file:
        lines = enumerate(file.read().decode(errors="replace").splitlines(), 1)
    rows = [(line, text.split()) for line, text in lines if text.strip()]
    has_y = bool(rows) and rows[0][1] == ["y"]
    x_start = 3 if has_y else 0  # After the line "y", its limits and its range.
    if len(rows) < x_start + 2 or rows[x_start][1] != ["x"]:
        raise ValueError(f"{path} is not a whole range file: it needs a line 'x' and its limits.")

    features: dict[int, tuple[float, float]] = {}
    for line, tokens in rows[x_start + 2 :]:
        with _blaming(path, line):
            least, most = _limits(tokens, count=3)
            index = integer(tokens[0], "the index", least=0)
            if index in features:
                raise ValueError(f"the index {index} is repeated.")
        if least < most:
            features[index] = least, most

    def limits_at(row: int) -> tuple[float, float]:
        line, tokens = rows[row]
        with _blaming(path, line):
            return _limits(tokens, count=2)

    indices = sorted(features)
    extents = np.reshape([features[index] for index in indices], (-1, 2))
    lower, upper = limits_at(x_start + 1)
    x = Mapping(lower, upper, least=extents[:, 0], most=extents[:, 1])
    y = None
    if has_y:
        lower, upper = limits_at(1)
        least, most = limits_at(2)
        y = Mapping(lower, upper, np.array([least]), np.array([most]))
    return Ranges(np.array(indices, np.int64), x, y)
