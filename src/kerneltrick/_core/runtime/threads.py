"""One thread pool for compiled code, safe under concurrent use, `fork` and Ctrl-C."""

import itertools
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager

import joblib

from kerneltrick._core import policy


class _Scope(threading.local):
    cancellations: tuple[Callable[[], object], ...] = ()
    """Each says whether something that this thread is working for has been given up."""


_scope = _Scope()
_pool: ThreadPoolExecutor
_cores = 0


def _reset() -> None:
    global _pool
    _pool = ThreadPoolExecutor(max_workers=1024, thread_name_prefix="kerneltrick")


_reset()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset)


def _usable_cores() -> int:
    global _cores
    _cores = _cores or joblib.cpu_count()  # It reads the container's quota from files.
    if hasattr(os, "sched_getaffinity"):
        return min(_cores, len(os.sched_getaffinity(0)))
    return _cores


def thread_count(n_jobs: int | None) -> int:
    """Threads for an `n_jobs` value: a negative one counts back from all cores, as in joblib."""
    if n_jobs is not None:
        return int(n_jobs if n_jobs > 0 else max(1, _usable_cores() + 1 + n_jobs))
    # joblib gives each worker process its share of the cores through this variable.
    limit = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if limit.isdecimal() and int(limit) > 0:
        return min(int(limit), _usable_cores())
    in_joblib_worker = joblib.parallel.get_active_backend()[0].nesting_level
    return 1 if in_joblib_worker else _usable_cores()


def stop_if_cancelled() -> None:
    """Raise if a `for_each` that this thread works for has failed or been interrupted."""
    for is_cancelled in _scope.cancellations:
        if is_cancelled():
            raise CancelledError


@contextmanager
def cancelled_when(*conditions: Callable[[], object]) -> Iterator[None]:
    """Stop the block's work, on all its threads, once one of these is true."""
    outer = _scope.cancellations
    _scope.cancellations = outer + conditions
    try:
        yield
    finally:
        _scope.cancellations = outer


def for_each(task: Callable[[int], object], count: int, threads: int) -> None:
    """Run `task(0)` to `task(count - 1)` on this thread and up to `threads - 1` others.

    After a failure or Ctrl-C, every thread stops at its next task, nested ones included, and the
    exception is raised once all have stopped.
    """
    if min(threads, count) <= 1:
        for index in range(count):
            stop_if_cancelled()
            task(index)
        return

    failures: list[BaseException] = []
    scope = (*_scope.cancellations, failures.__len__)
    tickets = itertools.count()

    def work() -> None:
        try:
            with cancelled_when(*scope):
                while (index := next(tickets)) < count:
                    stop_if_cancelled()
                    task(index)
        except BaseException as error:
            failures.append(error)

    helpers = []
    try:
        for _ in range(min(threads, count) - 1):
            helpers.append(_pool.submit(work))
        work()
        for future in helpers:
            if not future.cancel():
                future.result()
    except BaseException as error:
        failures.insert(0, error)
        for future in helpers:
            if not future.cancel():
                future.result()
    if failures:
        raise failures[0]


@contextmanager
def in_background(task: Callable[[int], object], count: int) -> Iterator[None]:
    """Let other threads run optional tasks during the block, and then wait for those that began."""
    futures = []
    try:
        for index in range(count):
            futures.append(_pool.submit(task, index))
        yield
    finally:
        for future in futures:
            if not future.cancel():
                future.result()


def for_ranges(
    task: Callable[[int, int], object],
    size: int,
    cycles: float,
    threads: int,
    multiple: int = 1,
    longest: int = 2**62,
) -> None:
    """Cover `range(size)`, about `cycles` of work in all, with calls of `task(start, stop)`.

    Each range but the last is a `multiple` long, and none is much over `longest`.
    """
    if cycles < 2 * policy.SHORTEST_TASK_CYCLES and size <= longest:
        task(0, size)
        return
    threads = max(1, min(threads, int(cycles / policy.SHORTEST_TASK_CYCLES)))
    pieces = threads * (1 + int(max(cycles / policy.LONGEST_TASK_CYCLES, size / longest) / threads))
    piece = max(1, -(-size // (pieces * multiple))) * multiple
    for_each(lambda i: task(i * piece, min(size, (i + 1) * piece)), -(-size // piece), threads)
