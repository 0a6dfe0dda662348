"""LIBSVM's command lines, which argparse cannot read: `-h 0`, `-w-1 3`, `-l -1`."""

import re
import sys
from collections.abc import Sequence

from kerneltrick._cli.running import UsageError


def split_arguments(
    arguments: Sequence[str] | None, counts: dict[str, int], files: range, usage: str
) -> tuple[dict[str, list[str]], list[str]]:
    """The values of each flag, and the files. `counts` says how many values each letter takes.

    Only a flag's first letter counts, and only its last use. But `-w` keeps its label, and the
    values of all its uses.
    """
    rest = list(sys.argv[1:] if arguments is None else arguments)
    flags: dict[str, list[str]] = {}
    if "--help" in rest:
        print(usage, end="")
        sys.exit(0)
    while rest and re.match("-.", rest[0]):
        flag, *rest = rest
        if flag[1] not in counts:
            raise UsageError(f"Unknown option: {flag}")
        count = counts[flag[1]]
        if len(rest) < count:
            raise UsageError(f"{flag} needs {'a value' if count == 1 else 'two values'}.")
        values = rest[:count]
        rest = rest[count:]
        if flag[1] == "w":
            flags.setdefault(flag[1:], []).extend(values)
        else:
            flags[flag[1]] = values
    if late := [name for name in rest if re.match("-.", name)]:
        raise UsageError(f"Options come before files, but {late[0]} comes after {rest[0]}.")
    if len(rest) not in files:
        raise UsageError(f"Expected {' or '.join(map(str, files))} file names, not {len(rest)}.")
    return flags, rest
