import numpy as np
import pytest
from bag_loops import WIDTH, assert_alike, fixed, jagged, model, padding_loop, rewritten, stacked
from graphs import noise, ops
from rewrites import reasons

MODES = ["sum", "mean", "max"]


@pytest.mark.parametrize("mode", MODES)
def test_fixed_bags_become_one_fused_lookup(mode):
    """Row 1 is the padding, which -4 names too. It may hold anything."""
    table = noise(5, WIDTH)
    table[1] = np.nan
    before = """matrix# = Gather <axis = 1> (all_ids, k#_) shape# = Shape(matrix#)
    numel# = ReduceProd <keepdims = 0> (shape#) offsets# = Range(zero, numel#, three)
    ids# = Reshape(matrix#, flat) """
    tables = {f"table_{k}": table + k for k in range(8)}
    source = model(
        [padding_loop(mode)] * 8, ["int64[batch, 8, 3] all_ids"], before, three=3, **tables
    )
    result = rewritten(source, target="custom", shapes={"all_ids": (64, 8, 3)})[0]
    assert (ops(result)["Loop"], ops(result)["SplitGather"]) == (0, 1)
    ids = np.array([[0, 1, 2], [1, -4, 1], [-4, -1, 3]])[:, None].repeat(8, 1)
    requests = [{"all_ids": each} for each in (ids, ids[:0], ids + 2)]
    assert assert_alike(source, result, requests) == [True, False, False]


@pytest.mark.parametrize("target", ["standard", "custom"])
def test_places_wrap_and_are_refused_as_by_a_gather(target):
    source = jagged([padding_loop(mode) for mode in MODES[:2]])
    result = rewritten(source, target=target)[0]
    assert (ops(result)["Loop"], ops(result)["SplitGather"]) == (0, target == "custom")
    requests = [
        {f"{name}_{k}": np.array(each) for name, each in given.items() for k in range(2)}
        for offsets in ([0, 1, 2], [-2, 1, 0], [9, 9, 2], [0, 5], [-5, 0])
        for given in [{"ids": [0, 1, 2, 3], "offsets": offsets}]
    ]
    assert assert_alike(source, result, requests) == [True, True, True, False, False]


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("Not(is_padding#)", "Identity(is_padding#)"),
        ("Add(id#, height#)", "Add(id#, one)"),
        ("Add(id#, height#)", "Identity(id#)"),
        ("Less(id#, zero)", "Less(id#, one)"),
        ("Equal(named#, one)", "Equal(named#, i#)"),
        ("Equal(named#, one)", "Equal(named#, j#)"),
        ("Gather(ids#, j#)", "Gather(ids#, i#)"),
        ("Gather(ids#, j#)", "Gather(offsets#, j#)"),
        ("Reshape(j#, flat)", "Reshape(i#, flat)"),
        ("Add(j#, one)", "Add(j#, j#)"),
        ("Less(j1#, end#)", "Less(j#, end#)"),
        ("Less(j1#, end#)", "Less(j1#, start#)"),
        ("start#, no_places)", "start#, v0)"),
        ("Equal(found#, zero)", "Equal(found#, one)"),
    ],
)
def test_an_inner_loop_that_picks_otherwise_stays(right, wrong):
    assert right in padding_loop()
    report = rewritten(stacked([padding_loop().replace(right, wrong)]))[1]
    assert "bags" not in report.fired and "padding_idx" in reasons(report, "bags")


def test_a_large_table_is_not_stored_twice():
    text = padding_loop().replace("bag# =", "pooled# =")
    text += "first# = Gather(table#, zero_id) bag# = Add(pooled#, first#)"
    source = fixed([text], table_0=noise(5000, WIDTH))
    source.graph.input.add().CopyFrom(source.graph.input[0])
    source.graph.input[-1].name = "zero_id"
    del source.graph.input[-1].type.tensor_type.shape.dim[1]
    assert "other nodes read that table" in reasons(rewritten(source)[1], "bags")
