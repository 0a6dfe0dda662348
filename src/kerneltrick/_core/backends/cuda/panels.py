"""Rows laid out for a device's programs, and one kernel's values and sums between them."""

from typing import NamedTuple

import numpy as np

from kerneltrick._core import policy
from kerneltrick._core.backends.cuda import programs
from kerneltrick._core.backends.cuda.device import Device, DeviceArray, Operands
from kerneltrick._core.backends.cuda.programs import BLOCK_SOURCES, BLOCK_TARGETS, LANES, WARPS
from kerneltrick._core.gram.base import FLOAT64, Precision
from kerneltrick._core.runtime.arrays import Array
from kerneltrick.kernels import Kernel

PANEL_MULTIPLE = BLOCK_TARGETS


class Panel(NamedTuple):
    """Some rows, of which the last is repeated to fill whole blocks of threads."""

    features: DeviceArray
    """One column for each row."""
    norms: DeviceArray
    n_rows: int
    """Without the repeats."""

    @property
    def stride(self) -> int:
        return self.norms.shape[0]


def _blocks(count: int, size: int) -> int:
    return -(-count // size)


def pack(
    device: Device, X: DeviceArray, rows: Array, centre: DeviceArray, dtype: Precision, power: int
) -> Panel:
    """Some rows of X, less the `centre` if there is one. A norm is Σ |x| ** `power`."""
    width, stride = X.shape[1], _blocks(len(rows), PANEL_MULTIPLE) * PANEL_MULTIPLE
    panel = Panel(device.empty((width, stride), dtype), device.empty((stride,), dtype), len(rows))
    operands = {
        "X": X,
        "rows": device.put(rows),
        "count": np.int64(len(rows)),
        "width": np.int64(width),
        "stride": np.int64(stride),
        "centre": centre,
        "features": device.flat(panel.features),
        "norms": panel.norms,
    }
    program = programs.packing(dtype, power, centre is not None)
    device.launch(program, (stride // LANES, 1), (LANES, 1), operands)
    return panel


class Tiles:
    """A kernel of one metric, between panels of rows of so many features."""

    def __init__(
        self, device: Device, kernel: Kernel, dtype: Precision, width: int, by_differences: bool
    ) -> None:
        metric, (function, numbers, constants) = kernel.metric, kernel.formula()
        assert metric is not None
        is_product = metric.term is None and not by_differences
        reads_products = is_product and width > policy.MOST_LOOPED_FEATURES[dtype.itemsize]
        self._device = device
        self._recipe = programs.Recipe(
            dtype, metric, by_differences, reads_products, function, constants, len(numbers)
        )
        self._numbers = {f"number{k}": dtype.type(number) for k, number in enumerate(numbers)}

    def _operands(self, x: Panel, z: Panel, out: DeviceArray) -> Operands:
        flat = self._device.flat
        operands = {
            "x_norms": x.norms,
            "z_norms": z.norms,
            "z_stride": np.int64(z.stride),
            "out": flat(out),
            **self._numbers,
        }
        if self._recipe.reads_products:
            return operands | {"products": flat(x.features.T @ z.features)}
        return operands | {
            "x": flat(x.features),
            "z": flat(z.features),
            "x_stride": np.int64(x.stride),
            "width": np.int64(x.features.shape[0]),
        }

    def values(self, x: Panel, z: Panel) -> DeviceArray:
        """K[x, z], with the panels' repeats."""
        out = self._device.empty((x.stride, z.stride), self._recipe.dtype)
        grid = z.stride // BLOCK_TARGETS, x.stride // BLOCK_SOURCES
        program = programs.values(self._recipe)
        self._device.launch(program, grid, (LANES, WARPS), self._operands(x, z, out))
        return out

    def sums(self, x: Panel, coef: DeviceArray, z: Panel) -> DeviceArray:
        """`coef @ K[x, z]` and its magnitude, in float64. `coef` is zero at x's repeats."""
        across, groups = z.stride // BLOCK_TARGETS, _blocks(x.n_rows, BLOCK_SOURCES)
        # Sources are divided among blocks only as far as is needed to keep the device busy.
        turns = _blocks(groups, _blocks(policy.DEVICE_BLOCKS, across))
        down = _blocks(groups, turns)
        shares = self._device.empty((down * WARPS, 2, z.stride), FLOAT64)
        operands = self._operands(x, z, shares)
        operands |= {"coef": coef, "groups": np.int64(groups), "turns": np.int64(turns)}
        self._device.launch(programs.sums(self._recipe), (across, down), (LANES, WARPS), operands)
        return self._device.xp.sum(shares, axis=0)
