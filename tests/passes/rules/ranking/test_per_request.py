import numpy as np
import pytest
from graphs import noise, parse, stock_session
from promise import answer

import splitv_onnx as sv
from splitv_onnx import files


def scorer(inputs="float[n, 3] u0, float[n, 3] u1, float[n, 3] item", opset=18):
    outputs = "float[?, 3] y, float[?, 3] of_user"
    return parse(
        f"g ({inputs}) => ({outputs}) {{ of_user = Add(u0, u1) y = Mul(of_user, item) }}", opset
    )


@pytest.mark.parametrize("opset", [9, 18])
@pytest.mark.parametrize("rows", [0, 1, 5])
def test_the_named_inputs_take_one_row_and_outputs_keep_theirs(rows, opset):
    u0, u1, item = noise(1, 3), noise(1, 3, seed=1), noise(rows, 3, seed=2)
    session = stock_session(sv.optimize(scorer(opset=opset), per_request=["u*"]))
    y, of_user = session.run(None, {"u0": u0, "u1": u1, "item": item})
    np.testing.assert_array_equal(y, (u0 + u1) * item, strict=True)
    np.testing.assert_array_equal(of_user, (u0 + u1).repeat(rows, 0), strict=True)


def test_more_rows_are_refused():
    session = stock_session(sv.optimize(scorer(), per_request="u0"))
    feeds = dict.fromkeys(("u0", "u1", "item"), noise(2, 3))
    assert "u0" in answer(session, feeds)


def test_the_report_lists_the_inputs_and_a_second_run_changes_nothing():
    step = sv.passes.OptimizePass(per_request=["u1", "u?"], shapes={"u0": (64, 3)})
    model = files.to_proto(step(files.load(scorer())).model)
    assert "one row for the whole request: u0 [1, 3], u1 [1, 3]" in str(step.report)
    assert sv.optimize(model, per_request=["u*"]) == model


def test_the_rows_are_those_of_the_input_with_the_same_dimension_name():
    source = parse(
        "g (float[n] u, float[m] other, float[n] item) => (float[?] y) { y = Neg(u) }", 18
    )
    session = stock_session(sv.optimize(source, per_request=["u"]))
    assert session.run(None, {"u": noise(1), "other": noise(2), "item": noise(3)})[0].shape == (3,)


def test_a_fixed_batch_is_repeated_too():
    source = scorer("float[4, 3] u0, float[4, 3] u1, float[4, 3] item")
    feeds = {"u0": noise(1, 3), "u1": noise(1, 3), "item": noise(4, 3)}
    outputs = stock_session(sv.optimize(source, per_request=["u*"])).run(None, feeds)
    assert [output.shape for output in outputs] == [(4, 3), (4, 3)]


@pytest.mark.parametrize(
    ("inputs", "names", "words"),
    [
        ((), ["u0", "user"], "'user' matches no input; the inputs are u0, u1, item"),
        ((), ["*"], "every input .* the inputs are u0, u1, item"),
        (("float u0, float[n, 3] u1, float[n, 3] item",), ["u0"], "'u0' declares no rows"),
        (("float[3] u0, float[n, 3] u1, float[n, 3] item",), ["u0"], "'u0' has 3 rows, as no"),
        (("float[n, 3] u0, float[n, 3] u1, float[3] item",), ["u*"], "no other input has"),
    ],
)
def test_wrong_calls(inputs, names, words):
    with pytest.raises(sv.UsageError, match=words):
        sv.optimize(scorer(*inputs), per_request=names)
