"""Turning a program's terms into nodes."""

from collections.abc import Mapping, Sequence

import numpy as np
import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.builder import Builder
from splitv_onnx.graph.traits import Trait, ops_with
from splitv_onnx.passes.batching.program.schedule import Cut, reshape_steps, schedule
from splitv_onnx.passes.batching.program.shapes import static_dims
from splitv_onnx.passes.batching.program.terms import CONSTANT, GIVEN, RESULT, TABLE, Term
from splitv_onnx.passes.patterns.cutting import cut


def write(b: Builder, results: Mapping[ir.Value, Term]) -> None:
    """Add nodes that take over the values, which keep their names and their readers."""
    written: dict[Term, ir.Value] = {}
    heirs = {term: value for value, term in reversed(list(results.items()))}
    for step in schedule(results.values()):
        if isinstance(step, Cut):
            outputs = [heirs.get(piece) if piece else None for piece in step.pieces]
            pieces = cut(b, written[step.data], step.axis, step.sizes, outputs)
            written |= {t: value for t, value in zip(step.pieces, pieces, strict=True) if t}
        elif step.op in (GIVEN, CONSTANT, TABLE):
            written[step] = _leaf(b, step)
        else:
            written[step] = _node(b, step, [written[term] for term in step.inputs])
            if step in heirs and "result_count" not in step.attributes:
                written[step] = b.rename_last(heirs[step])
    for value, term in results.items():
        if written[term] is not value:
            b.node("Identity", [written[term]], [value])


def _leaf(b: Builder, term: Term) -> ir.Value:
    if term.op == GIVEN:
        value: ir.Value = term.attributes["value"]
        return value
    if term.op == TABLE:
        return b.stored(term.attributes["make"](), "tables")
    return b.constant(np.asarray(term.array(), term.dtype.numpy()))


def _node(b: Builder, term: Term, inputs: Sequence[ir.Value]) -> ir.Value:
    attributes, data = term.attributes, inputs[0]
    if term.write:
        value = term.write(b, *inputs)
    elif term.op == RESULT:
        node = data.producer()
        assert node is not None
        value = b.op("Identity", node.outputs[attributes["index"]])
    elif "result_count" in attributes:
        own = {name: each for name, each in attributes.items() if name != "result_count"}
        node = b.node(term.op, inputs, attributes["result_count"], domain=term.domain, **own)
        value = node.outputs[0]
    elif term.op == "Slice":
        value = b.value("lanes")
        b.slice(data, attributes["axis"], attributes["start"], attributes["end"], value)
    elif term.op in ops_with(Trait.REDUCES):
        value = b.reduce(term.op, data, attributes["axes"])
    elif term.op != "Reshape":
        value = b.op(term.op, *inputs, domain=term.domain, **attributes)
    else:
        value = data
        for op, numbers in reshape_steps(term.inputs[0].shape, term.shape):
            is_reshape = op == "Reshape"
            value = (
                b.op(op, value, b.integers(numbers))
                if is_reshape
                else b.with_axes(op, value, numbers)
            )
    facts.remember(value, term.dtype, static_dims(term.shape))
    return value
