"""The lines that `svm-train` prints about each problem that it has solved."""

import numpy as np

from kerneltrick._core.model.pairs import class_pairs
from kerneltrick._core.runtime.arrays import Array, Matrix
from kerneltrick._core.training.trainer import Fit


def summary(
    svm_type: str, fit: Fit, X: Matrix, counts: Array, weights: Array, threads: int
) -> list[str]:
    """`counts` and `weights` go by class; there is one of each if there are no classes."""
    machine, C, lines = fit.machine, fit.formulation.C, []
    terms, sides = machine.terms, np.transpose(class_pairs(len(counts)))
    owners = terms.owners()
    own_weight = weights.repeat(machine.class_sizes)[terms.positions]
    factors = fit.factors[fit.functions.searchsorted(owners)]
    is_bounded = abs(terms.coef) >= C * own_weight * factors * (1 - 1e-12)
    # The solver's own βᵀKβ is an estimate, as it lets settled rows sleep.
    values = machine.decide(X[machine.support], threads) - machine.intercept
    curvature = np.bincount(owners, terms.coef * values[terms.positions, owners], terms.sums)
    for k, outcome, factor in zip(fit.functions, fit.outcomes, fit.factors, strict=True):
        span, pair = slice(*terms.offsets[k : k + 2]), sides[k] if len(sides) else [0]
        lines.append(f"optimization finished, #iter = {outcome['steps']}")
        if svm_type == "nu_svc":
            lines.append(f"C = {factor:f}")
        elif svm_type == "nu_svr":
            lines.append(f"epsilon = {(outcome['levels'][0] - outcome['levels'][1]) / 2:f}")
        elif svm_type != "one_class" and weights[pair].min() == weights[pair].max():
            box = C * weights[pair] @ counts[pair]
            lines.append(f"nu = {abs(terms.coef[span]).sum() / box:f}")
        objective = curvature[k] / 2 - outcome["gain"]
        lines.append(f"obj = {objective:f}, rho = {0.0 - machine.intercept[k]:f}")
        lines.append(f"nSV = {span.stop - span.start}, nBSV = {is_bounded[span].sum()}")
    return lines + [f"Total nSV = {len(machine.support)}"] * bool(len(sides))
