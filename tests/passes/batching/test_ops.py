"""Every entry of the registry, on the random lanes of its generator."""

import numpy as np
import pytest
from graphs import OPSETS, assert_equivalent, both_sessions, noise, ops, stock_session
from lane_ops import GENERATORS, Lanes
from rewrites import STYLES, batched, each, graph

from splitv_onnx.passes.batching.ops import ENTRIES
from splitv_onnx.passes.batching.ops.registry import Op, entry


def test_every_entry_has_a_generator():
    assert set(ENTRIES) == set(GENERATORS)


@pytest.mark.parametrize("seed", range(len(STYLES)))
@pytest.mark.parametrize("key", sorted(ENTRIES), ids="::".join)
def test_lanes_of_each_op_become_one(key, seed):
    domain, op_type = key
    lanes = Lanes(op_type, sum(map(ord, op_type)) + seed, domain)
    source = lanes.model()
    if lanes.opset not in OPSETS:
        pytest.skip("this onnxruntime is older than the op")
    model, report = batched(source, STYLES[seed], lanes.target)
    assert_equivalent(source, model, lanes.feeds(1), lanes.feeds(5), atol=1e-5)
    if report.is_exact:
        feeds = lanes.feeds(3)
        found, wanted = (stock_session(m, False).run(None, feeds)[0] for m in (model, source))
        assert found.tobytes() == wanted.tobytes()
    assert ops(model)[op_type] < lanes.count or (lanes.is_separate and op_type == "Unsqueeze")
    assert lanes.target != "custom" or ops(model)[op_type] == 1


def test_an_op_with_no_cost_cannot_be_entered():
    with pytest.raises(TypeError, match="Costless lacks work"):

        @entry("Costless")
        class Costless(Op):
            pass


def test_an_op_cannot_be_entered_twice():
    with pytest.raises(TypeError, match="Conv has an entry"):
        entry("Conv")(ENTRIES["", "Add"])


@pytest.mark.parametrize("mode", ["half_pixel", "align_corners", "asymmetric"])
@pytest.mark.parametrize("scale", [0.5, 2, 2.5])
def test_a_linear_resize_on_the_kernel_keeps_infinities_between_their_neighbours(mode, scale):
    resize = f'Resize <mode = "linear", coordinate_transformation_mode = "{mode}"> (p#, "", scales)'
    body = f"""{each(6, "p#", ", ")} = Split <axis = 2, num_outputs = 6> (x)
        {each(6, f"r# = {resize}")} y = Concat <axis = 2> ({each(6, "r#", ", ")})"""
    source = graph(body, inputs="float[n, 1, 48] x", rank=3, scales=np.float32([1, 1, scale]))
    model, _ = batched(source, "rows", "custom")
    assert (ops(model)["SplitMatMul"], ops(model)["Resize"]) == (1, 0)
    x = noise(3, 1, 48)
    x[1, 0, [0, 11, 23]] = np.nan
    x[2, 0, [7, 20]] = np.inf, -np.inf
    # Row by row, since onnxruntime's Resize adds 0 times the next row, NaN or not.
    wanted = np.concatenate([stock_session(source).run(None, {"x": row[None]})[0] for row in x])
    for session in both_sessions(model):
        np.testing.assert_allclose(session.run(None, {"x": x})[0], wanted, atol=1e-5)
