"""The folds that a search makes when it is given only their number."""

import numpy as np

from kerneltrick._core.data.dataset import Dataset
from kerneltrick._core.data.folds import scoring_split
from kerneltrick._core.runtime.arrays import Array


def sound_splits(data: Dataset, folds: int, seed: int) -> list[tuple[Array, Array]]:
    """The training and the held-out rows of each fold."""
    count = len(data.row_classes)
    if count < folds:
        raise ValueError(f"cv={folds} needs at least {folds} rows, but n_samples={count}.")
    if data.groups is not None and (groups := data.groups.max() + 1) < folds:
        raise ValueError(f"cv={folds} needs at least {folds} groups, but there are only {groups}.")
    split = scoring_split(data, folds, seed)
    return [
        (np.flatnonzero(split.training(k)), np.flatnonzero(split.held_out(k))) for k in range(folds)
    ]
