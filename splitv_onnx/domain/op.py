"""What the rest of the package knows about one of our ops."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence

import onnx_ir as ir

from splitv_onnx.spec import Shape

TensorType = tuple[ir.DataType | None, Shape | None]


@dataclasses.dataclass(frozen=True)
class Op:
    name: str
    inputs: tuple[str, ...]
    attributes: Mapping[str, ir.AttributeType]
    """With `inputs`, the schema. A node has all of both."""
    infer: Callable[[ir.Node, Sequence[TensorType]], Sequence[TensorType]]
    """Give the outputs' types from the inputs'. Constants are read from the node."""
    fallback: Callable[[Sequence[ir.Node], int], Sequence[ir.Function]]
    """Give the functions, in standard ops of an opset, for all of a model's nodes of this op."""
    is_exact: bool
    """Whether the kernel gives the very bits that the function does."""
    oldest_opset: int
    """The oldest at which the function can be written."""

    def problem(self, node: ir.Node) -> str | None:
        """Say how the node departs from the schema, if it does."""
        if len(node.inputs) != len(self.inputs) or None in node.inputs:
            return f"{self.name} takes the inputs {', '.join(self.inputs)}"
        if {name: given.type for name, given in node.attributes.items()} != self.attributes:
            return f"{self.name} takes the attributes {', '.join(self.attributes) or '(none)'}"
        return None
