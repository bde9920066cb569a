"""Live MindSpore nets and the files that MindSpore saves of them."""

import os
import subprocess
import sys

import numpy as np
import onnx
import pytest
from converters.mindspore_nets import Apply, ms, run_eagerly

import splitv_onnx as sv
from splitv_onnx.converters._mindir import rules
from splitv_onnx.errors import ModelError, SplitVWarning, UsageError, VerificationError

nn, ops, mint = ms.nn, ms.ops, ms.mint
export, from_mindir = sv.converters.mindspore.export, sv.converters.mindspore.from_mindir

# A skipped check is a warning, and must not pass for a check.
pytestmark = pytest.mark.filterwarnings("error:the model:splitv_onnx.errors.SplitVWarning")

X = np.arange(12, dtype=np.float32).reshape(2, 6)
FREE = {"x": {0: "batch", 1: "width"}}
GLOBAL_SPLIT = ops.SplitV([1, -1, 2], 1, 3)


class Block(nn.Cell):
    """Convolutions around a split, and a head whose reshape needs the batch size."""

    def __init__(self):
        super().__init__()
        self.stem = nn.SequentialCell(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU())
        self.split = ops.SplitV([2, -1, 1], 1, 3)
        self.middle = nn.Conv2d(5, 5, 3, has_bias=True)
        self.drop = nn.Dropout(p=0.5)
        self.head = nn.Dense(8, 4)

    def pieces(self, y):
        return self.split(y)

    def construct(self, x):
        a, b, c = self.pieces(self.stem(x))
        y = ops.cat([c, self.middle(b), a], 1)
        return self.head(self.drop(y.reshape(x.shape[0], 8, -1).mean(2)))


class SlicedBlock(Block):
    def pieces(self, y):
        return y[:, :2], y[:, 2:-1], y[:, -1:]


def sliced_twin(block):
    twin = SlicedBlock().set_train(False)
    for theirs, ours in zip(twin.get_parameters(), block.get_parameters(), strict=True):
        theirs.set_data(ours.value())
    return lambda x: run_eagerly(twin, x).asnumpy()


def images(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def op_types(model):
    return [node.op_type for node in model.graph.node]


def run(model, x):
    return sv.session(model).run(None, {"x": x})


def assert_pieces(model, x, edges, axis=1):
    for got, want in zip(run(model, x), np.split(x, edges, axis), strict=True):
        np.testing.assert_array_equal(got, want, strict=True)


def save(net, folder, x):
    ms.export(net, x, file_name=str(folder / "net"), file_format="MINDIR")
    return folder / "net.mindir"


def unknown(*shape):
    return ms.Tensor(shape=shape, dtype=ms.float32)


@pytest.mark.parametrize(
    ("target", "opset", "node"),
    [("auto", None, "Split"), ("standard", 11, "Split"), ("custom", 18, "SplitV")],
)
def test_whole_net_at_any_image_size(target, opset, node, tmp_path):
    net = Block()
    model = export(
        net,
        ms.Tensor(images(2, 3, 8, 8)),
        dynamic_axes={"x": [0, 2, -1]},
        target=target,
        opset=opset,
        path=tmp_path / "block.onnx",
    )
    assert op_types(model).count(node) == 1
    assert "Slice" not in op_types(model)
    assert {entry.domain: entry.version for entry in model.opset_import}[""] == (opset or 13)
    onnx.checker.check_model(tmp_path / "block.onnx", full_check=True)
    x = images(5, 3, 7, 11)
    np.testing.assert_allclose(run(tmp_path / "block.onnx", x)[0], sliced_twin(net)(x), atol=1e-5)


@pytest.mark.parametrize("target", ["auto", "standard", "custom"])
def test_rest_of_a_dynamic_axis(target):
    model = export(Apply(GLOBAL_SPLIT), X, dynamic_axes=FREE, target=target)
    assert ("SplitV" in op_types(model)) == (target != "standard")
    for width in (3, 6, 11):
        assert_pieces(model, images(4, width), [1, width - 2])


def from_a_global(x):
    return GLOBAL_SPLIT(x)


def made_on_the_spot(x):
    return ops.SplitV((-1, 4), -1, 2)(x)


def mint_sizes(x):
    return mint.split(x, [1, 3, 2], 1)


def mint_piece_length(x):
    return mint.split(x, 4, -1)


def mint_chunk(x):
    return mint.chunk(x, 2, 1)


def mint_fewer_chunks(x):
    return mint.chunk(x, 4, 1)


def ops_sizes(x):
    return ops.split(x, [5, 1], 1)


def method_piece_length(x):
    return x.split(5, 1)


def ops_equal(x):
    return ops.Split(1, 3)(x)


def mint_computed_rest(x):
    return mint.split(x, [2, x.shape[1] - 2], 1)


@pytest.mark.parametrize(
    ("function", "edges"),
    [
        (from_a_global, [1, 4]),
        (made_on_the_spot, [2]),
        (mint_sizes, [1, 4]),
        (mint_piece_length, [4]),
        (mint_chunk, [3]),
        (mint_fewer_chunks, [2, 4]),
        (ops_sizes, [5]),
        (method_piece_length, [5]),
        (ops_equal, [2, 4]),
    ],
)
def test_every_spelling_is_one_split(function, edges):
    model = export(Apply(function), X, dynamic_axes={"x": {0: "batch"}})
    assert op_types(model) == ["Split"]
    assert_pieces(model, images(3, 6), edges)


@pytest.mark.parametrize(
    ("function", "width", "edges"),
    [(mint_chunk, 9, [5]), (ops_equal, 9, [3, 6]), (mint_computed_rest, 9, [2])],
)
def test_sizes_that_follow_a_dynamic_axis(function, width, edges):
    model = export(Apply(function), X, dynamic_axes=FREE)
    assert "Slice" not in op_types(model)
    assert_pieces(model, images(3, width), edges)


def scaled_by_length(x):
    return GLOBAL_SPLIT(x)[1].reshape(x.shape[0], 1, -1) / x.shape[1]


def test_lengths_are_not_baked_in():
    model = export(Apply(scaled_by_length), X, dynamic_axes=FREE)
    x = images(5, 10)
    np.testing.assert_allclose(run(model, x)[0], x[:, None, 1:-2] / 10, rtol=1e-6)


class Lookup(nn.Cell):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(10, 6)

    def construct(self, ids, weights):
        return ops.SplitV([-1, 2], 2, 2)(self.table(ids) * weights[..., None])


def test_names_of_inputs_outputs_and_axes():
    net, ids = Lookup(), np.array([[1, 9, 3]], np.int32)
    axes = {0: "batch", 1: "tokens"}
    model = export(
        net,
        ids,
        images(1, 3),
        output_names=["word", "position"],
        dynamic_axes={"ids": axes, "weights": axes},
    )
    declared = {
        value.name: [dim.dim_param or dim.dim_value for dim in value.type.tensor_type.shape.dim]
        for value in (*model.graph.input, *model.graph.output)
    }
    assert declared == {
        "ids": ["batch", "tokens"],
        "weights": ["batch", "tokens"],
        "word": ["batch", "tokens", 4],
        "position": ["batch", "tokens", 2],
    }
    renamed = export(net, ids, images(1, 3), input_names=["a", "b"], verify=False)
    assert [value.name for value in renamed.graph.input] == ["a", "b"]


@pytest.mark.parametrize("dtype", [np.float16, np.int32, np.int64, np.uint8])
def test_element_types(dtype):
    assert_pieces(export(Apply(GLOBAL_SPLIT), X.astype(dtype)), X.astype(dtype), [1, 4])


def test_a_bfloat16_example():
    model = export(Apply(GLOBAL_SPLIT), ms.Tensor(X, ms.bfloat16), verify=False)
    assert model.graph.output[1].type.tensor_type.elem_type == onnx.TensorProto.BFLOAT16


class Attention(nn.Cell):
    def __init__(self):
        super().__init__()
        self.norm, self.qkv = nn.LayerNorm((8,)), nn.Dense(8, 24)

    def construct(self, x):
        batch, steps, _ = x.shape
        parts = mint.split(self.qkv(self.norm(x)), 8, -1)
        q, k, v = [part.reshape(batch, steps, 2, 4).swapaxes(1, 2) for part in parts]
        future = ops.triu(ops.ones((steps, steps)), 1) > 0
        weights = ops.softmax((q @ k.swapaxes(-1, -2)).masked_fill(future, -1e9), -1)
        y = (weights @ v).swapaxes(1, 2).reshape(batch, steps, 8)
        y += x
        return y


@pytest.mark.parametrize("opset", [11, 21])
def test_causal_attention_at_any_length(opset):
    model = export(Attention(), images(2, 5, 8), dynamic_axes={"x": [0, 1]}, opset=opset)
    assert op_types(model).count("Split") == 1
    x = images(1, 9, 8)
    np.testing.assert_allclose(run(model, x)[0][:, :4], run(model, x[:, :4])[0], atol=1e-5)


def python_sees_the_length(x):
    return x * (1 if ops.is_sequence_value_unknown(x.shape) else x.shape[1] // 6)


def test_a_baked_length_is_caught_at_the_second_shape(tmp_path):
    net, x = Apply(python_sees_the_length), images(2, 11)
    with pytest.raises(VerificationError, match=r"shape \[2, 12\].*baked in.*verify=False"):
        export(net, x, dynamic_axes={"x": [1]}, path=tmp_path / "net.onnx")
    assert not list(tmp_path.iterdir())
    assert export(net, x, dynamic_axes={"x": [1]}, verify=False).graph.output


def test_a_wrong_rule_is_caught(monkeypatch, tmp_path):
    monkeypatch.setitem(rules.RULES, "ReLU", rules.RULES["Tanh"])
    x = images(2, 3, 8, 8)
    with pytest.raises(VerificationError, match="differs from MindSpore"):
        export(Block(), x)
    with pytest.raises(VerificationError, match="differs from MindSpore"):
        from_mindir(save(Block(), tmp_path, ms.Tensor(x)))


def test_a_net_that_needs_ascend_warns_that_it_is_unchecked():
    with pytest.warns(SplitVWarning, match="not checked, since MindSpore cannot run it.*Gelu"):
        model = export(Apply(mint.nn.GELU()), X)
    assert "Erf" in op_types(model)


def too_large(x):
    return ops.SplitV([3, 4, -1], 1, 3)(x)


def unknown_operator(x):
    return ops.lgamma(GLOBAL_SPLIT(x)[0])


def writes_to_a_view(x):
    y = x * 2
    first, _ = mint.chunk(y, 2, 1)
    first += 1
    return y


def uses_pooling_indices(x):
    return ops.max_pool2d(x[None, None], 2, return_indices=True)[1] + 1


@pytest.mark.parametrize(
    ("function", "axes", "message"),
    [
        (too_large, None, r"\[3, 4, -1\] needs at least 7, but the dimension is 6"),
        (mint_piece_length, FREE, "take that axis out of dynamic_axes"),
        (unknown_operator, None, "Lgamma at .* cannot export this operator"),
        (writes_to_a_view, None, r"write `x = x \+ y`"),
        (uses_pooling_indices, None, "result 1 of MaxPoolWithArgmaxV2"),
    ],
)
def test_refusals_name_their_cause(function, axes, message):
    with pytest.raises(ModelError, match=message):
        export(Apply(function), X, dynamic_axes=axes)


@pytest.mark.parametrize(
    ("inputs", "options", "message"),
    [
        ((), {}, "give an example"),
        ((X, X), {}, r"2 inputs do not fit construct\(x\)"),
        ((3,), {}, "must be a Tensor or a numpy array"),
        (({1, 2},), {}, "input 'x' must be a Tensor.*got set"),
        ((unknown(None, 6),), {}, "holds no data"),
        ((X,), {"dynamic_axes": {"y": [0]}}, "names 'y', but the inputs are x"),
        ((X,), {"dynamic_axes": {"x": [2]}}, r"axes in \[-2, 2\)"),
        ((X,), {"dynamic_axes": {"x": {0: "n", 1: "n"}}}, "are 2 and 6 long"),
        ((X,), {"input_names": "x"}, "list of different names"),
        ((X,), {"output_names": ["a"]}, "1 names, but the net returns 3"),
        ((X,), {"output_names": ["x", "y", "z"]}, "both an input and an output"),
        ((X,), {"target": "fast"}, "target"),
    ],
)
def test_wrong_calls(inputs, options, message):
    with pytest.raises(UsageError, match=message):
        export(Apply(GLOBAL_SPLIT), *inputs, **options)


def state_of(net):
    from mindspore.ops.function import array_func

    return {
        "cells": [
            (name, cell.training, dict(cell.get_flags()), cell.phase, set(cell.compile_cache))
            for name, cell in net.cells_and_names()
        ],
        "weights": [(p.name, p.asnumpy().tobytes()) for p in net.get_parameters()],
        "split": dict(vars(net.split)),
        "classes": [dict(vars(c)) for c in (ops.SplitV, ops.auto_generate.ChunkView)],
        "functions": dict(vars(array_func)),
        "context": [ms.get_context(name) for name in ("mode", "jit_syntax_level")],
        "environment": dict(os.environ),
    }


@pytest.mark.parametrize("channels", [3, 4], ids=["success", "error"])
def test_mindspore_is_left_as_found(channels, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    net = Block().set_train(True)
    net.stem.set_train(False)
    before = state_of(net)
    if channels == 3:
        export(net, images(2, channels, 8, 8))
    else:
        with pytest.raises(ModelError, match="MindSpore cannot compile the net"):
            export(net, images(2, channels, 8, 8))
    assert state_of(net) == before
    assert capfd.readouterr() == ("", "")
    assert not list(tmp_path.iterdir())
    saved = save(net, tmp_path, ms.Tensor(images(2, 3, 8, 8))).read_bytes()
    assert b"SplitV" in saved
    assert b"StandIn" not in saved


def test_export_sees_new_weights_and_ignores_earlier_compilations(tmp_path):
    net, x = Block(), images(2, 3, 8, 8)
    save(net, tmp_path, ms.Tensor(x))
    export(net, x, verify=False)
    net.head.bias.set_data(ms.Tensor([1.0, 2.0, 3.0, 4.0]))
    np.testing.assert_allclose(run(export(net, x), x)[0], sliced_twin(net)(x), atol=1e-5)


def test_export_in_graph_mode():
    ms.set_context(mode=ms.GRAPH_MODE)
    try:
        assert_pieces(export(Apply(GLOBAL_SPLIT), X), X, [1, 4])
        assert ms.get_context("mode") == ms.GRAPH_MODE
    finally:
        ms.set_context(mode=ms.PYNATIVE_MODE)


def test_saved_net(tmp_path):
    net, x = Block(), images(2, 3, 8, 8)
    model = from_mindir(save(net, tmp_path, ms.Tensor(x)))
    assert op_types(model).count("Split") == 1
    assert "Slice" not in op_types(model)
    np.testing.assert_allclose(run(model, x)[0], sliced_twin(net)(x), atol=1e-5)


def test_saved_net_with_the_split_of_an_older_release(tmp_path):
    net = Apply(ops.auto_generate.SplitTensor(), 4, 1)
    assert_pieces(from_mindir(save(net, tmp_path, ms.Tensor(X))), X, [4])


def test_saved_net_with_a_dynamic_batch(tmp_path):
    net, x = Block(), images(5, 3, 8, 8)
    model = from_mindir(save(net, tmp_path, unknown(None, 3, 8, 8)))
    np.testing.assert_allclose(run(model, x)[0], sliced_twin(net)(x), atol=1e-5)


def indexes_the_pieces(x):
    _, rest, last = GLOBAL_SPLIT(x)
    return rest[..., 0], rest[:, 1:, None, ..., 1], last[None, 0, ..., None, 1:, None]


def test_saved_net_in_which_splitv_lost_the_rank(tmp_path):
    path = save(Apply(indexes_the_pieces), tmp_path, unknown(None, None, 4, 3))
    x = images(2, 7, 4, 3)
    rest, last = x[:, 1:-2], x[:, -2:]
    expected = [rest[..., 0], rest[:, 1:, None, ..., 1], last[None, 0, ..., None, 1:, None]]
    np.testing.assert_equal(run(from_mindir(path), x), expected)


class LayersOnPieces(nn.Cell):
    """These layers ask for the rank and the shape of what they are given."""

    def __init__(self, split):
        super().__init__()
        self.split, self.dense, self.pool = split, nn.Dense(4, 3), nn.AvgPool2d(2, 2)

    def construct(self, x):
        first, rest, _ = self.split(x)
        return self.dense(rest), self.pool(first), rest.flatten(start_dim=1), rest.swapaxes(1, 2)


def slices(x):
    return x[:, :1], x[:, 1:-2], x[:, -2:]


def test_saved_layers_after_splitv_lost_the_rank(tmp_path):
    net, x = LayersOnPieces(GLOBAL_SPLIT), images(3, 7, 6, 4)
    model = from_mindir(save(net, tmp_path, unknown(None, None, 6, 4)), verify=False)
    assert "If" not in op_types(model)
    twin = LayersOnPieces(slices)
    twin.dense = net.dense
    for got, want in zip(run(model, x), run_eagerly(twin, x), strict=True):
        np.testing.assert_allclose(got, want.asnumpy(), atol=1e-5)


def scaled_by_last_length(x):
    rest = GLOBAL_SPLIT(x)[1]
    return rest.flatten(start_dim=1) / rest.shape[-1]


def test_an_index_that_mindspore_saves_wrongly_is_flagged_and_spares_the_live_net(tmp_path):
    net, x = Apply(scaled_by_last_length), images(2, 5, 8)
    with pytest.warns(SplitVWarning, match=r"reads shape\[0\].*export the live net"):
        from_mindir(save(net, tmp_path, unknown(None, 5, 8)), verify=False)
    model = export(net, x, dynamic_axes={"x": [0]})
    np.testing.assert_array_equal(run(model, x)[0], x[:, 1:3].reshape(2, 16) / 8)


def test_saved_net_whose_input_has_no_rank(tmp_path):
    path = save(Apply(GLOBAL_SPLIT), tmp_path, ms.Tensor(shape=None, dtype=ms.float32))
    with pytest.raises(UsageError, match="--shape x="):
        from_mindir(path)
    assert_pieces(from_mindir(path, shapes={"x": ("batch", "n")}), images(3, 9), [1, 7])


def test_saved_net_with_weights_beside_it(tmp_path, monkeypatch):
    monkeypatch.setattr(ms.train.serialization, "TOTAL_SAVE", 0)
    net, x = Block(), images(2, 3, 8, 8)
    save(net, tmp_path, ms.Tensor(x))
    for model in (from_mindir(tmp_path / "net_graph.mindir"), export(net, x)):
        np.testing.assert_allclose(run(model, x)[0], sliced_twin(net)(x), atol=1e-5)


def test_net_saved_in_training_mode_is_refused(tmp_path):
    path = save(Block().set_train(True), tmp_path, ms.Tensor(images(2, 3, 8, 8)))
    with pytest.raises(ModelError, match=r"set_train\(False\)"):
        from_mindir(path)


def test_command_converts_a_saved_net_quietly(tmp_path):
    save(Apply(mint_sizes), tmp_path, unknown(None, 6))
    command = [sys.executable, "-m", "splitv_onnx", "convert", "net.mindir", "-o", "net.onnx"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "Traceback" not in result.stderr
    assert "WARNING" not in result.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["net.mindir", "net.onnx"]
    assert_pieces(tmp_path / "net.onnx", images(3, 6), [1, 4])
