"""How much memory a fit may spend on remembering kernel values."""

import functools

import psutil

MEGABYTE = 2**20
_AUTOMATIC_LIMIT = 2000 * MEGABYTE


@functools.cache
def _automatic() -> int:
    return min(_AUTOMATIC_LIMIT, int(psutil.virtual_memory().total) // 8)


def cache_bytes(cache_size: float | None) -> int:
    """Bytes for a `cache_size` in MB. None is an eighth of the machine's memory, up to 2000 MB."""
    return _automatic() if cache_size is None else int(cache_size * MEGABYTE)
