"""Pictures of fitted models and searches, as displays in the style of scikit-learn's."""

from kerneltrick.plot._convergence import ConvergenceDisplay
from kerneltrick.plot._decision import DecisionDisplay
from kerneltrick.plot._lift import LiftDisplay
from kerneltrick.plot._search import SearchDisplay

__all__ = ["ConvergenceDisplay", "DecisionDisplay", "LiftDisplay", "SearchDisplay"]
