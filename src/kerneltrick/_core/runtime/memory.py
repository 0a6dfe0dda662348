"""How much memory a fit may spend on remembering kernel values."""

import functools
from contextlib import suppress
from pathlib import Path

import psutil

MEGABYTE = 2**20
_AUTOMATIC_LIMIT = 2000 * MEGABYTE
_CONTAINER_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"


@functools.cache
def _automatic() -> int:
    limits, process = [psutil.virtual_memory().total], psutil.Process()
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # There is none, or it reads "max".
            limits.append(int(Path(path).read_text()))
    if hasattr(process, "rlimit") and (limit := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        limits.append(max(0, limit - process.memory_info().vms))
    return min(_AUTOMATIC_LIMIT, int(min(limits)) // 8)


def cache_bytes(cache_size: float | None) -> int:
    """Bytes for a `cache_size` in MB. None is an eighth of the memory allowed, up to 2000 MB."""
    return _automatic() if cache_size is None else int(cache_size * MEGABYTE)
