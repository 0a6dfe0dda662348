"""ν-classification where the ν that was asked for leaves no margin.

If two classes overlap by more than ν, the optimum is w = 0 or too near it to tell, and dividing
by its margin would give a model of rounding noise. Such a pair is solved the other way round: the
margin ρ is fixed, and ν follows. That is C-classification with C = 1 / ρ, and its solution is the
ν-classifier's for that ν (Chang and Lin, "Training ν-support vector classifiers", 2001).

The first margin tried is the one of `SVC()`. A thinner one, and so a smaller ν, is taken only if it
classifies held-out rows clearly better, as it does for an intricate but clean boundary.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from kerneltrick.runtime.arrays import Array
from kerneltrick.solver.problem import Problems, Solutions, Status, Tolerance
from kerneltrick.training.dataset import Dataset

_THINNING = 10
"""Each margin that is tried is this much thinner than the last."""
_SURE_TRIES, _MOST_TRIES = 4, 8
"""Past the sure tries, margins get thinner only while each is better than the last."""
_CLEAR_GAIN = 2.5
"""Standard errors by which a thinner margin must be more accurate."""
_TRIAL_TOLERANCE = 0.05
"""As a share of the margin. It is enough to count errors."""
_LEAST_RISE = 1.001

Solver = Callable[[Problems, Tolerance, Array, Sequence[Problems]], list[Solutions]]
"""It takes problems, a tolerance, each one's factor on it, and variants."""


class Pairs(NamedTuple):
    """Some problems of a ν-classifier, whose group 0 is each pair's first class."""

    family: list[Problems]
    """The problems themselves, and then each calibration fold's."""
    is_trained: Array
    is_scored: Array
    """For each variable: whether margins are fitted to it, and whether they are judged on it."""
    widest: Array
    """For each problem, the first margin to try."""


def halves(data: Dataset) -> tuple[Array, Array]:
    """For each sample: whether margins are fitted to it, and whether they are judged on it."""
    if (fold := data.weighted_folds(2, seed=0)) is None:
        return data.weight > 0, data.weight > 0
    is_scored = data.samples.total(fold) > 0
    return ~is_scored, is_scored


def _at_margin(problems: Problems, margins: Array, start: Array | None = None) -> Problems:
    """The problems with these margins in place of their constraints on ν."""
    variables = problems.variables
    linear = (1 - 2 * variables.group) * margins[problems.owners()]
    beta = np.zeros(len(linear)) if start is None else start
    return problems._replace(
        variables=variables._replace(linear=linear, group=np.zeros_like(variables.group), beta=beta)
    )


def _best_margins(pairs: Pairs, solve: Solver) -> Array:
    whole = pairs.family[0]
    _, _, lower, upper, group, _ = whole.variables
    kept = pairs.is_trained
    half = whole._replace(
        variables=whole.variables._replace(lower=lower * kept, upper=upper * kept)
    )
    best, beta, was_right = pairs.widest.copy(), np.zeros(len(kept)), np.zeros(len(kept), bool)
    trying, tolerance = np.arange(whole.size), Tolerance(_TRIAL_TOLERANCE, _TRIAL_TOLERANCE)
    for attempt in range(_MOST_TRIES):
        margins = pairs.widest[trying] / _THINNING**attempt
        part, places = half.among(trying)
        trial, owners = _at_margin(part, margins, beta[places]), part.owners()
        # Only a variant's values are known at every row.
        solution = solve(trial, tolerance, margins, [trial])[1]
        beta[places] = solution.beta
        is_first = solution.values + solution.outcomes["levels"][owners, 0] > 0
        is_right = is_first == (group[places] == 0)
        # McNemar's test, with each row counting as much as its weight.
        gains = ((upper - lower) * pairs.is_scored)[places] * (1.0 * is_right - was_right[places])
        gain, variance = np.bincount(owners, gains), np.bincount(owners, gains**2)
        is_better = (gain > _CLEAR_GAIN * np.sqrt(variance)) | (attempt == 0)
        best[trying[is_better]] = margins[is_better]
        was_right[places] = np.where(is_better[owners], is_right, was_right[places])
        goes_on = is_better | (attempt + 1 < _SURE_TRIES)
        trying = trying[goes_on & (solution.outcomes["status"] == Status.CONVERGED)]
        if not len(trying):
            break
    return best


def solve_with_margins(pairs: Pairs, tol: float, solve: Solver) -> tuple[list[Solutions], Array]:
    """The family's solutions as a ν-classifier's, and the factor by which each pair's ν rose."""
    whole, margins = pairs.family[0], _best_margins(pairs, solve)
    first, *folds = (_at_margin(problems, margins) for problems in pairs.family)
    solutions = solve(first, Tolerance(tol, tol), np.minimum(margins, 1), folds)
    for solution in solutions:
        outcomes = solution.outcomes
        outcomes["levels"] = outcomes["levels"][:, :1] + np.outer(margins, [-1, 1])
        outcomes["gain"] = 0
    asked = np.bincount(whole.owners(), abs(whole.variables.beta))
    rises = np.bincount(whole.owners(), abs(solutions[0].beta)) / asked

    # A pair whose ν did not rise has a margin after all, and one about this wide or wider.
    if len(thin := np.flatnonzero(rises < _LEAST_RISE)):
        rises[thin] = 1
        (first, places), *rest = (problems.among(thin) for problems in pairs.family)
        scales = np.minimum(margins[thin] / (10 * tol), 1)
        again = solve(first, Tolerance(tol, tol), scales, [fold for fold, _ in rest])
        for solution, part in zip(solutions, again, strict=True):
            solution.put(thin, places, part)
    return solutions, rises
