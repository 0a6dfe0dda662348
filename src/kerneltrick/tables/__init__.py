"""Models of tables, as `kerneltrick fit` makes them and `kerneltrick.load` returns them."""

from typing import TYPE_CHECKING

from kerneltrick._core.runtime.lazy import lazy_names

if TYPE_CHECKING:
    from kerneltrick.tables._model import TableModel

__all__ = ["TableModel"]
__getattr__ = lazy_names(__name__, {"TableModel": "._model"})
