"""Models of one fused node, seeded cases for them, and what numpy makes of each."""

import dataclasses
import itertools
import math

import numpy as np
import onnx_ir as ir
import onnxruntime

from splitv_onnx.domain import fallbacks, split_gather, split_matmul
from splitv_onnx.domain.split_gather import Dense, Lookup
from splitv_onnx.domain.split_gather_body import Kind
from splitv_onnx.domain.split_matmul import Layer
from splitv_onnx.domain.split_matmul_body import Activation
from splitv_onnx.graph.builder import Builder, Names

ID_TYPES = ["int64", "int32", "float32"]
TABLE_TYPES = ["float32", "float16", "uint8", "int8"]
POOLINGS = {Kind.SUM: np.sum, Kind.MEAN: np.mean, Kind.MAX: np.max}
ALPHA = 0.25
ACTIVATIONS = {
    Activation.NONE: lambda x: x,
    Activation.RELU: lambda x: np.maximum(x, 0),
    Activation.SIGMOID: lambda x: (1 + np.tanh(x / 2)) / 2,
    Activation.TANH: np.tanh,
    Activation.LEAKY_RELU: lambda x: np.where(x < 0, ALPHA * x, x),
    Activation.GELU: lambda x: x * (1 + np.vectorize(math.erf, "d")(x / math.sqrt(2))) / 2,
    Activation.GELU_TANH: lambda x: (
        x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2
    ),
    Activation.SILU: lambda x: x * (1 + np.tanh(x / 2)) / 2,
}


def build(feeds, write, opset=18, function=True):
    """Make a model of what `write(builder, **inputs)` gives, with inputs of open dimensions."""
    b = Builder(opset, Names(), "fused", initializers=True)
    inputs = {
        name: ir.val(name, ir.tensor(array).dtype, [f"{name}_{i}" for i in range(array.ndim)])
        for name, array in feeds.items()
    }
    outputs = write(b, **inputs)
    for value in outputs:
        value.dtype = ir.DataType.FLOAT
        value.shape = ir.Shape([None] * len(next(iter(feeds.values())).shape))
    graph = ir.Graph(
        inputs.values(),
        outputs,
        nodes=b.nodes,
        initializers=b.initializers,
        opset_imports={"": opset, "ai.splitv": 1},
        name="fused",
    )
    model = ir.Model(graph, ir_version=8)
    if function:
        fallbacks.attach(model)
    return ir.to_proto(model)


def kernel_session(model, library, threads=2):
    assert not model.functions, "only the kernels are to run it"
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.register_custom_ops_library(library)
    source = model.SerializeToString()
    return onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])


@dataclasses.dataclass
class Gather:
    """Its matrices are [rows, columns] here, whatever the axis."""

    ids: np.ndarray
    table: np.ndarray
    fields: list
    offsets: np.ndarray | None = None
    axis: int = 1
    has_end: bool = False

    @property
    def feeds(self):
        given = {"ids": self.ids, "offsets": self.offsets}
        return {n: (a if self.axis else a.T).copy() for n, a in given.items() if a is not None}

    def write(self, b, ids, offsets=None):
        options = {"offsets": offsets, "axis": self.axis, "has_end": self.has_end}
        return [split_gather.write(b, ids, b.constant(self.table), self.fields, **options)]

    def model(self, opset=18, function=True):
        return build(self.feeds, self.write, opset, function)

    def expected(self):
        return np.concatenate([self._field(field) for field in self.fields], 1, dtype=np.float32)

    def _field(self, field):
        if isinstance(field, Dense):
            return self.ids[:, field.column : field.column + field.width].astype(np.float32)
        table = self.table[field.start :][: field.rows * field.width].reshape(field.rows, -1)
        table = (table.astype(np.float32) - field.zero_point) * np.float32(field.scale)
        pool = POOLINGS[field.pooling]
        if self.offsets is None:
            return pool(table[self.ids[:, field.column :][:, : field.length].astype(int)], 1)
        bounds = [*self.offsets[:, field.offset_column], *[len(self.ids)] * (not self.has_end)]
        pooled = np.zeros((len(bounds) - 1, field.width), np.float32)
        for row, (first, end) in enumerate(itertools.pairwise(bounds)):
            if first < end:
                pooled[row] = pool(table[self.ids[first:end, field.column].astype(int)], 0)
        return pooled

    def check(self, actual):
        expected = self.expected()
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
        np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-4)
        is_exact = [
            isinstance(f, Dense)
            or f.pooling is Kind.MAX
            or (self.offsets is None and f.length == 1)
            for f in self.fields
        ]
        exact = np.repeat(is_exact, [field.width for field in self.fields])
        np.testing.assert_array_equal(actual[:, exact], expected[:, exact])


def random_gather(seed, style, id_type="int64", table_type="float32", widths=None, batch=None):
    """`style` is "lookups", "fixed", "offsets" or "ends"."""
    rng = np.random.default_rng(seed)
    if widths is None:
        widths = rng.choice([[8], [4, 8, 16], [1, 2, 3, 5, 9]][seed % 3], rng.integers(1, 6))
    batch = int(rng.choice([0, 1, 2, 5, 9])) if batch is None else batch
    with_offsets = style in ("offsets", "ends")
    poolings = rng.choice(list(POOLINGS), rng.integers(1, 4))
    fields, size, columns = [], 0, len(widths) + 6
    for width in map(int, widths):
        rows = int(rng.integers(3, 9))
        field = Lookup(int(rng.integers(columns - 4)), size, rows, width)
        if (twin := next((f for f in fields if f.width == width), None)) and rng.random() < 0.3:
            field = dataclasses.replace(field, start=twin.start, rows=twin.rows)
        size = max(size, field.start + field.rows * width)
        changes = {"pooling": Kind(rng.choice(poolings))}
        if style == "fixed":
            changes["length"] = int(rng.integers(1, 5))
        if with_offsets:
            changes["offset_column"] = int(rng.integers(3))
        if table_type.endswith("int8"):
            limits = np.iinfo(table_type)
            zero_point = int(rng.integers(limits.min, limits.max + 1))
            changes |= {"scale": rng.uniform(0.001, 0.02), "zero_point": zero_point}
        fields.append(dataclasses.replace(field, **changes))
    for _ in range(0 if with_offsets else rng.integers(3)):
        dense = Dense(int(rng.integers(columns - 3)), int(rng.integers(1, 4)))
        fields.insert(rng.choice([len(fields), rng.integers(len(fields))]), dense)

    if table_type.endswith("int8"):
        table = rng.integers(0, 256, size, np.uint8).view(table_type)
    else:
        table = rng.standard_normal(size).astype(table_type)
    count = int(rng.integers(4 * batch + 1)) if with_offsets else batch
    ids = rng.uniform(-3.9, 2.9, (count, columns)).astype(id_type)
    case = Gather(ids, table, fields, axis=int(rng.integers(2)), has_end=style == "ends")
    if with_offsets:
        offsets = rng.integers(count + 1, size=(batch + case.has_end, 3))
        case.offsets = np.sort(offsets, 0).astype(rng.choice(["int32", "int64"]))
    return case


@dataclasses.dataclass
class MatMul:
    x: np.ndarray
    layers: list
    activation: Activation = Activation.NONE

    @property
    def feeds(self):
        return {"x": self.x}

    def write(self, b, x):
        return [split_matmul.write(b, x, self.layers, self.activation, ALPHA)]

    def model(self, opset=18, function=True):
        return build(self.feeds, self.write, opset, function)

    def expected(self):
        x = self.x.astype(np.float64)
        with np.errstate(invalid="ignore"):
            pieces = [
                x[..., layer.start :][..., : len(layer.matrix)] @ layer.matrix
                + (0 if layer.bias is None else layer.bias)
                for layer in self.layers
            ]
            return ACTIVATIONS[self.activation](np.concatenate(pieces, -1))

    def check(self, actual):
        expected = self.expected()
        assert (actual.shape, actual.dtype) == (expected.shape, np.float32)
        np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5)


def random_matmul(seed, leading, activation=Activation.NONE, widths=None):
    rng = np.random.default_rng(seed)
    if widths is None:
        widths = rng.choice([[8], [1, 3, 8, 20]][seed % 2], rng.integers(1, 6))
    depths = rng.choice([[4], range(1, 12), range(8, 81)][seed % 3], len(widths))
    layers = [
        Layer(
            int(rng.integers(20)),
            rng.standard_normal((depth, width), np.float32) / math.sqrt(depth),
            rng.standard_normal(width, np.float32) if seed % 4 and rng.random() < 0.8 else None,
        )
        for depth, width in zip(depths, widths, strict=True)
    ]
    columns = max(layer.start + len(layer.matrix) for layer in layers) + seed % 2
    return MatMul(rng.standard_normal((*leading, columns), np.float32), layers, activation)
