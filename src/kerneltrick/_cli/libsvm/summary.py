"""The lines that `svm-train` prints about each problem that it has solved."""

import numpy as np

from kerneltrick._core.data.dataset import Dataset
from kerneltrick._core.model.pairs import class_pairs
from kerneltrick._core.runtime.arrays import Array
from kerneltrick._core.training.trainer import Fit


def summary(svm_type: str, fit: Fit, data: Dataset, weights: Array) -> list[str]:
    """`weights` go by class; there is one if there are no classes."""
    machine, C = fit.machine, fit.spec.formulation.C
    counts, lines = np.bincount(data.row_classes), []
    terms, sides = machine.terms, np.transpose(class_pairs(len(counts)))
    owners = terms.owners()
    own_weight = weights.repeat(machine.class_sizes)[terms.positions]
    factors = fit.factors[fit.functions.searchsorted(owners)]
    is_bounded = abs(terms.coef) >= C * own_weight * factors * (1 - 1e-12)
    # The solver's own βᵀKβ is an estimate, as shrunk rows' gradients may be stale.
    values = machine.decide(data.rows[machine.support], data.threads) - machine.intercept
    curvature = np.bincount(owners, terms.coef * values[terms.positions, owners], terms.sums)
    for k, outcome, factor in zip(fit.functions, fit.outcomes, fit.factors, strict=True):
        span = slice(terms.offsets[k], terms.offsets[k + 1])
        pair = sides[k] if len(sides) else [0]
        lines.append(f"optimization finished, #iter = {outcome['steps']}")
        if svm_type == "nu_svc":
            lines.append(f"C = {factor:f}")
        elif svm_type == "nu_svr":
            lines.append(f"epsilon = {(outcome['biases'][0] - outcome['biases'][1]) / 2:f}")
        elif svm_type != "one_class" and weights[pair].min() == weights[pair].max():
            box = C * weights[pair] @ counts[pair]
            lines.append(f"nu = {abs(terms.coef[span]).sum() / box:f}")
        objective = curvature[k] / 2 - outcome["gain"]
        lines.append(f"obj = {objective:f}, rho = {0.0 - machine.intercept[k]:f}")
        lines.append(f"nSV = {span.stop - span.start}, nBSV = {is_bounded[span].sum()}")
    if len(sides):
        lines.append(f"Total nSV = {len(machine.support)}")
    return lines
