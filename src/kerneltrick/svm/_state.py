"""What a fitted estimator keeps besides its public attributes, to and from plain data.

A model file holds that data, and so does a pickle, which therefore names no private class and opens
in later releases.
"""

from dataclasses import dataclass
from typing import Self, TypeAlias

from scipy import sparse

from kerneltrick._core.formats.machines import machine_from, machine_record
from kerneltrick._core.formats.pickles import versioned
from kerneltrick._core.model.machine import Machine
from kerneltrick._core.runtime.records import Record
from kerneltrick._core.training.warm_start import WarmStart

SparseType: TypeAlias = type[sparse.csr_array] | type[sparse.csr_matrix]
_SPARSE_TYPES: dict[str, SparseType] = {
    "csr_array": sparse.csr_array,
    "csr_matrix": sparse.csr_matrix,
}


@dataclass(frozen=True)
class FittedState:
    machine: Machine
    sparse_type: SparseType = sparse.csr_array
    """The class of sparse attributes, which follows that of the training rows."""
    squared_norm: float | None = None
    """‖w‖² of the first problem, which a precomputed kernel could not give later."""
    warm_start: WarmStart | None = None

    def record(self) -> Record:
        return {
            "squared_norm": self.squared_norm,
            "sparse_type": self.sparse_type.__name__,
            "machine": machine_record(self.machine),
            "warm_start": None if self.warm_start is None else self.warm_start.record(),
        }

    def __reduce__(self) -> tuple[type[Record], tuple[Record]]:
        """As a plain dict, even for a subclass of an estimator that pickles in its own way."""
        return dict, (versioned(self.record()),)

    @classmethod
    def from_record(cls, record: Record) -> Self:
        squared_norm, warm_start = record["squared_norm"], record.get("warm_start")
        return cls(
            machine_from(record["machine"]),
            _SPARSE_TYPES[record["sparse_type"]],
            None if squared_norm is None else float(squared_norm),
            None if warm_start is None else WarmStart.from_record(warm_start),
        )
