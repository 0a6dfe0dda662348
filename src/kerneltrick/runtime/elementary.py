"""Elementary functions on SIMD vectors, which LLVM would otherwise call lane by lane.

Importing this module teaches `Value` the ufuncs `exp2`, `tanh` and `power`.
"""

import functools
import math
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from kerneltrick.runtime.simd import UFUNCS, fma

_MANTISSA = {32: 23, 64: 52}
# Results stop short of the subnormal range, where products with them would be very slow.
_LEAST_EXPONENT = {32: -80, 64: -900}
_DEGREE = {32: 4, 64: 10}


@functools.cache
def _coefficients(bits: int) -> list[float]:
    """(2**r - 1) / r on [-1/2, 1/2]: its Taylor series, economised by Chebyshev's method."""
    taylor = Polynomial([math.log(2) ** k / math.factorial(k) for k in range(1, 16)])
    economised = taylor.convert(kind=Chebyshev, domain=[-0.5, 0.5]).cutdeg(_DEGREE[bits])
    return list(economised.convert(kind=Polynomial).coef)


def _horner(coefficients: list[float], x: Any) -> Any:
    total: Any = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = fma(total, x, coefficient)
    return total


def _reduced(x: Any) -> tuple[Any, Any, Any]:
    """(r, q, k) with 2**x = (1 + r * q) * 2**k, and k placed in the exponent's bits."""
    x = np.maximum(x, _LEAST_EXPONENT[x.bits])
    shifter = 1.5 * 2 ** _MANTISSA[x.bits]  # Adding it leaves round(x) in the lowest bits.
    shifted = x + shifter
    r = x - (shifted - shifter)
    coefficients = _coefficients(x.bits)
    if x.bits == 32:
        q = _horner(coefficients, r)
    else:  # Two chains of half the length keep the multipliers busy.
        q = fma(_horner(coefficients[1::2], r * r), r, _horner(coefficients[::2], r * r))
    return r, q, shifted.reinterpreted() << _MANTISSA[x.bits]


def _scaled(x: Any, exponent: Any) -> Any:
    return (x.reinterpreted() + exponent).reinterpreted()


def _exp2(x: Any) -> Any:
    """For results that do not overflow."""
    r, q, exponent = _reduced(x)
    return _scaled(fma(r, q, 1), exponent)


def _tanh(x: Any) -> Any:
    r, q, exponent = _reduced(np.minimum(x * (2 / math.log(2)), 100))
    power = _scaled(x.like(1), exponent)
    expm1 = fma(r * q, power, power - 1)  # Unlike exp(2x) - 1, accurate near zero.
    return expm1 / (expm1 + 2)


def _power(x: Any, degree: int) -> Any:
    if degree == 1:
        return x
    half = _power(x * x, degree // 2)
    return half * x if degree % 2 else half


UFUNCS.update({np.exp2: _exp2, np.tanh: _tanh, np.power: _power})
