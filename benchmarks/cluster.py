"""One large fit on one and two single-threaded workers, and a projection to many.

python -m benchmarks.cluster [ROWS ...]
"""

import collections
import sys
import time

import numpy as np
from distributed import Client, LocalCluster

import kerneltrick
import kerneltrick.dask
from benchmarks.contestants import best_time
from benchmarks.generated import classes
from benchmarks.suite import describe_machine
from kerneltrick._core.backends.dask import cluster

BYTES_PER_SECOND, LATENCY = 1.25e9, 2e-4
"""A 10 Gbit/s link to the driver, and what it adds to a round trip."""


def metered_fit(model, X, y):
    """Seconds in all and on the slowest worker, exchanges, rounds, and bytes each way."""
    totals, call = collections.Counter(), cluster.Actors.call

    def metered(actors, method, arguments):
        before, started = (actors.sent, actors.received), time.perf_counter()
        result = call(actors, method, arguments)
        sent, received = actors.sent - before[0], actors.received - before[1]
        totals.update(waiting=time.perf_counter() - started, calls=1, sent=sent, received=received)
        totals.update(work=sum(actors.seconds), slowest=max(actors.seconds))
        if method == "survey":
            totals.update(rounds=1, round_bytes=sent + received)
        return result

    cluster.Actors.call = metered
    try:
        totals["seconds"] = best_time(lambda: model.fit(X, y), 1)
    finally:
        cluster.Actors.call = call
    assert model.solve_report_.converged
    return totals


def on_workers(count, X, y):
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=count, silence_logs=60, **options) as local,
        Client(local) as client,
    ):
        model = kerneltrick.dask.SVC(client=client).fit(X[:25_000], y[:25_000])
        return min((metered_fit(model, X, y) for _ in range(2)), key=lambda t: t["seconds"])


def projected(one, two, workers):
    """Only the workers' own time is divided. Every worker is sent the moved rows."""
    work, serial = 2 * two["slowest"], two["seconds"] - two["slowest"]
    shared = two["sent"] - one["sent"]
    traffic = one["sent"] + (workers - 1) * shared + two["received"]
    return serial + work / workers + traffic / BYTES_PER_SECOND + two["calls"] * LATENCY


def main(sizes):
    print(describe_machine())
    for rows in sizes:
        X, y = classes(rows, class_sep=1.2, flip_y=0.03)
        model = kerneltrick.SVC(n_jobs=2).fit(X[:25_000], y[:25_000])
        here = np.min([best_time(lambda m=model, X=X, y=y: m.fit(X, y), 1) for _ in range(2)])
        one, two = on_workers(1, X, y), on_workers(2, X, y)
        rounds, driver = two["rounds"], two["seconds"] - two["slowest"]
        print(
            f"{rows:,} rows: in process {here:.1f} s; one worker {one['seconds']:.1f} s; two "
            f"{two['seconds']:.1f} s, {one['seconds'] / two['seconds']:.2f}× one, "
            f"{two['seconds'] / here:.2f}× the time in process\n"
            f"  {rounds} rounds, {two['calls']} exchanges; per round "
            f"{two['round_bytes'] / rounds / 1e3:.0f} kB and {driver / rounds * 1e3:.1f} ms "
            f"serial; {(two['sent'] + two['received']) / 1e6:.0f} MB in all\n"
            f"  projected: {projected(one, two, 16):.1f} s on 16 workers, "
            f"{projected(one, two, 128):.1f} s on 128",
            flush=True,
        )


if __name__ == "__main__":
    main([int(rows) for rows in sys.argv[1:]] or [25_000, 100_000, 500_000])
