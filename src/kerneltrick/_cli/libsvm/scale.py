"""`kt-svm-scale`."""

import sys
from collections.abc import Sequence

from kerneltrick._cli.libsvm.flags import split_arguments
from kerneltrick._cli.running import UsageError, check_files, reporting_errors

USAGE = """\
Usage: kt-svm-scale [options] data_file
options:
-l lower        what each feature's least value becomes (default -1)
-u upper        what its greatest becomes (default 1)
-y lower upper  scale the targets too
-s range_file   save the ranges
-r range_file   use saved ranges, and their limits
"""
_BLOCK_VALUES = 2**22
"""Scaling can make rows dense, so about this many values are scaled at once."""
_ERROR_STATUS = 255
"""That of LIBSVM's `svm-scale`."""


def _run(arguments: Sequence[str] | None) -> None:
    counts = {"l": 1, "u": 1, "y": 2, "s": 1, "r": 1}
    flags, (data,) = split_arguments(arguments, counts, files=range(1, 2), usage=USAGE)
    if "r" in flags and "s" in flags:
        raise UsageError("cannot use -r and -s simultaneously")
    inputs = {"input": data}
    if "r" in flags:
        inputs["range"] = flags["r"][0]
    check_files(inputs, outputs=[*flags.get("s", [])])
    import numpy as np

    from kerneltrick._core.formats.libsvm.numbers import number
    from kerneltrick._core.formats.libsvm.ranges import Mapping, Ranges, read_ranges, write_ranges
    from kerneltrick._core.formats.libsvm.rows import read_rows, write_rows
    from kerneltrick._core.runtime.threads import thread_count

    lower = number(flags.get("l", ["-1"])[0], "-l")
    upper = number(flags.get("u", ["1"])[0], "-u")
    y_lower, y_upper = (number(token, "-y") for token in flags.get("y", ["0", "1"]))
    if not (lower < upper and y_lower < y_upper):
        raise UsageError("inconsistent lower/upper specification")
    y, X, _ = read_rows(data, thread_count(None))
    targets = Mapping(y_lower, y_upper, y.min(axis=0), y.max(axis=0)) if "y" in flags else None
    ranges = Ranges.of(X, lower, upper, targets)
    if "r" in flags:
        saved = read_ranges(flags["r"][0])
        unseen = np.setdiff1d(ranges.indices, saved.indices)
        if len(unseen):
            print(
                f"WARNING: {len(unseen)} features of {data}, such as the index {unseen[0]}, are "
                f"not in {flags['r'][0]}. They are scaled to 0.",
                file=sys.stderr,
            )
        ranges = Ranges(saved.indices, saved.x, saved.y or targets)
    if ranges.y:
        y = ranges.y(y, columns=0)
    written = 0
    step = 1 + _BLOCK_VALUES // (1 + len(ranges.indices))
    for start in range(0, len(y), step):
        scaled = ranges.scaled(X[start : start + step])
        write_rows(sys.stdout.buffer, y[start : start + step], scaled, style="%g")
        written += scaled.nnz
    if "s" in flags:
        write_ranges(ranges, flags["s"][0])
    if written > X.nnz:
        print(
            f"WARNING: scaling has raised the non-zero values from {X.nnz} to {written}. If the "
            "features are sparse and not negative, -l 0 keeps them sparse.",
            file=sys.stderr,
        )


def main(arguments: Sequence[str] | None = None) -> None:
    with reporting_errors("ERROR: ", USAGE, status=_ERROR_STATUS):
        _run(arguments)
