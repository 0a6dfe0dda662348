"""Which variables the problems of a fit have: one problem per class pair or per target."""

from dataclasses import dataclass, replace

import numpy as np

from kerneltrick.model.pairs import class_pairs
from kerneltrick.runtime.arrays import Array, offsets_of, ranges


@dataclass(frozen=True)
class Layout:
    """For each variable: its problem, sample, sign, target, and the factor on its weight."""

    problem: Array
    sample: Array
    sign: Array
    target: Array
    factor: Array
    offsets: Array
    functions: Array
    """The decision function that each problem gives."""
    default_intercept: Array
    """For every decision function: what one without a problem is."""
    scales: Array
    """For each problem: the range of its targets if that is under 1, or else 1."""

    def only(self, mask: Array) -> "Layout":
        """Without some of the variables."""
        kept = {
            name: getattr(self, name)[mask]
            for name in ("problem", "sample", "sign", "target", "factor")
        }
        return replace(self, offsets=offsets_of(mask)[self.offsets], **kept)

    def weight_by_sign(self, weight: Array) -> Array:
        """Each problem's total of a weight per variable: positive ones, then negative ones."""
        slot = 2 * self.problem + (self.sign < 0)
        return np.bincount(slot, weight, 2 * len(self.functions)).reshape(-1, 2)


def unopposed_intercepts(present: Array) -> Array:
    """For each pair of classes: one without weight loses every vote against one that has some."""
    first, second = class_pairs(len(present))
    return present[first].astype(float) - present[second]


def pair_layout(classes: Array, class_weight: Array, present: Array, rows: Array | None) -> Layout:
    """A problem for each pair of `present` classes, for samples in order of class.

    Given their `rows` in a stored matrix, variables follow those, so that it is read in order.
    """
    first, second = class_pairs(len(present))
    functions = np.flatnonzero(present[first] & present[second])
    sides = np.array([first[functions], second[functions]]).T.ravel()
    counts = np.bincount(classes, minlength=len(present))
    sizes = counts[sides]
    sample = ranges(offsets_of(counts)[sides], sizes)
    side = np.arange(len(sides)).repeat(sizes)
    if rows is not None:
        order = np.argsort((side >> 1) * (rows.max() + 1) + rows[sample], kind="stable")
        sample, side = sample[order], side[order]
    sign = 1.0 - 2 * (side & 1)
    factor, offsets = class_weight[sides][side], offsets_of(sizes)[::2].copy()
    default = unopposed_intercepts(present)
    return Layout(
        side >> 1, sample, sign, sign, factor, offsets, functions, default, np.ones(len(functions))
    )


def target_layout(targets: Array, signs: tuple[float, ...]) -> Layout:
    """A problem for each column of `targets`, with a variable of each sign on every sample."""
    samples, count = targets.shape
    size = samples * len(signs)
    extent = targets.max(axis=0) - targets.min(axis=0)
    problem, place = np.divmod(np.arange(count * size), size)
    return Layout(
        problem=problem,
        sample=place // len(signs),
        sign=np.array(signs)[place % len(signs)],
        target=targets.T.ravel().repeat(len(signs)),
        factor=np.ones(size * count),
        offsets=np.arange(count + 1) * size,
        functions=np.arange(count),
        default_intercept=np.zeros(count),
        scales=np.where(extent > 1e-12 * abs(targets[0]), np.minimum(extent, 1), 1),
    )
