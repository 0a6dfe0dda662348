"""Elementary functions on SIMD vectors, which LLVM would otherwise call lane by lane.

Importing this module teaches `Value` the ufuncs `exp`, `exp2`, `log`, `log2`, `tanh` and `power`.
"""

import functools
import math
from collections.abc import Callable, Sequence

import numba
import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from kerneltrick._core.runtime.simd import UFUNCS, Value, fma, where
from kerneltrick._core.runtime.traced import Traced, applied, whole_power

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


def _horner(coefficients: list[float], x: Traced) -> Traced:
    total: Traced = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = fma(total, x, coefficient)
    return total


def _reduced(x: Traced) -> tuple[Traced, Traced, Traced]:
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


def _scaled(x: Traced, exponent: Traced) -> Traced:
    return (x.reinterpreted() + exponent).reinterpreted()


def _exp2(x: Traced) -> Traced:
    """Built-in formulas never overflow, so only a user's pays for that and for NaN."""
    r, q, exponent = _reduced(x)
    power = _scaled(fma(r, q, 1), exponent)
    if not getattr(x.builder, "is_guarded", False):
        return power
    return where(x < 1023, power, x * math.inf)


def _log2(x: Traced) -> Traced:
    mantissa_bits, bits = _MANTISSA[x.bits], x.reinterpreted()
    # x = 2**e * m with m between √½ and √2, where the series in (m - 1) / (m + 1) is short.
    e = (bits - x.like(math.sqrt(0.5)).reinterpreted()) >> mantissa_bits
    m = (bits - (e << mantissa_bits)).reinterpreted()
    s, shifter = (m - 1) / (m + 1), x.like(1.5 * 2**mantissa_bits)
    series = [2 / math.log(2) / (2 * k + 1) for k in range(_DEGREE[x.bits] + 1)]
    whole = (shifter.reinterpreted() + e).reinterpreted() - shifter
    logarithm = fma(s, _horner(series, s * s), whole)
    if not getattr(x.builder, "is_guarded", False):
        return logarithm
    at_edges = where(x == 0, x.like(-math.inf), np.sqrt(x))  # NaN below zero, and ∞ at ∞.
    return where((x > 0) & (x < math.inf), logarithm, at_edges)


def _tanh(x: Traced) -> Traced:
    r, q, exponent = _reduced(np.minimum(x * (2 / math.log(2)), 100))
    power = _scaled(x.like(1), exponent)
    expm1 = fma(r * q, power, power - 1)  # Unlike exp(2x) - 1, accurate near zero.
    return expm1 / (expm1 + 2)


UFUNCS.update(
    {
        np.exp2: _exp2,
        np.exp: lambda x: _exp2(x * math.log2(math.e)),
        np.log2: _log2,
        np.log: lambda x: _log2(x) * math.log(2),
        np.tanh: _tanh,
        np.power: whole_power,
    }
)


@functools.cache
def _scalar_version(function: Callable[..., Traced], is_integer: tuple[bool, ...]) -> Traced:
    kinds = [numba.int64 if integer else numba.float64 for integer in is_integer]
    return numba.cfunc(numba.float64(numba.float64, *kinds), error_model="numpy")(function)


@applied.register
def _applied(x: Value, function: Callable[..., Traced], parameters: Sequence[float]) -> Value:
    """A user's function of a float64 vector: traced if it can be, or else compiled lane by lane."""
    x.builder.is_guarded = True
    try:
        return x.like(function(x, *parameters))
    except TypeError:
        is_integer = tuple(isinstance(parameter, int) for parameter in parameters)
        return x.through(_scalar_version(function, is_integer).address, *parameters)
