"""From the solver's β to a machine: the caller's rows that support it, and their coefficients."""

from typing import NamedTuple

import numpy as np

from kerneltrick.gram.base import Terms
from kerneltrick.model.expansions import AnyKernel
from kerneltrick.model.machine import Machine
from kerneltrick.runtime.arrays import Array, offsets_of
from kerneltrick.training.dataset import Dataset
from kerneltrick.training.layouts import Layout, Part
from kerneltrick.training.samples import shared_out


class RowTerms(NamedTuple):
    """A part's terms, in order of problem, class and row."""

    counts: Array
    """For each problem."""
    rows: Array
    coef: Array


def net_coefficients(part: Part, beta: Array) -> Array:
    """For a regressor, each problem's coefficient on each sample."""
    return (beta[::2] + beta[1::2]).reshape(part.size, -1)


def without_overlap(part: Part, beta: Array) -> Array:
    """A regressor's β, with each sample's two variables netted into the first."""
    net, netted = net_coefficients(part, beta), np.zeros(len(beta))
    # As they sum to zero, coefficients that are all of one sign are rounding residue.
    net[(net.min(axis=1) >= 0) | (net.max(axis=1) <= 0)] = 0
    netted[::2] = net.ravel()
    return netted


def row_terms(data: Dataset, part: Part, beta: Array, factors: Array, C: float) -> RowTerms:
    used = beta.nonzero()[0]
    source, rows, coef = shared_out(
        data.samples, part.sample[used], beta[used], C * part.factor[used]
    )
    problem = part.problem[used][source]
    place = problem * data.class_count + data.row_classes[rows]
    order = np.argsort(place * len(data.row_classes) + rows)
    counts = np.bincount(problem, minlength=part.size)
    return RowTerms(counts, rows[order], (coef * factors[problem])[order])


def assembled(
    data: Dataset, kernel: AnyKernel, layout: Layout, parts: list[RowTerms], intercept: Array
) -> Machine:
    """`parts` is emptied on the way, so that no term is held twice."""
    is_support = np.zeros(len(data.row_classes), bool)
    for part in parts:
        is_support[part.rows] = True
    support = is_support.nonzero()[0]
    support = support[np.argsort(data.row_classes[support], kind="stable")]
    position = np.empty(len(is_support), np.int64)
    position[support] = np.arange(len(support))

    counts, intercepts = (
        np.zeros(len(layout.default_intercept), np.int64),
        layout.default_intercept.copy(),
    )
    counts[layout.functions] = np.concatenate([part.counts for part in parts])
    intercepts[layout.functions] = intercept
    offsets = offsets_of(counts)
    end = offsets[-1]
    terms = Terms(offsets, np.empty(end, np.int64), np.empty(end))
    while parts:
        _, rows, coef = parts.pop()
        span, end = slice(end - len(rows), end), end - len(rows)
        terms.positions[span], terms.coef[span] = position[rows], coef
    sizes = np.bincount(data.row_classes[support], minlength=data.class_count)
    return Machine(kernel, data.vectors(kernel, support), support, sizes, terms, intercepts)
