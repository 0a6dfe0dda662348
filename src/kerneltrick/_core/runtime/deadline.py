"""A time limit that holds in another process."""

import time


class PortableDeadline:
    """A time of `time.monotonic`, carried to another machine by the wall clock."""

    def __init__(self, monotonic: float) -> None:
        self._wall = monotonic - time.monotonic() + time.time()

    def here(self) -> float:
        return self._wall - time.time() + time.monotonic()
