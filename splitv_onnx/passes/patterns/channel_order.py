"""Letting the layers after a tensor take its channels in another order, by moving their weights."""

import dataclasses
from collections.abc import Sequence

import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.editing import Editor
from splitv_onnx.graph.traits import Trait, has_trait
from splitv_onnx.graph.walking import is_op
from splitv_onnx.passes.patterns.weights import Array, own_weights
from splitv_onnx.passes.rewrite.rule import Decline

_MAX_DEPTH = 16


@dataclasses.dataclass(frozen=True)
class Move:
    """A weight tensor that is indexed by the reordered channels along one axis."""

    node: ir.Node
    position: int
    weights: Array
    axis: int


def plan(value: ir.Value, readers: Sequence[ir.Node], depth: int = 0) -> list[Move]:
    """List the weights to reorder. Decline if the order would show anywhere."""
    if value.is_graph_output() or depth > _MAX_DEPTH:
        raise Decline("the channel order shows in an output")
    moves = []
    for node in readers:
        is_data = node.inputs[0] is value and value not in node.inputs[1:]
        if not is_data or len(node.outputs) != 1:
            raise Decline(f"a {node.op_type} depends on the channel order")
        group = node.attributes["group"].value if "group" in node.attributes else 1
        if is_op(node, "Conv") and group == 1:
            moves.append(Move(node, 1, own_weights(node.inputs[1]), axis=1))
            continue
        is_depthwise = group == facts.dim_of(value, 1) == facts.dim_of(node.outputs[0], 1)
        if is_op(node, "BatchNormalization") or (is_op(node, "Conv") and is_depthwise):
            given = [(at, weights) for at, weights in enumerate(node.inputs) if at and weights]
            moves += [Move(node, at, own_weights(weights), axis=0) for at, weights in given]
        elif not (has_trait(node, Trait.POOLS | Trait.UNARY) or is_op(node, "Clip")):
            raise Decline(f"a {node.op_type} depends on the channel order")
        moves += plan(node.outputs[0], node.outputs[0].consumers(), depth + 1)
    return moves


def reorder(moves: list[Move], order: Sequence[int], editor: Editor) -> None:
    """Adapt the weights to a tensor whose channel i is what was channel `order[i]`."""
    for move in moves:
        b = editor.builder(move.node)
        inputs = list(move.node.inputs)
        old = inputs[move.position]
        inputs[move.position] = b.constant(move.weights.take(order, move.axis), "reordered")
        editor.insert(b, move.node)
        editor.set_inputs(move.node, inputs)
        editor.release([old])
