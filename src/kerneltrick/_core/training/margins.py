"""ν-classification where the ν that was asked for leaves no margin.

If two classes overlap by more than ν, the optimum is w = 0 or too near it to tell, and dividing
by its margin would give a model of rounding noise. Such a pair is solved the other way round: the
margin ρ is fixed, and ν follows. That is C-classification with C = 1 / ρ, and its solution is the
ν-classifier's for that ν (Chang and Lin, "Training ν-support vector classifiers", 2001).

The first margin tried is the one of `SVC()`. A thinner one, and so a smaller ν, is taken only if it
classifies held-out rows clearly better, as it does for an intricate but clean boundary.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kerneltrick._core import policy
from kerneltrick._core.data.dataset import Dataset
from kerneltrick._core.data.folds import weighted_folds
from kerneltrick._core.gram.base import Gram
from kerneltrick._core.runtime.arrays import Array
from kerneltrick._core.solver.problem import Problems, Settings, Solutions, Status, Tolerance
from kerneltrick._core.training.scale import RowScale

_USUAL_SPREAD = 0.25
"""Rows with less variance than this in feature space start from a margin thinner than `SVC()`'s."""
_THINNING = 10
"""Each margin that is tried is this much thinner than the last."""
_SURE_TRIES, _MOST_TRIES = 4, 8
"""Past the sure tries, margins get thinner only while each is better than the last."""
_CLEAR_GAIN = 2.5
"""Standard errors by which a thinner margin must be more accurate."""
_TRIAL_TOLERANCE = 0.05
"""As a share of the margin. It is enough to count errors."""
_LEAST_RISE = 1.001

_TrialSolver = Callable[[Problems, float, Array, Sequence[Problems]], list[Solutions]]
"""It takes problems, a tolerance, each one's factor on it, and variants."""


class SolvedPart(NamedTuple):
    """Some of a fit's problems, solved, with all that is needed to solve them again."""

    data: Dataset
    gram: Gram
    sample: Array
    """For each variable."""
    problems: list[Problems]
    """The problems themselves, and then each calibration fold's."""
    solutions: list[Solutions]
    settings: Settings
    solve: Callable[[Problems, Settings, Sequence[Problems]], list[Solutions]]

    def among(self, chosen: Array) -> list[Problems]:
        return [problems.among(chosen) for problems in self.problems]

    def put(self, chosen: Array, better: list[Solutions]) -> None:
        places = self.problems[0].places(chosen)
        for solution, part in zip(self.solutions, better, strict=True):
            solution.put(chosen, places, part)


def restore_margins(solved: SolvedPart, thin: Array) -> Array:
    """Replace the solutions of the `thin` problems, and return the factor by which each ν rose."""
    data, settings = solved.data, solved.settings
    tol = settings.tolerance.loosest

    def solve(
        problems: Problems, tol: float, scales: Array, variants: Sequence[Problems]
    ) -> list[Solutions]:
        unwatched = settings.portable(scales, data.threads)
        own = replace(unwatched, tolerance=Tolerance(tol, tol), deadline=settings.deadline)
        return solved.solve(problems, own, variants)

    pairs = solved.problems[0].among(thin)
    sample = solved.sample[solved.problems[0].places(thin)]
    is_trained, is_scored = (half[sample] for half in _halves(data))
    widest = _widest_margins(solved.gram, pairs)
    margins = _best_margins(pairs, widest, is_trained, is_scored, solve)
    first, *folds = (_at_margin(problems, margins) for problems in solved.among(thin))
    solutions = solve(first, tol, np.minimum(margins, 1), folds)
    for solution in solutions:  # As a ν-classifier's, with a bias for each class.
        outcomes = solution.outcomes
        outcomes["biases"] = outcomes["biases"][:, :1] + np.outer(margins, [-1, 1])
        outcomes["gain"] = 0  # A ν-classifier's objective has no linear term.
    solved.put(thin, solutions)
    asked = np.bincount(pairs.owners(), abs(pairs.variables.beta))
    rises = np.bincount(pairs.owners(), abs(solutions[0].beta)) / asked

    # A pair whose ν did not rise has a margin after all, and one about this wide or wider.
    has_margin = rises < _LEAST_RISE
    if has_margin.any():
        first, *folds = solved.among(thin[has_margin])
        scales = np.minimum(margins[has_margin] / (policy.MARGIN_DIVISOR * tol), 1)
        solved.put(thin[has_margin], solve(first, tol, scales, folds))
    return np.where(has_margin, 1, rises)


def _halves(data: Dataset) -> tuple[Array, Array]:
    """For each sample: whether margins are fitted to it, and whether they are judged on it."""
    is_trained, is_scored = weighted_folds(data, 2, seed=0)
    return data.samples.total(1.0 * is_trained[1]) > 0, data.samples.total(1.0 * is_scored[1]) > 0


def _widest_margins(gram: Gram, pairs: Problems) -> Array:
    """Each in its pair's own units, as two classes may lie far closer than all rows do."""
    own = (pairs.variables.at(pairs.span(k, k + 1)) for k in range(pairs.size))
    scales = (RowScale(gram, each.rows, each.upper - each.lower) for each in own)
    return np.array(
        [min(each.unit, each.variance / _USUAL_SPREAD) * each.typical_weight for each in scales]
    )


def _at_margin(problems: Problems, margins: Array, start: Array | None = None) -> Problems:
    """The problems with these margins in place of their constraints on ν."""
    variables = problems.variables
    sign = np.where(variables.group == 0, 1, -1)  # Group 0 is a pair's first class.
    linear = sign * margins[problems.owners()]
    beta = np.zeros(len(linear)) if start is None else start
    return problems._replace(
        variables=variables._replace(linear=linear, group=np.zeros_like(variables.group), beta=beta)
    )


def _best_margins(
    pairs: Problems, widest: Array, is_trained: Array, is_scored: Array, solve: _TrialSolver
) -> Array:
    _, _, lower, upper, group, _ = pairs.variables
    bounds = {"lower": lower * is_trained, "upper": upper * is_trained}
    half = pairs._replace(variables=pairs.variables._replace(**bounds))
    best = widest.copy()
    beta, was_right = np.zeros(len(group)), np.zeros(len(group), bool)
    trying = np.arange(pairs.size)
    for attempt in range(_MOST_TRIES):
        margins = widest[trying] / _THINNING**attempt
        part, places = half.among(trying), half.places(trying)
        trial, owners = _at_margin(part, margins, beta[places]), part.owners()
        # Only a variant's values are known at every row.
        solution = solve(trial, _TRIAL_TOLERANCE, margins, [trial])[1]
        beta[places] = solution.beta
        is_first = solution.values + solution.outcomes["biases"][owners, 0] > 0
        is_right = is_first == (group[places] == 0)
        # McNemar's test, with each row counting as much as its weight.
        gains = ((upper - lower) * is_scored)[places] * (1.0 * is_right - was_right[places])
        gain, variance = np.bincount(owners, gains), np.bincount(owners, gains**2)
        is_better = (gain > _CLEAR_GAIN * np.sqrt(variance)) | (attempt == 0)
        best[trying[is_better]] = margins[is_better]
        was_right[places] = np.where(is_better[owners], is_right, was_right[places])
        goes_on = is_better | (attempt + 1 < _SURE_TRIES)
        trying = trying[goes_on & (solution.outcomes["status"] == Status.CONVERGED)]
        if not len(trying):
            break
    return best
