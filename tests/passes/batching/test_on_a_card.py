"""What `batch` writes for onnxruntime's CUDA provider. None of this needs a card."""

import numpy as np
import onnx
import pytest
from graphs import assert_equivalent, noise, ops
from on_a_card import answers_on_a_card
from rewrites import each, graph, optimized

import splitv_onnx as sv
from splitv_onnx.graph import joined


def lookups(rows):
    body = f"""{each(len(rows), "p#", ", ")} = Split <axis = 1> (x, sizes)
        {each(len(rows), "r# = Gather(t#, p#)")} y = Concat <axis = 1> ({each(len(rows), "r#", ", ")})"""
    tables = {f"t{k}": noise(length, 4, seed=k) for k, length in enumerate(rows)}
    return graph(body, inputs=f"int64[n, {len(rows)}] x", rank=3, sizes=[1] * len(rows), **tables)


@pytest.mark.parametrize("provider", ["cpu", "cuda"])
@pytest.mark.parametrize("rows", [[5] * 24, [3, 9, 4] * 8])
def test_an_id_outside_its_table_gives_the_zeros_that_it_gave(rows, provider):
    source = lookups(rows)
    model = sv.optimize(source, shapes={"x": (1, len(rows))}, provider=provider)
    assert ops(model)["Gather"] <= 2
    feeds = {"x": np.repeat(np.arange(-300, 300)[:, None], len(rows), 1)}
    found, wanted = (answers_on_a_card(m, feeds) for m in (model, source))
    np.testing.assert_array_equal(found, wanted)


@pytest.mark.parametrize("target", ["standard", "custom"])
def test_tables_too_large_together_become_several(monkeypatch, target):
    monkeypatch.setattr(joined, "_MOST_ELEMENTS", 20 * 3000 * 4)
    source = lookups([3000] * 40)
    model = sv.optimize(source, target, shapes={"x": (1, 40)})
    sizes = [
        np.prod(t.dims) for t in model.graph.initializer if t.data_type == onnx.TensorProto.FLOAT
    ]
    assert sizes == [20 * 3000 * 4] * 2
    assert_equivalent(source, model, {"x": np.arange(-3000, 3000).reshape(-1, 40)})


def test_a_card_batches_what_a_core_would_not():
    body = f"""{each(8, "p#", ", ")} = Split <axis = 1, num_outputs = 8> (x)
        {each(8, "r# = MatMul(p#, w#)")} y = Concat <axis = 1> ({each(8, "r#", ", ")})"""
    weights = {f"w{k}": noise(64, 64, seed=k) / 8 for k in range(8)}
    source, shapes = graph(body, "y", "float[n, 512] x", **weights), {"x": (1024, 512)}
    reports = [
        optimized(source, (2, 512), atol=1e-5, shapes=shapes, provider=p)[1]
        for p in ("cpu", "cuda")
    ]
    assert [report.fired["batch"] for report in reports] == [0, 1]
    assert ["estimated rates" in str(report) for report in reports] == [False, True]


def test_an_unknown_provider_is_refused():
    with pytest.raises(sv.UsageError, match="choose from cpu, cuda"):
        sv.optimize(graph("y = Neg(x)"), provider="tpu")
