"""Small graphs for the optimizer, and holding its results to their sources."""

from graphs import assert_equivalent, noise, ops, parse, sizes_in

import splitv_onnx as sv
from splitv_onnx import files
from splitv_onnx.graph.editing import Editor
from splitv_onnx.passes.batching.lanes.view import View
from splitv_onnx.passes.batching.ops import work_of
from splitv_onnx.passes.rewrite.context import Context
from splitv_onnx.passes.rules import batch
from splitv_onnx.shapes.inference import infer

STYLES = batch.RULE.variants
END = 2**63 - 1
CAT = "Concat <axis = 1>"
GEMM = "h# = Gemm <transB = 1> (p#, t#, b#)"


def optimized(source, *shapes, atol=0, **settings):
    """Optimize, hold the result to the source, and give it with the report."""
    step = sv.passes.OptimizePass(**settings)
    model = files.to_proto(step(files.load(source)).model)
    weights = {tensor.name for tensor in source.graph.initializer}
    names = [info.name for info in source.graph.input if info.name not in weights]
    feeds = [{name: noise(*shape, seed=k) for k, name in enumerate(names)} for shape in shapes]
    assert_equivalent(source, model, *feeds, atol=atol)
    assert [o.name for o in model.graph.output] == [o.name for o in source.graph.output]
    assert sv.optimize(model, **settings) == model
    return model, step.report


def graph(body, outputs="y", inputs="float[2, 6] x", rank=2, opset=18, **weights):
    declared = ", ".join(f"float[{', '.join('?' * rank)}] {name}" for name in outputs.split())
    return parse(f"g ({inputs}) => ({declared}) {{ {body} }}", opset, **weights)


def reasons(report, rule):
    return " ".join(entry.reason for entry in report.declined if entry.rule == rule)


def cut(outputs, sizes="s", data="x", axis=1):
    return f"{outputs} = Split <axis = {axis}> ({data}, {sizes}) "


def recommender(layer, widths=(3, 1, 4, 2), shape="batch", rank=2, odd_one=None):
    weights, body = {"s": list(widths)}, ""
    for k, width in enumerate(widths):
        weights |= {f"w{k}": noise(width, 8, seed=k), f"b{k}": noise(8, seed=k)}
        weights[f"t{k}"] = weights[f"w{k}"].T
        body += layer.replace("#", str(k)) + f" r{k} = {'Tanh' if k == odd_one else 'Relu'}(h{k}) "
    names = [", ".join(f"{letter}{k}" for k in range(len(widths))) for letter in "pr"]
    body = cut(names[0], axis=-1) + body + f"y = Concat <axis = -1> ({names[1]})"
    return graph(body, inputs=f"float[{shape}, {sum(widths)}] x", rank=rank, **weights)


def assert_fires(rule, source, nodes, sizes):
    """The rule fires, can be skipped, and serves every target."""
    model, report = optimized(source, (2, 6))
    assert rule in report.fired
    assert sizes_in(model) == sizes
    assert nodes is None or ops(model) == nodes
    assert rule not in optimized(source, (2, 6), skip=[rule])[1].fired
    for target in ("standard", "custom"):
        assert sizes_in(optimized(sv.convert(source, target), (2, 6), target=target)[0]) == sizes


def batched(source, style="rows", target="standard", rule="batch"):
    """Optimize with the rule held to one style, whatever it costs. None leaves it the choice."""
    rivals = {"batch", "group-matmuls"} - {rule} if style else ()
    model, step = files.load(source), sv.passes.OptimizePass(target, skip=rivals)
    step._variants = {"batch": style} if style else {}
    step(model)
    return files.to_proto(model), step.report


def each(count, text, between=" "):
    return between.join(text.replace("#", str(k)) for k in range(count))


def viewed(source, target=None):
    """The model as `batch` sees it."""
    model = files.load(source)
    infer(model)
    return View(model.graph[0], Context(Editor(model), target, ()), work_of)
