"""The five formulations, as instances of the solver's one quadratic program.

Every variable has a sign: it ranges from zero to sign × C × weight. A classifier has one variable
per sample, signed by its side of the pair. A regressor has two, one of each sign.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from kerneltrick.runtime.arrays import Array
from kerneltrick.solver.problem import Tolerance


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

    def tolerance(self, tol: float, weight: Array, spread: Callable[[], float]) -> Tolerance:
        """`tol`, tightened where the gradient's own scale is small.

        `spread()` is the variance of the rows in feature space.
        """
        return Tolerance(tol, tol)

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
        largest = weight.min(axis=1) / weight.mean(axis=1)
        if self.nu > largest.min() * (1 + 1e-12):
            raise ValueError(
                f"specified nu is infeasible: {name_of(int(largest.argmin()))} are so unequal in "
                f"weight that nu can be at most {float(largest.min())!r}, not {self.nu}."
            )

    def tolerance(self, tol: float, weight: Array, spread: Callable[[], float]) -> Tolerance:
        # The solution is later divided by its margin, and its errors with it.
        scale = min(1.0, spread() * self.nu * weight.sum(axis=1).min()) or 1.0
        return Tolerance(tol, min(tol, 1e-5 * scale))

    def margins(self, outcomes: Array) -> Array:
        return (outcomes["levels"][:, 1] - outcomes["levels"][:, 0]) / 2

    def least_margin(self, outcomes: Array, tolerance: Tolerance) -> Array:
        """Below this, a margin cannot be told from zero."""
        return np.maximum(
            10 * (outcomes["violation"] + outcomes["noise"]), 1e-6 * tolerance.tightest
        )

    def finish(self, outcomes: Array, tolerance: Tolerance) -> tuple[Array, Array]:
        margins, least = self.margins(outcomes), self.least_margin(outcomes, tolerance)
        factor = 1 / np.where(margins > 0.01 * least, margins, least)
        return factor, outcomes["levels"].mean(axis=1) * factor


@dataclass(frozen=True)
class OneClass(Formulation):
    nu: float = 0.5
    sums_to_zero = False

    def totals(self, weight: Array) -> Array:
        return self.nu * weight

    def tolerance(self, tol: float, weight: Array, spread: Callable[[], float]) -> Tolerance:
        tol *= min(1.0, self.nu * weight.sum() * (min(1.0, spread()) or 1.0))
        return Tolerance(tol, tol)

    def finish(self, outcomes: Array, tolerance: Tolerance) -> tuple[Array, Array]:
        # No row below its bound is further out than this, so all of the frontier is inside.
        slack = np.maximum(outcomes["top"] - outcomes["levels"][:, 0], 0)
        slack = np.minimum(slack, tolerance.loosest) + 16 * outcomes["noise"]
        return np.ones(1), outcomes["levels"][:, 0] + slack + 1e-6 * tolerance.loosest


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

    def tolerance(self, tol: float, weight: Array, spread: Callable[[], float]) -> Tolerance:
        # If the tube closes, a row's two variables overlap, and their violations add up.
        return Tolerance(tol, tol / 4)

    def check(self, weight: Array, name_of: Callable[[int], str]) -> None:
        if math.isinf(self.C):
            raise ValueError("NuSVR needs a finite C, as its coefficients sum to C × nu × rows.")
