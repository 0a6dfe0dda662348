"""How people write text, gaps, numbers and times in a cell."""

import datetime
import math
import re
import unicodedata

import numpy as np
import pandas as pd

MISSING = {"na", "n/a", "nan", "<na>", "nat", "null", "#n/a", "\\n"}
"""In lower case. They are gaps in a target, but categories in a feature that holds words."""
_NUMERIC_GAPS = MISSING | {"none", "-", "–", "—", "."}
_GAP = re.compile(r"\??|#(nv|[¡¿]?(div/0|[^\W\d]+)[!?])|err:5\d\d", re.IGNORECASE)
"""A gap anywhere: nothing, `?`, or a spreadsheet's error in any language, such as `#DIV/0!`."""
_NUMBER = {
    mark: re.compile(
        rf"([+-]?)[$€£¥]? ?([+-]?)((?:[1-9]\d{{0,2}}(?:[{other} '’]\d{{3}})+|\d+)(?:[{mark}]\d*)?"
        rf"|[{mark}]\d+)([eE][+-]?\d+)? ?([%$€£¥]?)"
    )
    for mark, other in (".,", ",.")
}
_TIME = re.compile(r"(?:(\d+) days?,? )?(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))? ?([ap]m)?", re.I)
_NOT_UNIT = re.compile(r"(?<=\d)e[-+]?\d+|days?(?=,? \d+:)|(?<=:\d\d) ?[ap]m|[-+−()\d.,'’\s]", re.I)


def cell_text(value: object) -> str:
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


def is_numeric_gap(text: str) -> bool:
    return text.lower() in _NUMERIC_GAPS or bool(_GAP.fullmatch(text))


def parse_number(text: str, decimal: str) -> float | None:
    """The number, with `decimal` as its decimal mark, or a time in hours; or else None."""
    text = unicodedata.normalize("NFKC", text).replace("−", "-")
    if time := _TIME.fullmatch(text):
        days, hours, minutes, seconds = (float(part or 0) for part in time.groups()[:4])
        if half_of_day := time[5]:
            hours %= 12
            if half_of_day.lower() == "pm":
                hours += 12
        return 24 * days + hours + minutes / 60 + seconds / 3600
    if text.startswith("(") and text.endswith(")"):  # An accountant's minus.
        text = f"-{text[1:-1]}"
    match = _NUMBER[decimal].fullmatch(text)
    if not match:
        return None
    outer_sign, inner_sign, digits, exponent, suffix = match.groups(default="")
    if outer_sign and inner_sign:  # A sign can stand on either side of a currency, but not both.
        return None
    digits = re.sub(rf"[^\d{decimal}]", "", digits).replace(",", ".")
    value = float(f"{outer_sign}{inner_sign}{digits}{exponent}")
    if suffix == "%":
        value /= 100
    return value if math.isfinite(value) else None


def is_number(text: str) -> bool:
    return parse_number(text, ".") is not None or parse_number(text, ",") is not None


def unit_of(text: str) -> str:
    """What a cell holds besides its number: `%`, `kg`, the `:` of a time, the `<` of `<1.0`."""
    return _NOT_UNIT.sub("", unicodedata.normalize("NFKC", text))


def category_key(text: str) -> str:
    """What all spellings of one category share: `Male` and `male.`, or `1`, `01` and `1.0`."""
    key = " ".join(unicodedata.normalize("NFKC", text).casefold().replace("’", "'").split())
    if match := re.fullmatch(r"\+?(-?)0*(\d+)(?:[.,](\d*?)0{0,2})?", key):
        return f"{match[1]}{match[2]}.{match[3] or ''}"
    return "" if _GAP.fullmatch(key) else re.sub(r"(?<=\w)\.$", "", key)


def name_key(name: str) -> str:
    """What all spellings of a column's name share: `Body mass (g)` and `body_mass_g`."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold()) or name
