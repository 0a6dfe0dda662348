"""Every threshold that steers a fit or a prediction, and the choices that are made with them.

Nothing here decides whether a result is right: a float64 check does, from the bounds in
`gram/rounding.py`. A poor value costs time or memory, or at worst a fit that says it has stalled.
Limits of a representation, and allowances for rounding, stand beside the code that has them.
Letters such as p and β are those of `solver/__init__.py`.

The functions are pure: they see sizes and costs, never data. A *cost* is the processor cycles that
one kernel value takes, as `Gram.cost` estimates it. `python -m benchmarks.ablation` measures each
shortcut by overriding its thresholds, so other modules read them as `policy.NAME`.
"""

import enum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Method(enum.IntFlag):
    """What a solve has used. `SolveReport.methods` lists these, and describes each."""

    WHOLE_BLOCK = enum.auto()
    CACHED_ROWS = enum.auto()
    WORKING_SETS = enum.auto()
    STAGES = enum.auto()
    SHRINKING = enum.auto()
    ANCHORS = enum.auto()
    NEWTON = enum.auto()
    FLOAT32 = enum.auto()
    SPATIAL_ORDER = enum.auto()
    STORED_MATRIX = enum.auto()
    REMOTE_GRADIENTS = enum.auto()
    LAZY_ROWS = enum.auto()
    MOMENTUM = enum.auto()
    ONE_ROUND = enum.auto()
    LATTICE = enum.auto()
    ROUNDED_ROWS = enum.auto()


# Which method solves a problem

SMALL_BLOCK_CYCLES = 2.5e6
"""A problem whose whole float64 block costs less is solved from it, many to a compiled call."""
FEW_VARIABLES = 200
"""So is one with this few variables, as a round would compute all of its block anyway."""
BLOCK_HANDLING_COST = 6.0
"""What solving adds to the cost of each value of such a block."""
MOST_CACHED_ROW_VARIABLES = 2**15
"""Beyond this, SMO cannot run on all variables at once."""
LONG_KERNEL_ROW = 6000
"""From this length, a row and its gradient no longer stay in the fastest caches."""
KEPT_SHORT_ROW_COST, KEPT_LONG_ROW_COST = 2.5, 6
"""Costs above which SMO on cached rows wins. Each of its steps reads two whole rows."""
FREE_ROW_COST = 0.6
"""They win below those too, if the share of free variables times the cost is above this. Working
sets compute the rows of all free variables again in every round."""
STEPS_PER_FREE = 1.5
"""Unless SMO takes more steps than this for each of them, which are cheaper on a working set."""
LINEAR_ROWS, LINEAR_COST = 5000, 100
"""With more rows and a lower cost than these, the linear kernel's cheap products win instead."""
ONE_ROUND_CYCLES = 5e6
"""One working set of all the active variables beats several rounds if it costs less than this."""
ONE_ROUND_COST, ONE_ROUND_STEPS = 10, 2
"""Up to this cost, a problem that small is checked at all its rows, which saves keeping their
gradients. After so many steps per variable, it gains more from shrinking and working sets."""
FRUITLESS_VIOLATION = 1.5
"""If the violation is then still this multiple of the range of p, working sets start from zero. SMO
has only spread β over many free variables, which stages avoid."""
MOST_LAZY_VARIABLES = 2800
"""Lazy rows let so many be solved that way. Their block is as large as a large working set's."""


def whole_block_cycles(variables: NDArray[np.int64], cost: float) -> NDArray[np.float64]:
    """For problems of these sizes. By symmetry, only half of a block is computed."""
    return variables * variables * (cost / 2 + BLOCK_HANDLING_COST)


def suits_whole_block(variables: NDArray[np.int64], cost: float) -> NDArray[np.bool_]:
    """Which problems of these sizes get `Method.WHOLE_BLOCK`. `choose_method` is for the rest."""
    is_cheap = whole_block_cycles(variables, cost) < SMALL_BLOCK_CYCLES
    return is_cheap | (variables <= FEW_VARIABLES)


def suits_one_round(variables: int, cost: float) -> bool:
    return variables**2 * (cost + 1) < ONE_ROUND_CYCLES


def choose_method(
    *,
    variables: int,
    rows: int,
    cost: float,
    has_cheap_products: bool = False,
    is_remote: bool = False,
    is_in_spatial_order: bool = False,
    is_in_float32: bool = False,
    has_lazy_rows: bool = False,
    starts_from_zero: bool = True,
) -> Method:
    """How to descend on a problem with so many variables on so many rows.

    `WORKING_SETS | CACHED_ROWS` means the first, until `turns_to_cached_rows` says otherwise.
    """
    is_light = is_in_float32 and cost <= ONE_ROUND_COST and not is_remote
    # A start with many support vectors needs most rows, and makes a full check dear.
    is_small = suits_one_round(variables, cost) or (
        has_lazy_rows and starts_from_zero and variables <= MOST_LAZY_VARIABLES
    )
    if is_light and is_small:
        return Method.ONE_ROUND
    can_cache_rows = variables == rows <= MOST_CACHED_ROW_VARIABLES and not is_remote
    if not can_cache_rows or is_in_spatial_order or suits_one_round(rows, cost):
        return Method.WORKING_SETS
    if has_cheap_products and rows > LINEAR_ROWS and cost < LINEAR_COST:
        return Method.WORKING_SETS
    least_cost = KEPT_SHORT_ROW_COST if rows < LONG_KERNEL_ROW else KEPT_LONG_ROW_COST
    if cost > least_cost:
        return Method.CACHED_ROWS
    return Method.WORKING_SETS if has_cheap_products else Method.WORKING_SETS | Method.CACHED_ROWS


def is_fruitless(*, rows: int, violation_share: float) -> bool:
    return violation_share > FRUITLESS_VIOLATION and pace(is_on_device=False).has_stages(rows)


def turns_to_cached_rows(
    *, rows: int, admitted: int, free: int, steps: int, cost: float, room: int
) -> bool:
    """After so many steps, on the rows `admitted` so far. The cache has `room` for so many rows."""
    share = free / admitted
    return share * cost > FREE_ROW_COST and steps < STEPS_PER_FREE * free and share * rows < room


# Whether kernel values are computed again, or stored

READING_COST = 2.0
"""Of a value in a cached row."""
SCATTERED_READING_COST = 7.0
"""Of a value in a whole matrix, whose rows are not read in order."""
CALLED_COST = 50.0
"""A guess for a Python callable."""
CACHING_COST = 6.0
"""Above this, keeping rows beats computing them again. Keeping also means writing them."""
MODEST_MATRIX_BYTES = 2**26
"""A stored matrix of this size adds little to what a fit takes anyway."""
STORING_COST, LARGE_STORING_COST = 8.0, 16.0
"""Costs above which many small problems share one stored matrix: a modest one, or any."""
STORING_REUSE, STORING_VALUES = 1.5, 2**22
"""Their blocks must add up to so many times the matrix, and to so many values."""
SEARCH_STORING_COST = 10
"""The same for a search, whose folds and values of C all read one kernel's matrix."""
FEW_CALLED_ROWS = 1024
"""Problems this small need most of their values, and each call of a callable has its own price."""
LEAST_MATRIX_CACHE_BYTES, MATRIX_CACHE_DIVISOR = 2**24, 5
"""A cache beside a precomputed matrix stays this much smaller than it, as users size for that."""
MOST_CACHES = 8
"""The cache is split at most so many ways, whatever the threads, so that results do not vary."""
SYMMETRY_COST, TRANSPOSING_COST, ASSEMBLING_COST = 24, 12, 3
"""Above the first, new cached rows take values from the stored ones' columns, at the other two."""
CACHED_BLOCK_SHARE = 0.25
"""With this share of a working set's rows in the cache, its block is read from there."""
MIRRORING_COST = 3.0
"""Above this, only one triangle of a square block is computed."""


def stores_matrix(
    *, sizes: NDArray[np.int64], rows: int, cost: float, is_callable: bool = False
) -> bool:
    """Whether problems of these `sizes`, on so many `rows` in all, share one stored matrix."""
    if is_callable:
        return bool(sizes.mean() <= FEW_CALLED_ROWS)
    if len(sizes) == 1:
        return False
    is_modest = np.dtype(float).itemsize * rows**2 <= MODEST_MATRIX_BYTES
    if cost <= (STORING_COST if is_modest else LARGE_STORING_COST):
        return False
    block_values = int((sizes * sizes)[suits_whole_block(sizes, cost)].sum())
    return block_values > max(STORING_VALUES, STORING_REUSE * rows**2)


def search_stores_matrix(*, cost: float, has_cheap_products: bool) -> bool:
    return cost > SEARCH_STORING_COST and not has_cheap_products


# Working sets

MOST_VIOLATORS, FEWEST_VIOLATORS = 1024, 64
"""New variables in a working set. More make its block cost more than the product that follows."""
VIOLATOR_DIVISOR = 4
"""Nor are they more than this fraction of the active variables."""
MOST_KEPT = 2048
"""Free variables that join them, since moving a violator disturbs those."""
REDUCTION = 0.2
"""A working set is solved until its violation has fallen to this share. Others wait meanwhile."""
OVERLAPPING_STEPS = 0.2
"""Fewer steps per variable show violators so alike that settling one settles the rest."""
ANCHORS, ANCHORED_VARIABLES = 768, 8000
"""Evenly spread variables then hold the function in place, if at least so many are active."""
WINDOWED_FREE, WINDOW, WINDOW_VIOLATORS = MOST_KEPT, 768, 256
"""With more free variables, of which only neighbours interact, a working set is one stretch of so
many, and a few new ones."""
FEWEST_REMOTE_VARIABLES = 4096
"""Fewer are often all in one working set, so their gradients need not be on a cluster."""
LAZY_VALUE_BYTES = 192
"""A row that is computed alone reads each target's entries afresh. With more bytes of those for
each value, whole tiles win, even if half their rows are never used."""
LAZY_PANEL_SHARE, SMALL_LAZY_PANELS = 0.5, 2**16
"""Sparse targets are packed with all their columns, which may take this share of a block's entries,
or so many in any case."""


def computes_rows_lazily(*, value_bytes: float, panel_entries: int, block_entries: int) -> bool:
    room = max(LAZY_PANEL_SHARE * block_entries, SMALL_LAZY_PANELS)
    return value_bytes <= LAZY_VALUE_BYTES and panel_entries <= room


# Shrinking and stages

SHRINKING_MARGIN, SHRINKING_RESERVE = 2, 256
"""So many times the free and violating variables stay active, and so many more."""
SHRINKING_SHARE = 0.7
"""The active set is rebuilt once that would leave less than this share of it."""
FIRST_STAGE = 1024
"""Rows in the first of the stages that double. Fewer would say little about the rest."""
STAGE_TOLERANCE = 0.5
"""A stage is solved to this share of the deviation of p, since the next will disturb it."""
SETTLED_STAGE_STEPS = 0
"""If a stage's new rows take no more steps, further stages would only cost passes over all."""
RESUMING_DIVISOR, RESUMING_TOLERANCES = 50, 5
"""After a failed check, the violation falls only this much before shrunk rows are looked at again,
unless that comes within so many tolerances of the goal."""
SMALL_CHANGE = 0.25
"""A change of β of more than this share of its size would give too loose a bound on the drift."""
DRIFT_SAVING = 3
"""A drift is bounded only for so many times as many stale rows as have moved."""
DRIFT_MARGIN = 1.25
"""Rows within this much more than their drift are updated too, which saves further passes."""
DEVICE_FIRST_STAGE, DEVICE_SHRINKING_SHARE, FEWEST_DEVICE_VARIABLES = 2**14, 0.2, 2**15
"""A device's `Pace`. Its products cost so little that the host's work for a round decides."""


class Pace(NamedTuple):
    """How eagerly a descent saves on products, at the price of more rounds."""

    first_stage: int
    shrinking_share: float
    fewest_remote_variables: int

    def has_stages(self, rows: int) -> bool:
        return rows >= 2 * self.first_stage


def pace(*, is_on_device: bool) -> Pace:
    if is_on_device:
        return Pace(DEVICE_FIRST_STAGE, DEVICE_SHRINKING_SHARE, FEWEST_DEVICE_VARIABLES)
    return Pace(FIRST_STAGE, SHRINKING_SHARE, FEWEST_REMOTE_VARIABLES)


# SMO on cached rows

CACHE_GROWTH = 0.6
"""The share of the cached rows that a round may add. More would compute rows never needed."""
STEPS_PER_CACHED_ROW, SPARE_CACHED_ROWS = 8, 100
"""A problem that takes more steps than this is better off with working sets and Newton's method."""
CACHED_ROUND_DIVISOR = 5
"""A round that has new rows lowers the violation only this much, as more rows may be needed."""

# SMO and Newton's method within a block

OVERSHOOT, PLAIN_STEPS = 0.3, 16
"""After a few plain steps, SMO overshoots each pair's optimum, which takes fewer steps in all."""
FULL_LIKENESS = 0.3
"""It does so less where the pair's K[i, j] is below this share of their diagonal. Variables that
hardly interact are settled by one exact step."""
LAP_STEPS, LAP_EXTRA = 0.5, 20
"""SMO's steps per variable, and a few more, between two moves by momentum."""
FIRST_LAP = 300
"""But the first lap has at least so many. Most small problems end within it."""
MOST_BENDS, LONGEST_STRIDE = 20, 1000.0
"""Such a move may meet so many bounds. It goes at most so many times as far as the last laps did,
since the rounding in their gradient grows with it."""
STEP_BYTES_PER_CYCLE, STEP_OVERHEAD_CYCLES = 5, 150
"""The price of an SMO step, against which Newton's method is weighed."""
FIRST_TURN_STEPS, FIRST_TURN_EXTRA = 2, 100
"""SMO gets so many steps per variable, and a few more, before Newton's method is considered."""
FEWEST_TURNS = 3
"""No turn takes more than this fraction of a call, so that Newton's method gets its chances."""
TOKEN_TURN = 4
"""SMO's first steps on a problem that is known to be ill-conditioned: enough to free a few."""
NEWTON_EFFORT = 4
"""Newton's method may spend so many times what SMO has."""
MOST_FACTORED = 1200
"""Free variables in a Cholesky factor, which must stay in the processor's caches."""
SPARE_FACTORED = 64
"""Room in the factor for variables that become free."""
NEWTON_STEP_OVERHEAD, NEWTON_ENTRY_PASSES = 2000, 4
"""Multiplications for each step, and passes over the block's variables to find one that joins."""
NEWTON_FREE = 600
"""With more free variables, Newton's method beats SMO only on the flattest problems."""
ILL_CONDITIONED_STEPS, FLAT_STRIDE, FLAT_STRIDE_GROWTH = 4, 400, 2.4
"""A problem is ill-conditioned if so many steps per variable add up to a stride this long. The
stride that is needed grows with the square of the free variables."""
DIAGONAL_SAMPLE = 64
"""Entries of a block's diagonal from which a stride's scale is judged. Each is a cache miss."""
POLISHED_FREE = 64
"""A small problem with no more free variables is solved to rounding level, which then is cheap."""
POLISHING_OVERHEAD, POLISHING_PASSES = 2e4, 24
"""The multiplications that this may take: a fixed number, and so many passes over their rows."""

# Reaching a certificate

TIGHTENING, LEAST_TIGHTENING = 0.9, 0.15
"""Descents aim for this share of the tolerance, to survive the check, and less after it fails."""
RECHECKED_SHARE = 0.5
"""If less than this share of the coefficients has changed, a check builds on the last one."""
MARGIN_DIVISOR = 10
"""A ν problem is solved to this fraction of its margin, by which its solution will be divided."""
NEAR_GOAL = 2
"""A descent that can take no step within so many times its goal is done, rather than stuck."""
FLOAT32_NOISE, FLOAT32_NOISE_ALLOWANCE = 5e-7, 10
"""The usual error of a float32 product, relative to its magnitude. As the check corrects it, it may
be so many times the gradient's range before float32 is given up."""
LARGEST_FLOAT32_STEP = 1e20
"""A larger change of β could overflow a float32 product."""
USUAL_ERROR_SHARE = 0.002
"""Of its worst-case bound, what an error typically reaches."""
TOLERABLE_GOAL_SHARE, TOLERABLE_VIOLATION_SHARE = 0.25, 0.02
"""While errors stay below either, a plain failure is not worth recomputing in float64."""
NOISE_MULTIPLE, BIAS_NOISE = 4, 1e-14
"""A violation within so many times the noise, or this share of the bias, may be only rounding."""
NOTABLE_ERROR_SHARE, HOPELESS_ERROR_SHARE = 0.05, 0.8
"""Of the tolerance. With a bound above the first, sums are redone in compensated pieces; above the
second, no descent can make room for what rounding may hide."""
MOST_COMPENSATED_PIECES = 4096
"""Each is a product of its own."""
FLOAT32_SETBACKS, MOST_SETBACKS = 2, 20
"""Checks that fail to halve the violation before float64 takes over, and before it stalls."""
PATIENCE, PATIENCE_PER_VARIABLE = 10**7, 2 * 10**4
"""Steps after which a problem counts as stalled: far more than any that converges has needed."""

# Precision

LARGEST_FLOAT32_ERROR = 4e-3
"""The bound on a typical value's error above which float32 would only mislead the descent."""
SMALLEST_FLOAT32_SIZE, LARGEST_FLOAT32_VALUE, LARGEST_FLOAT32_NORM = 1e-12, 1e12, 1e24
"""Sizes that leave float32 room for products and sums."""
LEAST_FLOAT32_VARIATION = 1e-3
"""Precomputed values that vary by less than this share would lose their digits to the offset."""
EXPANSION_REACH = {4: 50, 8: 400}
"""By item size: the largest ‖x‖² ÷ smoothness at which ‖x‖² + ‖z‖² - 2 x·z keeps enough digits."""


def suits_float32(largest_value: float) -> bool:
    return bool(SMALLEST_FLOAT32_SIZE < largest_value < LARGEST_FLOAT32_VALUE)


# Tiles

SPARSE_DENSITY = 0.33
"""Below this share of non-zeros, the sparse tile beats the dense one."""
DENSITY_SAMPLE = 2**21
"""The entries of a large array from which its density is judged."""
WIDE_SPARSE_COLUMNS = 2**16
"""A sparse matrix with more columns than this, and than entries, drops its empty ones."""
COUNTS_IN_BYTES = True
"""Whether inner products of sparse zeros and ones are counted in bytes, where they fit."""
SUMS_BY_SIGN = True
"""Whether a positive kernel's terms are summed by sign, which gives their magnitude for free."""
DENSE_ENTRY_COST, BINARY_ENTRY_COST, WIDE_SPARSE_ENTRY_COST, FORMULA_COST = 0.5, 0.2, 1, 8
"""Cycles per vector register of values: for each entry of a row, and for the kernel's formula."""
WRITING_COST, MIRRORED_WRITING_COST, TERM_COST, PACKING_SOURCES = 0.5, 1, 0.25, 16
"""To write a value, or it and its mirror image; to add it to a sum; and to pack a target, in
sources. These only size the threads' tasks."""
PROJECTING_OVERHEAD = 10
"""Cycles for each row's product with w, besides two for each of its entries."""
FIRST_LEVEL_COLUMNS = 128
"""A wider sparse panel lives in the second-level cache, which halves its rate."""
SPARSE_LOAD_BYTES = 32
"""A sparse tile waits for its panel rather than for arithmetic, so wider registers gain nothing."""
SPARSE_PACKING_COST = 6
"""Per entry, against 1 for a dense one."""
PACKING_WEIGHT = 1
"""A block with fewer sources than this times a target's packing cost packs those instead."""
ROW_FUNCTION_OVERHEAD, ROW_FUNCTION_FEATURE_COST = 30.0, 3
"""The cost of a compiled function of two rows."""
COMBINING_COST = 4
"""What a product of kernels adds to its leaves' costs, besides 1 for each."""
COMBINED_VALUES, COMBINED_ROWS = 2**17, 384
"""The piece of each leaf's block that is combined at a time, to stay in the second-level cache."""
GATHERED_SOURCES, GATHERING_TARGETS = 4096, 1024
"""More sources than this, for more targets than that, are copied side by side in lots of this size.
Scattered over memory, they would miss the cache again for every panel."""
TRANSPOSED_ROWS, MIRRORED_ROWS = 64, 16
"""Rows read across at a time, so that they stay in the cache: long cached ones, and a block's."""
FEWEST_MIRRORED, MIRRORED_SHARE = 512, 0.2
"""A float64 product uses symmetry if so many rows are both sources and targets, and their values
are this share of all."""
MIRRORED_LOTS, MIRRORED_TARGETS = 8, 256
"""It takes at least so many lots of sources, since a lot's own square gains nothing. Their sums
are kept apart for every so many targets, so that they do not depend on the threads."""
STORED_STRIP = 512
"""Targets read from each stored row at a time: long enough to prefetch, short enough to keep."""


def mirrors_product(*, sources: int, targets: int, both: int) -> bool:
    return both >= FEWEST_MIRRORED and both**2 >= MIRRORED_SHARE * sources * targets


def tile_register_cost(
    *,
    entries: float,
    columns: int,
    is_sparse: bool,
    register_bytes: int,
    is_binary: bool = False,
    word_cost: float = 1,
) -> float:
    """Cycles for one vector register of values, between rows of so many entries on average.

    On a grid, an entry is a word of integers, which takes `word_cost` multiply-adds' time.
    """
    if is_binary:
        entry_cost = BINARY_ENTRY_COST
    elif is_sparse and columns > FIRST_LEVEL_COLUMNS:
        entry_cost = WIDE_SPARSE_ENTRY_COST
    else:
        entry_cost = DENSE_ENTRY_COST * word_cost
    if is_sparse:
        entry_cost *= max(1, register_bytes / SPARSE_LOAD_BYTES)
    return entry_cost * entries + FORMULA_COST


# Rows as small integers on a grid

FEWEST_GRID_ROWS, FEWEST_GRID_ENTRIES = 256, 32
"""Fewer rows do not repay their encoding. With fewer entries, the formula takes the time."""
FEWEST_ROUNDED_FEATURES = 128
"""With fewer, rounded rows save too little to pay for the larger float64 check that they need."""
MOST_ROUNDED_VARIABLES = 20_000
"""The bound on a rounded sum's error grows with its terms. With many support vectors, it leaves so
many rows in doubt that their float64 check costs more than rounding has saved."""
ROUNDED_TRIAL_ROWS, CROWDED_SHARE = 300, 0.98
"""So after this many kernel rows, rounding is given up if this share of the variables moves."""
DOUBTFUL_SHARE, ROUNDED_DOUBT = 0.75, 1.5
"""Or this share, if so many terms would bound the error only to this many times the gradient."""
ERROR_SAMPLE = 32
"""The rows at which that bound is judged."""
ROUNDED_COST_SHARE = 0.25
"""The least that a value of rounded rows costs, against float64."""
GRID_GAIN = 1.2
"""Integers are used if they make a value so many times cheaper."""
LATTICE_SAMPLE = 2048
"""Entries from which a lattice's step is guessed. Encoding then tests every row."""
LATTICE_BLOCK_WORDS, ROUNDED_BLOCK_WORDS = 128, 64
"""Each block ends with a few operations on reals. But shorter ones allow rounding a finer step."""
INTEGER_REACH = 400
"""`EXPANSION_REACH` for integers, whose sums do not round."""


def looks_for_grid(*, rows: int, entries: float) -> bool:
    return rows >= FEWEST_GRID_ROWS and entries >= FEWEST_GRID_ENTRIES


def tries_rounded_rows(*, variables: int, rows: int, cost: float) -> bool:
    """For a float64 matrix of this cost. Only SMO on cached rows tells early whether they pay."""
    method = choose_method(variables=variables, rows=rows, cost=ROUNDED_COST_SHARE * cost)
    return method is Method.CACHED_ROWS and variables <= MOST_ROUNDED_VARIABLES


def gives_up_rounded_rows(*, variables: int, violators: int, terms: int, error: float) -> bool:
    """`error` is a typical bound for the `terms` so far, over the gradient's scale."""
    moving = terms + violators
    is_doubtful = error * moving > ROUNDED_DOUBT * terms
    return moving > (DOUBTFUL_SHARE if is_doubtful else CROWDED_SHARE) * variables


# Neighbourhoods, for a kernel that fades with distance

FEWEST_SPATIAL_ROWS, MOST_SPATIAL_FEATURES = 2000, 256
"""Fewer rows do not repay a k-d tree. With more features, its boxes overlap however it splits."""
LOCALITY_SAMPLE, LOCAL_SHARE = 64, 0.25
"""The tree is built if, among so many rows, less than this share of pairs are within the cutoff."""
NEAR_CELL_SHARE = 0.7
"""It is used if less than this share of pairs of cells are."""
CELL_ROWS, MOST_CELLS = 128, 1024
"""A cell fills a few panels, and the table of pairs of cells stays small."""
SPLITTING_SAMPLE = 48
"""The rows from which a cell's widest column is judged."""
FEWEST_SPATIAL_PREDICTIONS = 1000
"""Fewer new rows do not repay a tree of their own."""

# Prediction

FLOAT32_VOTE_ROWS, FLOAT32_VOTE_CYCLES = 32, 5e5
"""Fewer rows or less work than this do not repay a float32 vote before the float64 one."""
ROUNDED_VOTE_SAMPLE, ROUNDED_VOTE_ERROR = 32, 0.15
"""That vote is on rounded rows if, at so many vectors, its bound is below this share of the spread
of the sums. Otherwise too many rows would be left to float64."""
MOST_TILED_SUMS = 2**13
"""A tile keeps every sum for a whole panel of rows. More are summed after the values are known."""
PACKED_NEW_ROWS, MOST_PACKED_NEW_ROWS = 6, 24
"""So many new rows are the sources of their tiles, and meet vectors that are kept in panels. The
larger number is for short vectors with few terms, since each row reads all of both again."""
MOST_PANELS_BYTES, PANELS_GROWTH = 2**27, 8
"""Those are one more copy of the vectors. Sparse ones may grow so many times, for their zeros."""
PACKED_STRETCH_BYTES = 2**14
"""So much of the panels stays in the first-level cache, while each new row takes its turn."""
FEW_NEW_ROWS, FEW_TERMS = 4, 4096
"""So are those of this few rows, which waste most lanes, unless the sums have this few terms."""
LONG_ROW, HUGE_ROW = 2**12, 2**16
"""Features at which BLAS, which needs no panel, takes over: for a few new rows, and for any."""
MOST_DENSE_WEIGHTS, MOST_SPARSE_WEIGHTS, WEIGHTS_PER_ENTRY = 2**24, 2**22, 4
"""Past these, and past so many times the vectors' own size, w is not worth its memory."""
GIVEN_VALUE_CYCLES, PLACING_CYCLES = 4, 1 / 8
"""To pick out a precomputed value, and to convert one entry of a new row."""
COLUMN_SEARCH_CYCLES = 100
"""To find a column among those that a sparse w uses."""


def keeps_panels(*, size: int, own_size: int) -> bool:
    """For vectors of `own_size` bytes, whose panels would have this `size`."""
    return 0 < size <= min(MOST_PANELS_BYTES, PANELS_GROWTH * own_size + PACKED_STRETCH_BYTES)


def most_packed_rows(*, value_bytes: float, terms_per_vector: float) -> int:
    is_light = value_bytes <= 2 * LAZY_VALUE_BYTES and terms_per_vector <= 1
    return MOST_PACKED_NEW_ROWS if is_light else PACKED_NEW_ROWS


def votes_in_float32(*, rows: int, cycles_per_row: float) -> bool:
    return rows >= FLOAT32_VOTE_ROWS and rows * cycles_per_row > FLOAT32_VOTE_CYCLES


# Dividing work

SHORTEST_TASK_CYCLES = 4e5
"""For less, waking another thread costs more than it saves."""
LONGEST_TASK_CYCLES, LONGEST_BLOCK_CYCLES, LONGEST_CACHED_ROUND = 6e7, 1.5e8, 10**8
"""After so much work, or so many gradient entries, Python must get a chance to see Ctrl-C."""
UNEVEN_TASK_CYCLES = 3e6
"""Where distant cells are skipped, tasks of one size take unequal times, so each is this short."""
BLOCK_VALUE_CYCLES = 20
"""What a step counts against that, for each variable of a small problem."""
SMALL_PROBLEMS_TASK_CYCLES, SMALL_PROBLEM_OVERHEAD = 4e6, 2e4
"""Small problems go to a thread in runs of this much work, each with this much on top."""
BALANCE = 1.4
"""Each thread gets problems of its own if their sizes add up to this many of the largest."""
COMPRESSING_CYCLES, CONVERTING_CYCLES, ENCODING_CYCLES, HASHING_CYCLES = 3, 2, 4, 5
"""For each entry of the data, in the passes that prepare it."""
COMPARING_CYCLES = 200
"""For each row that seems to repeat another. Both are fetched from anywhere in memory."""
SCANNED_ENTRIES = 2**18
"""Input is checked so many at a time, so that no array of its size is made."""
TALLIED_ENTRIES, TALLIED_ROWS = 2**19, 256
"""A piece of the columns' statistics has at least so many entries, and so many to a column."""
PART_VARIABLES, PART_PROBLEMS = 2**15, 256
"""Problems are set up in parts of so many variables, but enough problems to keep threads busy."""
CALLED_VALUES, UNCACHED_VALUES = 2**21, 2**22
"""The most values held at a time from a callable, and for rows that find no room in the cache."""
PREDICTED_ENTRIES, PREDICTED_PANEL, PREDICTED_OVERDRAFT = 2**19, 64, 4
"""Features and sums that a thread holds at a time. So many times that may be, to fill a panel."""
COUNTED_FEATURES = 2**15
"""Longer rows make blocks of predictions no smaller, as each block is a pass over all vectors."""


def tallied_pieces(*, entries: int, columns: int) -> int:
    return max(1, entries // max(TALLIED_ENTRIES, TALLIED_ROWS * columns))


# Devices and clusters

DEVICE_COST = 1.0
"""A device's values count as cheap, so that none is kept or stored on the host."""
DEVICE_TILE_SOURCES = 4096
"""The height of a tile on a device. Its width is what the memory allows."""
DEVICE_BUDGET_DIVISOR, LARGEST_DEVICE_BUDGET = 8, 4000 * 2**20
"""Tiles get this fraction of a device's free memory, up to so many bytes. More gain nothing."""
DEVICE_BLOCKS = 2048
"""Blocks of threads that keep a large GPU busy."""
MOST_LOOPED_FEATURES = {4: 32, 8: 16}
"""By item size. With more, a device's matrix product repays writing it and reading it back."""
SHARDED_VARIABLES = 20_000
"""A smaller problem is solved sooner by one worker alone."""
WORKER_COPIES = 4
"""Of all the rows, that a worker must have room for if it is to run whole fits."""
TASKS_PER_THREAD = 4
"""Enough for the scheduler to even out problems whose work was misjudged."""


def shards_problems(*, sizes: NDArray[np.int64], workers: int) -> bool:
    """Whether one problem is so large that all workers must share it, rather than take one each."""
    work = sizes.astype(float) ** 2
    return bool(work.max() >= max(SHARDED_VARIABLES**2, work.sum() / workers))
