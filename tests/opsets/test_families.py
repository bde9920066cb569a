"""Each step across a version, against the source in onnxruntime."""

import itertools
import random

import numpy as np
import onnx
import pytest
from graphs import OPSETS, assert_equivalent, assert_gives, noise, ops, parse, stock_session
from random_ops import i64

import splitv_onnx as sv

STORED = {
    "w": noise(4),
    "w3": noise(3),
    "w34": noise(3, 4),
    "variance": np.float32([1, 2, 3]),
    "half": np.float32(0.5),
    "low": np.float32(-0.5),
    "unit": np.float32([0.1]),
    "byte": np.uint8(128),
    "bytes": np.uint8([1, 2, 3]),
    "two": np.int64(2),
    "last": i64(-1),
    "one": i64(1),
    "four": i64(4),
    "pair": i64(1, 2),
    "pads": i64(0, 0, 1, 0, 1, 2),
    "places": i64(2, 0).reshape(2, 1),
    "mixed": np.float32([1, 0.7, 1.6]),
    "double": np.float32([2]),
    "yes": np.array(True),
    "no": np.array(False),
    "grid": noise(2, 2, 2, 2) / 2,
    "boxes": np.float32([[0, 0, 2, 2]]),
    "first": i64(0),
}
ZEROS = "z = Mul(x, low) i = Cast <to = 7> (z) j = Sub(i, i)"
BRANCHES = (
    "If(yes) <then_branch = t () => (a) {{ a = {} }}, else_branch = e () => (b) {{ b = {} }}>"
)
SEQUENCES = BRANCHES.format("SequenceConstruct(x)", "SequenceConstruct(x, x)")
IMAGE = "image = Unsqueeze(x, one)"

# The opset, the nodes from x [2, 3, 4] to y, and the opsets that they reach.
MOVES = [
    (17, "y = BatchNormalization <training_mode = 0> (x, w3, w3, w3, variance)", [7, 11, 13]),
    (7, "y = BatchNormalization <spatial = 1> (x, w3, w3, w3, variance)", [9, 15]),
    (15, "h = Cast <to = 10> (x) n = BatchNormalization(h, w3, w3, w3, variance) y = Cast <to = 1> (n)", [13]),
    (17, "y = LayerNormalization(x, w, w)", [7, 11, 13]),
    (17, "y = LayerNormalization <axis = 1, epsilon = 0.1> (x, w34)", [11]),
    (17, "n, m, d = LayerNormalization(x, w) y = Sum(n, m, d)", [11]),
    (21, "r = Transpose <perm = [0, 2, 1]> (x) y = GroupNormalization <num_groups = 2> (r, w, w)", [11, 18]),
    (23, "y = RMSNormalization(x, w)", [11, 13]),
    (23, "y = Attention <q_num_heads = 2, kv_num_heads = 2, is_causal = 1> (x, x, x)", [11, 13, 22]),
    (20, "y = Gelu(x)", [9, 11, 13]),
    (20, 'y = Gelu <approximate = "tanh"> (x)', [11, 13]),
    (14, "y = HardSwish(x)", [7, 11, 13, 21]),
    (18, "y = Mish(x)", [11, 13]),
    (12, "y = Celu <alpha = 2.0> (x)", [11]),
    (24, "y = Swish(x)", [11, OPSETS[-1]]),
    (9, "y = MeanVarianceNormalization <axes = [1]> (x)", [13]),
    (19, "i = CastLike(x, two) y = CastLike(i, x)", [7, 11, 13]),
    (16, "f = Floor(x) a = GreaterOrEqual(f, x) b = LessOrEqual(f, low) c = Xor(a, b) y = Cast <to = 1> (c)", [11, 13]),
    (13, "i = Cast <to = 7> (x) a = Max(i, last, first) b = Min(a, one) y = Cast <to = 1> (b)", [11]),
    (13, "i = Cast <to = 7> (x) c = Clip(i, , two) y = Cast <to = 1> (c)", [11]),
    (13, "d = Cast <to = 11> (x) k = Cast <to = 11> (low) c = Clip(d, k) y = Cast <to = 1> (c)", [11]),
    (13, "y = Clip(x, low, half)", [7, 10]),
    (13, "y = Clip(x, half, low)", [10]),
    (13, "m = ReduceMean <keepdims = 0> (x) y = Clip(x, m)", [9]),
    (9, "y = Clip <max = 0.5> (x)", [11, 13]),
    (15, "i = Cast <to = 7> (x) a = Pow(x, two) y = Pow(a, i)", [11]),
    (13, "f = Flatten <axis = -1> (x) y = Gemm <transB = 1, beta = 2.0> (f, w34)", [7, 10]),
    (13, "y, mask = Dropout(x, half, no)", [7, 11]),
    (9, "y = Dropout <ratio = 0.3> (x)", [13]),
    (13, "y = GatherND <batch_dims = 0> (x, pair)", [11]),
    (13, "y = GatherND <batch_dims = 1> (x, places)", [11]),
    (13, "a = ArgMax <axis = -1> (x) y = GatherND <batch_dims = 2> (x, a)", [11]),
    (13, "y = Gather <axis = -1> (x, last)", [7]),
    (18, f'{ZEROS} y = ScatterElements <axis = -1, reduction = "none"> (x, j, z)', [9, 13]),
    (9, f"{ZEROS} y = Scatter <axis = 1> (x, j, z)", [11]),
    (11, "y, i = TopK <axis = -2> (x, one)", [9]),
    (9, "y, i = TopK <k = 2> (x)", [11]),
    (14, "y = Trilu(x)", [11, 13]),
    (14, "b = Less(x, half) t = Trilu <upper = 0> (b, two) y = Cast <to = 1> (t)", [11]),
    (19, "y = Pad(x, pair, half, last)", [7, 11, 13]),
    (9, "y = Pad <pads = [0, 0, 1, 0, 1, 2], value = 0.5> (x)", [11, 18]),
    (9, "y = Slice <starts = [1], ends = [-1], axes = [2]> (x)", [13]),
    (13, "s = Slice(x, one, four, last, one) u = Unsqueeze(s, last) y = Squeeze(u, last)", [7]),
    (18, "y = ReduceL1 <noop_with_empty_axes = 0> (x)", [7, 13]),
    (19, 'y = Resize <axes = [2], mode = "linear"> (x, , double)', [11, 12, 13]),
    (18, "y = Resize <axes = [2, 1]> (x, , , pair)", [11, 13]),
    (10, "y = Resize(x, mixed)", [11, 13, 19]),
    (10, "m = ReduceMax <keepdims = 0> (x) k = Div(m, m) s = Mul(mixed, k) y = Resize(x, s)", [13]),
    (7, "y = Upsample <scales = [1.0, 1.0, 1.5]> (x)", [9, 10, 13]),
    (9, "s = Ceil(mixed) y = Upsample(x, s)", [7]),
    (21, "q = QuantizeLinear <axis = 2> (x, unit) y = DequantizeLinear <axis = 0> (q, unit)", [10, 11]),
    (19, "q = QuantizeLinear(x, half, byte) y = DequantizeLinear(q, half, byte)", [10, 11, 13]),
    (13, "q = QuantizeLinear(x, half, byte) y = DequantizeLinear(q, variance, bytes)", [11]),
    (21, "q = QuantizeLinear <output_dtype = 3> (x, half) y = DequantizeLinear(q, half)", [11, 13]),
    (16, f'{IMAGE} y = GridSample <mode = "bicubic"> (image, grid)', [20]),
    (20, f"{IMAGE} y = GridSample(image, grid)", [16]),
    (13, f"{IMAGE} y = RoiAlign(image, boxes, first)", [16]),
    (16, f'{IMAGE} y = RoiAlign <coordinate_transformation_mode = "output_half_pixel"> (image, boxes, first)', [13]),
    (17, "u = Unsqueeze(x, last) y = DFT(u)", [20]),
    (20, "u = Unsqueeze(x, last) y = DFT(u)", [17]),
    (14, "s = SequenceConstruct(x) t = Identity(s) y = ConcatFromSequence <axis = 0> (t)", [11, 13]),
    (13, "y = " + BRANCHES.format("Neg(x)", "Abs(x)"), [10]),
]  # fmt: skip

# The same, with an opset that they cannot reach and a word of the reason.
REFUSALS = [
    (13, "y = " + BRANCHES.format("Neg(x)", "Concat <axis = 0> (x, x)"), 10, "one shape"),
    (13, f"s = {SEQUENCES} y = ConcatFromSequence <axis = 0> (s)", 12, "sequence"),
    (15, "y, m, v = BatchNormalization <training_mode = 1> (x, w3, w3, w3, variance)", 13, "training"),
    (13, "y = Dropout(x, half, yes)", 11, "training"),
    (13, "d, mask = Dropout(x) y = Cast <to = 1> (mask)", 11, "mask"),
    (13, "y = Max(x, w)", 7, "broadcast"),
    (13, 'y = Resize <mode = "linear"> (x, , mixed)', 10, "asymmetric"),
    (11, 'y = Resize <coordinate_transformation_mode = "tf_half_pixel_for_nn"> (x, mixed, mixed)', 13, "tf_half"),
    (10, "y = Resize(x, mixed)", 9, "enlarge"),
    (19, 'y = Pad <mode = "wrap"> (x, pads)', 18, "wrap"),
    (18, f'{ZEROS} y = ScatterElements <reduction = "max"> (x, j, z)', 16, "max"),
    (18, f'{ZEROS} y = ScatterElements <reduction = "add"> (x, j, z)', 13, "add"),
    (13, "q = QuantizeLinear(x, variance, bytes) y = Cast <to = 1> (q)", 11, "one scale"),
    (13, "a = ArgMax <select_last_index = 1> (x) y = Cast <to = 1> (a)", 11, "select_last_index"),
    (13, "f = Flatten <axis = 0> (x) a = ArgMax <axis = 1, keepdims = 0> (f) y = ReduceSum(x, a)", 11, "run time"),
    (16, f"{IMAGE} y = RoiAlign(image, boxes, first)", 13, "half_pixel"),
    (13, "y = Clip(x, w)", 10, "malformed"),
    (13, "y = Slice(x, first, four, last, four)", 9, "steps"),
    (12, "d = Cast <to = 11> (x) p = MaxPool <kernel_shape = [2]> (d) y = Cast <to = 1> (p)", 7, "no kernel"),
]  # fmt: skip


def model_of(opset, nodes, shape="2, 3, 4", rank=0):
    if opset not in OPSETS:
        pytest.skip("the installed onnxruntime is older")
    words = set(nodes.replace("(", " ").replace(")", " ").replace(",", " ").split())
    stored = {name: array for name, array in STORED.items() if name in words}
    result = f"float[{', '.join('?' * rank)}] y" if rank else "y"
    return parse(f"g (float[{shape}] x) => ({result}) {{ {nodes} }}", opset, 10, **stored)


@pytest.mark.parametrize(("opset", "nodes", "goals"), MOVES)
def test_the_meaning_is_kept(opset, nodes, goals):
    feeds = {"x": noise(2, 3, 4) * 2}
    (expected,) = stock_session(model_of(opset, nodes), optimized=False).run(None, feeds)
    for goal, shape in itertools.product(goals, ["2, 3, 4", "n, 3, 4"]):
        model = sv.convert(model_of(opset, nodes, shape, expected.ndim), "standard", goal)
        assert [entry.version for entry in model.opset_import] == [goal]
        onnx.checker.check_model(model, full_check=True)
        (actual,) = stock_session(model).run(None, feeds)
        assert actual.shape == expected.shape
        np.testing.assert_allclose(actual, expected, *[2e-3 if "= 10" in nodes else 1e-5] * 2)


@pytest.mark.parametrize(("opset", "nodes", "goal", "reason"), REFUSALS)
def test_what_would_change_is_refused(opset, nodes, goal, reason):
    with pytest.raises(sv.ModelError, match=f"cannot move to opset {goal}: .*{reason}"):
        sv.convert(model_of(opset, nodes), opset=goal)


@pytest.mark.parametrize("goal", [13, 14])
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_softmax_on_empty_tensors(axis, goal):
    source = model_of(11, f"y = Softmax <axis = {axis}> (x)", "a, b, c", 3)
    feeds = [{"x": noise(*shape)} for shape in itertools.product([0, 2], repeat=3)]
    assert_equivalent(source, sv.convert(source, opset=goal), *feeds, atol=1e-6)


def test_a_reshape_keeps_its_zeros():
    nodes = "s = Shape(x) f = Flatten <axis = 2> (x) y = Reshape <allowzero = 1> (f, s)"
    source = model_of(14, nodes, "a, b, c", 3)
    feeds = [{"x": noise(*shape)} for shape in itertools.product([0, 2], repeat=3)]
    assert_equivalent(source, sv.convert(source, opset=11), *feeds)


def test_an_allowzero_that_cannot_act_costs_nothing():
    nodes = "n = Shape <end = 1> (x) s = Concat <axis = 0> (n, four, pair) y = Reshape <allowzero = 1> (x, s)"
    assert "Tile" not in ops(sv.convert(model_of(15, nodes, "n, 8", 4), opset=13))


def test_a_small_variance_survives_a_large_mean():
    x = np.float32([[[1000, 1000.125, 1000.25, 1000.375]]])
    centred = x.astype(float) - x.mean()
    expected = (centred / np.sqrt(centred.var() + 1e-5) * STORED["w"]).astype(np.float32)
    model = sv.convert(model_of(17, "y = LayerNormalization(x, w)", "1, 1, 4", 3), opset=13)
    assert_gives(model, {"x": x}, [expected], atol=1e-5)


def test_random_einsums_against_numpy():
    r = random.Random(0)
    for _ in range(120):
        lengths = {label: r.choice([1, 2, 3, 3, 4]) for label in "abcdE"}
        terms = [
            "".join(r.choices("abcdE", k=r.randint(0, 4))) for _ in range(r.choice([1, 2, 2, 2, 3]))
        ]
        shapes = [[lengths[label] for label in term] for term in terms]
        labels = sorted(set("".join(terms)))
        result = "".join(r.sample(labels, r.randint(0, len(labels))))
        if r.random() < 0.3:
            terms, result = [f"...{term}" for term in terms], f"{result}..."
            shapes = [[r.choice([1, 2]), r.choice([1, 3]), *shape] for shape in shapes]
        equation = ",".join(terms) + r.choice(["", *[f"->{result}"] * 3])
        feeds = {f"x{k}": np.asarray(noise(*shape, seed=k)) for k, shape in enumerate(shapes)}
        expected = np.asarray(np.einsum(equation, *feeds.values()))
        source = parse(
            f'g () => () {{ y = Einsum <equation = "{equation}"> ({", ".join(feeds)}) }}'
        )
        for name, x in feeds.items():
            declared = [r.choice([length, length, None]) for length in x.shape]
            source.graph.input.append(onnx.helper.make_tensor_value_info(name, 1, declared))
        source.graph.output.append(
            onnx.helper.make_tensor_value_info("y", 1, [None] * expected.ndim)
        )
        (actual,) = stock_session(sv.convert(source, opset=11), optimized=False).run(None, feeds)
        assert actual.shape == expected.shape, equation
        np.testing.assert_allclose(actual, expected, 1e-4, 1e-4, err_msg=equation)
