"""Kernels: functions k(x, z) that are inner products Φ(x)·Φ(z) in some feature space.

Each is a metric of two rows, such as their inner product or distance, followed by a scalar
formula. The formula is written once: NumPy evaluates it for `k(X, Z)`, and the solver's tiles trace
it into vector instructions.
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
from kerneltrick.kernels._radial import Laplacian, Matern, RationalQuadratic
from kerneltrick.kernels._standard import Gaussian, Linear, Polynomial, Sigmoid

__all__ = [
    "ChiSquared",
    "Constant",
    "Cosine",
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
