"""One node on its way to another opset, as the step across one version sees it."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt
import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.builder import Builder
from splitv_onnx.graph.editing import Editor
from splitv_onnx.graph.folding import Folder
from splitv_onnx.graph.internals import set_inputs

WRITTEN_AT = 17
"""Moves write new nodes at this opset, whatever the goal. They are then moved like any other."""


class CannotMove(Exception):
    """Says why, in words that follow the node's name."""


class Site:
    def __init__(self, node: ir.Node, opset: int, editor: Editor) -> None:
        self.node = node
        self.opset = opset
        """The opset whose form the node has now."""
        self.editor = editor
        self.pending: Builder | None = None

    @property
    def b(self) -> Builder:
        """Collects the nodes to put before this one. They replace it by taking its outputs."""
        if self.pending is None:
            self.pending = self.editor.builder(self.node)
            self.pending.opset = WRITTEN_AT
        return self.pending

    @property
    def data(self) -> ir.Value:
        return self.operand(0)

    def operand(self, position: int) -> ir.Value:
        value = self.input(position)
        if value is None:
            raise CannotMove("a required input is missing")
        return value

    def input(self, position: int) -> ir.Value | None:
        return self.node.inputs[position] if position < len(self.node.inputs) else None

    def set_input(self, position: int, value: ir.Value | None) -> None:
        inputs = [*self.node.inputs, *[None] * (position + 1 - len(self.node.inputs))]
        inputs[position] = value
        while inputs and inputs[-1] is None:
            inputs.pop()
        set_inputs(self.node, inputs)

    def get(self, name: str, default: Any = None) -> Any:
        attribute = self.node.attributes.get(name)
        if attribute is not None and attribute.is_ref():
            cure = "the target portable inlines functions"
            raise CannotMove(f"its '{name}' comes from the function's caller; {cure}")
        return default if attribute is None else attribute.value

    def pop(self, name: str, default: Any = None) -> Any:
        value = self.get(name, default)
        self.node.attributes.pop(name, None)
        return value

    def set(self, name: str, value: Any) -> None:
        is_empty = isinstance(value, list) and not value
        kind = ir.AttributeType.INTS if is_empty else None
        self.node.attributes[name] = ir.convenience.convert_attribute(name, value, kind)

    def rank(self, position: int = 0) -> int:
        rank = facts.rank_of(self.operand(position))
        if rank is None:
            raise CannotMove("the rank of its input is unknown")
        return rank

    def dtype(self, position: int = 0) -> ir.DataType:
        dtype = facts.dtype_of(self.operand(position))
        if dtype is None:
            raise CannotMove("the type of its input is unknown")
        return dtype

    def known(self, position: int) -> npt.NDArray[Any] | None:
        """Give a small input's numbers, if they are the same in every run."""
        value = self.operand(position)
        if (constant := facts.constant_of(value)) is not None:
            return constant
        folded = Folder().fold(value)
        if folded is None or not all(isinstance(e, int | float) for e in folded.elements.flat):
            return None
        return folded.elements.astype(folded.dtype.numpy())

    def constant(self, position: int, name: str) -> npt.NDArray[Any]:
        numbers = self.known(position)
        if numbers is None:
            raise CannotMove(f"its '{name}' is known only at run time")
        return numbers

    def number(self, number: float | Sequence[float], dtype: ir.DataType) -> ir.Value:
        return self.b.constant(np.array(number).astype(dtype.numpy()))

    def become(self, op_type: str, *inputs: ir.Value | None, **attributes: Any) -> None:
        """Replace the node with one that gives its first output."""
        self.b.node(op_type, inputs, self.node.outputs[:1], **attributes)

    def give(self, result: ir.Value) -> None:
        """Replace the node: its first output is this value."""
        last = self.b.nodes[-1] if self.b.nodes else None
        if last is None or list(last.outputs) != [result]:
            return self.become("Identity", result)
        self.b.nodes.pop()
        self.become(last.op_type, *last.inputs, **last.attributes)
        return set_inputs(last, ())

    def drop_unread_outputs(self) -> bool:
        """Keep only the first output, unless another is read. Tell whether that was done."""
        if any(value.uses() or value.is_graph_output() for value in self.node.outputs[1:]):
            return False
        self.node.resize_outputs(1)
        return True


Move: TypeAlias = Callable[[Site], None]
Moves: TypeAlias = dict[tuple[str, int], Move]
"""By op and version: what takes a node up to that version, or down from it."""


def front(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise CannotMove(f"it has an axis {axis} in {rank} dimensions")
    return axis % rank
