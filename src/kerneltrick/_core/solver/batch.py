"""Solving many problems over one Gram matrix, each by the method that suits its size."""

import dataclasses
import itertools
from collections.abc import Sequence

import numpy as np

from kerneltrick._core.gram.base import Gram, padded
from kerneltrick._core.gram.cache import CachedGram
from kerneltrick._core.gram.function import FunctionGram
from kerneltrick._core.gram.precomputed import stored_whole
from kerneltrick._core.gram.stored import READING_COST
from kerneltrick._core.runtime.arrays import Array
from kerneltrick._core.runtime.threads import for_each, stop_if_cancelled
from kerneltrick._core.solver.certificate import solve_certified
from kerneltrick._core.solver.gradient import Gradient
from kerneltrick._core.solver.methods.block import solve_whole
from kerneltrick._core.solver.methods.cached_rows import ResidentDescent, suits_resident
from kerneltrick._core.solver.methods.pacing import Pacing
from kerneltrick._core.solver.methods.working_sets import ShrinkingDescent, distinct
from kerneltrick._core.solver.problem import Problems, Settings, Solutions, Status, make_feasible
from kerneltrick._core.solver.state import Search

_SMALL_CYCLES = 2.5e6
"""A problem is small if its whole float64 block costs less than this, or it has few variables."""
_FEW_VARIABLES = 200
_TASK_CYCLES = 4e6
_MOST_CACHES = 8
_STORING_COST, _MODEST_BYTES = 4 * READING_COST, 2**26
"""Values are stored whole above this cost if they take so little memory, or else at twice it."""
_FEW_VALUES = 2**22
_FEW_CALLED_VARIABLES = 1024
"""Problems this small need most of their values anyway."""


def _block_cycles(gram: Gram, sizes: Array) -> Array:
    return sizes * sizes * (gram.cost / 2 + 6.0)


def _is_small(sizes: Array, cycles: Array) -> Array:
    return (cycles < _SMALL_CYCLES) | (sizes <= _FEW_VARIABLES)


def stored_if_it_pays(gram: Gram, rows: Array, sizes: Array, budget: int, threads: int) -> Gram:
    """All of K, computed once, if problems of these sizes on these rows would cost more."""
    if isinstance(gram, FunctionGram):  # Every call has a price of its own, however small.
        pays = sizes.mean() <= _FEW_CALLED_VARIABLES
    elif len(sizes) > 1 and gram.cost > _STORING_COST:
        values = int((sizes * sizes)[_is_small(sizes, _block_cycles(gram, sizes))].sum())
        is_modest = 8 * len(rows) ** 2 <= _MODEST_BYTES or gram.cost > 2 * _STORING_COST
        pays = is_modest and values > max(_FEW_VALUES, 1.5 * len(rows) ** 2)
    else:
        return gram
    count = int(rows.max()) + 1
    return stored_whole(gram, count, threads) if pays and 8 * count**2 <= budget else gram


def solve(
    gram: Gram,
    problems: Problems,
    settings: Settings,
    variants: Sequence[Problems] = (),
) -> list[Solutions]:
    """Solve `problems`, and then each of `variants`.

    A variant has the same variables with other bounds, as a fold or another C does. It starts from
    the solution of the problem it varies, and shares its gradient and cache; its own start only
    gives each group's sum.
    """
    batch = _Batch(gram, [problems, *variants], settings)
    sizes = problems.offsets[1:] - problems.offsets[:-1]
    is_small = _is_small(sizes, cycles := _block_cycles(gram, sizes))
    threads = settings.threads if gram.is_thread_safe else 1

    if tasks := _runs(is_small, cycles + 2e4):
        batch.lengths = gram.lengths(problems.variables.rows)
    for_each(lambda task: batch.solve_small(*tasks[task]), len(tasks), threads)
    rest = (~is_small | batch.unfinished).nonzero()[0]
    if len(rest):
        working, rest = gram.rough(), rest[np.argsort(-sizes[rest], kind="stable")]
        # The allowance does not depend on the threads, so that the result does not either.
        allowance = min(settings.cache_bytes // min(len(rest), _MOST_CACHES), gram.cache_limit)
        # A problem per thread has no serial part, but needs enough problems to go round.
        largest = int(sizes[rest[0]])
        side_by_side = min(threads, int(sizes[rest].sum() / (1.4 * largest)) or 1)
        if working.cost > READING_COST:
            needed = min(allowance, largest**2 * working.dtype.itemsize)
            side_by_side = min(side_by_side, settings.cache_bytes // max(1, needed) or 1)
        share = dataclasses.replace(
            settings, threads=settings.threads // side_by_side, cache_bytes=allowance
        )
        for_each(
            lambda k: batch.solve_large(rest[k], working, share, not is_small[rest[k]]),
            len(rest),
            side_by_side,
        )
    return batch.solutions


def _runs(is_small: Array, cycles: Array) -> list[tuple[int, int]]:
    """Ranges of consecutive small problems, each worth a task."""
    if is_small.all() and cycles.sum() < _TASK_CYCLES:
        return [(0, len(cycles))]
    label = np.where(is_small, cycles.cumsum() // _TASK_CYCLES, -1)
    edges = [0, *(np.flatnonzero(np.diff(label)) + 1).tolist(), len(label)]
    return [(a, b) for a, b in itertools.pairwise(edges) if is_small[a]]


class _Batch:
    def __init__(self, gram: Gram, family: list[Problems], settings: Settings) -> None:
        self.gram, self.family, self.settings = gram, family, settings
        self.solutions = [Solutions.empty(problems) for problems in family]
        self.solutions[0].beta[:] = family[0].variables.beta
        settings.watch(slice(None), self.solutions[0].beta)
        self.unfinished = np.zeros(family[0].size, bool)
        self._tightest = settings.tolerance.tightest * settings.scales
        self.lengths = np.empty(0)
        """By variable, if there are small problems."""

    def _start_variant(self, member: int, first: int, last: int) -> None:
        own, offsets = problems = self.family[member].only(first, last)
        span = self.family[member].span(first, last)
        slot = 2 * problems.owners() + own.group
        totals = np.bincount(slot, own.beta, 2 * (last - first)).reshape(-1, 2)
        beta = self.solutions[member].beta[span]
        beta[:] = self.solutions[0].beta[span]
        make_feasible(Problems(own._replace(beta=beta), offsets), totals)

    def solve_small(self, first: int, last: int) -> None:
        base, settings = self.family[0], self.settings
        offsets = base.offsets[first : last + 1] - base.offsets[first]
        blocks = self.gram.squares(base.variables.rows[base.span(first, last)], offsets)
        bound = self.gram.rounding_error()
        tol, limit = self._tightest, settings.max_steps
        for member, (problems, out) in enumerate(zip(self.family, self.solutions, strict=True)):
            if member:
                self._start_variant(member, first, last)
            done = solve_whole(blocks, bound, self.lengths, problems, first, last, tol, limit, out)
            while done < last:
                sizes = np.diff(base.offsets[first : done + 1])
                rest = blocks[(sizes * padded(sizes)).sum() :]
                stop_if_cancelled()
                done = solve_whole(rest, bound, self.lengths, problems, done, last, tol, limit, out)
            outcomes = out.outcomes[first:last]
            failed = ~(outcomes["violation"] + outcomes["doubt"] <= tol[first:last])
            if failed.any():
                scale = np.ptp(problems.variables.linear[problems.span(first, last)]) or np.inf
                is_swamped = ~(outcomes["noise"] < scale)
                outcomes["status"][is_swamped] = Status.STALLED
                self.unfinished[first:last] |= failed & ~is_swamped
        settings.progress.report(first, last - first - int(self.unfinished[first:last].sum()))

    def solve_large(self, index: int, rough: Gram, settings: Settings, is_new: bool) -> None:
        span = self.family[0].span(index, index + 1)
        working = rough if is_new else self.gram
        order = working.preferred_order(self.family[0].variables.rows[span])
        place = span if order is None else span.start + order
        rows, point = distinct(self.family[0].variables.rows[place])
        is_resident = order is None and suits_resident(len(rows), len(point), working)
        if is_resident:
            working = CachedGram(working, rows, settings.cache_bytes)
        else:
            working = working.caching(rows, settings.cache_bytes)
        gradient = Gradient(rows, self.gram, working, settings.threads)

        def solve_member(member: int, gradient: Gradient) -> None:
            out = self.solutions[member]
            variables = self.family[member].variables.at(place)._replace(beta=out.beta[place])
            if not member:
                settings.watch(place, variables.beta)
            search = Search(variables, point, gradient, settings, Pacing(order is not None), index)
            search.steps = int(out.outcomes[index]["steps"])
            gradient.kernel_values = int(out.outcomes[index]["kernel_values"])
            stays = is_resident and gradient.working is working
            descent = ResidentDescent(search) if stays else ShrinkingDescent(search)
            out.outcomes[index] = solve_certified(search, descent)
            if len(self.family) > 1:
                coef = search.coef()
                gradient.wake(coef)
                gradient.put_to_sleep(np.arange(len(rows)), coef)
            out.beta[place], out.values[place] = variables.beta, gradient.values[point]

        def solve_variant(k: int) -> None:
            self._start_variant(k + 1, index, index + 1)
            fork = gradient.fork()
            fork.threads = settings.threads // side_by_side
            solve_member(k + 1, fork)

        solve_member(0, gradient)
        variants = len(self.family) - 1
        is_shareable = gradient.working.is_thread_safe and variants >= settings.threads
        side_by_side = settings.threads if is_shareable else 1
        for_each(solve_variant, variants, side_by_side)
