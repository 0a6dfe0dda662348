"""`train`: building a fit's problems, solving them, and assembling the machine."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from kerneltrick._core.backends.base import Backend
from kerneltrick._core.data.dataset import OVERFLOW, Dataset
from kerneltrick._core.gram.base import Gram
from kerneltrick._core.gram.factory import stored_if_it_pays
from kerneltrick._core.gram.function import AnyKernel
from kerneltrick._core.model.machine import Machine
from kerneltrick._core.model.pairs import class_pairs
from kerneltrick._core.model.probability import Calibration
from kerneltrick._core.runtime.arrays import Array, GrowingArray
from kerneltrick._core.runtime.progress import Progress, progress_bar
from kerneltrick._core.solver.problem import (
    NO_LIMIT,
    Problems,
    Settings,
    Solutions,
    Status,
    Tolerance,
    Variables,
    make_feasible,
    summary_of,
)
from kerneltrick._core.training.assembly import Assembly, net_coefficients
from kerneltrick._core.training.calibration import Folds, fold_weights, sigmoids
from kerneltrick._core.training.formulations import Formulation, VariableFacts
from kerneltrick._core.training.grams import training_gram
from kerneltrick._core.training.layouts import Part
from kerneltrick._core.training.margins import SolvedPart
from kerneltrick._core.training.scale import RowScale
from kerneltrick._core.training.warm_start import Recorder, WarmStart

_SOLVED_SHARE = 1e-3
"""A hard margin that has stalled counts as found if its violation is below this share of p."""
_SWAMPED_SHARE = 0.25
"""Rounding of this share of p's range leaves the decision values meaningless."""
_ZERO_SUM = 1e-9
"""Coefficients that sum to less than this share of their sizes sum to zero."""


@dataclass(frozen=True)
class Options:
    """How far to solve, and with what resources."""

    tol: float = 1e-3
    cache_bytes: int = 0
    shrinking: bool = True
    max_steps: int = NO_LIMIT
    deadline: float = math.inf
    """On the clock of `time.monotonic`."""
    verbose: bool = False


@dataclass(frozen=True)
class Spec:
    """What to fit."""

    formulation: Formulation
    kernel: AnyKernel
    options: Options = field(default_factory=Options)
    class_weight: Array | None = None
    """For a classifier: a factor on each class's weights. Two classes must be left with some."""
    calibration_seed: int | None = None
    """If probabilities are wanted, the seed of their folds."""


@dataclass(frozen=True)
class Fit:
    """A machine, and how the solver arrived at it."""

    spec: Spec
    machine: Machine
    tolerance: Tolerance
    warm_start: WarmStart
    functions: Array
    """The decision functions that had a problem to solve."""
    outcomes: Array
    """Of those problems."""
    fold_outcomes: Array
    """Summaries of the calibration folds', if there were any."""
    factors: Array
    """What each problem's β was multiplied by."""
    touches_box: bool
    """Whether any variable is at its limit. If none is, the solution is that of every larger C."""
    raised_nu: Array | None
    """Each problem's ν, if some had to be raised to leave a margin."""

    @property
    def all_outcomes(self) -> Array:
        if not len(self.fold_outcomes):
            return self.outcomes
        return np.concatenate([self.outcomes, self.fold_outcomes])


def train(
    spec: Spec,
    data: Dataset,
    backend: Backend,
    start: WarmStart | None = None,
    *,
    gram: Gram | None = None,
    recorder: Recorder | None = None,
) -> Fit:
    """Fit a machine. Estimators, searches and LIBSVM's command all come here.

    Parameters
    ----------
    start
        An earlier solution to go on from, if it is of as many rows and problems.
    gram
        The matrix of `spec.kernel` on this data, if several fits share one.
    recorder
        From which another thread can take the solution so far.
    """
    trainer = _Trainer(spec, data, backend, recorder or Recorder())
    return trainer.train(start, gram)


class _Results(NamedTuple):
    """What some problems contribute to a fit, besides their coefficients."""

    outcomes: Array
    factors: Array
    intercept: Array
    nu_rises: Array
    touches_box: Array
    """How many variables are at their limits."""
    sigmoids: Array
    fold_outcomes: Array


class _Trainer:
    def __init__(self, spec: Spec, data: Dataset, backend: Backend, recorder: Recorder) -> None:
        self.spec, self.formulation = spec, spec.formulation
        self.data, self.backend, self.recorder = data, backend, recorder
        self.layout = spec.formulation.layout(data, spec.class_weight)
        self.sample_weight = self.layout.weighted(data.weight)
        self.weight_by_sign = self.layout.weight_by_sign(self.sample_weight)
        self.assembly = Assembly(data, self.layout)

    def train(self, start: WarmStart | None, gram: Gram | None) -> Fit:
        spec, data, layout = self.spec, self.data, self.layout
        self.formulation.check(self.weight_by_sign, self._name_of)
        self.recorder.begin(layout, data.samples, self.formulation.C, start)
        folds = None
        if spec.calibration_seed is not None:
            folds = fold_weights(data, spec.calibration_seed)
        with progress_bar(len(layout.functions), spec.options.verbose) as progress:
            tolerance, results = self._solve_parts(gram, folds, progress)

        # By now the Gram matrix's copy of the rows is gone, which makes room for the machine's.
        machine = self.assembly.machine(spec.kernel, results.intercept)
        if folds:
            slope, offset = np.zeros((2, len(layout.default_intercept)))
            slope[layout.functions], offset[layout.functions] = results.sigmoids.T
            present = np.bincount(data.classes, self.sample_weight, data.class_count) > 0
            machine.calibration = Calibration(slope, offset, present)
        return Fit(
            spec=spec,
            machine=machine,
            tolerance=tolerance._replace(loosest=tolerance.loosest * layout.scales.min()),
            warm_start=self.recorder.finished,
            functions=layout.functions,
            outcomes=results.outcomes,
            fold_outcomes=results.fold_outcomes,
            factors=results.factors,
            touches_box=bool(np.count_nonzero(results.touches_box)),
            raised_nu=self.formulation.raised_nu(results.nu_rises, self.weight_by_sign),
        )

    def _name_of(self, problem: int) -> str:
        names, function = self.data.class_names, self.layout.functions[problem]
        first, second = class_pairs(len(names))
        return f"the classes {names[first[function]]} and {names[second[function]]}"

    def _solve_parts(
        self, gram: Gram | None, folds: Folds | None, progress: Progress
    ) -> tuple[Tolerance, _Results]:
        data, layout, options = self.data, self.layout, self.spec.options
        if gram is None:
            may_centre = self.formulation.sums_to_zero
            gram = training_gram(data, self.spec.kernel, self.backend, may_centre)
        gram = stored_if_it_pays(
            gram, data.gram_rows, layout.sizes, options.cache_bytes, data.threads
        )
        scale = RowScale(gram, data.gram_rows, self.sample_weight)
        tolerance = self.formulation.tolerance(options.tol, self.weight_by_sign, scale)
        columns = [GrowingArray(len(layout.functions)) for _ in _Results._fields]
        for part in layout.parts():
            if not data.weight.all():
                part = part.only(data.weight[part.sample] > 0)
            settings = Settings(
                tolerance=tolerance,
                scales=layout.scales[part.problems],
                threads=data.threads,
                cache_bytes=options.cache_bytes,
                shrinking=options.shrinking,
                max_steps=options.max_steps,
                deadline=options.deadline,
                progress=progress.of_next_jobs(),
                watch=self.recorder.watch,
            )
            results = self._solve_part(part, gram, settings, folds)
            for column, piece in zip(columns, results, strict=True):
                column.append(piece)
        return tolerance, _Results(*(column.written for column in columns))

    def _problems(
        self, part: Part, linear: Array, fold_weight: Array | None, start: Array | None = None
    ) -> Problems:
        """Those of a part, with the samples' own weights or else with a fold's."""
        formulation = self.formulation
        weight = (self.data.weight if fold_weight is None else fold_weight)[part.sample]
        # A fold's zero weights leave no box, even where C or a class's weight is infinite.
        box = np.where(weight > 0, formulation.C * part.factor, 0) * weight
        is_negative = part.sign < 0
        variables = Variables(
            rows=self.data.gram_rows[part.sample],
            linear=linear,
            lower=np.where(is_negative, -box, 0),
            upper=np.where(is_negative, 0, box),
            group=(is_negative & formulation.has_two_groups).astype(np.int64),
            beta=np.zeros(len(box)) if start is None else start,
        )
        problems = Problems(variables, part.offsets)
        if fold_weight is None:
            by_sign = self.weight_by_sign[part.problems]
        else:
            by_sign = part.weight_by_sign(np.where(weight > 0, part.factor, 0) * weight)
        totals = formulation.totals(by_sign)
        if start is not None or totals.any():
            make_feasible(problems, totals)
        return problems

    def _solve_part(
        self, part: Part, gram: Gram, settings: Settings, folds: Folds | None
    ) -> _Results:
        data, formulation, tolerance = self.data, self.formulation, settings.tolerance

        def solve(
            problems: Problems, settings: Settings, variants: Sequence[Problems]
        ) -> list[Solutions]:
            return self.backend.solve(data, gram, problems, settings, variants)

        linear = formulation.linear(VariableFacts(part, data, gram))
        start = self.recorder.begin_part(part)
        problems = self._problems(part, linear, None, start)
        variants = [self._problems(part, linear, each) for each in folds.training] if folds else []
        solutions = solve(problems, settings, variants)
        nu_rises = formulation.revise(
            SolvedPart(data, gram, part.sample, [problems, *variants], solutions, settings, solve)
        )

        solution, *fold_solutions = solutions
        beta, outcomes, variables = solution.beta, solution.outcomes, problems.variables
        _check_meaningful(outcomes, linear, formulation)
        factors, intercept = formulation.finish(outcomes, tolerance)
        if (shift := gram.centring_shift) is not None:
            moved = np.bincount(part.problem, beta * shift[variables.rows])
            intercept = intercept - factors * moved
            if self.layout.has_both_signs:
                _allow_for_centring(part, solution, shift, tolerance.loosest * settings.scales)
        if not (np.isfinite(beta).all() and np.isfinite(intercept).all()):
            raise ValueError(OVERFLOW)

        self.recorder.end_part(beta, outcomes)
        self.assembly.add(part, beta, factors, formulation.C)
        touches_box = np.array([np.count_nonzero(abs(beta) >= variables.upper - variables.lower)])
        fitted, fold_outcomes = np.empty((0, 2)), outcomes[:0]
        if folds:
            fitted = self._sigmoids(part, fold_solutions, folds, tolerance)
            fold_outcomes = summary_of([fold.outcomes for fold in fold_solutions])
        return _Results(outcomes, factors, intercept, nu_rises, touches_box, fitted, fold_outcomes)

    def _sigmoids(
        self, part: Part, solutions: Sequence[Solutions], folds: Folds, tolerance: Tolerance
    ) -> Array:
        values = []
        for fold in solutions:
            factors, intercept = self.formulation.finish(fold.outcomes, tolerance)
            values.append(fold.values * factors[part.problem] + intercept[part.problem])
        return sigmoids(part, np.array(values), folds.scoring[:, part.sample])


def _check_meaningful(outcomes: Array, linear: Array, formulation: Formulation) -> None:
    """Refuse a solution that rounding has swamped. Without a box, that shows there is none."""
    stalled = outcomes[outcomes["status"] == Status.STALLED.value]
    if not len(stalled) or not np.ptp(linear):
        return
    scale, noise = np.ptp(linear), stalled["noise"].max()
    is_solved = (stalled["violation"] + stalled["noise"]).max() < _SOLVED_SHARE * scale
    if math.isinf(formulation.C) and not is_solved:
        raise ValueError(
            f"The data {formulation.infeasibility} with this kernel, so a hard margin (C=inf) "
            "has no solution in float64. Use a finite C, or a richer kernel."
        )
    if not noise < _SWAMPED_SHARE * scale:
        raise ValueError(
            f"At this scale of C and of the kernel's values, float64 rounding ({noise:.1g}) "
            "is larger than the decision values. Scale the features (StandardScaler), or lower C "
            "or gamma."
        )


def _allow_for_centring(part: Part, solution: Solutions, shift: Array, tol: Array) -> None:
    """Centring a regressor's rows is exact only if Σβ = 0, which large β can miss."""
    net, outcomes = net_coefficients(part, solution.beta), solution.outcomes
    excess = abs(net.sum(axis=1))
    error = np.where(excess > _ZERO_SUM * abs(net).sum(axis=1), excess, 0) * np.ptp(shift)
    outcomes["noise"] += error
    outcomes["error_bound"] += error
    is_spoilt = (error > 0) & (outcomes["violation"] + outcomes["error_bound"] > tol)
    outcomes["status"][is_spoilt & (outcomes["status"] == Status.CONVERGED)] = Status.STALLED
