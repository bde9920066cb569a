import dataclasses

import numpy as np
from graphs import assert_equivalent, noise, ops
from rewrites import batched, each, graph, viewed

import splitv_onnx as sv
from splitv_onnx.passes.batching import sinks
from splitv_onnx.passes.batching.lanes.steps import Sink, Written
from splitv_onnx.passes.batching.search.regions import find_regions
from splitv_onnx.passes.rules import batch

PIECES = f"{each(4, 'p#', ', ')} = Split <axis = 1, num_outputs = 4> (x) "
JOINED = f" y = Concat <axis = 1> ({each(4, 'r#', ', ')})"


def regions_in(body, outputs="y"):
    return find_regions(viewed(graph(PIECES + body, outputs, "float[n, 8] x")))


def outline(region):
    return [(group.node.op_type, len(group.steps)) for group in region.groups]


def test_like_steps_form_groups_each_after_those_that_it_reads():
    (region,) = regions_in(each(4, "a# = Tanh(p#) r# = Softmax(a#)") + JOINED)
    assert outline(region) == [("Tanh", 4), ("Softmax", 4)]
    assert region.groups[0].readers == [region.groups[1]]
    assert region.groups[1].readers == region.sinks


def test_steps_with_other_parameters_form_other_groups():
    body = " ".join(f"r{k} = LeakyRelu <alpha = 0.{1 + k % 2}> (p{k})" for k in range(4))
    assert outline(regions_in(body + JOINED)[0]) == [("LeakyRelu", 2)] * 2


def test_steps_that_wait_for_each_other_are_no_group():
    (region,) = regions_in("r0 = Tanh(p0) r1 = Tanh(r0) r2 = Tanh(r1) r3 = Tanh(r2)" + JOINED)
    assert not region.groups


def test_a_lane_stops_at_an_op_that_has_no_entry():
    (region,) = regions_in(each(4, "a# = Hardmax(p#) r# = Neg(a#)") + JOINED)
    assert outline(region) == [("Neg", 4)]
    assert list(region.stops.values()) == ["which cannot be batched"] * 4


def test_sinks_that_share_a_group_are_one_region():
    body = each(4, "r# = Tanh(p#) s# = Abs(p#)") + JOINED + " z = Sum(r0, r1, r2, r3)"
    regions = regions_in(body + " w = Sum(s0, s1, s2, s3)", "y z w")
    assert sorted(len(region.sinks) for region in regions) == [1, 2]


def test_a_graph_is_searched_once_a_turn_however_many_sinks_it_has(monkeypatch):
    searched = []
    monkeypatch.setattr(batch, "find_regions", lambda *given, **_: searched.append(given) or [])
    body = each(30, "a# = Hardmax(x#) y# = Concat <axis = 1> (x#, a#)")
    batched(graph(body, each(30, "y#"), each(30, "float[n, 2] x#", ", ")))
    assert len(searched) == 1


def test_a_new_kind_of_sink_needs_no_nodes_of_its_own(monkeypatch):
    @dataclasses.dataclass(frozen=True, eq=False)
    class Results(Sink):
        @property
        def anchor(self):
            return self.inputs[-1].producer()

        @classmethod
        def may_end_at(cls, node):
            return node.outputs[0] is node.graph.outputs[-1]

        @classmethod
        def read(cls, node, view):
            return cls((), tuple(view.graph.outputs))

        def write(self, p, rewritten):
            return Written({})

    monkeypatch.setattr(sinks, "KINDS", (Results,))
    source = graph(
        PIECES + each(4, "a# = Softmax(p#) r# = Softmax(a#)"), each(4, "r#"), "float[n, 8] x"
    )
    model, _ = batched(source)
    assert ops(model)["Softmax"] == 2
    assert_equivalent(source, model, {"x": noise(3, 8)}, atol=1e-6)


def test_tables_that_take_the_same_ids_are_one_region():
    """As in Wide&Deep. Alone, the narrow tables would not pay for the work on their ids."""
    body = f"""{each(26, "p#", ", ")} = Split <axis = 1, num_outputs = 26> (x)
        {each(26, "w# = Gather(narrow#, p#) d# = Gather(wide#, p#)")}
        y = Concat <axis = 1> ({each(26, "w#", ", ")}) z = Concat <axis = 1> ({each(26, "d#", ", ")})"""
    tables = {f"narrow{k}": noise(100 + k, 1, seed=k) for k in range(26)}
    tables |= {f"wide{k}": noise(100 + k, 8, seed=k) for k in range(26)}
    source = graph(body, "y z", "int64[n, 26] x", 3, **tables)
    model = sv.optimize(source)
    assert [ops(model)[op] for op in ("Gather", "GatherElements", "Where", "Split")] == [1, 1, 1, 0]
    assert_equivalent(source, model, {"x": np.arange(-52, 52).reshape(4, 26)})
