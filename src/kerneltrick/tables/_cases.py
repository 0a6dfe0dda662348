"""Telling a column that names cases, such as patients, from one that describes rows.

The rows of one case are so alike that a model could learn their target by heart.
"""

import numpy as np

from kerneltrick._core.runtime.arrays import Array
from kerneltrick.tables._columns import Column
from kerneltrick.tables._inference import are_nearly_consecutive, has_id_name

_LEAST_NAMED_CASES, _LEAST_CASES = 5, 10
"""Fewer values are categories. A name such as `patient` makes fewer of them believable as cases."""
_ALIKE, _NEARLY_EQUAL = 0.5, 0.75
"""Levels of `likeness`: the first for a case's targets, and the second for its measurements."""


def likeness(groups: Array, values: Array, are_classes: bool = False) -> float:
    """1 if the rows of each group are equal, and about 0 if they are no more alike than others."""

    def differences(order: Array) -> Array:
        steps = abs(np.diff(values[order]))
        return steps > 0 if are_classes else np.nan_to_num(steps)

    shuffled = np.random.default_rng(0).permutation(len(values))
    grouped = shuffled[groups[shuffled].argsort(kind="stable")]
    within = differences(grouped)[np.diff(groups[grouped]) == 0]
    overall = differences(shuffled)
    return float(1 - within.mean() / overall.mean()) if len(within) and overall.any() else 0.0


def names_cases(
    column: Column, values: Array, y: Array, are_classes: bool, measurements: list[Array]
) -> bool:
    """Whether the column names cases. `measurements` are some other numeric columns."""
    distinct, first_rows = np.unique(values, return_index=True)
    least = _LEAST_NAMED_CASES if has_id_name(column.name) else _LEAST_CASES
    if not least <= len(distinct) <= len(y) / 2 or likeness(values, y, are_classes) < _ALIKE:
        return False
    if has_id_name(column.name):
        return True
    if column.kind == "number":
        # Cases are numbered in turn, and neighbours are no more alike than any two.
        if not are_nearly_consecutive(distinct):
            return False
        neighbours = np.arange(len(distinct)) // 2
        if any(likeness(neighbours, m[first_rows]) > _ALIKE for m in measurements):
            return False
    # A city can decide the target too, but its rows differ in other ways.
    alike = [likeness(values, measured) > _NEARLY_EQUAL for measured in measurements]
    return 2 * sum(alike) > len(alike)
