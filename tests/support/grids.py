"""Thresholds that put rows on a grid wherever that is possible, whether or not it pays."""

from kerneltrick._core import policy
from kerneltrick._core.runtime import integer_dot

EVERY_GRID = {
    "FEWEST_GRID_ROWS": 1,
    "FEWEST_GRID_ENTRIES": 1,
    "FEWEST_ROUNDED_FEATURES": 1,
    "GRID_GAIN": 0,
    "ROUNDED_TRIAL_ROWS": 10**9,
    "tries_rounded_rows": lambda **facts: True,
}


def force_grids(override=setattr, bits=(8, 16)):
    """Bytes go through the processor's own instruction if it has one, or else portable IR."""
    for name, value in EVERY_GRID.items():
        override(policy, name, value)
    override(integer_dot, "DOT_COSTS", dict.fromkeys(bits, 1))
