"""A region keeps two forms behind an If, where one pays only on small requests."""

import numpy as np
import pytest
from graphs import assert_equivalent, noise, ops, stock_session
from rewrites import each, graph, optimized

import splitv_onnx as sv

LANES, HIDDEN = 30, 64


def additive_model(first="f# = Gemm(p#, a#)", inputs=f"float[n, {LANES}] x", **more):
    """A network for each column, whose hidden layers together leave the cache."""
    lane = f"{first} g# = Relu(f#) h# = Gemm(g#, b#) i# = Relu(h#) r# = Gemm(i#, c#)"
    body = f"""{each(LANES, "p#", ", ")} = Split <axis = 1, num_outputs = {LANES}> (x)
        {each(LANES, lane)} y = Concat <axis = 1> ({each(LANES, "r#", ", ")})"""
    shapes = {"a": (1, HIDDEN), "b": (HIDDEN, HIDDEN), "c": (HIDDEN, 1)}
    weights = {
        f"{name}{k}": noise(*shape, seed=k) / 8
        for name, shape in shapes.items()
        for k in range(LANES)
    }
    return graph(body, inputs=inputs, **weights, **more)


def branches(model):
    (fork,) = (node for node in model.graph.node if node.op_type == "If")
    return {each.name: len(each.g.node) for each in fork.attribute}


@pytest.mark.parametrize("shapes", [{}, {"x": (1, LANES)}])
def test_both_forms_answer_as_the_source_does(shapes):
    batches = [(rows, LANES) for rows in (0, 1, 2, 64, 3000)]
    model, report = optimized(additive_model(), *batches, atol=1e-5, shapes=shapes)
    sizes = branches(model)
    assert sizes["then_branch"] < LANES < sizes["else_branch"]
    assert "for small requests only" in str(report)


@pytest.mark.parametrize("settings", [{"target": "portable"}, {"provider": "cuda"}])
def test_other_runtimes_and_cards_get_one_form(settings):
    assert "If" not in ops(sv.optimize(additive_model(), **settings))


def test_the_form_for_few_rows_refuses_as_the_source_does():
    first = "q# = Add(p#, z) f# = Gemm(q#, a#)"
    source = additive_model(first, f"float[n, {LANES}] x, float[m, 1] z")
    model = sv.optimize(source, shapes={"x": (2, LANES), "z": (2, 1)})
    assert model != source
    good = [{"x": noise(2, LANES), "z": noise(rows, 1)} for rows in (1, 2)]
    assert_equivalent(source, model, *good, atol=1e-5)
    for each_model in (source, model):
        with pytest.raises(Exception, match="ONNXRuntimeError"):
            stock_session(each_model).run(None, {"x": noise(2, LANES), "z": np.ones((3, 1), "f")})


def test_what_pays_at_every_size_gets_no_second_form():
    body = f"""{each(3, "p#", ", ")} = Split <axis = 1, num_outputs = 3> (x)
        {each(3, "s# = Unsqueeze(p#, zero)")} y = Concat <axis = 0> (s0, s1, s2)"""
    source = graph(body, "y", "float[n, 768] x", 3, zero=[0])
    model, _ = optimized(source, (3, 768), shapes={"x": (4096, 768)})
    assert ops(model) == {"Reshape": 2, "Transpose": 1}
