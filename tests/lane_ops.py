"""For each op that `batch` knows, a generator of seeded random lanes of that op."""

import numpy as np
import onnx
from graphs import parse

from splitv_onnx.graph.domains import DOMAIN, PENDING_DOMAIN
from splitv_onnx.graph.traits import Trait, ops_with
from splitv_onnx.passes.batching.ops.registry import RUNTIME

GENERATORS = {}
FLOAT, INT32, INT64, BOOL, UINT8 = 1, 6, 7, 9, 2


def draws(*op_types, domain=""):
    def enter(generator):
        GENERATORS.update({(domain, op_type): generator for op_type in op_types})
        return generator

    return enter


class Lanes:
    """A generator gives one lane as text, from `p#` of `[n, *shape]` to `r#`, with # for its number."""

    def __init__(self, op_type, seed, domain=""):
        self.random, self.op, self.weights = np.random.default_rng(seed), op_type, {}
        self.shape = self.pick((4,), (6,), (2, 4), (3, 2), (1, 4))
        self.opset, self.target, self.is_separate = (
            self.pick(13, 18, 21),
            "standard",
            bool(seed % 2),
        )
        self.domain, self.count = domain, 8
        self.lane = GENERATORS[domain, op_type](self)

    def pick(self, *options):
        return options[self.random.integers(len(options))]

    def axis(self):
        return int(self.random.integers(1, len(self.shape) + 1))

    def constant(self, make):
        name = f"w{len(self.weights)}_"
        self.weights |= {f"{name}{k}": make() for k in range(self.count)}
        return f"{name}#"

    def noise(self, *shape, low=-1, dtype=np.float32):
        return self.constant(lambda: self.random.uniform(low, low + 2, shape).astype(dtype))

    def operand(self, **settings):
        return self.noise(*self.pick((), self.shape[-1:], self.shape), **settings)

    def integers(self, *numbers):
        return self.constant(lambda: np.array(numbers, np.int64))

    def model(self):
        def each(text, between=" "):
            return between.join(text.replace("#", str(k)) for k in range(self.count))

        if self.op in SINCE:
            self.opset = max(self.opset, SINCE[self.op])
        first, *others = self.shape
        inputs, start = each(f"float{['n', *self.shape]} p#", ", "), ""
        if not self.is_separate:
            inputs = f"float{['n', self.count * first, *others]} x"
            start = f"{each('p#', ', ')} = Split <axis = 1> (x, {self.integers(*[first] * self.count)[:-1]}0)"
        body = f"{start} {each(self.lane)} j = Concat <axis = -1> ({each('r#', ', ')}) y = Cast <to = 1> (j)"
        text = f"g ({inputs.replace(chr(39), '')}) => (float y) {{ {body} }}"
        model = parse(text, self.opset, 10, **self.weights)
        if self.domain == RUNTIME:
            model.opset_import.add(domain=RUNTIME, version=1)
        model.graph.output[0].type.tensor_type.ClearField("shape")
        model = onnx.shape_inference.infer_shapes(model)
        if not (declared := model.graph.output[0].type.tensor_type).HasField("shape"):
            for _ in range(1 + len(self.shape)):  # onnx does not know onnxruntime's ops.
                declared.shape.dim.add()
        return model

    def feeds(self, rows):
        arrays = self.random.uniform(0.1, 0.9, (self.count, rows, *self.shape)).astype(np.float32)
        arrays *= self.random.choice(np.float32([-1, 1]), arrays.shape)
        if self.is_separate:
            return {f"p{k}": array for k, array in enumerate(arrays)}
        return {"x": np.concatenate(arrays, axis=1)}


SINCE = {
    schema.name: schema.since_version
    for schema in sorted(onnx.defs.get_all_schemas_with_history(), key=lambda s: -s.since_version)
    if not schema.domain
}


def whole(g, to):
    """Small whole numbers that are not negative, as `i#`."""
    return f"a# = Abs(p#) m# = Mul(a#, {g.noise(low=3)}) i# = Cast <to = {to}> (m#)"


@draws(*ops_with(Trait.UNARY) - {"Not"}, "IsNaN", "IsInf")
def unary(g):
    return f"r# = {g.op}(p#)"


@draws(
    *ops_with(Trait.BINARY),
    "Sum",
    "Mean",
    "Equal",
    "Greater",
    "GreaterOrEqual",
    "Less",
    "LessOrEqual",
)
def binary(g):
    # A quantizer would round what a Concat of the inputs holds, so those are compared apart.
    g.is_separate &= not g.op.startswith(("Equal", "Greater", "Less"))
    return f"r# = {g.op}({', '.join(['p#', g.operand()][:: g.pick(1, -1)])})"


@draws("Pow", "PRelu")
def parametric(g):
    return f"r# = {g.op}(p#, {g.operand()})"


@draws("Not", "And", "Or", "Xor", "Where")
def logical(g):
    operands = {"Not": "a#", "Where": f"a#, p#, {g.operand()}"}.get(g.op, "a#, b#")
    return f"a# = Less(p#, {g.operand()}) b# = Less({g.operand()}, p#) r# = {g.op}({operands})"


@draws("Cast")
def cast(g):
    return whole(g, g.pick(INT32, INT64, UINT8)) + " r# = Cast <to = 11> (i#)"


@draws("Mod", "BitShift", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "BitwiseNot")
def integral(g):
    other = "" if g.op == "BitwiseNot" else ", " + g.operand(low=1, dtype=np.uint8)
    direction = '<direction = "LEFT">' * (g.op == "BitShift")
    return f"{whole(g, UINT8)} r# = {g.op} {direction} (i#{other})"


@draws("Clip")
def clip(g):
    low, high = g.noise(), g.noise()
    return f"r# = Clip(p#, {g.pick(low, f', {high}', f'{low}, {high}')})"


@draws("DequantizeLinear")
def dequantize(g):
    size = g.pick((), g.shape[-1:])
    zeros = g.noise(*size, low=0, dtype=np.uint8)
    return f"{whole(g, UINT8)} r# = DequantizeLinear <axis = -1> (i#, {g.noise(*size)}, {zeros})"


@draws("BatchNormalization")
def batch_normalization(g):
    return f"r# = {g.op}(p#, {', '.join(g.noise(g.shape[0], low=1) for _ in range(4))})"


@draws("LayerNormalization", "RMSNormalization")
def normalization(g):
    axis = g.axis()
    count = g.pick(1, 2) if g.op == "LayerNormalization" else 1
    weights = ", ".join(g.noise(*g.shape[axis - 1 :]) for _ in range(count))
    return f"r# = {g.op} <axis = {axis}, epsilon = 0.1> (p#, {weights})"


@draws("Softmax", "LogSoftmax")
def softmax(g):
    return f"r# = {g.op} <axis = {g.pick(-1, 1) if g.shape[0] > 1 else -1}> (p#)"


@draws(*ops_with(Trait.REDUCES))
def reduction(g):
    g.opset = max(g.opset, 18)
    return f"a# = Abs(p#) r# = {g.op}(a#, {g.integers(g.axis() if g.shape[0] > 1 else 2)})"


@draws("GlobalAveragePool", "GlobalMaxPool")
def pool(g):
    g.shape = (g.pick(1, 2, 3), 4)
    return f"r# = {g.op}(p#)"


@draws("TopK")
def top(g):
    flags = f"axis = {g.pick(-1, 1) if g.shape[0] > 1 else -1}, largest = {g.pick(0, 1)}"
    both = "f# = Cast <to = 1> (i#) r# = Add(v#, f#)"
    used = g.pick(both, both, "r# = Neg(v#)", "r# = Neg(i#)")
    return f"v#, i# = TopK <{flags}> (p#, {g.integers(g.pick(1, 2))}) {used}"


@draws(*ops_with(Trait.RESHAPES))
def reshape(g):
    g.shape = (1, 2, g.pick(2, 4))
    argument = {"Reshape": (0, g.shape[2], 2), "Squeeze": (1,), "Unsqueeze": (g.axis(),)}.get(g.op)
    return f"s# = {g.op}(p#{f', {g.integers(*argument)}' if argument else ''}) r# = Mul(s#, {g.noise()})"


@draws("Transpose")
def transpose(g):
    g.shape = g.pick((2, 3), (4, 2))
    return "t# = Transpose <perm = [0, 2, 1]> (p#) r# = Softmax(t#)"


@draws("Slice")
def sliced(g):
    return f"r# = Slice(p#, {', '.join(map(g.integers, (g.pick(0, 1), -1, -1)))})"


@draws("Split")
@draws("SplitV", domain=DOMAIN)
@draws("SplitV", domain=PENDING_DOMAIN)
def split(g):
    return (
        f"a#, b# = Split <axis = -1> (p#, {g.integers(*[g.shape[-1] // 2] * 2)}) r# = Mul(a#, b#)"
    )


@draws("Concat")
def concat(g):
    return f"a# = Abs(p#) c# = Concat <axis = {g.axis()}> (p#, a#) r# = Tanh(c#)"


@draws("Gather")
@draws("SplitGather", domain=DOMAIN)
def gather(g):
    g.target, width = "standard" if g.op == "Gather" else "custom", g.pick(1, 3)
    table = g.constant(lambda: g.random.random((g.pick(5, 6, 9), width), np.float32))
    return f"{whole(g, g.pick(INT32, INT64))} r# = Gather({table}, i#)"


@draws("MatMul", "Gemm")
@draws("SplitMatMul", domain=DOMAIN)
def product(g):
    g.count = 12
    g.target, width = "custom" if g.op == "SplitMatMul" else "standard", g.pick(1, 3, 8)
    if g.op != "Gemm":
        return f"r# = MatMul(p#, {g.noise(g.shape[-1], width)})"
    g.shape = g.shape[-1:]
    return f"r# = Gemm <transB = 1> (p#, {g.noise(width, *g.shape)}, {g.noise(width)})"


@draws("Conv")
def conv(g):
    g.shape, groups = (2, 5, 5), g.pick(1, 2)
    bias = g.pick("", f", {g.noise(4)}")
    return f"r# = Conv <group = {groups}> (p#, {g.noise(4, 2 // groups, 3, 3)}{bias})"


@draws("AveragePool", "LpPool", "MaxPool")
def windows(g):
    g.shape = (g.pick(1, 3), 4, 4)
    return f"r# = {g.op} <kernel_shape = [2, 2], strides = [{g.pick(1, 2)}, 2]> (p#)"


@draws("InstanceNormalization", "GroupNormalization")
def by_channels(g):
    g.shape, g.opset = (4, 3), 21
    groups = ", num_groups = 2" * (g.op == "GroupNormalization")
    return f"r# = {g.op} <epsilon = 0.1{groups}> (p#, {g.noise(4)}, {g.noise(4)})"


@draws("LpNormalization")
def unit_length(g):
    g.shape = g.pick((4,), (3, 2))
    return f"r# = {g.op} <axis = {g.axis()}, p = {g.pick(1, 2)}> (p#)"


@draws("MeanVarianceNormalization")
def standardized(g):
    g.shape = (5, 6)
    return f"r# = {g.op} <axes = {g.pick([1], [2], [1, 2])}> (p#)"


@draws("SkipLayerNormalization", domain=RUNTIME)
def with_residual(g):
    g.shape, g.opset, scale = (2, 4), 18, g.noise(4)
    others = ["", f", {g.noise(4)}", f", , {g.noise(4)}", f", {g.noise(4)}, {g.noise(4)}"]
    return f"a# = Abs(p#) r# = {RUNTIME}.{g.op} <epsilon = 0.1> (p#, a#, {scale}{g.pick(*others)})"


@draws("BiasGelu", "FastGelu", "Gelu", "QuickGelu", domain=RUNTIME)
def fused_activation(g):
    has_bias = g.op == "BiasGelu" or (g.op == "FastGelu" and g.pick(True, False))
    alpha = "<alpha = 1.3>" * (g.op == "QuickGelu")
    return f"r# = {RUNTIME}.{g.op} {alpha} (p#{f', {g.noise(g.shape[-1])}' * has_bias})"


@draws("FusedGemm", domain=RUNTIME)
def fused_layer(g):
    g.count, g.shape = 16, (4,)
    activation = g.pick('"Tanh"', '"LeakyRelu", activation_alpha = 0.3')
    return f"r# = {RUNTIME}.{g.op} <activation = {activation}> (p#, {g.noise(4, 3)}, {g.noise(3)})"


@draws("FusedMatMul", domain=RUNTIME)
def fused_product(g):
    g.shape, (one, other) = g.pick((3, 3), (3, 3), (1, 4), (2, 3)), g.pick((0, 1), (1, 0))
    flags = f"alpha = 0.5, transA = {one}, transB = {other}"
    return f"a# = Abs(p#) r# = {RUNTIME}.{g.op} <{flags}> (p#, a#)"


@draws("MatMulInteger")
@draws("DynamicQuantizeMatMul", "MatMulIntegerToFloat", domain=RUNTIME)
def quantized(g):
    g.count = 40
    size = g.pick((), (3,))
    dtype = g.pick(np.uint8, np.int8)
    weights = g.constant(lambda: g.random.integers(0, 256, (g.shape[-1], 3)).astype(dtype))
    zeros = g.constant(lambda: g.random.integers(0, 256, size).astype(dtype))
    scales, bias = g.constant(lambda: np.float32(g.random.uniform(0.01, 0.02, size))), g.noise(3)
    start = "q#, s#, z# = DynamicQuantizeLinear(p#)"
    if g.op == "DynamicQuantizeMatMul":
        return f"r# = {RUNTIME}.{g.op}(p#, {weights}, {scales}, {zeros}, {bias})"
    if g.op == "MatMulIntegerToFloat":
        return f"{start} r# = {RUNTIME}.{g.op}(q#, {weights}, s#, {scales}, z#, {zeros}, {bias})"
    return f"""{start} m# = MatMulInteger(q#, {weights}, z#, {zeros}) f# = Cast <to = 1> (m#)
        b# = Mul(s#, {scales}) r# = Mul(f#, b#)"""


@draws("ArgMax", "ArgMin")
def place(g):
    g.shape = g.pick((4,), (3, 2))
    flags = f"axis = {g.axis()}, select_last_index = {g.pick(0, 1)}"
    return f"{whole(g, INT32)} r# = {g.op} <{flags}> (i#)"


@draws("CumSum")
def running_sum(g):
    g.shape = g.pick((4,), (3, 2))
    axis, flags = g.axis(), f"exclusive = {g.pick(0, 1)}, reverse = {g.pick(0, 1)}"
    return f"r# = CumSum <{flags}> (p#, {g.constant(lambda: np.int64(axis))})"


@draws("Pad")
def pad(g):
    g.shape, mode = g.pick((4,), (3, 3), (1, 4)), g.pick("constant", "edge", "reflect")
    sides = [[0, *(g.pick(0, 1, 2) * (n > 1 or mode != "reflect") for n in g.shape)] for _ in "ab"]
    filling = g.pick("", f", {g.constant(lambda: np.float32(7))}")
    return f'r# = Pad <mode = "{mode}"> (p#, {g.integers(*sides[0], *sides[1])}{filling})'


@draws("Tile")
def tile(g):
    return f"r# = Tile(p#, {g.integers(1, *(g.pick(2, 3) for _ in g.shape))})"


@draws("Expand")
def expand(g):
    g.shape = g.pick((1, 4), (3, 1))
    return f"r# = Expand(p#, {g.integers(*g.pick((3, 4), (1, 3, 4)))})"


@draws("ConstantOfShape")
def fill(g):
    g.is_separate = False
    return "a# = Abs(p#) s# = Shape(a#) r# = ConstantOfShape <value = float[1] {#}> (s#)"


@draws("Resize")
def resize(g):
    g.count = 24
    g.shape, g.opset = g.pick((2, 5), (1, 4), (2, 3, 4)), 18
    origin = g.pick("align_corners", "asymmetric", "half_pixel", "pytorch_half_pixel")
    flags = f'mode = "{g.pick("linear", "linear", "nearest")}", coordinate_transformation_mode = "{origin}"'
    scales = np.float32([1, 1, *(g.pick(0.75, 1.5, 2) for _ in g.shape[1:])])
    return f"r# = Resize <{flags}> (p#, , {g.constant(lambda: scales)})"


@draws("OneHot")
def one_hot(g):
    depth, values = g.constant(lambda: np.int64(g.pick(2, 3, 5))), g.pick((0, 1), (-2, 5))
    ids = f"m# = Mul(p#, {g.noise(low=6)}) i# = Cast <to = 7> (m#)"
    return f"{ids} r# = OneHot(i#, {depth}, {g.integers(*values)})"


@draws("GatherElements")
def elements(g):
    g.shape = g.pick((5,), (5, 5))
    return f"{whole(g, INT64)} r# = GatherElements <axis = {g.axis()}> (p#, i#)"


@draws("GatherND")
def gather_nd(g):
    g.shape = (4, 2)
    places = g.constant(lambda: g.random.integers(-2, 2, (3, 2)))
    return f"""t# = Transpose <perm = [1, 2, 0]> (p#) g# = GatherND(t#, {places})
        r# = Transpose(g#)"""
