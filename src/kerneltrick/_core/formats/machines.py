"""A machine as plain data. Compiled code trusts a machine, so one from a file is checked whole."""

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from kerneltrick._core.gram.base import Terms
from kerneltrick._core.model.machine import Machine
from kerneltrick._core.model.probability import Calibration
from kerneltrick._core.runtime.arrays import Array, Data
from kerneltrick._core.runtime.records import Record
from kerneltrick.kernels import Kernel


def require(condition: object, what: str) -> None:
    if not condition:
        raise ValueError(f"it has invalid {what}")


def checked_array(record: Record, name: str, dtype: DTypeLike, size: int | None = None) -> Array:
    array = record[name]
    require(isinstance(array, np.ndarray) and array.dtype == dtype and array.ndim == 1, name)
    require(size in (None, len(array)) and np.isfinite(array).all(), name)
    return array


def machine_record(machine: Machine) -> Record:
    return {
        "kernel": machine.kernel,
        "vectors": machine.vectors,
        "support": np.asarray(machine.support, np.int64),
        "class_sizes": np.asarray(machine.class_sizes, np.int64),
        "offsets": np.asarray(machine.terms.offsets, np.int64),
        "positions": np.asarray(machine.terms.positions, np.int64),
        "coef": machine.terms.coef,
        "intercept": machine.intercept,
        "calibration": None if machine.calibration is None else dict(vars(machine.calibration)),
        "is_open": machine.is_open,
        "voting_order": machine.voting_order,
    }


def machine_from(record: Record) -> Machine:
    """From a record that is trusted, or has passed `check_machine_record`."""
    calibration = record["calibration"]
    return Machine(
        kernel=record["kernel"],
        vectors=record["vectors"],
        support=record["support"],
        class_sizes=record["class_sizes"],
        terms=Terms(record["offsets"], record["positions"], record["coef"]),
        intercept=record["intercept"],
        calibration=None if calibration is None else Calibration(**calibration),
        is_open=record["is_open"],
        voting_order=record["voting_order"],
    )


def _check_vectors(kernel: object, vectors: Data, count: int, width: int | None) -> None:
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


def check_machine_record(record: Record, classes: int, width: int | None) -> None:
    """`classes` is 1 if there are none, and `width` is the number of features, if it is fixed."""
    support = checked_array(record, "support", np.int64)
    kernel, vectors, count = record["kernel"], record["vectors"], len(support)
    require(record["is_open"] is (width is None), "n_features_in_")
    _check_vectors(kernel, vectors, count, width)
    rows = width if vectors is None and width else 2**31
    require(((support >= 0) & (support < rows)).all(), "support")
    sizes = checked_array(record, "class_sizes", np.int64, classes)
    require(sizes.min() >= 0 and sum(sizes.tolist()) == count, "class_sizes")

    pairs = classes * (classes - 1) // 2 if classes > 1 else None
    intercept = checked_array(record, "intercept", float, pairs)
    offsets = checked_array(record, "offsets", np.int64, len(intercept) + 1)
    require(len(intercept) and not offsets[0] and (offsets[1:] >= offsets[:-1]).all(), "offsets")
    positions = checked_array(record, "positions", np.int64, offsets[-1])
    terms = Terms(offsets, positions, checked_array(record, "coef", float, len(positions)))
    require(((positions >= 0) & (positions < count)).all(), "positions")
    require((np.diff(terms.owners() * count + positions) > 0).all(), "positions")

    if (calibration := record["calibration"]) is not None:
        checked_array(calibration, "slope", float, len(intercept))
        checked_array(calibration, "offset", float, len(intercept))
        require(checked_array(calibration, "present", bool, classes).sum() > 1, "calibration")
    if record["voting_order"] is not None:
        order = checked_array(record, "voting_order", np.int64, classes)
        require(classes > 1 and (np.sort(order) == np.arange(classes)).all(), "voting_order")
