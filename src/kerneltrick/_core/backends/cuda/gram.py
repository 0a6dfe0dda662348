"""Gram matrices whose rows are on a device, and whose values are computed there in tiles."""

import functools
from abc import abstractmethod
from collections.abc import Iterator
from typing import NoReturn, Self, TypeAlias

from kerneltrick._core import policy
from kerneltrick._core.backends.cuda.active import DeviceActiveSet
from kerneltrick._core.backends.cuda.device import Device, DeviceArray
from kerneltrick._core.backends.cuda.formulas import Values, kernel_tile
from kerneltrick._core.gram.base import FLOAT32, FLOAT64, Precision
from kerneltrick._core.gram.composed import Embedding
from kerneltrick._core.gram.factory import GramBuilder, gram_of
from kerneltrick._core.gram.formula import FormulaGram
from kerneltrick._core.gram.function import AnyKernel, KernelFunction
from kerneltrick._core.gram.rounding import ErrorBound, Reals, combined_error, combined_lengths
from kerneltrick._core.gram.rows import used_columns
from kerneltrick._core.runtime.arrays import Array, Matrix, spans
from kerneltrick._core.runtime.threads import stop_if_cancelled
from kerneltrick._core.solver.methods.active import Active, RemoteActiveSet, RemoteGram
from kerneltrick.kernels import Constant, Kernel, Linear
from kerneltrick.kernels._metrics import SQUARED_DISTANCE

Placed: TypeAlias = list[DeviceArray]
"""Some rows, ready for tiles: arrays whose first axis goes by row."""


def part_of(placed: Placed, rows: slice) -> Placed:
    return [array[rows, ...] for array in placed]


class DeviceGram(RemoteGram):
    cost = policy.DEVICE_COST
    device: Device
    width: int
    """Numbers in a placed row."""

    @abstractmethod
    def place(self, rows: Array) -> Placed:
        """Some of our own rows."""

    @abstractmethod
    def place_new(self, Z: Matrix | DeviceArray) -> Placed: ...

    @abstractmethod
    def tile(self, x: Placed, z: Placed) -> DeviceArray: ...

    def steps(self, count: int, others: int = 0) -> Iterator[slice]:
        """Spans of `count` rows that make tiles with so many others, within the budget."""
        for span in spans(count, self.device.tile_values // max(others, self.width)):
            stop_if_cancelled()
            yield span

    def sums(self, x: Placed, coef: DeviceArray, z: Placed) -> DeviceArray:
        """`coef @ K[x, z]` and its magnitude, in float64."""
        xp, pieces = self.device.xp, []
        for span in self.steps(z[0].shape[0], coef.shape[0]):
            K = xp.astype(self.tile(x, part_of(z, span)), xp.float64, copy=False)
            pieces.append(xp.stack([coef @ K, xp.abs(coef) @ xp.abs(K)]))
        return xp.concat(pieces, axis=1)

    def product(self, sources: Array, coef: Array, z: Placed) -> DeviceArray:
        size = min(policy.DEVICE_TILE_SOURCES, self.device.tile_values // self.width)
        return sum(
            self.sums(self.place(sources[span]), self.device.put(coef[span]), z)
            for span in spans(len(sources), size)
        )

    def add_product(
        self, sources: Array, coef: Array, targets: Array, out: Array, threads: int
    ) -> None:
        for span in self.steps(len(targets)):
            z = self.place(targets[span])
            out[:, span] += self.device.to_host(self.product(sources, coef, z))

    def block(self, sources: Array, targets: Array, out: Array, slots: Array, threads: int) -> None:
        for rows in self.steps(len(sources)):
            x = self.place(sources[rows])
            for columns in self.steps(len(targets), rows.stop - rows.start):
                tile = self.tile(x, self.place(targets[columns]))
                out[slots[rows], columns] = self.device.to_host(tile)

    def active_set(self, active: Active) -> RemoteActiveSet:
        xp, targets = self.device.xp, active.targets
        pieces = [self.place(targets[span]) for span in self.steps(len(targets))]
        z = [xp.concat(arrays) for arrays in zip(*pieces, strict=True)]
        return DeviceActiveSet(self, active, self.device, functools.partial(self.product, z=z))


class LeafGram(FormulaGram, DeviceGram):
    """A kernel of one metric, on rows that it takes as they are. They are never copied whole."""

    def __init__(
        self,
        device: Device,
        kernel: Kernel,
        X: DeviceArray,
        dtype: Precision = FLOAT64,
        centre: DeviceArray = None,
    ) -> None:
        assert kernel.metric is not None
        self.device, self.width, self._X, self._centre = device, X.shape[1], X, centre
        self.dtype, self._power = dtype, kernel.metric.power
        if kernel.metric is SQUARED_DISTANCE:
            self._centre = mean_of(device, X)
        norms = [self.place_new(X[span, :])[1] for span in self.steps(X.shape[0])]
        super().__init__(kernel, device.to_host(device.xp.concat(norms)), is_sparse=False)
        if self._by_differences and dtype == FLOAT64:
            self._centre = None  # Moving the rows would only round them.

    def place(self, rows: Array) -> Placed:
        return self.place_new(self.device.xp.take(self._X, self.device.put(rows), axis=0))

    def place_new(self, Z: Matrix | DeviceArray) -> Placed:
        xp = self.device.xp
        Z = xp.astype(self.device.matrix(Z), xp.float64, copy=False)
        Z = Z if self._centre is None else Z - self._centre
        kind = xp.float32 if self.dtype == FLOAT32 else xp.float64
        Z = xp.astype(Z, kind, copy=False)
        norms = xp.sum(Z * Z if self._power == 2 else xp.abs(Z), axis=1, dtype=xp.float64)
        return [Z, xp.astype(norms, kind, copy=False)]

    def tile(self, x: Placed, z: Placed) -> DeviceArray:
        return kernel_tile(self.device.xp, self._kernel, self._by_differences, x, z)

    def _in_float32(self) -> Self:
        return type(self)(self.device, self._kernel, self._X, FLOAT32)

    def _depth(self) -> int:
        return self.width  # The device's matrix product may sum in any order.

    def _rounds_rows(self) -> bool:
        return super()._rounds_rows() or self._centre is not None

    def error_at(self, norms: Reals) -> ErrorBound:
        # A device's `exp` may be off by two units, and no multiplication is fused with an addition.
        relative, absolute = super().error_at(norms)
        return ErrorBound(2 * relative, 2 * absolute)


class LinearLeafGram(LeafGram):
    """Products go through the weight vector."""

    has_cheap_products = True

    def as_float32(self) -> Self:
        return self

    def sums(self, x: Placed, coef: DeviceArray, z: Placed) -> DeviceArray:
        xp = self.device.xp
        bound = xp.sqrt(z[1]) * (xp.abs(coef) @ xp.sqrt(x[1]))
        return xp.stack([z[0] @ (coef @ x[0]), bound])


def mean_of(device: Device, X: DeviceArray) -> DeviceArray:
    return device.xp.sum(X, axis=0, dtype=device.xp.float64) / X.shape[0]


class CombinedGram(DeviceGram):
    """Sums and products, and leaves with a view of their own, which is made on the host."""

    def __init__(self, device: Device, kernel: Kernel, X: Matrix | DeviceArray) -> None:
        self.device, self._kernel = device, kernel
        self.is_positive_semidefinite = kernel.is_positive_semidefinite
        leaves = kernel.leaves() or [Constant(0)]  # It gives constant tiles their shape.
        self._views = [_view(device, leaf, X) for leaf in leaves]
        self._parts = [
            LeafGram(device, leaf.core, device.matrix(X if view is None else view.X))
            for leaf, view in zip(leaves, self._views, strict=True)
        ]
        self.width = sum(part.width for part in self._parts)

    def largest_value(self) -> float:
        return abs(self._kernel.combine(part.largest_value() for part in self._parts))

    def place(self, rows: Array) -> Placed:
        return [array for part in self._parts for array in part.place(rows)]

    def place_new(self, Z: Matrix | DeviceArray) -> Placed:
        views = (view.embed(self.device.fetched(Z)) if view else Z for view in self._views)
        return [a for part, Z in zip(self._parts, views, strict=True) for a in part.place_new(Z)]

    def tile(self, x: Placed, z: Placed) -> DeviceArray:
        tiles = (
            Values(self.device.xp, part.tile(x[2 * k : 2 * k + 2], z[2 * k : 2 * k + 2]))
            for k, part in enumerate(self._parts)
        )
        values = self._kernel.combine(tiles)
        return (values if isinstance(values, Values) else 0 * next(tiles) + values).array

    def rounding_error(self, targets: Array | None = None) -> ErrorBound:
        leaves = [part.rounding_error(targets) for part in self._parts]
        return combined_error(self._kernel, leaves, self.dtype.itemsize)

    def lengths(self, rows: Array) -> Array:
        return combined_lengths(self._kernel, [p.lengths(rows) for p in self._parts], len(rows))


def _view(device: Device, leaf: Kernel, X: Matrix | DeviceArray) -> Embedding | None:
    return None if _takes_as_given(device, leaf, X) else Embedding(leaf, device.fetched(X))


def _takes_as_given(device: Device, leaf: Kernel, X: Matrix | DeviceArray) -> bool:
    """Very wide sparse rows must lose their empty columns before they are made dense."""
    return leaf.is_plain and (device.holds(X) or used_columns(X) is None)


def _refuse(kernel: AnyKernel) -> NoReturn:
    raise ValueError(
        f"The kernel {kernel!r} cannot run on a GPU, which takes only formulas of an inner "
        "product or a distance. Use device='cpu'."
    )


def check_supported(kernel: AnyKernel) -> Kernel:
    if not (isinstance(kernel, Kernel) and all(leaf.core.metric for leaf in kernel.leaves())):
        _refuse(kernel)
    return kernel


class DeviceBuilder(GramBuilder):
    """For rows that are on the device, or are to be sent there."""

    def __init__(self, device: Device, X: Matrix | DeviceArray) -> None:
        self._device, self._X = device, X

    def precomputed(self) -> NoReturn:
        _refuse("precomputed")

    def called(self, function: KernelFunction) -> NoReturn:
        _refuse(function)

    def linear(self, may_centre: bool) -> DeviceGram:
        device = self._device
        if not _takes_as_given(device, Linear(), self._X):
            return self.composed(Linear())
        X = device.matrix(self._X)
        if not may_centre:
            return LinearLeafGram(device, Linear(), X)
        centre = mean_of(device, X)
        gram = LinearLeafGram(device, Linear(), X, centre=centre)
        shifts = [gram.place_new(X[span, :])[0] @ centre for span in gram.steps(X.shape[0])]
        gram.centring_shift = device.to_host(device.xp.concat(shifts))
        return gram

    def formula(self, kernel: Kernel) -> DeviceGram:
        if not _takes_as_given(self._device, kernel, self._X):
            return self.composed(kernel)
        return LeafGram(self._device, kernel, self._device.matrix(self._X))

    def composed(self, kernel: Kernel) -> DeviceGram:
        return CombinedGram(self._device, check_supported(kernel), self._X)


def device_gram(device: Device, kernel: AnyKernel, X: Matrix | DeviceArray) -> DeviceGram:
    gram = gram_of(kernel, DeviceBuilder(device, X))
    assert isinstance(gram, DeviceGram)
    return gram
