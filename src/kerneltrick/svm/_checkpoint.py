"""A file from which a killed fit resumes. The result is as exact as without one."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Generic, TypeVar

import joblib
import numpy as np

from kerneltrick._core.data.dataset import Dataset
from kerneltrick._core.formats.container import decoded, read_parts, write_container
from kerneltrick._core.runtime.arrays import is_sparse
from kerneltrick.svm._model import Model
from kerneltrick.svm._spelling import UNKNOWN, spelled

_SHORTEST_WAIT, _LONGEST_WAIT, _WAIT_DIVISOR = 1.0, 60.0, 50
"""Seconds between saves, which grow with this fraction of the time so far."""
Saved = TypeVar("Saved")
_HASHED_ROWS = 2**14
_FREE_TO_CHANGE = {
    *("tol", "max_iter", "time_limit", "shrinking", "cache_size", "warm_start", "verbose"),
    *("n_jobs", "device", "client", "checkpoint", "decision_function_shape", "break_ties"),
    *("cv", "random_state"),
}


def _data_digest(data: Dataset, more: object) -> str:
    count, parts = len(data.row_classes), []
    for start in range(0, count, _HASHED_ROWS):
        X = data.rows[np.arange(start, min(start + _HASHED_ROWS, count))]
        if is_sparse(X):
            X = X.data, X.indices.astype(np.int64), X.indptr.astype(np.int64)
        parts.append(joblib.hash(X))
    targets = np.zeros((count, data.targets.shape[1]))
    targets[data.samples.members] = data.targets.repeat(np.diff(data.samples.offsets), axis=0)
    return str(joblib.hash([parts, data.row_classes, targets, data.samples.row_weight, more]))


def _digest_if_possible(objects: list[object]) -> str | None:
    if any(each is UNKNOWN for each in objects):
        return None
    try:
        return str(joblib.hash(objects))
    except Exception:  # Pickling runs the objects' own code.
        return None


class Checkpoint(Generic[Saved]):
    """`saved` is what an earlier fit of the same estimator on the same data left.

    A search's scores also depend on its `folds`: all else that it has of the data. They depend on
    how far each fit was taken, too.
    """

    def __init__(self, estimator: Model, data: Dataset, folds: list[object] | None = None) -> None:
        self._path = estimator.checkpoint
        self.saved: Saved | None = None
        self.is_certain = True
        """Whether every object that the parameters' code reads is known to be as it was."""
        if self._path is None:
            return
        parameters = estimator.get_params(deep=False)
        free = _FREE_TO_CHANGE - ({"tol", "random_state"} if folds else set())
        mutable: list[object] = []
        self._identity = {
            "estimator": type(estimator).__name__,
            "data": _data_digest(data, folds),
            **{
                name: spelled(parameters[name], mutable)
                for name in sorted(parameters.keys() - free)
            },
        }
        self._objects = _digest_if_possible(mutable)
        if os.path.exists(self._path):
            self.saved = self._read()
        else:
            self._write(None)  # So that a path that cannot be written fails before the work.

    def _read(self) -> Saved | None:
        advice = "Delete it, or give checkpoint another path."
        try:
            record = decoded(*read_parts(self._path))
            identity, state = dict(record["checkpoint_of"]), record["state"]
        except (ValueError, LookupError, TypeError) as error:
            raise ValueError(f"{self._path} is not a whole checkpoint. {advice}") from error
        other = sorted(name for name, own in self._identity.items() if identity.get(name) != own)
        if other:
            differences = " and ".join(other)
            raise ValueError(f"{self._path} is a checkpoint for other {differences}. {advice}")
        self.is_certain = self._objects is not None and record.get("objects") == self._objects
        return state

    def _write(self, state: Saved | None) -> None:
        record = {"checkpoint_of": self._identity, "objects": self._objects, "state": state}
        write_container(record, self._path)

    @contextmanager
    def keeping(self, state: Callable[[], Saved | None]) -> Iterator[None]:
        """Save `state()`, unless it is None: now and then, and when the block ends in any way."""
        if self._path is None:
            yield
            return
        started, has_ended = time.monotonic(), threading.Event()

        def save() -> None:
            if (current := state()) is not None:
                self._write(current)

        def keep_saving() -> None:
            wait = _SHORTEST_WAIT
            while not has_ended.wait(wait):
                with suppress(OSError):  # A full disk must not cost the fit; the last file stays.
                    save()
                wait = min(
                    _SHORTEST_WAIT + (time.monotonic() - started) / _WAIT_DIVISOR, _LONGEST_WAIT
                )

        saver = threading.Thread(target=keep_saving, daemon=True)
        saver.start()
        try:
            yield
        finally:
            has_ended.set()
            saver.join()
            with suppress(OSError):
                save()
