"""Every entry of the registry, on the random lanes of its generator."""

import pytest
from graphs import OPSETS, assert_equivalent, ops, stock_session
from lane_ops import GENERATORS, Lanes
from rewrites import STYLES, batched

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
