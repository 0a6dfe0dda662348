"""Lines of LIBSVM text: some leading numbers, such as a label, and then `index:value` entries."""

import codecs
import gzip
import io
import itertools
import math
import re
import sys
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import IO, NamedTuple, Protocol, cast

import numpy as np
from scipy import sparse

from kerneltrick._core.formats.libsvm.numbers import digit_at, powers_of_ten, scan_number
from kerneltrick._core.runtime.arrays import Array, offsets_of
from kerneltrick._core.runtime.files import File, reading
from kerneltrick._core.runtime.jit import helper, jit
from kerneltrick._core.runtime.threads import for_each

MAX_INDEX = 2**31 - 1
MAX_LINE_BYTES = 2**28
_BLOCK_BYTES = 2**22
_MOST_THREADS = 8
"""Two blocks for each are read ahead, so this bounds the text that is held at once."""
_WRITTEN_NUMBERS = 2**17
"""About this many are formatted at once, which bounds the memory."""
_MAX_TOKEN_BYTES = 2000
_TOKEN = re.compile(rb"[^ \t\r\n#]{0,%d}" % _MAX_TOKEN_BYTES)
_QUIET_NAN, _NAN_PAYLOAD = 0x7FF8 << 48, 2**48 - 1
"""The bits that make a float64 a NaN, and those that are then free to carry a position."""
_TAB, _LINE_FEED, _RETURN, _SPACE, _HASH, _COLON = b"\t\n\r #:"
_Q, _I, _D = b"qid"
_GZIP_START = b"\x1f"
_FAULTS = (
    "is not a finite number, which a line must start with",
    "is not of the form index:value",
    f"has an index over {MAX_INDEX}",
    "has a value that is not a finite number",
    "ends a line that starts with too few numbers",
    "repeats an index of its line",
)
_LEAD, _ENTRY, _INDEX, _VALUE, _SHORT, _REPEAT = range(len(_FAULTS))


class ParsedRows(NamedTuple):
    leading: Array
    """Of shape (rows, leading numbers)."""
    X: sparse.csr_array
    """CSR, with each index as its own column. Zeros that the text spells out are stored."""
    lines: Array
    """The line of each row, from 1."""


class Readable(Protocol):
    """All that parsing needs of a file."""

    def read(self, size: int, /) -> bytes: ...


class _Scanned(NamedTuple):
    leading: Array
    values: Array
    columns: Array
    ends: Array
    lines: Array


@helper
def _is_blank(byte: int) -> bool:
    return (byte == _SPACE) | (byte == _TAB)


@helper
def _is_line_end(byte: int) -> bool:
    return (byte == _LINE_FEED) | (byte == _RETURN)


@helper
def _is_token_end(byte: int) -> bool:
    return _is_blank(byte) or byte == _HASH or _is_line_end(byte)


@jit
def _count(text: Array) -> tuple[int, int]:
    breaks = colons = 0
    for at in range(len(text)):
        breaks += (text[at] == _LINE_FEED) | (text[at] == _RETURN)
        colons += text[at] == _COLON
    return breaks, colons


@jit
def _scan(text: Array, lead: int, powers: Array, out: _Scanned) -> tuple[int, int, int, int]:
    """Return the rows and lines read, then a fault or -1, and where its token starts.

    A number that Python must convert is left as a NaN that carries its position.
    """
    leading, values, columns, ends, lines = out
    at = rows = line = entries = seen = token = 0
    while at < len(text):
        byte = text[np.uint64(at)]
        if _is_blank(byte):
            at += 1
        elif byte == _HASH:
            while not _is_line_end(text[at]):
                at += 1
        elif _is_line_end(byte):
            if 0 < seen < lead:
                return rows, line, _SHORT, token
            if seen:
                ends[rows] = entries
                lines[rows] = line
                rows += 1
                seen = 0
            if byte == _LINE_FEED or text[at + 1] != _LINE_FEED:  # CR LF is one line break.
                line += 1
            at += 1
        else:
            token = at
            index = 0
            is_query = False
            if seen == lead:
                while digit_at(text, at) <= 9:
                    index = min(10 * index + digit_at(text, at), MAX_INDEX + 1)
                    at += 1
                is_query = byte == _Q and text[at + 1] == _I and text[at + 2] == _D
                if is_query:
                    at += 3
                if at == token or text[at] != _COLON:
                    return rows, line, _ENTRY, token
                if index > MAX_INDEX:
                    return rows, line, _INDEX, token
                at += 1
            value, end = scan_number(text, at, powers)
            if end < 0 or not _is_token_end(text[end]):
                return rows, line, _VALUE if seen == lead else _LEAD, token
            if math.isnan(value):
                value = np.int64(_QUIET_NAN | token).view(np.float64)
            if seen < lead:
                leading[rows * lead + seen] = value
                seen += 1
            elif not is_query:
                values[entries] = value
                columns[entries] = index
                entries += 1
            at = end
    return rows, line, -1, 0


class _Fault(Exception):
    """A kind of fault, and where in its block the token starts."""


def _token(block: bytes, at: int) -> bytes:
    match = _TOKEN.match(block, at)
    assert match is not None  # The pattern matches the empty string.
    return match[0]


def _convert_the_rest(numbers: Array, block: bytes, fault: int) -> None:
    for k in np.flatnonzero(np.isnan(numbers)):
        at = int(numbers.view(np.int64)[k]) & _NAN_PAYLOAD
        token = _token(block, at)
        value = float(token.rpartition(b":")[2]) if len(token) < _MAX_TOKEN_BYTES else math.inf
        if not math.isfinite(value):
            raise _Fault(fault, at)
        numbers[k] = value


def _check_distinct(X: sparse.csr_array, lines: Array, block: bytes) -> None:
    X.sort_indices()
    row = np.arange(X.shape[0]).repeat(np.diff(X.indptr))
    repeats = np.flatnonzero((np.diff(X.indices) == 0) & (np.diff(row) == 0))
    if len(repeats):
        k = repeats[0]
        start = sum(map(len, block.splitlines(keepends=True)[: lines[row[k]]]))
        uses = re.compile(rb"(?<=[ \t])0*%d:" % X.indices[k]).finditer(block, start)
        _, second_use = itertools.islice(uses, 2)
        raise _Fault(_REPEAT, second_use.start())


def _parse(block: bytes, lead: int) -> tuple[ParsedRows, int]:
    """The rows of whole lines, which count from 0, and the number of lines."""
    text = np.frombuffer(block, np.uint8)
    breaks, colons = _count(text)
    out = _Scanned(
        leading=np.empty(min(breaks * lead, len(text))),
        values=np.empty(colons),
        columns=np.empty(colons, np.int32),
        ends=np.empty(breaks, np.int32),
        lines=np.empty(breaks, np.int64),
    )
    count, lines, fault, at = _scan(text, lead, powers_of_ten(), out)
    if fault >= 0:
        raise _Fault(fault, at)
    starts = np.append(np.int32(0), out.ends[:count])
    leading = out.leading[: count * lead]
    values = out.values[: starts[-1]]
    _convert_the_rest(leading, block, _LEAD)
    _convert_the_rest(values, block, _VALUE)
    width = int(out.columns[: starts[-1]].max(initial=0)) + 1
    X = sparse.csr_array((values, out.columns[: starts[-1]], starts), (count, width))
    if not X.has_canonical_format:
        _check_distinct(X, out.lines, block)
    return ParsedRows(leading.reshape(count, lead), X, out.lines[:count]), lines


def wrong_format(name: File, line: int, reason: str) -> ValueError:
    return ValueError(f"Wrong input format at line {line} of {name}: {reason}")


def _explained(fault: _Fault, block: bytes, name: File, first_line: int) -> ValueError:
    kind, at = fault.args
    reason = f"{_token(block, at)[:40].decode(errors='replace')!r} {_FAULTS[kind]}."
    if b"\0" in block[at : at + 40]:
        reason = "this is binary or UTF-16. Save it as plain text."
    return wrong_format(name, first_line + len(block[: at + 1].splitlines()) - 1, reason)


@contextmanager
def opened(path: File) -> Iterator[IO[bytes]]:
    """A file, a stream or "-" for standard input, unpacked if it is gzip, and past any BOM."""
    with ExitStack() as stack:
        stream = sys.stdin.buffer if path == "-" else stack.enter_context(reading(path))
        # The types of binary streams do not say which of them can peek.
        file = cast(io.BufferedReader, stream)
        if not hasattr(stream, "peek"):
            file = io.BufferedReader(cast(io.RawIOBase, stream))
            stack.callback(file.detach)  # Closing it would close the caller's stream.
        if file.peek(1)[:1] == _GZIP_START:
            file = cast(io.BufferedReader, stack.enter_context(gzip.open(file)))
        try:
            if file.peek(3).startswith(codecs.BOM_UTF8):
                file.read(3)
            yield file
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise ValueError(f"{path} is a damaged gzip file: {error}.") from error


def _blocks(file: Readable, name: File) -> Iterator[bytes]:
    """Whole lines, the last of which ends in a line feed."""
    pending: list[bytes | memoryview] = []
    while data := file.read(_BLOCK_BYTES):
        cut = data.rfind(b"\n")
        if cut < 0:  # A return at the very end could be half of a CR LF.
            cut = data.rfind(b"\r", 0, -1)
        if cut >= 0:
            yield b"".join([*pending, memoryview(data)[:cut], b"\n"])
            pending.clear()
        pending.append(data[cut + 1 :])
        if sum(map(len, pending)) > MAX_LINE_BYTES:
            raise ValueError(f"{name} has a line of over {MAX_LINE_BYTES >> 20} MB.")
    yield b"".join([*pending, b"\n"])


def row_batches(
    file: Readable, name: File, threads: int, lead: int = 1, line: int = 1
) -> Iterator[ParsedRows]:
    """The rows from `line` on, some megabytes at a time."""
    blocks = _blocks(file, name)
    results: dict[int, tuple[ParsedRows, int] | _Fault] = {}

    def parse(k: int) -> None:
        try:
            results[k] = _parse(group[k], lead)
        except _Fault as fault:
            results[k] = fault

    while group := list(itertools.islice(blocks, 2 * min(threads, _MOST_THREADS))):
        for_each(parse, len(group), threads)
        for k, block in enumerate(group):
            result = results[k]
            if isinstance(result, _Fault):
                raise _explained(result, block, name, line) from None
            rows, line_count = result
            yield rows._replace(lines=rows.lines + line)
            line += line_count


def stacked(parts: Sequence[sparse.csr_array]) -> sparse.csr_array:
    """CSR matrices one below another, as wide as the widest."""
    starts = offsets_of(np.concatenate([np.diff(part.indptr) for part in parts]))
    if starts[-1] <= np.iinfo(np.int32).max:
        starts = starts.astype(np.int32)
    data = np.concatenate([part.data for part in parts])
    indices = np.concatenate([part.indices for part in parts])
    shape = len(starts) - 1, max(part.shape[1] for part in parts)
    return sparse.csr_array((data, indices, starts), shape)


def joined(batches: Iterable[ParsedRows]) -> ParsedRows:
    leading, parts, lines = zip(*batches, strict=True)
    return ParsedRows(np.concatenate(leading), stacked(parts), np.concatenate(lines))


def data_batches(path: File, threads: int) -> Iterator[ParsedRows]:
    """The rows of a data file, which must have some."""
    count = 0
    with opened(path) as file:
        for rows in row_batches(file, path, threads):
            count += len(rows.lines)
            if len(rows.lines):
                yield rows
    if not count:
        raise wrong_format(path, 1, "the file has no rows.")


def read_rows(path: File, threads: int) -> ParsedRows:
    return joined(data_batches(path, threads))


def write_rows(
    file: IO[bytes] | io.BufferedIOBase,
    leading: Array,
    X: sparse.csr_array,
    style: str,
    first_index: int = 0,
) -> None:
    """Write each row of a CSR matrix after its `leading` numbers, with values in a % `style`."""
    lead = leading.shape[1]
    entry = f"%d:{style} "
    step = 1 + _WRITTEN_NUMBERS * len(leading) // (X.nnz + leading.size + 1)
    for start in range(0, len(leading), step):
        part = X[start : start + step]
        sizes = np.diff(part.indptr)
        heads = leading[start : start + step].ravel()
        numbers = np.column_stack([part.indices + float(first_index), part.data]).ravel()
        numbers = np.insert(numbers, 2 * part.indptr[:-1].repeat(lead), heads)
        template = "".join(f"{'%.17g ' * lead}{entry * size}\n" for size in sizes.tolist())
        file.write((template % tuple(numbers.tolist())).encode())
