import numpy as np
import pytest
from graphs import TARGETS, assert_equivalent, noise, ops
from rewrites import GEMM, STYLES, batched, cut, graph, optimized, recommender

from splitv_onnx.passes.batching.search import trials

WIDTHS = [3, 1, 4, 2, 7, 5, 9, 6] * 5
LAYERS = [
    "h# = Gemm(p#, w#, b#)",
    "h# = Gemm <transB = 1> (p#, t#)",
    "m# = MatMul(p#, w#) h# = Add(b#, m#)",
    "h# = MatMul(p#, w#)",
]
ACTIVATIONS = [
    "r# = Identity(h#)",
    "r# = Tanh(h#)",
    "r# = LeakyRelu <alpha = 0.3> (h#)",
    "g# = Sigmoid(h#) r# = Mul(h#, g#)",
    "r# = Abs(h#)",
]
ROWS = ["batch", "batch", "1", "3", "2, batch", "batch, 1", "batch, steps"]


def random_fields(seed):
    """Layers of any depths and maybe any widths, joined in any order, maybe before one more."""
    random = np.random.default_rng(seed)
    rows, count = random.choice(ROWS), 24
    depths = random.integers(1, 10, count) if seed % 5 else np.full(count, random.integers(1, 4))
    widths = random.integers(1, 5, count) if seed % 2 else np.full(count, random.integers(1, 5))
    layer = random.choice(LAYERS[2 * ("," in rows) :]) + " " + random.choice(ACTIVATIONS)
    weights, body = {"s": depths.tolist()}, cut(", ".join(f"p{k}" for k in range(count)), axis=-1)
    for k, shape in enumerate(zip(depths, widths, strict=True)):
        matrix = noise(*shape, seed=k) * (random.random(shape) < 0.9)
        weights |= {f"w{k}": matrix, f"t{k}": matrix.T, f"b{k}": noise(shape[1], seed=k)}
        body += layer.replace("#", str(k)) + " "
    order = random.permutation(count) if random.random() < 0.3 else range(count)
    body += f"c = Concat <axis = -1> ({', '.join(f'r{k}' for k in order)}) "
    body += random.choice(["y = Neg(c)", "y = Neg(c)", "y = MatMul(c, top)"])
    weights["top"] = noise(widths.sum(), 3)
    inputs = f"float[{rows}, {depths.sum()}] x"
    source = graph(body, inputs=inputs, rank=rows.count(",") + 2, opset=13 + seed % 6, **weights)
    lengths = [{"batch": n, "steps": 2} for n in (0, 1, 7)]
    shapes = [[int(each.get(dim, dim)) for dim in rows.split(", ")] for each in lengths]
    return source, [noise(*shape, depths.sum()) for shape in shapes]


@pytest.mark.parametrize("seed", range(60))
def test_layers_of_any_shapes_keep_their_values_finite_or_not(seed, monkeypatch):
    monkeypatch.setattr(trials, "_SPARE_BYTES", np.inf)  # Every form is written, however large.
    source, inputs = random_fields(seed)
    model, report = batched(source, STYLES[seed % 3], rule="group-matmuls")
    assert "group-matmuls" in report.fired and not report.notes
    spoilt = inputs[-1].copy()
    places = np.random.default_rng(seed).choice(spoilt.size, 12, replace=False)
    spoilt.flat[places] = [np.nan, np.inf, -np.inf] * 4
    assert_equivalent(source, model, *({"x": x} for x in (*inputs, spoilt)), atol=2e-5)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("shapes", [None, {"x": (1, sum(WIDTHS))}, {"x": (64, sum(WIDTHS))}])
def test_a_nan_or_an_infinity_stays_in_its_field(target, shapes):
    source = recommender(GEMM, WIDTHS)
    model, _ = optimized(source, atol=1e-5, target=target, shapes=shapes)
    forms = (each for node in model.graph.node for each in node.attribute)
    for_many_rows = [node for each in forms if each.name == "else_branch" for node in each.g.node]
    unbatched = sum(node.op_type != "Constant" for node in for_many_rows)
    assert ops(model).total() - unbatched < len(WIDTHS)
    for bad in (np.nan, np.inf, -np.inf):
        x = noise(sum(WIDTHS), sum(WIDTHS))
        np.fill_diagonal(x, bad)
        requests = ({"x": rows} for rows in (x, *x[::10, None]))
        assert_equivalent(source, model, *requests, atol=1e-5)


def test_the_tiniest_weight_still_passes_an_infinity_on():
    source = recommender("h# = MatMul(p#, w#)", [1, 2] * 20)
    for tensor in source.graph.initializer:
        if tensor.name == "w0":
            tensor.raw_data = np.full(8, 1e-45, np.float32).tobytes()
    model, _ = batched(source, rule="group-matmuls")
    assert ops(model)["ReduceSum"] == 1
    assert_equivalent(source, model, {"x": np.full((1, 60), np.inf, np.float32)}, atol=1e-5)


def test_either_rule_can_be_skipped_without_the_other():
    source, shape = recommender(GEMM, WIDTHS * 3), (2, 3 * sum(WIDTHS))
    nodes = {
        skip: ops(optimized(source, shape, atol=1e-5, skip=skip, shapes={"x": shape})[0]).total()
        for skip in [(), ("batch",), ("group-matmuls",), ("batch", "group-matmuls")]
    }
    neither, only_grouped, only_batched, source_like = nodes.values()
    assert neither == only_grouped < only_batched < source_like


def test_a_scaled_gemm_keeps_its_scale():
    source = recommender("h# = Gemm <alpha = 2.0> (p#, w#, b#)", WIDTHS)
    assert optimized(source, (2, sum(WIDTHS)), atol=1e-5, skip="batch")[1].fired == {}
