"""Building a fit's problems, solving them, and assembling the machine."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from kerneltrick.gram.base import Gram, Terms
from kerneltrick.model.expansions import AnyKernel
from kerneltrick.model.machine import Machine
from kerneltrick.model.pairs import class_pairs
from kerneltrick.model.probability import Calibration
from kerneltrick.runtime.arrays import Array, offsets_of
from kerneltrick.runtime.progress import progress_bar
from kerneltrick.solver.batch import solve
from kerneltrick.solver.problem import (
    Problems,
    Settings,
    Solutions,
    Status,
    Tolerance,
    Variables,
    make_feasible,
)
from kerneltrick.training.calibration import fold_weights, sigmoids
from kerneltrick.training.dataset import OVERFLOW, Dataset
from kerneltrick.training.formulations import Formulation, NuClassification
from kerneltrick.training.layouts import Layout
from kerneltrick.training.margins import Pairs, halves, solve_with_margins
from kerneltrick.training.samples import shared_out
from kerneltrick.training.scale import RowScale
from kerneltrick.training.warm_start import Memory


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
    """Of those problems, and then of each calibration fold's."""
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
    is_stalled = outcomes["status"] == Status.STALLED
    if not is_stalled.any() or not (scale := np.ptp(linear)):
        return
    stalled = outcomes[is_stalled]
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


class Trainer:
    def __init__(
        self, data: Dataset, kernel: AnyKernel, formulation: Formulation, layout: Layout
    ) -> None:
        layout = layout if data.weight.all() else layout.only(data.weight[layout.sample] > 0)
        self.data, self.kernel, self.formulation, self.layout = data, kernel, formulation, layout
        self._variable_weight = layout.factor * data.weight[layout.sample]
        self.weight = layout.weight_by_sign(self._variable_weight)
        self._solve = data.remote.solve if data.remote else solve
        self._watched: list[tuple[Array | slice, Array]] = []

    def memory(self) -> Memory | None:
        """β as it is now, while another thread trains. It need not be feasible."""
        if not self._watched:
            return None
        beta, none = np.zeros(len(self.layout.sample)), np.zeros(len(self.layout.functions), bool)
        for places, part in self._watched:
            beta[places] = np.nan_to_num(part, posinf=0, neginf=0)
        return Memory.of(beta, none, self.layout, self.data.samples, self.formulation.C)

    def _problems(self, sample_weight: Array, start: Array | None = None) -> Problems:
        layout, formulation = self.layout, self.formulation
        weight = sample_weight[layout.sample]
        box = np.where(weight > 0, formulation.C, 0) * layout.factor * weight
        is_negative = layout.sign < 0
        variables = Variables(
            rows=self.data.gram_rows[layout.sample],
            linear=formulation.linear(layout.sign, layout.target),
            lower=np.where(is_negative, -box, 0),
            upper=np.where(is_negative, 0, box),
            group=is_negative * np.int64(formulation.has_two_groups),
            beta=np.zeros(len(box)) if start is None else start,
        )
        problems = Problems(variables, layout.offsets)
        is_whole = sample_weight is self.data.weight
        by_sign = self.weight if is_whole else layout.weight_by_sign(layout.factor * weight)
        totals = formulation.totals(by_sign)
        if start is not None or totals.any():
            make_feasible(problems, totals)
        return problems

    def _restore_margins(
        self,
        gram: Gram,
        family: list[Problems],
        solutions: list[Solutions],
        settings: Settings,
        thin: Array,
    ) -> Array:
        """Replace the solutions of a ν-classifier's `thin` problems, and return how each ν rose."""
        data, parts = self.data, [problems.among(thin)[0] for problems in family]
        first, places = family[0].among(thin)
        # Two classes may lie far closer together than the rows do as a whole.
        own = (first.variables.at(first.span(k, k + 1)) for k in range(first.size))
        scales = (RowScale(gram, each.rows, each.upper - each.lower) for each in own)
        widest = np.array([scale.spread * scale.typical_weight for scale in scales])
        is_trained, is_scored = (half[self.layout.sample[places]] for half in halves(data))
        unwatched = settings.portable(settings.scales, settings.threads)

        def solver(
            problems: Problems, tolerance: Tolerance, scales: Array, variants: Sequence[Problems]
        ) -> list[Solutions]:
            own = replace(unwatched, tolerance=tolerance, scales=scales, deadline=settings.deadline)
            return self._solve(gram, problems, own, variants)

        pairs = Pairs(parts, is_trained, is_scored, widest)
        better, rises = solve_with_margins(pairs, settings.tolerance.loosest, solver)
        for solution, part in zip(solutions, better, strict=True):
            solution.put(thin, places, part)
        all_rises = np.ones(family[0].size)
        all_rises[thin] = rises
        return all_rises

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

        formulation.check(self.weight, name_of)
        _, gram, shift = data.kernel_values(self.kernel, formulation.sums_to_zero)
        start = previous.start(layout, data.samples, formulation.C) if previous else None
        problems, folds = self._problems(data.weight, start), []
        scale = RowScale(gram, data.gram_rows, self._variable_weight)
        tolerance = formulation.tolerance(options.tol, self.weight, scale)
        if calibration_seed is not None:
            training, scoring = fold_weights(data, calibration_seed)
            folds = [self._problems(weight) for weight in training]
        with progress_bar(problems.size, options.verbose) as progress:
            settings = Settings(
                tolerance,
                layout.scales,
                data.threads,
                options.cache_bytes,
                options.shrinking,
                options.max_steps,
                options.deadline,
                progress,
                lambda places, beta: self._watched.append((places, beta)),
            )
            solution, *fold_solutions = solutions = self._solve(gram, problems, settings, folds)
        raised_nu = None
        if isinstance(formulation, NuClassification):
            thin = np.flatnonzero(formulation.lacks_margin(solution.outcomes, tolerance))
            if len(thin):
                rises = self._restore_margins(gram, [problems, *folds], solutions, settings, thin)
                raised_nu = formulation.raised(rises, self.weight)

        _check_meaningful(solution.outcomes, problems.variables.linear, formulation)
        factors, intercept = formulation.finish(solution.outcomes, tolerance)
        if shift is not None:
            moved = np.bincount(layout.problem, solution.beta * shift[problems.variables.rows])
            intercept = intercept - factors * moved
            self._doubt_moving(solution, shift, tolerance)
        if not (np.isfinite(solution.beta).all() and np.isfinite(intercept).all()):
            raise ValueError(OVERFLOW)
        machine = self._machine(solution.beta, factors, intercept)
        if folds:
            machine.calibration = self._calibration(fold_solutions, scoring, tolerance)
        outcomes = [each.outcomes for each in (solution, *fold_solutions)]
        loosest = tolerance._replace(loosest=tolerance.loosest * layout.scales.min())
        was_held = solution.outcomes["gain"] > 1.05 * solution.outcomes["curvature"]
        memory = Memory.of(solution.beta, was_held, layout, data.samples, formulation.C)
        variables = problems.variables
        touches = bool((abs(solution.beta) >= variables.upper - variables.lower).any())
        functions = layout.functions
        return Fit(
            machine, formulation, loosest, memory, functions, outcomes, factors, touches, raised_nu
        )

    def _net(self, beta: Array) -> Array | None:
        """For a regressor, each problem's coefficient on each sample."""
        layout = self.layout
        has_pairs = len(layout.sample) > 1 and layout.sample[0] == layout.sample[1]
        return (beta[::2] + beta[1::2]).reshape(len(layout.functions), -1) if has_pairs else None

    def _doubt_moving(self, solution: Solutions, shift: Array, tolerance: Tolerance) -> None:
        """Moving the rows is exact only if Σβ = 0, which differences of large β can miss."""
        if (net := self._net(solution.beta)) is None:
            return
        outcomes, excess = solution.outcomes, abs(net.sum(axis=1))
        doubt = excess * (excess > 1e-9 * abs(net).sum(axis=1)) * np.ptp(shift)
        outcomes["noise"] += doubt
        outcomes["doubt"] += doubt
        worst = outcomes["violation"] + outcomes["doubt"]
        is_spoilt = (doubt > 0) & (worst > tolerance.loosest * self.layout.scales)
        outcomes["status"][is_spoilt & (outcomes["status"] == Status.CONVERGED)] = Status.STALLED

    def _machine(self, beta: Array, factors: Array, intercept: Array) -> Machine:
        data, layout = self.data, self.layout
        if (net := self._net(beta)) is not None:
            # As they sum to zero, coefficients that are all of one sign are rounding residue.
            net[(net.min(axis=1) >= 0) | (net.max(axis=1) <= 0)] = 0
            beta = np.column_stack([net.ravel(), np.zeros(net.size)]).ravel()
        used = beta.nonzero()[0]
        unit = self.formulation.C * layout.factor[used]
        source, rows, coef = shared_out(data.samples, layout.sample[used], beta[used], unit)
        problem = layout.problem[used][source]

        is_support = np.zeros(len(data.row_classes), bool)
        is_support[rows] = True
        support = is_support.nonzero()[0]
        support = support[np.argsort(data.row_classes[support], kind="stable")]
        position = np.empty(len(is_support), np.int64)
        position[support] = np.arange(len(support))
        order = np.argsort(problem * len(support) + position[rows])
        count = len(layout.default_intercept)
        offsets = offsets_of(np.bincount(layout.functions[problem], minlength=count))
        terms = Terms(offsets, position[rows[order]], (coef * factors[problem])[order])
        intercepts = layout.default_intercept.copy()
        intercepts[layout.functions] = intercept
        sizes = np.bincount(data.row_classes[support], minlength=data.row_classes.max() + 1)
        return Machine(
            self.kernel, data.vectors(self.kernel, support), support, sizes, terms, intercepts
        )

    def _calibration(
        self, folds: list[Solutions], scoring: Array, tolerance: Tolerance
    ) -> Calibration:
        layout, values = self.layout, []
        for fold in folds:
            factors, intercept = self.formulation.finish(fold.outcomes, tolerance)
            values.append(fold.values * factors[layout.problem] + intercept[layout.problem])
        fitted = np.zeros((len(layout.default_intercept), 2))
        fitted[layout.functions] = sigmoids(layout, np.array(values), scoring[:, layout.sample])
        counts = np.bincount(
            self.data.classes[layout.sample], minlength=self.data.row_classes.max() + 1
        )
        return Calibration(fitted[:, 0].copy(), fitted[:, 1].copy(), counts > 0)
