"""Timing several variants in turns, so that a slow spell of the machine falls on all of them."""

import time

_LEAST_TURNS, _MOST_TURNS = 3, 25


def best_in_turns(runs, seconds):
    """For each run, the least of each time that it returns. A first turn compiles."""
    for run in runs:
        run()
    turns, end = [], time.monotonic() + seconds
    while len(turns) < _LEAST_TURNS or (len(turns) < _MOST_TURNS and time.monotonic() < end):
        turns.append([run() for run in runs])
    return [tuple(map(min, zip(*own, strict=True))) for own in zip(*turns, strict=True)]
