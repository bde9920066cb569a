"""Making nodes and constants that are valid at a given opset."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.internals import disown, set_inputs

INTEGER_CONSTANTS_OPSET = 9
"""Below it, a Constant node holds only floats."""

# Savers move initializers from 256 bytes up to external data, where onnxruntime cannot read sizes.
_LARGEST_INTEGER_INITIALIZER = 31


class Names:
    """Hands out names that nothing in the model has."""

    def __init__(self, taken: Iterable[str | None] = ()) -> None:
        self._taken = set(taken)
        self._counters: dict[str, itertools.count[int]] = {}

    def fresh(self, wish: str) -> str:
        name = wish
        while name in self._taken:
            name = f"{wish}_{next(self._counters.setdefault(wish, itertools.count(2)))}"
        self._taken.add(name)
        return name


class Builder:
    """Collects new nodes, in order, until an editor places them in a graph."""

    def __init__(self, opset: int, names: Names, prefix: str, *, initializers: bool) -> None:
        self.opset = opset
        self.nodes: list[ir.Node] = []
        self.initializers: list[ir.Value] = []
        self._names = names
        self._prefix = prefix
        self._may_use_initializers = initializers
        self._integers: dict[int | tuple[int, ...], ir.Value] = {}

    def nested(self) -> "Builder":
        """Give a builder for the body of an If or a Loop."""
        return Builder(self.opset, self._names, self._prefix, initializers=False)

    def name(self, label: str) -> str:
        return self._names.fresh(f"{self._prefix}/{label}")

    def value(self, label: str) -> ir.Value:
        return ir.Value(name=self.name(label))

    def node(
        self,
        op_type: str,
        inputs: Sequence[ir.Value | None],
        outputs: int | Sequence[ir.Value],
        /,
        *,
        domain: str = "",
        label: str | None = None,
        **attributes: Any,
    ) -> ir.Node:
        """Add a node. It takes over any values given as `outputs` from their producers."""
        label = label or op_type
        if isinstance(outputs, int):
            outputs = [self.value(f"{label}_{index}") for index in range(outputs)]
        for value in outputs:
            disown(value)
        converted = [_attribute(name, value) for name, value in attributes.items()]
        node = ir.Node(domain, op_type, inputs, converted, outputs=outputs, name=self.name(label))
        self.nodes.append(node)
        return node

    def op(self, op_type: str, /, *inputs: ir.Value | None, **attributes: Any) -> ir.Value:
        return self.node(op_type, inputs, 1, **attributes).outputs[0]

    def rename_last(self, output: ir.Value) -> ir.Value:
        """Let the last node take over a value, in place of its own output, which nothing reads."""
        last = self.nodes.pop()
        inputs = last.inputs
        set_inputs(last, ())
        disown(output)
        attributes = list(last.attributes.values())
        node = ir.Node(
            last.domain, last.op_type, inputs, attributes, outputs=[output], name=last.name
        )
        self.nodes.append(node)
        return output

    def constant(self, array: npt.NDArray[Any], label: str = "constant") -> ir.Value:
        return self.stored(ir.Tensor(np.require(array, requirements="C")), label)

    def stored(self, tensor: ir.TensorProtocol, label: str = "constant") -> ir.Value:
        """Add a constant without reading it, such as a joined table."""
        is_list = tensor.dtype == ir.DataType.INT64 and isinstance(tensor, ir.Tensor)
        is_long_list = is_list and tensor.size > _LARGEST_INTEGER_INITIALIZER
        if self._may_use_initializers and not is_long_list:
            value = ir.val(self.name(label), const_value=tensor)
            value.dtype, value.shape = tensor.dtype, ir.Shape(tensor.shape.numpy())
            self.initializers.append(value)
        elif self.opset < INTEGER_CONSTANTS_OPSET and not tensor.dtype.is_floating_point():
            doubles = self.op("Constant", value=ir.Tensor(tensor.numpy().astype(np.float64)))
            value = self.op("Cast", doubles, to=tensor.dtype, label=label)
        else:
            value = self.op("Constant", value=tensor, label=label)
        facts.remember(value, tensor.dtype, tuple(tensor.shape.numpy()))
        return value

    def integers(self, numbers: int | Sequence[int], label: str = "constant") -> ir.Value:
        """Give an int64 scalar or vector."""
        key = numbers if isinstance(numbers, int) else tuple(numbers)
        if key not in self._integers:
            self._integers[key] = self.constant(np.array(key, np.int64), label)
        return self._integers[key]

    def with_axes(
        self, op_type: str, data: ir.Value, axes: Sequence[int], output: ir.Value | None = None
    ) -> ir.Value:
        """Add a Squeeze or an Unsqueeze."""
        outputs = 1 if output is None else [output]
        if self.opset < 13:
            return self.node(op_type, [data], outputs, axes=axes).outputs[0]
        return self.node(op_type, [data, self.integers(axes)], outputs).outputs[0]

    def reduce(self, op_type: str, data: ir.Value, axes: Sequence[int]) -> ir.Value:
        """Add a reduction that drops its axes."""
        if self.opset < (13 if op_type == "ReduceSum" else 18):
            return self.op(op_type, data, axes=axes, keepdims=0)
        return self.op(op_type, data, self.integers(axes), keepdims=0)

    def slice(self, data: ir.Value, axis: int, start: int, end: int, output: ir.Value) -> None:
        if self.opset < 10:
            self.node("Slice", [data], [output], starts=[start], ends=[end], axes=[axis])
        else:
            bounds = [self.integers([number]) for number in (start, end, axis)]
            self.node("Slice", [data, *bounds], [output])


def is_ambiguous(target: Sequence[int]) -> bool:
    """Tell whether a Reshape's -1 could stand for anything, as beside a length that may be 0."""
    return -1 in target and target.count(-1) + target.count(0) > 1


def _attribute(name: str, value: Any) -> ir.Attr:
    if not isinstance(value, ir.Attr):
        return ir.convenience.convert_attribute(name, value)
    if value.ref_attr_name:
        return ir.RefAttr(name, value.ref_attr_name, value.type)
    return ir.Attr(name, value.type, value.value)
