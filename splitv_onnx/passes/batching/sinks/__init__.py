"""Where lanes end. Each kind is a `Sink`. Those that replace nodes are listed in `KINDS`."""

import onnx_ir as ir

from splitv_onnx.passes.batching.lanes.steps import (
    Sink,
)
from splitv_onnx.passes.batching.lanes.view import View
from splitv_onnx.passes.batching.sinks.concat import ConcatSink
from splitv_onnx.passes.batching.sinks.outputs import OutputsSink
from splitv_onnx.passes.batching.sinks.sum import SumSink

KINDS: tuple[type[Sink], ...] = (ConcatSink, SumSink)


def may_be_sink(node: ir.Node) -> bool:
    return OutputsSink.may_end_at(node) or any(kind.may_end_at(node) for kind in KINDS)


def read_sinks(view: View) -> list[Sink]:
    sinks: list[Sink] = []
    taken: set[ir.Node] = set()
    for node in reversed(view.nodes):
        for kind in KINDS:
            if node not in taken and kind.may_end_at(node) and (sink := kind.read(node, view)):
                sinks.append(sink)
                taken.update(sink.nodes)
    last = next(filter(OutputsSink.may_end_at, view.nodes), None)
    outputs = OutputsSink.read(last, view) if last else None
    return [*sinks, outputs] if outputs else sinks
