"""A lane that starts at a vocabulary is one table, and means what its encoders meant."""

import numpy as np
import onnx
import pytest
from graphs import assert_equivalent, noise, ops
from pipeline_graphs import assert_every_form_keeps_promise, every_draft, pipeline, words
from rewrites import each

import splitv_onnx as sv

TEXTS = "string[?, 1] a, string[?, 1] b"
FEEDS = {"a": words("x", "", "東京", "y", "é"), "b": words("y", "x", "x", "", "東京")}
STRANGERS = [("a", "never seen"), ("b", "é"), ("b", "x "), ("a", "x\0")]
KEYS = '["x", "", "東京", "x", "y"]'
TEXT_LANES = {
    "one-hot": (1, f"h = ml.OneHotEncoder <cats_strings = {KEYS}> (@) r = Flatten(h)"),
    "mapper": (
        1,
        f"""i = ml.CategoryMapper <cats_strings = {KEYS}, cats_int64s = [1, 2, 3, 4, -2]> (@)
        e = Gather(T, i) f = Flatten(e) r = Tanh(f)""",
    ),
    "classes": (1, f"i = ml.LabelEncoder <classes_strings = {KEYS}> (@) r = Cast <to = 1> (i)"),
    "target": (
        2,
        f"""v = ml.LabelEncoder <keys_strings = {KEYS}, values_floats = [1., 2., 3., 4., 5.]> (@)
        r = ml.Scaler <offset = [0.5], scale = [3.]> (v)""",
    ),
    "tensors": (
        4,
        """i = ml.LabelEncoder <keys_tensor = string[3] {"x", "", "x"}, default_tensor = int64[1] {9},
        values_tensor = int64[3] {1, -1, 2}> (@) h = OneHot(i, four, levels) r = Flatten(h)""",
    ),
    "renamed": (
        2,
        f"""s = ml.LabelEncoder <keys_strings = ["", "é"], values_strings = ["y", "x"],
        default_string = "東京"> (@) h = ml.OneHotEncoder <cats_strings = {KEYS}> (s)
        f = Flatten(h) r = Gather <axis = 1> (f, later)""",
    ),
}


def lanes(lane, inputs=TEXTS, ml=2):
    """The lane for the inputs `a` and `b`, side by side."""
    body = ""
    for name in "ab":
        own = lane.replace("@", name)
        for value in "efhirsv":
            for before, after in ((" ", " ="), ("(", ")"), ("(", ","), (" ", ")")):
                own = f" {own}".replace(before + value + after, before + value + name + after)
        body += own
    constants = {"T": noise(5, 3), "four": np.int64(4), "later": [1, 2, 3, 4]}
    constants["levels"] = np.float32([-1, 2])
    return pipeline(inputs, body + " y = Concat <axis = 1> (ra, rb)", ml=ml, **constants)


@pytest.mark.parametrize(
    ("lane", "target"), [*((lane, "standard") for lane in TEXT_LANES), ("mapper", "custom")]
)
def test_duplicate_empty_foreign_and_unknown_words(lane, target):
    ml, text = TEXT_LANES[lane]
    source = lanes(text, ml=ml)
    assert assert_every_form_keeps_promise(source, FEEDS, STRANGERS, target) == 0
    tables = {"Concat", "Gather", "LabelEncoder", "Reshape", "SplitGather"}
    assert set(ops(next(every_draft(source, target)))) <= tables


@pytest.mark.parametrize(
    ("ml", "lane"),
    [
        (
            1,
            "h = ml.OneHotEncoder <cats_int64s = [0, 2, -1, 2, -9223372036854775808]> (@) r = Flatten(h)",
        ),
        (
            2,
            "r = ml.LabelEncoder <keys_floats = [nan, 0., 2.5, inf], values_floats = [1., 2., 3., 4.]> (@)",
        ),
        (
            4,
            "r = ml.LabelEncoder <keys_floats = [nan, 0., 2.5, inf], values_floats = [1., 2., 3., 4.]> (@)",
        ),
    ],
)
def test_floats_as_keys(ml, lane):
    source = lanes(
        lane.replace("nan", "7.").replace("inf", "8."), "float[?, 1] a, float[?, 1] b", ml
    )
    for attribute in (a for node in source.graph.node for a in node.attribute):
        if attribute.name == "keys_floats":
            attribute.floats[0], attribute.floats[3] = np.nan, np.inf
    feeds = dict.fromkeys("ab", np.float32([[0], [2.5], [-1.5], [2], [-0.0]]))
    odd = [("a", value) for value in (np.nan, np.inf, -np.inf, 1e30)]
    assert assert_every_form_keeps_promise(source, feeds, odd) == 0


@pytest.mark.parametrize(
    ("picks", "target"),
    [([0, 1, 2, 3, 4, 5], "custom"), ([0, 4], "standard"), ([3, 5], "standard"), ([0], "custom")],
)
def test_an_unknown_word_is_still_refused_even_if_its_column_is_dropped(picks, target):
    source = pipeline(
        TEXTS,
        """g = ml.OneHotEncoder <cats_strings = ["x", "y", ""], zeros = 0> (a)
        h = ml.OneHotEncoder <cats_strings = ["z", "x", "y"]> (b) c = Concat <axis = 2> (g, h)
        f = Flatten(c) p = ml.ArrayFeatureExtractor(f, picks) y = MatMul(p, W)""",
        picks=picks,
        W=noise(len(picks), 1),
    )
    feeds = {"a": words("x", "", "y"), "b": words("z", "q", "y")}
    odd = [("a", "z"), ("a", "q"), ("b", "")]
    assert assert_every_form_keeps_promise(source, feeds, odd, target) == 2


def test_an_id_past_its_table_is_still_refused():
    lane = """i = ml.CategoryMapper <cats_strings = ["x", "y", "z"], cats_int64s = [4, -5, 5],
        default_int64 = -6> (@) e = Gather(T, i) r = Flatten(e)"""
    feeds, odd = dict.fromkeys("ab", words("x", "y")), [("a", "z"), ("b", "q")]
    assert assert_every_form_keeps_promise(lanes(lane), feeds, odd) == 2


@pytest.mark.parametrize(("strict", "width"), [(0, 1), (1, 1), (0, 2)])
@pytest.mark.parametrize("sizes", [(3, 4, 5), (2, 9000, 3, 2, 2, 2, 4, 5)], ids=["small", "uneven"])
def test_a_word_of_one_column_is_unknown_in_another(sizes, strict, width):
    count = len(sizes)
    source = pipeline(
        f"int64[?, {count}] x",
        each(count, "c# = Gather <axis = 1> (x, k#) i# = ml.LabelEncoder(c#) e# = Gather(T#, i#)")
        + f"y = Concat <axis = 1> ({each(count, 'e#', ', ')})",
        **{f"k{at}": at for at in range(count)},
        **{f"T{at}": noise(size + 1, width, seed=at) for at, size in enumerate(sizes)},
    )
    for at, node in enumerate(n for n in source.graph.node if n.op_type == "LabelEncoder"):
        settings = {"keys_int64s": range(at, at + sizes[at]), "values_int64s": range(sizes[at])}
        settings["default_int64"] = sizes[at] + (strict and at > 0)
        node.attribute.extend(onnx.helper.make_attribute(*pair) for pair in settings.items())
    feeds = {"x": np.arange(count) + np.random.default_rng(0).integers(sizes, size=(9, count))}
    assert assert_every_form_keeps_promise(source, feeds, [("x", 0), ("x", -1)]) == 2 * strict


def test_the_words_of_a_sequence_share_one_table():
    source = pipeline(
        "string[?, 6] a",
        """i = ml.CategoryMapper <cats_strings = ["x", "y"], cats_int64s = [1, 2]> (a)
        n = Less(i, zero) c = Cast <to = 7> (n) w = Mul(c, three) j = Add(i, w) y = Gather(T, j)""",
        "float[?, 6, 4] y",
        zero=0,
        three=3,
        T=noise(3, 4),
    )
    model = sv.optimize(source)
    assert_equivalent(source, model, {"a": words(list("xyzxxy"), list("qyyxzz"))})
    assert ops(model) == {"LabelEncoder": 1, "Gather": 1}


def test_an_old_label_encoder_that_stays_keeps_its_meaning():
    body = f"""g = ml.OneHotEncoder <cats_strings = {KEYS}> (a) f = Flatten(g) y = MatMul(f, W)
        z = ml.LabelEncoder <classes_strings = {KEYS}, default_string = "none"> (k)"""
    outputs = "float[?, 1] y, string[?] z"
    source = pipeline("string[?, 1] a, int64[?] k", body, outputs, ml=1, W=noise(5, 1))
    model = sv.optimize(source)
    assert "OneHotEncoder" not in ops(model)
    assert_equivalent(source, model, {"a": FEEDS["a"], "k": np.arange(-1, 7)})
