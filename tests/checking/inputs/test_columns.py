"""A DataFrame's columns as inputs, and the outputs of a classifier."""

import json

import numpy as np
import onnx
import pytest
from graphs import parse

import splitv_onnx as sv
from splitv_onnx import files
from splitv_onnx.checking.inputs.columns import as_feeds

CLASSIFIER = """g (string[n, 1] city) => (string[n, 1] label, float[n] scores) {
  k = ai.onnx.ml.LabelEncoder <keys_strings = ["Oslo", "Köln"], values_floats = [1., 2.]> (city)
  m = Neg(k) p = Concat <axis = 1> (k, m) label = Identity(city)
  scores = ai.onnx.ml.ZipMap <classlabels_strings = ["no", "yes"]> (p) }"""


def classifier(text=CLASSIFIER):
    model = parse(text, imports=', "ai.onnx.ml" : 2')
    row = onnx.helper.make_map_type_proto(8, onnx.helper.make_tensor_type_proto(1, None))
    model.graph.output[1].type.CopyFrom(onnx.helper.make_sequence_type_proto(row))
    return model


def taking(inputs):
    return files.load(parse(f"g ({inputs}) => (float y) {{ y = Constant <value_float = 1.> () }}"))


@pytest.fixture
def pandas():
    return pytest.importorskip("pandas")


def test_columns_get_the_names_shapes_and_types_of_the_inputs(pandas):
    frame = pandas.DataFrame(
        {
            "net worth": [1.5, None],
            "net-worth": pandas.array([None, 3], "Int64"),
            "2nd": pandas.Categorical(["é", None]),
            "note": pandas.array([None, ""], "string"),
            7: [4.0, 5.0],
            "target": [0, 1],
        },
        index=[9, 3],
    )
    model = taking(
        "float[n, 1] net_worth, double[n] net_worth1, string[n, 1] _2nd, string[n, 1] note, int64[n, 1] _7"
    )
    expected = {
        "net_worth": np.array([[1.5], [np.nan]], "f4"),
        "net_worth1": np.array([np.nan, 3]),
        "_2nd": np.array([["é"], ["nan"]], object),
        "note": np.array([["nan"], [""]], object),
        "_7": np.array([[4], [5]]),
    }
    for given in (frame, dict(frame.drop(columns="target").items())):
        feeds = as_feeds(model, given)
        assert list(feeds) == list(expected)
        for name, array in expected.items():
            np.testing.assert_array_equal(feeds[name], array, strict=True)


def test_several_columns_fill_a_matrix(pandas):
    frame = pandas.DataFrame({"a": [1, 2], "b": [0.5, None]})
    expected = np.array([[1, 0.5], [2, np.nan]], "f4")
    for given in (frame, {"X": frame}):
        feeds = as_feeds(taking("float[n, 2] X"), given)
        np.testing.assert_array_equal(feeds["X"], expected, strict=True)


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ({"a": [1]}, "no column for 1 input: b"),
        ({"a": [1, None], "b": [1, 2]}, "'a' takes int64, but what was given has missing values"),
        ({"a": [1.5], "b": [1]}, "holds 1.5"),
        ({"a": [1], "b": ["x"]}, "'b' takes float32, but what was given is not all numbers"),
    ],
)
def test_a_column_that_does_not_fit_is_named(pandas, columns, words):
    with pytest.raises(sv.UsageError, match=words):
        as_feeds(taking("int64[n, 1] a, float[n, 1] b"), pandas.DataFrame(columns))


def test_a_fitted_pipeline_is_verified_on_its_frame(pandas):
    skl2onnx = pytest.importorskip("skl2onnx")
    from sklearn import compose, linear_model, pipeline, preprocessing

    frame = pandas.DataFrame({"home town": list("abcab"), "age (years)": [3.0, 1, 4, 1, 5]})
    steps = compose.make_column_transformer(
        (preprocessing.OneHotEncoder(), [0]), (preprocessing.StandardScaler(), [1])
    )
    fitted = pipeline.make_pipeline(steps, linear_model.LogisticRegression()).fit(frame, [*"xyxyy"])
    model = skl2onnx.to_onnx(fitted, frame[:1].astype({"age (years)": "f4"}))
    assert "=[5, 1]" in sv.verify(model, sv.optimize(model), inputs=frame)
    labels = sv.session(model).run(None, as_feeds(files.load(model), frame))[0]
    assert list(labels) == list(fitted.predict(frame))


@pytest.mark.parametrize(
    "cities", [np.array([["Köln"], ["Oslo"]]), np.array(["Köln".encode(), b"Oslo"])]
)
def test_strings_and_maps_go_through_the_commands(cli, cities):
    onnx.save(classifier(), "m.onnx")
    np.savez("in.npz", city=cities)
    assert "sequence of maps" in cli("run", "m.onnx", "--input", "in.npz", "-o", "out.npz")[1]
    saved = {name: array.tolist() for name, array in np.load("out.npz").items()}
    assert saved == {"label": [["Köln"], ["Oslo"]], "scores/no": [2, 1], "scores/yes": [-2, -1]}
    assert "\nverified" in cli("optimize", "m.onnx", "-o", "o.onnx", "--input", "in.npz")[1]
    report = cli("bench", "m.onnx", "o.onnx", "--input", "in.npz", "--seconds", "0", "--json")[1]
    assert json.loads(report)["outputs_agree"]


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [('"no", "yes"', '"no", "maybe"', "its keys are"), ("(k, m)", "(m, k)", "elements differ")],
)
def test_a_map_is_compared_by_its_keys_and_values(old, new, words):
    with pytest.raises(sv.VerificationError, match=words):
        sv.verify(classifier(), classifier(CLASSIFIER.replace(old, new)))
