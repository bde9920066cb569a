"""TensorFlow functions, Keras models and TFLite files, against numpy or TensorFlow."""

import numpy as np
import onnx
import pytest

import splitv_onnx as sv

tf = pytest.importorskip("tensorflow")
tf2onnx = pytest.importorskip("tf2onnx")
export, Spec = sv.converters.tensorflow.export, tf.TensorSpec

# A skipped check is a warning, and must not pass for a check.
pytestmark = pytest.mark.filterwarnings("error:the model:splitv_onnx.errors.SplitVWarning")

TARGETS = ["auto", "standard", "portable", "custom"]


def with_rest(x):
    return tf.split(x, [1, -1, 2], axis=1)


def by_input_sizes(x, sizes):
    return tf.split(x, sizes, axis=1, num=3)


def numbers(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def op_types(model):
    return [node.op_type for node in model.graph.node]


def assert_pieces(model, x, edges, **other_feeds):
    pieces = sv.session(model).run(None, {"x": x, **other_feeds})
    for got, want in zip(pieces, np.split(x, edges, 1), strict=True):
        np.testing.assert_array_equal(got, want, strict=True)


def lite_file(function, specs, folder):
    traced = tf.function(function, input_signature=specs)
    converter = tf.lite.TFLiteConverter.from_concrete_functions(
        [traced.get_concrete_function()], traced
    )
    (folder / "model.tflite").write_bytes(converter.convert())
    return folder / "model.tflite"


@pytest.mark.parametrize("opset", [None, 11, 13, 21])
@pytest.mark.parametrize("target", TARGETS)
def test_rest_of_a_dynamic_axis(target, opset):
    model = export(with_rest, Spec([2, None]), target=target, opset=opset)
    onnx.checker.check_model(model, full_check=True)
    assert {entry.domain: entry.version for entry in model.opset_import}[""] == (opset or 18)
    assert (op_types(model) == ["SplitV"]) == (target in ("auto", "custom"))
    for width in (3, 6, 11):
        assert_pieces(model, numbers(2, width), [1, width - 2])


def test_static_sizes_are_one_standard_split(tmp_path):
    model = export(with_rest, numbers(2, 6), path=tmp_path / "model.onnx")
    assert op_types(model) == ["Split"]
    assert_pieces(tmp_path / "model.onnx", numbers(2, 6), [1, 4])


def test_a_length_that_only_tensorflow_knows_resolves_the_rest():
    model = export(
        lambda x: with_rest(tf.reshape(x, [tf.shape(x)[0], 6])), Spec([None, None]), verify=False
    )
    assert op_types(model)[-1] == "Split"
    assert_pieces(model, numbers(3, 6), [1, 4])


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize("target", TARGETS)
def test_run_time_sizes_that_hold_the_rest(target, dtype):
    model = export(by_input_sizes, Spec([2, None]), Spec([3], dtype), target=target)
    assert_pieces(model, numbers(2, 9), [4, 8], sizes=np.array([4, -1, 1], dtype))
    assert_pieces(model, numbers(2, 5), [0, 2], sizes=np.array([0, 2, 3], dtype))


def test_run_time_sizes_below_opset_13():
    sizes = np.array([1, -1, 2], np.int32)
    signature = [Spec([2, None]), Spec([3], tf.int32)]
    model = export(by_input_sizes, numbers(2, 6), sizes, input_signature=signature, opset=11)
    onnx.checker.check_model(model, full_check=True)
    assert_pieces(model, numbers(2, 9), [1, 7], sizes=sizes)


AXIS = tf.Variable(1)


@pytest.mark.parametrize(
    "axis_of",
    [
        lambda x: tf.rank(x) - 1,
        lambda x: tf.shape(x)[0] - 1,
        lambda x: tf.size(tf.shape(x)) - 3,
        lambda x: AXIS,
    ],
    ids=["rank", "static length", "negative", "variable"],
)
def test_an_axis_that_can_be_folded(axis_of):
    model = export(lambda x: tf.split(x, [1, -1, 2], axis_of(x)), Spec([2, None]))
    assert op_types(model) == ["SplitV"]
    assert_pieces(model, numbers(2, 7), [1, 5])


def test_an_axis_that_cannot_be_folded(tmp_path):
    with pytest.raises(sv.ModelError, match=r"axis of SplitV 'split'.*could not be folded"):
        export(
            lambda x, axis: tf.split(x, [1, -1, 2], axis),
            Spec([6, 6]),
            Spec([], tf.int32),
            path=tmp_path / "model.onnx",
        )
    assert not list(tmp_path.iterdir())


def test_splits_inside_a_branch_and_a_loop():
    def function(x):
        rest = tf.cond(x[0, 0] > 0, lambda: with_rest(x)[1], lambda: x)
        return tf.while_loop(
            lambda y: tf.shape(y)[1] > 2,
            lambda y: [tf.split(y, [2, -1], 1)[1]],
            [rest],
            shape_invariants=[tf.TensorShape([2, None])],
        )

    session = sv.session(export(function, Spec([2, None])))
    x = np.abs(numbers(2, 9))
    np.testing.assert_array_equal(session.run(None, {"x": x})[0], x[:, 5:7])
    np.testing.assert_array_equal(session.run(None, {"x": -x})[0], -x[:, 8:])


def test_keras_model_in_inference_mode(capfd):
    layers = tf.keras.layers
    image = tf.keras.Input((None, None, 3), name="image")
    y = layers.Dropout(0.5)(layers.BatchNormalization()(layers.Conv2D(8, 3)(image)))
    left, right = layers.Lambda(lambda t: tf.split(t, [3, -1], -1))(y)
    net = tf.keras.Model(image, layers.Conv2D(2, 1)(layers.Concatenate()([right, left])))
    capfd.readouterr()
    model = export(net)
    assert capfd.readouterr() == ("", "")
    assert op_types(model).count("Split") == 1
    x = numbers(3, 7, 9, 3)
    np.testing.assert_allclose(sv.session(model).run(None, {"image": x})[0], net(x), atol=1e-5)


def test_a_large_tensor_that_the_function_closes_over_is_stored():
    weights = numbers(200, 5)
    constant = tf.constant(weights)
    model = export(lambda x: with_rest(x @ constant)[1], Spec([None, 200]))
    x = numbers(3, 200)
    (got,) = sv.session(model).run(None, {"x": x})
    np.testing.assert_allclose(got, (x @ weights)[:, 1:3], atol=1e-4)


def test_signature_of_a_function_with_strings_and_an_unused_input():
    @tf.function(input_signature=[Spec([2, None], tf.string, "x"), Spec([1], name="unused")])
    def function(x, _):
        return with_rest(x)

    x = np.array([list("abcde"), list("fghij")], object)
    assert_pieces(export(function), x, [1, 3], unused=numbers(1))


@pytest.mark.parametrize("target", TARGETS)
def test_tflite_file(target, tmp_path):
    model = export(lite_file(with_rest, [Spec([2, None], name="x")], tmp_path), target=target)
    assert_pieces(model, numbers(2, 8), [1, 6])


def test_tflite_file_with_run_time_sizes(tmp_path):
    specs = [Spec([2, None], name="x"), Spec([3], tf.int32, "sizes")]
    model = export(lite_file(by_input_sizes, specs, tmp_path))
    assert_pieces(model, numbers(2, 8), [5, 7], sizes=np.array([-1, 2, 1], np.int32))


def test_handler_in_a_pipeline_of_the_users_own():
    handlers = {"SplitV": (sv.converters.tensorflow.split_v_handler, [])}
    raw, _ = tf2onnx.convert.from_function(
        tf.function(with_rest), [Spec([2, None], name="x")], custom_op_handlers=handlers
    )
    assert_pieces(sv.convert(raw, target="standard"), numbers(2, 8), [1, 6])


def test_tf2onnx_keeps_its_own_handler_afterwards():
    export(with_rest, Spec([2, 6]))
    raw, _ = tf2onnx.convert.from_function(tf.function(with_rest), [Spec([2, 6], name="x")])
    assert op_types(raw) == ["Split"]


def test_a_difference_is_caught():
    def noisy(x):
        return with_rest(x + tf.random.uniform(tf.shape(x)))

    with pytest.raises(sv.VerificationError, match=r"differs from TensorFlow.*verify=False"):
        export(noisy, Spec([2, 6]))
    assert "RandomUniform" in op_types(export(noisy, Spec([2, 6]), verify=False))


@pytest.mark.parametrize(
    ("source", "inputs", "error", "message"),
    [
        (tf.math.lgamma, [Spec([2])], sv.ModelError, "Lgamma.* is not supported"),
        (with_rest, [Spec([2, 2])], sv.ModelError, "cannot trace|needs at least 3"),
        (__file__, [], sv.ModelError, "is not a TFLite model"),
        ("absent.tflite", [], sv.UsageError, "is not a file"),
        (3, [], sv.UsageError, "got int"),
        (with_rest, [], sv.UsageError, "give a tf.TensorSpec"),
        (with_rest, [Spec(None)], sv.UsageError, "has no rank"),
    ],
)
def test_refusals_name_their_cause(source, inputs, error, message):
    with pytest.raises(error, match=message):
        export(source, *inputs)


@pytest.mark.parametrize("examples", [(), (numbers(2, 7, 4),)])
def test_a_keras_net_that_pools_the_rest_of_a_derived_length(examples):
    layers = tf.keras.layers
    net = tf.keras.Sequential(
        [
            tf.keras.Input((None, 4)),
            layers.Conv1D(4, 3, strides=2),
            layers.Lambda(lambda x: with_rest(x)[1]),
            layers.GlobalAveragePooling1D(),
        ]
    )
    session, x = sv.session(export(net, *examples)), numbers(3, 20, 4)
    np.testing.assert_allclose(
        session.run(None, {session.get_inputs()[0].name: x})[0], net(x), atol=1e-5
    )
