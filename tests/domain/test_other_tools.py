"""onnxruntime's quantizers and float16 converter, on models that hold our ops."""

import numpy as np
import onnx
import pytest
from graphs import both_sessions, dims, noise, parse, stock_session
from onnxruntime import quantization
from quantizers import Once

import splitv_onnx as sv

FUSED = ["SplitGather", "SplitMatMul"]
WIDTHS = [3, 5, 2, 7, 4, 6, 3, 9]


def lanes(head, lane, **weights):
    body = " ".join(lane.replace("#", str(k)) for k in range(8))
    joined = ", ".join(f"e{k}" for k in range(8))
    tail = f"c = Concat <axis = 1> ({joined}) y = MatMul(c, w)"
    return parse(f"g {head} {body} {tail} }}", w=noise(32, 4), **weights)


def source_of(op_type):
    if op_type == "SplitGather":
        tables = {f"t{k}": noise(100, 4, seed=k) for k in range(8)}
        head = "(int64[n, 8] x) => (float[n, 4] y) {"
        lane = "i# = Gather <axis = 1> (x, k#) e# = Gather(t#, i#)"
        ids = np.random.default_rng(0).integers(0, 100, (64, 8))
        return lanes(head, lane, **tables, **{f"k{k}": k for k in range(8)}), ids
    if op_type == "SplitMatMul":
        pieces = ", ".join(f"p{k}" for k in range(8))
        head = f"(float[n, 39] x) => (float[n, 4] y) {{ {pieces} = Split <axis = 1> (x, s)"
        layers = {f"t{k}": noise(width, 4) for k, width in enumerate(WIDTHS)}
        return lanes(head, "m# = MatMul(p#, t#) e# = Relu(m#)", s=WIDTHS, **layers), noise(64, 39)
    text = """g (float[n, 10] x) => (float[n, 4] y) {
      p, q = Split <axis = 1> (x, s) m = MatMul(p, w) r = Relu(q) y = Add(m, r) }"""
    return parse(text, s=[6, 4], w=noise(6, 4)), noise(64, 10)


def dynamic(source, path, feeds):
    quantization.quantize_dynamic(source, path)


def static(source, path, feeds):
    quantization.quant_pre_process(source, path, skip_symbolic_shape=True)
    quantization.quantize_static(path, path, Once(feeds))


def float16(source, path, feeds):
    from onnxruntime.transformers import float16

    blocked = [*float16.DEFAULT_OP_BLOCK_LIST, *FUSED]
    model = onnx.load(source)
    halved = float16.convert_float_to_float16(
        model, keep_io_types=True, op_block_list=blocked, disable_shape_infer=True
    )
    onnx.save(halved, path)


@pytest.mark.parametrize("op_type", ["SplitV", *FUSED])
def test_results_are_declared(op_type):
    model = sv.optimize(source_of(op_type)[0], target="custom")
    (node,) = (node for node in model.graph.node if node.op_type == op_type)
    declared = {v.name: (v.type.tensor_type.elem_type, dims(v)) for v in model.graph.value_info}
    widths = [6, 4] if op_type == "SplitV" else [32]
    assert [declared[name] for name in node.output] == [(1, ["n", width]) for width in widths]


@pytest.mark.parametrize("tool", [dynamic, static, float16])
@pytest.mark.parametrize("op_type", ["SplitV", *FUSED])
def test_the_tools_work_as_the_manual_says(op_type, tool, tmp_path):
    source, x = source_of(op_type)
    onnx.save(sv.optimize(source, target="custom"), tmp_path / "custom.onnx")
    tool(tmp_path / "custom.onnx", tmp_path / "small.onnx", {"x": x})
    (expected,) = stock_session(source).run(None, {"x": x})
    for session in both_sessions(onnx.load(tmp_path / "small.onnx")):
        (actual,) = session.run(None, {"x": x})
        assert 0 < np.abs(actual - expected).max() < 0.05 * np.abs(expected).max()
