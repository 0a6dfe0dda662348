"""The one compilation policy: no GIL, IEEE arithmetic, and a disk cache that is never stale."""

import contextlib
import functools
import hashlib
import os
import sys
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NoReturn, TypeVar, cast

from llvmlite.binding import ffi
from numba import config, njit
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys
from numba.core.types.misc import unliteral

Function = TypeVar("Function", bound=Callable[..., Any])

_CORE = Path(__file__).parents[1]
_PACKAGE = _CORE.parent
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


@functools.cache
def _source_stamp(is_in_core: bool) -> bytes:
    """A digest of every file that a compiled function can depend on.

    Numba watches only a function's own file, but compiled code also holds the functions and the
    constants that it takes from other files. The layers let the core import nothing but itself and
    the kernels.
    """
    digest = hashlib.sha256()
    for folder in [_CORE, _PACKAGE / "kernels"] if is_in_core else [_PACKAGE]:
        for path in sorted(folder.rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.digest()


@functools.cache
def _announce_compilation() -> None:
    if sys.stderr is not None and sys.stderr.isatty():
        print("kerneltrick: compiling for this processor; later runs skip this.", file=sys.stderr)


class _PackageCache(FunctionCache):
    def _index_key(self, sig: Any, codegen: Any) -> Any:
        # With files of its own for each key, processes that compile at once cannot mix theirs up.
        key = super()._index_key(sig, codegen)
        name = f"{self._impl.filename_base}.{hashlib.sha256(repr(key).encode()).hexdigest()[:12]}"
        is_in_core = Path(self._py_func.__code__.co_filename).is_relative_to(_CORE)
        self._cache_file = IndexDataCacheFile(self._cache_path, name, _source_stamp(is_in_core))
        return key

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Numba would first import its whole compiler, which finished code does not need.
        rtsys.initialize(target_context)
        try:
            if (compiled := self._load_overload(sig, target_context)) is not None:
                return compiled
        except Exception:  # A crash or a full disk can leave any bytes there.
            with contextlib.suppress(OSError):
                self._cache_file.flush()
        _announce_compilation()
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        # A full disk, or a damaged file that cannot be replaced, costs only a recompilation.
        with contextlib.suppress(Exception):
            super().save_overload(sig, data)


def kept_library(codegen: Any, name: str, build: Callable[[], Any]) -> Any:
    """The machine code that `build` gives, through the disk cache. `name` identifies its source."""
    try:
        file = IndexDataCacheFile(_PackageCache(kept_library).cache_path, name, name)
    except RuntimeError:  # No folder is writable.
        return build()
    with contextlib.suppress(Exception):  # As above, a file may be missing or damaged.
        return codegen.unserialize_library(file.load(name))
    library = build()
    with contextlib.suppress(Exception):
        file.flush()
        file.save(name, library.serialize_using_object_code())
    return library


def _hold_compiler() -> None:
    global_compiler_lock.acquire()
    ffi.lib._lock.__enter__()


def _release_compiler() -> None:
    ffi.lib._lock.__exit__()
    global_compiler_lock.release()


# A child has only the thread that forked, so a lock that another held would never be released.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_hold_compiler, after_in_parent=_release_compiler, after_in_child=_release_compiler
    )


def _refuse_to_interpret(*arguments: Any) -> NoReturn:
    raise ValueError(
        "NUMBA_DISABLE_JIT is set, but kerneltrick cannot run without Numba's compiler, as its "
        "inner loops are generated machine code. Unset NUMBA_DISABLE_JIT."
    )


def jit(function: Function) -> Function:
    """Compile a function that Python calls.

    It must not return arrays: Numba runs Python code to wrap one, and turns a Ctrl-C that lands
    there into a SystemError.
    """
    if config.DISABLE_JIT:
        return cast(Function, _refuse_to_interpret)
    dispatcher = njit(**_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):  # Raised when no folder is writable.
        dispatcher._cache = _PackageCache(function)
    return cast(Function, dispatcher)


class _LinkOnlyLibrary(JITCodeLibrary):
    """Code that is optimised and assembled only as part of its callers, not at every level."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0

    @property
    def codegen(self) -> Any:
        # Numba would write a pointer into the machine code, of which there is none.
        return SimpleNamespace(set_env=lambda *_: None) if self._finalized else self._codegen


class _HelperCompiler(Compiler):
    def __init__(self, typing: Any, target: Any, library: Any, *arguments: Any) -> None:
        super().__init__(typing, target, _LinkOnlyLibrary(target.codegen(), "helper"), *arguments)


def helper(function: Function, **options: bool) -> Function:
    """Compile a function that only compiled code may call."""
    if config.DISABLE_JIT:
        return function
    options |= {**_OPTIONS, "no_cpython_wrapper": True}
    dispatcher = njit(pipeline_class=_HelperCompiler, **options)(function)
    # Numba would compile another copy for each constant that is passed.
    template = dispatcher.get_call_template
    dispatcher.get_call_template = lambda args, kws: template(tuple(map(unliteral, args)), kws)
    return cast(Function, dispatcher)


def borrowing_helper(function: Function) -> Function:
    """A `helper` that makes and returns no array, and so need not count references to its own.

    Each count is an atomic instruction, which Numba often keeps in a function that branches.
    """
    return helper(function, _nrt=False)
