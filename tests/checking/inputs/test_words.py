"""Made-up strings and keys come from the model's own vocabularies."""

import numpy as np
import onnx
import pytest
from graphs import parse

import splitv_onnx as sv

WORDS = [f"word{k}" for k in range(300)]
KEYS = [2**60 + 7 * k for k in range(300)]
ENCODERS = {
    "labels": ("string", "LabelEncoder", "keys_strings", WORDS, {"values_int64s": range(300)}),
    "numbers": ("int64", "LabelEncoder", "keys_int64s", KEYS, {"values_int64s": range(300)}),
    "floats": (
        "float",
        "LabelEncoder",
        "keys_floats",
        [k + 0.25 for k in range(300)],
        {"values_int64s": range(300)},
    ),
    "categories": ("string", "CategoryMapper", "cats_strings", WORDS, {"cats_int64s": range(300)}),
    "one-hot": ("int64", "OneHotEncoder", "cats_int64s", KEYS, {}),
    "strict": ("string", "OneHotEncoder", "cats_strings", WORDS, {"zeros": 0}),
}


def model(body, inputs, *attributes, opset=18, **weights):
    """The nodes of the machine-learning domain get the attributes, in order."""
    parsed = parse(
        f"g ({inputs}) => (float y) {{ {body} }}", opset, imports=', "ai.onnx.ml" : 2', **weights
    )
    parsed.graph.output[0].type.tensor_type.ClearField("shape")
    nodes = [node for node in parsed.graph.node if node.domain]
    for node, own in zip(nodes, attributes, strict=True):
        node.attribute.extend(onnx.helper.make_attribute(*pair) for pair in own.items())
    return parsed


def encoding(name, edit=list, **more):
    dtype, op, attribute, keys, others = ENCODERS[name]
    body = f"e = ai.onnx.ml.{op}(x) y = Cast <to = 1> (e)"
    return model(body, f"{dtype}[n] x", {attribute: edit(keys), **others, **more})


def assert_caught(source, result, words="differs"):
    assert sv.verify(source, source).startswith("verified")
    with pytest.raises(sv.VerificationError, match=words):
        sv.verify(source, result)


@pytest.mark.parametrize("name", ENCODERS)
def test_every_key_has_its_turn(name):
    def swapped(keys):
        return [*keys[:170], keys[171], keys[170], *keys[172:]]

    assert_caught(encoding(name), encoding(name, swapped))


@pytest.mark.parametrize("name", ["labels", "numbers", "floats", "categories"])
def test_an_unknown_key_is_tried(name):
    assert_caught(encoding(name, default_int64=-1), encoding(name, default_int64=0))


def test_an_unknown_key_that_the_source_refuses():
    assert_caught(encoding("strict"), encoding("strict", zeros=1), "the source refuses")


def test_each_column_gets_its_own_words():
    def build(first, second):
        body = """a = Gather <axis = 1> (x, zero) b = Gather <axis = 1> (x, one)
            p = ai.onnx.ml.OneHotEncoder(a) q = ai.onnx.ml.OneHotEncoder(b) y = Concat <axis = 1> (p, q)"""
        own = ({"cats_strings": keys, "zeros": 0} for keys in (first, second))
        return model(body, "string[n, 2] x", *own, zero=0, one=1)

    assert_caught(build(["a", "b"], ["c", "d", "e"]), build(["a", "b"], ["c", "e", "d"]))


@pytest.mark.parametrize(
    ("dtype", "before", "keys"),
    [
        ("float", "i = Cast <to = 7> (x)", {"cats_int64s": [500, 900, 1300]}),
        ("int64", "i = Add(x, shift)", {"cats_int64s": [500, 900, 1300]}),
        ("int64", "i = Cast <to = 8> (x)", {"cats_strings": ["500", "900", "1300"]}),
        ("string", "i = Cast <to = 7> (x)", {"cats_int64s": [500, 900, 1300]}),
        ("string", "i = StringConcat(x, nothing)", {"cats_strings": ["a", "b", "c"]}),
    ],
)
def test_keys_are_found_behind_other_nodes(dtype, before, keys):
    def build(step):
        own = {name: each[::step] for name, each in keys.items()}
        body, nothing = f"{before} y = ai.onnx.ml.OneHotEncoder(i)", np.array("", object)
        return model(body, f"{dtype}[n] x", own, opset=20, shift=250, nothing=nothing)

    assert_caught(build(1), build(-1))


@pytest.mark.parametrize("missing", [np.nan, -999.0])
def test_a_missing_value_is_tried(missing):
    def build(stand_in):
        own = {"imputed_value_floats": [1.0, stand_in], "replaced_value_float": missing}
        return model("y = ai.onnx.ml.Imputer(x)", "float[n, 2] x", own)

    assert_caught(build(2.0), build(3.0))


def test_a_value_that_is_tested_for_is_tried():
    def build(stand_in):
        body = "c = Equal(x, mark) w = Where(c, other, x) y = Cast <to = 1> (w)"
        return model(body, "int64[n] x", mark=-999, other=stand_in)

    assert_caught(build(2), build(3))


def test_a_maximum_over_a_nan_may_come_out_either_way():
    def build(largest):
        body = f"c = IsNaN(x) f = Cast <to = 1> (c) {largest} y = Concat <axis = 0> (f, m)"
        return model(body, "float[n] x", zero=np.float32(0))

    source = build("m = Max(x, zero)")
    verdict = sv.verify(source, build("g = Greater(x, zero) m = Where(g, x, zero)"))
    assert verdict.startswith("verified")
    assert_caught(source, build("m = Min(x, zero)"))
