"""Graphs of parallel branches, of the kinds and sizes over which `batch` has to choose."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import onnx

RANDOM = np.random.default_rng(0)
Shapes = Mapping[str, Sequence[int]]


def lanes(
    count: int,
    width: int,
    step: str,
    weights: Shapes,
    *,
    stack: int | None = None,
    rank: int = 2,
    spread: int = 1,
) -> onnx.ModelProto:
    """Split x, take each piece p# to r# by the step, and join. A # stands for the lane's number.

    The pieces have `spread` different widths, from `width` up.
    """
    numbers, sizes = range(count), width + np.arange(count) * 5 % spread
    body = f"{', '.join(f'p{k}' for k in numbers)} = Split <axis = -1> (x, sizes) "
    for k in numbers:
        body += step.replace("#", str(k)).replace("@", str((k * 7 + 3) % count)) + " "
        body += f"s{k} = Unsqueeze(r{k}, back) " * (stack is not None)
    parts = ", ".join(f"{'r' if stack is None else 's'}{k}" for k in numbers)
    body += f"j = Concat <axis = {-1 if stack is None else stack}> ({parts})"
    # A large graph output would add a copy, which a model's next layer does not.
    body += f" y = Gather <axis = {int(stack == 0)}> (j, first)"
    shape = ", ".join(["batch", *["4"] * (rank - 2), str(sizes.sum())])
    header = f'<ir_version: 8, opset_import: ["" : 18]> g (float[{shape}] x) => (float[?] y)'
    model = onnx.parser.parse_model(f"{header} {{ {body} }}")
    model.graph.output[0].type.tensor_type.ClearField("shape")
    arrays = {
        "sizes": sizes,
        "back": np.array([stack or 0]),
        "last": np.array([-1]),
    }
    arrays |= {"first": np.array([0]), "half": np.array([width // 2])}
    for name, dims in weights.items():
        for k in numbers:
            # Tables that differ in length need the general range check.
            own = [dims[0] + k * name.startswith("u"), *dims[1:]]
            arrays[f"{name}{k}"] = RANDOM.standard_normal(own, np.float32)
    used = (item for item in arrays.items() if item[0] in body)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(a, name) for name, a in used)
    return model


def families() -> Iterator[tuple[str, onnx.ModelProto]]:
    for count, table, width, to in [
        (26, "t", 1, 7),
        (26, "t", 16, 7),
        (8, "u", 4, 6),
        (40, "u", 64, 7),
        (100, "u", 8, 7),
    ]:
        step = f"i# = Cast <to = {to}> (p#) r# = Gather({table}#, i#)"
        yield f"{count} lookups of {width}", lanes(count, 1, step, {table: (100, width)})
    for count, depth, width in [
        (40, 1, 8),
        (100, 4, 4),
        (8, 8, 8),
        (24, 8, 32),
        (24, 32, 32),
        (3, 128, 96),
        (3, 256, 256),
    ]:
        step = "h# = Gemm(p#, w#, b#) r# = Relu(h#)"
        weights = {"w": (depth, width), "b": (width,)}
        yield f"{count} layers of {depth}x{width}", lanes(count, depth, step, weights)
    for count, depth, width in [(24, 32, 8), (12, 32, 48)]:
        step = """h# = MatMul(p#, w#) a# = Add(h#, b#) t# = Tanh(a#) g# = MatMul(t#, v#)
            l#, m# = Split <axis = -1, num_outputs = 2> (g#) n# = Sigmoid(m#) r# = Mul(l#, n#)"""
        weights = {"w": (depth, depth), "b": (depth,), "v": (depth, 2 * width)}
        yield f"{count} GLUs of {width}", lanes(count, depth, step, weights, rank=3)
    for count, depth in [(24, 8), (8, 48)]:
        step = "n# = LayerNormalization(p#, g#, c#) h# = MatMul(n#, w#) r# = Add(h#, b#)"
        weights = {"g": (depth,), "c": (depth,), "w": (depth, 32), "b": (32,)}
        yield f"{count} norms of {depth}", lanes(count, depth, step, weights, stack=-2, rank=3)
    for count, width in [(200, 4), (650, 4), (30, 16), (200, 16)]:
        step = "h# = MatMul(p#, w#) r# = Mul(h#, p@)"
        yield f"{count} bilinear pairs of {width}", lanes(count, width, step, {"w": (width, width)})
    yield "24 quotients", lanes(24, 16, "r# = Div(p#, w#)", {"w": (16,)})
    yield "16 halves", lanes(16, 8, "r# = Slice(p#, first, half, last)", {})
    yield "60 inner products", lanes(60, 8, "h# = Mul(p#, p@) r# = ReduceSum(h#, last)", {})
    yield "16 softmaxes", lanes(16, 12, "h# = Mul(p#, w#) r# = Softmax(h#)", {"w": (12,)})
    yield "4 experts", lanes(4, 16, "h# = Gemm(x, w#) r# = Relu(h#)", {"w": (64, 32)})
    yield "12 heads", lanes(12, 4, "r# = Identity(p#) ", {}, stack=-2)
    for count, width, rank in [(2, 4, 3), (4, 32, 3), (12, 4, 2), (12, 1, 2)]:
        heads = lanes(count, width, "r# = Identity(p#) ", {}, stack=0, rank=rank)
        yield f"{count} heads of {width}, in front", heads
    yield "40 shuffled columns", lanes(40, 1, "r# = Neg(p@) ", {})
    for count, width in [(12, 16), (60, 2), (200, 1)]:
        yield f"{count} crossed heads", lanes(count, width, "r# = Identity(p@) ", {})
    step = "c# = Less(p#, w#) r# = Where(c#, p#, v#)"
    yield "40 thresholds", lanes(40, 1, step, {"w": (1,), "v": (1,)})
    yield "12 heads on one input", lanes(12, 8, "r# = MatMul(x, w#)", {"w": (96, 8)}, rank=3)
    yield "4 wide softmaxes", lanes(4, 64, "r# = Softmax(p#)", {})
    yield "24 narrow softmaxes", lanes(24, 3, "r# = Softmax(p#)", {}, rank=3)
    choice = "a# = ArgMax <axis = -1> (p#) r# = GatherElements <axis = -1> (p#, a#)"
    for name, step in [
        ("softmaxes", "r# = Softmax(p#)"),
        ("maxima", "r# = ReduceMax(p#, last)"),
        ("choices", choice),
    ]:
        yield f"12 unequal {name}", lanes(12, 4, step, {}, spread=11)
    yield "24 choices", lanes(24, 6, choice, {})
