"""Vector operations for jitted code, on runs of `count` elements from given flat offsets."""

from collections.abc import Iterator

import numpy as np

from kerneltrick._core.runtime.arrays import CACHE_LINE, Array
from kerneltrick._core.runtime.jit import helper
from kerneltrick._core.runtime.simd import Variable, fma, inlined, steps
from kerneltrick._core.runtime.traced import Traced


def strides(count: Traced, lanes: int) -> Iterator[tuple[Traced, int]]:
    """(position, lanes) for the whole vectors in a run, then (position, 0) for what is left."""
    whole = count & -lanes
    for position in steps(0, whole, lanes):
        yield position, lanes
    for position in steps(whole, count):
        yield position, 0


@inlined
def dot(x: Traced, x_at: Traced, y: Traced, y_at: Traced, count: Traced) -> float:
    wide = 2 * x.lanes
    sums = {lanes: Variable(x.constant(0, lanes)) for lanes in (wide, 0)}
    for at, lanes in strides(count, wide):
        sums[lanes].value = fma(
            x.load(x_at + at, lanes), y.load(y_at + at, lanes), sums[lanes].value
        )
    return sums[wide].value.total() + sums[0].value


@inlined
def largest_size(x: Traced, count: Traced) -> float:
    wide = 2 * x.lanes
    sizes = {lanes: Variable(x.constant(0, lanes)) for lanes in (wide, 0)}
    for at, lanes in strides(count, wide):
        sizes[lanes].value = np.maximum(abs(x.load(at, lanes)), sizes[lanes].value)
    return np.maximum(sizes[wide].value.largest(), sizes[0].value)


@inlined
def add_scaled(
    y: Traced, y_at: Traced, scale: Traced, x: Traced, x_at: Traced, count: Traced
) -> None:
    """y += scale * x, in y's precision."""
    for at, lanes in strides(count, 2 * y.lanes):
        old = y.load(y_at + at, lanes)
        y[y_at + at] = fma(old.like(x.load(x_at + at, lanes)), scale, old)


@inlined
def copy(y: Traced, y_at: Traced, x: Traced, x_at: Traced, count: Traced) -> None:
    """y = x, front to back: the runs may overlap if y starts first."""
    for at, lanes in strides(count, 2 * y.lanes):
        y[y_at + at] = y.constant(0, lanes).like(x.load(x_at + at, lanes))


@inlined
def fill(y: Traced, y_at: Traced, value: Traced, count: Traced) -> None:
    for at, lanes in strides(count, 2 * y.lanes):
        y[y_at + at] = y.constant(0, lanes).like(value)


@inlined
def signal(flags: Traced, at: Traced) -> None:
    """Tell other threads that what this one has written so far is ready."""
    flags.release(at, flags.constant(1, 0))


@inlined
def is_signalled(flags: Traced, at: Traced) -> int:
    return flags.acquire(at)


@helper
def zeros_like(model: Array, size: int) -> Array:
    """Zeros of `model`'s type that start on a cache line."""
    raw = np.empty(size + CACHE_LINE, model.dtype)
    fill(raw, 0, 0.0, len(raw))
    return raw[-np.int64(raw.ctypes.data) % CACHE_LINE // raw.itemsize :]
