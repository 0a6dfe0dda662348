"""Sums of a kernel of one metric, in its tiles: in float64, or estimated in float32."""

import numpy as np
from scipy import sparse

from kerneltrick._core import policy
from kerneltrick._core.gram.base import Terms
from kerneltrick._core.gram.composed import Embedding
from kerneltrick._core.gram.rounding import CHUNK_ERROR
from kerneltrick._core.gram.tiles.gram import TiledGram
from kerneltrick._core.gram.tiles.packed import add_up
from kerneltrick._core.gram.tiles.schedule import Schedule
from kerneltrick._core.model.expansions.base import Expansion, rows_at, rows_per_block
from kerneltrick._core.model.pairs import SumErrors
from kerneltrick._core.policy import Method
from kerneltrick._core.runtime.arrays import Array, Data, Matrix
from kerneltrick._core.runtime.lazy import cached
from kerneltrick.kernels import Kernel


class TiledExpansion(Expansion):
    def __init__(self, kernel: Kernel, vectors: Matrix, terms: Terms, threads: int) -> None:
        self._embedding = Embedding(kernel, vectors)
        self._gram = TiledGram.quickest(kernel.core, self._embedding.for_tiles(threads), threads)
        # Read-only arrays, as from a memory map, would be compiled for anew.
        self._terms = Terms(*(np.require(array, requirements=["C", "W"]) for array in terms))
        count = vectors.shape[0]
        self._most_packed = policy.most_packed_rows(
            value_bytes=self._gram.value_bytes, terms_per_vector=len(terms.coef) / max(1, count)
        )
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

    @cached
    def _schedule(self) -> Schedule:
        return self._gram.schedule(self._terms, with_magnitudes=False)

    def sums(self, Z: Data, rows: slice | Array) -> Array:
        batch = Z.shape[0]  # A few rows of a large batch do not repay a path of their own.
        Z = self._embedding.embed(rows_at(Z, rows))
        if batch <= self._most_packed and (values := self._gram.values_at_few(Z)) is not None:
            out = np.zeros((self._terms.sums, len(values)))
            add_up(values, self._schedule, out)
            return out
        if self._avoids_panels or (self._wastes_lanes and batch <= policy.FEW_NEW_ROWS):
            return self._coef @ self._gram.cross(Z)
        gram, placed = self._gram.with_rows(Z)
        return gram.evaluate(self._schedule, placed)[0]

    @cached
    def rough_sums(self) -> "RoughSums | None":
        """If float32 can be trusted. Ask for it before the threads start, so that one makes it."""
        if self._avoids_panels:
            return None
        gram = self._gram.as_rounded()
        if Method.ROUNDED_ROWS in gram.integers:
            rounded = RoughSums(gram, self._embedding, self._terms)
            if rounded.decides_most_rows():
                return rounded
            gram = self._gram.as_float32()
        return None if gram is self._gram else RoughSums(gram, self._embedding, self._terms)


class RoughSums:
    """The sums in float32, with bounds on their errors."""

    def __init__(self, gram: TiledGram, embedding: Embedding, terms: Terms) -> None:
        self._gram, self._embedding = gram, embedding
        self._schedule = gram.schedule(terms, with_magnitudes=True)
        sizes = abs(terms.coef) * gram.lengths(np.arange(gram.X.shape[0]))[terms.positions]
        self._masses = np.bincount(terms.owners(), sizes, terms.sums)

    def sums(self, Z: Data, rows: slice | Array) -> tuple[Array, SumErrors]:
        return self._at(self._embedding.embed(rows_at(Z, rows)))

    def decides_most_rows(self) -> bool:
        vectors = self._gram.X
        step = 1 + vectors.shape[0] // policy.ROUNDED_VOTE_SAMPLE
        sums, errors = self._at(vectors[np.arange(0, vectors.shape[0], step)])
        bounds = errors.relative * errors.magnitudes + errors.absolute * errors.masses[:, None]
        spread = sums.std(axis=1).mean()
        return bool(bounds.mean() < policy.ROUNDED_VOTE_ERROR * spread)

    def _at(self, Z: Matrix) -> tuple[Array, SumErrors]:
        gram, placed = self._gram.with_rows(Z)
        sums, magnitudes = gram.evaluate(self._schedule, placed)
        relative, absolute = gram.error_at(placed.norms)
        with np.errstate(invalid="ignore", over="ignore"):  # A row may be beyond float32.
            absolute = absolute * gram.lengths_at(placed.norms)
        return sums, SumErrors(magnitudes, self._masses, np.add(relative, CHUNK_ERROR), absolute)
