"""The Gram matrix of a built-in kernel, computed tile by tile whenever it is needed."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from kerneltrick._core import policy
from kerneltrick._core.gram.base import (
    FLOAT32,
    FLOAT64,
    CrossGram,
    Gram,
    PartialGram,
    Precision,
    Terms,
    padded,
)
from kerneltrick._core.gram.cache import CachedGram
from kerneltrick._core.gram.formula import FormulaGram
from kerneltrick._core.gram.rounding import CUTOFF, is_summed_in_blocks
from kerneltrick._core.gram.rows import (
    FlatRows,
    column_sums,
    compressed,
    converted,
    has_few_ones,
    norms_of,
    rows_of,
    sum_depth,
)
from kerneltrick._core.gram.tiles import drivers, lazy_block, microkernels
from kerneltrick._core.gram.tiles.grids import Grid, grids_for, on_grid
from kerneltrick._core.gram.tiles.lazy_block import LazyBlock
from kerneltrick._core.gram.tiles.microkernels import (
    MOST_PANEL_ROWS,
    PANEL_BYTES,
    DistanceForm,
    RowFormat,
    TileKind,
)
from kerneltrick._core.gram.tiles.neighbourhoods import (
    EVERYWHERE,
    Cells,
    Neighbours,
    cells_of,
    neighbours,
    single_cells,
)
from kerneltrick._core.policy import Method
from kerneltrick._core.runtime.arrays import Array, Matrix, aligned, offsets_of, spans
from kerneltrick._core.runtime.lazy import cached
from kerneltrick._core.runtime.simd import REGISTER_BYTES
from kerneltrick._core.runtime.threads import for_ranges
from kerneltrick.kernels._base import Kernel
from kerneltrick.kernels._metrics import INNER_PRODUCT, SQUARED_DISTANCE, Metric, dense


class Reference(NamedTuple):
    """What some rows take from the larger matrix that they are part of."""

    centre: Array | None = None
    largest_norm: float | None = None


def is_centred(kernel: Kernel, dtype: Precision) -> bool:
    """Whether dense rows are moved to their mean, which saves digits and changes no distance."""
    return kernel.metric is SQUARED_DISTANCE and dtype == FLOAT32


def points_of(
    rows: FlatRows, power: int, dtype: Precision, centre: Array | None, threads: int
) -> drivers.Points:
    is_binary = power == 2 and has_few_ones(rows)
    if dtype == FLOAT64:
        return drivers.Points(rows, norms_of(rows, power, threads), is_binary)
    rows = converted(rows, dtype, centre, threads)
    with np.errstate(over="ignore"):
        return drivers.Points(rows, norms_of(rows, power, threads).astype(dtype), is_binary)


class TiledGram(FormulaGram, CrossGram, PartialGram):
    """K for the rows of X, which also evaluates sums over those rows at new ones.

    `quickest` chooses between reals and a `grid`.
    """

    def __init__(
        self,
        kernel: Kernel,
        X: Matrix,
        threads: int,
        dtype: Precision = FLOAT64,
        reference: Reference = Reference(),  # noqa: B008
        grid: Grid | None = None,
    ) -> None:
        assert kernel.metric is not None
        self.X, self._threads, self.grid = X, threads, grid
        self._other_grids: list[Grid] = []
        if grid:
            self.integers = Method.LATTICE if grid.step else Method.ROUNDED_ROWS
        self._is_sparse = sparse.issparse(X)
        self._centre = reference.centre
        if grid and grid.step:
            self._centre = np.full(X.shape[1], grid.origin) if grid.origin else None
        elif self._centre is None and not self._is_sparse and X.size and is_centred(kernel, dtype):
            self._centre = column_sums(dense(X)) / X.shape[0]
        self._metric, self.dtype = kernel.metric, dtype
        self._points = self._points_of(rows_of(X), threads)
        super().__init__(kernel, self._points.norms, self._is_sparse, reference.largest_norm)

        method: DistanceForm | Metric = self._metric
        if self._metric is SQUARED_DISTANCE:
            method = DistanceForm.DIFFERENCE if self._by_differences else DistanceForm.EXPANSION
        is_binary = self._points.is_binary
        if self._is_sparse:
            row_format = RowFormat.BINARY if is_binary else RowFormat.SPARSE
        else:
            row_format = RowFormat.WIDE if is_summed_in_blocks(X.shape[1]) else RowFormat.DENSE
        self._kind = TileKind(dtype, row_format, method, grid.packing if grid else None)
        is_product = method in (DistanceForm.EXPANSION, INNER_PRODUCT)
        self.has_long_rows = is_product and not self._is_sparse and X.shape[1] >= policy.LONG_ROW
        self.has_huge_rows = self.has_long_rows and X.shape[1] >= policy.HUGE_ROW
        self._panel_width = PANEL_BYTES // dtype.itemsize

        entries = len(self._points.rows.values) / max(1, X.shape[0])
        self._packing_cost = entries * (policy.SPARSE_PACKING_COST if self._is_sparse else 1)
        self._value_bytes = entries * (1 if is_binary else dtype.itemsize)
        register_cost = policy.tile_register_cost(
            entries=entries,
            columns=self._points.rows.width,
            is_sparse=self._is_sparse,
            is_binary=is_binary,
            register_bytes=REGISTER_BYTES,
            word_cost=grid.word_cost if grid else 1,
        )
        self.cost = register_cost * dtype.itemsize / REGISTER_BYTES

    @classmethod
    def quickest(cls, kernel: Kernel, X: Matrix, threads: int) -> Self:
        """In float64: by integers if the rows lie on a lattice."""
        assert kernel.metric is not None
        grids = grids_for(X, kernel.metric, FLOAT64, may_round=False)
        return next(cls._versions(kernel, X, threads, FLOAT64, grids))

    @classmethod
    def _versions(
        cls, kernel: Kernel, X: Matrix, threads: int, dtype: Precision, grids: list[Grid]
    ) -> Iterator[Self]:
        """On each of the grids that turns out to suit the rows, and last as reals."""
        for k, grid in enumerate(grids):
            gram = cls(kernel, X, threads, dtype, grid=grid)
            gram._other_grids = grids[k + 1 :]
            is_on_grid = math.isfinite(gram.largest_norm)
            # Integers give neither differences nor the coordinates that neighbourhoods need.
            if is_on_grid and not gram._cancels and not gram._is_local:
                yield gram
        yield cls(kernel, X, threads, dtype)

    def _in_float32(self, may_round: bool = False) -> Iterator[Self]:
        grids = grids_for(self.X, self._metric, FLOAT32, may_round)
        yield from self._versions(self._kernel, self.X, self._threads, FLOAT32, grids)

    @cached
    def _rounded(self) -> Self | None:
        return self._first_accurate(self._in_float32(may_round=True))

    def as_rounded(self) -> Self:
        if self._is_sparse or self.X.shape[1] < policy.FEWEST_ROUNDED_FEATURES:
            return self.as_float32()
        return self._rounded or self

    @cached
    def _next_version(self) -> Self:
        """For rows that are off this one's grid."""
        grids = self._other_grids
        return next(self._versions(self._kernel, self.X, self._threads, self.dtype, grids))

    @cached
    def _plan(self) -> drivers.Plan:
        formula, is_binary = self._kernel.formula(), self._points.is_binary
        return drivers.Plan(
            microkernels.metric_loop(self._kind),
            microkernels.formula_loop(
                self.dtype, formula.function, formula.constants, len(formula.numbers)
            ),
            np.array(formula.numbers, self.dtype),
            microkernels.strip_width(self.dtype),
            is_binary,
            self._repairs and not is_binary,
        )

    def _points_of(self, rows: FlatRows, threads: int) -> drivers.Points:
        if self.grid is None:
            return points_of(rows, self._metric.power, self.dtype, self._centre, threads)
        words, norms = on_grid(rows, self.grid, self._centre, threads)
        with np.errstate(over="ignore"):
            return drivers.Points(words, norms.astype(self.dtype), is_binary=False)

    def _place(self, Z: Matrix) -> drivers.Points:
        """Rows in this matrix's format, origin and precision."""
        rows = rows_of(Z if self._is_sparse else dense(Z))
        if self._is_sparse and not rows.is_sparse:
            rows = compressed(rows, 1)
        return self._points_of(rows, 1)

    def with_rows(self, Z: Matrix) -> tuple[TiledGram, drivers.Points]:
        """This matrix, or another version of it if Z is off its grid; and Z as that takes it."""
        z = self._place(Z)
        return self._next_version.with_rows(Z) if self._is_off_grid(z) else (self, z)

    def _is_off_grid(self, z: drivers.Points) -> bool:
        return self.grid is not None and bool(np.isnan(z.norms).any())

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

    def _panels_shape(self, count: int) -> tuple[int, int]:
        """The panels that so many targets fill, and the size of each if it has every column."""
        size = (self._points.rows.width + self._is_sparse) * self._panel_width
        if self._kind.row_format is RowFormat.BINARY:
            size //= self.dtype.itemsize
        return -(-count // self._panel_width), size

    def has_lazy_rows(self, count: int) -> bool:
        if self._plan.repairs or self._kind.row_format is RowFormat.WIDE:
            return False
        share = math.prod(self._panels_shape(count)) / (count * padded(count))
        return policy.computes_rows_lazily(
            rows=count, value_bytes=self._value_bytes, panel_share=share
        )

    def lazy_square(self, rows: Array, out: Array) -> LazyBlock | None:
        if not self.has_lazy_rows(len(rows)):
            return None
        width, lanes = self._points.rows.width, self._panel_width
        count, panel_size = self._panels_shape(len(rows))
        metric = microkernels.row_loop(self._kind)
        block = LazyBlock(
            plan=self._plan._replace(metric=metric, strip=lanes),
            points=self._points,
            rows=rows,
            panels=aligned((count, panel_size), self.dtype),
            norms=np.zeros(count * lanes, self.dtype),
            slots=np.arange(1, width + 1, dtype=np.int32),
            K=out,
            is_ready=np.zeros(len(rows), np.int8),
            is_abandoned=np.zeros(1, np.int8),
        )
        lazy_block.prepare(block, self._known_diagonal)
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

    def _plan_for(self, z: drivers.Points) -> drivers.Plan:
        if z.is_binary or not self._plan.is_binary:
            return self._plan
        metric = microkernels.metric_loop(self._kind._replace(row_format=RowFormat.SPARSE))
        return self._plan._replace(metric=metric, is_binary=False, repairs=self._repairs)

    def cross(self, Z: Matrix) -> Array:
        if self.has_huge_rows or (self.has_long_rows and Z.shape[0] <= policy.FEW_NEW_ROWS):
            has_own_norms = self._centre is None
            return self._cross_unpacked(dense(Z)) if has_own_norms else self._next_version.cross(Z)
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
            return self._kernel.formula()(metric)

    def _add_sums(
        self,
        x: drivers.Points,
        sources: Array,
        terms: Terms,
        z: drivers.Points,
        targets: Array,
        near: Neighbours,
        out: Array,
        threads: int,
    ) -> None:
        if self.dtype != FLOAT64:
            terms = terms._replace(coef=terms.coef.astype(self.dtype))
        plan = self._plan_for(z if x is self._points else x)

        def add(start: int, stop: int) -> None:
            drivers.product(plan, x, sources, terms, z, targets[start:stop], near, out, start)

        cycles_per_target = (len(sources) + policy.PACKING_SOURCES) * self.cost
        cycles_per_target += len(terms.coef) * policy.TERM_COST
        cycles, longest = len(targets) * cycles_per_target, len(targets)
        if near is not EVERYWHERE and threads > 1:
            longest = int(policy.UNEVEN_TASK_CYCLES / cycles_per_target)
        for_ranges(add, len(targets), cycles, threads, self._panel_width, 1 + longest)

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
            self._add_sums(x, sources, Terms.single(coef), x, targets, near, out[:, None], threads)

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
            x, terms = self._place(S[span]), Terms.single(coef[span])
            near = EVERYWHERE
            if cells is not None:
                near = neighbours(cells, single_cells(x.rows), self._cutoff)
            z = self._points
            self._add_sums(x, terms.positions, terms, z, targets, near, sums[:, None], threads)
        if cells is not None:
            out[:, order] += sums

    @property
    def _cutoff(self) -> float:
        return CUTOFF[self.dtype.itemsize] * self._kernel.falloff

    @cached
    def _is_local(self) -> bool:
        """Whether most pairs of rows are beyond the kernel's cutoff, as a tree could tell."""
        count, width = self.X.shape
        if count < policy.FEWEST_SPATIAL_ROWS or width > policy.MOST_SPATIAL_FEATURES:
            return False
        squared_diameter = 2**2 * self.largest_norm
        if squared_diameter < self._cutoff:
            return False
        size = policy.LOCALITY_SAMPLE
        values = np.empty((size, size), self.dtype)
        self.square(np.arange(size) * (count // size), values, 1)
        return bool((values > math.exp(-CUTOFF[self.dtype.itemsize])).mean() < policy.LOCAL_SHARE)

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

    def evaluate(self, terms: Terms, z: drivers.Points, threads: int) -> Array:
        """Sums over all our rows and their magnitudes: shape (2, sums, placed rows)."""
        out = np.zeros((2, terms.sums, len(z.norms)))
        is_dense_sum = terms.sums == 1 and len(terms.coef) == len(self._all_rows)
        x, sources = self._points, self._all_rows
        if not (is_dense_sum and len(z.norms) >= policy.FEWEST_SPATIAL_PREDICTIONS and self._cells):
            self._add_sums(x, sources, terms, z, np.arange(len(z.norms)), EVERYWHERE, out, threads)
            return out
        cells = cells_of(z.rows)
        self._add_sums(x, sources, terms, z, cells.order, self._neighbours_of(cells), out, threads)
        out[:, :, cells.order] = out.copy()
        return out

    def _expansion_reach(self) -> float:
        return policy.INTEGER_REACH if self.grid else super()._expansion_reach()

    def _depth(self) -> int:
        return self.grid.depth(rows_of(self.X)) if self.grid else sum_depth(self._points.rows)

    def caching(self, rows: Array, budget: int) -> Gram:
        pays = self.cost > policy.CACHING_COST and self._neighbours is EVERYWHERE
        return CachedGram(self, rows, budget) if pays else self


def _triangle_cut(at: int, size: int) -> int:
    """The column that leaves the share `at / size` of a lower triangle to its left."""
    cut = size * (1 - math.sqrt(1 - at / size))
    return size if at == size else min(size, round(cut / MOST_PANEL_ROWS) * MOST_PANEL_ROWS)
