"""A kernel's scalar map, in a form that NumPy can evaluate and the tiles can compile."""

from collections.abc import Callable, Hashable
from typing import NamedTuple

import numpy as np

from kerneltrick._core.runtime.arrays import Array
from kerneltrick._core.runtime.public import public
from kerneltrick._core.runtime.traced import Traced

POSITIVE_FUNCTIONS: set[Callable[..., Traced]] = set()
"""Those of the built-in formulas that give no value below 0, which makes their sums quicker."""


def positive(function: Callable[..., Traced]) -> Callable[..., Traced]:
    POSITIVE_FUNCTIONS.add(function)
    return function


@public("kerneltrick.kernels")
class Formula(NamedTuple):
    """The map from a kernel's metric to its value: `function(metric, *constants, *numbers)`.

    Parameters
    ----------
    function : callable
        It is run on arrays, and traced into vector instructions. So it may use only arithmetic,
        whole powers, and NumPy's `exp`, `exp2`, `log`, `log2`, `sqrt`, `tanh`, `abs`, `minimum`
        and `maximum`. Define it once, outside the kernel's methods: each new function object is
        traced again.
    numbers : tuple of float, default=()
        Arguments that may change without recompiling, such as a width.
    constants : tuple, default=()
        Hashable arguments that are compiled in, such as a degree. The function may branch on them.

    See Also
    --------
    Kernel.formula : Returns one of these.

    Examples
    --------
    >>> import numpy as np
    >>> from kerneltrick.kernels import Formula
    >>> def shifted_power(product, degree, shift):
    ...     return (product + shift) ** degree
    >>> Formula(shifted_power, numbers=(1.0,), constants=(2,))(np.array([0.0, 2.0]))
    array([1., 9.])
    """

    function: Callable[..., Traced]
    numbers: tuple[float, ...] = ()
    constants: tuple[Hashable, ...] = ()

    def __call__(self, metric: Array) -> Array:
        """Evaluate the formula with NumPy.

        Parameters
        ----------
        metric : ndarray
            Values of the metric, in any shape.

        Returns
        -------
        ndarray
            The kernel's values, in the same shape.
        """
        return np.asarray(self.function(metric, *self.constants, *self.numbers))
