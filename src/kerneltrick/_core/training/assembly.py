"""From the solver's β to a machine: the caller's rows that support it, and their coefficients."""

import numpy as np

from kerneltrick._core.data.dataset import Dataset
from kerneltrick._core.data.samples import shared_out
from kerneltrick._core.gram.base import Terms
from kerneltrick._core.gram.function import AnyKernel
from kerneltrick._core.model.machine import Machine
from kerneltrick._core.runtime.arrays import Array, GrowingArray, nonzeros, offsets_of, spans
from kerneltrick._core.training.layouts import Layout, Part

_SPAN = 2**20
"""Terms renumbered at a time, so that no second array of them all is needed."""


def net_coefficients(part: Part, beta: Array) -> Array:
    """For a regressor, each problem's coefficient on each sample."""
    return (beta[::2] + beta[1::2]).reshape(part.size, -1)


def _without_overlap(part: Part, beta: Array) -> Array:
    """A regressor's β, with each sample's two variables netted into the first."""
    net, netted = net_coefficients(part, beta), np.zeros(len(beta))
    # As they sum to zero, coefficients that are all of one sign are rounding residue.
    net[(net.min(axis=1) >= 0) | (net.max(axis=1) <= 0)] = 0
    netted[::2] = net.ravel()
    return netted


class Assembly:
    """Gathers the terms of one part after another."""

    def __init__(self, data: Dataset, layout: Layout) -> None:
        self._data, self._layout = data, layout
        most = len(data.row_classes) * max(data.class_count - 1, data.targets.shape[1])
        self._counts = GrowingArray(len(layout.functions))
        self._rows, self._coef = GrowingArray(most), GrowingArray(most)

    def add(self, part: Part, beta: Array, factors: Array, C: float) -> None:
        data = self._data
        beta = _without_overlap(part, beta) if self._layout.has_both_signs else beta
        used = nonzeros(beta)
        unit = C * part.factor[used]
        source, rows, coef = shared_out(data.samples, part.sample[used], beta[used], unit)
        problem = part.problem[used][source]
        # In order of problem, class and row, which is that of the support vectors.
        place = problem * data.class_count + data.row_classes[rows]
        order = (place * len(data.row_classes) + rows).argsort()
        self._counts.append(np.bincount(problem, minlength=part.size))
        self._rows.append(rows[order])
        self._coef.append((coef * factors[problem])[order])

    def machine(self, kernel: AnyKernel, intercept: Array) -> Machine:
        data, layout, positions = self._data, self._layout, self._rows.written
        is_support = np.zeros(len(data.row_classes), bool)
        is_support[positions] = True
        support = is_support.nonzero()[0]
        support = support[data.row_classes[support].argsort(kind="stable")]
        position = np.empty(len(is_support), np.int64)
        position[support] = np.arange(len(support))
        for span in spans(len(positions), _SPAN):  # Rows become positions where they stand.
            positions[span] = position[positions[span]]

        intercepts = layout.default_intercept.copy()
        counts = np.zeros(len(intercepts), np.int64)
        intercepts[layout.functions], counts[layout.functions] = intercept, self._counts.written
        terms = Terms(offsets_of(counts), positions, self._coef.written)
        sizes = np.bincount(data.row_classes[support], minlength=data.class_count)
        vectors = data.rows.support_vectors(support)
        return Machine(kernel, vectors, support, sizes, terms, intercepts)
