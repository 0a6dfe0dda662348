"""The Gram matrix of a Python callable, which is called on blocks."""

from collections.abc import Callable
from typing import Literal, TypeAlias

from numpy.typing import ArrayLike

from kerneltrick._core import policy
from kerneltrick._core.gram.cache import BlockGram
from kerneltrick._core.runtime.arrays import Array, Data, row_count, take
from kerneltrick.kernels import Kernel
from kerneltrick.kernels._checks import checked_block

KernelFunction: TypeAlias = Callable[[Data, Data], ArrayLike]
AnyKernel: TypeAlias = Kernel | KernelFunction | Literal["precomputed"]


class FunctionGram(BlockGram):
    """K[i, j] = `function(X[i], X[j])`. The function is never called from two threads at once."""

    cost = policy.CALLED_COST
    is_called = True
    is_thread_safe = False

    def __init__(self, function: KernelFunction, X: Data) -> None:
        self._function, self._X = function, X

    def block(self, sources: Array, targets: Array, out: Array, slots: Array, threads: int) -> None:
        step = max(1, policy.CALLED_VALUES // max(1, len(sources)))
        left = take(self._X, sources)
        for start in range(0, len(targets), step):
            right = take(self._X, targets[start : start + step])
            columns = slice(start, start + row_count(right))
            out[slots, columns] = checked_block(self._function, left, right)
