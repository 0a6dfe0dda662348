"""Where a pickle keeps a model's record, and the version of the model format that it follows."""

from kerneltrick._core.formats.container import VERSION
from kerneltrick._core.runtime.records import Record

_KEY = "fitted_record"


def pickled_record(record: Record) -> Record:
    """The entry for an object's pickled state."""
    return {_KEY: {"version": VERSION, **record}}


def record_in(state: Record) -> tuple[Record, Record | None]:
    """The rest of a pickled state, and its record if it has one."""
    rest = dict(state)
    record = rest.pop(_KEY, None)
    if record is not None and record["version"] > VERSION:
        raise ValueError(
            f"This pickle has model format version {record['version']}, which is newer than the "
            f"{VERSION} that this kerneltrick reads. Upgrade kerneltrick."
        )
    return rest, record
