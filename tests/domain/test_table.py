"""A further op of our domain needs only its entry, or only its function."""

import numpy as np
import onnx_ir as ir
import pytest
from graphs import assert_gives, noise, ops, parse, sizes_in

import splitv_onnx as sv
from splitv_onnx import files
from splitv_onnx.domain import table
from splitv_onnx.domain.op import Op

GRAPH = """g (float[n, 3] x) => (float[?, ?] a, float[?, ?] b) {
  t = ai.splitv.Twice(x) a, b = Split <axis = 1, num_outputs = 2> (t) }"""
FUNCTION = """<domain: "ai.splitv", opset_import: ["" : OPSET]>
  Twice (x) => (y) { y = Concat <axis = 1> (x, x) }"""
X = noise(2, 3)


def model(function=FUNCTION, opset=18):
    return parse(GRAPH + function.replace("OPSET", str(opset)), imports=', "ai.splitv" : 1')


@pytest.fixture(params=["entry", "function"])
def source(request, monkeypatch):
    if request.param == "function":
        return model()
    twice = Op(
        "Twice",
        inputs=("x",),
        attributes={},
        infer=lambda _, inputs: [(inputs[0][0], inputs[0][1] and (inputs[0][1][0], 6))],
        fallback=lambda _, opset: list(ir.from_proto(model(opset=opset)).functions.values()),
        is_exact=lambda _: False,
        oldest_opset=13,
    )
    monkeypatch.setitem(table.OPS, "Twice", twice)
    return model(function="")


@pytest.mark.parametrize("step", [sv.convert, sv.optimize])
@pytest.mark.parametrize("target", ["auto", "standard", "custom"])
def test_only_custom_keeps_the_op(source, target, step):
    result = step(source, target)
    assert ops(result)["Twice"] == (target == "custom")
    assert any(entry.domain == "ai.splitv" for entry in result.opset_import) == (target == "custom")
    assert_gives(result, {"x": X}, [X, X])


def test_shapes_after_it_are_known(source):
    assert sizes_in(source)[0] == (3, 3)


@pytest.mark.parametrize("opset", [11, 13])
def test_it_follows_a_change_of_opset(source, opset):
    assert_gives(sv.convert(source, "custom", opset), {"x": X}, [X, X])


def test_an_inexact_kernel_makes_the_result_inexact(source):
    result = sv.passes.ConvertPass("custom")(files.load(source))
    assert result.is_exact == ("Twice" not in table.OPS)


def test_an_op_without_entry_or_function_is_refused():
    with pytest.raises(sv.ModelError, match=r"Twice.*upgrade splitv-onnx"):
        sv.convert(model(function=""))


def test_the_entry_of_split_v_gives_numpy_shapes():
    node = files.load(sv.SplitV([2, -1], 1, 2).to_model((4, 7), target="custom")).graph[-1]
    inferred = table.op_of(node).infer(node, [(ir.DataType.FLOAT, (4, 7))])
    assert [shape for _, shape in inferred] == [p.shape for p in np.split(noise(4, 7), [2], 1)]
