"""Packs are moved on paper, written as nodes, and compared with numpy."""

import itertools

import numpy as np
import onnx_ir as ir
import pytest
from graphs import noise, ops, stock_session
from rewrites import each, graph, optimized, viewed

from splitv_onnx import files
from splitv_onnx.graph.editing import Editor
from splitv_onnx.passes import RepairPass
from splitv_onnx.passes.batching.lanes.layout import LANE, Pack, Stretch, arranged, assembled
from splitv_onnx.passes.batching.program import nodes
from splitv_onnx.passes.batching.program.schedule import reshape_steps, schedule
from splitv_onnx.passes.batching.program.terms import Program, Unwritable


def start(dims):
    view = viewed(graph("y = Identity(x)", inputs=f"float[{dims}] x", rank=dims.count(",") + 1))
    return view, Program(18), view.given(view.graph.inputs[0])


def computed(view, term, x):
    model, (node,) = view.context.model, view.nodes
    with Editor(model) as editor:
        b = editor.builder(node)
        nodes.write(b, {node.outputs[0]: term})
        editor.replace([node], b)
    model.graph.outputs[0].shape = ir.Shape([None] * len(term.shape))
    return stock_session(files.to_proto(RepairPass()(model).model)).run(None, {"x": x})[0]


@pytest.mark.parametrize("order", list(itertools.permutations((LANE, 0, 1))), ids=str)
@pytest.mark.parametrize("rows", [0, 2])
def test_a_pack_takes_any_order(order, rows):
    (view, program, x), data = start("n, 3, 4"), noise(rows, 3, 4)
    pack = arranged(program, Pack(x, (0, LANE, 1)), order)
    expected = data.transpose([(0, LANE, 1).index(axis) for axis in order])
    assert pack.count == 3
    np.testing.assert_array_equal(computed(view, pack.term, data), expected, strict=True)


def test_moves_that_undo_each_other_leave_nothing():
    _, program, x = start("n, 3, 4")
    pack = Pack(x, (0, LANE, 1))
    assert arranged(program, arranged(program, pack, (1, LANE, 0)), pack.order).term is x
    assert program.reshape(program.reshape(x, (x.shape[0], 12)), x.shape) is x


@pytest.mark.parametrize(
    ("starts", "op"), [(range(0, 24, 2), "given"), (range(22, -1, -2), "Gather")]
)
def test_stretches_are_put_together_the_cheapest_way(starts, op):
    (view, program, x), data = start("2, 24"), noise(2, 24)
    term = assembled(program, view.costs, [Stretch(x, at, at + 2) for at in starts], 1)
    last = [step.op for step in schedule([term]) if getattr(step, "op", "Reshape") != "Reshape"][-1]
    assert last == op
    expected = np.hstack([data[:, at : at + 2] for at in starts])
    np.testing.assert_array_equal(computed(view, term, data), expected)


def test_two_dynamic_lengths_are_never_guessed_apart():
    _, _, x = start("n, m, 4")
    n, m, _ = x.shape
    assert reshape_steps(x.shape, (n, m, 2, 2)) == [("Reshape", [0, 0, 2, 2])]
    with pytest.raises(Unwritable):
        reshape_steps(x.shape, (2, n, m, 2))


def test_single_columns_are_picked_as_rows_unless_the_batch_is_tiny():
    lane = "p# = Gather <axis = 1> (x, k#) r# = Softsign(p#)"
    body = f"{each(30, lane)} y = Concat <axis = 1> ({each(30, 'r#', ', ')})"
    source = graph(body, inputs="float[n, 61] x", **{f"k{k}": [k * 7 % 61] for k in range(30)})
    for rows, transposes in ((1, 0), (1024, 2)):
        model, _ = optimized(source, (0, 61), (5, 61), atol=1e-6, shapes={"x": (rows, 61)})
        assert (ops(model)["Gather"], ops(model)["Transpose"]) == (1, transposes)
