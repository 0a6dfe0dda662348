"""Votes, scores and probabilities as ONNX nodes, from decision values of shape (rows, pairs).

Each function mirrors one in `kerneltrick._core.model`, ties included.
"""

import numpy as np

from kerneltrick._core.model.pairs import class_pairs
from kerneltrick._core.model.probability import LEAST_PROBABILITY, Calibration
from kerneltrick._core.runtime.traced import Traced
from kerneltrick.io._onnx.graph import Tensor

_MOST_EXPONENT = 50
"""It keeps the sigmoid from overflowing. Beyond it, the probability is clipped in any case."""
_LEAST_SHARE = 1e-300
"""Rounding can leave a class's share at or below zero."""


def _table(values: Tensor, classes: int) -> Tensor:
    """Shape (rows, classes, classes): pair (i, j)'s value at [i, j], and its negative at [j, i]."""
    first, second = class_pairs(classes)
    pair, sign = np.zeros((2, classes, classes), np.int64)
    pair[first, second] = pair[second, first] = np.arange(len(first))
    sign[first, second], sign[second, first] = 1, -1
    values.graph.reserve(classes * (classes + 1))
    return values.take(pair, axis=1) * sign


def _wins(first_wins: Tensor, classes: int) -> Tensor:
    """At [i, j], the share of their pair that class i takes from class j."""
    return _table(first_wins, classes) + np.tri(classes, k=-1)


def votes(values: Tensor, classes: int) -> Tensor:
    return _wins(values > 0, classes).sum(axis=2)


def class_scores(values: Tensor, classes: int) -> Tensor:
    confidence = _table(values, classes).sum(axis=2)
    return _wins(values >= 0, classes).sum(axis=2) + confidence / (3 * (abs(confidence) + 1))


def probabilities(values: Tensor, calibration: Calibration) -> Tensor:
    present = calibration.present
    first, second = class_pairs(len(present))
    used = np.flatnonzero(present[first] & present[second])
    classes = int(present.sum())
    exponent = values.take(used, axis=1) * calibration.slope[used] + calibration.offset[used]
    wins: Traced = 1 / (1 + np.exp(np.minimum(exponent, _MOST_EXPONENT)))
    r = _wins(np.minimum(np.maximum(wins, LEAST_PROBABILITY), 1 - LEAST_PROBABILITY), classes)
    shares = r.sum(axis=2) if classes == 2 else _coupled(r, classes)
    return (shares / shares.sum(axis=1, keepdims=True)).take(present.cumsum() - 1, axis=1) * present


def _coupled(r: Tensor, classes: int) -> Tensor:
    """Solve Q p = 1 by Gauss-Jordan elimination. Q is positive definite, so needs no pivoting."""
    identity = np.eye(classes)
    Q = 1 - r * r.then("Transpose", perm=[0, 2, 1]) + (r * r).sum(axis=1, keepdims=True) * identity
    system = Q.then("Pad", [0, 0, 0, 0, 0, 1], 1.0)
    for i in range(classes):
        row = system.take([i], axis=1)
        multipliers = system.take([i], axis=2) - identity[:, [i]]
        system = system - multipliers * (row / row.take([i], axis=2))
    shares: Traced = np.maximum(system.take(classes, axis=2), _LEAST_SHARE)
    return shares
