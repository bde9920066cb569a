"""Each rule for MindSpore's primitives, against MindSpore run eagerly.

`mint` layers that have no CPU kernel are compared with the `nn` layers that mean the same.
"""

import numpy as np
import pytest
from converters.mindspore_nets import Apply, leaves, ms, randomized, run_eagerly

import splitv_onnx as sv

nn, ops, mint = ms.nn, ms.ops, ms.mint

IMAGE, OTHER_IMAGE = (2, 4, 6, 8), (3, 4, 9, 12)
FREE_AXES = {0: "batch", 2: "height", 3: "width"}


class Each(nn.Cell):
    """Several layers on one input, with random weights and statistics."""

    def __init__(self, *layers):
        super().__init__()
        self.layers = nn.CellList(list(layers))
        randomized(self)

    def construct(self, x):
        return [layer(x) for layer in self.layers]


def assert_exports(net, shape=IMAGE, other_shape=None, free_axes=FREE_AXES, oracle=None):
    """With `other_shape`, export with dynamic axes and compare there too."""
    net = net if isinstance(net, nn.Cell) else Apply(net)
    generator = np.random.default_rng(1)
    inputs = [generator.normal(0, 2, s).astype(np.float32) for s in (shape, other_shape) if s]
    axes = {"x": free_axes} if other_shape else None
    model = sv.converters.mindspore.export(net, inputs[0], dynamic_axes=axes, verify=False)
    session = sv.session(model)
    for x in inputs:
        expected = leaves(run_eagerly(oracle or net, x))
        for index, pair in enumerate(zip(session.run(None, {"x": x}), expected, strict=True)):
            got, want = pair
            assert got.shape == want.shape, f"output {index}"
            np.testing.assert_allclose(got, want, 2e-4, 2e-4, err_msg=f"output {index}")


def unary(x):
    unit, positive = ops.tanh(x) * 0.9, ops.abs(x) + 1
    return (
        (ops.acos(unit), ops.asin(unit), ops.atanh(unit), ops.atan(x), ops.asinh(x), ops.tan(unit)),
        (ops.acosh(positive), ops.log(positive), ops.log2(positive), ops.log10(positive)),
        (ops.log1p(positive), ops.sqrt(positive), ops.rsqrt(positive), ops.reciprocal(positive)),
        (ops.ceil(x), ops.floor(x), ops.round(x), ops.sign(x), -x, ops.square(x), ops.erf(x)),
        (ops.sin(x), ops.cos(x), ops.sinh(x), ops.cosh(x), ops.exp(x), ops.expm1(x), ops.isnan(x)),
    )


def binary(x):
    y = ops.abs(x[:, :1]) + 0.5
    return (
        (x + y, x - y, x * y, x / y, y**x, x // y, x % y, x + 1, 2 - x, x * 2.5, x / 3, x**2, 2**x),
        (ops.maximum(x, y), ops.minimum(x, y), ops.addn([x, x, x]), ops.RealDiv()(x, y)),
        (mint.add(x, y, alpha=2), mint.sub(x, y, alpha=3), ops.div(x, y, rounding_mode="trunc")),
        (ops.div(x, y, rounding_mode="floor"), ops.clamp(x, -1, 2), ops.clamp(x, min=0.5)),
        (ops.clamp(x, -y, y), ops.where(x > y, x, 0.0), x.masked_fill(x > y, 7.0), x.copy()),
    )


def integers_and_conditions(x):
    n, high, low = (x * 3).astype(ms.int32), x > 0.5, x <= 1
    return (
        (n // 4, n % 4, n // -3, n / 4, n * 0.5, n + n, n.astype(ms.float16), n == 0, n != 1),
        (n < 0.5, n >= 2, ops.logical_and(high, low), ops.logical_or(high, low)),
        (ops.logical_xor(high, low), ops.logical_not(high), high.all(1), high.any((1, 2))),
        (ops.one_hot(n, 3), ops.one_hot(n, 3, axis=1), high.sum(1)),
    )


def activations(x):
    return (
        (ops.relu(x), ops.relu6(x * 2), ops.sigmoid(x), ops.silu(x), ops.elu(x), ops.celu(x, 2.0)),
        (ops.selu(x), ops.mish(x), ops.softplus(x), ops.softsign(x), ops.hardswish(x)),
        (ops.hardsigmoid(x), ops.gelu(x), ops.gelu(x, approximate="tanh"), ops.fast_gelu(x)),
        (ops.softmax(x, 1), ops.log_softmax(x, -2), ops.glu(x, 1), ops.leaky_relu(x, 0.3)),
    )


def layout(x):
    batch, channels, height, width = x.shape
    return (
        (x.reshape(batch, -1), x.view(-1, width), x.reshape(batch * channels, height, width)),
        (x.flatten(start_dim=1), x.transpose(0, 2, 3, 1), x.swapaxes(1, -1), x.unsqueeze(-2)),
        (x[:, :1].squeeze(1), ops.cat([x, x * 2], -1), ops.stack([x, x * 2], -1)),
        (ops.tile(x, (2, 1, 3, 1, 1)), ops.broadcast_to(x[:, :1], (2, batch, 3, height, width))),
        (ops.pad(x, (1, 2, 0, 3), value=5.0), ops.pad(x, (1, 2, 0, 3), "reflect")),
        (ops.pad(x, (1, 2, 0, 3), "replicate"), ops.Pad(((0, 1), (0, 0), (2, 0), (1, 1)))(x)),
        (ops.DepthToSpace(2)(x), ops.unstack(x, 1), x[:, :1].expand_as(x)),
    )


def indexing(x):
    picks = ms.Tensor([2, 0, 2])
    return (
        (x[1], x[:, -1], x[..., 1], x[:, 1:3, None, ..., ::2], x[:, ::-1], x[:, :, 4:1:-2]),
        (x[:, :, -3:], x[:, :, : x.shape[2] // 2], x[:, :, x.shape[2] - 2], x[0, 1, 2, 3]),
        (ops.slice(x, (0, 1, 2, 3), (1, -1, 2, 2)), ops.flip(x, (1, 3)), ops.narrow(x, 1, 1, 3)),
        (ops.gather(x, picks, 2), ops.index_select(x, 1, picks)),
        ops.gather_elements(x, 1, (x > 0).astype(ms.int32)),
        ops.gather_nd(x, ms.Tensor([[1, 2], [0, 3]])),
    )


def shapes_as_numbers(x):
    batch, _, height, width = x.shape
    return (
        (x * width, x / height**0.5, x + x.size, x + len(x), x + x.ndim, x * (height / width)),
        (x + (height - width) // 2, x + (height - width) % 5, x - (-batch)),
        (x * (height < width), x * (height <= 6), x * (width >= 9), ops.dyn_shape(x)),
        (x * max(x.shape), x * min(x.shape), ops.ones((2,) * 2 + x.shape[2:] * 2)),
        (ops.ones((batch, 2)), ops.zeros((2, height), ms.int32), ops.full((batch,), 2.5)),
        (ops.arange(width), ops.ones_like(x), ops.zeros_like(x), ops.tril(x), ops.triu(x, 1)),
    )


def reductions(x):
    return (
        (x.sum(), x.sum(1), x.mean((2, 3), keep_dims=True), x.max(), x.min(), x.prod(1)),
        (ops.amax(x, (1, 3)), ops.amin(x, 2, keepdims=True), ops.max(x, 1), ops.min(x, -1, True)),
        (ops.argmax(x, 1), ops.argmin(x, 2), ops.topk(x, 3), ops.sort(x, 1, descending=True)),
        (
            ops.cumsum(x, 2),
            ops.std(x, 1, 1),
            ops.L2Normalize(1)(x),
            mint.mean(x, 1),
            mint.sum(x, -1),
        ),
    )


def products(x):
    rows = x.reshape(-1, x.shape[-1])
    return (
        (x @ x.swapaxes(-1, -2), mint.matmul(x, rows[0]), ops.BatchMatMul(transpose_a=True)(x, x)),
        (ops.MatMul(transpose_a=True)(rows, rows), ops.dense(x, rows[:3], rows[0, :3])),
    )


def resampling(x):
    return (
        ops.interpolate(x, size=(13, 16)),
        ops.interpolate(x, size=(13, 5), mode="bilinear"),
        ops.interpolate(x, size=(13, 5), mode="bilinear", align_corners=True),
        ops.interpolate(x, scale_factor=2.0, recompute_scale_factor=True),
        ops.ResizeNearestNeighbor((12, 11), align_corners=True)(x),
    )


def writes_in_place(x):
    y = x * 2
    before, alias = y + 1, y
    y += x
    y *= 3
    y -= 1
    return before, y, alias, y + 1


def branches_on_data(x):
    y = x * 2
    if x[0, 0, 0, 0] > x[0, 0, 0, 1]:
        y = y[:, :2] + 1
    elif x.shape[2] > 7:
        y = -y
    return ops.relu(y), x + 1


FUNCTIONS = [
    *(unary, binary, integers_and_conditions, activations, layout, indexing, shapes_as_numbers),
    *(reductions, products, resampling, branches_on_data),
]


@pytest.mark.parametrize("other_shape", [None, OTHER_IMAGE], ids=["static", "dynamic"])
@pytest.mark.parametrize("function", FUNCTIONS)
def test_functions(function, other_shape):
    assert_exports(function, other_shape=other_shape)


def convolutions():
    return Each(
        nn.Conv2d(4, 6, 3, has_bias=True),
        nn.Conv2d(4, 6, (2, 3), stride=2, group=2),
        nn.Conv2d(4, 4, 2, dilation=3, group=4),
        nn.Conv2d(4, 2, 3, stride=(1, 2), pad_mode="valid"),
        nn.Conv2d(4, 2, 3, pad_mode="pad", padding=(1, 0, 2, 3)),
        nn.Conv2dTranspose(4, 2, 3, stride=2, has_bias=True),
        nn.Conv2dTranspose(4, 2, 2, stride=3),
        nn.Conv2dTranspose(4, 2, (3, 1), stride=2, pad_mode="valid"),
        nn.Conv2dTranspose(4, 2, 4, stride=2, pad_mode="pad", padding=1),
    )


def pools():
    return Each(
        nn.MaxPool2d(2, 2),
        nn.MaxPool2d(3, 2, "same"),
        nn.MaxPool2d(3, 2, "pad", padding=1, ceil_mode=True),
        nn.AvgPool2d((2, 3), 1),
        nn.AvgPool2d(3, 2, "same"),
        nn.AvgPool2d(3, 2, "pad", padding=1),
        nn.AvgPool2d(3, 2, "pad", padding=1, count_include_pad=False),
        nn.AdaptiveAvgPool2d(1),
        Apply(ops.max_pool2d, 3, 2, 1),
    )


def normalizations():
    return Each(nn.BatchNorm2d(4), nn.GroupNorm(2, 4), nn.PReLU(4), nn.Dropout(p=0.5)).set_train(
        False
    )


@pytest.mark.parametrize("other_shape", [None, OTHER_IMAGE], ids=["static", "dynamic"])
@pytest.mark.parametrize("make", [convolutions, pools, normalizations])
def test_image_layers(make, other_shape):
    assert_exports(make(), other_shape=other_shape)


def static_functions(x):
    return (
        (ops.erfc(x), ops.trunc(x), ops.isinf(1 / ops.relu(x)), ops.isfinite(ops.log(x))),
        ((x > 0) & (x < 1), (x > 1) | (x < 0), ops.eye(3, 4), ops.linspace(1, 3, 5)),
        (ops.meshgrid(x[0, 0, 0], x[0, 0, 1, :3]), x.new_zeros((2,)), x.new_ones((3,))),
        (ops.channel_shuffle(x, 2), ops.MaxPoolWithArgmax((2, 3), 2)(x)[0], x[:, [2, 0]]),
        overwrites_a_part(x),
    )


def overwrites_a_part(x):
    y = x * 2
    y[:, 1:3] = x[:, :2]
    y[1] = 7
    return y


def test_layers_that_need_static_lengths():
    layers = Each(
        nn.AdaptiveAvgPool2d((3, 2)),
        nn.AdaptiveMaxPool2d((2, 4)),
        nn.LayerNorm((6, 8), 2, 2),
        nn.PixelShuffle(2),
        Apply(static_functions),
        nn.SequentialCell(nn.AdaptiveAvgPool2d(1), Apply(ops.squeeze)),
    )
    assert_exports(layers)


def test_volume_layers():
    layers = Each(nn.Conv3d(2, 3, 3, 2), nn.BatchNorm3d(2), nn.MaxPool3d(2, 2), nn.AvgPool3d(2, 2))
    assert_exports(layers.set_train(False), (1, 2, 4, 6, 8))


def test_sequence_layers_at_any_batch_and_length():
    layers = Each(
        nn.Dense(8, 3),
        mint.nn.Linear(8, 3),
        nn.LayerNorm((8,)),
        nn.LSTM(8, 3, num_layers=2, bidirectional=True, batch_first=True),
        nn.TransformerEncoderLayer(8, 2, 16, batch_first=True),
    )
    assert_exports(layers.set_train(False), (2, 5, 8), (3, 7, 8), {0: "batch", 1: "steps"})


def test_sequence_layers_at_one_length():
    layers = Each(nn.GRU(8, 3), nn.Conv1d(5, 2, 3), nn.MaxPool1d(2, 2), nn.BatchNorm1d(5))
    assert_exports(layers.set_train(False), (2, 5, 8))


def test_mint_layers_against_their_nn_twins():
    twins = Each(
        nn.Conv2d(4, 6, 3, 2, "pad", 1, group=2, has_bias=True),
        nn.Conv2d(4, 2, 3, dilation=2, has_bias=True),
        nn.Conv2dTranspose(4, 2, 4, 2, "pad", 1, has_bias=True),
        nn.BatchNorm2d(4),
        nn.LayerNorm((8,), epsilon=1e-5),
        nn.MaxPool2d(3, 2, "pad", 1),
        nn.AvgPool2d(2, 2),
        nn.AdaptiveAvgPool2d(1),
        nn.GELU(approximate=False),
        nn.LeakyReLU(0.1),
        nn.Upsample((12, 16)),
        nn.Upsample((12, 16), mode="bilinear"),
        nn.Flatten(),
    ).set_train(False)
    layers = Each(
        mint.nn.Conv2d(4, 6, 3, 2, 1, groups=2),
        mint.nn.Conv2d(4, 2, 3, padding="same", dilation=2),
        mint.nn.ConvTranspose2d(4, 2, 4, 2, 1),
        mint.nn.BatchNorm2d(4),
        mint.nn.LayerNorm((8,)),
        mint.nn.MaxPool2d(3, 2, 1),
        mint.nn.AvgPool2d(2),
        mint.nn.AdaptiveAvgPool2d(1),
        mint.nn.GELU(),
        Apply(mint.nn.functional.leaky_relu, 0.1),
        mint.nn.Upsample(scale_factor=2.0),
        mint.nn.Upsample(scale_factor=2.0, mode="bilinear"),
        mint.nn.Flatten(),
    )
    renamed = {"gamma": "weight", "beta": "bias", "moving_mean": "running_mean"}
    renamed["moving_variance"] = "running_var"
    for layer, twin in zip(layers.layers, twins.layers, strict=True):
        for name, weight in twin.parameters_and_names():
            getattr(layer, renamed.get(name, name)).set_data(weight.value())
    assert_exports(layers, oracle=twins)


def mint_functions(x):
    return (
        (mint.permute(x, (0, 2, 3, 1)), mint.transpose(x, 1, 3), mint.unsqueeze(x, 1)),
        (mint.narrow(x, 2, -3, 2), mint.select(x, 1, -1), mint.unbind(x, 1)),
        (mint.stack([x, x], 1), mint.flatten(x, 1, 2), mint.broadcast_to(x, (2, -1, -1, -1, -1))),
        (mint.argmax(x, 1), mint.max(x, 1), mint.topk(x, 2, 1, False), mint.cumsum(x, 1)),
        (mint.tril(x), mint.nn.functional.pad(x, (1, 0, 2, 1)), mint.arange(1, 7, 2)),
        (mint.nn.functional.softplus(x, 2, 3), mint.nn.functional.log_softmax(x, 1)),
        mint.nn.functional.embedding((x > 0).astype(ms.int32), x[0, 0]),
        ops.strided_slice(x, (0, 0, 1), (0, 0, 4), (1, 1, 2), ellipsis_mask=1, new_axis_mask=2),
        writes_in_place(x),
        (mint.acos(x / 9), mint.asin(x / 9), mint.atan(x), mint.asinh(x), mint.acosh(x + 9)),
        (ops.roll(x, (1, -3), (2, 3)), mint.var(x, 1), mint.std(x, (1, 2), correction=0)),
        (mint.norm(x, dim=1), mint.repeat_interleave(x, 2, -2), x.repeat(2, 1, 3, 1)),
        (mint.meshgrid(x[0, 0, 0], x[0, 0, 1, :3], indexing="ij"), mint.sort(x, dim=2)[0]),
        (ops.einsum("abcd,abed->ace", x, x), ops.rms_norm(x, x[0, 0, 0])[0]),
        (mint.linspace(0, 1, 5), mint.full((2,), x[0, 0, 0, 0]), mint.pow(2, x)),
        mint.nn.functional.one_hot((x > 0).astype(ms.int64), 3),
    )


def same_in_numpy(tensor):
    x = tensor.asnumpy()
    return (
        (x.transpose(0, 2, 3, 1), x.swapaxes(1, 3), x[:, None]),
        (x[:, :, -3:-1], x[:, -1], list(x.swapaxes(0, 1))),
        (np.stack([x, x], 1), x.reshape(2, 24, 8), np.stack([x, x])),
        (
            x.argmax(1),
            x.max(1),
            x.argmax(1),
            np.sort(x, 1)[:, :2],
            x.argsort(1)[:, :2],
            x.cumsum(1),
        ),
        (np.tril(x), np.pad(x, ((0, 0), (0, 0), (2, 1), (1, 0))), np.arange(1, 7, 2)),
        np.where(2 * x > 3, x, np.log1p(np.exp(2 * x)) / 2),
        x - np.log(np.exp(x).sum(1, keepdims=True)),
        x[0, 0][(x > 0).astype(int)],
        x[..., None, 1:4:2],
        writes_in_place(x),
        (np.arccos(x / 9), np.arcsin(x / 9), np.arctan(x), np.arcsinh(x), np.arccosh(x + 9)),
        (np.roll(x, (1, -3), (2, 3)), x.var(1, ddof=1), x.std((1, 2))),
        (np.linalg.norm(x, axis=1), x.repeat(2, -2), np.tile(x, (2, 1, 3, 1))),
        (np.meshgrid(x[0, 0, 0], x[0, 0, 1, :3], indexing="ij"), np.sort(x, 2)),
        np.einsum("abcd,abed->ace", x, x),
        x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6) * x[0, 0, 0],
        (np.linspace(0, 1, 5), np.full(2, x[0, 0, 0, 0]), 2**x),
        np.eye(3)[(x > 0).astype(int)],
    )


def test_mint_functions_against_numpy():
    assert_exports(mint_functions, oracle=same_in_numpy)


class StepsAndLastHidden(nn.Cell):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def construct(self, x):
        steps, state = self.layer(x)
        return steps, state[0]


@pytest.mark.parametrize("kind", ["LSTM", "GRU"])
def test_recurrent_layers_as_saved_on_ascend(kind):
    """The layer picks its inner cell by device, so the test picks Ascend's for it."""
    layer = getattr(nn, kind)(8, 3, num_layers=2, bidirectional=True)
    net = Each(StepsAndLastHidden(layer))
    x = np.random.default_rng(0).normal(size=(5, 2, 8)).astype(np.float32)
    expected = leaves(run_eagerly(net, x))
    layer.rnn = getattr(nn.layer.rnns, f"_Dynamic{kind}Ascend")()
    model = sv.converters.mindspore.export(net, x, verify=False)
    assert [node.op_type for node in model.graph.node].count(kind) == 4
    for got, want in zip(sv.session(model).run(None, {"x": x}), expected, strict=True):
        np.testing.assert_allclose(got, want, atol=1e-2)  # Ascend's cells compute in float16.
