"""The solver for problems whose Gram matrix is not worth holding whole.

Each round optimises a working set, and updates the gradient of the active variables for those that
moved. Rounds run in float32 where they can. When the active variables are optimal, the rest catch
up, and every gradient that could matter is recomputed in float64; rounds then go on from those
values until they pass.
"""

from __future__ import annotations

import math
import time
from typing import Any

import numpy as np

from kerneltrick.gram.base import Gram, padded
from kerneltrick.runtime.arrays import Array, aligned
from kerneltrick.solver.block import improve
from kerneltrick.solver.gradient import Gradient
from kerneltrick.solver.optimality import assess, target
from kerneltrick.solver.problem import OUTCOME, Settings, Status, Variables
from kerneltrick.solver.selection import contenders, select

T = dict(fresh=256, kept=768, reduce=0.1, idle=0.3, first=1.0, reach=0.05, trace=0)

_EPSILON = float(np.finfo(np.float64).eps)


def distinct(rows: Array) -> tuple[Array, Array]:
    """The distinct values of a sorted array, and each entry's position among them."""
    is_new = np.ones(len(rows), bool)
    np.not_equal(rows[1:], rows[:-1], out=is_new[1:])
    return rows[is_new], is_new.cumsum() - 1


class WorkingSetSolver:
    """Solves one problem in place, from a feasible `variables.beta`."""

    def __init__(
        self, variables: Variables, point: Array, gradient: Gradient, settings: Settings, job: int
    ) -> None:
        self.variables, self.point, self.gradient = variables, point, gradient
        self.settings, self.job = settings, job
        self.steps = 0
        self._groups = 1 + int(variables.group.max(initial=0))
        self._start = variables.beta.copy()
        self._offset = float(abs(variables.linear).max(initial=0))
        self._first_violation = 0.0
        self._scratch = np.empty(0, np.uint8)

    def _coef(self) -> Array:
        return np.bincount(self.point, self.variables.beta, len(self.gradient.rows))

    def _points_of(self, mask: Array) -> Array:
        points = np.zeros(len(self.gradient.rows), bool)
        points[self.point[mask]] = True
        return points

    def _limit(self) -> Status | None:
        if self.steps >= self.settings.max_steps:
            return Status.MAX_ITER
        is_late = self.steps and time.monotonic() > self.settings.deadline
        return Status.TIME_LIMIT if is_late else None

    def solve(self) -> Any:
        """Return an `OUTCOME`."""
        gradient, outcomes = self.gradient, np.zeros(1, OUTCOME)
        outcome = outcomes[0]
        gradient.wake(self._coef())
        best, setbacks, tightening, reach = math.inf, 0, 0.9, math.inf
        while True:
            is_sound = self._descend(reach, tightening)
            status = self._limit()
            is_rough = gradient.working.dtype != np.float64
            if is_rough and not is_sound and not status:
                self._use_float64(from_start=True)
                reach = math.inf
                continue
            is_checked = status is not Status.TIME_LIMIT and self._refresh(outcomes, status)
            assess(gradient.values[self.point], self.variables, outcomes, 0)
            violation, noise = outcome["violation"], outcome["noise"]
            goal = target(self.settings.tolerance, *outcome["levels"])
            if T["trace"]:
                print("  check", is_checked, violation, noise, gradient.kernel_values / 1e6)
            if is_checked and violation + noise <= goal:
                status = Status.CONVERGED
            elif is_checked and not status:
                setbacks += not violation < best / 2
                best, tightening = min(best, violation), max(0.2, 0.9 * tightening - noise / goal)
                if not violation > 4 * noise and (noise > goal / 2 or setbacks > 2):
                    status = Status.STALLED
                elif not is_rough and (not is_sound or setbacks > 20):
                    status = Status.STALLED
                elif is_rough and setbacks > 2:
                    self._use_float64(from_start=False)
                    best, setbacks = math.inf, 0
            if status is not None:
                outcome["status"], outcome["steps"] = status, self.steps
                outcome["kernel_values"] = gradient.kernel_values
                self.settings.progress.report(self.job, 1.0)
                return outcome
            reach = T["reach"] * self._first_violation / 2 if is_checked else violation

    def _use_float64(self, from_start: bool) -> None:
        if T["trace"]:
            print("  FLOAT64", from_start)
        gradient = self.gradient
        if from_start:
            self.variables.beta[:] = self._start
        gradient.restart(gradient.exact.caching(gradient.rows, self.settings.cache_bytes))
        gradient.wake(self._coef())

    def _refresh(self, outcomes: Array, status: Status | None) -> bool:
        """Wake every row that could matter and, unless they plainly fail, check them in float64."""
        gradient, variables, coef = self.gradient, self.variables, self._coef()
        drift = gradient.drift(coef)
        while True:
            doubt = gradient.error + drift
            wanted = self._points_of(contenders(variables, self.point, gradient.values, doubt, 0.0))
            if not drift[wanted].any():
                break
            wanted = self._points_of(
                contenders(variables, self.point, gradient.values, doubt + drift / 2, 0.0)
            )
            gradient.wake(coef, wanted)
            drift[wanted] = 0
        gradient.wake(coef, wanted)
        points = np.flatnonzero(wanted)
        assess(gradient.values[self.point], variables, outcomes, 0)
        goal = target(self.settings.tolerance, *outcomes[0]["levels"])
        error = gradient.error[points].max(initial=0)
        if not status and outcomes[0]["violation"] > max(10 * goal, 8 * error * self._trust):
            return False
        gradient.check(coef, points)
        outcomes[0]["noise"] = gradient.error[points].max(initial=0) + 4 * _EPSILON * self._offset
        return True

    @property
    def _trust(self) -> float:
        return 1.0 if self.gradient.working.dtype == np.float64 else 0.002

    def _square(self, rows: Array) -> Array:
        gram = self.gradient.working
        shape = len(rows), padded(len(rows))
        size = shape[0] * shape[1] * gram.dtype.itemsize
        if size > len(self._scratch):
            self._scratch = aligned((2 * size,), np.uint8)
        K = np.ndarray(shape, gram.dtype, self._scratch)
        gram.square(rows, K, self.gradient.threads)
        self.gradient.kernel_values += len(rows) ** 2
        return K.reshape(-1)

    def _descend(self, reach: float, tightening: float) -> bool:
        """Optimise the variables within `reach` of violating; return whether arithmetic held up."""
        gradient, variables = self.gradient, self.variables
        awake = ~gradient.asleep()
        mask = awake[self.point] & (variables.lower < variables.upper)
        if self.settings.shrinking and reach < math.inf:
            no_error = np.zeros(len(awake))
            mask &= contenders(variables, self.point, gradient.values, no_error, reach)
        active, chosen = np.flatnonzero(mask), np.empty(0, np.int64)
        while True:
            points, point = distinct(self.point[active])
            awake[points] = False
            gradient.put_to_sleep(np.flatnonzero(awake), self._coef())
            awake[:] = False
            awake[points] = True
            part, sums = variables.at(active), np.zeros((2, len(points)))
            sums[0] = gradient.values[points]
            targets = gradient.rows[points]
            ending, mass, chosen = self._run_rounds(part, point, targets, sums, chosen, tightening)
            variables.beta[active], gradient.values[points] = part.beta, sums[0]
            gradient.error[points] += gradient.error_of(gradient.working, targets, sums[1], mass)
            if ending is not None:
                return ending
            stays = contenders(part, point, sums[0], np.zeros(len(points)), 0.0)
            active, chosen = active[stays], (stays.cumsum() - 1)[chosen[stays[chosen]]]

    def _run_rounds(
        self,
        part: Variables,
        point: Array,
        targets: Array,
        sums: Array,
        chosen: Array,
        tightening: float,
    ) -> tuple[bool | None, float, Array]:
        """Run rounds on the active variables, `part`, whose Kβ and its magnitude are `sums`.

        Return True when they are done, False when rounding has taken over, or None when many can be
        dropped; then Σ |Δβ| and the last working set.
        """
        gradient, settings, count = self.gradient, self.settings, len(point)
        gram = gradient.working
        fresh = min(T["fresh"], max(64, count // 8))
        band, mass, values = np.array([[-np.inf, np.inf]] * 2), 0.0, sums[0]
        unit = 4 * float(np.finfo(gram.dtype).eps)
        noise = 0.0
        while True:
            previous = chosen
            chosen, violation, *levels, idle, free = select(
                part, point, values, previous, fresh, T["kept"], band, self._groups
            )
            goal = max(tightening * target(settings.tolerance, *levels), 4 * _EPSILON * self._offset)
            self._first_violation = self._first_violation or violation
            if gram.dtype == np.float64:
                goal = max(goal, noise)
            if not violation > goal or self._limit():
                return noise < self._first_violation or not noise, mass, chosen
            if not noise < 10 * self._first_violation:
                return False, mass, chosen
            if settings.shrinking and idle > T["idle"] * count and count > 256:
                if contenders(part, point, values, np.zeros(len(values)), 0.0).mean() < 1 - T["idle"]:
                    return None, mass, previous
            share = math.log(self._first_violation / violation) / math.log(
                max(2, self._first_violation / goal)
            )
            settings.progress.report(self.job, share, f"violation {violation:.1e}")
            tol = max(goal, T["reduce"] * violation)
            if count <= len(chosen) * 1.25:
                chosen = np.arange(count)
                tol = max(goal, T["reduce"] ** 2 * violation)
            limit = settings.max_steps - self.steps
            K = self._square(part.rows[chosen])
            t0 = time.perf_counter()
            steps, moved, change = improve(K, chosen, part, point, values, tol, limit)
            t1 = time.perf_counter()
            self.steps += steps
            if not len(moved):
                return violation < 2 * goal, mass, chosen
            gradient.add_product(gram, moved, change, targets, sums)
            if T["trace"]:
                print(f"active {count} free {free} ws {len(chosen)} moved {len(moved)} viol {violation:.2g} steps {steps} smo {1e3*(t1-t0):.1f} prod {1e3*(time.perf_counter()-t1):.1f} nsv {np.count_nonzero(self.variables.beta)}")
            mass += abs(change).sum()
            noise = unit * sums[1, point[chosen]].max()
