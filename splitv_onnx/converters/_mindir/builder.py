"""Write an ONNX graph node by node, knowing the type and shape of every value."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
from collections import ChainMap
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt
import onnx
from onnx import TensorProto, helper, numpy_helper

# The oldest opset with all that is needed: onnx raises opsets better than it lowers them.
OPSET = 13
INT64, FLOAT, BOOL = TensorProto.INT64, TensorProto.FLOAT, TensorProto.BOOL
_UNNAMED = "?"  # Starts the made-up name of a dimension that no input names.
_SMALL = 64  # Shape inference reads constants only as axes, shapes, pads and scales.

Dim: TypeAlias = int | str


class UnsupportedError(Exception):
    """A rule cannot say this use of its operator in ONNX. The message says which use."""


@dataclasses.dataclass(eq=False)
class Tensor:
    """An ONNX value. A scalar that is the length of a dimension has its name as `symbol`."""

    name: str
    dtype: int
    shape: tuple[Dim, ...]
    data: npt.NDArray[Any] | None = None
    symbol: str | None = None

    @property
    def rank(self) -> int:
        return len(self.shape)

    def info(self) -> onnx.ValueInfoProto:
        """Declare the value to others, without made-up names."""
        dims = [None if str(dim).startswith(_UNNAMED) else dim for dim in self.shape]
        return helper.make_tensor_value_info(self.name, self.dtype, dims)


Number: TypeAlias = Tensor | float
Index: TypeAlias = Tensor | int


class Builder:
    """The graph so far. `result_dtype` is what MindSpore says the current operator returns."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: dict[str, npt.NDArray[Any]] = {}
        self.value_info: dict[str, onnx.ValueInfoProto] = {}
        self.scope = ""
        self.result_dtype: int = FLOAT
        self._names: set[str] = set()
        self._counter = itertools.count()
        self._lengths: ChainMap[str, Tensor] = ChainMap()

    @property
    def in_branch(self) -> bool:
        return len(self._lengths.maps) > 1

    def new_name(self, wanted: str) -> str:
        name = wanted
        while name in self._names:
            name = f"{wanted}_{next(self._counter)}"
        self._names.add(name)
        return name

    def new_dim(self) -> str:
        return f"{_UNNAMED}{next(self._counter)}"

    def constant(self, value: Any, dtype: int | None = None, name: str = "constant") -> Tensor:
        data = np.asarray(value)
        if dtype is not None:
            data = data.astype(helper.tensor_dtype_to_np_dtype(dtype))
        tensor = Tensor(
            self.new_name(name), helper.np_dtype_to_tensor_dtype(data.dtype), data.shape, data
        )
        self.constants[tensor.name] = data
        return tensor

    def cast(self, value: Number, dtype: int) -> Tensor:
        """Give a tensor or a Python number as a tensor of `dtype`."""
        if not isinstance(value, Tensor):
            return self.constant(value, dtype)
        if value.dtype == dtype:
            return value
        if value.data is not None and value.data.size <= _SMALL:
            return self.constant(value.data, dtype)
        return self.op("Cast", value, to=dtype)

    def vector(self, values: Tensor | Sequence[Number], dtype: int = INT64) -> Tensor:
        """Give numbers, some of them known only at run time, as one 1-D tensor."""
        if isinstance(values, Tensor):
            return self.cast(values, dtype)
        if not any(isinstance(value, Tensor) for value in values):
            return self.constant(values, dtype)
        items = [
            self.op("Unsqueeze", self.cast(value, dtype), self.vector([0]))
            if isinstance(value, Tensor)
            else self.vector([value], dtype)
            for value in values
        ]
        return self.op("Concat", *items, axis=0)

    def items(self, values: Tensor | Sequence[Any] | float) -> tuple[Any, ...]:
        """Undo `vector`. A lone number counts as a sequence of one."""
        if not isinstance(values, Tensor):
            return tuple(values) if isinstance(values, Sequence) else (values,)
        if values.data is not None:
            return tuple(values.data.reshape(-1).tolist())
        if values.rank == 0:
            return (values,)
        return tuple(
            self.op("Gather", values, self.constant(index, INT64))
            for index in range(known(values.shape[0], "a sequence's length"))
        )

    def length(self, x: Tensor, axis: int) -> Index:
        """Give the length of an axis, as a Python integer where it is static."""
        dim = x.shape[axis]
        if isinstance(dim, int):
            return dim
        if dim not in self._lengths:
            length = self.op("Gather", self.op("Shape", x), self.constant(axis % x.rank, INT64))
            self._lengths[dim] = dataclasses.replace(length, symbol=dim)
        return self._lengths[dim]

    def lengths(self, x: Tensor) -> tuple[Index, ...]:
        return tuple(self.length(x, axis) for axis in range(x.rank))

    def dims(self, lengths: Sequence[Index]) -> tuple[Dim, ...]:
        """Undo `lengths`. A negative length is unknown."""
        return tuple(
            (length.symbol or self.new_dim())
            if isinstance(length, Tensor)
            else (length if length >= 0 else self.new_dim())
            for length in lengths
        )

    def op(
        self, op_type: str, *inputs: Tensor | None, shape: Sequence[Dim] | None = None, **attrs: Any
    ) -> Tensor:
        """Add a node. Pass `shape` where ONNX's inference cannot tell it."""
        return self.op_with_outputs(op_type, *inputs, shapes=[shape], **attrs)[0]

    def op_with_outputs(
        self,
        op_type: str,
        *inputs: Tensor | None,
        shapes: Sequence[Sequence[Dim] | None],
        **attrs: Any,
    ) -> tuple[Tensor, ...]:
        node = self.add_node(op_type, inputs, len(shapes), **attrs)
        types = _infer(node, [tensor for tensor in inputs if tensor is not None])
        return tuple(
            self._typed(name, types[name].tensor_type, shape)
            for name, shape in zip(node.output, shapes, strict=True)
        )

    def add_node(
        self, op_type: str, inputs: Sequence[Tensor | None], count: int, **attrs: Any
    ) -> onnx.NodeProto:
        """Add a node with `count` outputs, inferring nothing."""
        name = self.new_name(f"{self.scope}{op_type}")
        outputs = [self.new_name(f"{name}:{index}") for index in range(count)]
        names = [tensor.name if tensor else "" for tensor in inputs]
        self.nodes.append(helper.make_node(op_type, names, outputs, name, **attrs))
        return self.nodes[-1]

    @contextlib.contextmanager
    def branch(self, nodes: list[onnx.NodeProto]) -> Iterator[list[onnx.NodeProto]]:
        """Add nodes to `nodes` meanwhile, for a subgraph."""
        outer = self.nodes, self._lengths
        self.nodes, self._lengths = nodes, self._lengths.new_child()
        try:
            yield self.nodes
        finally:
            self.nodes, self._lengths = outer

    def _typed(
        self, name: str, found: onnx.TypeProto.Tensor, shape: Sequence[Dim] | None
    ) -> Tensor:
        if shape is None:
            if not found.HasField("shape"):
                raise UnsupportedError("a result whose rank is known only at run time")
            shape = [
                dim.dim_value if dim.HasField("dim_value") else dim.dim_param or self.new_dim()
                for dim in found.shape.dim
            ]
        return Tensor(name, found.elem_type, tuple(shape))


def _infer(node: onnx.NodeProto, inputs: Sequence[Tensor]) -> dict[str, onnx.TypeProto]:
    return onnx.shape_inference.infer_node_outputs(
        onnx.defs.get_schema(node.op_type, OPSET),
        node,
        {x.name: helper.make_tensor_type_proto(x.dtype, x.shape) for x in inputs},
        {
            x.name: numpy_helper.from_array(x.data)
            for x in inputs
            if x.data is not None and x.data.size <= _SMALL
        },
        opset_imports=[helper.make_opsetid("", OPSET)],
    )


def known(value: object, what: str) -> int:
    """Give an integer that ONNX needs at export."""
    if isinstance(value, Tensor) and value.data is not None:
        value = value.data.item()
    if not isinstance(value, int):
        raise UnsupportedError(f"{what} that is known only at run time")
    return value
