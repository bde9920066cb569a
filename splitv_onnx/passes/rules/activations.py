"""Elementwise steps, which give the same result before a split and after it."""

import dataclasses

import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.builder import Builder
from splitv_onnx.graph.walking import is_op, sole_reader
from splitv_onnx.passes.rules.base import like

UNARY = (
    *("Abs", "Ceil", "Celu", "Cos", "Elu", "Erf", "Exp", "Floor", "Gelu", "HardSigmoid"),
    *("HardSwish", "LeakyRelu", "Log", "Mish", "Neg", "Not", "Reciprocal", "Relu", "Round", "Selu"),
    *("Sigmoid", "Sign", "Sin", "Softplus", "Softsign", "Sqrt", "Tanh", "ThresholdedRelu"),
)
BINARY = ("Add", "Sub", "Mul", "Div", "Min", "Max")


@dataclasses.dataclass(frozen=True)
class Activation:
    """One elementwise node with scalar arguments, or a gate such as `x * Sigmoid(x)`."""

    input: ir.Value
    nodes: tuple[ir.Node, ...]

    @property
    def output(self) -> ir.Value:
        return self.nodes[-1].outputs[0]

    def signature(self) -> object:
        """Give something that is equal for activations that compute the same function."""

        def argument(value: ir.Value | None) -> object:
            constant = facts.constant_of(value)
            return value is self.input if constant is None else constant.tobytes()

        first = self.nodes[0]
        attributes = sorted((a.name, a.value, a.ref_attr_name) for a in first.attributes.values())
        return len(self.nodes), first.op_type, attributes, [argument(v) for v in first.inputs]

    def replay(self, b: Builder, source: ir.Value, output: ir.Value) -> None:
        values: dict[ir.Value | None, ir.Value | None] = {self.input: source, None: None}
        for node in self.nodes:
            for value in node.inputs:
                # The constant may be defined further down than the new node will stand.
                if value not in values and (constant := facts.constant_of(value)) is not None:
                    values[value] = b.constant(constant)
            result = output if node is self.nodes[-1] else like(b, source, {}, node.op_type)
            inputs = [values[value] for value in node.inputs]
            b.node(node.op_type, inputs, [result]).attributes.update(node.attributes)
            values[node.outputs[0]] = result


def _is_elementwise_on(node: ir.Node | None, value: ir.Value) -> bool:
    if node is None or not is_op(node, *UNARY, *BINARY, "Clip", "Pow") or len(node.outputs) != 1:
        return False
    if node.op_type in ("Clip", "Pow") and node.inputs[0] is not value:
        return False
    others = [facts.stored_tensor(v) for v in node.inputs if v is not None and v is not value]
    rank = facts.rank_of(value) or 1
    return all(
        other is not None
        and other.size == 1
        and len(other.shape) <= rank
        and not facts.is_out_of_reach(other)
        for other in others
    )


def activation_after(value: ir.Value) -> Activation | None:
    """Give the activation that is all that reads the value."""
    readers = value.consumers()
    if value.is_graph_output() or any(reader.graph is not value.graph for reader in readers):
        return None
    if len(readers) == 1:
        return Activation(value, (readers[0],)) if _is_elementwise_on(readers[0], value) else None
    for gate, product in (readers, readers[::-1]) if len(readers) == 2 else ():
        is_gate = _is_elementwise_on(gate, value) and sole_reader(gate.outputs[0]) is product
        if is_gate and is_op(product, "Mul"):
            return Activation(value, (gate, product))
    return None


def activations_after(value: ir.Value) -> list[Activation]:
    chain: list[Activation] = []
    while step := activation_after(chain[-1].output if chain else value):
        chain.append(step)
    return chain


def replay_all(b: Builder, chain: list[Activation], source: ir.Value, output: ir.Value) -> None:
    for step in chain:
        result = output if step is chain[-1] else like(b, source, {}, "activated")
        step.replay(b, source, result)
        source = result
