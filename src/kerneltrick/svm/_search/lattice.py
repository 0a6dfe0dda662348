"""Searching ranges that the user did not give: coarse to fine, on powers of two."""

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

Point = tuple[int, ...]
_WORTHWHILE = 3e-4
"""The relative gain in score that earns a further step."""


class Axis(NamedTuple):
    """A parameter whose values are `origin * 2**exponent`."""

    name: str
    origin: float
    first: tuple[int, ...]
    """The exponents of the coarse grid, the most cautious first."""
    least: int
    most: int


def _neighbours(point: Point, axes: list[Axis], step: int) -> Iterator[Point]:
    """One step along each axis, and along the ridge on which a higher C offsets a lower gamma."""
    unit = np.eye(len(axes), dtype=int)
    names = [axis.name for axis in axes]
    moves = list(unit)
    if "C" in names and "gamma" in names:
        moves.append(unit[names.index("C")] - unit[names.index("gamma")])
    for move, sign in itertools.product(moves, (-1, 1)):
        other = tuple((point + sign * step * move).tolist())
        if all(axis.least <= at <= axis.most for axis, at in zip(axes, other, strict=True)):
            yield other


def climb(
    axes: list[Axis], score: Callable[[list[dict[str, float]]], list[float]], starts_at_centre: bool
) -> None:
    """Score the coarse grid, and then the neighbours of the best point until none is much better.

    So the range grows wherever the best lies on its edge, and a high C, which is slow, is tried
    only while raising it helps. Steps are factors of four, and then of two.
    """
    scores: dict[Point, float] = {}

    def visit(points: Iterator[Point]) -> None:
        new = [point for point in points if point not in scores]
        values = [{a.name: a.origin * 2.0**e for a, e in zip(axes, p, strict=True)} for p in new]
        scores.update(zip(new, score(values) if new else [], strict=True))

    if starts_at_centre:  # If time runs out, this is the best single guess.
        visit(iter([tuple(axis.first[len(axis.first) // 2] for axis in axes)]))
    visit(itertools.product(*(axis.first for axis in axes)))
    for step in (2, 1):
        while True:
            best = max(scores, key=scores.__getitem__)
            visit(_neighbours(best, axes, step))
            if not max(scores.values()) - scores[best] > _WORTHWHILE * abs(scores[best]):
                break
