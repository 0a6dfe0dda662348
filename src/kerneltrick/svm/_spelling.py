"""Text that identifies a parameter's value in every process, even if that value is code.

A function need not pickle, and its name says little: every lambda has the same one. So it is
spelled by its bytecode and by the constants that it reads. What it reads besides, such as a list or
an object, may be a setting or a mere tally of calls, so that is reported separately. So is
code of the user's that cannot be followed, in a class or in another module.
"""

import dis
import functools
import hashlib
import re
import sys
import sysconfig
from collections.abc import Iterator
from numbers import Number
from types import CellType, CodeType, FunctionType, MethodType, ModuleType

import numpy as np

from kerneltrick.kernels import Kernel
from kerneltrick.kernels._custom import UserKernel

_CONSTANTS = Number, str, bytes, tuple, np.generic, ModuleType, type(None)
_INSTALLED = tuple(map(sysconfig.get_path, ("stdlib", "purelib", "platlib")))
UNKNOWN = object()
"""Stands among the mutable objects for something whose state cannot be seen."""


def spelled(value: object, mutable: list[object] | None = None) -> str:
    """The objects that its code reads, and that the text leaves out, are added to `mutable`."""
    return _Speller([] if mutable is None else mutable).spelled(value)


def _plain_text(value: object) -> str:
    with np.printoptions(threshold=sys.maxsize, precision=17):
        return re.sub(r" at 0x\w+", "", repr(value))


def _is_installed(value: object) -> bool:
    """Whether a module, class or function is a library's, which nobody edits between two runs."""
    name = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
    if name is None or name in sys.builtin_module_names or name.split(".")[0] == "kerneltrick":
        return True
    return (getattr(sys.modules.get(name), "__file__", None) or "").startswith(_INSTALLED)


def _code_within(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _code_within(constant)


class _Speller:
    def __init__(self, mutable: list[object]) -> None:
        self._mutable, self._seen = mutable, set[int]()

    def spelled(self, value: object) -> str:
        parts = self._code_in(value)
        if not parts:
            return _plain_text(value)
        return f"{_plain_text(value)} {hashlib.sha256(repr(parts).encode()).hexdigest()}"

    def _code_in(self, value: object) -> list[object]:
        """What decides the behaviour of any code in a value, beyond what its `repr` shows."""
        if isinstance(value, dict | list | tuple):
            items = value.values() if isinstance(value, dict) else value
            return [part for item in items for part in self._code_in(item)]
        if isinstance(value, type | ModuleType):
            self._note_if_editable(value)
            return []
        if not callable(value) and not isinstance(value, _CONSTANTS):
            self._mutable.append(value)
        if not callable(value) or id(value) in self._seen:
            return []
        self._seen.add(id(value))
        if isinstance(value, Kernel):
            cores = [leaf.core for leaf in value.leaves()]
            for core in cores:
                self._note_if_editable(type(core))
            return self._code_in([type(k).function for k in cores if isinstance(k, UserKernel)])
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, functools.partial):
            return self._code_in([value.func, value.args, value.keywords])
        function, owner = type(value).__call__, value
        if isinstance(value, MethodType):
            function, owner = value.__func__, value.__self__
        self._note_if_editable(type(owner))
        attributes = sorted(getattr(owner, "__dict__", {}).items())
        return [*self._code_in(function), *(self._read(item) for _, item in attributes)]

    def _note_if_editable(self, value: object) -> None:
        if not _is_installed(value):
            self._mutable.append(UNKNOWN)

    def _function(self, function: FunctionType) -> list[object]:
        parts: list[object] = [self.spelled((function.__defaults__, function.__kwdefaults__))]
        loaded, assigned = set(), set()
        for code in _code_within(function.__code__):
            # A set of constants is listed in another order by every process.
            constants = [
                sorted(map(repr, each)) if isinstance(each, frozenset) else repr(each)
                for each in code.co_consts
                if not isinstance(each, CodeType)
            ]
            parts.append((code.co_code, code.co_names, constants))
            for step in dis.get_instructions(code):
                if step.opname == "LOAD_GLOBAL":
                    loaded.add(step.argval)
                elif step.opname in ("STORE_GLOBAL", "STORE_DEREF"):
                    assigned.add(step.argval)
        scope = {name: function.__globals__.get(name) for name in sorted(loaded)}
        for name, value in scope.items():
            # Following imported functions would walk through whole libraries.
            if callable(value) and getattr(value, "__module__", None) != function.__module__:
                self._note_if_editable(value)
                scope[name] = _plain_text(value)
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        scope |= {name: _contents(cell) for name, cell in cells}
        # A name that the function assigns to is its own state, as a list that it fills would be.
        return parts + [self._read([v] if name in assigned else v) for name, v in scope.items()]

    def _read(self, value: object) -> str:
        if isinstance(value, np.ndarray) and value.dtype != object:
            return hashlib.sha256(value.tobytes()).hexdigest()
        if isinstance(value, _CONSTANTS) or callable(value):
            return self.spelled(value)
        self._mutable.append(value)
        return type(value).__name__


def _contents(cell: CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:  # The variable has not been assigned yet.
        return None
