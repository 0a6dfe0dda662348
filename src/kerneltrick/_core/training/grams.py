"""The Gram matrix of a fit, once a user's kernel has been checked."""

import numpy as np

from kerneltrick._core import policy
from kerneltrick._core.backends.base import Backend
from kerneltrick._core.data.dataset import OVERFLOW, Dataset
from kerneltrick._core.data.rows import HostRows
from kerneltrick._core.gram.base import Gram
from kerneltrick._core.gram.factory import gram_of, stored_if_room
from kerneltrick._core.gram.function import AnyKernel
from kerneltrick._core.gram.precomputed import PrecomputedGram
from kerneltrick.kernels import Kernel
from kerneltrick.kernels._checks import symmetric_sample, whole_matrix
from kerneltrick.kernels._custom import UserKernel

_CHECKED_ROWS = 32
_COMPILED_ASYMMETRY, _CALLED_ASYMMETRY = 1e-9, 1e-4
"""What to put down to rounding in a user's kernel. A callable may work in float32."""
_LARGEST_VALUE = 1e250
"""Larger kernel values leave float64 no room for their weighted sums."""


def training_gram(data: Dataset, kernel: AnyKernel, backend: Backend, may_centre: bool) -> Gram:
    builder, rows = backend.gram_builder(data), data.rows
    with np.errstate(all="ignore"):
        gram = gram_of(kernel, builder, may_centre)
        if isinstance(kernel, Kernel):
            if any(isinstance(leaf.core, UserKernel) for leaf in kernel.leaves()):
                symmetric_sample(kernel, rows, _CHECKED_ROWS, _COMPILED_ASYMMETRY)
        elif callable(kernel):
            if isinstance(rows, HostRows) and rows.shape[0] <= policy.FEW_CALLED_ROWS:
                # One call gives both the sample to check and all that the fit needs.
                K = whole_matrix(kernel, rows, _CHECKED_ROWS, _CALLED_ASYMMETRY)
                gram = PrecomputedGram(K)
                gram.is_stored = True
            else:
                symmetric_sample(kernel, rows, _CHECKED_ROWS, _CALLED_ASYMMETRY)
        if not gram.largest_value() < _LARGEST_VALUE:
            raise ValueError(OVERFLOW)
    return gram


def search_gram(data: Dataset, kernel: AnyKernel, backend: Backend, budget: int) -> Gram:
    """One matrix for all of a search's fits with this kernel, whatever their weights."""
    gram = training_gram(data, kernel, backend, may_centre=True)
    if policy.search_stores_matrix(cost=gram.cost, has_cheap_products=gram.has_cheap_products):
        return stored_if_room(gram, data.gram_rows, budget, data.threads)
    return gram
