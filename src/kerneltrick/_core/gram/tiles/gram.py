"""The Gram matrix of a built-in kernel, computed tile by tile whenever it is needed."""

from __future__ import annotations

import math
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from kerneltrick._core.gram.base import FLOAT32, FLOAT64, Gram, Terms, padded
from kerneltrick._core.gram.cache import CachedGram
from kerneltrick._core.gram.formula import FormulaGram
from kerneltrick._core.gram.rounding import HORIZON, is_summed_in_blocks
from kerneltrick._core.gram.rows import (
    Rows,
    column_sums,
    compressed,
    converted,
    most_entries,
    norms_of,
    rows_of,
    sum_depth,
)
from kerneltrick._core.gram.tiles import drivers as tiles
from kerneltrick._core.gram.tiles import microkernels
from kerneltrick._core.gram.tiles.microkernels import PANEL_BYTES, Layout, Method
from kerneltrick._core.gram.tiles.neighbourhoods import (
    EVERYWHERE,
    MAX_WIDTH,
    Cells,
    Neighbours,
    cells_of,
    neighbours,
    single_cells,
)
from kerneltrick._core.runtime.arrays import Array, Matrix, offsets_of, spans
from kerneltrick._core.runtime.lazy import cached
from kerneltrick._core.runtime.simd import REGISTER_BYTES
from kerneltrick._core.runtime.threads import for_ranges
from kerneltrick.kernels._base import Kernel
from kerneltrick.kernels._metrics import INNER_PRODUCT, SQUARED_DISTANCE, Metric

CACHING_COST = 6.0
"""Cycles per value above which reading it back from memory beats computing it again."""
_MIRRORING_COST = 3.0
_LONG_ROW, _UNPACKED_ROWS = 2**12, 4
"""So few new rows of so many features would waste most of a panel."""
_HUGE_ROW = 2**16
"""With so many features, a panel is far larger than any cache."""
_GUEST_SOURCES = 4096
"""Sources that are copied side by side, and then stay in the second-level cache."""


class Frame(NamedTuple):
    """What some rows take from the larger matrix that they are part of."""

    centre: Array | None = None
    largest_norm: float | None = None


def is_centred(kernel: Kernel, dtype: np.dtype[Any], is_sparse: bool) -> bool:
    return kernel.metric is SQUARED_DISTANCE and dtype == FLOAT32 and not is_sparse


def points_of(
    rows: Rows, power: int, dtype: np.dtype[Any], centre: Array | None, threads: int
) -> tiles.Points:
    is_binary = rows.is_sparse and power == 2 and _has_few_ones(rows)
    if dtype == FLOAT64:
        return tiles.Points(rows, norms_of(rows, power, threads), is_binary)
    rows = converted(rows, dtype, centre, threads)
    with np.errstate(over="ignore"):
        return tiles.Points(rows, norms_of(rows, power, threads).astype(dtype), is_binary)


class TiledGram(FormulaGram):
    """K for the rows of X, which also evaluates sums over those rows at new ones."""

    def __init__(
        self,
        kernel: Kernel,
        X: Matrix,
        threads: int,
        dtype: np.dtype[Any] = FLOAT64,
        frame: Frame = Frame(),  # noqa: B008
    ) -> None:
        assert kernel.metric is not None
        self.X, self._threads, self._is_sparse = X, threads, sparse.issparse(X)
        self._centre = frame.centre
        if frame.centre is None and is_centred(kernel, dtype, self._is_sparse) and len(X):
            self._centre = column_sums(X) / len(X)
        self._points = points_of(rows_of(X), kernel.metric.power, dtype, self._centre, threads)
        super().__init__(kernel, self._points.norms, self._is_sparse, frame.largest_norm)

        self._method: Method | Metric = self._metric
        if self._metric is SQUARED_DISTANCE:
            self._method = Method.DIFFERENCE if self._by_differences else Method.EXPANSION
        formula, is_binary = kernel.formula(), self._points.is_binary
        if self._is_sparse:
            layout = Layout.BINARY if is_binary else Layout.SPARSE
        else:
            layout = Layout.WIDE if is_summed_in_blocks(X.shape[1]) else Layout.DENSE
        self._plan = tiles.Plan(
            microkernels.metric_loop(dtype, layout, self._method),
            microkernels.formula_loop(
                dtype, formula.function, formula.constants, len(formula.numbers)
            ),
            np.array(formula.numbers, dtype),
            microkernels.strip_width(dtype),
            is_binary,
            self._repairs and not is_binary,
        )
        entries = len(self._points.rows.values) / max(1, X.shape[0])
        # A large sparse panel lives in the second-level cache, which halves its rate.
        per_entry = 0.2 if is_binary else 1 if self._is_sparse and X.shape[1] > 128 else 0.5
        is_product = self._method in (Method.EXPANSION, INNER_PRODUCT)
        self.has_long_rows = is_product and not self._is_sparse and X.shape[1] >= _LONG_ROW
        self.has_huge_rows = self.has_long_rows and X.shape[1] >= _HUGE_ROW
        self._packing_cost = entries * (6 if self._is_sparse else 1)
        self._panel_width = PANEL_BYTES // dtype.itemsize
        self.cost = (per_entry * entries + 8) * dtype.itemsize / REGISTER_BYTES

    def place(self, Z: Matrix, threads: int) -> tiles.Points:
        """Rows in this matrix's layout, origin and precision."""
        rows: Rows = rows_of(Z.toarray() if sparse.issparse(Z) and not self._is_sparse else Z)
        if self._is_sparse and not rows.is_sparse:
            rows = compressed(rows, threads)
        return points_of(rows, self._metric.power, self.dtype, self._centre, threads)

    def block(self, sources: Array, targets: Array, out: Array, slots: Array, threads: int) -> None:
        places, flat = slots * out.shape[1], out.reshape(-1)
        # Packing many targets for a few sources costs more than transposing the result.
        swaps = len(sources) < min(self._packing_cost, len(targets))
        streamed, packed = (targets, sources) if swaps else (sources, targets)

        def cover(start: int, stop: int) -> None:
            sides = [start, stop, 0, len(packed)] if swaps else [0, len(streamed), start, stop]
            arrays = streamed, places, packed, np.array([[*sides, 0]]), flat
            tiles.blocks(self._plan, self._points, self._points, *arrays, not swaps, swaps)

        cycles = len(sources) * len(targets) * (self.cost + 0.5)
        for_ranges(cover, len(targets), cycles, threads, self._panel_width)

    def square(self, rows: Array, out: Array, threads: int) -> None:
        if self.cost < _MIRRORING_COST:
            return super().square(rows, out, threads)
        out[:, len(rows) :] = 0
        places, flat = np.arange(len(rows)) * out.shape[1], out.reshape(-1)

        def cover(start: int, stop: int) -> None:
            cuts = (_triangle_cut(at, len(rows)) for at in (start, stop))
            segment = np.array([[0, len(rows), *cuts, 0]])
            tiles.blocks(
                self._plan,
                self._points,
                self._points,
                rows,
                places,
                rows,
                segment,
                flat,
                True,
                True,
            )

        return for_ranges(cover, len(rows), len(rows) ** 2 * (self.cost / 2 + 1), threads)

    def squares(self, rows: Array, offsets: Array) -> Array:
        first, last = offsets[:-1], offsets[1:]
        sizes = last - first
        places = offsets_of(padded(sizes).repeat(sizes))
        segments = np.array([first, last, first, last, first]).T.copy()
        out = np.zeros(places[-1], self.dtype)
        mirrors = self.cost > _MIRRORING_COST
        tiles.blocks(
            self._plan, self._points, self._points, rows, places, rows, segments, out, True, mirrors
        )
        return out

    def _plan_for(self, z: tiles.Points) -> tiles.Plan:
        if z.is_binary or not self._plan.is_binary:
            return self._plan
        metric = microkernels.metric_loop(self.dtype, Layout.SPARSE, self._method)
        return self._plan._replace(metric=metric, is_binary=False, repairs=self._repairs)

    def cross(self, Z: Matrix) -> Array:
        """The values between our rows and new ones."""
        z, sources, count = self.place(Z, 1), self._all_rows, Z.shape[0]
        if self.has_huge_rows or (self.has_long_rows and count <= _UNPACKED_ROWS):
            return self._cross_unpacked(z)
        out, segment = np.empty((len(sources), count)), np.array([[0, len(sources), 0, count, 0]])
        arrays = sources, sources * count, np.arange(count), segment, out.reshape(-1)
        tiles.blocks(self._plan_for(z), self._points, z, *arrays, True, False)
        return out

    def _cross_unpacked(self, z: tiles.Points) -> Array:
        """By BLAS, which needs no panel."""
        with np.errstate(all="ignore"):  # Callers check the result.
            metric = self.X @ z.rows.values.reshape(len(z.norms), -1).T
            if self._method is Method.EXPANSION:
                metric = self._norms[:, None] + z.norms - 2 * metric
            return self._kernel.formula()(metric)

    def _add_sums(
        self,
        x: tiles.Points,
        sources: Array,
        terms: Terms,
        z: tiles.Points,
        targets: Array,
        near: Neighbours,
        out: Array,
        threads: int,
    ) -> None:
        if self.dtype != FLOAT64:
            terms = terms._replace(coef=terms.coef.astype(self.dtype))
        plan = self._plan_for(z if x is self._points else x)

        def add(start: int, stop: int) -> None:
            tiles.product(plan, x, sources, terms, z, targets[start:stop], near, out, start)

        cycles = len(targets) * ((len(sources) + 16) * self.cost + len(terms.coef) / 4)
        for_ranges(add, len(targets), cycles, threads, self._panel_width)

    def add_product(
        self, sources: Array, coef: Array, targets: Array, out: Array, threads: int
    ) -> None:
        x, near = self._points, self._neighbours
        if near is not EVERYWHERE or min(len(sources), 4 * len(targets)) <= _GUEST_SOURCES:
            self._add_sums(x, sources, Terms.single(coef), x, targets, near, out[:, None], threads)
            return
        # Many sources, scattered over memory, would miss the cache again for every panel.
        for span in spans(len(sources), _GUEST_SOURCES):
            self.add_guests(self.X[sources[span]], coef[span], targets, out, threads)

    def add_guests(self, S: Matrix, coef: Array, targets: Array, out: Array, threads: int) -> None:
        """`add_product`, for sources S from another part of the same `Frame`."""
        cells = None if self._neighbours is EVERYWHERE else self._cells
        order = cells and np.argsort(cells.cell[targets].astype(np.int16), kind="stable")
        sums, targets = (np.zeros_like(out), targets[order]) if cells else (out, targets)
        for span in spans(len(coef), _GUEST_SOURCES):
            x, terms, near = self.place(S[span], 1), Terms.single(coef[span]), EVERYWHERE
            if cells:
                near = neighbours(cells, single_cells(x.rows), self._horizon)
            arguments = terms.positions, terms, self._points, targets, near, sums[:, None]
            self._add_sums(x, *arguments, threads)
        if cells:
            out[:, order] += sums

    @property
    def _horizon(self) -> float:
        return HORIZON[self.dtype.itemsize] * self._kernel.falloff

    @cached
    def _cells(self) -> Cells | None:
        """The rows' cells, if most pairs of rows are beyond the kernel's horizon."""
        count, width = self.X.shape
        if count < 2000 or width > MAX_WIDTH or 4 * self.largest_norm < self._horizon:
            return None
        sample, values = np.arange(64) * (count // 64), np.empty((64, 64), self.dtype)
        self.square(sample, values, 1)
        is_local = (values > math.exp(-HORIZON[self.dtype.itemsize])).mean() < 0.25
        return cells_of(self._points.rows) if is_local else None

    def _neighbours_of(self, targets: Cells) -> Neighbours:
        assert self._cells is not None
        return neighbours(targets, self._cells, self._horizon)

    @cached
    def _neighbours(self) -> Neighbours:
        near = EVERYWHERE if self._cells is None else self._neighbours_of(self._cells)
        return near if near.is_near.size and near.is_near.mean() < 0.7 else EVERYWHERE

    def preferred_order(self, rows: Array) -> Array | None:
        near = self._neighbours
        return None if near is EVERYWHERE else np.argsort(near.source_cell[rows], kind="stable")

    @cached
    def _all_rows(self) -> Array:
        return np.arange(self.X.shape[0])

    def evaluate(self, terms: Terms, z: tiles.Points, threads: int) -> Array:
        """Sums over all our rows and their magnitudes: shape (2, sums, placed rows)."""
        out = np.zeros((2, terms.sums, len(z.norms)))
        is_dense_sum = terms.sums == 1 and len(terms.coef) == len(self._all_rows)
        own = self._points, self._all_rows, terms
        if not (is_dense_sum and len(z.norms) >= 1000 and self._cells):
            self._add_sums(*own, z, np.arange(len(z.norms)), EVERYWHERE, out, threads)
            return out
        cells = cells_of(z.rows)
        self._add_sums(*own, z, cells.order, self._neighbours_of(cells), out, threads)
        out[:, :, cells.order] = out.copy()
        return out

    def _in_float32(self) -> Self:
        return type(self)(self._kernel, self.X, self._threads, FLOAT32)

    def _depth(self) -> int:
        return sum_depth(self._points.rows)

    def caching(self, rows: Array, budget: int) -> Gram:
        pays = self.cost > CACHING_COST and self._neighbours is EVERYWHERE
        return CachedGram(self, rows, budget) if pays else self


def _has_few_ones(rows: Rows) -> bool:
    if not ((rows.values[:8] == 1).all() and (rows.values == 1).all()):
        return False
    return most_entries(rows) < 256


def _triangle_cut(at: int, size: int) -> int:
    """The column that leaves the share `at / size` of a lower triangle to its left."""
    cut = size * (1 - math.sqrt(1 - at / size))
    return size if at == size else min(size, round(cut / 64) * 64)
