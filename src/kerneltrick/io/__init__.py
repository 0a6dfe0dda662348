"""Saving, loading, importing and exporting models and data."""

from typing import TYPE_CHECKING

from kerneltrick.runtime.lazy import lazy_names

if TYPE_CHECKING:
    from kerneltrick.io.libsvm_data import read_libsvm, write_libsvm
    from kerneltrick.io.libsvm_models import read_libsvm_model, write_libsvm_model

__all__ = ["read_libsvm", "read_libsvm_model", "write_libsvm", "write_libsvm_model"]
__getattr__ = lazy_names(
    __name__, {name: ".libsvm_models" if "model" in name else ".libsvm_data" for name in __all__}
)
