"""Folds on which a held-out score is honest: shuffled, stratified, and with related rows together.

Rows are related if the caller puts them in one group, or if they are equal. A model that has seen
one copy of a row says nothing new about another.
"""

import numpy as np
from scipy import sparse

from kerneltrick.runtime.arrays import Array
from kerneltrick.runtime.jit import jit

_TABLE_REPEATS, _TABLE_CELLS = 10, 16
"""A table of frequencies has at least so many rows to a distinct one; with at most so many distinct
ones, too few would be left if some were held out."""


def _is_frequency_table(cells: Array, classes: Array, weight: Array) -> bool:
    """Whether equal rows are separate observations of a few discrete cases, rather than copies.

    New rows then repeat known ones, so holding out whole cases would understate a model. Copies
    would agree on their class. `cells` numbers the distinct rows.
    """
    count, total = np.count_nonzero(np.bincount(cells)), weight.sum()
    if total < _TABLE_REPEATS * count:
        return False
    some_class = np.empty(cells.max() + 1, classes.dtype)
    some_class[cells] = classes
    is_mixed = np.bincount(cells, classes != some_class[cells]) > 0
    return bool(count <= _TABLE_CELLS or weight[is_mixed[cells]].sum() > total / 2)


def held_out_together(
    cells: Array, classes: Array, groups: Array | None, weight: Array, folds: int
) -> Array | None:
    """A number for each row, shared by rows in one cell or one group, and by chains of such.

    Only the caller's groups count, if any, in a table of frequencies, or where chains would leave
    too little to fill the folds.
    """
    if _is_frequency_table(cells, classes, weight):
        return groups
    if groups is None:
        return cells
    from scipy.sparse.csgraph import connected_components

    count = int(groups.max()) + 1
    size = count + int(cells.max()) + 1
    links = sparse.csr_array((np.ones(len(groups), bool), (groups, count + cells)), (size, size))
    chains = connected_components(links, directed=False)[1][groups]
    sizes = np.bincount(chains)
    is_usable = np.count_nonzero(sizes) >= folds and sizes.max() <= len(chains) / 2
    return chains if is_usable else groups


def scoring_folds(
    cells: Array, classes: Array, groups: Array | None, folds: int, seed: int
) -> Array:
    """A fold for each row. None is left empty, given as many rows and groups as folds."""
    together = held_out_together(cells, classes, groups, np.ones(len(cells)), folds)
    if together is not None:
        # Numbered by position, so that the folds do not depend on the features' units.
        _, first_rows, together = np.unique(together, return_index=True, return_inverse=True)
        together = first_rows[together] if len(first_rows) >= folds else None
    return dealt_folds(classes, folds, seed, together)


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
