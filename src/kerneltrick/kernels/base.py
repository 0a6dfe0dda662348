"""What every kernel has: parameters, a metric, a formula and a Gram matrix."""

import enum
import functools
import inspect
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy import sparse

from kerneltrick.runtime.arrays import Array, Matrix


class Metric(enum.Enum):
    INNER_PRODUCT = enum.auto()
    SQUARED_DISTANCE = enum.auto()


class Rule(NamedTuple):
    """The values that a parameter may take."""

    description: str
    allows: Callable[[Any], bool]


def _is_finite(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


FINITE = Rule("a finite number", _is_finite)
POSITIVE = Rule("a finite number above 0", lambda value: _is_finite(value) and value > 0)
COUNT = Rule(
    "an integer of at least 1", lambda value: isinstance(value, Integral) and POSITIVE.allows(value)
)


class Formula(NamedTuple):
    """k = `function(metric, *constants, *numbers)`.

    The function and its constants are compiled in; the numbers may change without recompiling.
    """

    function: Callable[..., Any]
    numbers: tuple[float, ...] = ()
    constants: tuple[int, ...] = ()

    def __call__(self, metric: Array) -> Array:
        return np.asarray(self.function(metric, *self.constants, *self.numbers))


def _as_matrix(X: Any, name: str) -> Matrix:
    matrix = sparse.csr_array(X, dtype=float) if sparse.issparse(X) else np.asarray(X, dtype=float)
    if matrix.ndim != 2:
        raise ValueError(f"{name} must have shape (rows, features), not {matrix.shape}.")
    if not np.isfinite(matrix.data if sparse.issparse(matrix) else matrix).all():
        raise ValueError(f"{name} contains NaN or infinity.")
    return matrix


def _dense(X: Matrix) -> Array:
    return np.asarray(X.toarray() if sparse.issparse(X) else X)


def _squared_distances(X: Matrix, Z: Matrix) -> Array:
    if not (sparse.issparse(X) or sparse.issparse(Z)):
        from scipy.spatial.distance import cdist

        return np.asarray(cdist(X, Z, "sqeuclidean"))
    X, Z = sparse.csr_array(X), sparse.csr_array(Z)
    norms = (X * X).sum(axis=1)[:, None] + (Z * Z).sum(axis=1)
    distances: Array = norms - 2 * _dense(X @ Z.T)
    cancelled = distances < 1e-4 * norms
    for row in np.flatnonzero(cancelled.any(axis=1)):
        near = np.flatnonzero(cancelled[row])
        differences = Z[near] - X[np.full(len(near), row)]
        distances[row, near] = (differences * differences).sum(axis=1)
    return distances


class Kernel(ABC):
    """The base of all kernels. Parameters work as in scikit-learn, and are checked when set."""

    metric: ClassVar[Metric] = Metric.INNER_PRODUCT
    _rules: ClassVar[dict[str, Rule]] = {}

    @abstractmethod
    def formula(self) -> Formula:
        """The scalar map from the metric to k."""

    @property
    def is_positive_semidefinite(self) -> bool:
        """Whether every Gram matrix of this kernel is known to be."""
        return False

    @property
    def falloff(self) -> float:
        """For a kernel that fades like exp(-squared distance / falloff), that scale."""
        return math.inf

    def rounding_error(self, reach: Any, error: Any, unit: float) -> tuple[Any, Any] | None:
        """(relative, absolute) bounds on the error of k, or None to rule out float32.

        The metric is at most `reach` in size and off by at most `error`, and arithmetic rounds by
        `unit`. A kernel with a `falloff` is asked only about its first few.
        """
        return None

    def __call__(self, X: Any, Z: Any = None) -> Array:
        """The Gram matrix, with k(X[i], Z[j]) in row i and column j. Z defaults to X."""
        X = _as_matrix(X, "X")
        Z = X if Z is None else _as_matrix(Z, "Z")
        if X.shape[1] != Z.shape[1]:
            raise ValueError(f"X has {X.shape[1]} features, but Z has {Z.shape[1]}.")
        by_distance = self.metric is Metric.SQUARED_DISTANCE
        return self.formula()(_squared_distances(X, Z) if by_distance else _dense(X @ Z.T))

    def feature_map(self, X: Any) -> Array:
        """The explicit Φ of each row, so that `Φ(X) @ Φ(Z).T` is the Gram matrix.

        Raises
        ------
        ValueError
            If Φ is infinite, does not exist, or is too large to hold.
        """
        return self._features(_as_matrix(X, "X"))

    def _features(self, X: Matrix) -> Array:
        raise ValueError(f"{self!r} has no finite feature map. Use the dual form, k(X, Z).")

    def __setattr__(self, name: str, value: Any) -> None:
        rule = self._rules.get(name)
        if rule is not None and not rule.allows(value):
            raise ValueError(
                f"The {name!r} parameter of {type(self).__name__} must be {rule.description}, "
                f"not {value!r}."
            )
        super().__setattr__(name, value)

    @classmethod
    @functools.cache
    def _defaults(cls) -> dict[str, Any]:
        return {name: item.default for name, item in inspect.signature(cls).parameters.items()}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._defaults()}

    def set_params(self, **params: Any) -> Self:
        for name, value in params.items():
            if name not in self._defaults():
                raise ValueError(
                    f"{type(self).__name__} has no parameter {name!r}. "
                    f"Its parameters are {list(self._defaults())}."
                )
            setattr(self, name, value)
        return self

    def __eq__(self, other: Any) -> bool:
        return type(self) is type(other) and self.get_params() == other.get_params()

    __hash__ = None  # type: ignore[assignment]

    def __repr__(self) -> str:
        defaults = self._defaults()
        changed = (f"{k}={v!r}" for k, v in self.get_params().items() if v != defaults[k])
        return f"{type(self).__name__}({', '.join(changed)})"
