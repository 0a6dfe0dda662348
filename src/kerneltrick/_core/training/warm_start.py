"""Carrying a solution over to the next fit."""

import math
from dataclasses import dataclass

import numpy as np

from kerneltrick._core.data.samples import Samples
from kerneltrick._core.runtime.arrays import Array, Tape, nonzeros
from kerneltrick._core.training.layouts import Part


def _keys(part: Part, samples: Samples, variables: Array | slice) -> Array:
    """A number for each variable that survives changes of weights: its problem, row and sign."""
    row = samples.first_rows[part.sample[variables]]
    place = (part.problems.start + part.problem[variables]) * len(samples.row_weight) + row
    return 2 * place + (part.sign[variables] < 0)


@dataclass(frozen=True)
class Memory:
    """The non-zero β of a fit, problem by problem."""

    keys: Array
    beta: Array
    rows: int
    C: float
    was_held: Array
    """For each problem: whether its box, more than its curvature, was what held β back."""

    @classmethod
    def of(cls, beta: Array, was_held: Array, part: Part, samples: Samples, C: float) -> "Memory":
        used = nonzeros(beta)
        return cls(_keys(part, samples, used), beta[used], len(samples.row_weight), C, was_held)

    @classmethod
    def empty(cls, problems: int, rows: int, C: float) -> "Memory":
        return cls(np.empty(0, np.int64), np.empty(0), rows, C, np.zeros(problems, bool))

    def suits(self, problems: int, rows: int) -> bool:
        return (len(self.was_held), self.rows) == (problems, rows)

    def among(self, problems: slice) -> "Memory":
        # The keys are not sorted, but those of one problem all come before those of the next.
        edges = (self.keys.searchsorted(2 * self.rows * k) for k in (problems.start, problems.stop))
        own = slice(*edges)
        return Memory(self.keys[own], self.beta[own], self.rows, self.C, self.was_held[problems])

    def followed_by(self, *others: "Memory") -> "Memory":
        keys, beta, was_held = (
            np.concatenate([getattr(each, name) for each in (self, *others)])
            for name in ("keys", "beta", "was_held")
        )
        return Memory(keys, beta, self.rows, self.C, was_held)

    def start(self, part: Part, samples: Samples, C: float) -> Array:
        """β for a part of a new fit, not yet feasible. Where held, it grows with C."""
        own, beta = self.among(part.problems), np.zeros(len(part.sample))
        keys = _keys(part, samples, slice(None))
        _, new, old = np.intersect1d(keys, own.keys, assume_unique=True, return_indices=True)
        beta[new] = own.beta[old]
        ratio = C / self.C
        return beta * np.where(own.was_held & (0 < ratio < math.inf), ratio, 1)[part.problem]


class MemoryTape:
    """The memories of one part after another, as one."""

    def __init__(self, variables: int, problems: int, rows: int, C: float) -> None:
        self._keys, self._beta, self._was_held = Tape(variables), Tape(variables), Tape(problems)
        self.whole = Memory.empty(0, rows, C)

    def append(self, part: Memory) -> None:
        self._keys.append(part.keys)
        self._beta.append(part.beta)
        self._was_held.append(part.was_held)
        self.whole = Memory(
            self._keys.written, self._beta.written, part.rows, part.C, self._was_held.written
        )
