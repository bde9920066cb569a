import dataclasses
from collections import OrderedDict

import pytest
from graphs import ops
from random_graphs import RandomGraph
from random_lanes import RandomLanes
from rewrites import cut, graph, optimized

import splitv_onnx as sv
from splitv_onnx import files
from splitv_onnx.graph.editing import Editor
from splitv_onnx.passes.rewrite.context import Context
from splitv_onnx.passes.rewrite.report import OptimizeReport
from splitv_onnx.passes.rewrite.rule import Forward, Rule
from splitv_onnx.passes.rewrite.sweep import Recipe, sweep
from splitv_onnx.passes.rules import RULES
from splitv_onnx.passes.rules.splits import split_concat
from splitv_onnx.shapes.inference import infer
from splitv_onnx.targets.emitting import Target


def analysed(proto):
    model = files.load(proto)
    infer(model)
    return model


def wiring(model):
    values = [*model.graph.inputs, *(v for node in model.graph for v in node.outputs)]
    return [(v.producer(), v.uses()) for v in (*values, *model.graph.initializers.values())]


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("grow", [RandomGraph, RandomLanes])
def test_matching_changes_nothing(grow, seed):
    model = analysed(grow(seed).model())
    before = files.to_proto(model), wiring(model)
    context = Context(Editor(model), Target.CUSTOM, sv.passes.RULE_NAMES)
    for rule in RULES:
        context.start_turn(None)
        roots = [node for node in model.graph if {node.op_type, "*"} & set(rule.roots)]
        list(rule.findings(OrderedDict.fromkeys(roots), context))
    assert (files.to_proto(model), wiring(model)) == before


def test_a_long_chain_of_dependent_rewrites_runs_to_its_end():
    body = cut("a0, b0") + "".join(
        f"a{k + 1} = Neg(a{k}) b{k + 1} = Neg(b{k}) " for k in range(150)
    )
    source = graph(body + "y = Concat <axis = 1> (a150, b150)", s=[2, 4])
    assert ops(optimized(source, (2, 6))[0]) == {"Neg": 150}


def test_the_work_is_in_proportion_to_the_model():
    def matches(pairs):
        names = [f"p{k}" for k in range(2 * pairs)]
        body = "".join(f"y{k} = Concat <axis = 1> (p{2 * k}, p{2 * k + 1}) " for k in range(pairs))
        outputs = " ".join(f"y{k}" for k in range(pairs))
        source = graph(
            cut(", ".join(names)) + body, outputs, f"float[2, {2 * pairs}] x", s=[1] * 2 * pairs
        )
        tried, report = [], OptimizeReport()

        def find(node, context):
            tried.append(node)
            return split_concat.RULE.find(node, context)

        sweep(
            analysed(source),
            Recipe((dataclasses.replace(split_concat.RULE, find=find),), {}),
            report,
        )
        return len(tried), report.fired.total()

    few, many = matches(20), matches(200)
    assert many[0] <= 10 * few[0] and many[1] == few[1] > 0


def test_rules_that_never_settle_are_an_error():
    restless = Rule("restless", ["Neg"], lambda node, _: Forward(node, {}))
    with pytest.raises(sv.SplitVError, match="--skip restless"):
        sweep(analysed(graph("y = Neg(x)")), Recipe((restless,), {}), OptimizeReport())
