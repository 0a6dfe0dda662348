"""The tracer's dot product of small integers, which takes two or four of them in each 32-bit lane.

Signed 16-bit integers are multiplied in IR that names no processor; LLVM knows the pattern. Bytes
are unsigned, and use x86's VNNI or ARM's dot product where the target has one.
"""

import ctypes
import functools
from typing import NamedTuple

import numpy as np

from kerneltrick._core.runtime.simd import (
    FEATURES,
    IS_ARM,
    IS_X86,
    Pointer,
    Value,
    assembly,
    joined,
    native,
)

BYTE, SHORT, SUM_BITS = 8, 16, 32
"""The bits of the integers, and of their sums."""


class _ByteInstruction(NamedTuple):
    intrinsic: str
    lanes: int
    bias: int
    """VNNI's second operand is signed, so it gets unsigned bytes less this."""


def _has_arm_dot_product() -> bool:
    """LLVM may know this from the processor's name alone, so see whether it uses it."""

    def trace(total: Pointer, x: Pointer, z: Pointer) -> None:
        left, right = (each.load(0, 16).extended(SUM_BITS, is_signed=False) for each in (x, z))
        total[0] = left.llvm("vector.reduce.add", left * right, result=total.element)

    return "udot" in assembly(trace, [np.int32, np.uint8, np.uint8])


def _byte_instruction() -> _ByteInstruction | None:
    if "avx512vnni" in FEATURES:
        return _ByteInstruction("x86.avx512.vpdpbusd.512", lanes=16, bias=128)
    if "avxvnni" in FEATURES:
        return _ByteInstruction("x86.avx512.vpdpbusd.256", lanes=8, bias=128)
    if IS_ARM and _has_arm_dot_product():
        return _ByteInstruction("aarch64.neon.udot.v4i32.v16i8", lanes=4, bias=0)
    return None


_INSTRUCTION = _byte_instruction()
BYTE_BIAS = _INSTRUCTION.bias if _INSTRUCTION else 128
"""What `integer_dot` takes from each byte of `z`. Sums start at this × Σ x to make up for it."""


def _dot_costs() -> dict[int, float]:
    if _INSTRUCTION:
        return {BYTE: 1, SHORT: 1} if IS_X86 else {BYTE: 1}
    if not IS_X86:  # NEON multiplies 16-bit integers no faster than it does reals.
        return {}
    # Two instructions, which share two ports with 512-bit registers and three with narrower ones.
    return {SHORT: 2 if "avx512f" in FEATURES else 4 / 3}


DOT_COSTS = _dot_costs()
"""By the integers' bits, where the target is quick at it: a register's time, in multiply-adds."""


def integer_dot(total: Value, x: Value, z: Value) -> Value:
    """Add the products of x and z to the 32-bit lanes of `total` that they lie in.

    Sums wrap around, so one is right whenever its final value fits.
    """
    group = SUM_BITS // x.bits
    if x.bits == BYTE:
        z = z ^ z.like(-BYTE_BIAS)
        if _INSTRUCTION:
            return _by_instruction(_INSTRUCTION, total, x, z)
    is_signed = x.bits != BYTE
    products = x.extended(SUM_BITS, is_signed) * z.extended(SUM_BITS, is_signed or bool(BYTE_BIAS))
    parts = [products.picked(range(first, products.lanes, group)) for first in range(group)]
    return total + functools.reduce(np.add, parts)


def _by_instruction(instruction: _ByteInstruction, *operands: Value) -> Value:
    """An intrinsic takes one register of each operand."""
    count = operands[0].lanes // instruction.lanes
    registers = zip(*(operand.split(count) for operand in operands), strict=True)
    return joined([each[0].intrinsic(instruction.intrinsic, *each) for each in registers])


@functools.cache
def works(bits: int) -> bool:
    """Tests cannot run on every processor, so an instruction is held to NumPy before its use."""
    if bits != BYTE:
        return True
    x, z = np.random.default_rng(0).integers(0, 2**8, (2, 2**8), np.uint8)
    x[:4] = z[:4] = np.iinfo(np.uint8).max
    sums = np.ones(len(x) // 4, np.int32)

    def trace(total: Pointer, left: Pointer, right: Pointer) -> None:
        total[0] = integer_dot(
            total.load(0, len(sums)), left.load(0, len(x)), right.load(0, len(z))
        )

    address = native(trace, [np.int32, np.uint8, np.uint8])
    function = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3)(address)
    function(sums.ctypes.data, x.ctypes.data, z.ctypes.data)
    products = x * (z.astype(np.int64) - BYTE_BIAS)
    return bool((sums == 1 + products.reshape(-1, 4).sum(axis=1)).all())
