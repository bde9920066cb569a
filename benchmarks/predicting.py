"""What the cost model of `batch` makes of a whole model."""

from collections import Counter
from collections.abc import Mapping

import onnx_ir as ir

from splitv_onnx import files
from splitv_onnx.graph.editing import Editor
from splitv_onnx.graph.walking import subgraphs
from splitv_onnx.passes.batching import ops
from splitv_onnx.passes.batching.cost.model import Outline
from splitv_onnx.passes.batching.cost.rates import CALL, INPUT, NANOSECONDS
from splitv_onnx.passes.batching.lanes.view import View
from splitv_onnx.passes.batching.program import forks
from splitv_onnx.passes.batching.search.graph_cost import as_term
from splitv_onnx.passes.rewrite.context import Context
from splitv_onnx.shapes import workload

RATES = {**NANOSECONDS, "a call": CALL, "an input": INPUT}
Shapes = Mapping[str, tuple[int, ...]]


def work_in(source: files.ModelSource, shapes: Shapes) -> Counter[str] | None:
    """Give None where the data decides what runs. Of two forms, the one for few rows counts."""
    model = files.load(source)
    workload.infer_with_hints(model, shapes)
    context = Context(Editor(model), None, ())
    work = Counter({"a call": 1, "an input": len(shapes)})
    waiting: list[ir.Graph] = [model.graph]
    while waiting:
        view = View(waiting.pop()[0], context, ops.work_of)
        for node in view.nodes:
            bodies = [body for _, body in subgraphs(node)]
            if bodies and not any(map(forks.is_for_few_rows, bodies)):
                return None
            waiting += filter(forks.is_for_few_rows, bodies)
            if (term := as_term(node, view)) and not term.is_constant:
                work.update(view.costs.work(Outline.of(term), 0))
    return work


def milliseconds(source: files.ModelSource, shapes: Shapes) -> float | None:
    work = work_in(source, shapes)
    return work and sum(RATES[kind] * amount for kind, amount in work.items()) / 1e6
