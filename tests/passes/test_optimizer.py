import pytest
from graphs import noise, ops
from rewrites import CAT, cut, each, graph
from shared_data import ROOT

import splitv_onnx as sv


def test_an_unknown_rule_is_refused():
    with pytest.raises(sv.UsageError, match="the rules are"):
        sv.optimize(graph("y = Neg(x)"), skip=["hoisting"])


def test_the_model_moves_to_the_opset_first():
    assert sv.optimize(graph("y = Neg(x)"), opset=13).opset_import[0].version == 13


def test_skipping_the_kernel_leaves_the_splits_and_keeps_the_fused_ops():
    weights = {f"t{k}": noise(5, 2 + k, seed=k) for k in range(8)}
    body = f"{each(8, 'i#', ', ')} = Split <axis = 1, num_outputs = 8> (ids) " + cut("a, b")
    body += each(8, "r# = Gather(t#, i#) e# = Flatten(r#)") + f" y = {CAT} ({each(8, 'e#', ', ')})"
    inputs = "float[n, 6] x, int64[n, 8] ids"
    source = graph(body, "y a b", inputs, s=[2, 4], **weights)
    assert {"SplitGather", "SplitV"} <= set(ops(sv.optimize(source, "custom")))
    assert {"SplitGather", "Split"} <= set(ops(sv.optimize(source, "custom", skip=["kernel"])))


@pytest.mark.filterwarnings("ignore:the model's shapes were checked")
def test_a_mindspore_file_is_converted_first():
    path = ROOT / "tests/converters/mindspore_2_0/ranking.mindir"
    source = sv.converters.mindspore.from_mindir(path, verify=False)
    model = sv.optimize(path, opset=13)
    assert model.opset_import[0].version == 13
    sv.verify(source, model)


def test_a_library_that_is_not_there_is_refused(tmp_path):
    with pytest.raises(sv.UsageError, match="no file"):
        sv.optimize(graph("y = Neg(x)"), measure=True, libraries=[tmp_path / "none.so"])
