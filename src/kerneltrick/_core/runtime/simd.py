"""Explicit SIMD from Python, by tracing.

A traced function runs once, at compile time, on `Value` and `Pointer` objects that emit LLVM
instructions as they are used. Python loops in it unroll; `steps` makes a loop at run time.
`Value` answers NumPy's ufuncs, so one formula serves both arrays and vector registers.

`inlined` makes a traced function an intrinsic for jitted code. `native` makes it a function of its
own, which jitted code reaches through `call`: that is how one cached driver serves every kernel.
"""

from __future__ import annotations

import functools
import hashlib
import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.extending import intrinsic
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike

from kerneltrick._core.runtime.jit import kept_library

_CODEGEN = cpu_target.target_context.codegen()
_TRIPLE, CPU_NAME, _SWITCHES = _CODEGEN.magic_tuple()
FEATURES = {switch[1:] for switch in _SWITCHES.split(",") if switch.startswith("+")}
"""The instruction sets that Numba targets, by LLVM's names."""
IS_X86, IS_ARM = _TRIPLE.startswith("x86_64"), _TRIPLE.startswith(("aarch64", "arm64"))

REGISTER_BYTES = 64 if "avx512f" in FEATURES else 32 if "avx" in FEATURES else 16
REGISTERS = 32 if REGISTER_BYTES == 64 or IS_ARM else 16

_INDEX = ir.IntType(64)
_REALS = {"float32": ir.FloatType(), "float64": ir.DoubleType()}
UFUNCS: dict[np.ufunc, Callable[..., Value]] = {}
"""How each supported ufunc is traced."""


def _scalar_type(dtype: DTypeLike) -> ir.Type:
    kind = np.dtype(dtype)
    return _REALS.get(kind.name) or ir.IntType(8 * kind.itemsize)


def _bits(element: ir.Type) -> int:
    return int(getattr(element, "width", 32 if element == _REALS["float32"] else 64))


class Value(NDArrayOperatorsMixin):
    """A scalar or a vector of integers or reals. Scalars broadcast and take the other's type."""

    def __init__(self, builder: ir.IRBuilder, value: ir.Value) -> None:
        self.builder, self.ir = builder, value
        self.lanes: int = getattr(value.type, "count", 0)
        self.element = value.type.element if self.lanes else value.type
        self.is_real = not isinstance(self.element, ir.IntType)
        self.bits = _bits(self.element)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or ufunc not in UFUNCS:
            return NotImplemented
        return UFUNCS[ufunc](*inputs)  # `x += y` passes `out`, but a Value is only ever rebound.

    def __bool__(self) -> bool:
        raise TypeError("A traced value has no truth value: it differs from lane to lane.")

    def _new(self, value: ir.Value) -> Value:
        return Value(self.builder, value)

    def _shaped(self, element: ir.Type) -> ir.Type:
        return ir.VectorType(element, self.lanes) if self.lanes else element

    def like(self, other: Value | float) -> Value:
        """`other` with this value's type and lanes."""
        if not isinstance(other, Value):
            number = ir.Constant(self.element, float(other) if self.is_real else int(other))
            vector = ir.Constant(self.ir.type, [number] * self.lanes) if self.lanes else number
            return self._new(vector)
        other = other._converted(self.element)
        return other if other.lanes == self.lanes else other.splat(self.lanes)

    def _converted(self, element: ir.Type) -> Value:
        if element == self.element:
            return self
        wider = _bits(element) > self.bits
        if self.is_real:
            convert = self.builder.fpext if wider else self.builder.fptrunc
        else:
            convert = self.builder.sext if wider else self.builder.trunc
        return self._new(convert(self.ir, self._shaped(element)))

    def widened(self) -> Value:
        """As float64 or int64."""
        return self._converted(_REALS["float64"] if self.is_real else _INDEX)

    def extended(self, bits: int, is_signed: bool) -> Value:
        """Integers as longer ones."""
        extend = self.builder.sext if is_signed else self.builder.zext
        return self._new(extend(self.ir, self._shaped(ir.IntType(bits))))

    def as_reals(self, model: Pointer) -> Value:
        """Signed integers as reals of an array's type."""
        return self._new(self.builder.sitofp(self.ir, self._shaped(model.element)))

    def as_integers(self, bits: int) -> Value:
        """The bits of a vector, cut into integers of this length."""
        kind = ir.VectorType(ir.IntType(bits), self.lanes * self.bits // bits)
        return self._new(self.builder.bitcast(self.ir, kind))

    def reinterpreted(self) -> Value:
        """The same bits as integers if they were reals, and the reverse."""
        element = ir.IntType(self.bits) if self.is_real else _REALS[f"float{self.bits}"]
        return self._new(self.builder.bitcast(self.ir, self._shaped(element)))

    def splat(self, lanes: int) -> Value:
        empty = ir.Constant(ir.VectorType(self.element, lanes), None)
        first = self.builder.insert_element(empty, self.ir, ir.IntType(32)(0))
        zeros = ir.Constant(ir.VectorType(ir.IntType(32), lanes), None)
        return self._new(self.builder.shuffle_vector(first, first, zeros))

    def picked(self, lanes: Sequence[int], following: Value | None = None) -> Value:
        """Some of the lanes. Those of a `following` vector are numbered after this one's."""
        second = self if following is None else following
        mask = ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), list(lanes))
        return self._new(self.builder.shuffle_vector(self.ir, second.ir, mask))

    def split(self, count: int) -> list[Value]:
        """Into so many vectors of one length."""
        lanes = self.lanes // count
        return [self.picked(range(first, first + lanes)) for first in range(0, self.lanes, lanes)]

    def lane_numbers(self) -> Value:
        """0, 1, 2, ... as integers of this vector's shape."""
        return self._new(ir.Constant(self._shaped(ir.IntType(self.bits)), list(range(self.lanes))))

    def llvm(self, name: str, *operands: Value, result: ir.Type | None = None) -> Value:
        """Call the LLVM intrinsic that is overloaded on this value's type."""
        suffix = f"v{self.lanes}" * bool(self.lanes) + "if"[self.is_real] + str(self.bits)
        return self.intrinsic(f"{name}.{suffix}", *operands, result=result)

    def intrinsic(self, name: str, *operands: Value, result: ir.Type | None = None) -> Value:
        """Call an LLVM intrinsic by its full name. By default, it returns this value's type."""
        kind = ir.FunctionType(result or self.ir.type, [value.ir.type for value in operands])
        function = cgutils.get_or_insert_function(self.builder.module, kind, f"llvm.{name}")
        return self._new(self.builder.call(function, [value.ir for value in operands]))

    def through(self, address: int, *scalars: Value | float) -> Value:
        """Pass each lane, and some scalars, through the compiled function at `address`."""
        extras = [scalar.ir if isinstance(scalar, Value) else _INDEX(scalar) for scalar in scalars]
        kind = ir.FunctionType(self.element, [self.element, *(extra.type for extra in extras)])
        function, vector = self.builder.inttoptr(_INDEX(address), kind.as_pointer()), self.ir
        for lane in map(ir.IntType(32), range(self.lanes)):
            value = self.builder.call(
                function, [self.builder.extract_element(vector, lane), *extras]
            )
            vector = self.builder.insert_element(vector, value, lane)
        return self._new(vector)

    def largest(self) -> Value:
        """The greatest lane; none may be NaN."""
        name = "vector.reduce." + ("fmax" if self.is_real else "smax")
        result = self.llvm(name, self, result=self.element)
        if self.is_real:
            result.ir.fastmath.add("nnan")
        return result

    def total(self) -> Value:
        """The sum of the lanes, in any order."""
        zero = self._new(ir.Constant(self.element, -0.0))
        result = self.llvm("vector.reduce.fadd", zero, self, result=self.element)
        result.ir.fastmath.add("reassoc")
        return result


def joined(vectors: Sequence[Value]) -> Value:
    """The reverse of `Value.split`, for a number of vectors that is a power of two."""
    if len(vectors) == 1:
        return vectors[0]
    half = len(vectors) // 2
    first, second = joined(vectors[:half]), joined(vectors[half:])
    return first.picked(range(2 * first.lanes), second)


def _matched(*operands: Any) -> list[Value]:
    values = [operand for operand in operands if isinstance(operand, Value)]
    widest = max(values, key=lambda value: value.lanes)
    return [widest.like(operand) for operand in operands]


def _instruction(real: str, integer: str) -> Callable[[Any, Any], Value]:
    def emit(left: Any, right: Any) -> Value:
        x, y = _matched(left, right)
        return Value(x.builder, getattr(x.builder, real if x.is_real else integer)(x.ir, y.ir))

    return emit


def _comparison(symbol: str) -> Callable[[Any, Any], Value]:
    def emit(left: Any, right: Any) -> Value:
        x, y = _matched(left, right)
        compare = x.builder.fcmp_ordered if x.is_real else x.builder.icmp_signed
        return Value(x.builder, compare(symbol, x.ir, y.ir))

    return emit


def where(condition: Any, yes: Any, no: Any) -> Value:
    x, y = _matched(yes, no)
    return Value(x.builder, x.builder.select(condition.ir, x.ir, y.ir))


def fma(x: Any, y: Any, z: Any) -> Value:
    """x * y + z, in one instruction where the processor has it."""
    operands = _matched(x, y, z)
    return operands[0].llvm("fmuladd", *operands)


UFUNCS.update(
    {
        np.add: _instruction("fadd", "add"),
        np.subtract: _instruction("fsub", "sub"),
        np.multiply: _instruction("fmul", "mul"),
        np.divide: _instruction("fdiv", "sdiv"),
        np.bitwise_and: _instruction("and_", "and_"),
        np.bitwise_or: _instruction("or_", "or_"),
        np.bitwise_xor: _instruction("xor", "xor"),
        np.left_shift: _instruction("shl", "shl"),
        np.right_shift: _instruction("ashr", "ashr"),
        np.greater: _comparison(">"),
        np.less: _comparison("<"),
        np.equal: _comparison("=="),
        np.maximum: lambda x, y: where(x > y, x, y),
        np.minimum: lambda x, y: where(x < y, x, y),
        np.negative: lambda x: x * -1,
        np.sqrt: lambda x: x.llvm("sqrt", x),
        np.square: lambda x: x * x,
        np.absolute: lambda x: x.llvm("fabs", x),
    }
)


class Pointer:
    """The address of an array element. Nothing checks bounds."""

    def __init__(self, builder: ir.IRBuilder, address: ir.Value) -> None:
        self.builder, self.ir = builder, address
        self.element = address.type.pointee
        self.itemsize = _bits(self.element) // 8
        self.lanes = REGISTER_BYTES // self.itemsize
        """How many elements fill one register."""

    def __add__(self, offset: Any) -> Pointer:
        index = offset.widened().ir if isinstance(offset, Value) else _INDEX(offset)
        return Pointer(self.builder, self.builder.gep(self.ir, [index]))

    def __getitem__(self, offset: Any) -> Any:
        return self.load(offset, 0)

    def __setitem__(self, offset: Any, value: Any) -> None:
        address = self.builder.bitcast((self + offset).ir, value.ir.type.as_pointer())
        self.builder.store(value.ir, address, align=self.itemsize)

    def load(self, offset: Any, lanes: int) -> Any:
        """A vector of consecutive elements, or a scalar if `lanes` is 0."""
        kind = ir.VectorType(self.element, lanes) if lanes else self.element
        address = self.builder.bitcast((self + offset).ir, kind.as_pointer())
        return Value(self.builder, self.builder.load(address, align=self.itemsize))

    def release(self, offset: Any, value: Value) -> None:
        """A store that no thread sees before it sees this thread's earlier ones."""
        self.builder.store_atomic(value.ir, (self + offset).ir, "release", self.itemsize)

    def acquire(self, offset: Any) -> Value:
        """The load that goes with `release`."""
        loaded = self.builder.load_atomic((self + offset).ir, "acquire", self.itemsize)
        return Value(self.builder, loaded)

    def as_bytes(self) -> Pointer:
        return Pointer(self.builder, self.builder.bitcast(self.ir, ir.IntType(8).as_pointer()))

    def constant(self, number: float, lanes: int) -> Any:
        """A vector of this array's element type."""
        scalar = Value(self.builder, ir.Constant(self.element, number))
        return scalar.splat(lanes) if lanes else scalar


class Variable:
    """A value that changes in a `steps` loop. LLVM keeps it in a register."""

    def __init__(self, initial: Value) -> None:
        self._builder = initial.builder
        self._slot = cgutils.alloca_once_value(self._builder, initial.ir)

    @property
    def value(self) -> Any:
        return Value(self._builder, self._builder.load(self._slot))

    @value.setter
    def value(self, new: Value) -> None:
        self._builder.store(new.ir, self._slot)


class _LoopHints(ir.MDValue):
    """LLVM wants a loop's metadata to name itself first, which llvmlite's own cannot hash."""

    __hash__, __eq__ = object.__hash__, object.__eq__

    def __init__(self, module: ir.Module) -> None:
        hints = [["llvm.loop.unroll.disable"], ["llvm.loop.isvectorized", ir.IntType(32)(1)]]
        nodes = [module.add_metadata(hint) for hint in hints]
        super().__init__(module, [self, *nodes], str(len(module.metadata)))


def steps(start: Any, stop: Value, step: int = 1) -> Iterator[Any]:
    """A run-time `range`: the body of the `for` statement is traced once.

    LLVM is told to leave the loop as it is. Widening it again would only slow compilation.
    """
    stop, builder = stop.widened(), stop.builder
    with cgutils.for_range_slice(builder, stop.like(start).ir, stop.ir, _INDEX(step)) as (index, _):
        yield Value(builder, index)
        last_block = builder.block
    last_block.terminator.set_metadata("llvm.loop", _LoopHints(builder.module))


def when(condition: Value) -> AbstractContextManager[object]:
    """A run-time `if`, as a `with` statement."""
    return condition.builder.if_then(condition.ir)


def cases(value: Any, options: Sequence[int]) -> Iterator[int]:
    """A run-time `match`: the body of the `for` statement is traced once for each option."""
    for option in options:
        with when(value == option):
            yield option


def _wrapped(builder: ir.IRBuilder, value: ir.Value) -> Any:
    return (Pointer if value.type.is_pointer else Value)(builder, value)


def _lowered(context: Any, builder: ir.IRBuilder, kinds: Any, values: Any) -> list[ir.Value]:
    """Arrays as the addresses of their data, and every integer as an int64."""

    def lower(kind: Any, value: ir.Value) -> ir.Value:
        if isinstance(kind, types.Array):
            return context.make_array(kind)(context, builder, value).data
        is_integer = isinstance(kind, types.Integer | types.Boolean)
        return context.cast(builder, value, kind, types.int64) if is_integer else value

    return [lower(kind, value) for kind, value in zip(kinds, values, strict=True)]


def _intrinsic(emit: Callable[..., Any], result: Any) -> Any:
    """An intrinsic of any arguments, from `emit(context, builder, lowered arguments)`."""

    def typer(_: Any, *arguments: Any) -> Any:
        packed = types.StarArgTuple.from_types([types.unliteral(kind) for kind in arguments])

        def generate(context: Any, builder: ir.IRBuilder, _: Any, values: Any) -> Any:
            unpacked = cgutils.unpack_tuple(builder, values[0])
            return emit(context, builder, _lowered(context, builder, packed, unpacked))

        return result(packed), generate

    return intrinsic(typer)


def inlined(trace: Callable[..., Any]) -> Any:
    """Make an intrinsic of a traced function annotated to return None, int, float or a tuple."""
    annotation = inspect.get_annotations(trace, eval_str=True)["return"]
    scalars = {None: types.void, int: types.int64, float: types.float64}
    parts = getattr(annotation, "__args__", None)
    result = types.Tuple([scalars[part] for part in parts]) if parts else scalars[annotation]

    def emit(context: Any, builder: ir.IRBuilder, arguments: list[ir.Value]) -> Any:
        value = trace(*(_wrapped(builder, argument) for argument in arguments))
        if parts:
            return context.make_tuple(builder, result, [part.widened().ir for part in value])
        return context.get_dummy_value() if value is None else value.widened().ir

    return _intrinsic(emit, result)


def _emit_call(context: Any, builder: ir.IRBuilder, arguments: list[ir.Value]) -> Any:
    address, *rest = arguments
    kind = ir.FunctionType(ir.VoidType(), [argument.type for argument in rest])
    builder.call(builder.inttoptr(address, kind.as_pointer()), rest)
    return context.get_dummy_value()


call = _intrinsic(_emit_call, types.void)
"""`call(address, *arguments)` runs a `native` function from jitted code."""

_UNNAMED, _NAME_DIGITS = "kerneltrick_traced", 24
_libraries: dict[str, Any] = {}  # Machine code lives as long as its library.


def _traced(trace: Callable[..., None], arguments: Sequence[Any]) -> tuple[str, str]:
    """A name that is particular to the function and the target, and its IR under that name."""
    module = _CODEGEN.create_library(_UNNAMED).create_ir_module(_UNNAMED)
    kinds = [_INDEX if kind is int else _scalar_type(kind).as_pointer() for kind in arguments]
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), kinds), _UNNAMED)
    builder = ir.IRBuilder(function.append_basic_block())
    trace(*map(functools.partial(_wrapped, builder), function.args))
    builder.ret_void()
    source = str(module)
    digest = hashlib.sha256(f"{_CODEGEN.magic_tuple()}{source}".encode()).hexdigest()
    name = f"kerneltrick_{digest[:_NAME_DIGITS]}"
    return name, source.replace(_UNNAMED, name)


def _compiled(name: str, source: str) -> Any:
    library = _CODEGEN.create_library(name)
    library.enable_object_caching()
    library.add_llvm_module(binding.parse_assembly(source))
    library.finalize()
    return library


@global_compiler_lock
def native(trace: Callable[..., None], arguments: Sequence[Any], is_kept: bool = False) -> int:
    """Compile a traced function and return its address.

    Each of `arguments` is `int`, or the dtype of an array. Numba's type inference has no part in
    this, so it takes at most a few tenths of a second. One that `is_kept` on disk saves even those.
    """
    name, source = _traced(trace, arguments)
    if name not in _libraries:
        build = functools.partial(_compiled, name, source)
        _libraries[name] = kept_library(_CODEGEN, name, build) if is_kept else build()
    return int(_libraries[name].get_pointer_to_function(name))


@global_compiler_lock
def assembly(trace: Callable[..., None], arguments: Sequence[Any]) -> str:
    """The instructions that `native` would give."""
    name, source = _traced(trace, arguments)
    return str(_libraries.setdefault(name, _compiled(name, source)).get_asm_str())
