"""Dates as people write them, as days since 1970."""

import re

import numpy as np
import pandas as pd

from kerneltrick._core.runtime.arrays import Array

POSIX_FIRST_YEAR = 1969
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_TIME = r"((?:[ T]\d\d?:\d\d.*)?)"
_DIGITS = re.compile(rf"(\d\d?)([-/.])(\d\d?)\2(\d{{4}}|\d\d){_TIME}")
_NAMED = re.compile(rf"(\d\d?[ /-]?{_MONTH}[ ,/-]*|{_MONTH}-)(\d\d){_TIME}", re.IGNORECASE)
_QUARTER = re.compile(r"([12]\d{3})[- ]?Q([1-4])", re.IGNORECASE)
_FULL_YEAR = re.compile(
    rf"(?:\d{{4}}([-/.])\d\d?\1\d\d?|[12]\d{{3}}-(?:0[1-9]|1[0-2])|[01]?\d/[12]\d{{3}}"
    rf"|(?:[a-z]+day, )?(?:{_MONTH}\.? \d\d?,? |(?:\d\d?[ /-]?)?{_MONTH}[ ,/-]*)\d{{4}}){_TIME}",
    re.IGNORECASE,
)


def is_date(text: str) -> bool:
    return any(pattern.fullmatch(text) for pattern in (_FULL_YEAR, _DIGITS, _NAMED, _QUARTER))


def day_comes_first(texts: list[str]) -> bool | str | None:
    """What the dates show; or else one that could be read both ways, or None if none could."""
    matches = [match for text in texts if (match := _DIGITS.fullmatch(text))]
    day_first = sum(int(m[1]) > 12 or m[2] == "." for m in matches)
    month_first = sum(int(m[3]) > 12 for m in matches)
    if day_first != month_first:
        return day_first > month_first
    return next((m[0] for m in matches if m[1] != m[3]), None)


def shape_of(text: str) -> str:
    """How a date in digits is spelled, apart from its order: `/yy` for 5/3/75."""
    match = _DIGITS.fullmatch(text)
    return match[2] + "y" * len(match[4]) if match else ""


def parse_dates(texts: list[str], day_first: bool, first_year: int | None) -> Array:
    """NaN for what is not a date. Times with a zone are taken in UTC.

    A year of two digits falls in the century that starts at `first_year`. Format version 1 has
    none: there it starts at 1969, and pandas chooses where the month is a word.
    """

    def in_full(year: str) -> int:
        first = first_year or POSIX_FIRST_YEAR
        return int(year) if len(year) == 4 else first + (int(year) - first) % 100

    def unambiguous(text: str) -> str | None:
        if match := _QUARTER.fullmatch(text):
            return f"{match[1]}-{3 * int(match[2]) - 2:02}"
        if match := _NAMED.fullmatch(text):
            return f"{match[1]}{in_full(match[2])}{match[3]}" if first_year else text
        match = _DIGITS.fullmatch(text)
        if not match:
            return text if _FULL_YEAR.fullmatch(text) else None
        day, month = match.group(1, 3) if day_first else match.group(3, 1)
        return f"{in_full(match[4])}-{month}-{day}{match[5]}" if int(month) <= 12 else None

    series = pd.Series(map(unambiguous, texts), dtype=object)
    days = np.full(len(texts), np.nan)
    for style in "ISO8601", "mixed":  # The first is much faster, and the second knows more.
        left = np.isnan(days)
        stamps = pd.to_datetime(series[left], format=style, errors="coerce", utc=True)
        elapsed = stamps.dt.tz_localize(None).to_numpy() - np.datetime64(0, "s")
        days[left] = elapsed / np.timedelta64(1, "D")
    return days
