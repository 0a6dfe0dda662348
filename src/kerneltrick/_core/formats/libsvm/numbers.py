"""Decimal numbers in text, read strictly and rounded exactly."""

import functools
import math
import re
from typing import Any

import numpy as np

from kerneltrick._core.runtime.arrays import Array
from kerneltrick._core.runtime.jit import helper

_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
_SPECIAL = {"inf": r"[+-]?inf(inity)?", "nan": r"[+-]?nan(\(\w*\))?"}
_REACH = 250
"""Powers of ten up to this size keep both halves of a product clear of overflow and underflow."""


def number(token: str, what: str, special: str | None = None) -> float:
    """A finite number, or else the `special` one, "inf" or "nan", as C spells it."""
    if special and re.fullmatch(_SPECIAL[special], token, re.IGNORECASE):
        return float(token.partition("(")[0])
    if not (len(token) < 1000 and _NUMBER.fullmatch(token) and math.isfinite(float(token))):
        raise ValueError(f"{what} must be a finite number, not {token[:40]!r}.")
    return float(token)


def integer(token: str, what: str, least: int = -(2**31), most: int = 2**31 - 1) -> int:
    if not ((value := number(token, what)).is_integer() and least <= value <= most):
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
    scaled = x * 134217729.0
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
    if digits < 2**53 and -22 <= exponent <= 0:  # Both are exact, so this rounds just once.
        return x / powers[_REACH - exponent, 0]
    power, remainder = powers[_REACH + exponent, 0], powers[_REACH + exponent, 1]
    (a, b), (c, d), product = _halves(x), _halves(power), x * power
    rest = a * c - product + a * d + b * c + b * d + x * remainder + (digits - int(x)) * power
    doubt = product * (2e-17 if is_cut else 1e-28)
    return product + rest if product + (rest - doubt) == product + (rest + doubt) else np.nan


@helper
def digit_at(text: Array, at: int) -> int:
    """The digit's value, or over 9 for any other byte."""
    byte: Any = np.int64(text[np.uint64(at)])
    return (byte - 48) & 255


@helper
def scan_number(text: Array, at: int, powers: Array) -> tuple[float, int]:
    """The number that starts `at`, and where it ends; -1 if there is none.

    NaN stands for one that Python must convert. The text must end in a line break.
    """
    sign = -1.0 if text[at] == 45 else 1.0
    at += (text[at] == 43) | (text[at] == 45)
    first, digits, exponent, is_cut = at, 0, 0, False
    while digit_at(text, at) <= 9:
        if digits < 10**17:
            digits = 10 * digits + digit_at(text, at)
        else:
            exponent, is_cut = exponent + 1, True
        at += 1
    if text[at] == 46:
        first, at = first + 1, at + 1
        while digit_at(text, at) <= 9:
            if digits < 10**17:
                digits, exponent = 10 * digits + digit_at(text, at), exponent - 1
            else:
                is_cut = True
            at += 1
    if at == first:
        return 0.0, -1
    if text[at] | 32 == 101:
        direction = -1 if text[at + 1] == 45 else 1
        first = at = at + 1 + ((text[at + 1] == 43) | (text[at + 1] == 45))
        power = 0
        while digit_at(text, at) <= 9:
            power, at = min(10 * power + digit_at(text, at), 2**40), at + 1
        if at == first:
            return 0.0, -1
        exponent += direction * power
    return sign * _rounded(digits, exponent, is_cut, powers), at
