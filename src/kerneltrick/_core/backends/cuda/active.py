"""The active variables' gradients and the search for violators, on the device."""

import math
from collections.abc import Callable

import numpy as np

from kerneltrick._core.backends.cuda.device import Device, DeviceArray
from kerneltrick._core.gram.base import Gram
from kerneltrick._core.runtime.arrays import Array
from kerneltrick._core.solver.methods.active import Active, GradientReport, RemoteActiveSet
from kerneltrick._core.solver.problem import Variables


def _directions(variables: Variables) -> Array:
    """Whether each variable can rise, and whether it can fall."""
    return np.array([variables.beta < variables.upper, variables.beta > variables.lower])


class DeviceActiveSet(RemoteActiveSet):
    """`product(sources, coef)` gives sums and magnitudes at all the targets."""

    def __init__(
        self, gram: Gram, active: Active, device: Device, product: Callable[..., DeviceArray]
    ) -> None:
        super().__init__(gram, active, 1)
        self._device, self._product, variables = device, product, active.variables
        self._sums, self._point = device.put(active.sums.copy()), device.put(active.point)
        self._linear, self._group = device.put(variables.linear), device.put(variables.group)
        self._can_move = device.put(_directions(variables))
        self._index = device.xp.arange(len(active.point), device=device.handle)

    def _move(self, chosen: Array, change: Array) -> None:
        if not len(moved := np.sort(chosen[change != 0])):
            return
        xp, put = self._device.xp, self._device.put
        self._sums += self._product(*self.active.moves(chosen, change))
        # The array API cannot assign by index, so every variable looks itself up.
        at = xp.searchsorted(put(moved[:-1]), self._index)
        new = xp.take(put(_directions(self.active.variables.at(moved))), at, axis=1)
        self._can_move = xp.where(xp.take(put(moved), at) == self._index, new, self._can_move)

    def _candidates(self, keys: DeviceArray, buckets: int) -> DeviceArray:
        """The variable with the largest key in each bucket, for each row of keys."""
        xp, handle = self._device.xp, self._device.handle
        filler = xp.full((2, -keys.shape[1] % buckets), -math.inf, device=handle)
        keys = xp.reshape(xp.concat([keys, filler], axis=1), (2, -1, buckets))
        winners = xp.argmax(keys, axis=1) * buckets + xp.arange(buckets, device=handle)
        return xp.where(xp.max(keys, axis=1) > -math.inf, winners, -1)

    def _report(
        self, chosen: Array, change: Array, buckets: int, biases: Array, asked: Array
    ) -> GradientReport:
        self._move(chosen, change)
        xp, put, to_host = self._device.xp, self._device.put, self._device.to_host
        values = xp.take(self._sums[0, :], self._point)
        g = self._linear - values
        keys = xp.where(self._can_move, xp.stack([g, -g]), -math.inf)
        candidates, n_moving = [], 0
        for c, bias in enumerate(biases):
            own = xp.where(self._group == c, keys, -math.inf)
            candidates.append(xp.reshape(self._candidates(own, buckets), (-1,)))
            would_move = own >= put(np.array([[bias], [-bias]]))
            n_moving += int(xp.count_nonzero(xp.any(would_move, axis=0)))
        known = xp.concat([*candidates, xp.nonzero(xp.all(self._can_move, axis=0))[0]])
        magnitude = 0.0
        if len(chosen):
            magnitude = float(xp.max(xp.take(self._sums[1, :], put(self.active.point[chosen]))))
        first, free = np.split(to_host(known), [2 * buckets * len(biases)])
        values = to_host(xp.take(values, xp.concat([xp.maximum(known, 0), put(asked)])))
        return GradientReport(first.reshape(-1, 2, buckets), free, values, n_moving, magnitude)

    def _collect(self, chosen: Array, change: Array) -> Array:
        self._move(chosen, change)
        return self._device.to_host(self._sums)
