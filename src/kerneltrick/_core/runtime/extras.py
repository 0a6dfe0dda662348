"""Imports of packages that only an extra installs."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import in the block into an error that gives the install command."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"This needs kerneltrick's extra {extra!r}, as {error.name} is not installed. In a "
            f'clone of kerneltrick, run: pip install ".[{extra}]"'
        ) from error
