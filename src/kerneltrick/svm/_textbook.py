"""A two-class model in the textbook's terms: f(x) = w·Φ(x) - b = Σ αᵢ yᵢ k(xᵢ, x) - b."""

import dataclasses
import math

import numpy as np

from kerneltrick._core.model.expansions.linear import primal_weights
from kerneltrick._core.model.machine import Machine
from kerneltrick._core.runtime.arrays import Array
from kerneltrick._core.runtime.threads import thread_count
from kerneltrick.kernels import Kernel, Linear
from kerneltrick.kernels._metrics import dense
from kerneltrick.svm._base import BaseSVM, state_of


def _two_class_machine(estimator: BaseSVM, name: str) -> Machine:
    machine = state_of(estimator).machine
    if len(machine.class_sizes) != 2:
        raise AttributeError(f"{name} is only available for two classes.")
    return machine


class TextbookAttributes(BaseSVM):
    """Positive means `classes_[1]`, as for `decision_function`."""

    @property
    def alpha_(self) -> Array:
        """The multiplier α of each support vector, in the order of `support_`."""
        return abs(_two_class_machine(self, "alpha_").terms.coef)

    @property
    def b_(self) -> float:
        """The offset b, which is `-intercept_`."""
        return float(_two_class_machine(self, "b_").intercept[0])

    @property
    def margin_(self) -> float:
        """The full width of the margin in feature space, 2 / ‖w‖."""
        machine = _two_class_machine(self, "margin_")
        if machine.vectors is None:
            kept = state_of(self).squared_norm
            if kept is None:
                raise AttributeError("margin_ is not available: LIBSVM's files do not keep it.")
            squared = kept
        elif isinstance(machine.kernel, Linear):
            w = primal_weights(machine.vectors, machine.terms)
            squared = float((w * w).sum())
        else:
            without_offset = dataclasses.replace(machine, intercept=np.zeros(1))
            sums = without_offset.decide(machine.vectors, thread_count(self.n_jobs))
            squared = float(machine.terms.coef @ sums[:, 0])
        return 2 / math.sqrt(squared) if squared > 0 else math.inf

    @property
    def w_(self) -> Array:
        """The weight vector in feature space, where the kernel has a finite feature map."""
        machine = _two_class_machine(self, "w_")
        if not isinstance(machine.kernel, Kernel):
            raise AttributeError(
                "w_ is not available: a precomputed or callable kernel has no known Φ."
            )
        if isinstance(machine.kernel, Linear):
            w = primal_weights(machine.vectors, machine.terms)
            return 0.0 - dense(w)[0]
        try:
            return 0.0 - machine.terms.coef @ machine.kernel.feature_map(machine.vectors)
        except ValueError as error:
            raise AttributeError(f"w_ is not available. {error}") from error
