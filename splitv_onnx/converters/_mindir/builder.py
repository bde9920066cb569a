"""Write an ONNX graph node by node, knowing the type and shape of every value."""

from __future__ import annotations

import dataclasses
import itertools
import re
from collections.abc import Iterable, Sequence
from typing import Any

import onnx
from onnx import helper, numpy_helper

from splitv_onnx.converters._mindir import folding, widening
from splitv_onnx.converters._mindir.blocks import SMALL, Blocks
from splitv_onnx.converters._mindir.dims import Dim, Dims, is_named
from splitv_onnx.converters._mindir.tensors import (
    DOUBLE,
    FLOAT,
    INT32,
    INT64,
    Index,
    Number,
    Tensor,
    UnsupportedError,
    known,
)
from splitv_onnx.graph.traits import Trait, ops_with

# The oldest opset with nearly all that is needed. A rule may ask for the later one, in which every
# other operator that is written here keeps its form.
OPSET, LATER_OPSET = 13, 16


class Builder(Blocks):
    """The graph so far, and what MindSpore recorded of the operator being written."""

    def __init__(self, release: str) -> None:
        super().__init__()
        self.release = release
        self.value_info: dict[str, onnx.ValueInfoProto] = {}
        self.algebra = Dims()
        self.opset = OPSET
        self.final_opset: int | None = None
        """A later opset that the model must be moved to, for a mode that is written ahead of it."""
        self.place = ""
        self.recorded: Any = None
        self.result_dtype: int = FLOAT
        self.cautions: dict[str, str] = {}
        self.squeezed_axes: set[Dim] = set()

    def new_dim(self) -> str:
        return self.algebra.new()

    def caution(self, text: str) -> None:
        """Have the user warned, once the model is whole."""
        self.cautions.setdefault(self.scope + text, f"{self.place} {text}")

    def note_use(self, x: Tensor) -> None:
        if x.unsqueezed:
            self.squeezed_axes.update(filter(is_named, (x.shape[k] for k in x.unsqueezed)))
            self.caution(
                "reads a tensor that was squeezed on a dynamic axis. The model keeps that axis, "
                "and so may differ from MindSpore where it is 1 long: name only static axes in squeeze"
            )

    def equate(self, first: Iterable[Dim], second: Iterable[Dim]) -> None:
        """Note that two products must be equal, which may fix the length of an input's axis."""
        sides = sorted((self.algebra.factors(x) for x in (first, second)), key=lambda x: len(x[1]))
        (total, none), (factor, names) = sides
        if not none and names.total() == 1 and not total % factor and is_named(*names):
            self.block.pins.setdefault(next(iter(names)), (total // factor, self.place))

    def cast(self, value: Number, dtype: int) -> Tensor:
        """Give a tensor or a Python number as a tensor of `dtype`."""
        if not isinstance(value, Tensor):
            return self.constant(value, dtype)
        if value.dtype == dtype:
            return value
        if value.data is not None:
            return self.constant(value.data, dtype, _stem(value.name))
        result = self.op("Cast", value, to=dtype)
        if dtype in (INT32, INT64, FLOAT, DOUBLE):
            result.symbol = value.symbol
        return result

    def vector(self, values: Tensor | Sequence[Number], dtype: int = INT64) -> Tensor:
        """Give numbers, some of them known only at run time, as one 1-D tensor."""
        if isinstance(values, Tensor):
            return self.cast(values, dtype)
        if not any(isinstance(value, Tensor) for value in values):
            return self.constant(values, dtype)
        items = []
        for is_tensor, run in itertools.groupby(values, lambda x: isinstance(x, Tensor)):
            if is_tensor:
                items += [self._as_row(self.cast(value, dtype)) for value in run]
            else:
                items.append(self.constant(list(run), dtype))
        result = self.op("Concat", *items, axis=0) if len(items) > 1 else items[0]
        return dataclasses.replace(result, parts=tuple(values) if dtype == INT64 else None)

    def _as_row(self, value: Tensor) -> Tensor:
        if value.rank == 0:
            return self.op("Unsqueeze", value, self.vector([0]))
        return self.op("Reshape", value, self.vector([1]))

    def items(self, values: Tensor | Sequence[Any] | float) -> tuple[Any, ...]:
        """Undo `vector`. A lone number counts as a sequence of one."""
        if not isinstance(values, Tensor):
            return tuple(values) if isinstance(values, Sequence) else (values,)
        if values.data is not None:
            return tuple(values.data.reshape(-1).tolist())
        if values.parts is not None:
            return values.parts
        if values.rank == 0:
            return (values,)
        flat = values if values.rank == 1 else self.op("Reshape", values, self.vector([-1]))
        count = known(self.algebra.product(values.shape), "a sequence's length")
        return tuple(self.op("Gather", flat, self.constant(k, INT64)) for k in range(count))

    def length(self, x: Tensor, axis: int) -> Index:
        """Give the length of an axis, as a Python integer where it is static."""
        dim = x.shape[axis]
        if isinstance(dim, int):
            return dim
        if dim not in self.block.lengths:
            length = self.op("Gather", self.op("Shape", x), self.constant(axis % x.rank, INT64))
            self.block.lengths[dim] = dataclasses.replace(length, symbol=dim)
        return dataclasses.replace(self.block.lengths[dim])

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

    def math(self, op_type: str, *operands: Number) -> Tensor:
        """Add a node whose operands all take the type of the first tensor among them."""
        dtype = next(x.dtype for x in operands if isinstance(x, Tensor))
        return self.op(op_type, *(self.cast(x, dtype) for x in operands))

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
        given = {k: x for k, x in enumerate(inputs) if x is not None}
        narrow = {k: x for k, x in given.items() if widening.is_too_narrow(op_type, k, x.dtype)}
        if narrow:
            wide = [self.cast(narrow[k], INT32) if k in narrow else x for k, x in enumerate(inputs)]
            first, *rest = self.op_with_outputs(op_type, *wide, shapes=shapes, **attrs)
            if op_type in widening.TYPE_KEEPING:
                first = self.cast(first, narrow[min(narrow)].dtype)
            return (first, *rest)
        operands = list(given.values())
        if op_type in ops_with(Trait.BINARY | Trait.LOGICAL):
            self._note_broadcast([x.shape for x in operands])
        node = self.add_node(op_type, inputs, len(shapes), **attrs)
        types = _infer(node, operands, self.opset)
        results = tuple(
            self._typed(name, types[name].tensor_type, shape)
            for name, shape in zip(node.output, shapes, strict=True)
        )
        data = folding.fold(node, operands, results[0].shape, self.opset)
        if data is None:
            return results
        self.block.nodes.pop()
        largest = max(operands, key=lambda x: self.constants[x.name].size)  # Often a weight.
        return (self.constant(data, results[0].dtype, _stem(largest.name)),)

    def _note_broadcast(self, shapes: Sequence[Sequence[Dim]]) -> None:
        for dims in itertools.zip_longest(*map(reversed, shapes), fillvalue=1):
            for first, second in itertools.combinations(set(dims) - {1}, 2):
                self.equate([first], [second])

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


def _stem(name: str) -> str:
    """Drop the number that made a name unique, so that numbers do not pile up."""
    return re.sub(r"_\d+$", "", name)


def _infer(node: onnx.NodeProto, inputs: Sequence[Tensor], opset: int) -> dict[str, onnx.TypeProto]:
    return onnx.shape_inference.infer_node_outputs(
        onnx.defs.get_schema(node.op_type, opset),
        node,
        {x.name: helper.make_tensor_type_proto(x.dtype, x.shape) for x in inputs},
        {
            x.name: numpy_helper.from_array(x.data)
            for x in inputs
            if x.data is not None and x.data.size <= SMALL
        },
        opset_imports=[helper.make_opsetid("", opset)],
    )
