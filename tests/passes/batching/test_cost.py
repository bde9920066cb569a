import dataclasses

import onnx_ir as ir
import pytest
from graphs import noise, ops
from lane_ops import Lanes
from rewrites import each, graph, optimized, viewed

import splitv_onnx as sv
from splitv_onnx.passes.batching.cost.model import Costs, total
from splitv_onnx.passes.batching.ops import ENTRIES, work_of
from splitv_onnx.passes.batching.program.shapes import Dims
from splitv_onnx.passes.batching.program.terms import CONSTANT, Program, Term
from splitv_onnx.passes.batching.search.graph_cost import cost_of


def costs():
    return Costs(Dims([], lambda _: None), work_of)


def variable(*shape):
    return Term("Relu", (), shape, ir.DataType.FLOAT, {})


def test_a_convolution_costs_by_its_window():
    body = "a = Add(x, x) b = Conv(a, w1) y = Conv <pads = [1, 1, 1, 1]> (b, w3)"
    weights = {"w1": noise(32, 32, 1, 1), "w3": noise(32, 32, 3, 3)}
    view = viewed(graph(body, inputs="float[1, 32, 20, 20] x", rank=4, **weights))
    add, narrow, wide = (cost_of([node], view)[0] for node in view.nodes)
    assert add < narrow < wide / 4


def test_a_term_of_an_op_with_no_cost_is_an_error():
    with pytest.raises(LookupError, match="LSTM has no cost"):
        costs().bill(Program(18).op("LSTM", [variable(4, 4)], (4, 4)))


def test_an_unknown_node_of_the_graph_counts_for_nothing():
    view = viewed(graph("y = Hardmax(x)"))
    assert not cost_of(view.nodes, view).any()


@pytest.mark.parametrize("op_type", sorted(op for domain, op in ENTRIES if not domain))
def test_every_entry_prices_its_own_nodes(op_type):
    view = viewed(Lanes(op_type, 1).model())
    node = next(node for node in view.nodes if node.op_type == op_type)
    assert cost_of([node], view).all() == (op_type != "Identity")


def test_a_cost_does_not_depend_on_what_was_asked_before():
    left, right = variable(64, 8), variable(8, 8)
    plain = Term("MatMul", (left, right), (64, 8), left.dtype, {})
    stored = dataclasses.replace(plain, inputs=(left, dataclasses.replace(right, op=CONSTANT)))
    sliced = dataclasses.replace(plain, attributes={"sliced": 1})
    shared, terms = costs(), (plain, stored, sliced)
    alone = [total(costs().bill(term))[0] for term in terms]
    assert [total(shared.bill(term))[0] for term in terms] == alone
    assert len(set(alone)) == len(terms)


def test_a_dynamic_batch_is_priced_at_three_sizes():
    view = viewed(graph("y = Tanh(x)", inputs="float[n, 64] x"))
    small, middling, large = cost_of(view.nodes, view)
    assert small < middling < large


@pytest.mark.parametrize(("channels", "count"), [(16, 1), (20, 4)])
def test_convolutions_are_grouped_only_in_whole_blocks_of_channels(channels, count):
    """Other groups lose onnxruntime's blocked kernel, and took a quarter longer than their lanes."""
    body = f"""{each(4, "p#", ", ")} = Split <axis = 1, num_outputs = 4> (x)
        {each(4, "r# = Conv(p#, w#)")} y = Concat <axis = 1> ({each(4, "r#", ", ")})"""
    weights = {f"w{k}": noise(channels, channels, 3, 3, seed=k) for k in range(4)}
    source = graph(body, inputs=f"float[n, {4 * channels}, 14, 14] x", rank=4, **weights)
    assert ops(sv.optimize(source))["Conv"] == count


def cost_of_all(body, **weights):
    view = viewed(graph(body, inputs="float[n, 8] x", **weights))
    return cost_of(view.nodes, view)[-1]


def test_slices_that_tile_a_tensor_cost_what_their_split_does():
    join = f"y = Concat <axis = 1> ({each(8, 'p#', ', ')})"
    bounds = {f"{name}{k}": [k + step] for k in range(8) for step, name in enumerate("kn")}
    split = cost_of_all(f"{each(8, 'p#', ', ')} = Split <axis = 1, num_outputs = 8> (x) {join}")
    slices = f"{each(8, 'p# = Slice(x, k#, n#, k1)')} {join}"
    assert cost_of_all(slices, **bounds) == pytest.approx(split, rel=0.05)
    assert cost_of_all(slices, **bounds | {"k0": [1], "n0": [2]}) > 1.5 * split


def test_a_reshape_that_gives_an_output_is_a_copy():
    assert cost_of_all("a = Neg(x) y = Flatten(a)") > cost_of_all("a = Flatten(x) y = Neg(a)")


def test_arithmetic_and_not_a_reshape_gives_an_output():
    body = f"""{each(12, "p#", ", ")} = Split <axis = 1, num_outputs = 12> (x)
        {each(12, "s# = Softmax(p#) r# = Mul(s#, w#)")}
        y = Concat <axis = 1> ({each(12, "r#", ", ")})"""
    weights = {f"w{k}": noise(4, seed=k) for k in range(12)}
    model, _ = optimized(
        graph(body, inputs="float[n, 48] x", **weights), (0, 48), (3, 48), atol=1e-6
    )
    assert [node.op_type for node in model.graph.node] == ["Reshape", "Softmax", "Reshape", "Mul"]


def test_rows_cost_more_once_their_table_outgrows_the_cache():
    def gather(rows):
        table = dataclasses.replace(variable(rows, 16), op=CONSTANT)
        inputs = table, variable(2**22)
        return total(costs().bill(Term("Gather", inputs, (2**22, 16), table.dtype, {"axis": 0})))[0]

    assert gather(2**14) < 1.05 * gather(2**8) < gather(2**19) / 2
