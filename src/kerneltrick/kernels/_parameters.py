"""Parameters that are checked when set, and that scikit-learn can read, set, clone and nest."""

import functools
import inspect
import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np


class Rule(NamedTuple):
    """The values that a parameter may take."""

    description: str
    allows: Callable[[Any], bool]


def _is_finite(value: Any) -> bool:
    is_number = type(value) is float or (isinstance(value, Real) and not isinstance(value, bool))
    return is_number and math.isfinite(value)


FINITE = Rule("a finite number", _is_finite)
POSITIVE = Rule("a finite number above 0", lambda value: _is_finite(value) and value > 0)
LENGTH = Rule(
    "a number from 1e-150 to 1e150", lambda value: _is_finite(value) and 1e-150 <= value <= 1e150
)
COUNT = Rule(
    "an integer of at least 1", lambda value: isinstance(value, Integral) and POSITIVE.allows(value)
)


def _same(a: Any, b: Any) -> bool:
    is_sequence = any(isinstance(value, np.ndarray | list | tuple) for value in (a, b))
    return np.array_equal(a, b) if is_sequence else bool(a == b)


class Parameters:
    """The parameters are those of the constructor."""

    _rules: ClassVar[dict[str, Rule]] = {}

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
        params = {name: getattr(self, name) for name in self._defaults()}
        for name, value in list(params.items()) if deep else ():
            if isinstance(value, Parameters):
                params.update({f"{name}__{key}": item for key, item in value.get_params().items()})
        return params

    def set_params(self, **params: Any) -> Self:
        nested: dict[str, dict[str, Any]] = {}
        for key, value in params.items():
            name, _, rest = key.partition("__")
            if name not in self._defaults() or (
                rest and not hasattr(getattr(self, name), "_rules")
            ):
                raise ValueError(
                    f"{type(self).__name__} has no parameter {key!r}. "
                    f"Its parameters are {list(self.get_params())}."
                )
            if rest:
                nested.setdefault(name, {})[rest] = value
            else:
                setattr(self, name, value)
        for name, inner in nested.items():
            getattr(self, name).set_params(**inner)
        return self

    def __eq__(self, other: Any) -> bool:
        return type(self) is type(other) and all(
            _same(getattr(self, name), getattr(other, name)) for name in self._defaults()
        )

    __hash__ = None  # type: ignore[assignment]

    def __repr__(self) -> str:
        given = self.get_params(deep=False).items()
        changed = (f"{k}={v!r}" for k, v in given if not _same(v, self._defaults()[k]))
        return f"{type(self).__name__}({', '.join(changed)})"
