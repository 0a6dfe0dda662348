"""Kernels: functions k(x, z) that are inner products Φ(x)·Φ(z) in some feature space.

Each is a metric of two rows, their inner product or their squared distance, followed by a scalar
formula. The formula is written once: NumPy evaluates it for `k(X, Z)`, and the solver's tiles trace
it into vector instructions.
"""

from kerneltrick.kernels.base import Kernel
from kerneltrick.kernels.standard import Gaussian, Linear, Polynomial, Sigmoid

__all__ = ["Gaussian", "Kernel", "Linear", "Polynomial", "Sigmoid"]
