"""The active variables' gradients and the search for violators, on the device."""

import math
from collections.abc import Callable

import numpy as np

from kerneltrick._core.backends.cuda.device import Device, DeviceArray
from kerneltrick._core.gram.base import Gram
from kerneltrick._core.runtime.arrays import Array
from kerneltrick._core.solver.methods.active import Active, GradientReport, RemoteActiveSet

_SIGNS = np.array([[1.0], [-1.0]])
"""The best variable to rise has the largest g, and the best to fall has the largest -g."""


class DeviceActiveSet(RemoteActiveSet):
    """`product(sources, coef)` gives sums and magnitudes at all the targets."""

    def __init__(
        self, gram: Gram, active: Active, device: Device, product: Callable[..., DeviceArray]
    ) -> None:
        super().__init__(gram, active, 1)
        self._device, self._product = device, product
        self._sums, self._signs = device.put(active.sums.copy()), device.put(_SIGNS)
        self._buckets = 0

    def _deal(self, buckets: int, groups: int) -> None:
        """Add variables that can never move, until every bucket has equally many."""
        variables, point, put = self.active.variables, self.active.point, self._device.put
        filler = 0, -len(point) % buckets
        self._point, self._linear = (
            put(np.pad(point, filler)),
            put(np.pad(variables.linear, filler)),
        )
        self._buckets, self._bucket_numbers = buckets, put(np.arange(buckets))
        self._can_move = np.zeros((groups, 2, self._point.shape[0]), bool)
        """By group, direction and variable."""
        self._is_free = np.zeros(len(point), bool)
        self._note_directions(np.arange(len(point)))

    def _note_directions(self, changed: Array) -> None:
        _, _, lower, upper, group, beta = self.active.variables.at(changed)
        self._can_move[group, 0, changed] = can_rise = beta < upper
        self._can_move[group, 1, changed] = can_fall = beta > lower
        self._is_free[changed] = can_rise & can_fall

    def _move(self, chosen: Array, change: Array) -> None:
        if change.any():
            self._sums += self._product(*self.active.moves(chosen, change))
            self._note_directions(chosen)

    def _report(
        self, chosen: Array, change: Array, buckets: int, biases: Array, asked: Array
    ) -> GradientReport:
        if buckets != self._buckets:
            self._deal(buckets, len(biases))
        self._move(chosen, change)
        # Nothing waits for the device until the first copy back, so all this overlaps the product.
        xp, put, to_host = self._device.xp, self._device.put, self._device.to_host
        values = xp.take(self._sums[0, :], self._point)
        keys = xp.where(put(self._can_move), self._signs * (self._linear - values), -math.inf)
        is_moving = xp.any(keys >= put(biases[:, None, None] * _SIGNS), axis=(0, 1))
        by_bucket = xp.reshape(keys, (len(biases), 2, -1, buckets))
        winners = xp.argmax(by_bucket, axis=2) * buckets + self._bucket_numbers
        free = np.flatnonzero(self._is_free)
        wanted = xp.concat([self._device.flat(winners), put(np.concatenate([free, asked]))])
        magnitudes = xp.take(self._sums[1, :], put(self.active.point[chosen]))
        values, n_moving = xp.take(values, wanted), xp.count_nonzero(is_moving)

        candidates = to_host(winners)
        candidates[~np.take_along_axis(self._can_move, candidates, axis=2)] = -1
        magnitude = float(to_host(magnitudes).max(initial=0))
        return GradientReport(candidates, free, to_host(values), int(n_moving), magnitude)

    def _collect(self, chosen: Array, change: Array) -> Array:
        self._move(chosen, change)
        return self._device.to_host(self._sums)
