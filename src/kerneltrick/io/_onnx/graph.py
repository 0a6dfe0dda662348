"""ONNX graphs, recorded from NumPy expressions."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import ArrayLike, DTypeLike

from kerneltrick import __version__
from kerneltrick._core.runtime.extras import needs_extra
from kerneltrick._core.runtime.traced import Traced

with needs_extra("onnx"):
    from onnx import ModelProto, ValueInfoProto, helper, numpy_helper

_OPSET, _IR_VERSION = 13, 7
_MAX_BYTES = 2**31 - 2**24
"""Protocol Buffers' limit on a message, less room for nodes and metadata."""
_BLOCK_VALUES = 2**20
"""The size of the largest intermediate tensor, unless one row needs more."""

_ARITHMETIC: dict[np.ufunc, str] = {
    np.add: "Add",
    np.subtract: "Sub",
    np.multiply: "Mul",
    np.divide: "Div",
    np.power: "Pow",
    np.matmul: "MatMul",
    np.maximum: "Max",
    np.minimum: "Min",
    np.absolute: "Abs",
    np.sqrt: "Sqrt",
    np.exp: "Exp",
    np.log: "Log",
    np.tanh: "Tanh",
}
_COMPARISONS: dict[np.ufunc, str] = {np.greater: "Greater", np.greater_equal: "GreaterOrEqual"}
_REWRITES: dict[np.ufunc, Callable[[Traced], Tensor]] = {
    np.exp2: lambda x: np.exp(x * math.log(2)),
    np.log2: lambda x: np.log(x) / math.log(2),
}


def _element_type(dtype: DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class Tensor(NDArrayOperatorsMixin):
    """A value in a graph. Ufuncs on it add nodes in float64, where a comparison gives 0 or 1."""

    def __init__(self, graph: Graph, name: str) -> None:
        self.graph = graph
        self.name = name

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *operands: Tensor | ArrayLike
    ) -> Tensor:
        if ufunc in _REWRITES:
            return _REWRITES[ufunc](*operands)
        inputs = [x if isinstance(x, Tensor) else self.graph.real(x) for x in operands]
        if ufunc in _COMPARISONS:
            return self.graph.node(_COMPARISONS[ufunc], *inputs).astype(float)
        return self.graph.node(_ARITHMETIC[ufunc], *inputs)

    def then(self, operator: str, *others: Tensor | ArrayLike, **attributes: object) -> Tensor:
        return self.graph.node(operator, self, *others, **attributes)

    def astype(self, dtype: DTypeLike) -> Tensor:
        return self.then("Cast", to=_element_type(dtype))

    def take(self, indices: Tensor | ArrayLike, axis: int) -> Tensor:
        return self.then("Gather", indices, axis=axis)

    def sum(self, axis: int, keepdims: bool = False) -> Tensor:
        return self.then("ReduceSum", [axis], keepdims=int(keepdims))

    def argmax(self, axis: int) -> Tensor:
        """The first of equal maxima, as in NumPy."""
        return self.then("ArgMax", axis=axis, keepdims=0)


class Graph:
    """A model under construction, whose one input `X` has any number of rows."""

    def __init__(self, name: str, dtype: DTypeLike, width: int) -> None:
        self.model = ModelProto(
            ir_version=_IR_VERSION,
            opset_import=[helper.make_opsetid("", _OPSET)],
            producer_name="kerneltrick",
            producer_version=__version__,
        )
        self._scope = self._main = self.model.graph
        self._main.name = name
        self._main.input.append(_declared("X", dtype, ["rows", width]))
        self._names = (f"t{number}" for number in itertools.count())
        self._bytes = 0
        self._width = width
        self._row_values = width
        self._X = Tensor(self, "X")
        self._count = self._X.then("Shape").take([0], axis=0)
        self._zero = self._count.then("Sub", self._count).take(0, axis=0)

    def node(self, operator: str, *inputs: Tensor | ArrayLike, **attributes: object) -> Tensor:
        """Apply an operator to tensors, or to arrays that become constants of their own type."""
        names = [(x if isinstance(x, Tensor) else self._constant(x)).name for x in inputs]
        result = Tensor(self, next(self._names))
        self._scope.node.append(helper.make_node(operator, names, [result.name], **attributes))
        return result

    def check_room(self, size: int) -> None:
        """Raise an error unless this many more bytes fit in the model."""
        if self._bytes + size > _MAX_BYTES:
            raise ValueError(
                f"This model needs at least {(self._bytes + size) / 2**30:,.1f} GiB as dense "
                "float64 arrays, but an ONNX model holds under 2 GiB. Fit it with fewer features "
                "or support vectors."
            )

    def _constant(self, value: ArrayLike) -> Tensor:
        array = np.asarray(value)
        name = next(self._names)
        self.check_room(array.nbytes)
        self._bytes += array.nbytes
        self._main.initializer.add().CopyFrom(numpy_helper.from_array(array, name))
        return Tensor(self, name)

    def real(self, value: ArrayLike) -> Tensor:
        array = np.asarray(value, np.float64)
        if array.size > 1:
            return self._constant(array)
        # ONNX Runtime's optimiser judges lone constants in float32, so it drops a product with
        # 1 + 1e-8. It cannot see one that is looked up at run time.
        return self.node("Gather", array[None], self._zero)

    def reserve(self, values: int) -> None:
        """Note that some intermediate tensor has this many values for each row."""
        self._row_values = max(self._row_values, values)

    def if_finite(self, tensor: Tensor, complaint: str) -> Tensor:
        """The same values, or a failed run whose error quotes the complaint."""
        is_bad = (tensor - tensor).then("ReduceSum", keepdims=0).astype(np.float32).then("IsNaN")
        # ONNX has no assertion, but an index out of bounds is an error.
        return tensor + self.node("Gather", [0.0], is_bad.astype(np.int64), name=complaint)

    def in_blocks(self, function: Callable[[Tensor], dict[str, Tensor]]) -> dict[str, Tensor]:
        """Map float64 rows of X to float64 matrices, a block at a time to bound the memory."""
        body = self._scope = helper.make_graph([], "block", [], [])
        block = Tensor(self, "block")
        # A Scan's outputs must be distinct, even where the function's are one tensor.
        results = {key: result.then("Identity") for key, result in function(block).items()}
        body.input.append(_declared(block.name, float, [None, self._width]))
        body.output.extend(_declared(r.name, float, [None, None]) for r in results.values())
        self._scope = self._main
        names = [next(self._names) for _ in results]
        self._main.node.append(
            helper.make_node("Scan", [self._blocks().name], names, body=body, num_scan_inputs=1)
        )
        return {
            key: Tensor(self, name).then("Flatten", axis=2).then("Slice", [0], self._count, [0])
            for key, name in zip(results, names, strict=True)
        }

    def _blocks(self) -> Tensor:
        """X padded to shape (blocks, rows, features). Even blocks keep the padding small."""
        last = self._count.then("Sub", [1]).then("Abs")  # An empty X gets a block too.
        blocks = last.then("Div", [max(1, _BLOCK_VALUES // self._row_values)]).then("Add", [1])
        rows = last.then("Div", blocks).then("Add", [1])
        padding = blocks.then("Mul", rows).then("Sub", self._count).then("Mul", [0, 0, 1, 0])
        shape = blocks.then("Concat", rows, [self._width], axis=0)
        return self._X.astype(float).then("Pad", padding).then("Reshape", shape)

    def output(
        self, name: str, tensor: Tensor, dtype: DTypeLike, row_shape: tuple[int, ...]
    ) -> None:
        self._main.node.append(helper.make_node("Identity", [tensor.name], [name]))
        self._main.output.append(_declared(name, dtype, ["rows", *row_shape]))


def _declared(name: str, dtype: DTypeLike, shape: list[int | str | None]) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, _element_type(dtype), shape)
