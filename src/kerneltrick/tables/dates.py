"""Dates as people write them, as days since 1970."""

import re

import numpy as np
import pandas as pd

from kerneltrick.runtime.arrays import Array

_EPOCH = np.datetime64(0, "s")
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_TIME = r"(?:[ T]\d\d?:\d\d.*)?"
_YEAR_LAST = re.compile(rf"(\d\d?)([-/.])(\d\d?)\2(\d{{4}}|\d\d)({_TIME})")
_OTHERS = re.compile(
    rf"(?:\d{{4}}([-/.])\d\d?\1\d\d?|\d\d?[ -]{_MONTH}[ ,-]+\d{{2,4}}"
    rf"|{_MONTH}\.? \d\d?,? \d{{4}}){_TIME}",
    re.IGNORECASE,
)


def is_date(text: str) -> bool:
    return bool(_OTHERS.fullmatch(text) or _YEAR_LAST.fullmatch(text))


def day_comes_first(texts: list[str]) -> bool | str | None:
    """What the dates show; or else one that could be read both ways, or None if none could."""
    matches = [match for text in texts if (match := _YEAR_LAST.fullmatch(text))]
    evidence = sum((int(m[1]) > 12 or m[2] == ".") - (int(m[3]) > 12) for m in matches)
    return evidence > 0 if evidence else next((m[0] for m in matches if m[1] != m[3]), None)


def parse_dates(texts: list[str], day_first: bool) -> Array:
    """NaN for what is not a date. Times with a zone are taken in UTC."""

    def year_first(text: str) -> str | None:
        if not (match := _YEAR_LAST.fullmatch(text)):
            return text if _OTHERS.fullmatch(text) else None
        day, month = match.group(1, 3) if day_first else match.group(3, 1)
        century = "" if len(match[4]) == 4 else "20" if match[4] < "69" else "19"
        return f"{century}{match[4]}-{month}-{day}{match[5]}" if int(month) <= 12 else None

    series, days = pd.Series(map(year_first, texts), dtype=object), np.full(len(texts), np.nan)
    for style in "ISO8601", "mixed":  # The first is much faster, and the second knows more.
        left = np.isnan(days)
        stamps = pd.to_datetime(series[left], format=style, errors="coerce", utc=True)
        days[left] = (stamps.dt.tz_localize(None).to_numpy() - _EPOCH) / np.timedelta64(1, "D")
    return days
