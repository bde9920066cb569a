"""What a user of the MindSpore exporter passes, is told, and gets back."""

import re
import warnings

import numpy as np
import onnx
import pytest
from converters.mindspore_nets import Apply, leaves, ms, randomized, run_eagerly

import splitv_onnx as sv
from splitv_onnx.errors import ModelError, SplitVWarning

nn, ops, mint = ms.nn, ms.ops, ms.mint
export, from_mindir = sv.converters.mindspore.export, sv.converters.mindspore.from_mindir

pytestmark = pytest.mark.filterwarnings("error::splitv_onnx.errors.SplitVWarning")

BATCH = {"x": {0: "batch"}}
SPLIT = ops.SplitV([4, -1], 1, 2)


def values(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def run(model, **feeds):
    return sv.session(model).run(None, feeds)


def declared(values):
    return {
        x.name: [dim.dim_param or dim.dim_value for dim in x.type.tensor_type.shape.dim]
        for x in values
    }


def op_types(model):
    return [node.op_type for node in model.graph.node]


def save(net, folder, *shape):
    x = ms.Tensor(shape=shape, dtype=ms.float32)
    ms.export(net, x, file_name=str(folder / "net"), file_format="MINDIR")
    return folder / "net.mindir"


class Structured(nn.Cell):
    def construct(self, levels, scale, mask, options):
        total = (levels[0] + levels[1]) * scale
        if mask is not None:
            total = total * mask
        if options["mode"] == "shift":
            total = total + options["shift"]
        return {"total": total, "parts": [levels[0] * 2, {"last": -levels[1]}]}


def test_nested_arguments_and_the_keys_of_a_result():
    a, b, shift = values(2, 3), values(2, 3) ** 2, values(3)
    model = export(
        Structured(),
        [a, ms.Tensor(b)],
        0.5,
        None,
        {"mode": "shift", "shift": shift},
        dynamic_axes={"levels_0": {0: "n"}, "levels_1": {0: "n"}},
    )
    assert list(declared(model.graph.input)) == ["levels_0", "levels_1", "options_shift"]
    names = ["total", "parts_0", "parts_1_last"]
    assert declared(model.graph.output) == {name: ["n", 3] for name in names}
    outputs = run(model, levels_0=a, levels_1=b, options_shift=shift)
    np.testing.assert_allclose(outputs, [(a + b) / 2 + shift, a * 2, -b], rtol=1e-6)


def with_a_dict(x):
    return x + 1, {"x": x * 2}


def test_a_key_gives_way_to_an_input_and_to_output_names():
    names = list(declared(export(Apply(with_a_dict), values(2), verify=False).graph.output))
    assert names[0] == "output_0"
    assert re.fullmatch(r"x_\d+", names[1])
    model = export(Apply(with_a_dict), values(2), output_names=["a", "b"], verify=False)
    assert list(declared(model.graph.output)) == ["a", "b"]


class Exotic(nn.Cell):
    def __init__(self):
        super().__init__()
        self.inner = Apply(ops.lgamma)

    def construct(self, x):
        return ops.cumprod(self.inner(x), 1), ops.cummax(x, 0)[0]


def test_all_that_is_missing_is_told_at_once():
    with pytest.raises(ModelError) as caught:
        export(Exotic(), values(2, 3), dynamic_axes=BATCH)
    for expected in (
        "3 things stop the export",
        r"Lgamma at '.*inner-Apply/.*comes from lgamma",
        "CumProd at .*comes from cumprod",
        "Cummax at .*comes from cummax",
        "Static shapes would not be enough",
    ):
        assert re.search(expected, str(caught.value))


def rows(x):
    return ops.unstack(x, 0)


def test_a_static_export_is_offered_where_it_works(tmp_path):
    with pytest.raises(ModelError, match="does export with static shapes"):
        export(Apply(rows), values(2, 3), dynamic_axes=BATCH)
    path = save(Apply(rows), tmp_path, None, 3)
    with pytest.raises(ModelError, match="Only the dynamic axes are in the way"):
        from_mindir(path)
    assert len(from_mindir(path, shapes={"x": (2, 3)}, verify=False).graph.output) == 2
    with pytest.warns(SplitVWarning, match="fixed the inputs at `shapes`"):
        model = sv.optimize(path, shapes={"x": (2, 3)})
    np.testing.assert_array_equal(run(model, x=values(2, 3)), values(2, 3))


def misfit(x):
    return ops.matmul(x + 1, x)


def test_a_compile_error_names_the_users_line():
    with pytest.raises(ModelError) as caught:
        export(Apply(misfit), values(2, 3))
    line = misfit.__code__.co_firstlineno + 1
    assert f"{__file__}:{line}: return ops.matmul(x + 1, x)" in str(caught.value)
    assert "site-packages" not in str(caught.value)


TWO_ROWS = ms.Tensor(values(2, 6))


def reshaped_to_two(x):
    return x.reshape(2, 3, 2)


def added_to_two(x):
    return x + TWO_ROWS


def joined_to_two(x):
    return ops.cat([x, TWO_ROWS], 1)


def multiplied_as_two(x):
    return ops.matmul(x.reshape(2, -1), TWO_ROWS.T)


@pytest.mark.parametrize(
    "function", [reshaped_to_two, added_to_two, joined_to_two, multiplied_as_two]
)
def test_a_baked_batch_is_not_declared_dynamic(function):
    with pytest.warns(SplitVWarning, match="'batch' is not dynamic, but fixed at 2, since .* at '"):
        model = export(Apply(function), values(2, 6), dynamic_axes=BATCH)
    assert declared(model.graph.input) == {"x": [2, 6]}


def squeezed(x):
    return x.squeeze(), mint.squeeze(x, 0), mint.squeeze(x, (0, 2))


def test_an_output_squeezed_on_a_dynamic_axis_loses_it_only_at_1():
    model = export(Apply(squeezed), values(2, 3, 1), dynamic_axes=BATCH, verify=False)
    for batch, shapes in ((1, [(3,), (3, 1), (3,)]), (4, [(4, 3), (4, 3, 1), (4, 3)])):
        assert [y.shape for y in run(model, x=values(batch, 3, 1))] == shapes


def squeezed_and_used(x):
    return x.squeeze() * 2


def test_a_squeeze_inside_the_net_warns_and_its_output_follows():
    with pytest.warns(SplitVWarning, match="squeezed on a dynamic axis.*where it is 1 long"):
        model = export(Apply(squeezed_and_used), values(2, 3, 1), dynamic_axes=BATCH)
    for x in (values(1, 3, 1), values(4, 3, 1)):
        np.testing.assert_array_equal(run(model, x=x)[0], x.squeeze() * 2, strict=True)


class Dense(nn.Cell):
    def construct(self, x):
        return x.reshape(-1, x.shape[0])


class AfterSplit(nn.Cell):
    def __init__(self, head):
        super().__init__()
        self.head = head

    def construct(self, x):
        return self.head(SPLIT(x)[0])


def test_a_cell_merely_named_dense_warns_each_time_and_keeps_its_index(tmp_path):
    path, x = save(AfterSplit(Dense()), tmp_path, None, 6), values(2, 6)
    with warnings.catch_warnings(record=True, action="default") as caught:
        models = [from_mindir(path, verify=False) for _ in range(2)]
    assert [bool(re.search(r"head-Dense.*shape\[0\]", str(w.message))) for w in caught] == [
        True
    ] * 2
    np.testing.assert_array_equal(run(models[0], x=x)[0], x[:, :4].reshape(4, 2), strict=True)


def test_two_biases_of_a_bare_lstm_are_read_as_a_cpu_does():
    states = [ms.Tensor(values(1, 2, 2))] * 2
    net = Apply(ops.LSTM(3, 2, 1, True, False, 0.0), *states, ms.Tensor(values(56, 1, 1)))
    with pytest.warns(SplitVWarning, match="two biases"):
        model = export(First(net), values(4, 2, 3), verify=False)
    expected = leaves(run_eagerly(net, values(4, 2, 3)))[0]
    np.testing.assert_allclose(run(model, x=values(4, 2, 3))[0], expected, atol=1e-5)


class First(nn.Cell):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def construct(self, x):
        return self.layer(x)[0]


def foldable(graph):
    constants = {weight.name for weight in graph.initializer}
    return [node.op_type for node in graph.node if set(node.input) - {""} <= constants]


def test_an_lstm_is_folded_and_keeps_the_batch():
    net = randomized(First(nn.LSTM(3, 2, 2, batch_first=True, bidirectional=True)))
    model = export(net, values(2, 5, 3), dynamic_axes={"x": {0: "batch", 1: "steps"}})
    assert not foldable(model.graph)
    assert op_types(model).count("LSTM") == 4
    assert declared(model.graph.output) == {"output_0": ["batch", "steps", 4]}


def decoded(x):
    y = ops.sigmoid(x.reshape(-1, 2, 6, 4).swapaxes(2, 3))
    y[..., 0:2] = y[..., 0:2] * 2 - 0.5
    y[..., 2:4] = y[..., 2:4] ** 2
    return y.reshape(x.shape[0], -1, 6), ops.tile(x, (1, 2)).reshape(-1, 48).reshape(-1, 96)


@pytest.mark.parametrize("axes", [None, BATCH], ids=["static", "dynamic"])
def test_a_detector_head_needs_no_grid_of_positions(axes):
    model = export(Apply(decoded), values(2, 48), dynamic_axes=axes)
    onnx.checker.check_model(model, full_check=True)
    assert not {"ScatterND", "Range", "If"} & set(op_types(model))
    batch = "batch" if axes else 2
    assert list(declared(model.graph.output).values()) == [[batch, 8, 6], [batch, 96]]


def halved_until_small(x):
    steps = ms.Tensor(0)
    while x.abs().max() > 1:
        x, steps = x / 2, steps + 1
    return x, steps


@pytest.mark.parametrize(("largest", "steps"), [(0.5, 0), (1.5, 1), (100, 7)])
def test_while_is_a_loop(largest, steps):
    model = export(Apply(halved_until_small), values(2, 3), dynamic_axes=BATCH, verify=steps == 1)
    assert op_types(model).count("Loop") == 1
    x = np.full((4, 3), largest, np.float32)
    np.testing.assert_equal(run(model, x=x), [x / 2**steps, steps])
