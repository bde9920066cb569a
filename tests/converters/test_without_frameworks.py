"""What holds with no framework: lazy imports, install hints, and reading .mindir files."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from shared_data import SHARED, needs_shared

import splitv_onnx as sv
from splitv_onnx.converters._mindir import schema
from splitv_onnx.converters._mindir.schema import Kind

from_mindir = sv.converters.mindspore.from_mindir
FRAMEWORKS = ("mindspore", "tensorflow", "tf2onnx", "torch")


def python(code, block=FRAMEWORKS):
    prelude = f"import sys; sys.modules.update(dict.fromkeys({block})); import splitv_onnx as sv"
    return subprocess.run(
        [sys.executable, "-c", f"{prelude}\n{code}"], capture_output=True, text=True
    )


def test_importing_the_package_imports_no_framework():
    code = f"sv.converters.mindspore.from_mindir; print(sys.modules.keys() & {FRAMEWORKS})"
    assert python(code, block=()).stdout == "set()\n"


@pytest.mark.parametrize("extra", ["mindspore", "tensorflow", "torch"])
def test_a_missing_framework_gives_its_install_command(extra):
    last_line = python(f"sv.converters.{extra}.export(None)").stderr.splitlines()[-1]
    assert last_line.startswith("splitv_onnx.errors.UnavailableError")
    assert f'pip install ".[{extra}]"' in last_line


def test_an_older_mindspore_is_told_its_setting_before_it_is_imported(tmp_path, monkeypatch):
    (tmp_path / "mindspore-2.7.0.dist-info").mkdir()
    (tmp_path / "mindspore-2.7.0.dist-info" / "METADATA").write_text("Version: 2.7.0\n")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(sv.UnavailableError, match="PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION=python"):
        sv.converters.mindspore.export(None)


def test_an_unknown_framework_is_no_attribute():
    assert not hasattr(sv.converters, "jax")


def saved_net(dims=(2, 6), sizes=(1, -1, 2), op_type="Mul"):
    """Write, as MindSpore would, the net `SplitV(sizes, 1, 3)(x * [0, 1, ..., 5])`."""
    model = schema.Model(little_endian=True)
    graph = model.graph
    graph.name = "net"
    graph.input.add(name="net:x").tensor.add(dims=dims, data_type=1)
    weights = np.arange(6, dtype=np.float32).tobytes()
    graph.parameter.add(name="net:scale", dims=[6], data_type=1, raw_data=weights)
    model.primitives.add(name="op", op_type=op_type)
    scale = graph.node.add(op_type="REF::op", input=["net:x", "net:scale"], output=["y"], name="y")
    scale.attribute.add(type=Kind.TENSORS).tensors.add(dims=dims, data_type=1)
    split = model.primitives.add(name="split", op_type="SplitV")
    split.attribute.add(name="split_dim", type=Kind.INT64, i=1)
    split.attribute.add(name="num_split", type=Kind.INT64, i=3)
    listed = split.attribute.add(name="size_splits", type=Kind.LIST)
    for size in sizes:
        listed.values.add(type=Kind.INT64, ints=[size])
    graph.node.add(op_type="REF::split", input=["y"], output=["pieces"], name="pieces")
    graph.output.add(name="pieces")
    return model


@pytest.fixture
def convert(tmp_path):
    def write_and_convert(model, **options):
        data = model if isinstance(model, bytes) else model.SerializeToString()
        (tmp_path / "net.mindir").write_bytes(data)
        return from_mindir(tmp_path / "net.mindir", verify=False, **options)

    return write_and_convert


def assert_computes_the_net(model, batch=2):
    x = np.random.default_rng(0).normal(size=(batch, 6)).astype(np.float32)
    expected = np.split(x * np.arange(6, dtype=np.float32), [1, 4], 1)
    np.testing.assert_equal(sv.session(model).run(None, {"x": x}), expected)


def test_without_mindspore_a_file_converts_and_warns_that_values_are_unchecked(tmp_path):
    source, result = tmp_path / "net.mindir", tmp_path / "net.onnx"
    source.write_bytes(saved_net().SerializeToString())
    call = f"sv.converters.mindspore.from_mindir({str(source)!r})"
    errors = python(f"import onnx; onnx.save({call}, {str(result)!r})").stderr
    assert "SplitVWarning" in errors
    assert 'pip install ".[mindspore]"' in errors
    assert_computes_the_net(result)


@pytest.mark.parametrize(
    ("dims", "shape", "declared"),
    [
        ((-1, 6), None, ["x_0", 6]),
        ((-1, 6), ("batch", 6), ["batch", 6]),
        ((-1, 6), (5, 6), [5, 6]),
        ((-2,), (None, 6), ["x_0", 6]),
    ],
)
def test_shapes_fill_in_what_the_file_lacks(convert, dims, shape, declared):
    model = convert(saved_net(dims), shapes=shape and {"x": shape})
    found = model.graph.input[0].type.tensor_type.shape.dim
    assert [dim.dim_param or dim.dim_value for dim in found] == declared
    assert_computes_the_net(model, batch=5)


@pytest.mark.parametrize(
    ("dims", "shapes", "message"),
    [
        ((-2,), None, "does not hold the rank of input 'x'.*--shape x="),
        ((2, 6), {"y": (2, 6)}, "'y' is not an input; the inputs are x"),
        ((2, 6), {"x": ("batch", 6)}, "only an axis saved as -1 can change"),
        ((-1, 6), {"x": (6,)}, "does not fit"),
    ],
)
def test_wrong_shapes(convert, dims, shapes, message):
    with pytest.raises(sv.UsageError, match=message):
        convert(saved_net(dims), shapes=shapes)


def test_sizes_that_mindspore_accepts_wrongly(convert):
    with pytest.raises(sv.ModelError, match=r"SplitV at 'pieces'.*needs at least 7"):
        convert(saved_net(sizes=(3, 4, -1)))


def test_an_unknown_operator_is_named(convert):
    with pytest.raises(sv.ModelError, match="Igamma at 'y': cannot export this operator"):
        convert(saved_net(op_type="Igamma"))


@pytest.mark.parametrize(
    ("op_type", "attributes", "message"),
    [
        ("ReLU", {"slope": 2}, "the attribute slope=2"),
        ("Log", {"base": 2}, "the attribute base=2"),
        ("MaxPool", {"kernel_size": 1, "strides": 1, "pad_mode": 7}, "pad_mode=7"),
        ("MaxPool", {"kernel_size": 1, "strides": 1, "pad_mode": 1, "format": 1}, "the layout 1"),
        ("MaxPool", {"kernel_size": 1}, "this release's form of the operator.*strides"),
    ],
)
def test_what_a_rule_does_not_declare_is_refused(convert, op_type, attributes, message):
    model = saved_net(dims=(1, 6, 1, 1), op_type=op_type)
    del model.graph.node[0].input[1]
    for name, value in attributes.items():
        model.primitives[0].attribute.add(name=name, type=Kind.INT64, i=value)
    with pytest.raises(sv.ModelError, match=f"{op_type} at 'y': cannot export {message}"):
        convert(model)


def test_a_length_that_only_the_file_claims_fixes_the_axis(convert):
    model = saved_net(dims=(-1, 6))
    model.graph.node[0].attribute[0].tensors[0].dims[0] = 2
    with pytest.warns(sv.SplitVWarning, match="'x_0' is not dynamic, but fixed at 2"):
        converted = convert(model)
    assert converted.graph.input[0].type.tensor_type.shape.dim[0].dim_value == 2
    assert_computes_the_net(converted)


def test_positions_that_release_2_0_saved_as_zeros_are_refused():
    with pytest.raises(sv.ModelError, match=r"positions MindSpore 2\.0 saved wrongly"):
        from_mindir(Path(__file__).parent / "mindspore_2_0" / "refused" / "assigning.mindir")


def test_a_file_that_names_its_operators_inline_is_too_old(convert):
    model = saved_net()
    model.version = "1.5.0"
    del model.primitives[:]
    model.graph.node[0].op_type = "Mul"
    with pytest.raises(sv.ModelError, match=r"MindSpore 1\.5\.0, and the oldest .* is 2\.0"):
        convert(model)


def test_a_result_is_held_to_the_recorded_shape(convert):
    model = saved_net()
    model.graph.node[0].attribute[0].tensors[0].dims[0] = 3
    with pytest.raises(sv.ModelError, match=r"\[2, 6\], but MindSpore recorded \[3, 6\]"):
        convert(model)


def with_external_weights(location):
    model = saved_net()
    weight = model.graph.parameter[0]
    data = weight.raw_data
    weight.ClearField("raw_data")
    place = weight.external_data
    place.location, place.offset, place.length = location, 64, len(data)
    return model, bytes(64) + data


def test_weights_beside_the_file(convert, tmp_path):
    model, data = with_external_weights("data_0")
    with pytest.raises(sv.ModelError, match="Keep the _variables folder beside"):
        convert(model)
    (tmp_path / "data_0").write_bytes(data[:-1])
    with pytest.raises(sv.ModelError, match="damaged"):
        convert(model)
    (tmp_path / "data_0").write_bytes(data)
    assert_computes_the_net(convert(model))


def test_weights_outside_the_folder_are_not_read(convert):
    with pytest.raises(sv.ModelError, match="outside the model's folder"):
        convert(with_external_weights("../data_0")[0])


def test_files_that_are_no_mindir(convert, tmp_path):
    other_format = sv.SplitV([1, 1], 0, 2).to_model((2,), "float32").SerializeToString()
    for data in (b"", b"plain text", saved_net().SerializeToString()[:50], other_format):
        with pytest.raises(sv.ModelError, match="not a MindIR file"):
            convert(data)
    with pytest.raises(sv.UsageError, match="cannot read"):
        from_mindir(tmp_path / "absent.mindir")


def test_a_damaged_file_raises_no_foreign_error(convert):
    generator = np.random.default_rng(0)
    intact = saved_net().SerializeToString()
    refused = 0
    for _ in range(300):
        data = bytearray(intact)
        data[generator.integers(len(data))] = generator.integers(256)
        try:
            convert(bytes(data))
        except sv.SplitVError:
            refused += 1
    assert 100 < refused < 300


@needs_shared
@pytest.mark.parametrize("target", ["auto", "standard", "custom"])
@pytest.mark.parametrize("name", ["splitv_alone", "dense_gates", "conv_block"])
def test_files_written_by_mindspore(name, target):
    path = SHARED / "fixtures" / "mindspore" / f"{name}.mindir"
    model, data = from_mindir(path, target=target, verify=False), np.load(path.with_suffix(".npz"))
    op_types = [node.op_type for node in model.graph.node]
    assert op_types.count("SplitV" if target == "custom" else "Split") == 1
    assert "Slice" not in op_types
    outputs = sv.session(model).run(None, {"x": data["in0_x"]})
    assert len(outputs) == len(data) - 1
    for index, output in enumerate(outputs):
        np.testing.assert_allclose(output, data[f"out0_{index}"], atol=1e-5)


# Nets of the sweep, as MindSpore 2.0.0 saved and ran them.
SAVED = sorted(Path(__file__).parent.glob("mindspore_2_0/*.mindir"))


@pytest.mark.parametrize(
    "path", SAVED + sorted(SHARED.glob("cases/mindir/*.mindir")), ids=lambda p: p.stem
)
def test_files_give_what_mindspore_gave(path):
    session, data = sv.session(from_mindir(path, verify=False)), np.load(path.with_suffix(".npz"))
    for run in sorted({name[2] for name in data if name.startswith("in")}):
        feeds = {name[4:]: data[name] for name in data if name.startswith(f"in{run}_")}
        expected = [data[name] for name in data if name.startswith(f"out{run}_")]
        for got, want in zip(session.run(None, feeds), expected, strict=True):
            np.testing.assert_allclose(got, want, 1e-4, 1e-5, strict=True)
