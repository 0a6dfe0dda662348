"""How the tiles hold the rows of a kernel of one metric, and which generated loops read them."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from kerneltrick._core import policy
from kerneltrick._core.gram.base import FLOAT32, FLOAT64, Precision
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
from kerneltrick._core.gram.tiles import drivers, microkernels, packed
from kerneltrick._core.gram.tiles.grids import Grid, grids_for, on_grid
from kerneltrick._core.gram.tiles.microkernels import PANEL_BYTES, DistanceForm, RowFormat, TileKind
from kerneltrick._core.gram.tiles.repairs import repair_loop
from kerneltrick._core.policy import Method
from kerneltrick._core.runtime.arrays import Array, Matrix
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


class TiledRows(FormulaGram):
    """The rows of X in one precision: as reals, or as integers on a `grid`.

    Each such way is a *version* of the same matrix, and `quickest` chooses among them.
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
        self._formula, is_binary = kernel.formula(), self._points.is_binary
        self._recomputes = self._repairs and not is_binary  # Counts do not cancel.
        if self._is_sparse:
            row_format = RowFormat.BINARY if is_binary else RowFormat.SPARSE
        elif is_summed_in_blocks(X.shape[1]):
            row_format = RowFormat.WIDE
        else:
            row_format = RowFormat.DENSE
        self._kind = TileKind(dtype, row_format, method, grid.packing if grid else None)
        is_product = method in (DistanceForm.EXPANSION, INNER_PRODUCT)
        self.has_long_rows = is_product and not self._is_sparse and X.shape[1] >= policy.LONG_ROW
        self.has_huge_rows = self.has_long_rows and X.shape[1] >= policy.HUGE_ROW
        self._panel_width = PANEL_BYTES // dtype.itemsize

        entries = len(self._points.rows.values) / max(1, X.shape[0])
        self._packing_cost = entries * (policy.SPARSE_PACKING_COST if self._is_sparse else 1)
        self.value_bytes = entries * (1 if is_binary else dtype.itemsize)
        """What one value reads of a panel."""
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
        return self._plan_of(microkernels.metric_loop(self._kind))

    def _plan_of(self, metric_loop: int) -> drivers.Plan:
        function, numbers, constants = self._formula
        return drivers.Plan(
            metric_loop,
            microkernels.formula_loop(self.dtype, function, constants, len(numbers)),
            np.array(numbers, self.dtype),
            microkernels.strip_width(self.dtype),
            self._points.is_binary,
            repair_loop() if self._recomputes else 0,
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

    def with_rows(self, Z: Matrix) -> tuple[Self, drivers.Points]:
        """This matrix, or another version of it if Z is off its grid; and Z as that takes it."""
        z = self._place(Z)
        return self._next_version.with_rows(Z) if self._is_off_grid(z) else (self, z)

    def _is_off_grid(self, z: drivers.Points) -> bool:
        return self.grid is not None and bool(np.isnan(z.norms).any())

    def _plan_for(self, z: drivers.Points) -> drivers.Plan:
        if z.is_binary or not self._points.is_binary:
            return self._plan
        metric = microkernels.metric_loop(self._kind._replace(row_format=RowFormat.SPARSE))
        repair = repair_loop() if self._repairs else 0
        return self._plan._replace(metric=metric, is_binary=False, repair=repair)

    def _panels_shape(self, count: int) -> tuple[int, int]:
        """The panels that so many targets fill, and the size of each if it has every column."""
        size = (self._points.rows.width + self._is_sparse) * self._panel_width
        if self._points.is_binary:
            size //= self.dtype.itemsize
        return -(-count // self._panel_width), size

    def _panels_of(self, rows: Array, threads: int) -> packed.Panels:
        plan, points = self._plan_of(microkernels.row_loop(self._kind)), self._points
        panels = packed.empty_panels(plan, self._panels_shape(len(rows)), points.rows.width)
        for_ranges(
            lambda first, last: packed.fill_panels(panels, points, rows, first, last),
            len(panels.values),
            policy.CONVERTING_CYCLES * panels.values.size,
            threads,
        )
        return panels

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

    def _expansion_reach(self) -> float:
        return policy.INTEGER_REACH if self.grid else super()._expansion_reach()

    def _depth(self) -> int:
        return self.grid.depth(rows_of(self.X)) if self.grid else sum_depth(self._points.rows)
