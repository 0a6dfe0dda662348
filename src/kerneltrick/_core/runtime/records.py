"""Plain data, in which models are stored and results are reported."""

from typing import Any, TypeAlias

Record: TypeAlias = dict[str, Any]
"""Values by name, of types that depend on the name: a part of a model file, or some parameters."""
