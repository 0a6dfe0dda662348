"""What is known of one file: how it is read, its columns' names, and the rows left out."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from kerneltrick._core.runtime.lazy import cached
from kerneltrick.tables._reading.spelling import cell_text, name_key

MAX_COLUMNS = 100_000
MOST_LISTED_COLUMNS = 20
"""The names that an error message lists."""


@dataclass
class Reading:
    """How a file is read. What is None is found out."""

    encoding: str | None = None
    separator: str | None = None
    quotes: bool | None = None
    header: bool | None = None
    further_headers: bool = False
    decimal: str | None = None
    dates: str | None = None
    sheet: str | None = None
    gaps: Sequence[str] = ()
    skip_rows: Sequence[range] = ()
    totals: bool | None = None


@dataclass
class Source:
    name: str
    reading: Reading = field(default_factory=Reading)
    """What the user has said, and then also what has been found out."""
    trained: Reading = field(default_factory=Reading)
    """How the training table was read."""
    expected: Sequence[str] = ()
    """Names that the header is likely to have."""
    names: list[str] = field(default_factory=list)
    stored_index: Sequence[str] = ()
    form: str = ""
    """How the file was read, in words."""
    usual_decimal: str | None = "."
    """The decimal mark to assume if no cell shows it."""
    decimals: list[str | None] = field(default_factory=list)
    """Each column's decimal mark, as far as the first batch shows it."""
    day_first: dict[int, bool] = field(default_factory=dict)
    """By column, what earlier batches have shown."""
    left_out: dict[str, list[int]] = field(default_factory=dict)
    """Row numbers, by reason."""

    def leave_out(self, reason: str, *rows: int) -> None:
        if rows:
            self.left_out.setdefault(reason, []).extend(map(int, rows))

    def too_wide(self) -> ValueError:
        return ValueError(f"{self.name} has over {MAX_COLUMNS:,} columns. Use LIBSVM's format.")

    def name_columns(self, names: Collection[object]) -> None:
        """Give every column a name of its own, as pandas would."""
        if len(names) > MAX_COLUMNS:
            raise self.too_wide()
        seen: dict[str, int] = {}
        for position, given in enumerate(names):
            name = cell_text(given) or f"Unnamed: {position}"
            seen[name] = seen.get(name, -1) + 1
            self.names.append(f"{name}.{seen[name]}" if seen[name] else name)

    @cached
    def _positions(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for position, name in enumerate(self.names):
            positions.setdefault(name_key(name), []).append(position)
        return positions

    def find(self, name: str) -> int | None:
        """The column of this name, or else the only one that is another spelling of it."""
        alike = self._positions.get(name_key(name), [])
        exact = [position for position in alike if self.names[position] == name]
        if exact:
            return exact[0]
        return alike[0] if len(alike) == 1 else None

    def position(self, given: str) -> int:
        """The column that a user means by a name, or by a position from 1."""
        if (position := self.find(given)) is not None:
            return position
        if given.isdecimal() and 1 <= int(given) <= len(self.names):
            return int(given) - 1
        known = (
            listed(self.names, MOST_LISTED_COLUMNS)
            if self.reading.header
            else f"1 to {len(self.names)}"
        )
        raise ValueError(f"{self.name} has no column {given!r}. Its columns are {known}.")


def listed(items: Sequence[object], most: int = 8) -> str:
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    shown = (item[:60] if isinstance(item, str) else item for item in items[:most])
    return ", ".join(map(repr, shown)) + more
