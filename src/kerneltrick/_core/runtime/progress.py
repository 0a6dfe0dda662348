"""A progress bar that several threads can advance."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tqdm import tqdm


class Progress:
    """The share done of each of `total` jobs. Without a bar, it does nothing."""

    def __init__(self, bar: "tqdm | None" = None) -> None:
        self._bar, self.is_shown = bar, bar is not None
        self._shares: dict[int, float] = {}
        # Settings go to other processes without a bar, and a lock cannot be pickled.
        self._lock = threading.Lock() if self.is_shown else nullcontext()

    def of_next_jobs(self) -> "Progress":
        """The same bar, for further jobs that are numbered afresh."""
        return Progress(self._bar)

    def extend(self, jobs: int) -> None:
        """Raise the total, for work that is planned as it goes."""
        if self._bar is not None:
            self._bar.total += jobs

    def report(self, job: int, share: float, note: str = "") -> None:
        """`share` runs to 1, or to the number of jobs that `job` stands for. It never falls."""
        if self._bar is None:
            return
        with self._lock:
            gain = max(0.0, share - self._shares.get(job, 0.0))
            self._shares[job] = self._shares.get(job, 0.0) + gain
            self._bar.set_postfix_str(note, refresh=False)
            self._bar.update(min(gain, self._bar.total - self._bar.n))


@contextmanager
def progress_bar(total: int, visible: bool) -> Iterator[Progress]:
    if not visible:
        yield Progress()
        return
    from tqdm.auto import tqdm

    layout = "{l_bar}{bar}| {elapsed}{postfix}"
    with tqdm(total=total, desc="Fitting", bar_format=layout, miniters=0) as bar:
        yield Progress(bar)
