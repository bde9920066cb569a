"""Small ranking models, and running one against its source."""

import re

import numpy as np
import onnx
from graphs import noise, parse
from promise import assert_keeps_promise, odd_requests

import splitv_onnx as sv
from splitv_onnx import files
from splitv_onnx.graph import facts
from splitv_onnx.runtime import installed
from splitv_onnx.shapes.inference import infer

COUNT = """shape = Shape(item) rows = Gather(shape, first)
    counts = Concat <axis = 0> (rows, one) user = Expand(own, counts) """
"""Gives `user`: the input `own`, once for each row of `item`."""


def ranker(body, inputs="float[1, 32] own, float[n, 32] item", rank=2, opset=18, **weights):
    text = f"g ({inputs}) => (float[{', '.join('?' * rank)}] y) {{ {body} }}"
    weights = {"first": [0], "one": [1]} | weights
    return parse(text, opset, **{k: v for k, v in weights.items() if re.search(rf"\b{k}\b", body)})


def request(source, rows):
    feeds = {}
    for seed, info in enumerate(source.graph.input):
        tensor = info.type.tensor_type
        shape = [dim.dim_value or rows for dim in tensor.shape.dim]
        is_ids = tensor.elem_type == onnx.TensorProto.INT64
        ids = np.random.default_rng(seed).integers(-5, 5, shape)
        feeds[info.name] = ids if is_ids else noise(*shape, seed=seed)
    return feeds


def takes_no_rows(source):
    """Before 1.32, onnxruntime fails on these ops if empty, and on weights times an empty batch."""
    weights = {tensor.name for tensor in source.graph.initializer}
    return installed.version() >= (1, 32) or not any(
        node.op_type in ("Einsum", "GatherND")
        or (node.op_type == "MatMul" and node.input[0] in weights)
        for node in source.graph.node
    )


def ranked(source, *more_requests, **settings):
    """Optimize, hold the result to the promise, and give it with the report."""
    step = sv.passes.OptimizePass(**settings)
    model = files.to_proto(step(files.load(source)).model)
    usual = request(source, 3)
    assert not assert_keeps_promise(source, model, [usual, request(source, 1)])
    requests = [*odd_requests(usual, source), *more_requests]
    requests += [request(source, 0)] * takes_no_rows(source)
    assert_keeps_promise(source, model, requests)
    assert sv.optimize(model, **settings) == model
    return model, step.report


def shapes_made_by(model, *op_types):
    """With "n" for each dynamic length."""
    loaded = files.load(model)
    infer(loaded)
    made = (facts.shape_of(n.outputs[0]) for n in loaded.graph if n.op_type in op_types)
    return sorted(
        (tuple(d if isinstance(d, int) else "n" for d in shape) for shape in made), key=str
    )


def weight_shapes(model):
    return sorted(tuple(t.dims) for t in model.graph.initializer if len(t.dims) == 2)
