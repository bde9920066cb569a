"""The shapes and values on which models are compared, and what is said when they show nothing."""

import numpy as np
import onnx
import pytest
from graphs import noise, parse

import splitv_onnx as sv

NUMBERS = {"zero": [0], "one": [1], "two": [2], "cut": [40], "end": [2**63 - 1]}
POOL = "t = MaxPool <kernel_shape = [2], strides = [2]> (x)"


def model(body, inputs="float[n, 4] x", outputs="float y", **weights):
    parsed = parse(f"g ({inputs}) => ({outputs}) {{ {body} }}", **NUMBERS, **weights)
    for value in parsed.graph.output:
        value.type.tensor_type.ClearField("shape")
    return parsed


@pytest.mark.parametrize("given", [{}, {"shapes": {"x": (6, 1, 7)}}])
def test_a_fault_at_a_length_of_one_is_caught(given):
    named, every = (model(f"y = Squeeze({a})", "float[n, 1, t] x") for a in ("x, one", "x"))
    with pytest.raises(sv.VerificationError, match=r"differs at x=\[1, 1, 1\]"):
        sv.verify(named, every, **given)


def test_a_batch_of_one_is_tried_where_other_dimensions_cannot_be_one():
    named, every = (model(f"{POOL} y = Squeeze({a})", "float[n, 1, 8] x") for a in ("t, one", "t"))
    with pytest.raises(sv.VerificationError, match=r"differs at x=\[1, 1, 8\]"):
        sv.verify(named, every)


def test_the_second_shape_stays_near_the_given_one():
    source = model("y = Neg(x)", "float[n, t] x")
    assert "x=[4, 1000] and x=[6, 1003]" in sv.verify(source, source, shapes={"x": (4, 1000)})


def test_two_dimensions_are_told_apart():
    straight = model("y = Shape(x)", "float[n, t] x", "int64 y")
    turned = model("t = Transpose(x) y = Shape(t)", "float[n, t] x", "int64 y")
    with pytest.raises(sv.VerificationError, match="differ"):
        sv.verify(straight, turned)


@pytest.mark.parametrize("given", [{}, {"shapes": {"x": (1, 1, 10)}}])
def test_shapes_grow_until_a_hidden_piece_holds_something(given):
    def halves(op):
        pieces = "a = Slice(t, zero, cut, two) b = Slice(t, cut, end, two)"
        return model(
            f"{POOL} {pieces} c = {op}(b) y = Concat <axis = 2> (a, c)", "float[n, 1, t] x"
        )

    with pytest.raises(sv.VerificationError, match="elements differ"):
        sv.verify(halves("Neg"), halves("Abs"), **given)


def test_shapes_grow_until_the_source_takes_them():
    source = model("y = Conv(x, w)", "float[n, 1, t] x", w=noise(1, 1, 3000))
    assert "x=[1, 1, 4096]" in sv.verify(source, source)


def test_a_result_may_not_refuse_what_cuts_a_piece_short():
    inputs, outputs = "float[1, 1, t] x", "float a, float b"
    slices = model(
        f"{POOL} a = Slice(t, zero, cut, two) b = Slice(t, cut, end, two)", inputs, outputs
    )
    sizes = "n = Shape <start = 2> (t) r = Sub(n, cut) s = Concat <axis = 0> (cut, r)"
    split = model(f"{POOL} {sizes} a, b = Split <axis = 2> (t, s)", inputs, outputs)
    with pytest.raises(sv.VerificationError, match="the result does not"):
        sv.verify(slices, split)


def test_sizes_that_a_result_baked_in_do_not_choose_the_shapes():
    parts, baked = (
        model(f"y, b = Split {how}", "float[n] x", s=[2, 2])
        for how in ("<num_outputs = 2> (x)", "(x, s)")
    )
    with pytest.raises(sv.VerificationError, match="the result does not"):
        sv.verify(parts, baked)


def test_a_length_that_the_splits_pin_is_named():
    pinned = model("y, b = Split(x, s)", "float[batch] x", s=[2, 2])
    assert "allow only batch = 4" in sv.verify(pinned, pinned)


def kept_above(threshold, op):
    body = f"s = ReduceMax <keepdims = 0> (x, one) p = Greater(s, k) n = {op}(x)"
    return model(f"{body} y = Compress <axis = 0> (n, p)", k=np.float32(threshold))


def logarithm(shift, op):
    return model(f"n = Sub(x, k) m = Log(n) y = {op}(m)", k=np.float32(shift))


def clipped(shift, op):
    return model(f"n = Sub(x, k) m = Relu(n) y = {op}(m)", k=np.float32(shift))


@pytest.mark.parametrize("build", [kept_above, logarithm, clipped])
@pytest.mark.parametrize("level", [2, 200])
def test_other_values_are_tried_where_outputs_show_nothing(build, level):
    with pytest.raises(sv.VerificationError, match="elements differ"):
        sv.verify(build(level, "Identity"), build(level, "Tanh"))


def test_a_part_that_is_always_nan_gets_other_values_too():
    def joined(op):
        body = f"n = Sub(x, k) m = Log(n) t = {op}(m) y = Concat <axis = 1> (x, t)"
        return model(body, k=np.float32(2))

    with pytest.raises(sv.VerificationError, match="elements differ"):
        sv.verify(joined("Identity"), joined("Tanh"))


@pytest.mark.parametrize(("build", "look"), [(kept_above, "empty"), (logarithm, "all NaN")])
def test_outputs_that_never_show_anything_are_not_called_verified(cli, build, look):
    onnx.save(build(1e6, "Identity"), "m.onnx")
    status, out, _ = cli("convert", "m.onnx", "-o", "out.onnx")
    verdict = next(line for line in out.splitlines() if "verified" in line)
    assert (status, verdict[:12], look in verdict, "--input" in verdict) == (
        0,
        "not verified",
        1,
        1,
    )
    np.save("x.npy", 1e6 + 1e3 * np.abs(noise(2, 4)))
    assert "\nverified" in cli("convert", "m.onnx", "-o", "out.onnx", "--input", "x.npy")[1]


def test_one_blind_output_among_others_is_named():
    source = model(
        "n = Sub(x, k) y = Log(n) z = Neg(x)", outputs="float y, float z", k=np.float32(1e6)
    )
    verdict = sv.verify(source, source)
    assert (verdict[:8], "Output 'y' came out all NaN" in verdict) == ("verified", True)


def test_a_piece_of_size_zero_is_no_blind_spot():
    source = model("y, z = Split <axis = 1> (x, s)", outputs="float y, float z", s=[0, 4])
    assert "came out empty" not in sv.verify(source, source)


@pytest.mark.parametrize("batch", ["n", "2"])
def test_every_row_of_a_table_is_read(batch):
    def lookup(table):
        return model("y = Gather(T, x)", f"int64[{batch}] x", T=table)

    for row in (0, 123, 499):
        changed = noise(500, 2)
        changed[row, 1] += 1
        with pytest.raises(sv.VerificationError, match="elements differ"):
            sv.verify(lookup(noise(500, 2)), lookup(changed))


def test_a_joined_table_that_lets_negative_ids_stray_is_caught():
    table = noise(9, 2)
    source = model("y = Gather(T, x)", "int64[n] x", T=table[4:])
    joined = model("i = Add(x, start) y = Gather(T, i)", "int64[n] x", T=table, start=4)
    with pytest.raises(sv.VerificationError, match="elements differ"):
        sv.verify(source, joined)


def test_watching_pieces_reads_external_weights_where_they_lie(cli):
    body = "m = MatMul(x, w) y = Slice(m, cut, end, zero)"
    onnx.save(model(body, w=noise(4, 300)), "m.onnx", save_as_external_data=True)
    assert "x=[48, 4]" in sv.verify("m.onnx", "m.onnx")
