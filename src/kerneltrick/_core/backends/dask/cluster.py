"""Tasks and actors that stop when their caller does, and work that outlasts a lost worker."""

import asyncio
import pickle
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeAlias

import cloudpickle
from distributed import Client, Future, KilledWorker, get_client, get_worker
from distributed.actor import ProxyRPC

from kerneltrick._core.backends.base import Result
from kerneltrick._core.runtime.threads import cancelled_when

Reply: TypeAlias = Any
"""What a method of an actor returns, which is called by its name."""

_ATTEMPTS = 5
_GRAPH_BYTES = 2**20
"""Larger arguments go to a worker as data, as the scheduler would otherwise have to keep them."""
_PATIENCE = 0.1
"""Seconds between looks at whether a silent worker is still alive."""


class WorkerLost(Exception):
    """Data or state has gone with a worker, and must be placed again."""


@contextmanager
def connected(client: Client | str | None) -> Iterator[Client]:
    """From a client, a scheduler's address, or None for the default client."""
    if isinstance(client, str):
        with Client(client, set_as_default=False) as own:
            yield own
        return
    try:
        client = client or get_client()
    except ValueError:
        raise ValueError(
            "There is no Dask cluster to fit on. Create a distributed.Client, or pass one or its "
            "scheduler's address as client."
        ) from None
    yield client


def surviving(attempt: Callable[[], Result], recover: Callable[[], object]) -> Result:
    for _ in range(_ATTEMPTS):
        try:
            return attempt()
        except WorkerLost as error:
            cause = error
            recover()
            time.sleep(2 * _PATIENCE)  # Let the scheduler notice.
    raise RuntimeError(
        f"Workers or their data were lost {_ATTEMPTS} times at the same step. They may be running "
        "out of memory, or X may rest on scattered data, which Dask cannot make again."
    ) from cause


@contextmanager
def noticing_losses(client: Client) -> Iterator[None]:
    """Dask cancels what depends on scattered data that is lost."""
    try:
        yield
    except CancelledError as error:
        if client.status != "running":
            raise RuntimeError("The connection to the Dask scheduler has closed.") from error
        raise WorkerLost from error


def unique_key(name: str) -> str:
    return f"kerneltrick-{name}-{uuid.uuid4().hex}"


def scatter(client: Client, values: Sequence[object]) -> list[Future]:
    """Send data to the workers.

    Another thread does it. If Ctrl-C stopped it halfway, no future could release what has arrived.
    """
    keyed = {unique_key("data"): value for value in values}
    sender = ThreadPoolExecutor(1)
    sending = sender.submit(lambda: list(map(client.scatter(keyed).get, keyed)))
    sender.shutdown(wait=False)
    try:
        return sending.result()
    except OSError as error:
        raise WorkerLost from error
    except KeyboardInterrupt:
        sending.add_done_callback(lambda done: None if done.exception() else release(done.result()))
        raise


def _run(key: str, message: bytes, *shared: object) -> object:
    tasks = get_worker().state.tasks
    function, arguments = pickle.loads(message)
    with cancelled_when(lambda: key not in tasks or tasks[key].state == "cancelled"):
        return function(*shared, *arguments)


def submit(
    client: Client, function: Callable[..., object], shared: Sequence[Future], *arguments: object
) -> Future:
    """A task for `function(*shared, *arguments)`.

    Dask cannot stop a task that has started, so this one watches for being cancelled.
    """
    key = unique_key(function.__name__.strip("_"))
    message = cloudpickle.dumps((function, arguments))
    if len(message) > _GRAPH_BYTES:
        (message,) = scatter(client, [message])
    return client.submit(_run, key, message, *shared, key=key)


class _Host:
    """An actor around an object. Messages are pickled whole, which is faster than Dask's walk."""

    def __init__(self, key: str, make: Callable[..., object], *arguments: object) -> None:
        self._key, self._worker = key, get_worker()
        self._hosted = make(self._worker.state.nthreads, *arguments)

    def call(self, message: bytes) -> bytes:
        started = time.perf_counter()
        method, arguments = pickle.loads(message)
        result, fault = None, None
        try:
            with cancelled_when(lambda: self._key not in self._worker.state.actors):
                result = getattr(self._hosted, method)(*arguments)
        except Exception as error:
            fault = error
        return cloudpickle.dumps((result, fault, time.perf_counter() - started))


class Actors:
    """`make(threads, *arguments)` for each of some workers, kept there until `close`."""

    def __init__(
        self, client: Client, make: Callable[..., object], arguments: Mapping[str, Sequence[object]]
    ) -> None:
        self._client, self._futures = client, list[Future]()
        self._addresses: list[str | None] = []
        self.sent = self.received = 0
        """In bytes."""
        self.seconds: list[float] = []
        """What each actor took over the last call."""
        for worker, own in arguments.items():
            key, placing = unique_key("shard"), {"workers": [worker], "allow_other_workers": True}
            self._futures.append(
                client.submit(_Host, key, make, *own, key=key, actor=True, **placing)
            )

    def _check_alive(self) -> None:
        if any(future.status != "finished" for future in self._futures):
            with noticing_losses(self._client):
                raise CancelledError

    def _locate(self) -> None:
        with noticing_losses(self._client):
            for error in filter(None, (future.exception() for future in self._futures)):
                if isinstance(error, KilledWorker | OSError | RuntimeError):
                    raise WorkerLost(str(error)) from error
                raise error
            homes = self._client.who_has(self._futures)
        self._addresses = [next(iter(homes[future.key]), None) for future in self._futures]
        if None in self._addresses:
            raise WorkerLost

    async def _exchange(self, messages: dict[int, bytes]) -> list[Reply]:
        # Dask's proxy for an actor uses the default client, and can wait for ever on a dead one.
        client, calls = self._client, []
        for at, message in messages.items():
            address = self._addresses[at]
            rpc = (
                client.rpc(address)
                if client.direct_to_workers
                else ProxyRPC(client.scheduler, address)
            )
            calls.append(
                rpc.actor_execute(actor=self._futures[at].key, function="call", args=[message])
            )
        replies = asyncio.gather(*calls, return_exceptions=True)
        while not (await asyncio.wait([replies], timeout=_PATIENCE))[0]:
            self._check_alive()
        return replies.result()

    def call(self, method: str, arguments: Mapping[int, Sequence[object]]) -> list[Reply]:
        """Call some of the actors at once, each with its own arguments."""
        if not self._addresses:
            self._locate()
        self._check_alive()
        messages = {at: cloudpickle.dumps((method, own)) for at, own in arguments.items()}
        results, self.seconds = [], []
        for reply in self._client.sync(self._exchange, messages):
            if not isinstance(reply, dict) or reply.get("status") != "OK":
                raise WorkerLost(str(reply))
            result, error, seconds = pickle.loads(reply["result"])
            if error is not None:
                raise error
            results.append(result)
            self.seconds.append(seconds)
            self.received += len(reply["result"])
        self.sent += sum(map(len, messages.values()))
        return results

    def close(self) -> None:
        release(self._futures)


def release(futures: Sequence[Future]) -> None:
    """Let go at once, even if a traceback still refers to them."""
    for future in futures:
        future.release()
