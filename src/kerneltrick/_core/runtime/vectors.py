"""Vector operations for jitted code, on runs of `count` elements from given flat offsets."""

from collections.abc import Iterator
from typing import Any

from kerneltrick._core.runtime.simd import Variable, fma, inlined, steps


def strides(count: Any, lanes: int) -> Iterator[tuple[Any, int]]:
    """(position, lanes) for the whole vectors in a run, then (position, 0) for what is left."""
    whole = count & -lanes
    for position in steps(0, whole, lanes):
        yield position, lanes
    for position in steps(whole, count):
        yield position, 0


@inlined
def dot(x: Any, x_at: Any, y: Any, y_at: Any, count: Any) -> float:
    wide = 2 * x.lanes
    sums = {lanes: Variable(x.constant(0, lanes)) for lanes in (wide, 0)}
    for at, lanes in strides(count, wide):
        sums[lanes].value = fma(
            x.load(x_at + at, lanes), y.load(y_at + at, lanes), sums[lanes].value
        )
    return sums[wide].value.total() + sums[0].value


@inlined
def add_scaled(y: Any, y_at: Any, scale: Any, x: Any, x_at: Any, count: Any) -> None:
    """y += scale * x, in y's precision."""
    for at, lanes in strides(count, 2 * y.lanes):
        old = y.load(y_at + at, lanes)
        y[y_at + at] = fma(old.like(x.load(x_at + at, lanes)), scale, old)


@inlined
def copy(y: Any, y_at: Any, x: Any, x_at: Any, count: Any) -> None:
    """y = x, front to back: the runs may overlap if y starts first."""
    for at, lanes in strides(count, 2 * y.lanes):
        y[y_at + at] = y.constant(0, lanes).like(x.load(x_at + at, lanes))


@inlined
def fill(y: Any, y_at: Any, value: Any, count: Any) -> None:
    for at, lanes in strides(count, 2 * y.lanes):
        y[y_at + at] = y.constant(0, lanes).like(value)
