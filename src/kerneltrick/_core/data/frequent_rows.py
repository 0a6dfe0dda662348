"""Telling rows that are frequent from rows that were copied.

Copies of a row must be held out together, or a score rewards remembering them. But a frequent row,
such as one combination of a few categories, will recur in new data, where remembering it is right.
"""

import numpy as np

from kerneltrick._core.data.dataset import Dataset
from kerneltrick._core.data.equal_rows import row_keys
from kerneltrick._core.gram.rows import compacted
from kerneltrick._core.runtime.arrays import Array, is_sparse

_MANY_REPEATS = 10
_LARGE_SHARE = 0.1
"""A row that is this much of the data is frequent, whatever the other rows are."""
_FEW_CASES, _MOST_CASES = 32, 500
"""Distinct rows that make a table however they are counted; and the most if their labels agree."""
_FEW_LEVELS = 4
_SAME_LEVEL = 1e-9
"""Values this close, relative to their column's range, differ only by rounding."""
_SAMPLED_CASES = 256


def frequent_rows(data: Dataset, rows: Array, weight: Array) -> Array:
    """Which of some of the caller's rows are frequent. A weight counts as repeats."""
    row_ids = data.row_ids[rows]
    counts, total = np.bincount(row_ids, weight), weight.sum()
    if total >= _MANY_REPEATS * np.count_nonzero(counts) and _is_table(data, rows, weight):
        return np.ones(len(rows), bool)
    return counts[row_ids] >= max(_MANY_REPEATS, _LARGE_SHARE * total)


def _is_table(data: Dataset, rows: Array, weight: Array) -> bool:
    """Whether rows that repeat many times are observations of a few discrete cases."""
    _, first, case = np.unique(data.row_ids[rows], return_index=True, return_inverse=True)
    labels = data.row_classes if data.row_targets is None else row_keys(data.row_targets)
    is_mixed = np.bincount(case, labels[rows] != labels[rows[first]][case]) > 0
    counts = np.bincount(case, weight)
    # Copies would agree on their labels, and would mostly be equally many.
    disagree = counts[is_mixed].sum() > counts.sum() / 2
    is_uneven = np.unique(counts, return_counts=True)[1].max() < len(counts) / 2
    are_tallies = is_uneven and len(counts) <= _MOST_CASES and (counts == counts.round()).all()
    if not (disagree or are_tallies or len(counts) <= _FEW_CASES):
        return False
    cases = data.rows[rows[first[:_SAMPLED_CASES]]]
    if is_sparse(cases):
        cases = compacted(cases)[0].toarray()
    elif not hasattr(cases, "shape") or np.asarray(cases).dtype.kind not in "fiub":
        return bool(disagree)  # Nothing is known of what such rows hold.
    return _has_few_levels(np.asarray(cases, float))


def _has_few_levels(cases: Array) -> bool:
    """Whether no column has nearly a value for each row, as a measurement would."""
    steps = np.diff(np.sort(cases, axis=0), axis=0)
    levels = 1 + (steps > _SAME_LEVEL * np.ptp(cases, axis=0)).sum(axis=0)
    return bool(np.max(levels, initial=1) <= max(_FEW_LEVELS, len(cases) / 2))
