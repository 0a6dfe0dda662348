"""What all commands do alike: errors without tracebacks, and care for existing files."""

import errno
import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager


class UsageError(ValueError):
    """The arguments are wrong, so the usage text would help."""


@contextmanager
def reporting_errors(prefix: str, usage: str = "", status: int = 1) -> Iterator[None]:
    """Turn what a user can cause into a line on standard error, and an exit status."""
    try:
        gc.set_threshold(50_000)  # Collections would take a tenth of the time that imports do.
        yield
        sys.stdout.flush()
        return
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except UsageError as error:
        print(usage, end="")
        message, status = str(error), 1
    except OSError as error:
        message = (
            f"can't use file {error.filename}: {error.strerror}" if error.filename else str(error)
        )
    except MemoryError:
        message = "There is not enough memory for this."
    except (ValueError, ModuleNotFoundError) as error:
        message = str(error)
    finally:
        gc.freeze()  # Nor need they run at exit.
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
