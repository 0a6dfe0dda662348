"""Folds on which a held-out score is honest: shuffled, stratified, and with related rows together.

Rows are related if the caller puts them in one group, or if they are copies of one another. A model
that has seen one copy says nothing new about the others.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from kerneltrick._core.data.dataset import Dataset
from kerneltrick._core.data.frequent_rows import frequent_rows
from kerneltrick._core.runtime.arrays import Array
from kerneltrick._core.runtime.jit import jit


class Split(NamedTuple):
    """The caller's rows, dealt into folds."""

    fold: Array
    copies: Array
    """A number that only copies of one row share, or -1 for a frequent row."""
    classes: Array

    def held_out(self, k: int) -> Array:
        return self.fold == k

    def training(self, k: int) -> Array:
        """The other folds, less any copies of held-out rows that groups have put there."""
        is_other = self.fold != k
        is_seen = np.zeros(self.copies.max() + 2, bool)
        is_seen[self.copies[~is_other]] = True
        is_seen[-1] = False  # The last place is that of frequent rows, which may be seen.
        is_new = is_other & ~is_seen[self.copies]
        is_class_lost = np.bincount(self.classes, is_new) == 0
        return is_new | (is_other & is_class_lost[self.classes])


def scoring_split(data: Dataset, folds: int, seed: int) -> Split:
    """For cross-validation. No fold is left empty, given as many rows and groups as folds."""
    classes, rows = data.row_classes, np.arange(len(data.row_classes))
    copies = np.where(frequent_rows(data, rows, np.ones(len(rows))), -1, data.row_ids)
    # Every fold needs rows of each class, even if there are only copies to give it.
    distinct = np.bincount(np.unique(data.row_ids * data.class_count + classes) % data.class_count)
    copies[distinct[classes] < folds] = -1
    # Numbered by position, so that the folds do not depend on the features' units.
    together = held_out_together(copies, data.groups, folds)
    _, first_rows, together = np.unique(together, return_index=True, return_inverse=True)
    return Split(dealt_folds(classes, folds, seed, first_rows[together]), copies, classes)


def weighted_folds(data: Dataset, folds: int, seed: int) -> tuple[Array, Array]:
    """Which rows each fold trains on, and which it scores: both of shape (folds, rows).

    They are the same whether a row is repeated or weighted. As a weight cannot be dealt out, a
    frequent row is scored in one fold without being held out, unless there are groups.
    """
    weight, classes = data.samples.row_weight, data.row_classes
    rows = np.flatnonzero(weight > 0)
    fold, copies = np.full((2, len(weight)), -1)
    copies[rows] = np.where(frequent_rows(data, rows, weight[rows]), -1, data.row_ids[rows])
    together = data.row_ids[rows]
    if data.groups is not None:
        together = held_out_together(copies[rows], data.groups[rows], folds)
    fold[rows] = dealt_folds(classes[rows], folds, seed, together, weight[rows])
    split = Split(fold, copies, classes)
    stays = (copies < 0) & (data.groups is None)
    training = [(split.training(k) | stays) & (weight > 0) for k in range(folds)]
    return np.array(training), np.array([split.held_out(k) for k in range(folds)])


def held_out_together(copies: Array, groups: Array | None, folds: int) -> Array:
    """A number for each row, shared by copies, by the rows of a group, and by chains of such.

    If chains would leave too little to fill the folds, the groups alone count.
    """
    row_ids = np.where(copies < 0, copies.max() + 1 + np.arange(len(copies)), copies)
    if groups is None:
        return row_ids
    from scipy.sparse.csgraph import connected_components

    count = int(groups.max()) + 1
    size = count + int(row_ids.max()) + 1
    links = sparse.csr_array((np.ones(len(groups), bool), (groups, count + row_ids)), (size, size))
    chains = connected_components(links, directed=False)[1][groups]
    sizes = np.bincount(chains)
    is_usable = np.count_nonzero(sizes) >= folds and sizes.max() <= len(chains) / 2
    return chains if is_usable else groups


@jit
def _deal(
    order: Array,
    starts: Array,
    classes: Array,
    weight: Array,
    totals: Array,
    load: Array,
    out: Array,
) -> None:
    """Give each group in turn to the fold that has least of its classes, or else least in all."""
    sizes = np.zeros(len(load))
    for group in order:
        best, least = 0, np.inf
        for fold in range(len(load)):
            overlap = 0.0
            for entry in range(starts[group], starts[group + 1]):
                overlap += weight[entry] * load[fold, classes[entry]] / totals[classes[entry]] ** 2
            if overlap < least or (overlap == least and sizes[fold] < sizes[best]):
                best, least = fold, overlap
        out[group] = best
        for entry in range(starts[group], starts[group + 1]):
            load[best, classes[entry]] += weight[entry]
            sizes[best] += weight[entry]


def _numbered(values: Array) -> Array:
    return np.unique(values, return_inverse=True)[1]


def dealt_folds(
    classes: Array, folds: int, seed: int, groups: Array | None = None, weight: Array | None = None
) -> Array:
    """A fold for each row, with every class spread evenly over them, and every group in one.

    Evenly means by `weight`, which must be positive, or else by count.
    """
    classes = _numbered(classes)
    groups = np.arange(len(classes)) if groups is None else _numbered(groups)
    weight = np.ones(len(classes)) if weight is None else weight
    weight = np.ldexp(weight, -np.frexp(weight.max())[1])  # Exact, and keeps squares within range.
    # Large groups go first, so that small ones can even the folds out. Like sizes stay shuffled.
    sizes = np.bincount(groups, weight)
    shuffled = np.random.default_rng(seed).permutation(len(sizes))
    order = shuffled[np.argsort(-np.frexp(sizes)[1][shuffled], kind="stable")]
    totals, fold = np.bincount(classes, weight), np.empty(len(sizes), np.int64)
    # An entry is the rows of one class within one group.
    entries, entry = np.unique(groups * len(totals) + classes, return_inverse=True)
    starts = entries.searchsorted(np.arange(len(sizes) + 1) * len(totals))
    load = np.zeros((folds, len(totals)))
    _deal(order, starts, entries % len(totals), np.bincount(entry, weight), totals, load, fold)
    return fold[groups]
