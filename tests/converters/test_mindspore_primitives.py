"""Primitives that MindSpore picks by version or device, called by name and compared with numpy."""

import numpy as np
import pytest
from converters.mindspore_nets import ms

import splitv_onnx as sv

X = np.random.default_rng(0).normal(0, 2, (2, 3, 4)).astype(np.float32)
Y = np.abs(X[::-1]) + 1
VOLUME, MASK = X.reshape(1, 1, 2, 3, 4), X > 0
IDS = np.array([2, 0], np.int64)
SIGMOID = 1 / (1 + np.exp(-X))
SELU = 1.0507009873554805 * np.where(X > 0, X, 1.6732632423543772 * np.expm1(X))
ONE_TAP = np.full((1, 1, 1, 1, 1), 2, np.float32)
TAPS = np.arange(9, dtype=np.float32).reshape(1, 3, 3)
WINDOWS = np.lib.stride_tricks.sliding_window_view(np.pad(X, ((0, 0), (0, 0), (1, 1))), 3, -1)
CONVOLVED = np.einsum("ncwk,ock->now", WINDOWS, TAPS)
DOUBLED_LINEARLY = np.apply_along_axis(
    lambda row: np.interp(np.arange(8) / 2 - 0.25, np.arange(4), row), -1, X
)
WHOLE = (X * 1e8).astype(np.int32)
STEP = np.array([0, 0, 1, 1], np.float32).reshape(1, 1, 1, 4)
# Sums of the cubic kernel (a = -0.75) at distances of 0.25, 0.75, 1.25 and 1.75.
DOUBLED_CUBICALLY = np.array([0, -9, -27, 58, 198, 283, 265, 256]).reshape(1, 1, 1, 8) / 256
PADS = ((0, 0), (0, 0), (1, 2))

# The primitive, its arguments, and its first result. The first argument is the model's input.
CASES = [
    ("AdaptiveAvgPool1D", (X, (2,)), X.reshape(2, 3, 2, 2).mean(-1)),
    ("AddScalar", (X, 2.0, 3), X + 6),
    ("ArgMinExt", (X, 1, True), X.argmin(1, keepdims=True)),
    ("AvgPool1D", (X, (2,), (2,), (0,), False, True), X.reshape(2, 3, 2, 2).mean(-1)),
    ("AvgPool3DExt", (VOLUME, (2, 1, 1)), VOLUME.mean(2, keepdims=True)),
    ("BatchMatMulExt", (X, Y.swapaxes(1, 2).copy()), X @ Y.swapaxes(1, 2)),
    ("BitwiseAndTensor", (MASK, Y > 2), MASK & (Y > 2)),
    ("BitwiseOrTensor", (MASK, Y > 2), MASK | (Y > 2)),
    ("Chunk", (X, 2, 1), X[:, :2]),
    ("Clone", (X,), X),
    ("Contiguous", (X,), X),
    ("Conv1DExt", (X, TAPS, None, (1,), (1,)), CONVOLVED),
    ("Conv1DPadding", (X, TAPS, None, (1,), "same"), CONVOLVED),
    ("Conv2DPadding", (X[:, :, None], TAPS[:, :, None], None, 1, "same"), CONVOLVED[:, :, None]),
    ("Conv3DExt", (VOLUME, ONE_TAP), 2 * VOLUME),
    ("Conv3DPadding", (VOLUME, ONE_TAP), 2 * VOLUME),
    ("DivMods", (X, 0.7, "floor"), X // 0.7),
    ("Equal", (X, np.abs(X)), MASK),
    ("ExpandAs", (X[:1], Y), X[[0, 0]]),
    ("FloorDivScalar", (X, 0.7), X // 0.7),
    ("FloorMod", (X, Y), X % Y),
    ("FullLike", (X, 3.0), np.full_like(X, 3)),
    ("MaxPoolWithIndices", (X[None],), X.reshape(1, 2, 3, 2, 2).max(-1)),
    ("GreaterEqualScalar", (X, 0.5), X >= 0.5),
    ("Hardtanh", (X, -1.0, 2.0), X.clip(-1, 2)),
    ("Identity", (X,), X),
    ("IndexSelect", (X, 1, IDS), X[:, IDS]),
    ("InplaceClampScalar", (X, -1.0, 2.0), X.clip(-1, 2)),
    ("InplaceDiv", (X, Y), X / Y),
    ("InplaceDivs", (X, 4.0), X / 4),
    ("InplaceMaskedFillScalar", (X, MASK, 7.0), np.where(MASK, 7, X)),
    ("InplaceMul", (X, Y), X * Y),
    ("InplaceReLU", (X,), X * MASK),
    ("InplaceSiLU", (X,), X * SIGMOID),
    ("InplaceSubExt", (X, Y, 2), X - 2 * Y),
    ("Less", (X, Y), X < Y),
    ("Log10", (Y,), np.log10(Y)),
    ("Log2", (Y,), np.log2(Y)),
    ("MaskedFill", (X, MASK, np.array(7, np.float32)), np.where(MASK, 7, X)),
    ("MinDim", (X, 1), X.min(1)),
    ("MishExt", (X,), X * np.tanh(np.log1p(np.exp(X)))),
    ("Mm", (X[0], Y[0].T.copy()), X[0] @ Y[0].T),
    ("Narrow", (X, 2, 1, 2), X[..., 1:3]),
    ("OnesLikeExt", (X,), np.ones_like(X)),
    ("PowTensorScalar", (Y, 1.5), Y**1.5),
    ("ReflectionPad1D", (X, (1, 2)), np.pad(X, PADS, "reflect")),
    ("ReflectionPad2D", (X, (1, 2, 0, 0)), np.pad(X, PADS, "reflect")),
    ("ReplicationPad1D", (X, (1, 2)), np.pad(X, PADS, "edge")),
    ("ReplicationPad2D", (X, (1, 2, 0, 0)), np.pad(X, PADS, "edge")),
    ("ReduceProd", (X, (1,)), X.prod(1)),
    ("ReduceSum", (X, (0, 2)), X.sum((0, 2))),
    ("SeLUExt", (X,), SELU),
    ("SelectV2", (MASK, X, Y), np.where(MASK, X, Y)),
    ("SliceExt", (X, 2, 1, 9, 2), X[..., 1::2]),
    ("SliceExtView", (X, -1, 0, -1, 1), X[..., :-1]),
    ("SubScalar", (X, 2.0, 3), X - 6),
    ("UpsampleLinear1D", (X, (8,), None, False), DOUBLED_LINEARLY),
    ("UpsampleNearest1D", (X, None, (2.0,)), X.repeat(2, -1)),
    ("UpsampleNearest3D", (VOLUME, (4, 3, 4), None), VOLUME.repeat(2, 2)),
    ("UpsampleTrilinear3D", (VOLUME, (2, 3, 8), None), DOUBLED_LINEARLY[None, None]),
    ("ViewAs", (X, VOLUME), VOLUME),
    ("ZerosLikeExt", (X,), np.zeros_like(X)),
    ("EluExt", (X,), np.where(MASK, X, np.expm1(X))),
    ("AdaptiveAvgPool3DExt", (VOLUME, (1, 3, 2)), VOLUME.reshape(1, 1, 1, 2, 3, 2, 2).mean((3, 6))),
    ("AdaptiveMaxPool1D", (X, (3,)), np.maximum(X[..., :3], X[..., 1:])),
    ("Addmm", (X[0, :, :3], X[0], Y[0].T.copy(), 2, 3), 2 * X[0, :, :3] + 3 * X[0] @ Y[0].T),
    ("ArgSort", (X, 1, True), (-X).argsort(1)),
    ("Atan2Ext", (X, X[::-1].copy()), np.arctan2(X, X[::-1])),
    ("BitwiseNot", (WHOLE,), ~WHOLE),
    ("BitwiseOrScalar", (WHOLE, -6), WHOLE | -6),
    ("BitwiseXorTensor", (WHOLE, WHOLE[::-1].copy()), WHOLE ^ WHOLE[::-1]),
    ("CountNonZero", (X * MASK, (1,)), MASK.sum(1)),
    ("FmodScalar", (X, 0.7), np.fmod(X, 0.7)),
    ("Im2ColExt", (X[None], (3, 3)), np.stack([X[..., :3], X[..., 1:]], -1).reshape(1, 18, 2)),
    ("InplaceCopy", (X, Y[0]), Y[[0, 0]]),
    ("InplaceFillScalar", (X, 3.0), np.full_like(X, 3)),
    ("InplaceFloorDivide", (X, Y), X // Y),
    ("InplaceZero", (X,), np.zeros_like(X)),
    ("LerpScalar", (X, Y, 0.25), 0.75 * X + 0.25 * Y),
    ("LogSigmoid", (X,), np.log(SIGMOID)),
    ("LogSumExp", (X, (1,)), np.log(np.exp(X).sum(1))),
    ("LpNormV2", (X, 3.0, (1,)), (np.abs(X) ** 3).sum(1) ** (1 / 3)),
    ("Norm", (X, 1.0, (2,), True), np.abs(X).sum(2, keepdims=True)),
    ("Outer", (X[0, 0], Y[0, 0]), np.outer(X[0, 0], Y[0, 0])),
    ("ReplicationPad3D", (VOLUME, (1, 2, 0, 0, 0, 0)), np.pad(X, PADS, "edge")[None, None]),
    (
        "Scatter",
        (Y[0, 0], 0, IDS, X[0, 0]),
        np.array([X[0, 0, 1], Y[0, 0, 1], X[0, 0, 0], Y[0, 0, 3]]),
    ),
    ("ScatterAddExt", (Y[0, 0], 0, IDS, X[0, 0]), Y[0, 0] + X[0, 0, [1, 1, 0, 0]] * [1, 0, 1, 0]),
    ("StdMean", (X, (1,)), X.std(1, ddof=1)),
    ("Threshold", (X, 0.5, 7.0), np.where(X > 0.5, X, 7)),
    ("UpsampleBicubic2D", (STEP, (1, 8), None, False), DOUBLED_CUBICALLY),
    ("VarMean", (X, (0, 2), 0), X.var((0, 2))),
    ("GLU", (X,), X[..., :2] * SIGMOID[..., 2:]),
]
SETTINGS = {"MaxPoolWithIndices": [(1, 2)]}


class FirstResult(ms.nn.Cell):
    def __init__(self, primitive, arguments):
        super().__init__()
        self.primitive = primitive
        self.arguments = tuple(ms.Tensor(a) if isinstance(a, np.ndarray) else a for a in arguments)

    def construct(self, x):
        result = self.primitive(x, *self.arguments)
        return result[0] if isinstance(result, tuple) else result


@pytest.mark.parametrize(("name", "arguments", "expected"), CASES, ids=[case[0] for case in CASES])
def test_primitive(name, arguments, expected):
    x, *rest = arguments
    primitive = getattr(ms.ops.auto_generate.gen_ops_prim, name)(*SETTINGS.get(name, ()))
    net = FirstResult(primitive, rest)
    model = sv.converters.mindspore.export(net, x, verify=False)
    (got,) = sv.session(model).run(None, {"x": x})
    assert got.shape == expected.shape
    np.testing.assert_allclose(got, expected, 1e-4, 1e-5)


def test_image_patches():
    """`nn.Unfold` has no kernel for a CPU. It puts each window's rows, columns and channels first."""
    net, image = ms.nn.Unfold([1, 2, 3, 1], [1, 1, 1, 1], [1, 1, 1, 1]), X[None]
    model = sv.converters.mindspore.export(net, image, input_names=["x"], verify=False)
    windows = np.lib.stride_tricks.sliding_window_view(image, (2, 3), (2, 3))
    expected = windows.transpose(0, 4, 5, 1, 2, 3).reshape(1, 12, 2, 2)
    np.testing.assert_array_equal(
        sv.session(model).run(None, {"x": image})[0], expected, strict=True
    )
