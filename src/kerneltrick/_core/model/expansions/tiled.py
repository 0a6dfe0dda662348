"""Sums of a kernel of one metric, in its tiles: in float64, or estimated in float32."""

import numpy as np
from scipy import sparse

from kerneltrick._core import policy
from kerneltrick._core.gram.base import Terms
from kerneltrick._core.gram.composed import Embedding
from kerneltrick._core.gram.rounding import CHUNK_ERROR
from kerneltrick._core.gram.tiles.gram import TiledGram
from kerneltrick._core.model.expansions.base import Expansion, rows_at, rows_per_block
from kerneltrick._core.model.pairs import SumErrors
from kerneltrick._core.runtime.arrays import Array, Data, Matrix
from kerneltrick._core.runtime.lazy import cached
from kerneltrick.kernels import Kernel


class TiledExpansion(Expansion):
    def __init__(self, kernel: Kernel, vectors: Matrix, terms: Terms, threads: int) -> None:
        self._embedding = Embedding(kernel, vectors)
        self._gram = TiledGram.quickest(kernel.core, self._embedding.for_tiles(threads), threads)
        # Read-only arrays, as from a memory map, would be compiled for anew.
        self._terms = Terms(*(np.require(array, requirements=["C", "W"]) for array in terms))
        self._masses: Array | None = None
        count = vectors.shape[0]
        entries = vectors.size / max(1, count) if sparse.issparse(vectors) else vectors.shape[1]
        self.cycles_per_row = (
            count * self._gram.cost / 2
            + len(terms.coef) * policy.TERM_COST
            + entries * policy.PLACING_CYCLES
        )
        self._avoids_panels = terms.sums > policy.MOST_TILED_SUMS or self._gram.has_huge_rows
        if self._avoids_panels:
            self.block_rows = rows_per_block(
                terms.sums + count + min(entries, policy.COUNTED_FEATURES)
            )
        else:
            entries += 2 * terms.sums + self._gram.cost
            self.block_rows = max(policy.PREDICTED_PANEL, rows_per_block(entries))
        self._wastes_lanes = (
            len(terms.coef) > policy.FEW_TERMS + 2 * count or self._gram.has_long_rows
        )

    @cached
    def _coef(self) -> Matrix:
        return self._terms.matrix(self._gram.X.shape[0])

    def sums(self, Z: Data, rows: slice | Array) -> Array:
        is_few = Z.shape[0] <= policy.FEW_NEW_ROWS
        Z = self._embedding.embed(rows_at(Z, rows))
        if self._avoids_panels or (self._wastes_lanes and is_few):
            return self._coef @ self._gram.cross(Z)
        gram, placed = self._gram.with_rows(Z)
        return gram.evaluate(self._terms, placed, 1)[0]

    def prepare_estimates(self) -> bool:
        """Whether there can be `estimates`. What they need is made here, not by every thread."""
        if self._avoids_panels:
            return False
        gram = self._gram.as_float32()
        if gram is self._gram:
            return False
        if self._masses is None:
            terms, lengths = self._terms, gram.lengths(np.arange(self._gram.X.shape[0]))
            sizes = abs(terms.coef) * lengths[terms.positions]
            self._masses = np.bincount(terms.owners(), sizes, terms.sums)
        return True

    def estimates(self, Z: Data, rows: slice | Array) -> tuple[Array, SumErrors]:
        """The sums in float32, and bounds on their errors."""
        assert self._masses is not None
        gram, placed = self._gram.as_float32().with_rows(self._embedding.embed(rows_at(Z, rows)))
        sums, magnitudes = gram.evaluate(self._terms, placed, 1)
        relative, absolute = gram.error_at(placed.norms)
        with np.errstate(invalid="ignore", over="ignore"):  # A row may be beyond float32.
            absolute = absolute * gram.lengths_at(placed.norms)
        return sums, SumErrors(magnitudes, self._masses, np.add(relative, CHUNK_ERROR), absolute)
