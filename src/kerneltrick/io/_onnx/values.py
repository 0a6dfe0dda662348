"""Decision values as ONNX nodes. The formulas are the kernels' own, traced."""

import itertools

import numpy as np

from kerneltrick import kernels
from kerneltrick._core.gram.linear import centred
from kerneltrick._core.model.expansions.linear import primal_weights
from kerneltrick._core.model.machine import Machine
from kerneltrick._core.model.pairs import class_pairs, packed_coef
from kerneltrick._core.runtime.arrays import Array, Matrix, offsets_of
from kerneltrick._core.runtime.traced import Traced
from kerneltrick.io._onnx.graph import Graph, Tensor
from kerneltrick.kernels._metrics import INNER_PRODUCT, SQUARED_DISTANCE, dense, squared_difference

_LEAVES = (
    kernels.Linear,
    kernels.Polynomial,
    kernels.Gaussian,
    kernels.Sigmoid,
    kernels.Laplacian,
    kernels.Matern,
    kernels.RationalQuadratic,
    kernels.Constant,
)
_EXPANSION_REACH = 1e4
"""The largest squared norm ÷ smoothness at which ‖x‖² + ‖z‖² - 2 x·z gives k to 11 digits."""


def check_exportable(kernel: object) -> None:
    """Types must match exactly, as a subclass may compute anything."""
    if type(kernel) is kernels.On:
        check_exportable(kernel.kernel)
    elif type(kernel) is kernels.Sum or type(kernel) is kernels.Product:
        check_exportable(kernel.k1)
        check_exportable(kernel.k2)
    elif type(kernel) not in _LEAVES:
        raise ValueError(
            f"The kernel {kernel!r} cannot be exported to ONNX. These can, with their sums and "
            f"products: {', '.join(kind.__name__ for kind in _LEAVES)}."
        )


def decision_values(machine: Machine, rows: Tensor) -> Tensor:
    """What `machine.decide` gives: shape (rows, functions)."""
    kernel, vectors, terms = machine.kernel, machine.vectors, machine.terms
    assert isinstance(kernel, kernels.Kernel)
    count, width = vectors.shape
    rows.graph.reserve(2 * terms.sums)
    if not (count and kernel.leaves()):
        # These sums cancel, so only the machine's own rounding breaks their ties as it does.
        return rows.take([0], axis=1) * 0 + machine.decide(np.zeros((1, width)), 1)
    if isinstance(kernel, kernels.Linear):
        return rows @ _dense(primal_weights(vectors, terms), rows.graph).T + machine.intercept
    rows.graph.reserve(count)
    gram = _gram(kernel, rows, vectors)
    if len(machine.class_sizes) > 2:
        return _pair_sums(gram, machine) + machine.intercept
    return gram @ _dense(terms.matrix(count), rows.graph).T + machine.intercept


def _dense(matrix: Matrix, graph: Graph) -> Array:
    graph.check_room(8 * matrix.shape[0] * matrix.shape[1])
    return dense(matrix)


def _gram(kernel: kernels.Kernel, rows: Tensor, vectors: Matrix) -> Traced:
    """Kernel values of shape (rows, vectors), or one number if they are constant."""
    match kernel:
        case kernels.Constant():
            return float(kernel.value)
        case kernels.Sum():
            return _gram(kernel.k1, rows, vectors) + _gram(kernel.k2, rows, vectors)
        case kernels.Product():
            return _gram(kernel.k1, rows, vectors) * _gram(kernel.k2, rows, vectors)
        case kernels.On():
            given = kernel.columns  # In a fitted model, they are positions.
            chosen = given if isinstance(given, slice) else np.asarray(given)
            columns = np.arange(vectors.shape[1])[chosen]
            return _gram(kernel.kernel, rows.take(columns, axis=1), vectors[:, columns])
        case kernels.Gaussian(is_plain=False):
            rows = rows / kernel.sigma
    embedded = dense(kernel.embed(_dense(vectors, rows.graph)))
    metric = _metric(kernel, rows, embedded)
    function, numbers, constants = kernel.formula()
    return function(metric, *constants, *numbers)


def _metric(kernel: kernels.Kernel, rows: Tensor, vectors: Array) -> Tensor:
    assert kernel.metric is not None
    if kernel.metric is INNER_PRODUCT:
        return rows @ vectors.T
    if kernel.metric is SQUARED_DISTANCE:
        moved, centre = centred(vectors)
        moved = dense(moved)
        norms = np.einsum("ij,ij->i", moved, moved)
        if norms.max() < _EXPANSION_REACH * kernel.smoothness:
            rows = rows - centre
            return rows @ (-2 * moved.T) + norms + (rows * rows).sum(axis=1, keepdims=True)
    rows.graph.reserve(vectors.size)
    term = kernel.metric.term or squared_difference
    return term(rows.then("Unsqueeze", [2]), vectors.T).sum(axis=1)


def _pair_sums(gram: Tensor, machine: Machine) -> Tensor:
    """One product for each class, as a vector has a part only in the pairs of its own."""
    classes = len(machine.class_sizes)
    offsets = offsets_of(machine.class_sizes)
    coef = packed_coef(machine.terms, machine.class_sizes).T
    parts = [
        gram.then("Slice", [start], [stop], [1]) @ coef[start:stop]
        if start < stop
        else gram.take([0], axis=1) * np.zeros(classes - 1)  # Runtimes differ on an empty product.
        for start, stop in itertools.pairwise(offsets)
    ]
    shares = gram.graph.node("Concat", *parts, axis=1)
    first, second = class_pairs(classes)
    of_first = first * (classes - 1) + second - 1
    of_second = second * (classes - 1) + first
    return shares.take(of_first, axis=1) + shares.take(of_second, axis=1)
