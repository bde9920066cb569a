"""On the oldest onnxruntime, a pair that is left together ends the test's process."""

import pytest
from graphs import assert_equivalent, noise, ops
from rewrites import batched, each, graph

import splitv_onnx as sv


def op_types(model):
    return " ".join(node.op_type for node in model.graph.node)


def test_batched_layers_do_not_multiply_straight_from_a_transpose():
    body = f"""{each(6, "p#", ", ")} = Split <axis = 1, num_outputs = 6> (x)
        {each(6, "m# = MatMul(p#, w#) r# = Softmax(m#)")} y = Concat <axis = 1> ({each(6, "r#", ", ")})"""
    source = graph(
        body, inputs="float[n, 12] x", **{f"w{k}": noise(2, 3, seed=k) for k in range(6)}
    )
    model, _ = batched(source, "lanes")
    assert "Transpose Reshape MatMul" in op_types(model)
    assert_equivalent(source, model, {"x": noise(0, 12)}, {"x": noise(2, 12)}, atol=1e-5)
    assert sv.optimize(model, skip=["batch", "group-matmuls"]) == model


@pytest.mark.parametrize(("rows", "reshapes"), [("n", 1), ("5", 0)])
def test_a_reshape_that_parts_them_stays_only_on_a_dynamic_batch(rows, reshapes):
    body = "t = Transpose <perm = [0, 2, 1]> (x) r = Reshape(t, same) y = MatMul(r, w)"
    source = graph(body, inputs=f"float[{rows}, 2, 3] x", rank=3, same=[0, 3, 2], w=noise(2, 4))
    assert ops(sv.optimize(source))["Reshape"] == reshapes


def test_a_pair_of_the_source_keeps_its_fusion():
    body = "i = Identity(x) t = Transpose <perm = [1, 0, 2]> (i) y = MatMul(t, w)"
    source = graph(body, inputs="float[n, 2, 3] x", rank=3, w=noise(2, 3, 4))
    assert op_types(sv.optimize(source)) == "Transpose MatMul"
