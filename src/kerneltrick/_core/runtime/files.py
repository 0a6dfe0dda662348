"""Opening what users name or pass, so that a failure, or a kill, leaves an old file whole."""

import io
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]
File: TypeAlias = PathLike | BinaryIO
"""A path, or an open binary stream, which is used from where it stands and is left open."""


def _checked_stream(stream: BinaryIO, method: str) -> BinaryIO:
    if isinstance(stream, io.TextIOBase) or not hasattr(stream, method):
        raise TypeError(
            f"Expected a path or a binary stream, such as io.BytesIO or open(..., '{method[0]}b'), "
            f"not {type(stream).__name__}."
        )
    return stream


@contextmanager
def reading(path: File) -> Iterator[BinaryIO]:
    if isinstance(path, str | bytes | os.PathLike):
        with open(path, "rb") as file:
            yield file
    else:
        yield _checked_stream(path, "read")


@contextmanager
def replacing(path: File) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` once the block has ended well."""
    if not isinstance(path, str | os.PathLike):
        yield _checked_stream(path, "write")
        return
    if os.path.exists(path) and not os.path.isfile(path):  # A pipe or device cannot be replaced.
        with open(path, "wb") as stream:
            yield stream
        return
    target = Path(path).resolve()
    partial = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.partial")
    try:
        with partial.open("xb") as file:
            if target.exists():
                shutil.copymode(target, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        if error.errno and error.filename in (None, str(partial)):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from error
        raise
    finally:
        partial.unlink(missing_ok=True)
