import pytest
from graphs import noise, ops
from promise import assert_keeps_promise
from rewrites import assert_fires, cut, graph, optimized

import splitv_onnx as sv


def test_it_fires():
    source = graph(cut("y, a, b, z"), "y z", s=[2, 1, 1, 2])
    assert_fires("unused-pieces", source, {"Split": 1}, [(2, 2, 2)])


@pytest.mark.parametrize(("length", "op_type"), [(9, "Split"), (10**5, "Slice")])
def test_one_used_piece_past_the_rest_is_a_slice_where_that_pays_for_a_guard(length, op_type):
    source = sv.SplitV([1, -1, 2, 1], 0, 4).to_model(["n"], target="standard")
    del source.graph.output[3], source.graph.output[:2]
    name = source.graph.input[0].name
    model, _ = optimized(source, (4,), (9,), shapes={name: (length,)})
    assert ops(model)[op_type] == 1 and ops(model)["Split"] == (op_type == "Split")
    assert assert_keeps_promise(source, model, [{name: noise(3)}]) == 1


@pytest.mark.parametrize(("width", "op_type"), [(1, "Split"), (64, "Slice")])
def test_a_narrow_piece_of_many_rows_is_not_sliced(width, op_type):
    source = graph(cut("y, z"), inputs=f"float[n, {2 * width}] x", s=[width, width])
    assert ops(optimized(source, (2, 2 * width))[0]) == {op_type: 1}
