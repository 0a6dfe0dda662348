"""What all commands do alike: errors without tracebacks, and care for existing files."""

import errno
import gc
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_SIGNAL_STATUS = 128
"""Shells report a process that a signal ended as this, plus the signal's number."""
_SIGPIPE = 13
"""Its number, which `signal` lacks on Windows."""
_ALLOCATIONS_PER_COLLECTION = 50_000
"""At the default rate, garbage collection would take a tenth of the time that imports do."""


class UsageError(ValueError):
    """The arguments are wrong, so the usage text would help."""


class _Terminated(KeyboardInterrupt):
    """A signal to end, which unwinds as Ctrl-C does, so that no partial file stays behind."""


def _terminate(number: int, _: object) -> None:
    raise _Terminated(number)


@contextmanager
def _unwinding_at_signals() -> Iterator[None]:
    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    is_allowed = threading.current_thread() is threading.main_thread()
    # One that is ignored, as under nohup, stays so.
    numbers = [n for n in numbers if is_allowed and signal.getsignal(n) == signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, _terminate)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


@contextmanager
def reporting_errors(prefix: str, usage: str = "", status: int = 1) -> Iterator[None]:
    """Turn what a user can cause into a line on standard error, and an exit status."""
    try:
        gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
        with _unwinding_at_signals():
            yield
        sys.stdout.flush()
        return
    except _Terminated as signalled:
        sys.exit(_SIGNAL_STATUS + signalled.args[0])
    except KeyboardInterrupt:
        sys.exit(_SIGNAL_STATUS + signal.SIGINT)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(_SIGNAL_STATUS + _SIGPIPE)
    except UsageError as error:
        print(usage, end="")
        message = str(error)
        status = 1
    except OSError as error:
        message = (
            f"can't use file {error.filename}: {error.strerror}" if error.filename else str(error)
        )
    except MemoryError:
        message = "There is not enough memory for this."
    except (ValueError, ModuleNotFoundError) as error:
        message = str(error)
    finally:
        gc.freeze()  # Nothing needs collecting at exit either.
    print(prefix + message, file=sys.stderr)
    sys.exit(status)


def check_files(inputs: dict[str, str], outputs: list[str | None]) -> None:
    """Fail before any long work if an input is missing, or an output is unwritable or in use.

    `inputs` gives the path for each kind of file.
    """
    for kind, path in inputs.items():
        if path != "-" and not os.path.exists(path):
            raise ValueError(f"can't open {kind} file {path}: {os.strerror(errno.ENOENT)}")
    taken = [os.path.realpath(path) for path in inputs.values()]
    for path in filter(None, outputs):
        if os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path)):
            continue
        real = os.path.realpath(path)
        if real in taken:
            raise ValueError(f"Writing to {path} would replace another file of this command.")
        if os.path.isdir(real) or not os.access(os.path.dirname(real), os.W_OK):
            raise ValueError(f"can't write {path}: it is a folder, or is not in a writable one.")
        taken.append(real)
