"""Single nodes with random attributes, of the ops whose lengths or versions are tricky."""

import numpy as np
from graphs import OPSETS, parse, stock_session
from onnx import helper

from splitv_onnx.runtime import installed

PADDINGS = ["NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"]
FAR = [2**31 - 1, 2**63 - 1, -(2**63)]


def i64(*numbers):
    return np.array(numbers, np.int64)


def window(r, **more):
    given = {"kernel_shape": [r.randint(1, 4)], "strides": [r.randint(1, 4)], **more}
    given["auto_pad"] = r.choice(PADDINGS)
    if given["auto_pad"] == "NOTSET":
        given["pads"] = [r.randrange(given["kernel_shape"][0]) for _ in range(2)]
    if r.random() < 0.4:
        given["dilations"] = [r.randint(1, 3)]
    return given


def pool(op_type):
    return lambda r: (op_type, [], window(r, ceil_mode=r.randint(0, 1)))


def convolution(r):
    given = window(r)
    return "Conv", [np.ones((4, 2, *given["kernel_shape"]), np.float32)], given


def transposed(r):
    given = window(r)
    if r.random() < 0.3:
        given["output_padding"] = [r.randrange(given["strides"][0])]
    if r.random() < 0.2:
        given["output_shape"] = [r.randint(8, 20)]
    return "ConvTranspose", [np.ones((2, 3, *given["kernel_shape"]), np.float32)], given


def scales(r, least):
    return np.float32([1, r.choice([1, 1, 2, max(least, 5) / 10]), r.randint(least, 29) / 10])


def resized(r):
    given = {
        "mode": r.choice(["nearest", "nearest", "linear"]),
        "nearest_mode": r.choice(["floor", "ceil", "round_prefer_floor"]),
        "coordinate_transformation_mode": r.choice(["asymmetric", "asymmetric", "half_pixel"]),
    }
    return "Resize", [np.float32([]), scales(r, 3)], given


def resized_at_10(op_type, least):
    return lambda r: (op_type, [scales(r, least)], {"mode": r.choice(["nearest", "linear"])})


def average(r):
    given = window(r, ceil_mode=r.randint(0, 1), count_include_pad=r.randint(0, 1))
    return "AveragePool", [], given


def normalized(r):
    given = r.choice([{}, *({"axis": axis} for axis in range(-3, 3))])
    return r.choice(["Softmax", "LogSoftmax", "Hardmax"]), [], given


def sized(r):
    policy = r.choice(["stretch", "not_larger", "not_smaller"])
    sizes = i64(r.randint(1, 9), r.randint(1, 9))
    return "Resize", [None, None, sizes], {"axes": [2, 1], "keep_aspect_ratio_policy": policy}


def sliced(r):
    start, end = (r.choice([r.randint(-14, 14), r.randint(-3, 3), *FAR]) for _ in range(2))
    return (
        "Slice",
        [i64(start), i64(end), i64(r.randint(-3, 2)), i64(r.choice([1, 1, 3, -1, -2]))],
        {},
    )


def reshaped(r):
    shape = r.choice([(0, -1), (-1, 2), (0, 0, -1, 1), (2, -1), (-1, 0), (3, 0), (0, 2, 0), (-1,)])
    return "Reshape", [i64(*shape)], {"allowzero": int(r.random() < 0.4)}


def reduced(r):
    axes = r.choice([None, i64(), i64(-1), i64(0, 2)])
    given = {"keepdims": r.randint(0, 1), "noop_with_empty_axes": r.randint(0, 1)}
    return r.choice(["ReduceSum", "ReduceMax", "ReduceL2"]), [axes], given


def fourier(r):
    given = r.choice([{}, {"onesided": 0}, {"onesided": 1}])
    return "STFT", [np.int64(r.randint(1, 3)), None, np.int64(r.randint(1, 4))], given


SWEEPS = {
    "MaxPool": (pool("MaxPool"), [10, 12, 22]),
    "AveragePool": (average, [11, 19, 22]),
    "LpPool": (pool("LpPool"), [18, 22]),
    "Conv": (convolution, [9, 11, 22]),
    "ConvTranspose": (transposed, [9, 11, 22]),
    "Upsample": (resized_at_10("Upsample", 10), [9]),
    "Resize 10": (resized_at_10("Resize", 3), [10]),
    "Resize by scales": (resized, [11, 13, 19]),
    "Resize to sizes": (sized, [18, 19]),
    "Softmax": (normalized, [11, 13]),
    "Slice": (sliced, [11, 13]),
    "Reshape": (reshaped, [14, 21]),
    "Reduce": (reduced, [18]),
    "STFT": (fourier, [17]),
    "Pad": (lambda r: ("Pad", [i64(*(r.randint(-(k == 1), 2) for k in range(6)))], {}), [11, 18]),
    "Squeeze": (lambda r: ("Squeeze", [r.choice([None, i64(), i64(0)])], {}), [13]),
    "Flatten": (lambda r: ("Flatten", [], {"axis": r.randint(-3, 3)}), [13]),
    "Tile": (lambda r: ("Tile", [i64(*(r.randint(0, 2) for _ in range(3)))], {}), [13]),
    "Expand": (lambda r: ("Expand", [i64(r.randint(0, 3), 1, 1)], {}), [13]),
    "TopK": (lambda r: ("TopK", [i64(r.randint(0, 2))], {"axis": r.randint(-2, 2)}), [11]),
    "Einsum": (lambda r: ("Einsum", ["x"], {"equation": r.choice(EQUATIONS)}), [12]),
}
if installed.version() < (1, 28):
    del SWEEPS["Reduce"]  # onnxruntime 1.20 crashes on some with no axes.
MAY_BE_EMPTY = ("Expand", "Flatten", "Reduce", "Reshape", "Slice", "Softmax", "Tile")
EQUATIONS = ["abc,abd->acd", "...c,...d", "abc,dec", "a...,b...->...ba", "Cba,CbA"]


def one_node(op_type, operands, attributes, opset, declared):
    names = [
        "" if x is None else x if isinstance(x, str) else f"c{k}" for k, x in enumerate(operands)
    ]
    stored = {name: x for name, x in zip(names, operands, strict=True) if name.startswith("c")}
    model = parse(f"g (float[{', '.join(map(str, declared))}] x) => () {{}}", opset, 10, **stored)
    outputs = ["y", "z"] if op_type == "TopK" else ["y"]
    model.graph.node.append(helper.make_node(op_type, ["x", *names], outputs, **attributes))
    model.graph.output.add(name="y")
    return model


def ran(model, feeds):
    try:
        return stock_session(model, optimized=False).run(None, feeds)
    except Exception:  # Random attributes are often invalid, and then nothing is claimed.
        return None


def draw(name, r):
    """Give a node's description, and a shape for its input."""
    make, opsets = SWEEPS[name]
    case = (*make(r), r.choice([opset for opset in opsets if opset in OPSETS]))
    length = r.choice([1, 5, 7, 10, 10, 12, *[0] * (name in MAY_BE_EMPTY)])
    if name == "AveragePool":  # The standard gives no mean for a window longer than its input.
        length = r.randint(10, 14)
    return case, (1, length, 1) if name == "STFT" else (r.randint(1, 2), 2, length)
