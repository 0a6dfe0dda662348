"""A bounded cache of kernel rows, for kernels that cost more to compute than to read."""

import numpy as np

from kerneltrick._core import policy
from kerneltrick._core.gram.base import Gram, padded
from kerneltrick._core.gram.rounding import CHUNK, ErrorBound
from kerneltrick._core.gram.stored import add_rows, gather
from kerneltrick._core.runtime.arrays import Array, aligned
from kerneltrick._core.runtime.jit import jit
from kerneltrick._core.runtime.threads import for_ranges


class CachedGram(Gram):
    """Remembers K[source, rows] for the sources of products.

    Values are those of the matrix that it wraps, bit for bit, and sums take them in one order, so a
    fit does not depend on the size of its cache. Use it from one thread at a time.

    Attributes
    ----------
    store
        The cached rows, padded. The first `filled` are in use.
    slot_of
        For each position in `rows`, its row of `store`, or -1.
    """

    is_thread_safe = False

    def __init__(self, inner: Gram, rows: Array, budget: int) -> None:
        self.dtype, self.cost, self.integers = inner.dtype, inner.cost, inner.integers
        self.is_positive_semidefinite = inner.is_positive_semidefinite
        self._inner, self._rows = inner, rows
        width = padded(len(rows))
        capacity = min(len(rows), budget // (width * self.dtype.itemsize))
        self.store = aligned((capacity, width), self.dtype)  # Pages are taken as they fill.
        self._column = np.empty(rows.max() + 1, np.int64)
        self._column[rows] = np.arange(len(rows))
        self.slot_of = np.full(len(rows), -1)
        self._owner = np.full(capacity, -1)
        self._last_use = np.zeros(capacity, np.int64)
        self.filled = self._clock = 0

    def _vacate(self, count: int) -> Array:
        """Up to `count` slots: empty ones, and then the least recently used."""
        capacity = len(self.store)
        empty = np.arange(self.filled, min(capacity, self.filled + count))
        stale = empty[:0]
        if len(empty) < count:
            stale = np.flatnonzero(self._last_use[: self.filled] < self._clock)
            stale = stale[np.argsort(self._last_use[stale])[: count - len(empty)]]
            self.slot_of[self._owner[stale]] = -1
        self.filled += len(empty)
        return np.concatenate([empty, stale])

    def has_room_for(self, count: int) -> bool:
        return self.filled + count <= len(self.store)

    def append(self, columns: Array, threads: int) -> None:
        """Store the rows at some distinct, new positions in `rows`. There must be room for them."""
        slots = np.arange(self.filled, self.filled + len(columns))
        self.filled += len(columns)
        self._compute(columns, slots, threads)

    def _compute(self, columns: Array, slots: Array, threads: int) -> None:
        known = np.flatnonzero(self.slot_of >= 0)
        saving = len(known) * (self.cost - policy.TRANSPOSING_COST)
        if self.cost <= policy.SYMMETRY_COST or saving <= policy.ASSEMBLING_COST * len(self._rows):
            self._inner.block(self._rows[columns], self._rows, self.store, slots, threads)
        else:  # By symmetry, the stored rows hold some of the new ones' values.
            unknown = np.flatnonzero(self.slot_of < 0)
            fresh = np.empty((len(columns), len(unknown)), self.dtype)
            self._inner.block(
                self._rows[columns], self._rows[unknown], fresh, np.arange(len(slots)), threads
            )
            known_slots = self.slot_of[known]

            def assemble(start: int, stop: int) -> None:
                new = slice(start, stop)
                _assemble(
                    self.store, slots[new], columns[new], known, known_slots, unknown, fresh[new]
                )

            cycles = policy.ASSEMBLING_COST * len(slots) * len(self._rows)
            for_ranges(assemble, len(slots), cycles, threads)
        self.store[slots, len(self._rows) :] = 0
        self.slot_of[columns], self._owner[slots] = slots, columns

    def _fetch(self, sources: Array, threads: int) -> Array:
        """The slot of each source, or -1 where there is no room for it."""
        wanted = self._column[sources]
        slots = self.slot_of[wanted]
        self._clock += 1
        self._last_use[slots[slots >= 0]] = self._clock
        missing = np.unique(wanted[slots < 0])
        vacant = self._vacate(len(missing))
        if len(vacant):
            self._compute(missing[: len(vacant)], vacant, threads)
            self._last_use[vacant] = self._clock
        return self.slot_of[wanted]

    def add_product(
        self, sources: Array, coef: Array, targets: Array, out: Array, threads: int
    ) -> None:
        slots, columns = self._fetch(sources, threads), self._column[targets]
        coef = coef.astype(self.dtype)
        total = np.zeros_like(out)
        step = len(sources) + 1
        if slots.min(initial=0) < 0:
            step = CHUNK * (1 + policy.UNCACHED_VALUES // (CHUNK * len(targets) + 1))
        for start in range(0, len(sources), step):
            part = slice(start, start + step)
            missing = np.flatnonzero(slots[part] < 0)
            extra = np.empty((len(missing), len(targets)), self.dtype)
            if len(missing):
                places = np.arange(len(missing))
                self._inner.block(sources[part][missing], targets, extra, places, threads)
                slots[part][missing] = ~places
            add_rows(self.store, extra, slots[part], coef[part], columns, total, threads)
        out += total

    def block(self, sources: Array, targets: Array, out: Array, slots: Array, threads: int) -> None:
        self._inner.block(sources, targets, out, slots, threads)

    def square(self, rows: Array, out: Array, threads: int) -> None:
        columns = self._column[rows]
        slots = self.slot_of[columns]
        known, unknown = np.flatnonzero(slots >= 0), np.flatnonzero(slots < 0)
        if len(known) < policy.CACHED_BLOCK_SHARE * len(rows):
            self._inner.square(rows, out, threads)
            return
        out[:, len(rows) :] = 0
        gather(self.store, slots[known], columns, out, known, threads)
        if len(unknown):
            corner = np.empty((len(unknown), len(unknown)), self.dtype)
            self._inner.square(rows[unknown], corner, threads)
            _complete(out, known, unknown, corner)

    def rounding_error(self, targets: Array | None = None) -> ErrorBound:
        return self._inner.rounding_error(targets)

    def largest_value(self) -> float:
        return self._inner.largest_value()

    def lengths(self, rows: Array) -> Array:
        return self._inner.lengths(rows)


class BlockGram(Gram):
    """A Gram matrix whose products go through its blocks, which are therefore worth caching."""

    def add_product(
        self, sources: Array, coef: Array, targets: Array, out: Array, threads: int
    ) -> None:
        without_room = CachedGram(self, np.union1d(sources, targets), 0)
        without_room.add_product(sources, coef, targets, out, threads)

    def caching(self, rows: Array, budget: int) -> Gram:
        return CachedGram(self, rows, budget)


@jit
def _assemble(
    store: Array,
    slots: Array,
    columns: Array,
    known: Array,
    known_slots: Array,
    unknown: Array,
    fresh: Array,
) -> None:
    for first in range(0, len(known), policy.TRANSPOSED_ROWS):
        for i in range(len(slots)):
            row, column = store[slots[i]], np.uint64(columns[i])
            for k in range(first, min(first + policy.TRANSPOSED_ROWS, len(known))):
                row[np.uint64(known[k])] = store[np.uint64(known_slots[k]), column]
    for i in range(len(slots)):
        row, values = store[slots[i]], fresh[i]
        for k in range(len(unknown)):
            row[np.uint64(unknown[k])] = values[k]


@jit
def _complete(square: Array, known: Array, unknown: Array, corner: Array) -> None:
    """Fill the unknown rows of a symmetric matrix, from its known rows and their own corner."""
    for first in range(0, len(known), policy.MIRRORED_ROWS):
        for i in unknown:
            for j in known[first : first + policy.MIRRORED_ROWS]:
                square[np.uint64(i), np.uint64(j)] = square[np.uint64(j), np.uint64(i)]
    for a in range(len(unknown)):
        for b in range(len(unknown)):
            square[np.uint64(unknown[a]), np.uint64(unknown[b])] = corner[a, b]
