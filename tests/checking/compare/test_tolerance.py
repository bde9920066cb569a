"""Rounding raises no alarm, and the room that is made for it hides no fault."""

import numpy as np
import onnx
import pytest
from graphs import noise, parse

import splitv_onnx as sv
from splitv_onnx.checking.compare.outputs import difference


def half_inside(ending, output, order="a, b, r"):
    """onnxruntime rounds to float16 around a Split, and not between other nodes."""
    return parse(
        f"""g (float[n, 8] x) => ({output}[n, ?] y) {{
          h = Cast <to = 10> (x) t = MatMul(h, V) a, b = Split <axis = 1, num_outputs = 2> (t)
          r = Sigmoid(b) c = Concat <axis = 1> ({order}) u = MatMul(c, W) {ending} }}""",
        V=noise(8, 8).astype("e"),
        W=noise(12, 24).astype("e"),
        k=[5],
        zero=np.float16(0),
    )


ENDINGS = {
    "float16": ("y = Identity(u)", "float16"),
    "float32": ("y = Cast <to = 1> (u)", "float"),
    "steep": ("s = Mul(u, u) m = Softmax(s) y = Cast <to = 1> (m)", "float"),
    "class": ("y = ArgMax <axis = 1> (u)", "int64"),
    "ranks": ("v, y = TopK(u, k)", "int64"),
    "flags": ("y = Greater(u, zero)", "bool"),
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_float16_inside_is_judged_as_float16_whatever_comes_out(cli, ending):
    source = half_inside(*ENDINGS[ending])
    onnx.save(source, "m.onnx")
    call = ["optimize", "m.onnx", "-o", "out.onnx", "--shape", "3000,8"]
    assert cli(*call, "--tolerance", "0")[0] == 1
    status, out, _ = cli(*call)
    assert (status, "\nverified" in out) == (0, True)
    assert sv.verify(source, "out.onnx").startswith("verified")
    with pytest.raises(sv.VerificationError, match="elements differ"):
        sv.verify(source, sv.optimize(half_inside(*ENDINGS[ending], order="b, a, r")))


def test_a_split_weight_that_becomes_a_constant(cli):
    source = parse(
        """g (float[n, 512] x) => (float[n, 512] q, float[n, 512] k) {
          a, b = Split <axis = 1, num_outputs = 2> (W) q = MatMul(x, a) k = MatMul(x, b) }""",
        W=noise(512, 1024),
    )
    onnx.save(source, "m.onnx")
    assert cli("optimize", "m.onnx", "-o", "out.onnx")[0] == 0
    assert sv.verify(source, "out.onnx").startswith("verified")


def test_an_output_that_is_only_moved_is_held_to_its_bits_beside_rounded_ones():
    def tables(scale):
        return parse(
            """g (int64[n] i, float16[n, 4] x) => (float16[n, 4] rows, float16[n, 4] y) {
              rows = Gather(T, i) y = Tanh(x) }""",
            T=(scale * noise(9, 4)).astype("e"),
        )

    with pytest.raises(sv.VerificationError, match="output 'rows'"):
        sv.verify(tables(1), tables(1.002))


def test_a_result_earns_no_tolerance_by_losing_precision():
    header = "g (float[n, 4] x) => (float[n, 4] y)"
    narrowed = parse(
        f"""{header} {{ h = Cast <to = 10> (x) a, b = Split <axis = 1, num_outputs = 2> (h)
          c = Concat <axis = 1> (a, b) t = Tanh(c) y = Cast <to = 1> (t) }}"""
    )
    with pytest.raises(sv.VerificationError, match="elements differ"):
        sv.verify(parse(f"{header} {{ y = Tanh(x) }}"), narrowed)


def test_rounding_before_a_quantizer_raises_no_alarm_and_a_wrong_weight_does():
    def quantized(product, weights):
        return parse(
            f"""g (float[2000, 64] x) => (float[2000, 64] y) {{ {product}
              q = QuantizeLinear(m, step, middle) y = DequantizeLinear(q, step, middle) }}""",
            W=weights,
            U=weights[:32],
            V=weights[32:],
            step=np.float32(0.1),
            middle=np.uint8(128),
        )

    halves = "a, b = Split <axis = 1, num_outputs = 2> (x) u = MatMul(a, U) v = MatMul(b, V) m = Add(u, v)"
    source, weights = quantized("m = MatMul(x, W)", noise(64, 64)), noise(64, 64)
    assert "the source's own rounding" in sv.verify(source, quantized(halves, weights))
    weights[3, 5] += 0.01
    with pytest.raises(sv.VerificationError, match="elements differ"):
        sv.verify(source, quantized(halves, weights))


@pytest.mark.parametrize("mask", [-1e4, -1e9, float(np.finfo("f").min), -np.inf])
@pytest.mark.parametrize("masked", [1, 32, 63])
def test_a_mask_does_not_widen_the_tolerance_of_the_rest(mask, masked):
    expected = noise(5, 64)
    expected[:, :masked] += np.float32(mask)
    wrong = expected.copy()
    wrong[2, 63] += 0.01
    assert "at [2, 63]" in difference(expected, wrong, 1e-4)
    assert difference(expected, expected * np.float32(1 - 1e-6), 1e-4) is None


def test_boxes_and_scores_in_one_output_are_each_held_to_their_own_size():
    expected = np.vstack([300 * noise(4, 500), np.abs(noise(80, 500)) / 1e4])
    expected[0, 7] = 0.001
    rounded, wrong = expected.copy(), expected.copy()
    rounded[0, 7] += 0.003
    wrong[50, 7] *= 1.01
    assert difference(expected, rounded, 1e-4) is None
    assert "at [50, 7]" in difference(expected, wrong, 1e-4)


@pytest.mark.parametrize("command", ["convert", "optimize"])
@pytest.mark.parametrize("text", ["0.002", "2e-3", "0.2%", " 0.2 % "])
def test_the_option_sets_the_tolerance(cli, command, text):
    onnx.save(half_inside(*ENDINGS["float32"], order="b, r, a"), "m.onnx")
    status, out, _ = cli(command, "m.onnx", "-o", "out.onnx", "--tolerance", text)
    assert (status, "within 0.2% " in out) == (0, True)


@pytest.mark.parametrize("words", [["-1"], ["nan"], ["inf"], ["0,001"], ["1", "--no-verify"]])
def test_a_wrong_tolerance_is_a_wrong_call(cli, words):
    status, _, err = cli("convert", "m.onnx", "-o", "out.onnx", "--tolerance", *words)
    assert (status, "--tolerance" in err) == (2, True)
