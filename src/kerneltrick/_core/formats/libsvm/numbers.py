"""Decimal numbers in text, read strictly and rounded exactly."""

import functools
import math
import re

import numpy as np

from kerneltrick._core.runtime.arrays import Array
from kerneltrick._core.runtime.jit import helper

_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
_SPECIAL = {"inf": r"[+-]?inf(inity)?", "nan": r"[+-]?nan(\(\w*\))?"}
_REACH = 250
"""Powers of ten up to this size keep both halves of a product clear of overflow and underflow."""
_MAX_TOKEN_LENGTH = 1000
"""No real number is this long, and the pattern takes quadratic time on one that is."""
_SPLITTER = 2.0**27 + 1
"""Veltkamp's factor, which splits a float64 into two halves whose products are exact."""
_EXACT_DIGITS, _EXACT_EXPONENT = 2**53, 22
"""The limits of the integers, and of the powers of ten, that float64 holds exactly."""
_FULL_DIGITS = 10**17
"""From here on, further digits are dropped, as they could overflow int64."""
_CUT_ERROR, _PRODUCT_ERROR = 2e-17, 1e-28
"""Bounds on the relative error from dropped digits, and from a product in twice the precision."""
_HUGE_EXPONENT = 2**40
"""Larger exponents are all out of reach alike, so they stop here rather than overflow."""
_PLUS, _MINUS, _POINT, _ZERO, _LOWER_E, _UPPER_E = b"+-.0eE"


def number(token: str, what: str, special: str | None = None) -> float:
    """A finite number, or else the `special` one, "inf" or "nan", as C spells it."""
    if special and re.fullmatch(_SPECIAL[special], token, re.IGNORECASE):
        return float(token.partition("(")[0])
    is_number = len(token) < _MAX_TOKEN_LENGTH and _NUMBER.fullmatch(token)
    if not (is_number and math.isfinite(float(token))):
        raise ValueError(f"{what} must be a finite number, not {token[:40]!r}.")
    return float(token)


def integer(token: str, what: str, least: int = -(2**31), most: int = 2**31 - 1) -> int:
    value = number(token, what)
    if not (value.is_integer() and least <= value <= most):
        raise ValueError(f"{what} must be an integer from {least} to {most}, not {token}.")
    return int(value)


@functools.cache
def powers_of_ten() -> Array:
    """Each as the nearest float, and what is left over."""
    rows = []
    for exponent in range(-_REACH, _REACH + 1):
        top, bottom = 10 ** max(exponent, 0), 10 ** max(-exponent, 0)
        a, b = (top / bottom).as_integer_ratio()
        rows.append((top / bottom, (top * b - a * bottom) / (bottom * b)))
    return np.array(rows)


@helper
def _halves(x: float) -> tuple[float, float]:
    scaled = x * _SPLITTER
    high = scaled - (scaled - x)
    return high, x - high


@helper
def _rounded(digits: int, exponent: int, is_cut: bool, powers: Array) -> float:
    """digits × 10**exponent, or NaN if twice the precision leaves its rounding in doubt."""
    if not digits:
        return 0.0
    if abs(exponent) > _REACH:
        return np.nan
    x = float(digits)
    if digits < _EXACT_DIGITS and -_EXACT_EXPONENT <= exponent <= 0:
        # Both are exact, so this rounds just once.
        return x / powers[_REACH - exponent, 0]
    power, remainder = powers[_REACH + exponent, 0], powers[_REACH + exponent, 1]
    a, b = _halves(x)
    c, d = _halves(power)
    product = x * power
    rest = a * c - product + a * d + b * c + b * d + x * remainder + (digits - int(x)) * power
    doubt = product * (_CUT_ERROR if is_cut else _PRODUCT_ERROR)
    return product + rest if product + (rest - doubt) == product + (rest + doubt) else np.nan


@helper
def digit_at(text: Array, at: int) -> int:
    """The digit's value, or over 9 for any other byte."""
    # An unsigned index spares the check for a negative one.
    return (int(text[np.uint64(at)]) - _ZERO) & 255


@helper
def _sign_length(text: Array, at: int) -> int:
    """1 if there is a sign, or else 0. It has no branch, as signs are unpredictable."""
    return int((text[at] == _PLUS) | (text[at] == _MINUS))


@helper
def scan_number(text: Array, at: int, powers: Array) -> tuple[float, int]:
    """The number that starts `at`, and where it ends; -1 if there is none.

    NaN stands for one that Python must convert. The text must end in a line break.
    """
    sign = -1.0 if text[at] == _MINUS else 1.0
    at += _sign_length(text, at)
    first = at
    digits = exponent = 0
    is_cut = False
    while digit_at(text, at) <= 9:
        if digits < _FULL_DIGITS:
            digits = 10 * digits + digit_at(text, at)
        else:
            exponent += 1
            is_cut = True
        at += 1
    if text[at] == _POINT:
        first += 1  # A point alone is no number.
        at += 1
        while digit_at(text, at) <= 9:
            if digits < _FULL_DIGITS:
                digits = 10 * digits + digit_at(text, at)
                exponent -= 1
            else:
                is_cut = True
            at += 1
    if at == first:
        return 0.0, -1
    if (text[at] == _LOWER_E) | (text[at] == _UPPER_E):
        at += 1
        direction = -1 if text[at] == _MINUS else 1
        at += _sign_length(text, at)
        first = at
        power = 0
        while digit_at(text, at) <= 9:
            power = min(10 * power + digit_at(text, at), _HUGE_EXPONENT)
            at += 1
        if at == first:
            return 0.0, -1
        exponent += direction * power
    return sign * _rounded(digits, exponent, is_cut, powers), at
