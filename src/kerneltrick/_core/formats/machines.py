"""A machine as plain data. Compiled code trusts a machine, so one from a file is checked whole."""

from typing import Any

import numpy as np
from scipy import sparse

from kerneltrick._core.gram.base import Terms
from kerneltrick._core.model.machine import Machine
from kerneltrick._core.model.probability import Calibration
from kerneltrick._core.runtime.arrays import Array
from kerneltrick.kernels import Kernel


def require(condition: Any, what: str) -> None:
    if not condition:
        raise ValueError(f"it has invalid {what}")


def checked_array(record: dict[str, Any], name: str, dtype: Any, size: int | None = None) -> Array:
    array = record[name]
    require(isinstance(array, np.ndarray) and array.dtype == dtype and array.ndim == 1, name)
    require(size in (None, len(array)) and np.isfinite(array).all(), name)
    return array


def machine_record(machine: Machine) -> dict[str, Any]:
    offsets, positions, coef = machine.terms
    integers = {"support": machine.support, "class_sizes": machine.class_sizes}
    integers |= {"offsets": offsets, "positions": positions}
    return {
        "kernel": machine.kernel,
        "vectors": machine.vectors,
        **{name: array.astype(np.int64) for name, array in integers.items()},
        "coef": coef,
        "intercept": machine.intercept,
        "calibration": machine.calibration and vars(machine.calibration),
        "is_open": machine.is_open,
        "voting_order": machine.voting_order,
    }


def _check_vectors(kernel: Any, vectors: Any, count: int, width: int | None) -> None:
    if not isinstance(kernel, Kernel):
        require(kernel == "precomputed" and vectors is None, "kernel")
        return
    is_sparse = sparse.issparse(vectors)
    require(vectors.ndim == 2 and vectors.shape[0] == count, "vectors")
    require(vectors.shape[1] > 0 and width in (None, vectors.shape[1]), "vectors")
    require(vectors.dtype == (object if kernel.takes_text else float), "vectors")
    require(
        kernel.takes_text or np.isfinite(vectors.data if is_sparse else vectors).all(), "vectors"
    )
    require(not is_sparse or vectors.has_canonical_format, "vectors")
    require(width or (is_sparse and kernel.is_plain), "vectors")
    if count:
        kernel.validate(vectors)


def machine_from(record: dict[str, Any], classes: int, width: int | None) -> Machine:
    """`classes` is 1 if there are none, and `width` is the number of features, if it is fixed."""
    support = checked_array(record, "support", np.int64)
    kernel, vectors, count = record["kernel"], record["vectors"], len(support)
    require(record["is_open"] is (width is None), "n_features_in_")
    _check_vectors(kernel, vectors, count, width)
    rows = width if vectors is None and width else 2**31
    require(((support >= 0) & (support < rows)).all(), "support")
    sizes = checked_array(record, "class_sizes", np.int64, classes)
    require(sizes.min() >= 0 and sum(sizes.tolist()) == count, "class_sizes")

    intercept = checked_array(record, "intercept", float, classes * (classes - 1) // 2 or None)
    offsets = checked_array(record, "offsets", np.int64, len(intercept) + 1)
    require(len(intercept) and not offsets[0] and (offsets[1:] >= offsets[:-1]).all(), "offsets")
    positions = checked_array(record, "positions", np.int64, offsets[-1])
    terms = Terms(offsets, positions, checked_array(record, "coef", float, len(positions)))
    require(((positions >= 0) & (positions < count)).all(), "positions")
    require((np.diff(terms.owners() * count + positions) > 0).all(), "positions")

    machine = Machine(kernel, vectors, support, sizes, terms, intercept, is_open=width is None)
    if (sigmoids := record["calibration"]) is not None:
        machine.calibration = Calibration(
            checked_array(sigmoids, "slope", float, len(intercept)),
            checked_array(sigmoids, "offset", float, len(intercept)),
            checked_array(sigmoids, "present", bool, classes),
        )
        require(machine.calibration.present.sum() > 1, "calibration")
    if record["voting_order"] is not None:
        machine.voting_order = order = checked_array(record, "voting_order", np.int64, classes)
        require(classes > 1 and (np.sort(order) == np.arange(classes)).all(), "voting_order")
    return machine
