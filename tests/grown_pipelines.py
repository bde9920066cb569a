"""Seeded graphs that join the ops of feature pipelines in ways that no exporter does."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

POOLS = {
    "O": np.array(["", "a", "b", "c", "é", "東京", "d", "e"], object),
    "i": np.arange(-2, 6),
    "f": np.float32([-1.5, -0.0, 0, 0.5, 1, 2, 2.5, 4]),
}
NAMES = {"O": "string", "i": "int64", "f": "float"}
TYPES = {"O": TensorProto.STRING, "i": TensorProto.INT64, "f": TensorProto.FLOAT}
ROWS = 12


class Grown:
    """Every value is a matrix, of a kind in `POOLS`."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.nodes, self.constants, self.feeds, self.values = [], [], {}, []
        self.ml = self.pick(2, 2, 4)
        for at, kind in enumerate("Oif" + "".join(self.some(list("Oif"), 2))):
            self.feeds[f"x{at}"] = self.some(POOLS[kind], (ROWS, self.pick(1, 1, 3)))
            self.values.append((f"x{at}", kind, self.feeds[f"x{at}"].shape[1]))
        steps = [getattr(self, name) for name in dir(self) if name.startswith("grow_")]
        for _ in range(self.random.integers(8, 30)):
            self.values.append(self.pick(*steps)())

    def pick(self, *options):
        return options[self.random.integers(len(options))]

    def some(self, pool, size):
        return self.random.choice(pool, size)

    def take(self, kinds):
        fitting = [value for value in self.values if value[1] in kinds and value[2] < 40]
        return self.pick(*fitting, *fitting[-2:] * 3)

    def floats(self, *shape):
        return self.some(POOLS["f"], shape)

    def op(self, op_type, *inputs, **attributes):
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        domain, _, op_type = op_type.replace("ml.", "ai.onnx.ml.").rpartition(".")
        output = f"v{len(self.nodes)}"
        self.nodes.append(helper.make_node(op_type, names, [output], domain=domain, **attributes))
        return output

    def constant(self, array):
        self.constants.append(numpy_helper.from_array(np.asarray(array), f"k{len(self.constants)}"))
        return self.constants[-1].name

    def grow_label(self):
        (x, kind, width), result = self.take("Oif"), self.pick(*"Oiif")
        lists = {f"keys_{NAMES[kind]}s": self.some(POOLS[kind], 6).tolist()}
        *lists[f"values_{NAMES[result]}s"], default = self.some(POOLS[result], 7).tolist()
        lists[f"default_{NAMES[result]}"] = default
        return self.op("ml.LabelEncoder", x, **lists), result, width

    def grow_one_hot(self):
        x, kind, width = self.take("Oi")
        words = self.random.permutation(POOLS[kind])[: self.pick(2, 5, 8)].tolist()
        zeros = int(len(words) < 8 or kind == "i")
        y = self.op("ml.OneHotEncoder", x, zeros=zeros, **{f"cats_{NAMES[kind]}s": words})
        return self.op("Flatten", y), "f", width * len(words)

    def grow_lookup(self):
        (x, _, width), size = self.take("i"), self.pick(1, 2, 5)
        if self.pick(0, 1):
            y = self.op("Gather", self.floats(6, size), x)
        else:
            y = self.op("OneHot", x, np.int64(size), self.floats(2))
        return self.op("Reshape", y, [-1, width * size]), "f", width * size

    def grow_picks(self):
        (x, kind, width), count = self.take("Oif"), self.pick(1, 1, 2, 4)
        return self.op("ml.ArrayFeatureExtractor", x, self.some(width, count)), kind, count

    def grow_concat(self):
        kind = self.pick(*"Oifff")
        names, _, widths = zip(*(self.take(kind) for _ in range(self.pick(2, 3))), strict=True)
        return self.op("Concat", *names, axis=1), kind, sum(widths)

    def grow_scaled(self):
        x, _, width = self.take("if")
        offset, scale = self.floats(2, self.pick(1, width)).tolist()
        return self.op("ml.Scaler", x, offset=offset, scale=scale), "f", width

    def grow_unary(self):
        x, _, width = self.take("f")
        fills = {"imputed_value_floats": self.floats(width).tolist()}
        op_type, settings = self.pick(
            ("ml.Imputer", fills | {"replaced_value_float": self.pick(np.nan, 0.0)}),
            ("ml.Binarizer", {"threshold": self.pick(0.0, 0.3)}),
            ("ml.Normalizer", {"norm": self.pick("L1", "L2")}),
            *((name, {}) for name in ("Abs", "Floor", "Neg", "Relu", "Softmax", "Tanh")),
        )
        return self.op(op_type, x, **settings), "f", width

    def grow_binary(self):
        x, kind, width = self.take("iff")
        alike = [name for name, *rest in self.values if rest == [kind, width]]
        other = self.pick(self.pick(*alike), self.some(POOLS[kind], self.pick(1, width)))
        op_type = self.pick("Add", "Sub", "Mul", "Less", "Equal")
        y = self.op(op_type, *self.pick((x, other), (other, x)))
        if op_type in ("Less", "Equal"):
            y = self.pick(self.op("Cast", y, to=TYPES[kind]), self.op("Where", y, x, other))
        return y, kind, width

    def grow_row(self):
        x, _, width = self.take("f")
        if size := self.pick(0, 0, 1, 3):
            return self.op("MatMul", x, self.floats(width, size)), "f", size
        op_type = self.pick("ReduceSum", "ReduceProd" if width < 4 else "ReduceMean")
        return self.op(op_type, x, [1]), "f", 1

    def grow_bins(self):
        x = self.op("ml.ArrayFeatureExtractor", self.take("f")[0], [0])
        test = self.op(self.pick("Less", "GreaterOrEqual"), x, self.floats(4) + np.float32(0.125))
        bits = self.op("Cast", test, to=TensorProto.FLOAT)
        if self.pick(0, 1):
            return self.op("ArgMax", bits, axis=1), "i", 1
        return self.op("ReduceSum", bits, [1]), "f", 1

    def model(self):
        floats = [value for value in self.values if value[1] == "f"][-self.pick(2, 5, 9) :]
        y = self.op("Concat", *(name for name, _, _ in floats), axis=1)
        if size := self.pick(0, 1, 3, 20):
            y = self.op("MatMul", y, self.floats(sum(width for _, _, width in floats), size))
        inputs = [
            helper.make_tensor_value_info(name, TYPES[kind], [None, width])
            for name, kind, width in self.values[: len(self.feeds)]
        ]
        names = {y, self.pick(y, y, floats[0][0])} - set(self.feeds)
        outputs = [helper.make_tensor_value_info(n, TYPES["f"], [None] * 2) for n in sorted(names)]
        graph = helper.make_graph(self.nodes, "g", inputs, outputs, self.constants)
        opsets = [helper.make_opsetid("", 18), helper.make_opsetid("ai.onnx.ml", self.ml)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=9)

    def odd_values(self):
        strangers = {"O": ["?"], "i": [6, -7], "f": [np.nan, np.inf]}
        return [
            (name, v) for name, array in self.feeds.items() for v in strangers[array.dtype.kind]
        ]
