"""Proving the types and shapes of a whole model, in one pass."""

import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.folding import Folder
from splitv_onnx.graph.walking import Scope, user_functions
from splitv_onnx.shapes.operands import common, rank_only
from splitv_onnx.shapes.refinement import Frame, Inference


def infer(model: ir.Model) -> None:
    """Work out every value's type and shape anew, for `facts` to answer from.

    Of the declared shapes only the inputs' count, since onnxruntime enforces no others.
    """
    graph, inference = model.graph, Inference(model)
    for value in graph.initializers.values():
        facts.forget(value)
    inputs: list[facts.TensorType] = [(None, facts.declared_shape(value)) for value in graph.inputs]
    inference.graph(Frame(Scope(graph, graph, "", in_function=False), Folder()), inputs)
    # A function stays general: its body gets only the element types and ranks of all its calls.
    calls = {body: list(types) for body, types in inference.calls.items()}
    is_complete = inference.saw_every_call
    for function in user_functions(model):
        body = function.graph
        seen = calls.get(body, []) if is_complete else []
        shared = [common(types) for types in zip(*seen, strict=False)]
        inputs = [(dtype, rank_only(shape)) for dtype, shape in shared]
        inference.graph(Frame(Scope(body, body, "", in_function=True), Folder()), inputs)
