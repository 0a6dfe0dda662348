"""How people write text, gaps and numbers in a cell."""

import datetime
import math
import re
import unicodedata
from typing import Any

import numpy as np
import pandas as pd

GAPS = {"", "?"}
NUMERIC_GAPS = GAPS | {
    "na",
    "n/a",
    "nan",
    "<na>",
    "nat",
    "null",
    "none",
    "#n/a",
    "\\n",
    "-",
    "–",
    "—",
    ".",
}
"""In lower case. In a column of text, these are categories like any other."""

_NUMBER = {
    mark: re.compile(
        rf"([+-]?)[$€£¥]? ?([+-]?)((?:[1-9]\d{{0,2}}(?:[{other} '’]\d{{3}})+|\d+)(?:[{mark}]\d*)?"
        rf"|[{mark}]\d+)([eE][+-]?\d+)? ?([%$€£¥]?)"
    )
    for mark, other in (".,", ",.")
}


def cell_text(value: Any) -> str:
    """Any cell as text without surrounding spaces. A missing one is empty."""
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value.strip().strip("\0"))
    if pd.isna(value) is True:
        return ""
    if isinstance(value, float | np.floating):
        return str(value).removesuffix(".0")
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return str(value)


def parse_number(text: str, decimal: str) -> float | None:
    """The number, with `decimal` as its decimal mark; NaN for a gap, or None if it is neither."""
    text = unicodedata.normalize("NFKC", text).replace("−", "-")
    if text.lower() in NUMERIC_GAPS:
        return math.nan
    if text.startswith("(") and text.endswith(")"):  # An accountant's minus.
        text = f"-{text[1:-1]}"
    if not (match := _NUMBER[decimal].fullmatch(text)) or (match[1] and match[2]):
        return None
    digits = re.sub(rf"[^\d{decimal}]", "", match[3]).replace(",", ".")
    value = float(f"{match[1]}{match[2]}{digits}{match[4] or ''}") / (100 if match[5] == "%" else 1)
    return value if math.isfinite(value) else None


def is_number(text: str) -> bool:
    return any((value := parse_number(text, mark)) is not None and value == value for mark in ".,")


def decimal_evidence(texts: list[str]) -> int:
    """Cells that are numbers only with a decimal comma, less those that need a decimal point."""
    marked = (text for text in texts if "," in text or "." in text)
    return sum((parse_number(t, ".") is None) - (parse_number(t, ",") is None) for t in marked)


def category_key(text: str) -> str:
    """What all spellings of one category share: `Male` and `male`, or `1`, `01` and `1.0`."""
    key = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    if match := re.fullmatch(r"\+?(-?)0*(\d+)(?:[.,](\d*?)0{0,2})?", key):
        return f"{match[1]}{match[2]}.{match[3] or ''}"
    return "" if key in GAPS else key


def name_key(name: str) -> str:
    """What all spellings of a column's name share: `Body mass (g)` and `body_mass_g`."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold()) or name
