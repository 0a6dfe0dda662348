"""Where a fit's time goes on one thread, how much of it is serial, and what threads gain."""

import functools
import sys
import time
import warnings
from collections import Counter
from contextlib import ExitStack, nullcontext
from unittest import mock

from benchmarks.turns import best_in_turns

PHASES = "set-up", "select", "SMO", "blocks", "move", "update", "check", "rest"
_SECONDS, _CLOCKED_RUNS = 2.0, 3
_PROJECTED_CORES = 8, 16


def _entry_points():
    """Each phase's functions. A call that is nested in another counts for the inner one."""
    from kerneltrick._core.gram.cache import CachedGram
    from kerneltrick._core.gram.formula import FormulaGram
    from kerneltrick._core.gram.linear import LinearGram
    from kerneltrick._core.gram.precomputed import PrecomputedGram
    from kerneltrick._core.gram.tiles.gram import TiledGram
    from kerneltrick._core.solver import batch, state
    from kerneltrick._core.solver.gradient import Gradient
    from kerneltrick._core.solver.methods import active, cached_rows
    from kerneltrick._core.training import trainer
    from kerneltrick.svm import _base

    return {
        "set-up": [
            (_base, "prepare"),
            (_base, "specify"),
            (_base.diagnosis, "unequal_scales"),
            (trainer, "training_gram"),
            (FormulaGram, "as_float32"),
            (TiledGram, "as_rounded"),
            (TiledGram, "spatial_order"),
        ],
        "select": [(active, "select"), (cached_rows, "select")],
        "SMO": [
            (state, "improve"),
            (cached_rows, "_run_smo"),
            (batch, "solve_whole"),
        ],
        "blocks": [
            (state.Descent, "_block"),
            (CachedGram, "append"),
            (trainer, "stored_if_it_pays"),
            *((kind, "squares") for kind in (TiledGram, LinearGram, PrecomputedGram)),
        ],
        "move": [(active.ActiveSet, "move")],
        "update": [(Gradient, "update"), (Gradient, "drift")],
        "check": [(Gradient, "recompute")],
    }


class _Clock:
    """Seconds by phase, and those that only one thread could have spent."""

    def __init__(self):
        self.seconds, self.serial = Counter(), 0.0
        self._phases, self._shared_depth = ["rest"], 0

    def start(self):
        self._last = time.perf_counter()

    def charge(self):
        now, phase = time.perf_counter(), self._phases[-1]
        self.seconds[phase] += now - self._last
        if not self._shared_depth or phase == "rest":  # Python's lock admits one thread.
            self.serial += now - self._last
        self._last = now

    def timed(self, phase, function):
        def wrapper(*arguments, **options):
            self.charge()
            self._phases.append(phase)
            try:
                return function(*arguments, **options)
            finally:
                self.charge()
                self._phases.pop()

        return wrapper

    def for_each(self, task, count, threads):
        """Run on this thread what several would have shared."""
        is_shared = min(count, threads) > 1
        self.charge()
        self._shared_depth += is_shared
        for index in range(count):
            task(index)
        self.charge()
        self._shared_depth -= is_shared


def clocked(action):
    """The clock of an action, all of whose tasks run on this thread."""
    from kerneltrick._core.gram.tiles import lazy_block
    from kerneltrick._core.runtime.threads import for_each

    with ExitStack() as patches:
        clock = _Clock()
        for phase, places in _entry_points().items():
            for owner, name in places:
                wrapper = clock.timed(phase, getattr(owner, name))
                patches.enter_context(mock.patch.object(owner, name, wrapper))
        for name, module in list(sys.modules.items()):
            if name.startswith("kerneltrick.") and vars(module).get("for_each") is for_each:
                patches.enter_context(mock.patch.object(module, "for_each", clock.for_each))
        patches.enter_context(
            mock.patch.object(lazy_block, "in_background", return_value=nullcontext())
        )
        clock.start()
        action()
        clock.charge()
    return clock


def _fit_seconds(model, X, y):
    start = time.perf_counter()
    model.fit(X, y)
    return (time.perf_counter() - start,)


def break_down(cases, folder, n_jobs):
    import kerneltrick

    warnings.simplefilter("ignore")
    columns = ["one thread, s", *PHASES, "gain from threads", "serial"]
    columns += [f"*projected:* {cores} cores" for cores in _PROJECTED_CORES]
    print(f"| case | {' | '.join(columns)} |\n|---|" + "--:|" * len(columns))
    for case in cases:
        X, y, *_ = case.load(folder)
        alone, together, split = (
            getattr(kerneltrick, case.estimator)(**case.params, n_jobs=threads)
            for threads in (1, n_jobs, 2)
        )
        runs = [functools.partial(_fit_seconds, model, X, y) for model in (alone, together)]
        (one,), (many,) = best_in_turns(runs, _SECONDS)
        clocks = [clocked(functools.partial(split.fit, X, y)) for _ in range(_CLOCKED_RUNS)]
        clock = min(clocks, key=lambda clock: clock.seconds.total())
        total = clock.seconds.total()
        serial = clock.serial / total
        cells = [f"{one:.3f}", *(f"{100 * clock.seconds[phase] / total:.0f}" for phase in PHASES)]
        cells += [f"{one / many:.2f}×", f"{100 * serial:.0f}"]
        cells += [f"*{1 / (serial + (1 - serial) / cores):.1f}×*" for cores in _PROJECTED_CORES]
        print(f"| {case.name} | {' | '.join(cells)} |", flush=True)
