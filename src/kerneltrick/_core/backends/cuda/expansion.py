"""A fitted model's sums of kernel values, on a device and in float64."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from kerneltrick._core import policy
from kerneltrick._core.backends.cuda import cupy_device
from kerneltrick._core.backends.cuda.device import Device, DeviceArray
from kerneltrick._core.backends.cuda.gram import Placed, check_supported, device_gram
from kerneltrick._core.gram.base import Terms
from kerneltrick._core.gram.function import AnyKernel
from kerneltrick._core.model.expansions.base import Expansion, rows_at
from kerneltrick._core.model.expansions.linear import primal_weights
from kerneltrick._core.runtime.arrays import Array, Data, Matrix, spans
from kerneltrick.kernels import Kernel, Linear


class DeviceExpansion(Expansion):
    is_thread_safe = False
    cycles_per_row = 1.0

    def __init__(self, device: Device, kernel: Kernel, vectors: Matrix, terms: Terms) -> None:
        self._device, self._count = device, terms.sums
        self._tiles: list[tuple[Placed, Array, DeviceArray]] = []
        self.block_rows = policy.PREDICTED_ENTRIES
        if not vectors.shape[0]:
            return
        coef = terms.matrix(vectors.shape[0]).tocsc()
        if isinstance(kernel, Linear):
            vectors = primal_weights(vectors, terms)
            coef = sparse.eye_array(terms.sums, format="csc")
        gram = self._gram = device_gram(device, kernel, vectors)
        for span in spans(vectors.shape[0], gram.height):
            # Vectors come class by class, so a tile has terms in few of the sums.
            used = np.unique(coef[:, span].indices)
            x = gram.place(np.arange(span.start, span.stop))
            self._tiles.append((x, used, gram.weights(coef[:, span].tocsr()[used].toarray(), x)))
        self.block_rows = max(1, gram.length * gram.height // max(gram.height, terms.sums))

    def sums(self, Z: Data, rows: slice | Array) -> Array:
        Z = Z[rows, :] if self._device.holds(Z) else rows_at(Z, rows)
        out = np.zeros((self._count, Z.shape[0]))
        z = self._gram.place_new(Z) if self._tiles else []
        for x, used, weights in self._tiles:
            if len(used) == 1:  # Then the values need never be written.
                sums = self._gram.sums(x, weights[0, :], z)[:1, :]
            else:
                sums = weights @ self._gram.tile(x, z)
            out[used] += self._device.to_host(sums)[:, : Z.shape[0]]
        return out


@dataclass(frozen=True)
class DeviceExpander:
    megabytes: float | None

    def __call__(
        self, kernel: AnyKernel, vectors: Data, support: Array, terms: Terms, threads: int
    ) -> Expansion:
        device = cupy_device.open_device(self.megabytes)
        return DeviceExpansion(device, check_supported(kernel), vectors, terms)
