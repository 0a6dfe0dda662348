"""Telling whether a target holds classes or amounts, and which of its cells are gaps."""

from collections.abc import Iterable

import numpy as np

from kerneltrick._core.runtime.arrays import Array
from kerneltrick.tables._columns import Column
from kerneltrick.tables._inference import categorical, numeric, numeric_unless_text
from kerneltrick.tables._reading.source import listed
from kerneltrick.tables._reading.spelling import MISSING, is_number, is_numeric_gap, parse_number
from kerneltrick.tables._reading.table import Table

MAX_CLASSES = 1000
_FEW_CLASSES, _MOST_NUMBERED_CLASSES = 12, 200
"""Up to the first, whole numbers are taken for classes; beyond the second, never."""
_LEAST_MEAN_ROWS, _LEAST_EVEN_ROWS = 3, 10
"""The rows that numbered classes have on average; and that each has, if they are many."""
_LEAST_CLASS_SHARE = 0.25
"""An `NA` with a smaller share of the average class's rows must be a gap."""
_PLAUSIBLE_CLASSES = 50
"""Where the features do not tell, a longer count than this is taken for an amount."""


def _are_ordered(codes: Array, features: Iterable[Array]) -> bool | None:
    """Whether rows with neighbouring values are alike, as with amounts; None if nothing shows it.

    The features' means then differ far less between neighbours than between any two values.
    """
    counts = np.bincount(codes)
    noise = np.mean(1 / counts)
    between_any = between_neighbours = 0.0
    has_evidence = False
    for values in features:
        spread = np.nanstd(values) if np.isfinite(values).any() else 0
        if spread > 0:
            standardised = np.nan_to_num((values - np.nanmean(values)) / spread)
            means = np.bincount(codes, weights=standardised) / counts
            if means.var() > 2 * noise:
                between_any += means.var()
                between_neighbours += np.mean(np.diff(means) ** 2) / 2
                has_evidence = True
    return bool(between_neighbours < between_any / 2) if has_evidence else None


def _are_classes(values: Array, features: Iterable[Array]) -> bool:
    """Whether numbers name classes: a few whole ones, or an evenly used count with no order."""
    is_known = ~np.isnan(values)
    distinct, codes, counts = np.unique(values[is_known], return_inverse=True, return_counts=True)
    if len(distinct) <= 2:
        return True
    if (distinct != np.rint(distinct)).any() or counts.mean() < _LEAST_MEAN_ROWS:
        return False
    if len(distinct) <= _FEW_CLASSES:
        return True
    is_count = distinct[0] in (0, 1) and np.ptp(distinct) + 1 == len(distinct)
    is_even = counts.min() >= max(_LEAST_EVEN_ROWS, counts.mean() / 3)
    if not (is_count and is_even and len(distinct) <= _MOST_NUMBERED_CLASSES):
        return False
    are_ordered = _are_ordered(codes, (column[is_known] for column in features))
    return len(distinct) <= _PLAUSIBLE_CLASSES if are_ordered is None else not are_ordered


def _value_of(label: str) -> float:
    return parse_number(label, decimal="," if "," in label else ".") or 0


def _labels(table: Table, position: int, keeps_gap_words: bool) -> list[str]:
    """Without gaps, and in the order of their values if they are all numbers."""
    texts = [text for text in categorical(table, position).categories if text]
    numbers = [text for text in texts if not is_numeric_gap(text)]
    if numbers and all(map(is_number, numbers)) and not keeps_gap_words:
        return sorted(numbers, key=_value_of)
    words = [text for text in texts if keeps_gap_words or text.lower() not in MISSING]
    if "NA" in set(texts) - set(words) and all(w.isupper() and len(w) > 1 for w in words):
        if all(len(word) == 2 for word in words):  # Namibia, or North America.
            return [text for text in texts if text == "NA" or text in words]
        codes, cells = table.texts(position)
        is_na = np.isin(codes, [k for k, cell in enumerate(cells) if cell == "NA"])
        if is_na.sum() > _LEAST_CLASS_SHARE * len(codes) / len(texts):
            name = table.source.names[position]
            table.check(
                position, is_na, f"could be a gap (--gaps NA) or a class (--categorical {name!r})."
            )
    return words


def target_of(
    table: Table,
    position: int,
    task: str | None,
    features: Iterable[Array],
    *,
    keeps_gap_words: bool,
) -> tuple[str, Column]:
    """The task and the target. `features` gives the other columns that hold numbers."""
    name = table.source.names[position]
    is_labels = task == "classification" or keeps_gap_words
    read = numeric if task == "regression" else numeric_unless_text
    column = None if is_labels else read(table, position)
    if column and column.kind == "date":
        raise ValueError(f"The target {name!r} holds dates. Give it as a number, such as days.")
    if column and (task or not _are_classes(column.array(table, position), features)):
        return "regression", column
    labels = _labels(table, position, keeps_gap_words)
    if not 2 <= len(labels) <= min(MAX_CLASSES, max(2, len(table.rows) // 2)):
        raise ValueError(
            f"The target {name!r} of {table.source.name} has {len(labels):,} different values in "
            f"{len(table.rows):,} rows ({listed(labels, most=3)}). Classes must number "
            f"at least 2, and at most {MAX_CLASSES:,} or half the rows."
        )
    return "classification", Column(name, "category", labels)
