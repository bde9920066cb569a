"""Everything that is not a split survives."""

import numpy as np
import onnx
import pytest
from graphs import assert_equivalent, noise, ops, parse
from onnx import helper, numpy_helper

import splitv_onnx as sv


def sparse(name):
    values = numpy_helper.from_array(np.float32([5, 7]), name)
    return helper.make_sparse_tensor(values, numpy_helper.from_array(np.int64([1, 3])), [2, 2])


def decorated():
    model = parse(
        """g (float[batch, 4] x, bool c) => (float[batch, 2] y, float[2, 2] z) {
          [cutter] a, b = Split <axis = 1> (x, s)
          [scale] m = MatMul(a, thin)
          y = Mul(m, w)
          z = If (c) <then_branch = p () => (float[2, 2] r) { r = Add(thin, inner) },
                      else_branch = q () => (float[2, 2] r) { r = Neg(thin) }>
          idle = Neg(b) }""",
        ir_version=10,
        s=[2, 2],
        w=noise(2),
        spare=noise(3),
    )
    graph = model.graph
    graph.sparse_initializer.append(sparse("thin"))
    graph.node[3].attribute[0].g.node.insert(
        0, helper.make_node("Constant", [], ["inner"], value=numpy_helper.from_array(noise(2, 2)))
    )
    graph.node.append(helper.make_node("Constant", [], ["idle2"], sparse_value=sparse("")))
    graph.value_info.append(
        helper.make_tensor_value_info("a", onnx.TensorProto.FLOAT, ["batch", 2])
    )
    model.producer_name, model.model_version, model.domain = "maker", 7, "org.example"
    for part in (
        model,
        graph,
        graph.node[0],
        graph.input[0],
        graph.initializer[1],
        graph.value_info[0],
    ):
        part.doc_string = "about this"
        part.metadata_props.add(key="key", value="värde")
    graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    graph.quantization_annotation.add(tensor_name="y").quant_parameter_tensor_names.add(
        key="SCALE", value="spare"
    )
    return model


@pytest.mark.parametrize("step", [sv.convert, sv.optimize])
def test_metadata_names_and_sparse_tensors(step):
    source = decorated()
    model = step(source, "custom")
    for field in ("producer_name", "model_version", "domain", "doc_string", "metadata_props"):
        assert getattr(model, field) == getattr(source, field)
    graph_fields = ("name", "doc_string", "metadata_props", "input", "output", "sparse_initializer")
    for field in (*graph_fields, "quantization_annotation"):
        assert getattr(model.graph, field) == getattr(source.graph, field), field
    assert model.graph.initializer[:2] == source.graph.initializer[1:]
    assert model.graph.value_info[0] == source.graph.value_info[0]
    assert model.graph.node[-1].attribute == source.graph.node[-1].attribute
    assert [node.name for node in model.graph.node] == [node.name for node in source.graph.node]
    cutter = model.graph.node[0]
    assert (cutter.op_type, cutter.doc_string) == ("SplitV", "about this")
    assert cutter.metadata_props == source.graph.node[0].metadata_props
    assert "match the source's" in sv.verify(source, model)


def test_map_outputs():
    source = parse(
        """g (float[n, 4] x) => (seq(map(int64, float)) y) {
          a, b = Split <axis = 1, num_outputs = 2> (x)
          y = ai.onnx.ml.ZipMap <classlabels_int64s = [3, 9]> (b) }""",
        imports=', "ai.onnx.ml" : 3',
    )
    model = sv.convert(source, "custom")
    assert model.graph.output == source.graph.output
    assert sv.session(model).run(None, {"x": np.float32([[1, 2, 3, 4]])}) == [[{3: 3.0, 9: 4.0}]]
    assert "bit for bit" in sv.verify(source, model)


def test_training_info():
    source = decorated()
    source.training_info.add().update_binding.add(key="w", value="new_w")
    assert sv.convert(source, "custom").training_info == source.training_info
    with pytest.raises(sv.ModelError, match="training info"):
        sv.optimize(source)


def test_new_names_avoid_those_in_subgraphs():
    source = parse(
        """g (float[6] x, bool c) => (float[?] a, float[?] z) {
          [n] a, b = Split <split = [2, 4]> (x)
          z = If (c) <then_branch = p () => (float[?] r) { taken = Neg(b) r = Abs(taken) },
                      else_branch = q () => (float[?] r) { r = Neg(a) }> }""",
        11,
    )
    branch = source.graph.node[1].attribute[0].g
    branch.node[0].output[0] = branch.node[1].input[0] = "n/sizes"
    assert_equivalent(source, sv.convert(source, "custom"), {"x": noise(6), "c": np.array(True)})


def test_nodes_out_of_order_are_sorted():
    source = parse(
        "g (float[6] x) => (float[3] y) { y = Neg(b) a, b = Split <num_outputs = 2> (x) }"
    )
    assert list(ops(sv.convert(source))) == ["Split", "Neg"]
    assert_equivalent(source, sv.convert(source, "custom"), {"x": noise(6)})
