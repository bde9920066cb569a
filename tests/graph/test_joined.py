"""Joined tensors: the right bytes by every way out, and nothing read before."""

import tracemalloc

import ml_dtypes
import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime
import pytest

from splitv_onnx import files
from splitv_onnx.errors import ModelError
from splitv_onnx.files.external import Extent
from splitv_onnx.graph import facts
from splitv_onnx.graph.builder import Builder, Names
from splitv_onnx.graph.joined import can_join, join

ROWS = {"a": 300, "b": 2, "c": 500, "d": 400}


def write_tables(path, width=4):
    """Table `b` is small enough to stay in the model file."""
    rng = np.random.default_rng(0)
    tables = {name: rng.random((rows, width), np.float32) for name, rows in ROWS.items()}
    model = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["": 18]>
        g (int64[n] ids) => (float[n, w] y, float[n, w] z) { y = Gather(a, ids)  z = Gather(d, ids) }
    """)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(t, n) for n, t in tables.items())
    onnx.save(model, path, save_as_external_data=True, location="tables.data")
    return np.concatenate([tables[name] for name in "cba"])


def join_tables(model, initializers=True):
    a, b, c = (model.graph.initializers.pop(name).const_value for name in "abc")
    width = a.shape[1]
    builder = Builder(18, Names(), "joined", initializers=initializers)
    value = builder.stored(join([join([c, b], [502 * width]), a], [802, width]), "table")
    gather = model.graph[0]
    gather.replace_input_with(0, value)
    gather.prepend(builder.nodes)
    for initializer in builder.initializers:
        model.graph.register_initializer(initializer)
    return value


def looked_up(stored):
    ids = np.arange(-400, 400)
    session = onnxruntime.InferenceSession(stored, providers=["CPUExecutionProvider"])
    return session.run(["y"], {"ids": ids})[0], ids


def by_save(model, source, path):
    files.save(files.to_proto(model), path, source=source)
    return str(path)


def by_onnx_ir(model, path, **options):
    ir.save(model, path, **options)
    return str(path)


WAYS_OUT = {
    "save": by_save,
    "in place": lambda model, source, _: by_save(model, source, source),
    "clone": lambda model, *paths: by_save(model.clone(), *paths),
    "reloaded": lambda model, *paths: by_save(files.load(files.to_proto(model)), *paths),
    "hand back": lambda model, source, _: files.hand_back(model, source).SerializeToString(),
    "onnx_ir external": lambda model, _, path: by_onnx_ir(model, path, external_data="new.data"),
}


@pytest.mark.parametrize("initializers", [True, False])
@pytest.mark.parametrize(
    ("way", "load"),
    [(way, files.load) for way in WAYS_OUT if way != "onnx_ir external"]
    + [(way, ir.load) for way in WAYS_OUT if way != "hand back"],
)
def test_every_way_out(tmp_path, way, load, initializers):
    source = tmp_path / "model.onnx"
    expected = write_tables(source)
    model = load(source)
    value = join_tables(model, initializers)
    rows, ids = looked_up(WAYS_OUT[way](model, source, tmp_path / "out.onnx"))
    np.testing.assert_array_equal(rows, expected[ids])
    np.testing.assert_array_equal(facts.constant_of(value), expected)


def test_loadable_and_plain_onnx_ir_save(tmp_path):
    expected = write_tables(tmp_path / "model.onnx")
    model = ir.load(tmp_path / "model.onnx")
    join_tables(model)
    with files.loadable(model) as stored:
        for each in (stored, by_onnx_ir(model, tmp_path / "out.onnx")):
            rows, ids = looked_up(each)
            np.testing.assert_array_equal(rows, expected[ids])


def test_nothing_is_read_until_saving(tmp_path, monkeypatch):
    write_tables(tmp_path / "model.onnx")
    monkeypatch.setattr(Extent, "chunks", None)
    model = files.load(tmp_path / "model.onnx")
    join_tables(model)
    assert files.to_proto(model.clone()).ByteSize() < 2000


def test_saving_in_place_streams_and_needs_only_the_new_file(tmp_path, monkeypatch):
    source, old = tmp_path / "model.onnx", tmp_path / "tables.data"
    expected = write_tables(source, width=2000)
    before = old.read_bytes()
    monkeypatch.setattr(files.external, "_CHUNK_BYTES", 2**16)
    model = files.load(source)
    tracemalloc.start()
    join_tables(model)
    data = files.save(files.to_proto(model), source, source=source)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(before) / 10
    assert old.read_bytes() == before
    assert data.stat().st_size <= len(before) + 2**16
    old.unlink()
    rows, ids = looked_up(str(source))
    np.testing.assert_array_equal(rows, expected[ids])


def test_a_replaced_data_file_is_not_read_at_the_old_places(tmp_path):
    write_tables(tmp_path / "model.onnx")
    model = ir.load(tmp_path / "model.onnx")
    value = join_tables(model)
    ir.save(model, tmp_path / "model.onnx", external_data="tables.data")
    with pytest.raises(ModelError, match="was replaced while in use"):
        facts.constant_of(value)


@pytest.mark.parametrize("dtype", [np.int8, np.bool_, ml_dtypes.bfloat16, ml_dtypes.int4])
def test_types(dtype):
    arrays = [np.arange(count).astype(dtype) for count in (4, 0, 2)]
    joined = join([ir.Tensor(array) for array in arrays], [3, 2])
    np.testing.assert_array_equal(joined.numpy(), np.concatenate(arrays).reshape(3, 2))


def test_what_cannot_be_joined():
    floats = ir.tensor([1.0, 2.0], dtype=ir.DataType.FLOAT)
    lost = ir.ExternalTensor("x.data", 0, 8, ir.DataType.FLOAT, shape=ir.Shape([2]), name="x")
    assert not any(map(can_join, [lost, ir.Tensor(np.zeros(3, ml_dtypes.int4)), None]))
    for parts, shape in ([floats, lost], [4]), ([floats, ir.tensor([1])], [3]), ([floats], [3]):
        with pytest.raises(ValueError):
            join(parts, shape)
