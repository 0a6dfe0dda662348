"""Gram matrices whose rows are on a device, and whose values are computed there in tiles."""

import functools
import math
import operator
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import NoReturn, Self, TypeAlias

import numpy as np

from kerneltrick._core import policy
from kerneltrick._core.backends.cuda.active import DeviceActiveSet
from kerneltrick._core.backends.cuda.device import Device, DeviceArray
from kerneltrick._core.backends.cuda.panels import PANEL_MULTIPLE, Panel, Tiles, pack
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

Placed: TypeAlias = list[Panel]
"""Some rows, ready for tiles: a panel for each of the kernel's leaves."""

_LEAF_COPIES, _COMBINED_COPIES = 2, 8
"""Arrays of a tile's size that are alive at once: inner products and values, or several leaves'."""


class DeviceGram(RemoteGram):
    """A tile has at most `height` sources and `length` targets, so that it keeps to the budget."""

    cost = policy.DEVICE_COST
    is_on_device = True

    def _size_tiles(self, device: Device, width: int, copies: int) -> None:
        """For rows of `width` numbers, and so many arrays of a tile's size at a time."""
        self.device, self.width, values = device, width, device.values_in_budget(copies)
        height = min(policy.DEVICE_TILE_SOURCES, math.isqrt(values), values // width)
        self.height = _whole_panels(height)
        self.length = _whole_panels(values // max(self.height, width))

    @abstractmethod
    def place(self, rows: Array) -> Placed:
        """Some of our own rows."""

    @abstractmethod
    def place_new(self, Z: Matrix | DeviceArray) -> Placed: ...

    @abstractmethod
    def tile(self, x: Placed, z: Placed) -> DeviceArray:
        """K[x, z], with the panels' repeats."""

    def weights(self, coef: Array, x: Placed) -> DeviceArray:
        """Coefficients, by source along their last axis, with zeros for the panels' repeats."""
        padded = np.zeros((*coef.shape[:-1], x[0].stride), self.dtype)
        padded[..., : x[0].n_rows] = coef
        return self.device.put(padded)

    def sums(self, x: Placed, weights: DeviceArray, z: Placed) -> DeviceArray:
        """`weights @ K[x, z]` and its magnitude, in float64, with z's repeats."""
        xp, K = self.device.xp, self.tile(x, z)
        return xp.stack([weights @ K, xp.abs(weights) @ xp.abs(K)])

    def pieces(self, targets: Array) -> Iterator[Placed]:
        return (self.place(targets[span]) for span in spans(len(targets), self.length))

    def product(self, sources: Array, coef: Array, pieces: Iterable[Placed]) -> DeviceArray:
        """Sums and magnitudes at the targets of all the `pieces`."""
        lots = []
        for span in spans(len(sources), self.height):
            x = self.place(sources[span])
            lots.append((x, self.weights(coef[span], x)))
        totals = []
        for z in pieces:
            stop_if_cancelled()
            total = functools.reduce(operator.iadd, (self.sums(*lot, z) for lot in lots))
            totals.append(total[:, : z[0].n_rows])
        return totals[0] if len(totals) == 1 else self.device.xp.concat(totals, axis=1)

    def add_product(
        self, sources: Array, coef: Array, targets: Array, out: Array, threads: int
    ) -> None:
        # Waiting for each result keeps the device's queue short, so that Ctrl-C is seen.
        for span in spans(len(sources), self.length) if len(targets) else []:
            out += self.device.to_host(
                self.product(sources[span], coef[span], self.pieces(targets))
            )

    def block(self, sources: Array, targets: Array, out: Array, slots: Array, threads: int) -> None:
        for rows in spans(len(sources), self.height):
            x = self.place(sources[rows])
            for columns in spans(len(targets), self.length):
                stop_if_cancelled()
                z = self.place(targets[columns])
                tile = self.tile(x, z)[: x[0].n_rows, : z[0].n_rows]
                out[slots[rows], columns] = self.device.to_host(tile)

    def square(self, rows: Array, out: Array, threads: int) -> None:
        if len(rows) > self.height:
            super().square(rows, out, threads)
            return
        x = self.place(rows)
        tile = self.tile(x, x)
        tile[:, len(rows) :] = 0
        self.device.to_host(tile[: len(rows), : out.shape[1]], out)

    def block_memory(self, size: int) -> Array:
        return self.device.host_memory(size)

    def active_set(self, active: Active) -> RemoteActiveSet:
        product = functools.partial(self.product, pieces=list(self.pieces(active.targets)))
        return DeviceActiveSet(self, active, self.device, product)


def _whole_panels(count: int) -> int:
    return max(1, count // PANEL_MULTIPLE) * PANEL_MULTIPLE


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
        self._size_tiles(device, X.shape[1], _LEAF_COPIES)
        self._X, self._centre, self.dtype, self._power = X, centre, dtype, kernel.metric.power
        if kernel.metric is SQUARED_DISTANCE:
            self._centre = mean_of(device, X)
        super().__init__(kernel, self.for_all_rows(lambda panel: panel.norms), is_sparse=False)
        if self._by_differences and dtype == FLOAT64:
            self._centre = None  # Moving the rows would only round them.
        self._tiles = Tiles(device, kernel, dtype, self.width, self._by_differences)

    def for_all_rows(self, measure: Callable[[Panel], DeviceArray]) -> Array:
        panels = (placed[0] for placed in self.pieces(np.arange(self._X.shape[0])))
        parts = [measure(panel)[: panel.n_rows] for panel in panels]
        return self.device.to_host(self.device.xp.concat(parts))

    def _packed(self, X: DeviceArray, rows: Array) -> Placed:
        return [pack(self.device, X, rows, self._centre, self.dtype, self._power)]

    def place(self, rows: Array) -> Placed:
        return self._packed(self._X, rows)

    def place_new(self, Z: Matrix | DeviceArray) -> Placed:
        return self._packed(self.device.matrix(Z), np.arange(Z.shape[0]))

    def tile(self, x: Placed, z: Placed) -> DeviceArray:
        return self._tiles.values(x[0], z[0])

    def sums(self, x: Placed, weights: DeviceArray, z: Placed) -> DeviceArray:
        return self._tiles.sums(x[0], weights, z[0])

    def _in_float32(self) -> Iterator[Self]:
        yield type(self)(self.device, self._kernel, self._X, FLOAT32)

    def _depth(self) -> int:
        return self.width  # The device's matrix product may sum in any order.

    def _rounds_rows(self) -> bool:
        return super()._rounds_rows() or self._centre is not None

    def error_at(self, norms: Reals) -> ErrorBound:
        # A device has elementary functions of its own, and need not fuse a product with a sum.
        relative, absolute = super().error_at(norms)
        return ErrorBound(2 * relative, 2 * absolute)


class LinearLeafGram(LeafGram):
    """Products go through the weight vector."""

    has_cheap_products = True

    def as_float32(self) -> Self:
        return self

    def sums(self, x: Placed, weights: DeviceArray, z: Placed) -> DeviceArray:
        xp, (sources,), (targets,) = self.device.xp, x, z
        bound = xp.sqrt(targets.norms) * (xp.abs(weights) @ xp.sqrt(sources.norms))
        return xp.stack([(sources.features @ weights) @ targets.features, bound])


def mean_of(device: Device, X: DeviceArray) -> DeviceArray:
    return device.xp.sum(X, axis=0, dtype=device.xp.float64) / X.shape[0]


class CombinedGram(DeviceGram):
    """Sums and products, and leaves with a view of their own, which is made on the host."""

    def __init__(self, device: Device, kernel: Kernel, X: Matrix | DeviceArray) -> None:
        self._kernel = kernel
        self.is_positive_semidefinite = kernel.is_positive_semidefinite
        leaves = kernel.leaves() or [Constant(0)]  # It gives constant tiles their shape.
        self._views = [_view(device, leaf, X) for leaf in leaves]
        self._parts = [
            LeafGram(device, leaf.core, device.matrix(X if view is None else view.X))
            for leaf, view in zip(leaves, self._views, strict=True)
        ]
        self._size_tiles(device, sum(part.width for part in self._parts), _COMBINED_COPIES)

    def largest_value(self) -> float:
        return abs(self._kernel.combine(part.largest_value() for part in self._parts))

    def place(self, rows: Array) -> Placed:
        return [part.place(rows)[0] for part in self._parts]

    def place_new(self, Z: Matrix | DeviceArray) -> Placed:
        views = (view.embed(self.device.fetched(Z)) if view else Z for view in self._views)
        return [part.place_new(Z)[0] for part, Z in zip(self._parts, views, strict=True)]

    def tile(self, x: Placed, z: Placed) -> DeviceArray:
        tiles = (part.tile([x[k]], [z[k]]) for k, part in enumerate(self._parts))
        values = self._kernel.combine(tiles)
        return 0 * next(tiles) + values if isinstance(values, float) else values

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
        gram.centring_shift = gram.for_all_rows(lambda panel: centre @ panel.features)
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
