"""Building a fit's problems, solving them, and assembling the machine."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kerneltrick._core.data.dataset import OVERFLOW, Dataset
from kerneltrick._core.data.remote import KernelValues
from kerneltrick._core.model.expansions import AnyKernel
from kerneltrick._core.model.machine import Machine
from kerneltrick._core.model.pairs import class_pairs
from kerneltrick._core.model.probability import Calibration
from kerneltrick._core.runtime.arrays import Array, Tape
from kerneltrick._core.runtime.progress import Progress, progress_bar
from kerneltrick._core.solver.batch import solve, stored_if_it_pays
from kerneltrick._core.solver.problem import (
    Problems,
    Settings,
    Solutions,
    Status,
    Tolerance,
    Variables,
    make_feasible,
    summary_of,
)
from kerneltrick._core.training import margins
from kerneltrick._core.training.assembly import Assembly, net_coefficients
from kerneltrick._core.training.calibration import Folds, fold_weights, sigmoids
from kerneltrick._core.training.formulations import Formulation, NuClassification
from kerneltrick._core.training.layouts import Layout, Part
from kerneltrick._core.training.scale import RowScale
from kerneltrick._core.training.warm_start import Memory, MemoryTape

_HELD_GAIN = 1.05
"""At an optimum that no box holds back, p·β equals βᵀKβ."""


@dataclass(frozen=True)
class Options:
    """How to solve, as the estimators' parameters say."""

    tol: float = 1e-3
    cache_bytes: int = 0
    shrinking: bool = True
    max_steps: int = 2**62
    deadline: float = math.inf
    verbose: bool = False


@dataclass(frozen=True)
class Fit:
    """A machine, and how the solver arrived at it."""

    machine: Machine
    formulation: Formulation
    tolerance: Tolerance
    memory: Memory
    functions: Array
    """The decision functions that had a problem to solve."""
    all_outcomes: list[Array]
    """Of those problems, and then summaries of the calibration folds'."""
    factors: Array
    """What each problem's β was multiplied by."""
    touches_box: bool
    """Whether any variable is at its limit. If none is, the solution is that of every larger C."""
    raised_nu: Array | None = None
    """Each problem's ν, if some had to be raised to leave a margin."""

    @property
    def outcomes(self) -> Array:
        return self.all_outcomes[0]


def _check_meaningful(outcomes: Array, linear: Array, formulation: Formulation) -> None:
    """Refuse a solution that rounding has swamped. Without a box, that shows there is none."""
    stalled = outcomes[outcomes["status"] == Status.STALLED.value]
    if not len(stalled) or not (scale := np.ptp(linear)):
        return
    if (
        math.isinf(formulation.C)
        and not (stalled["violation"] + stalled["noise"]).max() < 1e-3 * scale
    ):
        raise ValueError(
            f"The data {formulation.infeasibility} with this kernel, so a hard margin (C=inf) "
            "has no solution in float64. Use a finite C, or a richer kernel."
        )
    if not (noise := stalled["noise"].max()) < scale / 4:
        raise ValueError(
            f"At this scale of C and of the kernel's values, float64 rounding ({noise:.1g}) "
            "is larger than the decision values. Scale the features (StandardScaler), or lower C "
            "or gamma."
        )


class _Solved(NamedTuple):
    """What a part contributes to a fit, by problem."""

    outcomes: Array
    factors: Array
    intercept: Array
    sigmoids: Array
    nu_rises: Array
    fold_summaries: Array
    touches_box: Array


class _Underway(NamedTuple):
    """What another thread needs to see of the part that is being solved."""

    earlier: Memory
    part: Part
    watched: list[tuple[Array | slice, Array]]
    """The arrays in which its β changes, with their places. Later ones are newer."""


class Trainer:
    def __init__(
        self, data: Dataset, kernel: AnyKernel, formulation: Formulation, layout: Layout
    ) -> None:
        self.data, self.kernel, self.formulation, self.layout = data, kernel, formulation, layout
        self._sample_weight = layout.weighted(data.weight)
        self._weight = layout.weight_by_sign(self._sample_weight)
        self._solve = data.remote.solve if data.remote else solve
        self._previous: Memory | None = None
        problems, rows = len(layout.functions), len(data.row_classes)
        self._memories = MemoryTape(int(layout.sizes.sum()), problems, rows, formulation.C)
        self._assembly = Assembly(data, layout)
        self._current: _Underway | None = None

    def memory(self) -> Memory | None:
        """β as it is now, while another thread trains. It need not be feasible."""
        if (current := self._current) is None or not current.watched:
            return None
        (earlier, part, watched), problems = current, len(self.layout.functions)
        if len(self._memories.whole.was_held) == problems:
            return self._memories.whole
        beta = np.zeros(len(part.sample))
        for places, values in watched:
            beta[places] = np.nan_to_num(values, posinf=0, neginf=0)
        now = Memory.of(beta, np.zeros(part.size, bool), part, self.data.samples, earlier.C)
        before = self._previous or Memory.empty(problems, now.rows, now.C)
        return earlier.followed_by(now, before.among(slice(part.problems.stop, problems)))

    def _watch(self, places: Array | slice, beta: Array) -> None:
        assert self._current is not None
        self._current.watched.append((places, beta))

    def train(
        self,
        options: Options,
        labels: Array | None = None,
        previous: Memory | None = None,
        calibration_seed: int | None = None,
    ) -> Fit:
        data, layout, formulation = self.data, self.layout, self.formulation

        def name_of(problem: int) -> str:
            assert labels is not None
            a, b = (labels[side[layout.functions[problem]]] for side in class_pairs(len(labels)))
            return f"the classes {a} and {b}"

        formulation.check(self._weight, name_of)
        if previous and previous.suits(len(layout.functions), len(data.row_classes)):
            self._previous = previous
        folds = None if calibration_seed is None else fold_weights(data, calibration_seed)
        with progress_bar(len(layout.functions), options.verbose) as progress:
            tolerance, solved = self._solve_parts(options, folds, progress)
        # By now the Gram matrix's copy of the rows is gone, which makes room for the machine's.
        machine = self._assembly.machine(self.kernel, solved.intercept)
        if folds:
            slope, offset = np.zeros((2, len(layout.default_intercept)))
            slope[layout.functions], offset[layout.functions] = solved.sigmoids.T
            present = np.bincount(data.classes, self._sample_weight, data.class_count) > 0
            machine.calibration = Calibration(slope, offset, present)
        return Fit(
            machine,
            formulation,
            tolerance._replace(loosest=tolerance.loosest * layout.scales.min()),
            self._memories.whole,
            layout.functions,
            [solved.outcomes, solved.fold_summaries] if folds else [solved.outcomes],
            solved.factors,
            bool(solved.touches_box.any()),
            formulation.raised_nu(solved.nu_rises, self._weight),
        )

    def _solve_parts(
        self, options: Options, folds: Folds | None, progress: Progress
    ) -> tuple[Tolerance, _Solved]:
        data, layout = self.data, self.layout
        values = data.kernel_values(self.kernel, self.formulation.sums_to_zero)
        if not data.remote:
            gram = stored_if_it_pays(
                values.gram, data.gram_rows, layout.sizes, options.cache_bytes, data.threads
            )
            values = values._replace(gram=gram)
        scale = RowScale(values.gram, data.gram_rows, self._sample_weight)
        tolerance = self.formulation.tolerance(options.tol, self._weight, scale)
        tapes = [Tape(len(layout.functions)) for _ in _Solved._fields]
        for part in layout.parts():
            part = part if data.weight.all() else part.only(data.weight[part.sample] > 0)
            self._current = _Underway(self._memories.whole, part, [])
            settings = Settings(
                tolerance,
                layout.scales[part.problems],
                data.threads,
                options.cache_bytes,
                options.shrinking,
                options.max_steps,
                options.deadline,
                progress.of_next_jobs(),
                self._watch,
            )
            solved = self._solve_part(part, values, settings, folds)
            for tape, piece in zip(tapes, solved, strict=True):
                tape.append(piece)
        return tolerance, _Solved(*(tape.written for tape in tapes))

    def _problems(self, part: Part, sample_weight: Array, start: Array | None = None) -> Problems:
        formulation, weight = self.formulation, sample_weight[part.sample]
        # A fold's zero weights leave no box, even where C or a class's weight is infinite.
        box = np.where(weight > 0, formulation.C * part.factor, 0) * weight
        is_negative = part.sign < 0
        variables = Variables(
            rows=self.data.gram_rows[part.sample],
            linear=formulation.linear(part.sign, part.target),
            lower=np.where(is_negative, -box, 0),
            upper=np.where(is_negative, 0, box),
            group=is_negative * np.int64(formulation.has_two_groups),
            beta=np.zeros(len(box)) if start is None else start,
        )
        problems = Problems(variables, part.offsets)
        if sample_weight is self.data.weight:
            by_sign = self._weight[part.problems]
        else:
            by_sign = part.weight_by_sign(np.where(weight > 0, part.factor, 0) * weight)
        totals = formulation.totals(by_sign)
        if start is not None or totals.any():
            make_feasible(problems, totals)
        return problems

    def _solve_part(
        self, part: Part, values: KernelValues, settings: Settings, folds: Folds | None
    ) -> _Solved:
        data, formulation, tolerance = self.data, self.formulation, settings.tolerance
        start = self._previous.start(part, data.samples, formulation.C) if self._previous else None
        problems = self._problems(part, data.weight, start)
        variants = [self._problems(part, weight) for weight in folds.training] if folds else []
        solution, *of_folds = solutions = self._solve(values.gram, problems, settings, variants)
        rises, outcomes = np.ones(part.size), solution.outcomes
        if isinstance(formulation, NuClassification):
            thin = formulation.lacks_margin(outcomes, tolerance).nonzero()[0]
            if len(thin):
                family = margins.Family([problems, *variants], solutions, part.sample)
                rises[thin] = margins.restore(
                    data, values.gram, family, thin, settings, self._solve
                )

        _check_meaningful(outcomes, problems.variables.linear, formulation)
        factors, intercept = formulation.finish(outcomes, tolerance)
        if values.shift is not None:
            moved = solution.beta * values.shift[problems.variables.rows]
            intercept = intercept - factors * np.bincount(part.problem, moved)
            if self.layout.has_both_signs:
                _doubt_moving(part, solution, values.shift, tolerance.loosest * settings.scales)
        if not (np.isfinite(solution.beta).all() and np.isfinite(intercept).all()):
            raise ValueError(OVERFLOW)

        beta, variables = solution.beta, problems.variables
        was_held = outcomes["gain"] > _HELD_GAIN * outcomes["curvature"]
        self._memories.append(Memory.of(beta, was_held, part, data.samples, formulation.C))
        touches_box = np.array([(abs(beta) >= variables.upper - variables.lower).any()])
        self._assembly.add(part, beta, factors, formulation.C)
        fitted = self._sigmoids(part, of_folds, folds, tolerance) if folds else np.empty((0, 2))
        summaries = summary_of([fold.outcomes for fold in of_folds]) if folds else outcomes[:0]
        return _Solved(outcomes, factors, intercept, fitted, rises, summaries, touches_box)

    def _sigmoids(
        self, part: Part, solutions: Sequence[Solutions], folds: Folds, tolerance: Tolerance
    ) -> Array:
        values = []
        for fold in solutions:
            factors, intercept = self.formulation.finish(fold.outcomes, tolerance)
            values.append(fold.values * factors[part.problem] + intercept[part.problem])
        return sigmoids(part, np.array(values), folds.scoring[:, part.sample])


def _doubt_moving(part: Part, solution: Solutions, shift: Array, tol: Array) -> None:
    """Moving a regressor's rows is exact only if Σβ = 0, which differences of large β can miss."""
    net, outcomes = net_coefficients(part, solution.beta), solution.outcomes
    excess = abs(net.sum(axis=1))
    doubt = excess * (excess > 1e-9 * abs(net).sum(axis=1)) * np.ptp(shift)
    outcomes["noise"] += doubt
    outcomes["doubt"] += doubt
    is_spoilt = (doubt > 0) & (outcomes["violation"] + outcomes["doubt"] > tol)
    outcomes["status"][is_spoilt & (outcomes["status"] == Status.CONVERGED)] = Status.STALLED
