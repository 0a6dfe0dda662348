"""Saving, loading, importing and exporting models and data."""

from typing import TYPE_CHECKING

from kerneltrick._core.runtime.lazy import lazy_names

if TYPE_CHECKING:
    from kerneltrick.io._libsvm_data import read_libsvm, write_libsvm
    from kerneltrick.io._libsvm_estimators import read_libsvm_model, write_libsvm_model
    from kerneltrick.io._pickles import upgrade_pickle

__all__ = [
    "read_libsvm",
    "read_libsvm_model",
    "upgrade_pickle",
    "write_libsvm",
    "write_libsvm_model",
]
_HOMES = {
    "read_libsvm": "._libsvm_data",
    "write_libsvm": "._libsvm_data",
    "read_libsvm_model": "._libsvm_estimators",
    "write_libsvm_model": "._libsvm_estimators",
    "upgrade_pickle": "._pickles",
}
__getattr__ = lazy_names(__name__, _HOMES)
