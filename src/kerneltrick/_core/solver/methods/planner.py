"""How large working sets are, and how far and by which method each is solved."""

import numpy as np

from kerneltrick._core import policy
from kerneltrick._core.runtime.arrays import Array


class RoundPlanner:
    """The plan for the next round, adapted to what the last ones showed."""

    def __init__(self, is_in_spatial_order: bool) -> None:
        self._is_in_spatial_order = is_in_spatial_order
        self._window_start = self._turn = 0
        self.is_ill_conditioned = False
        """Whether SMO has been seen to crawl."""
        self._violators_overlap = False
        """Whether they are so alike that a few steps settle them all, and unsettle others.

        Free variables in the working set, or failing those any, then hold the rest in place.
        """
        self.restart(0)

    def restart(self, n_active: int) -> None:
        """Begin on a new set of active variables."""
        share = n_active // policy.VIOLATOR_DIVISOR
        self.most_new = min(policy.MOST_VIOLATORS, max(policy.FEWEST_VIOLATORS, share))
        """Violators in a working set."""
        self.most_kept = policy.MOST_KEPT
        """Free variables in a working set."""
        self.reduction = policy.REDUCTION
        """A working set is solved until its violation has fallen to this share."""
        self.n_free = self._window = 0
        self._n_active = n_active
        self._is_flat = False

    def preferred(self, previous: Array) -> Array:
        """The variables to keep first, where they are free."""
        if not self._window:
            return previous
        self._window_start = (self._window_start + self._window) % self._n_active
        return np.roll(np.arange(self._n_active), -self._window_start)

    def anchors(self) -> Array:
        """Variables to add to the next working set, spread evenly and different every time."""
        wanted = policy.ANCHORS - self.n_free
        is_needed = self._violators_overlap and not self.is_ill_conditioned and wanted > 0
        if not is_needed or self._n_active < policy.ANCHORED_VARIABLES:
            return np.empty(0, np.int64)
        self._turn += 1
        spacing = self._n_active // wanted
        return np.arange(self._turn % spacing, self._n_active, spacing)

    def see_free(self, n_free: int) -> None:
        """Note how many of the active variables are free."""
        self.n_free = n_free
        if n_free > policy.WINDOWED_FREE and self._is_in_spatial_order:
            # Only neighbours interact, so each stretch of free variables is solved in its turn.
            self.most_new, self.most_kept = policy.WINDOW_VIOLATORS, policy.WINDOW
            self.reduction = policy.REDUCTION**2
            self._window = policy.WINDOW * self._n_active // n_free

    @property
    def starts_with_newton(self) -> bool:
        return self.is_ill_conditioned and (self.n_free < policy.NEWTON_FREE or self._is_flat)

    def see_round(self, size: int, steps: int, n_free: int, stride: float) -> None:
        """Note a working set's `size`, steps, and free variables at its end.

        `stride` is the largest change of β, times K's diagonal, over the gradient's scale. A long
        one means directions of almost no curvature.
        """
        lacks_anchors = n_free < policy.ANCHORS / 2
        if steps < policy.OVERLAPPING_STEPS * size and lacks_anchors:
            self._violators_overlap = True
        crowding = max(1, policy.FLAT_STRIDE_GROWTH * n_free / policy.NEWTON_FREE)
        self._is_flat = bool(stride > policy.FLAT_STRIDE * crowding**2)
        if self._is_flat and steps > policy.ILL_CONDITIONED_STEPS * size:
            self.is_ill_conditioned = True
