"""Timing several variants in turns, so that a slow spell of the machine falls on all of them."""

import time

_MOST_TURNS = 25


def in_turns(runs, seconds, least_turns=3):
    """For each run, what it returned in each turn. A first turn, which compiles, is left out."""
    for run in runs:
        run()
    turns, end = [], time.monotonic() + seconds
    while len(turns) < least_turns or (len(turns) < _MOST_TURNS and time.monotonic() < end):
        turns.append([run() for run in runs])
    return list(zip(*turns, strict=True))


def best_in_turns(runs, seconds):
    """For each run, the least of each of the times that it returns."""
    return [tuple(map(min, zip(*own, strict=True))) for own in in_turns(runs, seconds)]
