"""Where a fit's time goes on one thread, and how much all threads gain."""

import functools
import time
import warnings
from collections import Counter
from contextlib import ExitStack, contextmanager
from unittest import mock

from benchmarks.turns import best_in_turns

PHASES = "set-up", "select", "SMO", "blocks", "move", "update", "check", "rest"
_SECONDS = 3.0


def _entry_points():
    """Each phase's functions. A call that is nested in another counts for the inner one."""
    from kerneltrick._core.gram.cache import CachedGram
    from kerneltrick._core.gram.formula import FormulaGram
    from kerneltrick._core.gram.linear import LinearGram
    from kerneltrick._core.gram.precomputed import PrecomputedGram
    from kerneltrick._core.gram.tiles.gram import TiledGram
    from kerneltrick._core.solver import batch
    from kerneltrick._core.solver.gradient import Gradient
    from kerneltrick._core.solver.methods import active, cached_rows, working_sets
    from kerneltrick._core.training import trainer
    from kerneltrick.svm import _base

    return {
        "set-up": [
            (_base, "prepare"),
            (_base, "specify"),
            (_base.diagnosis, "unequal_scales"),
            (trainer, "training_gram"),
            (FormulaGram, "as_float32"),
            (TiledGram, "spatial_order"),
        ],
        "select": [(active, "select"), (cached_rows, "select")],
        "SMO": [(working_sets, "improve"), (cached_rows, "_run_smo"), (batch, "solve_whole")],
        "blocks": [
            (working_sets.WorkingSetDescent, "_block"),
            (CachedGram, "append"),
            (trainer, "stored_if_it_pays"),
            *((kind, "squares") for kind in (TiledGram, LinearGram, PrecomputedGram)),
        ],
        "move": [(active.ActiveSet, "move")],
        "update": [(Gradient, "update"), (Gradient, "drift")],
        "check": [(Gradient, "recompute")],
    }


@contextmanager
def clocked():
    """Seconds by phase, of whatever runs on one thread within the block."""
    seconds, stack = Counter(), ["rest"]
    last = time.perf_counter()

    def charge():
        nonlocal last
        now = time.perf_counter()
        seconds[stack[-1]] += now - last
        last = now

    def timed(phase, function):
        def wrapper(*arguments, **options):
            charge()
            stack.append(phase)
            try:
                return function(*arguments, **options)
            finally:
                charge()
                stack.pop()

        return wrapper

    with ExitStack() as patches:
        for phase, places in _entry_points().items():
            for owner, name in places:
                wrapper = timed(phase, getattr(owner, name))
                patches.enter_context(mock.patch.object(owner, name, wrapper))
        last = time.perf_counter()
        yield seconds
        charge()


def _fit_seconds(model, X, y):
    start = time.perf_counter()
    model.fit(X, y)
    return (time.perf_counter() - start,)


def break_down(cases, folder, n_jobs):
    import kerneltrick

    warnings.simplefilter("ignore")
    print(f"| case | one thread, s | {' | '.join(PHASES)} | gain from threads | methods |")
    print("|---|" + "--:|" * (len(PHASES) + 2) + "---|")
    for case in cases:
        X, y, *_ = case.load(folder)
        alone, together = (
            getattr(kerneltrick, case.estimator)(**case.params, n_jobs=threads)
            for threads in (1, n_jobs)
        )
        runs = [functools.partial(_fit_seconds, model, X, y) for model in (alone, together)]
        (one,), (many,) = best_in_turns(runs, _SECONDS)
        with clocked() as seconds:
            alone.fit(X, y)
        shares = " | ".join(f"{100 * seconds[phase] / seconds.total():.0f}" for phase in PHASES)
        methods = ", ".join(alone.solve_report_.methods)
        print(f"| {case.name} | {one:.3f} | {shares} | {one / many:.2f}× | {methods} |", flush=True)
