"""Kernels: functions k(x, z) that are inner products Φ(x)·Φ(z) in some feature space.

Each is a metric of two rows, such as their inner product or distance, followed by a scalar
formula. The formula is written once: NumPy evaluates it for `k(X, Z)`, and the solver's tiles trace
it into vector instructions.

A subclass of :class:`Kernel` names one of these constants as its `metric`:

======================  ===========================================================
Metric                  Its value for rows x and z
======================  ===========================================================
`INNER_PRODUCT`         x·z
`SQUARED_DISTANCE`      ‖x - z‖², which rounding can leave slightly below 0
`MANHATTAN_DISTANCE`    ‖x - z‖₁
`CHI_SQUARED_DISTANCE`  Σ (x - z)² / (x + z), with `needs_nonnegative_rows = True`
`INTERSECTION`          Σ min(x, z), with `needs_nonnegative_rows = True`
`OVERLAP_RATIO`         x·z / (‖x‖² + ‖z‖² - x·z)
======================  ===========================================================
"""

from kerneltrick.kernels._algebra import Constant, On, Product, Sum
from kerneltrick.kernels._base import Kernel
from kerneltrick.kernels._checks import check_kernel
from kerneltrick.kernels._counts import (
    ChiSquared,
    Cosine,
    HistogramIntersection,
    Spectrum,
    Tanimoto,
)
from kerneltrick.kernels._custom import of_distance, of_inner_product, of_rows
from kerneltrick.kernels._formula import Formula
from kerneltrick.kernels._metrics import (
    CHI_SQUARED_DISTANCE,
    INNER_PRODUCT,
    INTERSECTION,
    MANHATTAN_DISTANCE,
    OVERLAP_RATIO,
    SQUARED_DISTANCE,
)
from kerneltrick.kernels._radial import Laplacian, Matern, RationalQuadratic
from kerneltrick.kernels._standard import Gaussian, Linear, Polynomial, Sigmoid

__all__ = [
    "CHI_SQUARED_DISTANCE",
    "INNER_PRODUCT",
    "INTERSECTION",
    "MANHATTAN_DISTANCE",
    "OVERLAP_RATIO",
    "SQUARED_DISTANCE",
    "ChiSquared",
    "Constant",
    "Cosine",
    "Formula",
    "Gaussian",
    "HistogramIntersection",
    "Kernel",
    "Laplacian",
    "Linear",
    "Matern",
    "On",
    "Polynomial",
    "Product",
    "RationalQuadratic",
    "Sigmoid",
    "Spectrum",
    "Sum",
    "Tanimoto",
    "check_kernel",
    "of_distance",
    "of_inner_product",
    "of_rows",
]
