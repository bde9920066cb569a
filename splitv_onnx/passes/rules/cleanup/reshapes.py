"""A Reshape to a computed shape gets a constant one, and changes of shape in a row are one.

Reshape(x, [Shape(x)[0], 4, 8])  =>  Reshape(x, [0, 4, 8])
Flatten(Unsqueeze(x))            =>  Reshape(x, [0, 32])
"""

import dataclasses

import onnx_ir as ir

from splitv_onnx import spec
from splitv_onnx.graph import facts, symbols
from splitv_onnx.graph.builder import INTEGER_CONSTANTS_OPSET, is_ambiguous
from splitv_onnx.graph.editing import Editor, inherit
from splitv_onnx.graph.integers import constant_integers
from splitv_onnx.graph.traits import Trait, has_trait, ops_with
from splitv_onnx.graph.walking import is_op, is_unused, sole_reader
from splitv_onnx.passes.rewrite.context import Context
from splitv_onnx.passes.rewrite.refusals import (
    loses_no_check,
    may_refuse,
)
from splitv_onnx.passes.rewrite.rule import Plan, Rule


def _find(node: ir.Node, context: Context) -> Plan | None:
    data, output = node.inputs[0] if has_trait(node, Trait.RESHAPES) else None, node.outputs[0]
    if data is None or is_unused(output) or context.opset(node) < INTEGER_CONSTANTS_OPSET:
        return None
    earlier = data.producer()
    is_plain = earlier and has_trait(earlier, Trait.RESHAPES) and not may_refuse(earlier, context)
    source = earlier.inputs[0] if earlier and is_plain else None
    # Reading past a shared node saves none, and would only change the model's spelling.
    is_free = sole_reader(data) is node or (source and facts.same_shape(source, output))
    for start in filter(None, (source if is_free else None, data if _is_computed(node) else None)):
        target = _target(start, output)
        excused = [node] if target is not None and _checks_as_much(target, node) else []
        if target is not None and loses_no_check(context, [node], [start], excused):
            return _Reshape(node, start, target)
    return None


def _checks_as_much(target: list[int], node: ir.Node) -> bool:
    """A -1 takes any size that divides, and a computed length may be another tensor's."""
    old = constant_integers(node.inputs[-1]) if is_op(node, "Reshape") else None
    return old is not None and (-1 not in target or -1 in old)


def _is_computed(node: ir.Node) -> bool:
    shape = node.inputs[-1] if is_op(node, "Reshape") else None
    return shape is not None and facts.stored_tensor(shape) is None


def _target(source: ir.Value, output: ir.Value) -> list[int] | None:
    shape = facts.shape_of(output)
    if shape is None or 0 in shape:
        return None

    def spelled(axis: int, dim: spec.Dim) -> int:
        if isinstance(dim, int):
            return dim
        return 0 if symbols.same(dim, facts.dim_of(source, axis)) else -1

    target = [spelled(axis, dim) for axis, dim in enumerate(shape)]
    return None if is_ambiguous(target) else target


@dataclasses.dataclass(frozen=True)
class _Reshape(Plan):
    node: ir.Node
    source: ir.Value
    target: list[int]

    def apply(self, editor: Editor) -> None:
        b = editor.builder(self.node)
        inputs = [self.source, b.integers(self.target)]
        inherit(b.node("Reshape", inputs, self.node.outputs), self.node)
        editor.replace([self.node], b)


RULE = Rule("reshapes", ops_with(Trait.RESHAPES) - {"Identity"}, _find)
