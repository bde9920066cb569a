"""A result answers what its source answers and refuses what it refuses, with few exceptions."""

import onnx
import pytest
from graphs import noise, parse

import splitv_onnx as sv

NUMBERS = {"zero": [0], "one": [1], "two": [2], "four": [4], "end": [2**63 - 1]}
ANSWERS, REFUSES = "the result answers .* the source refuses", "the source runs, but"


def model(body, inputs="float[n, 4] x", outputs="float y", opset=18, **weights):
    parsed = parse(f"g ({inputs}) => ({outputs}) {{ {body} }}", opset, **NUMBERS, **weights)
    for value in parsed.graph.output:
        value.type.tensor_type.ClearField("shape")
    return parsed


def assert_caught(source, result, words, **given):
    assert sv.verify(source, source, **given).startswith("verified")
    with pytest.raises(sv.VerificationError, match=words):
        sv.verify(source, result, **given)


@pytest.mark.parametrize("given", [{}, {"inputs": {"x": noise(1, 4)}}, {"shapes": {"x": (9, 4)}}])
def test_a_width_that_goes_unchecked(given):
    split = model("a, y = Split <axis = 1> (x, s)", "float[n, w] x", s=[2, 2])
    sliced = model("y = Slice(x, two, four, one)", "float[n, w] x")
    assert_caught(split, sliced, ANSWERS, **given)


def test_a_wrong_width_that_becomes_more_rows():
    weights = {"w": noise(5, 2), "rows": [-1, 5]}
    source = model("y = MatMul(x, w)", "float[1, k] x", **weights)
    recut = model("r = Reshape(x, rows) y = MatMul(r, w)", "float[1, k] x", **weights)
    assert_caught(source, recut, f"axis 1 of 'x' at 10, {ANSWERS}")


@pytest.mark.parametrize("dim", ["n", "?", "n#"])
@pytest.mark.parametrize("count", [2, 300])
def test_inputs_of_unequal_length_that_mix_rows(dim, count):
    inputs = ", ".join(f"float[{dim.replace('#', str(k))}, 1] x{k}" for k in range(count))
    names = ", ".join(f"x{k}" for k in range(count))
    source = model(f"y = Concat <axis = 1> ({names})", inputs)
    body = f"j = Concat <axis = 0> ({names}) r = Reshape(j, s) y = Transpose(r)"
    with pytest.raises(sv.VerificationError, match=ANSWERS):
        sv.verify(
            source,
            model(body, inputs, s=[count, -1]),
            shapes={f"x{k}": (3, 1) for k in range(count)} if "#" in dim else None,
        )


def test_one_row_that_is_broadcast():
    inputs = "float[n, 2] u, float[n, 2] x"
    body = "j = Concat <axis = 1> (u, x) p, q = Split <axis = 1, num_outputs = 2> (j) y = Mul(p, q)"
    assert_caught(model(body, inputs), model("y = Mul(u, x)", inputs), f"at 1, {ANSWERS}")


@pytest.mark.parametrize(("dim", "is_allowed"), [("n", True), ("m", False), ("?", False)])
def test_a_result_may_refuse_two_lengths_only_for_one_name(dim, is_allowed):
    inputs = f"float[n, 2] u, float[{dim}, 2] x"
    source = model("y = Concat <axis = 0> (u, x)", inputs)
    body = "j = Concat <axis = 1> (u, x) p, q = Split <axis = 1, num_outputs = 2> (j)"
    strict = model(f"{body} y = Concat <axis = 0> (p, q)", inputs)
    if is_allowed:
        assert "allowed: the result refuses two lengths" in sv.verify(source, strict)
    else:
        assert_caught(source, strict, REFUSES)


def test_two_lengths_for_one_name_must_not_change_the_answer():
    inputs = "float[n] u, float[n] x"
    source, other = (model(f"y = Shape({name})", inputs, "int64 y") for name in "ux")
    assert_caught(source, other, "differs")


def test_a_check_that_no_output_depends_on_may_go():
    source = model("a, b = Split <axis = 1> (x, s) y = Neg(x)", "float[n, w] x", s=[2, 2])
    assert sv.verify(source, model("y = Neg(x)", "float[n, w] x")).startswith("verified")
    wrong = model("a = Slice(x, zero, four, one) y = Neg(a)", "float[n, w] x")
    assert_caught(source, wrong, "differs")


@pytest.mark.parametrize("opset", [9, 18])
def test_only_our_own_slices_may_clamp(opset):
    source = sv.SplitV([2, -1, 3], 1, 3).to_model(["n", "w"], "float32", "custom", opset)
    portable = sv.convert(source, "portable")
    assert "where that is allowed" in sv.verify(source, portable)
    assert "where that is allowed" in sv.verify(portable, sv.convert(portable, "custom"))
    for node in portable.graph.node:
        del node.metadata_props[:]
    assert_caught(source, portable, ANSWERS)
    assert_caught(portable, source, REFUSES)


def test_the_target_portable_may_clamp_the_one_piece_that_is_used(cli):
    source = sv.SplitV([2, -1, 3], 1, 3).to_model(["n", "w"], "float32", "custom")
    del source.graph.output[2], source.graph.output[0]
    onnx.save(source, "m.onnx")
    status, out, _ = cli("optimize", "m.onnx", "-o", "out.onnx", "--target", "portable")
    assert (status, "where that is allowed" in out) == (0, True)


def test_a_repair_may_answer_what_the_fault_refused():
    source = model("y, b = Split(x, s)", "float[6] x, int64[2] s")
    source.producer_name = "tf2onnx"
    assert sv.verify(source, sv.convert(source)).startswith("verified")


def test_an_empty_batch_that_fails_only_in_the_result():
    source, other = model("y = Identity(x)"), model("y = Reshape(x, s)", s=[0, -1])
    assert_caught(source, other, f"with an empty batch, {REFUSES}")
    assert "allowed: the result answers an empty batch" in sv.verify(other, source)


def test_an_empty_batch_that_the_source_truly_refuses():
    source = model("y = Gather(x, zero)")
    padded = model("j = Concat <axis = 0> (x, w) y = Gather(j, zero)", w=noise(1, 4))
    assert_caught(source, padded, f"with an empty batch, {ANSWERS}")


def test_a_concat_that_skips_its_check_obliges_nobody():
    # With no rows, the second input is one column short, and only onnxruntime lets that pass.
    body = "n = Shape <end = 1> (x) m = Min(n, one) k = Add(m, three) e = Slice(x, zero, k, one)"
    source = model(f"{body} y = Concat <axis = 0> (w, e)", three=[3], w=noise(1, 4))
    checked = (
        "z = Concat <axis = 0> (w, e) c = Shape <start = 1> (e) t = Concat <axis = 0> (rest, c)"
    )
    strict = model(f"{body} {checked} y = Reshape(z, t)", three=[3], rest=[-1], w=noise(1, 4))
    assert "where that is allowed" in sv.verify(source, strict)


@pytest.mark.parametrize("dtype", ["int64", "float"])
@pytest.mark.parametrize(
    ("guard", "words"), [("", r"= 5, "), ("j = Where(is_over, far, shifted)", r"= -6, ")]
)
def test_an_id_that_strays_into_the_next_table(dtype, guard, words):
    table = noise(15, 2)
    cast, inputs = "i = Cast <to = 7> (x)", f"{dtype}[n] x"
    source = model(f"{cast} y = Gather(T, i)", inputs, T=table[5:10])
    body = f"""{cast} is_low = Less(i, zero) up = Add(i, five) wrapped = Where(is_low, up, i)
        shifted = Add(wrapped, five) is_over = Greater(i, four) {guard or "j = Identity(shifted)"}"""
    joined = model(f"{body} y = Gather(T, j)", inputs, T=table, five=[5], far=[99])
    assert_caught(source, joined, words + ANSWERS)


def test_offsets_that_a_result_reads_otherwise():
    def bag(start):
        body = f"""a = Slice(offsets, one, two) b = Slice(offsets, two, end) s = {start}
            some = Slice(ids, s, b) rows = Gather(T, some) y = ReduceSum(rows, zero)"""
        return model(body, "int64[k] ids, int64[3] offsets", T=noise(9, 2))

    assert_caught(bag("Identity(a)"), bag("Abs(a)"), r"offsets\[.\] = -.*differs")


def test_the_verdict_says_what_was_sent():
    source = model(
        "a = Gather(T, i) y = Concat <axis = 1> (a, x)", "int64[n] i, float[n, 4] x", T=noise(7, 2)
    )
    verdict = sv.verify(source, source)
    assert "(an empty batch, other lengths, unequal lengths, bad ids)" in verdict


@pytest.mark.parametrize("command", ["convert", "optimize"])
@pytest.mark.parametrize(
    ("shape", "words"),
    [
        ("2000000000,4", "limit is 8 GiB"),
        (f"0,{10**25}", "limit is 8 GiB"),
        ("2,5", "given shapes"),
    ],
)
def test_a_shape_that_cannot_be_run_is_a_wrong_call(cli, tmp_path, command, shape, words):
    source = parse("g (float[n, k] x) => (float[n, 2] y) { y = MatMul(x, w) }", w=noise(4, 2))
    onnx.save(source, "m.onnx")
    status, _, err = cli(command, "m.onnx", "-o", "out.onnx", "--shape", f"x={shape}")
    assert (status, words in err, [path.name for path in tmp_path.iterdir()]) == (
        2,
        True,
        ["m.onnx"],
    )


def test_a_shape_is_too_large_through_the_inputs_that_share_its_name():
    source = model("y = Mul(x, u)", "float[n, 1] x, float[n, 100000] u")
    with pytest.raises(sv.UsageError, match="limit is 8 GiB"):
        sv.verify(source, source, shapes={"x": (10**6, 1)})


def test_an_empty_batch_does_not_excuse_a_missing_row():
    def centred(first):
        text = f"g (float[n, 2] x) => (float[?, 2] y) {{ f = {first} y = Sub(x, f) }}"
        return parse(text, zero=[0], one=[1])

    with pytest.raises(sv.VerificationError, match="with an empty batch, the result answers"):
        sv.verify(centred("Gather(x, zero)"), centred("Slice(x, zero, one)"))


def test_one_unchecked_table_among_hundreds_is_found():
    def lookups(lenient):
        names = range(200)
        inputs = ", ".join(f"int64[n] x{k}" for k in names)
        nodes = " ".join(f"r{k} = Gather(t, {'w' if k == lenient else f'x{k}'})" for k in names)
        rows = ", ".join(f"r{k}" for k in names)
        body = f"w = Mod(x77, nine) {nodes} y = Concat <axis = 1> ({rows})"
        return parse(f"g ({inputs}) => (float[n, 400] y) {{ {body} }}", t=noise(9, 2), nine=9)

    with pytest.raises(sv.VerificationError, match=r"with x77\[\d\] = .* refuses: .*: Gather: ind"):
        sv.verify(lookups(None), lookups(77))


def test_the_runtimes_own_shape_for_an_empty_reduction_is_no_difference():
    """Older releases leave an axis that is counted from the back unreduced."""
    text = "g (float[n, 4] x) => (float[n, ?] y) { y = ReduceSum(x, axes) }"
    assert "verified" in str(sv.verify(parse(text, axes=[-1]), parse(text, axes=[1])))
