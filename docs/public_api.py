"""What is public, as the API reference and the tests of the docstrings both see it.

A name is public if its package lists it in `__all__`. A member of a public class is public unless
its name starts with an underscore or its docstring says `:meta private:`.
"""

import dataclasses
import importlib
import inspect
import re

from numpydoc.docscrape import NumpyDocString

PACKAGES = [
    "kerneltrick",
    "kerneltrick.kernels",
    "kerneltrick.io",
    "kerneltrick.tables",
    "kerneltrick.plot",
    "kerneltrick.dask",
]
_METADATA_REQUEST = re.compile(r"set_\w+_request")
"""scikit-learn plants methods of these names in each estimator's own class."""


def is_ours(thing):
    return thing.__module__.partition(".")[0] == "kerneltrick"


def public_objects():
    """The classes and functions that kerneltrick defines and exports, by their dotted names."""
    objects = {}
    for package in map(importlib.import_module, PACKAGES):
        for name in package.__all__:
            thing = getattr(package, name)
            if callable(thing) and is_ours(thing):
                objects[f"{package.__name__}.{name}"] = thing
    return objects


def is_property(cls, name):
    """Whether a member is read, where a method is called."""
    return not callable(getattr(cls, name))


def described(text, *sections):
    """The entries in some sections of a docstring, by name. One entry may have several names."""
    parsed = NumpyDocString(text or "")
    entries = (entry for section in sections for entry in parsed[section])
    return {name.strip(" *\\"): entry for entry in entries for name in entry.name.split(",")}


def is_result(thing):
    """Whether it is a dataclass that users are given, and so do not construct."""
    return dataclasses.is_dataclass(thing) and not described(inspect.getdoc(thing), "Parameters")


def public_members(cls):
    """The names of the methods and properties that kerneltrick gives a class, bases first.

    Those that the class's docstring lists as attributes are described there, and are left out.
    """
    attributes = described(inspect.getdoc(cls), "Attributes")
    names = dict.fromkeys(
        name
        for base in filter(is_ours, reversed(cls.__mro__))
        for name, member in vars(base).items()
        if _is_method_or_property(member) and _has_public_name(name) and name not in attributes
    )
    return [name for name in names if ":meta private:" not in docstring(cls, name)]


def _is_method_or_property(member):
    is_field = inspect.isdatadescriptor(member) and not isinstance(member, property)
    return hasattr(member, "__get__") and not is_field


def _has_public_name(name):
    return name == "__call__" or not (name.startswith("_") or _METADATA_REQUEST.fullmatch(name))


def docstring(cls, name):
    """A member's docstring, or else the one that it inherits."""
    for base in cls.__mro__:
        if hasattr(vars(base).get(name), "__get__") and getattr(base, name).__doc__:
            return inspect.cleandoc(getattr(base, name).__doc__)
    return ""
