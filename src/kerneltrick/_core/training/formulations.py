"""The five formulations, as instances of the solver's one quadratic program.

Every variable has a sign: it ranges from zero to sign × C × weight. A classifier has one variable
per sample, signed by its side of the pair. A regressor has two, one of each sign.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from kerneltrick._core.runtime.arrays import Array
from kerneltrick._core.solver.problem import Status, Tolerance
from kerneltrick._core.training.scale import RowScale

_THINNEST_MARGIN = 1e-3
"""Of a ν-classifier, in the problem's own units. LIBSVM's default `tol` cannot resolve less."""


def _largest_nu(weight: Array) -> Array:
    return weight.min(axis=1) / weight.mean(axis=1)


def _has_ended(outcomes: Array) -> Array:
    status = outcomes["status"]
    return (status == Status.CONVERGED.value) | (status == Status.STALLED.value)


class Formulation:
    """The defaults are those of a problem with one constraint, Σβ = 0."""

    C: float = 1.0
    has_two_groups: ClassVar[bool] = False
    """Whether the variables of each sign have an equality constraint of their own."""
    sums_to_zero: ClassVar[bool] = True
    infeasibility: ClassVar[str] = "are not separable"

    def linear(self, sign: Array, target: Array) -> Array:
        return np.zeros(len(sign))

    def totals(self, weight: Array) -> Array:
        """Each group's sum, from each problem's total weight of either sign: both (problems, 2)."""
        return np.zeros_like(weight)

    def check(self, weight: Array, name_of: Callable[[int], str]) -> None:
        """Raise if a problem with these total weights has no solution."""

    def tolerance(self, tol: float, weight: Array, scale: RowScale) -> Tolerance:
        """`tol`, tightened where the gradient's own scale is small."""
        return Tolerance(tol, tol)

    def raised_nu(self, rises: Array, weight: Array) -> Array | None:
        """Each problem's ν, from the factors by which they rose; None if none did."""
        return None

    def finish(self, outcomes: Array, tolerance: Tolerance) -> tuple[Array, Array]:
        """Each problem's factor from β to coefficients, and its intercept."""
        levels = outcomes["levels"]
        return np.ones(len(levels)), levels.mean(axis=1) if self.has_two_groups else levels[:, 0]


@dataclass(frozen=True)
class CClassification(Formulation):
    C: float = 1.0

    def linear(self, sign: Array, target: Array) -> Array:
        return sign


@dataclass(frozen=True)
class NuClassification(Formulation):
    nu: float = 0.5
    has_two_groups = True

    def totals(self, weight: Array) -> Array:
        # A fold may hold a little less of one class than ν asks for.
        return np.outer(np.minimum(self.nu * weight.mean(axis=1), weight.min(axis=1)), [1, -1])

    def check(self, weight: Array, name_of: Callable[[int], str]) -> None:
        largest = _largest_nu(weight)
        if self.nu > largest.min() * (1 + 1e-12):
            raise ValueError(
                f"specified nu is infeasible: {name_of(int(largest.argmin()))} are so unequal in "
                f"weight that nu can be at most {float(largest.min())!r}, not {self.nu}."
            )

    def tolerance(self, tol: float, weight: Array, scale: RowScale) -> Tolerance:
        # The solution is later divided by its margin, and its errors with it.
        typical = min(scale.typical_weight, self.nu * weight.sum(axis=1).min())
        least_margin = _THINNEST_MARGIN * min(scale.unit, scale.variance) * typical
        return Tolerance(tol, min(tol, least_margin / 100), least_margin)

    def raised_nu(self, rises: Array, weight: Array) -> Array | None:
        return np.minimum(self.nu * rises, _largest_nu(weight)) if rises.max() > 1 else None

    def _margins(self, outcomes: Array) -> tuple[Array, Array]:
        """Each problem's margin, and the least that its violation lets one tell from zero."""
        margins = (outcomes["levels"][:, 1] - outcomes["levels"][:, 0]) / 2
        return margins, outcomes["violation"] + outcomes["noise"]

    def lacks_margin(self, outcomes: Array, tolerance: Tolerance) -> Array:
        """Which problems have w = 0 as their optimum, or one too near it to tell apart."""
        margins, blur = self._margins(outcomes)
        return _has_ended(outcomes) & (margins < np.maximum(tolerance.least_margin, 5 * blur))

    def finish(self, outcomes: Array, tolerance: Tolerance) -> tuple[Array, Array]:
        margins, blur = self._margins(outcomes)
        # A fit that a limit has stopped may have no margin yet.
        least = np.maximum(10 * blur, 1e-6 * tolerance.tightest)
        factor = 1 / np.where(margins > 0.01 * least, margins, least)
        return factor, outcomes["levels"].mean(axis=1) * factor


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
        return Tolerance(tol, min(tol, total / scale.samples / 20))

    def lacks_margin(self, outcomes: Array, tolerance: Tolerance) -> Array:
        is_thin = abs(outcomes["levels"][0, 0]) < 5 * tolerance.tightest
        return _has_ended(outcomes) if is_thin else np.zeros(1, bool)

    def finish(self, outcomes: Array, tolerance: Tolerance) -> tuple[Array, Array]:
        outcome = outcomes[0]
        offset = -float(outcome["levels"][0])
        if self.lacks_margin(outcomes, tolerance)[0]:
            slack = 10 * tolerance.tightest  # With no margin, rounding must not pick the outliers.
        else:
            # No row below its bound is further out than this, so all of the frontier is inside.
            slack = min(max(float(outcome["top"]) + offset, 0), tolerance.loosest)
            slack += 16 * float(outcome["noise"]) + 1e-6 * tolerance.tightest
            # The offset keeps its sign, so that a row with no kernel value to speak of is outside.
            slack = min(slack, abs(offset) / 2)
        return np.ones(1), np.array([slack - offset])


class _Regression(Formulation):
    infeasibility = "cannot all be fitted within epsilon"


@dataclass(frozen=True)
class EpsilonRegression(_Regression):
    C: float = 1.0
    epsilon: float = 0.1

    def linear(self, sign: Array, target: Array) -> Array:
        return target - sign * self.epsilon


@dataclass(frozen=True)
class NuRegression(_Regression):
    C: float = 1.0
    nu: float = 0.5
    has_two_groups = True

    def linear(self, sign: Array, target: Array) -> Array:
        return target

    def totals(self, weight: Array) -> Array:
        return self.C * self.nu * weight * [0.5, -0.5]

    def tolerance(self, tol: float, weight: Array, scale: RowScale) -> Tolerance:
        # If the tube closes, a row's two variables overlap, and their violations add up.
        return Tolerance(tol, tol / 4)

    def check(self, weight: Array, name_of: Callable[[int], str]) -> None:
        if math.isinf(self.C):
            raise ValueError("NuSVR needs a finite C, as its coefficients sum to C × nu × rows.")
