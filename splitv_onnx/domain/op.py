"""What the rest of the package knows about one of our ops."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence

import onnx_ir as ir

from splitv_onnx.domain.bodies import Meaning
from splitv_onnx.graph import facts
from splitv_onnx.graph.indexing import Cuts, Ids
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
    is_exact: Callable[[ir.Node], bool]
    """Tell whether the kernel gives the very bits that the function does."""
    oldest_opset: int
    """The oldest at which the function can be written."""
    check: Callable[[ir.Node], str | None] = lambda _: None
    """Say what is wrong with the values of the attributes, if anything is."""
    meaning: Meaning | None = None
    """The function's body, where inlining is to fold the node's attributes into it."""
    moves_data: bool = False
    """Whether its time goes into copying, and not into arithmetic."""
    table_input: int | None = None
    """The input of which a run reads only a few rows."""
    ids: Callable[[ir.Node], Iterable[Ids]] = lambda _: ()
    offsets: Callable[[ir.Node], Iterable[Cuts]] = lambda _: ()
    """With `ids`, what a made-up input must hold for a sound node to take it."""

    def problem(self, node: ir.Node) -> str | None:
        """Say how the node departs from the schema, if it does."""
        if len(node.inputs) != len(self.inputs) or None in node.inputs:
            return f"{self.name} takes the inputs {', '.join(self.inputs)}"
        if {name: given.type for name, given in node.attributes.items()} != self.attributes:
            return f"{self.name} takes the attributes {', '.join(self.attributes) or '(none)'}"
        if any(given.is_ref() for given in node.attributes.values()):
            return None if self.meaning is None else f"{self.name} takes no attribute by reference"
        return self.check(node)


def list_problem(node: ir.Node, lists: Mapping[str, range | None]) -> str | None:
    """Check that each list is as long as `widths`, and holds numbers of its range."""
    count = len(node.attributes["widths"].value)
    for name, allowed in lists.items():
        numbers = node.attributes[name].value
        if not count or len(numbers) != count:
            return f"{name} has {len(numbers)} elements, but widths has {count}"
        if allowed and not (min(numbers) in allowed and max(numbers) in allowed):
            return f"{name} holds a number outside [{allowed[0]}, {allowed[-1]}]"
    return None


def stored_length(value: ir.Value | None) -> int | None:
    """Give the length of a constant vector, -1 for a constant of another rank, or else None."""
    tensor = None if value is None else facts.stored_tensor(value)
    if tensor is None:
        return None
    return tensor.size if len(tensor.shape) == 1 else -1
