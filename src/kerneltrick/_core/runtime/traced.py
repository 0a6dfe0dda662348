"""Code that is written once, and runs on arrays, on vector registers or on a GPU.

Such code uses only arithmetic and NumPy's ufuncs. The tracer in `simd`, a device and the ONNX
exporter each run it on objects of their own, which turn those operations into their instructions.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

Traced: TypeAlias = Any
"""A number, an array, or a tracer's stand-in for either."""


@functools.singledispatch
def applied(x: Traced, function: Callable[..., Traced], parameters: Sequence[float]) -> Traced:
    """A user's `function(x, *parameters)`, which may use more than ufuncs.

    Each kind of stand-in registers how it deals with that. This is for NumPy's arrays.
    """
    try:
        return function(x, *parameters) + np.zeros(np.shape(x))
    except (TypeError, ValueError):  # It uses `math` or `if`, which take one number.
        return np.vectorize(function, otypes=[float])(x, *parameters)


def whole_power(x: Traced, degree: int) -> Traced:
    """A tracer's stand-in to a constant power, by repeated squaring."""
    if not isinstance(degree, int):
        raise TypeError("Only whole, constant powers are traced.")
    if degree < 0:
        return 1 / whole_power(x, -degree)
    if degree <= 1:
        return x if degree else x.like(1)
    half = whole_power(x * x, degree // 2)
    return half * x if degree % 2 else half
