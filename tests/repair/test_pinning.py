import json

import onnx
import pytest
from graphs import noise, parse, stock_session

import splitv_onnx as sv

CUT = "[cut] a, b = Split <axis = 2> (t, s)"
FUNCTION = f"""<domain: "local", opset_import: ["" : 18]>
F (t) => (a, b) {{ s = Constant <value_ints = [2, 4]> () {CUT} }}"""


def model_of(body, shape="2, 3, width", after=""):
    text = f"g (float[{shape}] x) => (float[?, ?, ?] a, float[?, ?, ?] b) {{ {body} }} {after}"
    weights = {"s": [2, 4], "one": [1], "two": [2], "end": [2**62], "zero": 0, "rest": [2, -1]}
    return parse(text, imports=', "local" : 1', flat=[1, 2, -1], **weights)


def runs_at(model, length):
    try:
        stock_session(model).run(None, {"x": noise(2, 3, length)})
    except Exception:
        return False
    return True


@pytest.mark.parametrize(
    ("body", "after"),
    [
        (f"t = Relu(x) {CUT}", ""),
        (f"t = Reshape(x, flat) {CUT}", ""),
        (f"t = Concat <axis = 2> (x, x) {CUT}", ""),
        (f"t = Slice(x, one, end, two) {CUT}", ""),
        (f"t = MaxPool <kernel_shape = [3], strides = [2]> (x) {CUT}", ""),
        ("[cut] q = SplitToSequence <axis = 2> (x, s) a = SequenceAt(q, zero) b = Neg(a)", ""),
        ("a, b = local.F(x)", FUNCTION),
    ],
)
def test_the_input_and_the_lengths_at_which_the_model_runs_are_named(body, after):
    model = model_of(body, after=after)
    report, lengths = sv.inspect(model), [n for n in range(1, 20) if runs_at(model, n)]
    (notice,) = report.warnings
    assert (report.ok, notice.code, notice.node) == (True, "pinned-axis", "cut")
    span = " to ".join(map(str, sorted({lengths[0], lengths[-1]})))
    assert notice.cause.endswith(f"axis 2 ('width') of the input 'x' is {span}")
    assert "export again" in notice.cure


def test_an_axis_without_a_name_and_a_product_of_two():
    (notice,) = sv.inspect(model_of(f"t = Relu(x) {CUT}", "2, 3, ?")).warnings
    assert notice.cause.endswith("axis 2 of the input 'x' is 6")
    (notice,) = sv.inspect(model_of(f"t = Reshape(x, flat) {CUT}", "2, h, w")).warnings
    assert notice.cause.endswith("('h') of the input 'x' times axis 2 ('w') of the input 'x' is 6")


@pytest.mark.parametrize(
    ("body", "shape"),
    [
        (f"t = Relu(x) {CUT}", "batch, 3, 6"),
        ("a, b = Split <axis = 2> (x, rest)", "2, 3, width"),
        ("a, b = Split <axis = 2, num_outputs = 2> (x)", "2, 3, width"),
        (f"t = other.Unknown(x) {CUT}", "batch, 3, 6"),
    ],
)
def test_what_pins_no_input_is_not_reported(body, shape):
    assert not sv.inspect(model_of(body, shape)).warnings


def test_inspect_passes_and_convert_repeats_it_beside_the_verdict(cli):
    onnx.save(model_of(f"t = Relu(x) {CUT} c, d = Split <axis = 2> (x, s)"), "m.onnx")
    status, out, _ = cli("inspect", "m.onnx")
    assert (status, out.splitlines()[-1]) == (0, "2 splits, 0 faults, 1 warning")
    report = json.loads(cli("inspect", "m.onnx", "--json")[1])
    assert (report["ok"], report["warnings"][0]["code"]) == (True, "pinned-axis")
    status, out, _ = cli("convert", "m.onnx", "-o", "out.onnx")
    warning, cure, verdict = out.splitlines()[-4:-1]
    assert (status, "[pinned-axis]" in warning, "export again" in cure) == (0, True, True)
    assert verdict.startswith("verified")


@pytest.mark.parametrize(
    ("cut", "reader", "length"),
    [
        ("<axis = 2, num_outputs = 2> (x)", "Squeeze(p, two)", 2),
        ("<axis = -1, num_outputs = 2> (x)", "Squeeze(r, two)", 2),
        ("<axis = 2, num_outputs = 2> (x)", "Reshape(p, six)", 2),
        ("<axis = 2> (x, rest)", "Squeeze(q, two)", 3),
        ("<axis = 2> (x, rest)", "Reshape(q, twelve)", 4),
        ("<axis = 2> (x, rest)", "Squeeze(q)", None),
        ("<axis = 2, num_outputs = 2> (x)", "Squeeze(q, two)", None),
        ("<axis = 2, num_outputs = 2> (x)", "Reshape(p, open)", None),
    ],
)
def test_readers_pin_a_split_that_has_no_sizes(cut, reader, length):
    text = f"g (float[2, 3, n] x) => (y, q) {{ p, q = Split {cut} r = Relu(p) y = {reader} }}"
    model = parse(text, two=[2], six=[3, 2], twelve=[12], open=[-1], rest=[2, -1])
    causes = [notice.cause.split()[-1] for notice in sv.inspect(model).warnings]
    valid = sv.convert(model, "standard") if "rest" in cut else model
    lengths = [n for n in range(1, 9) if runs_at(valid, n)]
    assert causes == ([str(length)] if length else [])
    if length:  # Some releases also take one less, with an empty last piece.
        assert lengths in ([length], [length - 1, length])
    else:
        assert len(lengths) > 1


def test_an_unstack_as_tf2onnx_writes_it():
    nodes = "p, q, r = Split <axis = 2> (x) y = Squeeze <axes = [2]> (r)"
    model = parse(f"g (float[2, 3, n] x) => (y) {{ {nodes} }}", 11)
    assert [n for n in range(1, 10) if runs_at(model, n)] == [3]
    assert sv.inspect(model).warnings[0].cause.endswith("is 3")


def test_an_unstack_in_a_function_whose_caller_gives_the_axis():
    model = onnx.parser.parse_model(
        """<ir_version: 8, opset_import: ["": 13, "local": 1]>
        g (float[2, 3, n] x) => (float[2, 3] y) <int64[1] two = {2}> { y = local.last(x, two) }
        <domain: "local", opset_import: ["": 13]>
        last (a, axes) => (b) { p, q, r = Split <axis = 2> (a) b = Squeeze(r, axes) }"""
    )
    assert [n for n in range(1, 10) if runs_at(model, n)] == [3]
    assert sv.inspect(model).warnings[0].cause.endswith("is 3")
