"""Elementwise steps, which give the same result before a split and after it."""

import dataclasses

import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.builder import Builder
from splitv_onnx.graph.traits import Trait, has_trait
from splitv_onnx.graph.walking import is_op
from splitv_onnx.passes.patterns.cutting import value_shaped_as

_MOST_NODES = 12
_MIN_AND_MAX_BROADCAST = 8


@dataclasses.dataclass(frozen=True)
class Activation:
    """Elementwise nodes from one tensor to one, with scalar arguments: a Relu, a SiLU, a GELU."""

    input: ir.Value
    nodes: tuple[ir.Node, ...]

    @property
    def output(self) -> ir.Value:
        return self.nodes[-1].outputs[0]

    def signature(self) -> object:
        """Give something that is equal for activations that compute the same function."""

        forms: dict[ir.Value | None, object] = {self.input: "input", None: None}
        for node in self.nodes:
            arguments = [
                repr(forms[v] if (c := facts.constant_of(v)) is None else c.tobytes())
                for v in node.inputs
            ]
            if has_trait(node, Trait.COMMUTES):
                arguments.sort()
            attributes = sorted(
                (a.name, a.value, a.ref_attr_name) for a in node.attributes.values()
            )
            forms[node.outputs[0]] = (node.op_type, attributes, arguments)
        return forms[self.output]

    def replay(self, b: Builder, source: ir.Value, output: ir.Value) -> None:
        values: dict[ir.Value | None, ir.Value | None] = {self.input: source, None: None}
        for node in self.nodes:
            result = (
                output if node is self.nodes[-1] else value_shaped_as(b, source, {}, node.op_type)
            )
            inputs = [values.get(value, value) for value in node.inputs]
            b.node(node.op_type, inputs, [result]).attributes.update(node.attributes)
            values[node.outputs[0]] = result


def broadcasts(node: ir.Node, opset: int) -> bool:
    return opset >= _MIN_AND_MAX_BROADCAST or not is_op(node, "Min", "Max")


def _is_elementwise_on(node: ir.Node, values: list[ir.Value], opset: int) -> bool:
    if not broadcasts(node, opset):
        return False
    if (
        not has_trait(node, Trait.ELEMENTWISE)
        or len(node.outputs) != 1
        or node.graph is not values[0].graph
    ):
        return False
    if has_trait(node, Trait.PARAMETRIC) and any(v in values for v in node.inputs[1:]):
        return False
    others = [facts.stored_tensor(v) for v in node.inputs if v is not None and v not in values]
    rank = facts.rank_of(values[0]) or 1
    return all(
        other is not None
        and other.size == 1
        and len(other.shape) <= rank
        and not facts.is_out_of_reach(other)
        for other in others
    )


def activation_after(value: ir.Value, opset: int) -> Activation | None:
    """Give the smallest activation that is all that reads the value."""
    values, nodes = [value], list[ir.Node]()
    waiting = list(value.consumers())
    while len(nodes) < _MOST_NODES and not values[-1].is_graph_output():
        node = next((node for node in waiting if _is_elementwise_on(node, values, opset)), None)
        if node is None:
            break
        nodes.append(node)
        waiting.remove(node)
        if not waiting:
            return Activation(value, tuple(nodes))
        values.append(node.outputs[0])
        waiting += [reader for reader in values[-1].consumers() if reader not in waiting]
    return None


def activations_after(value: ir.Value, opset: int) -> list[Activation]:
    chain: list[Activation] = []
    while step := activation_after(chain[-1].output if chain else value, opset):
        chain.append(step)
    return chain


def replay_all(b: Builder, chain: list[Activation], source: ir.Value, output: ir.Value) -> None:
    for step in chain:
        result = output if step is chain[-1] else value_shaped_as(b, source, {}, "activated")
        step.replay(b, source, result)
        source = result
