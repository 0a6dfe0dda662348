"""Pictures of fitted models and searches, as displays in the style of scikit-learn's."""

from kerneltrick.plot.convergence import ConvergenceDisplay
from kerneltrick.plot.decision import DecisionDisplay
from kerneltrick.plot.lift import LiftDisplay
from kerneltrick.plot.search import SearchDisplay

__all__ = ["ConvergenceDisplay", "DecisionDisplay", "LiftDisplay", "SearchDisplay"]
