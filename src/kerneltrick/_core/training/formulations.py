"""The five formulations, as instances of the solver's one quadratic program.

Every variable has a sign: it ranges from zero to sign × C × weight. A classifier has one variable
per sample, signed by its side of the pair. A regressor has two, one of each sign.

They are from Cortes and Vapnik, "Support-vector networks" (1995); Smola and Schölkopf, "A tutorial
on support vector regression" (2004); Schölkopf, Smola, Williamson and Bartlett, "New support vector
algorithms" (2000), for ν; and Schölkopf, Platt, Shawe-Taylor, Smola and Williamson, "Estimating the
support of a high-dimensional distribution" (2001), for one class.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from kerneltrick._core.data.dataset import Dataset
from kerneltrick._core.gram.base import Gram
from kerneltrick._core.runtime.arrays import Array
from kerneltrick._core.solver.problem import Status, Tolerance
from kerneltrick._core.training.layouts import Layout, PairLayout, Part, TargetLayout
from kerneltrick._core.training.margins import SolvedPart, restore_margins
from kerneltrick._core.training.scale import RowScale

_THINNEST_MARGIN = 1e-3
"""Of a ν-classifier, in the problem's own units. LIBSVM's default `tol` cannot resolve less."""
_RESOLVED_DIVISOR = 100
"""The tolerance goes down to this fraction of that, to tell on which side of it a margin lies."""
_DISTINCT, _SAFE = 5, 10
"""So many times its own error, a margin or an offset is not zero; and is safe to divide by."""
_STOPPED_MARGIN = 0.01
"""A fit that a limit has stopped keeps its margin if that is this share of a safe one."""
_OFFSET_DIVISOR = 20
"""A one-class problem is solved to this fraction of the least offset that it can have."""
_NOISE_SLACK, _LEAST_SLACK = 16, 1e-6
"""What a prediction's own rounding may add: in noises, and as a share of the tolerance."""
_NU_ROUNDING = 1e-12


class VariableFacts(NamedTuple):
    """What a formulation may know of some problems' variables."""

    part: Part
    data: Dataset
    gram: Gram

    @property
    def sign(self) -> Array:
        return self.part.sign

    @property
    def target(self) -> Array:
        return self.part.target

    @property
    def diagonal(self) -> Array:
        """k(x, x) at each. For the linear kernel, x is centred if Σβ must be zero."""
        return self.gram.diagonal(self.data.gram_rows[self.part.sample])


def _largest_nu(weight: Array) -> Array:
    return weight.min(axis=1) / weight.mean(axis=1)


def _has_ended(outcomes: Array) -> Array:
    status = outcomes["status"]
    return (status == Status.CONVERGED.value) | (status == Status.STALLED.value)


class Formulation:
    """The defaults are those of one problem, a positive variable on each sample, and Σβ = 0."""

    C: float = 1.0
    has_two_groups: ClassVar[bool] = False
    """Whether the variables of each sign have an equality constraint of their own."""
    sums_to_zero: ClassVar[bool] = True
    infeasibility: ClassVar[str] = "are not separable"

    def layout(self, data: Dataset, class_weight: Array | None) -> Layout:
        """The problems that there are, and their variables."""
        return TargetLayout(data.targets, has_both_signs=False)

    def linear(self, variables: VariableFacts) -> Array:
        """p, the objective's linear term."""
        return np.zeros(len(variables.sign))

    def totals(self, weight: Array) -> Array:
        """Each group's sum, from each problem's total weight of either sign: both (problems, 2)."""
        return np.zeros_like(weight)

    def check(self, weight: Array, name_of: Callable[[int], str]) -> None:
        """Raise if a problem with these total weights has no solution."""

    def tolerance(self, tol: float, weight: Array, scale: RowScale) -> Tolerance:
        """`tol`, tightened where the gradient's own scale is small."""
        return Tolerance(tol, tol)

    def revise(self, solved: SolvedPart) -> Array:
        """Replace any solutions that are of no use. Return the factor by which each ν rose."""
        return np.ones(solved.problems[0].size)

    def degeneracy(self, outcomes: Array, tolerance: Tolerance, nu: Array | None) -> str | None:
        """Why the optimum that was asked for is not the model, or not a meaningful one."""
        return None

    def raised_nu(self, rises: Array, weight: Array) -> Array | None:
        """Each problem's ν, from the factors by which they rose; None if none did."""
        return None

    def finish(self, outcomes: Array, tolerance: Tolerance) -> tuple[Array, Array]:
        """Each problem's factor from β to coefficients, and its intercept."""
        biases = outcomes["biases"]
        return np.ones(len(biases)), biases.mean(axis=1) if self.has_two_groups else biases[:, 0]


class _Classification(Formulation):
    def layout(self, data: Dataset, class_weight: Array | None) -> Layout:
        factors = np.ones(data.class_count) if class_weight is None else class_weight
        present = data.class_totals * factors > 0
        rows = None if data.rows.merges_equal_rows else data.gram_rows
        return PairLayout(data.classes, factors, present, rows)


@dataclass(frozen=True)
class CClassification(_Classification):
    C: float = 1.0

    def linear(self, variables: VariableFacts) -> Array:
        return variables.sign


@dataclass(frozen=True)
class NuClassification(_Classification):
    nu: float = 0.5
    has_two_groups = True

    def totals(self, weight: Array) -> Array:
        # A fold may hold a little less of one class than ν asks for.
        return np.outer(np.minimum(self.nu * weight.mean(axis=1), weight.min(axis=1)), [1, -1])

    def check(self, weight: Array, name_of: Callable[[int], str]) -> None:
        largest = _largest_nu(weight)
        if self.nu > largest.min() * (1 + _NU_ROUNDING):
            raise ValueError(
                f"specified nu is infeasible: {name_of(int(largest.argmin()))} are so unequal in "
                f"weight that nu can be at most {float(largest.min())!r}, not {self.nu}."
            )

    def tolerance(self, tol: float, weight: Array, scale: RowScale) -> Tolerance:
        # The solution is later divided by its margin, and its errors with it.
        typical = min(scale.typical_weight, self.nu * weight.sum(axis=1).min())
        least_margin = _THINNEST_MARGIN * min(scale.unit, scale.variance) * typical
        return Tolerance(tol, min(tol, least_margin / _RESOLVED_DIVISOR), least_margin)

    def raised_nu(self, rises: Array, weight: Array) -> Array | None:
        return np.minimum(self.nu * rises, _largest_nu(weight)) if rises.max() > 1 else None

    def _margins(self, outcomes: Array) -> tuple[Array, Array]:
        """Each problem's margin, and the least that its violation lets one tell from zero."""
        margins = (outcomes["biases"][:, 1] - outcomes["biases"][:, 0]) / 2
        return margins, outcomes["violation"] + outcomes["noise"]

    def revise(self, solved: SolvedPart) -> Array:
        """Raise ν where the optimum is w = 0, or too near it to tell apart."""
        outcomes, rises = solved.solutions[0].outcomes, super().revise(solved)
        margins, blur = self._margins(outcomes)
        least = np.maximum(solved.settings.tolerance.least_margin, _DISTINCT * blur)
        thin = np.flatnonzero(_has_ended(outcomes) & (margins < least))
        if len(thin):
            rises[thin] = restore_margins(solved, thin)
        return rises

    def degeneracy(self, outcomes: Array, tolerance: Tolerance, nu: Array | None) -> str | None:
        if nu is None:
            return None
        pairs = at_most = ""
        if len(nu) > 1:
            pairs = f" for {np.count_nonzero(nu > self.nu)} of {len(nu)} pairs of classes"
            at_most = " at most"
        return (
            f"The margin is zero at nu={self.nu}{pairs}: the classes overlap by more than that, so "
            f"nu must rise. This is the model at nu={nu.max():.6g}{at_most}, the smallest with a "
            "clear margin. To keep a lower nu, use a richer kernel."
        )

    def finish(self, outcomes: Array, tolerance: Tolerance) -> tuple[Array, Array]:
        margins, blur = self._margins(outcomes)
        # A fit that a limit has stopped may have no margin yet.
        least = np.maximum(_SAFE * blur, _LEAST_SLACK * tolerance.tightest)
        factor = 1 / np.where(margins > _STOPPED_MARGIN * least, margins, least)
        return factor, outcomes["biases"].mean(axis=1) * factor


@dataclass(frozen=True)
class OneClass(Formulation):
    nu: float = 0.5
    sums_to_zero = False

    def totals(self, weight: Array) -> Array:
        return self.nu * weight

    def tolerance(self, tol: float, weight: Array, scale: RowScale) -> Tolerance:
        total = self.nu * float(weight.sum()) * min(1.0, scale.variance)
        tol *= min(1.0, total)
        # With a kernel that fades, the offset can be as small as the mean coefficient.
        return Tolerance(tol, min(tol, total / scale.samples / _OFFSET_DIVISOR))

    def _lacks_margin(self, outcomes: Array, tolerance: Tolerance) -> bool:
        is_thin = abs(outcomes["biases"][0, 0]) < _DISTINCT * tolerance.tightest
        return bool(is_thin and _has_ended(outcomes)[0])

    def degeneracy(self, outcomes: Array, tolerance: Tolerance, nu: Array | None) -> str | None:
        if not self._lacks_margin(outcomes, tolerance):
            return None
        return (
            "The margin is zero, so there is no frontier, and the rows all count as inliers. A "
            "one-class SVM separates them from the origin, and with this kernel they surround it. "
            "Use kernel='rbf', or do not centre the features."
        )

    def finish(self, outcomes: Array, tolerance: Tolerance) -> tuple[Array, Array]:
        outcome = outcomes[0]
        offset = -float(outcome["biases"][0])
        if self._lacks_margin(outcomes, tolerance):
            slack = _SAFE * tolerance.tightest  # Rounding must not pick the outliers.
        else:
            # No row below its bound is further out than this, so all of the frontier is inside.
            slack = min(max(float(outcome["top"]) + offset, 0), tolerance.loosest)
            slack += _NOISE_SLACK * float(outcome["noise"]) + _LEAST_SLACK * tolerance.tightest
            # The offset keeps its sign, so that a row with no kernel value to speak of is outside.
            slack = min(slack, abs(offset) / 2)
        return np.ones(1), np.array([slack - offset])


class _Regression(Formulation):
    infeasibility = "cannot all be fitted within epsilon"

    def layout(self, data: Dataset, class_weight: Array | None) -> Layout:
        return TargetLayout(data.targets, has_both_signs=True)


@dataclass(frozen=True)
class EpsilonRegression(_Regression):
    C: float = 1.0
    epsilon: float = 0.1

    def linear(self, variables: VariableFacts) -> Array:
        return variables.target - variables.sign * self.epsilon


@dataclass(frozen=True)
class NuRegression(_Regression):
    C: float = 1.0
    nu: float = 0.5
    has_two_groups = True

    def linear(self, variables: VariableFacts) -> Array:
        return variables.target

    def totals(self, weight: Array) -> Array:
        return self.C * self.nu * weight * [0.5, -0.5]

    def tolerance(self, tol: float, weight: Array, scale: RowScale) -> Tolerance:
        # If the tube closes, a row's two variables overlap, and their violations add up.
        return Tolerance(tol, tol / 4)

    def check(self, weight: Array, name_of: Callable[[int], str]) -> None:
        if math.isinf(self.C):
            raise ValueError("NuSVR needs a finite C, as its coefficients sum to C × nu × rows.")
