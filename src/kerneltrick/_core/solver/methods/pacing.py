"""How large working sets are, and how far and by which method each is solved."""

import numpy as np

from kerneltrick._core.runtime.arrays import Array

_FRESH, _KEPT, _WINDOW = 1024, 2048, 768
_REDUCTION = 0.2
_ANCHORS, _CROWD = 768, 8000
"""Variables that anchor a working set of overlapping violators, if so many are active."""
_NEWTON_FREE = 600
"""With more free variables than this, Newton's method beats SMO only on the flattest problems."""
_STIFF_STEPS, _STIFF_LENGTH = 4, 400
"""Newton's method takes over after so many steps per variable, if they add up to such a length."""


def is_solved_whole(count: int, cost: float) -> bool:
    """Whether one block of all these variables is cheaper than several rounds."""
    return count**2 * (cost + 1) < 5e6


class Pacing:
    """The plan for the next round, adapted to what the last ones showed."""

    def __init__(self, is_in_spatial_order: bool) -> None:
        self._is_in_spatial_order = is_in_spatial_order
        self._window_start = self._turn = 0
        self.is_stiff = False
        """Whether SMO has been seen to crawl."""
        self._overlap = False
        """Whether violators are so alike that a few steps settle them all, and unsettle others.

        Free variables in the working set, or failing those any, then hold the rest in place.
        """
        self.restart(0)

    def restart(self, count: int) -> None:
        """Begin on a set of `count` active variables."""
        self.fresh, self.kept = min(_FRESH, max(64, count // 4)), _KEPT
        """The most violators, and the most free variables, in a working set."""
        self.reduction = _REDUCTION
        """A working set is solved until its violation has fallen to this share."""
        self.free = self._window = 0
        self._count, self._interacts, self._is_flat = count, False, False

    def preferred(self, previous: Array) -> Array:
        """The variables to keep first, where they are free."""
        if not self._window:
            return previous
        self._window_start = (self._window_start + self._window) % self._count
        return np.roll(np.arange(self._count), -self._window_start)

    def bystanders(self) -> Array:
        """Variables to add to the next working set, spread evenly and different every time."""
        wanted = _ANCHORS - self.free if self._overlap and not self.is_stiff else 0
        if wanted <= 0 or self._count < _CROWD:
            return np.empty(0, np.int64)
        self._turn += 1
        return np.arange(self._turn % (self._count // wanted), self._count, self._count // wanted)

    def see_free(self, free: int) -> None:
        self.free = free
        if free > _KEPT and self._is_in_spatial_order:
            # Only neighbours interact, so each stretch of free variables is solved in its turn.
            self.fresh, self.kept, self.reduction = _WINDOW // 3, _WINDOW, _REDUCTION**2
            self._window = _WINDOW * self._count // free
        elif free > 1.5 * _KEPT:
            self.kept = _FRESH if self._interacts or self._overlap else 0
        elif self.is_stiff:  # Each Newton step passes over the whole working set.
            self.fresh = min(self.fresh, max(256, free))

    @property
    def starts_with_newton(self) -> bool:
        return self.is_stiff and (self.free < _NEWTON_FREE or self._is_flat)

    def see_round(self, size: int, steps: int, free: int, length: float) -> None:
        """Note a working set's `size`, steps, and free variables at its end.

        `length` is the largest change of β, times K's diagonal, over the gradient's scale. A long
        one means directions of almost no curvature.
        """
        self._interacts = steps > 0.7 * size
        self._overlap |= steps < 0.2 * size and (not self.kept or free < _ANCHORS / 2)
        self._is_flat = bool(length > _STIFF_LENGTH * max(1, 2.4 * free / _NEWTON_FREE) ** 2)
        self.is_stiff |= self._is_flat and steps > _STIFF_STEPS * size
