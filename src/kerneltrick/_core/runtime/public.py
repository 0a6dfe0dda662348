"""Giving a class the name by which users know it."""

from collections.abc import Callable
from typing import TypeVar

Class = TypeVar("Class", bound=type)


def public(package: str) -> Callable[[Class], Class]:
    """Make a class belong to the `package` that exports it.

    A pickle then names it by that path, which lasts, and not by the private module that defines it.
    """

    def publish(cls: Class) -> Class:
        cls.__module__ = package
        return cls

    return publish
