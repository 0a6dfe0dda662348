"""The version of the model format that a record in a pickle follows."""

from kerneltrick._core.formats.container import VERSION
from kerneltrick._core.runtime.records import Record


def versioned(record: Record) -> Record:
    return {"version": VERSION, **record}


def check_version(record: Record) -> None:
    if record["version"] > VERSION:
        raise ValueError(
            f"This pickle has model format version {record['version']}, which is newer than the "
            f"{VERSION} that this kerneltrick reads. Upgrade kerneltrick."
        )
