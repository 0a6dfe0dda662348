"""Carrying a solution over to the next fit."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kerneltrick._core.data.samples import Samples
from kerneltrick._core.runtime.arrays import Array, GrowingArray, nonzeros
from kerneltrick._core.runtime.records import Record
from kerneltrick._core.training.layouts import Layout, Part

_BOX_LIMITED_GAIN = 1.05
"""At an optimum that no box holds back, p·β equals βᵀKβ."""


def _keys(part: Part, samples: Samples, variables: Array | slice) -> Array:
    """A number for each variable that survives changes of weights: its problem, row and sign."""
    row = samples.first_rows[part.sample[variables]]
    place = (part.problems.start + part.problem[variables]) * len(samples.row_weight) + row
    return 2 * place + (part.sign[variables] < 0)


@dataclass(frozen=True)
class WarmStart:
    """The non-zero β of a fit, problem by problem."""

    keys: Array
    beta: Array
    rows: int
    C: float
    is_box_limited: Array
    """For each problem: whether its box, more than its curvature, was what held β back."""

    @classmethod
    def of(
        cls, beta: Array, is_box_limited: Array, part: Part, samples: Samples, C: float
    ) -> "WarmStart":
        used = nonzeros(beta)
        return cls(
            _keys(part, samples, used), beta[used], len(samples.row_weight), C, is_box_limited
        )

    @classmethod
    def empty(cls, problems: int, rows: int, C: float) -> "WarmStart":
        return cls(np.empty(0, np.int64), np.empty(0), rows, C, np.zeros(problems, bool))

    @classmethod
    def from_record(cls, record: Record) -> "WarmStart":
        return cls(record["keys"], record["beta"], record["rows"], record["C"], record["was_held"])

    def record(self) -> Record:
        """As checkpoints and pickles hold it."""
        return {
            "keys": self.keys,
            "beta": self.beta,
            "rows": self.rows,
            "C": self.C,
            "was_held": self.is_box_limited,
        }

    def suits(self, problems: int, rows: int) -> bool:
        return (len(self.is_box_limited), self.rows) == (problems, rows)

    def among(self, problems: slice) -> "WarmStart":
        # The keys are not sorted, but those of one problem all come before those of the next.
        edges = (self.keys.searchsorted(2 * self.rows * k) for k in (problems.start, problems.stop))
        own = slice(*edges)
        return WarmStart(
            self.keys[own], self.beta[own], self.rows, self.C, self.is_box_limited[problems]
        )

    def followed_by(self, *others: "WarmStart") -> "WarmStart":
        parts = self, *others
        keys = np.concatenate([part.keys for part in parts])
        beta = np.concatenate([part.beta for part in parts])
        is_box_limited = np.concatenate([part.is_box_limited for part in parts])
        return WarmStart(keys, beta, self.rows, self.C, is_box_limited)

    def beta_for(self, part: Part, samples: Samples, C: float) -> Array:
        """β for a part of a new fit, not yet feasible. If the box limited it, it grows with C."""
        own, beta = self.among(part.problems), np.zeros(len(part.sample))
        keys = _keys(part, samples, slice(None))
        _, new, old = np.intersect1d(keys, own.keys, assume_unique=True, return_indices=True)
        beta[new] = own.beta[old]
        ratio = C / self.C
        return beta * np.where(own.is_box_limited & (0 < ratio < math.inf), ratio, 1)[part.problem]


class _Underway(NamedTuple):
    """What another thread needs to see of the part that is being solved."""

    earlier: WarmStart
    part: Part
    watched: list[tuple[Array | slice, Array]]
    """The arrays in which its β changes, with their places. Later ones are newer."""


class Recorder:
    """Gathers one fit's solution part by part. Another thread may take a `snapshot` at any time."""

    _current: _Underway | None = None

    def begin(self, layout: Layout, samples: Samples, C: float, start: WarmStart | None) -> None:
        self._samples, self._C = samples, C
        self._problems, rows = len(layout.functions), len(samples.row_weight)
        self._start = start if start and start.suits(self._problems, rows) else None
        variables = int(layout.sizes.sum())
        self._keys, self._beta = GrowingArray(variables), GrowingArray(variables)
        self._is_box_limited = GrowingArray(self._problems)
        self.finished = WarmStart.empty(0, rows, C)
        """The solution of the parts that have ended."""

    def begin_part(self, part: Part) -> Array | None:
        """Return the β to start it from, if there is an earlier solution."""
        self._current = _Underway(self.finished, part, [])
        return self._start.beta_for(part, self._samples, self._C) if self._start else None

    def watch(self, places: Array | slice, beta: Array) -> None:
        """As `Settings.watch`."""
        assert self._current is not None
        self._current.watched.append((places, beta))

    def end_part(self, beta: Array, outcomes: Array) -> None:
        assert self._current is not None
        is_box_limited = outcomes["gain"] > _BOX_LIMITED_GAIN * outcomes["curvature"]
        new = WarmStart.of(beta, is_box_limited, self._current.part, self._samples, self._C)
        self._keys.append(new.keys)
        self._beta.append(new.beta)
        self._is_box_limited.append(is_box_limited)
        self.finished = WarmStart(
            self._keys.written, self._beta.written, new.rows, new.C, self._is_box_limited.written
        )

    def snapshot_record(self) -> Record | None:
        snapshot = self.snapshot()
        return None if snapshot is None else snapshot.record()

    def snapshot(self) -> WarmStart | None:
        """β as it is now, which need not be feasible; or None if solving has not begun."""
        current = self._current
        if current is None or not current.watched:
            return None
        if len(self.finished.is_box_limited) == self._problems:
            return self.finished
        earlier, part, watched = current
        beta = np.zeros(len(part.sample))
        for places, values in watched:
            beta[places] = np.nan_to_num(values, posinf=0, neginf=0)
        now = WarmStart.of(beta, np.zeros(part.size, bool), part, self._samples, self._C)
        start = self._start or WarmStart.empty(self._problems, now.rows, now.C)
        return earlier.followed_by(now, start.among(slice(part.problems.stop, self._problems)))
