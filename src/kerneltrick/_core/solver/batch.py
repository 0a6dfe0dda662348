"""Solving many problems over one Gram matrix, each by the method that the policy gives it.

Small problems are solved from their whole blocks, many to a compiled call. Each of the others, and
any small one that this leaves unfinished, descends until `certificate` is satisfied.
"""

import dataclasses
import itertools
from collections.abc import Sequence

import numpy as np

from kerneltrick._core import policy
from kerneltrick._core.gram.base import FLOAT32, Gram, padded
from kerneltrick._core.policy import Method
from kerneltrick._core.runtime.arrays import Array, distinct
from kerneltrick._core.runtime.threads import for_each, stop_if_cancelled
from kerneltrick._core.solver.certificate import solve_certified
from kerneltrick._core.solver.gradient import Gradient
from kerneltrick._core.solver.methods.block import solve_whole
from kerneltrick._core.solver.methods.cached_rows import CachedRowsDescent
from kerneltrick._core.solver.methods.one_round import OneRoundDescent
from kerneltrick._core.solver.methods.working_sets import WorkingSetDescent
from kerneltrick._core.solver.problem import Problems, Settings, Solutions, Status, make_feasible
from kerneltrick._core.solver.state import Descent, SolverState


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
    sizes = problems.sizes
    is_small = policy.suits_whole_block(sizes, gram.cost)
    threads = settings.threads if gram.is_thread_safe else 1

    if runs := _runs(is_small, sizes, gram.cost):
        lengths = gram.lengths(problems.variables.rows)
        for_each(lambda k: batch.solve_small(*runs[k], lengths), len(runs), threads)

    rest = (~is_small | batch.is_unfinished).nonzero()[0]
    if len(rest):
        rest = rest[np.argsort(-sizes[rest], kind="stable")]
        float32 = _working_matrix(gram, problems.only(rest[0], rest[0] + 1))
        side_by_side, share = _shares(settings, threads, sizes[rest], gram, float32)

        def solve_large(k: int) -> None:
            # A small problem that has come this far is too ill-conditioned for float32.
            batch.solve_large(rest[k], gram if is_small[rest[k]] else float32, share)

        for_each(solve_large, len(rest), side_by_side)
    batch.solutions[0].outcomes["methods"] |= gram.integers
    if gram.is_stored:
        batch.solutions[0].outcomes["methods"] |= Method.STORED_MATRIX
    return batch.solutions


def _working_matrix(gram: Gram, largest: Problems) -> Gram:
    """What descents use, in a batch with this largest problem."""
    rows = largest.variables.rows
    distinct_rows = len(distinct(rows)[0])
    if policy.tries_rounded_rows(variables=len(rows), rows=distinct_rows, cost=gram.cost):
        return gram.as_rounded()
    return gram.as_float32()


def _runs(is_small: Array, sizes: Array, cost: float) -> list[tuple[int, int]]:
    """Ranges of consecutive small problems, each worth a task."""
    if len(sizes) == 1:
        return [(0, 1)] if is_small[0] else []
    cycles = policy.whole_block_cycles(sizes, cost) + policy.SMALL_PROBLEM_OVERHEAD
    if is_small.all() and cycles.sum() < policy.SMALL_PROBLEMS_TASK_CYCLES:
        return [(0, len(cycles))]
    run = np.where(is_small, cycles.cumsum() // policy.SMALL_PROBLEMS_TASK_CYCLES, -1)
    edges = [0, *(np.flatnonzero(np.diff(run)) + 1).tolist(), len(run)]
    return [(first, last) for first, last in itertools.pairwise(edges) if is_small[first]]


def _shares(
    settings: Settings, threads: int, sizes: Array, exact: Gram, working: Gram
) -> tuple[int, Settings]:
    """How many problems of these sizes are solved at once, and the threads and cache of each."""
    cache = min(settings.cache_bytes // min(len(sizes), policy.MOST_CACHES), exact.cache_limit)
    # A problem per thread has no serial part, but needs enough problems to go round.
    largest = int(sizes.max())
    side_by_side = min(threads, int(sizes.sum() / (policy.BALANCE * largest)))
    if working.cost > policy.READING_COST:
        used = min(cache, largest**2 * working.dtype.itemsize)
        side_by_side = min(side_by_side, settings.cache_bytes // max(1, used))
    side_by_side = max(1, side_by_side)
    share = dataclasses.replace(
        settings, threads=settings.threads // side_by_side, cache_bytes=cache
    )
    return side_by_side, share


class _Batch:
    """`versions[0]` are the problems themselves, and the others their variants."""

    def __init__(self, gram: Gram, versions: list[Problems], settings: Settings) -> None:
        self.gram, self.versions, self.settings = gram, versions, settings
        self.solutions = [Solutions.empty(problems) for problems in versions]
        self.solutions[0].beta[:] = versions[0].variables.beta
        settings.watch(slice(None), self.solutions[0].beta)
        self.is_unfinished = np.zeros(versions[0].size, bool)
        self._tightest = settings.tolerance.tightest * settings.scales

    def _start_variant(self, version: int, first: int, last: int) -> None:
        """From the problems' own solutions, made feasible for the variant."""
        problems = self.versions[version].only(first, last)
        variables, span = problems.variables, self.versions[version].span(first, last)
        slot = 2 * problems.owners() + variables.group
        totals = np.bincount(slot, variables.beta, 2 * (last - first)).reshape(-1, 2)
        beta = self.solutions[version].beta[span]
        beta[:] = self.solutions[0].beta[span]
        make_feasible(Problems(variables._replace(beta=beta), problems.offsets), totals)

    def solve_small(self, first: int, last: int, lengths: Array) -> None:
        """Solve a run of problems from their whole blocks. `lengths` goes by variable."""
        base, limit, tol = self.versions[0], self.settings.max_steps, self._tightest
        offsets = base.offsets[first : last + 1] - base.offsets[first]
        blocks = self.gram.squares(base.variables.rows[base.span(first, last)], offsets)
        bound = self.gram.rounding_error()
        for version, (problems, out) in enumerate(zip(self.versions, self.solutions, strict=True)):
            if version:
                self._start_variant(version, first, last)
            done = solve_whole(blocks, bound, lengths, problems, first, last, tol, limit, out)
            while done < last:
                stop_if_cancelled()
                sizes = np.diff(base.offsets[first : done + 1])
                rest = blocks[(sizes * padded(sizes)).sum() :]
                done = solve_whole(rest, bound, lengths, problems, done, last, tol, limit, out)
            outcomes = out.outcomes[first:last]
            failed = ~(outcomes["violation"] + outcomes["error_bound"] <= tol[first:last])
            if failed.any():
                linear_range = np.ptp(problems.variables.linear[problems.span(first, last)])
                is_swamped = ~(outcomes["noise"] < (linear_range or np.inf))
                outcomes["status"][is_swamped] = Status.STALLED
                self.is_unfinished[first:last] |= failed & ~is_swamped
        finished = last - first - np.count_nonzero(self.is_unfinished[first:last])
        self.settings.progress.report(first, int(finished))

    def solve_large(self, index: int, working: Gram, settings: Settings) -> None:
        """Solve one problem and its variants, descending on the values of `working`."""
        base = self.versions[0]
        span = base.span(index, index + 1)
        order = working.spatial_order(base.variables.rows[span])
        place = span if order is None else span.start + order
        rows, point = distinct(base.variables.rows[place])
        method = policy.choose_method(
            variables=len(point),
            rows=len(rows),
            cost=working.cost,
            has_cheap_products=working.has_cheap_products,
            is_remote=working.is_remote,
            is_in_spatial_order=order is not None,
            has_lazy_rows=working.has_lazy_rows(len(point)),
            starts_from_zero=not self.solutions[0].beta[place].any(),
            is_in_float32=working.dtype == FLOAT32,
        )
        if method is Method.WORKING_SETS:
            working = working.caching(rows, settings.cache_bytes)
        gradient = Gradient(rows, self.gram, working, settings.threads)

        def solve_version(version: int, gradient: Gradient, method: Method) -> None:
            out = self.solutions[version]
            variables = self.versions[version].variables.at(place)._replace(beta=out.beta[place])
            if not version:
                settings.watch(place, variables.beta)
            state = SolverState(variables, point, gradient, settings, index, order is not None)
            state.continue_from(out.outcomes[index])
            descent: Descent
            if method is Method.CACHED_ROWS:
                descent = CachedRowsDescent(state)
            elif method is Method.ONE_ROUND:
                descent = OneRoundDescent(state)
            else:
                descent = WorkingSetDescent(state, bool(method & Method.CACHED_ROWS))
            out.outcomes[index] = solve_certified(state, descent)
            if len(self.versions) > 1:  # Variants start from all values, and are scored on them.
                coef = state.coef()
                gradient.update(coef)
                gradient.mark_stale(np.arange(len(rows)), coef)
            out.beta[place] = variables.beta
            out.values[place] = gradient.values[point]

        solve_version(0, gradient, method)
        variants = len(self.versions) - 1
        if not variants:
            return
        # Variants keep cached rows in the same precision, or one round if that was enough.
        used = Method(int(self.solutions[0].outcomes["methods"][index]))
        if Method.CACHED_ROWS in used and gradient.working.dtype == working.dtype:
            method = Method.CACHED_ROWS
        elif Method.WORKING_SETS in used:
            method = Method.WORKING_SETS
        is_shareable = gradient.working.is_thread_safe and variants >= settings.threads
        side_by_side = settings.threads if is_shareable else 1

        def solve_variant(k: int) -> None:
            self._start_variant(k + 1, index, index + 1)
            solve_version(k + 1, gradient.fork(settings.threads // side_by_side), method)

        for_each(solve_variant, variants, side_by_side)
