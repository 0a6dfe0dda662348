"""This process's own cores."""

from kerneltrick._core.backends.base import Backend
from kerneltrick._core.data.dataset import Dataset
from kerneltrick._core.data.rows import HostRows
from kerneltrick._core.gram.factory import GramBuilder, HostBuilder


class CpuBackend(Backend):
    takes_concurrent_fits = True

    def gram_builder(self, data: Dataset) -> GramBuilder:
        rows, samples = data.rows, data.samples
        assert isinstance(rows, HostRows)
        return HostBuilder(
            rows=lambda: rows.in_full(samples),
            features=lambda: rows.features(samples),
            threads=data.threads,
        )
