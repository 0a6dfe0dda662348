"""Parameters that are checked when set, and that scikit-learn can read, set, clone and nest."""

import functools
import inspect
import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import ClassVar, NamedTuple, Self, TypeGuard

import numpy as np

from kerneltrick._core.runtime.records import Record

SEQUENCES = list, tuple, np.ndarray
"""The types of a parameter that holds several values."""
_SHORTEST, _LONGEST = 1e-150, 1e150
"""Between these, a length's square and that square's reciprocal are both finite in float64."""


class Rule(NamedTuple):
    """The values that a parameter may take."""

    description: str
    allows: Callable[[object], bool]


def _is_finite(value: object) -> TypeGuard[float]:
    if type(value) is float:  # The usual case, which spares the slow test for `Real`.
        return math.isfinite(value)
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


FINITE = Rule("a finite number", _is_finite)
POSITIVE = Rule("a finite number above 0", lambda value: _is_finite(value) and value > 0)
LENGTH = Rule(
    "a number from 1e-150 to 1e150",
    lambda value: _is_finite(value) and _SHORTEST <= value <= _LONGEST,
)
COUNT = Rule(
    "an integer of at least 1", lambda value: isinstance(value, Integral) and POSITIVE.allows(value)
)


def _same(a: object, b: object) -> bool:
    if isinstance(a, SEQUENCES) or isinstance(b, SEQUENCES):
        return np.array_equal(np.asarray(a), np.asarray(b))
    return bool(a == b)


class Parameters:
    """The parameters are those of the constructor."""

    _rules: ClassVar[dict[str, Rule]] = {}

    def __setattr__(self, name: str, value: object) -> None:
        rule = self._rules.get(name)
        if rule is not None and not rule.allows(value):
            raise ValueError(
                f"The {name!r} parameter of {type(self).__name__} must be {rule.description}, "
                f"not {value!r}."
            )
        super().__setattr__(name, value)

    @classmethod
    @functools.cache
    def _defaults(cls) -> dict[str, object]:
        return {name: item.default for name, item in inspect.signature(cls).parameters.items()}

    def get_params(self, deep: bool = True) -> Record:
        """Return the parameters of the constructor, as they are now.

        Parameters
        ----------
        deep : bool, default=True
            Whether to add the parameters of the kernels inside this one, as `k1__gamma`.

        Returns
        -------
        dict
            The values by name.
        """
        params = {name: getattr(self, name) for name in self._defaults()}
        if not deep:
            return params
        for name, value in list(params.items()):
            if isinstance(value, Parameters):
                params.update({f"{name}__{key}": item for key, item in value.get_params().items()})
        return params

    def set_params(self, **params: object) -> Self:
        """Change some parameters in place.

        Parameters
        ----------
        **params : dict
            New values, by the names that `get_params` gives.

        Returns
        -------
        Kernel
            This kernel.

        Raises
        ------
        ValueError
            If a name is unknown, or a value is not allowed.
        """
        nested: dict[str, dict[str, object]] = {}
        for key, value in params.items():
            name, _, rest = key.partition("__")
            is_known = name in self._defaults()
            if is_known and not rest:
                setattr(self, name, value)
            elif is_known and isinstance(getattr(self, name), Parameters):
                nested.setdefault(name, {})[rest] = value
            else:
                raise ValueError(
                    f"{type(self).__name__} has no parameter {key!r}. "
                    f"Its parameters are {list(self.get_params())}."
                )
        for name, inner in nested.items():
            getattr(self, name).set_params(**inner)
        return self

    # Defining this leaves instances unhashable, as mutable values should be.
    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and all(
            _same(getattr(self, name), getattr(other, name)) for name in self._defaults()
        )

    def __repr__(self) -> str:
        given = self.get_params(deep=False).items()
        changed = (f"{k}={v!r}" for k, v in given if not _same(v, self._defaults()[k]))
        return f"{type(self).__name__}({', '.join(changed)})"
