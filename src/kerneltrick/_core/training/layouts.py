"""Which variables the problems of a fit have: one problem per class pair or per target.

A thousand classes have half a million pairs, and every row is in a thousand of them. So a `Layout`
only describes the problems, and their variables are spelled out a `Part` at a time.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from kerneltrick._core import policy
from kerneltrick._core.model.pairs import class_pairs
from kerneltrick._core.runtime.arrays import Array, offsets_of, ranges, spans

_CONSTANT_TARGET = 1e-12
"""A target whose range is a smaller share of its size differs only by rounding."""


@dataclass(frozen=True)
class Part:
    """For each variable of some consecutive problems: its problem among those, its sample, sign and
    target, and the factor on its weight."""

    problems: slice
    """Their place among all."""
    problem: Array
    sample: Array
    sign: Array
    target: Array
    factor: Array
    offsets: Array

    @property
    def size(self) -> int:
        return len(self.offsets) - 1

    def only(self, mask: Array) -> "Part":
        """Without some of the variables."""
        kept = {
            name: getattr(self, name)[mask]
            for name in ("problem", "sample", "sign", "target", "factor")
        }
        return replace(self, offsets=offsets_of(mask)[self.offsets], **kept)

    def weight_by_sign(self, weight: Array) -> Array:
        """Each problem's total of a weight per variable: positive ones, then negative ones."""
        slot = 2 * self.problem + (self.sign < 0)
        return np.bincount(slot, weight, 2 * self.size).reshape(-1, 2)


class Layout(ABC):
    functions: Array
    """The decision function that each problem gives."""
    default_intercept: Array
    """For every decision function: what one without a problem is."""
    sizes: Array
    """For each problem: its number of variables."""
    scales: Array
    """For each problem: the range of its targets if that is under 1, or else 1."""
    has_both_signs = False
    """Whether each sample has two variables in a problem, as in a regression."""

    @abstractmethod
    def weighted(self, weight: Array) -> Array:
        """Each sample's weight, times the factor that its variables have."""

    @abstractmethod
    def weight_by_sign(self, weight: Array) -> Array:
        """Each problem's total of such weights: positive variables, then negative ones."""

    @abstractmethod
    def part(self, problems: slice) -> Part: ...

    def parts(self) -> Iterator[Part]:
        if len(self.sizes) <= policy.PART_PROBLEMS:
            return iter([self.part(slice(0, len(self.sizes)))])
        count = max(
            policy.PART_PROBLEMS, policy.PART_VARIABLES * len(self.sizes) // int(self.sizes.sum())
        )
        # Equal parts, so that the last is not left with too few problems.
        count = -(-len(self.sizes) // max(1, len(self.sizes) // count))
        return map(self.part, spans(len(self.sizes), count))


def unopposed_intercepts(present: Array) -> Array:
    """For each pair of classes: one without weight loses every vote against one that has some."""
    first, second = class_pairs(len(present))
    return present[first].astype(float) - present[second]


class PairLayout(Layout):
    """A problem for each pair of `present` classes, for samples in order of class.

    Given their `rows` in a stored matrix, variables follow those, so that it is read in order.
    """

    def __init__(
        self, classes: Array, class_weight: Array, present: Array, rows: Array | None
    ) -> None:
        self._classes, self._class_weight, self._rows = classes, class_weight, rows
        first, second = class_pairs(len(present))
        self.functions = (present[first] & present[second]).nonzero()[0]
        self._sides = np.array([first[self.functions], second[self.functions]]).T
        self._counts = np.bincount(classes, minlength=len(present))
        self.sizes = self._counts[self._sides].sum(axis=1)
        self.scales = np.ones(len(self._sides))
        self.default_intercept = unopposed_intercepts(present)

    def weighted(self, weight: Array) -> Array:
        return weight * self._class_weight[self._classes]

    def weight_by_sign(self, weight: Array) -> Array:
        return np.bincount(self._classes, weight, len(self._counts))[self._sides]

    def part(self, problems: slice) -> Part:
        sides, rows = self._sides[problems].ravel(), self._rows
        sizes = self._counts[sides]
        sample = ranges(offsets_of(self._counts)[sides], sizes)
        side = np.arange(len(sides)).repeat(sizes)
        if rows is not None:
            order = np.argsort((side >> 1) * (rows.max() + 1) + rows[sample], kind="stable")
            sample, side = sample[order], side[order]
        sign = 1.0 - 2 * (side & 1)  # Sides alternate: a pair's first class, and then its second.
        return Part(
            problems,
            problem=side >> 1,
            sample=sample,
            sign=sign,
            target=sign,
            factor=self._class_weight[sides][side],
            offsets=offsets_of(sizes)[::2].copy(),
        )


class TargetLayout(Layout):
    """A problem for each column of `targets`, with a positive variable on every sample.

    If it `has_both_signs`, a negative one follows each.
    """

    def __init__(self, targets: Array, has_both_signs: bool) -> None:
        self._targets, self.has_both_signs = targets, has_both_signs
        self._signs = np.array([1.0, -1.0] if has_both_signs else [1.0])
        samples, count = targets.shape
        self.functions, self.default_intercept = np.arange(count), np.zeros(count)
        self.sizes = np.full(count, samples * len(self._signs))
        self.scales = np.ones(count)
        if has_both_signs:
            extent = targets.max(axis=0) - targets.min(axis=0)
            np.minimum(
                extent, 1, out=self.scales, where=extent > _CONSTANT_TARGET * abs(targets[0])
            )

    def weighted(self, weight: Array) -> Array:
        return weight

    def weight_by_sign(self, weight: Array) -> Array:
        totals = np.zeros((len(self.functions), 2))
        totals[:, : len(self._signs)] = weight.sum()
        return totals

    def part(self, problems: slice) -> Part:
        targets, signs, size = self._targets[:, problems], self._signs, int(self.sizes[0])
        samples, count = targets.shape
        sample = np.empty((count, samples, len(signs)), np.int64)
        sample[:] = np.arange(samples)[:, None]
        sign = np.empty(sample.shape)
        sign[:] = signs
        return Part(
            problems,
            problem=np.arange(count).repeat(size),
            sample=sample.ravel(),
            sign=sign.ravel(),
            target=targets.T.ravel().repeat(len(signs)),
            factor=np.ones(size * count),
            offsets=np.arange(count + 1) * size,
        )
