"""The Gram matrix of a built-in kernel, computed tile by tile whenever it is needed."""

from __future__ import annotations

import math

import numpy as np

from kerneltrick._core import policy
from kerneltrick._core.gram.base import FLOAT64, CrossGram, Gram, PartialGram, Terms, padded
from kerneltrick._core.gram.cache import CachedGram
from kerneltrick._core.gram.rows import norms_of, rows_of
from kerneltrick._core.gram.tiles import drivers, lazy_block, packed
from kerneltrick._core.gram.tiles.lazy_block import LazyBlock
from kerneltrick._core.gram.tiles.microkernels import MOST_PANEL_ROWS, DistanceForm, RowFormat
from kerneltrick._core.gram.tiles.neighbourhoods import (
    EVERYWHERE,
    Cells,
    Neighbours,
    cells_of,
    neighbours,
    single_cells,
)
from kerneltrick._core.gram.tiles.schedule import (
    BY_SIGN,
    SUM_ALONE,
    SUM_AND_MAGNITUDE,
    Schedule,
    schedule_of,
    single_sum,
)
from kerneltrick._core.gram.tiles.tiled_rows import TiledRows
from kerneltrick._core.runtime.arrays import Array, Matrix, offsets_of, spans
from kerneltrick._core.runtime.lazy import cached
from kerneltrick._core.runtime.threads import for_ranges
from kerneltrick.kernels._formula import POSITIVE_FUNCTIONS
from kerneltrick.kernels._metrics import dense


class TiledGram(TiledRows, CrossGram, PartialGram):
    """K for the rows of X, which also evaluates sums over those rows at new ones."""

    def _own_blocks(
        self,
        sources: Array,
        places: Array,
        targets: Array,
        segments: Array,
        out: Array,
        direct: bool,
        transposed: bool,
    ) -> None:
        """`drivers.blocks`, with our own rows on both sides."""
        x, plan = self._points, self._plan
        drivers.blocks(plan, x, x, sources, places, targets, segments, out, direct, transposed)

    def block(self, sources: Array, targets: Array, out: Array, slots: Array, threads: int) -> None:
        places, flat = slots * out.shape[1], out.reshape(-1)

        def cover(start: int, stop: int) -> None:
            segment = np.array([[0, len(sources), start, stop, 0]])
            self._own_blocks(sources, places, targets, segment, flat, direct=True, transposed=False)

        def cover_transposed(start: int, stop: int) -> None:
            segment = np.array([[start, stop, 0, len(sources), 0]])
            self._own_blocks(targets, places, sources, segment, flat, direct=False, transposed=True)

        # Packing many targets for a few sources costs more than transposing the result.
        packs_sources = len(sources) < min(policy.PACKING_WEIGHT * self._packing_cost, len(targets))
        cycles = len(sources) * len(targets) * (self.cost + policy.WRITING_COST)
        task = cover_transposed if packs_sources else cover
        for_ranges(task, len(targets), cycles, threads, self._panel_width)

    def square(self, rows: Array, out: Array, threads: int) -> None:
        if self.cost < policy.MIRRORING_COST:
            super().square(rows, out, threads)
            return
        size = len(rows)
        out[:, size:] = 0
        places, flat = np.arange(size) * out.shape[1], out.reshape(-1)

        def cover(start: int, stop: int) -> None:
            segment = np.array(
                [[0, size, _triangle_cut(start, size), _triangle_cut(stop, size), 0]]
            )
            self._own_blocks(rows, places, rows, segment, flat, direct=True, transposed=True)

        for_ranges(cover, size, size**2 * (self.cost / 2 + policy.MIRRORED_WRITING_COST), threads)

    def has_lazy_rows(self, count: int) -> bool:
        if self._recomputes or self._kind.row_format is RowFormat.WIDE:
            return False
        return policy.computes_rows_lazily(
            value_bytes=self.value_bytes,
            panel_entries=math.prod(self._panels_shape(count)),
            block_entries=count * padded(count),
        )

    def lazy_square(self, rows: Array, out: Array) -> LazyBlock | None:
        if not self.has_lazy_rows(len(rows)):
            return None
        block = LazyBlock(
            self._panels_of(rows, threads=1),
            self._points,
            rows,
            K=out,
            is_ready=np.zeros(len(rows), np.int8),
            is_abandoned=np.zeros(1, np.int8),
        )
        lazy_block.write_diagonal(block, self._known_diagonal)
        return block

    @cached
    def _known_diagonal(self) -> Array:
        return np.full(self.X.shape[0], np.nan, self.dtype)

    def squares(self, rows: Array, offsets: Array) -> Array:
        first, last = offsets[:-1], offsets[1:]
        sizes = last - first
        places = offsets_of(padded(sizes).repeat(sizes))
        segments = np.array([first, last, first, last, first]).T.copy()
        out = np.zeros(places[-1], self.dtype)
        mirrors = self.cost > policy.MIRRORING_COST
        self._own_blocks(rows, places, rows, segments, out, direct=True, transposed=mirrors)
        return out

    def values_at_few(self, Z: Matrix) -> Array | None:
        """A padded row of values for each of Z's few, if our own rows can be kept in panels."""
        if not self._keeps_panels:
            return None
        z = self._place(Z)
        if self._is_off_grid(z):
            return self._next_version.values_at_few(Z)
        if self._points.is_binary and not z.is_binary:
            return None
        values = np.empty((Z.shape[0], len(self._panels.norms)))
        packed.compute_rows(self._panels, z, values)
        return values

    @cached
    def _keeps_panels(self) -> bool:
        size = math.prod(self._panels_shape(self.X.shape[0])) * self.dtype.itemsize
        is_possible = not (self._recomputes or self.has_long_rows)
        return is_possible and policy.keeps_panels(
            size=size, own_size=self._points.rows.values.nbytes
        )

    @cached
    def _panels(self) -> packed.Panels:
        return self._panels_of(self._all_rows, self._threads)

    def cross(self, Z: Matrix) -> Array:
        if Z.shape[0] <= policy.PACKED_NEW_ROWS and (values := self.values_at_few(Z)) is not None:
            return values[:, : self.X.shape[0]].T
        if self.has_huge_rows or (self.has_long_rows and Z.shape[0] <= policy.FEW_NEW_ROWS):
            if self._centre is not None:  # Our norms are then not those of X.
                return self._next_version.cross(Z)
            return self._cross_unpacked(dense(Z))
        z, count = self._place(Z), Z.shape[0]
        if self._is_off_grid(z):
            return self._next_version.cross(Z)
        sources = self._all_rows
        out = np.empty((len(sources), count))
        drivers.blocks(
            self._plan_for(z),
            self._points,
            z,
            sources,
            places=sources * count,
            targets=np.arange(count),
            segments=np.array([[0, len(sources), 0, count, 0]]),
            out=out.reshape(-1),
            direct=True,
            transposed=False,
        )
        return out

    def _cross_unpacked(self, Z: Array) -> Array:
        """By BLAS, which needs no panel."""
        with np.errstate(all="ignore"):  # Callers check the result.
            metric = self.X @ Z.T
            if self._kind.method is DistanceForm.EXPANSION:
                metric = self._norms[:, None] + norms_of(rows_of(Z), 2, 1) - 2 * metric
            return self._formula(metric)

    def _add_sums(
        self,
        x: drivers.Points,
        sources: Array,
        schedule: Schedule,
        z: drivers.Points,
        targets: Array,
        near: Neighbours,
        out: Array,
        threads: int,
    ) -> None:
        plan = self._plan_for(z if x is self._points else x)

        def add(start: int, stop: int) -> None:
            drivers.product(plan, x, sources, schedule, z, targets[start:stop], near, out, start)

        cycles_per_target = (len(sources) + policy.PACKING_SOURCES) * self.cost
        cycles_per_target += len(schedule.coef) * policy.TERM_COST
        cycles, longest = len(targets) * cycles_per_target, len(targets)
        if near is not EVERYWHERE and threads > 1:
            longest = math.ceil(policy.UNEVEN_TASK_CYCLES / cycles_per_target)
        for_ranges(add, len(targets), cycles, threads, self._panel_width, longest)

    @cached
    def _totals(self) -> int:
        """How sums and their magnitudes are best added up."""
        is_positive = self._formula.function in POSITIVE_FUNCTIONS
        return BY_SIGN if is_positive and policy.SUMS_BY_SIGN else SUM_AND_MAGNITUDE

    def add_product(
        self, sources: Array, coef: Array, targets: Array, out: Array, threads: int
    ) -> None:
        x, near = self._points, self._neighbours
        is_large = (
            len(sources) > policy.GATHERED_SOURCES and len(targets) > policy.GATHERING_TARGETS
        )
        if is_large and near is EVERYWHERE:
            for span in spans(len(sources), policy.GATHERED_SOURCES):
                self.add_product_from(self.X[sources[span]], coef[span], targets, out, threads)
        else:
            schedule = single_sum(coef, self.dtype, self._totals)
            self._add_sums(x, sources, schedule, x, targets, near, out[:, None], threads)

    @property
    def has_mirrored_products(self) -> bool:
        return self.dtype == FLOAT64 and self._neighbours is EVERYWHERE

    def add_own_product(self, rows: Array, coef: Array, out: Array, threads: int) -> None:
        """Each lot of sources meets itself, and then all later rows in both directions."""
        count = len(rows)
        size = min(count // policy.MIRRORED_LOTS, policy.GATHERED_SOURCES)
        size = max(1, size // MOST_PANEL_ROWS) * MOST_PANEL_ROWS
        # The first lot is the short one, so that the later rows always fill whole panels.
        for last in range(count, 0, -size):
            lot = slice(max(0, last - size), last)
            own = np.zeros((2, lot.stop - lot.start))
            self.add_product(rows[lot], coef[lot], rows[lot], own, threads)
            out[:, lot] += own + self._mirror(rows, coef, out, lot, threads)

    def _mirror(self, rows: Array, coef: Array, out: Array, lot: slice, threads: int) -> Array:
        """Add a lot's terms to all later rows in `out`, and return what those add to the lot."""
        starts = range(lot.stop, len(rows), policy.MIRRORED_TARGETS)
        mirrored = np.zeros((len(starts), 2, lot.stop - lot.start))

        def add(first: int, last: int) -> None:
            for k in range(first, last):
                stop = min(starts[k] + starts.step, len(rows))
                drivers.mirrored_product(
                    self._plan,
                    self._points,
                    rows,
                    coef,
                    out,
                    lot.start,
                    lot.stop,
                    starts[k],
                    stop,
                    mirrored[k],
                )

        cycles = (lot.stop - lot.start) * (len(rows) - lot.stop) * self.cost
        for_ranges(add, len(starts), cycles, threads)
        return mirrored.sum(axis=0)

    def add_product_from(
        self, S: Matrix, coef: Array, targets: Array, out: Array, threads: int
    ) -> None:
        """S must be from the matrix that our `Reference` describes."""
        cells = None if self._neighbours is EVERYWHERE else self._cells
        sums = out
        if cells is not None:  # A panel skips more sources if its targets are neighbours.
            order = np.argsort(cells.cell[targets].astype(np.int16), kind="stable")
            sums, targets = np.zeros_like(out), targets[order]
        for span in spans(len(coef), policy.GATHERED_SOURCES):
            x, schedule = self._place(S[span]), single_sum(coef[span], self.dtype, self._totals)
            near = EVERYWHERE
            if cells is not None:
                near = neighbours(cells, single_cells(x.rows), self._cutoff)
            sources, z = schedule.positions, self._points
            self._add_sums(x, sources, schedule, z, targets, near, sums[:, None], threads)
        if cells is not None:
            out[:, order] += sums

    @cached
    def _cells(self) -> Cells | None:
        return cells_of(self._points.rows) if self._is_local else None

    def _neighbours_of(self, targets: Cells) -> Neighbours:
        assert self._cells is not None
        return neighbours(targets, self._cells, self._cutoff)

    @cached
    def _neighbours(self) -> Neighbours:
        near = EVERYWHERE if self._cells is None else self._neighbours_of(self._cells)
        return (
            near
            if near.is_near.size and near.is_near.mean() < policy.NEAR_CELL_SHARE
            else EVERYWHERE
        )

    def spatial_order(self, rows: Array) -> Array | None:
        near = self._neighbours
        return None if near is EVERYWHERE else np.argsort(near.source_cell[rows], kind="stable")

    @cached
    def _all_rows(self) -> Array:
        return np.arange(self.X.shape[0])

    def schedule(self, terms: Terms, with_magnitudes: bool) -> Schedule:
        """Of some sums over our rows. It serves every version of this matrix in this precision."""
        totals = self._totals if with_magnitudes else SUM_ALONE
        return schedule_of(terms, self.X.shape[0], self.dtype, totals)

    def evaluate(self, schedule: Schedule, z: drivers.Points) -> Array:
        """The sums, and any magnitudes: shape (1 or 2, sums, placed rows)."""
        count, x, sources = len(z.norms), self._points, self._all_rows
        out = np.zeros((1 if schedule.totals == SUM_ALONE else 2, schedule.sums, count))
        is_single_sum = not len(schedule.chunk_offsets)
        if not (is_single_sum and count >= policy.FEWEST_SPATIAL_PREDICTIONS and self._cells):
            self._add_sums(x, sources, schedule, z, np.arange(count), EVERYWHERE, out, 1)
            return out
        cells = cells_of(z.rows)
        self._add_sums(x, sources, schedule, z, cells.order, self._neighbours_of(cells), out, 1)
        out[:, :, cells.order] = out.copy()
        return out

    def caching(self, rows: Array, budget: int) -> Gram:
        pays = self.cost > policy.CACHING_COST and self._neighbours is EVERYWHERE
        return CachedGram(self, rows, budget) if pays else self


def _triangle_cut(at: int, size: int) -> int:
    """The column that leaves the share `at / size` of a lower triangle to its left."""
    cut = size * (1 - math.sqrt(1 - at / size))
    return size if at == size else min(size, round(cut / MOST_PANEL_ROWS) * MOST_PANEL_ROWS)
