"""Seeded random models that score candidates for one user, whose features are repeated."""

import numpy as np
import onnx
from graphs import OPSETS, noise
from onnx import helper, numpy_helper

from splitv_onnx.passes.rules.ranking import costs
from splitv_onnx.passes.rules.ranking.dots import pairs, whole

ROWS = 7
WIDTH = 4
KEYS = 3
"""A vector is `[n, WIDTH]`, and a sequence `[n, KEYS, WIDTH]`."""


def let_small_models_pay(monkeypatch):
    monkeypatch.setattr(costs, "NODE", 1)
    monkeypatch.setattr(pairs, "_FEWEST_ELEMENTS", 0)
    monkeypatch.setattr(pairs, "_FEWEST_PAIRS", 0)
    monkeypatch.setattr(whole, "_FEWEST_PRODUCTS", 0)


class RandomRanking:
    """`user` and `past` hold ids, `mood` numbers. With `per_request` the client repeats them."""

    def __init__(self, seed, per_request=False):
        self.random = np.random.default_rng(seed)
        self.opset = min(self.pick(11, 13, 17, 18), OPSETS[-1])
        self.nodes, self.weights = [], []
        self.per_request = ["user", "past", "mood"] if per_request else []
        self.keys = self.pick(KEYS, KEYS, "keys")
        self.id_type = self.pick(np.int64, np.int64, np.int32)
        own = "n" if per_request else 1
        self.inputs = {
            "user": (self.id_type, [own, 3]),
            "past": (self.id_type, [own, self.keys]),
            "mood": (np.float32, [own, WIDTH]),
            "item": (self.id_type, ["n", 3]),
            "price": (np.float32, [self.pick("n", "m"), WIDTH]),
        }
        user, past, mood = map(self.repeated, ("user", "past", "mood"))
        self.users, self.items = self.lookups(user), self.lookups("item")
        self.vectors = [*self.users, mood, self.pick(*self.items), "price"]
        table = self.noise(ROWS, WIDTH)
        table[0] *= self.pick(0, 0, 1)
        self.past_ids, self.past = past, self.op("Gather", table, past)
        self.sequences, self.outputs = [self.past], []
        steps = [self.dense, self.mixed, self.normed, self.pooled, self.picked, self.over_time]
        steps += [self.masked]
        heads = [self.layers, self.layers, self.machine, self.attention, self.pairs, self.grouped]
        heads += [self.position]
        for _ in range(self.random.integers(1, 7)):
            self.pick(*steps)()
        for _ in range(self.random.integers(1, 3)):
            self.vectors.append(self.pick(*heads)())
            self.outputs.append(self.vectors[-1])
        self.outputs += [self.op("Neg", self.vector())] * self.pick(0, 1)

    def pick(self, *options):
        return options[self.random.integers(len(options))]

    def noise(self, *shape):
        return noise(*shape, seed=self.random.integers(1000)) / np.float32(2)

    def vector(self):
        return self.pick(self.vectors[-1], *self.vectors)

    def op(self, op_type, *inputs, outputs=1, **attributes):
        names = []
        for each in inputs:
            names.append(each if isinstance(each, str) else f"w{len(self.weights)}")
            if not isinstance(each, str):
                self.weights.append(numpy_helper.from_array(np.asarray(each), names[-1]))
        made = [f"v{len(self.nodes)}_{k}" for k in range(outputs)]
        self.nodes.append(helper.make_node(op_type, names, made, **attributes))
        return made if made[1:] else made[0]

    def on_axes(self, op_type, value, axes, **attributes):
        if self.opset < (18 if op_type.startswith("Reduce") and op_type != "ReduceSum" else 13):
            return self.op(op_type, value, axes=axes, **attributes)
        return self.op(op_type, value, axes, **attributes)

    def length(self, value, axis=0):
        return self.op("Gather", self.op("Shape", value), [axis])

    def repeated(self, name):
        if self.per_request:
            return name
        counts = self.op("Concat", self.length("item"), [1], axis=0)
        return self.op(self.pick("Expand", "Tile"), name, counts)

    def lookups(self, ids):
        columns = [self.op("Gather", ids, np.int64(k), axis=1) for k in range(3)]
        if self.pick(0, 0, 1):
            columns[0] = self.op(
                "Sub", self.op("Add", columns[0], self.id_type(1)), self.id_type(1)
            )
        return [self.op("Gather", self.noise(ROWS, WIDTH), column) for column in columns]

    def linear(self, value, depth, is_matrix=True):
        if is_matrix and self.pick(0, 1):
            return self.op("Gemm", value, self.noise(WIDTH, depth), self.noise(WIDTH), transB=1)
        product = self.op("MatMul", value, self.noise(depth, WIDTH))
        return self.op("Add", product, self.noise(WIDTH)) if self.pick(0, 1, 1) else product

    def norm(self, value, channels):
        statistics = (self.noise(channels) for _ in range(3))
        if self.pick(0, 1):
            statistics = (1 + each / 8 for each in statistics)
        return self.op("BatchNormalization", value, *statistics, abs(self.noise(channels)) + 1)

    def scaled(self, value, channels):
        """As Keras writes a normalization, with columns of like or unlike size."""
        numbers = 1 + self.noise(channels) * self.pick(0.1, 2)
        for op_type in self.pick(["Mul", "Add"], ["Sub", "Div"], ["Mul"]):
            value = self.op(
                op_type, *self.pick((value, numbers), (value, numbers), (numbers, value))
            )
        return value

    def dense(self):
        hidden, slopes = self.linear(self.vector(), WIDTH), self.noise(self.pick(1, 1, WIDTH))
        self.vectors.append(self.op(*self.pick(("Tanh", hidden), ("PRelu", hidden, slopes))))

    def mixed(self):
        one, other = self.vector(), self.vector()
        if self.pick(0, 0, 1):
            self.vectors.append(self.op("Where", self.op("Less", one, other), other, self.vector()))
        else:
            self.vectors.append(self.op(self.pick("Add", "Mul", "Sub", "Sum"), one, other))

    def normed(self):
        value, kind = self.vector(), self.pick("norm", "layer", "Softmax", "CumSum", "over rows")
        if kind == "over rows":
            value = self.op("Sub", value, self.on_axes("ReduceSum", value, [0]))
        elif kind == "CumSum":
            value = self.op(kind, value, np.int64(self.pick(0, 1)))
        elif kind == "Softmax":
            value = self.op(kind, value, axis=self.pick(0, 1, -1))
        elif kind == "layer" and self.opset >= 17:
            value = self.op("LayerNormalization", value, self.noise(WIDTH), epsilon=0.1)
        self.vectors.append(self.norm(value, WIDTH) if kind == "norm" else value)

    def pooled(self):
        sequence, kind = self.pick(*self.sequences), self.pick("sum", "last", "einsum", "dot")
        if kind == "last":
            self.vectors.append(self.op("Gather", sequence, np.int64(-1), axis=1))
            return
        if kind == "einsum" and self.opset >= 12:
            self.vectors.append(self.op("Einsum", sequence, sequence, equation="ntd,ntd->nd"))
            return
        if kind == "dot":
            scores = self.op("MatMul", sequence, self.on_axes("Unsqueeze", self.vector(), [2]))
            sequence = self.op("Mul", scores, sequence)
        self.vectors.append(self.on_axes("ReduceSum", sequence, [1], keepdims=0))

    def masked(self):
        """A sum or a mean over the past, in which id 0 is padding."""
        is_real = self.op("Not", self.op("Equal", self.past_ids, self.id_type(0)))
        mask = self.op("Cast", self.on_axes("Unsqueeze", is_real, [2]), to=1)
        total = self.on_axes("ReduceSum", self.op("Mul", self.past, mask), [1], keepdims=0)
        count = self.op("Add", self.on_axes("ReduceSum", mask, [1], keepdims=0), np.float32(1e-3))
        self.vectors.append(self.op("Div", total, count) if self.pick(0, 1) else total)

    def picked(self):
        value, kind = self.vector(), self.pick("halves", "backwards", "filled", "counted")
        kind = self.pick(kind, kind, "columns", "first rows")
        if kind == "halves":
            count = {"num_outputs": 2} if self.opset >= 18 else {}
            halves = self.op("Split", value, outputs=2, axis=1, **count)
            value = self.op("Concat", halves[1], self.op("Neg", halves[0]), axis=1)
        elif kind == "backwards":
            value = self.op("Slice", value, [-1], [-99], [self.pick(0, 1)], [-1])
        elif kind == "first rows":
            value = self.op("Slice", value, [0, -WIDTH], [self.pick(5, 2**31 - 1), WIDTH], [0, 1])
        elif kind == "columns":
            columns = self.on_axes("Unsqueeze", value, [2])
            value = self.op("Flatten", self.op("MatMul", self.noise(WIDTH, WIDTH), columns))
        elif kind == "filled":
            one = numpy_helper.from_array(np.ones(1, np.float32))
            value = self.op("ConstantOfShape", self.op("Shape", value), value=one)
        else:
            value = self.op("Add", value, self.op("Cast", self.length(value), to=1))
        self.vectors.append(value)

    def over_time(self):
        value, kind = self.pick(*self.sequences), self.pick("rows", "Conv", "itself")
        if kind == "rows" and self.keys == KEYS:
            rows = self.linear(self.op("Reshape", value, [-1, WIDTH]), WIDTH)
            value = self.op("Reshape", self.op("Tanh", rows), [-1, KEYS, WIDTH])
        elif kind == "Conv":
            flipped = self.op("Transpose", value, perm=[0, 2, 1])
            flipped = self.op("Conv", flipped, self.noise(WIDTH, WIDTH, 3), pads=[1, 1])
            value = self.op("Transpose", flipped, perm=[0, 2, 1])
        else:
            scores = self.op("MatMul", value, self.op("Transpose", value, perm=[0, 2, 1]))
            value = self.op("MatMul", self.op("Tanh", scores), value)
        self.sequences.append(value)

    def fields(self, count):
        chosen = [self.pick(*self.users, *self.items, self.vector()) for _ in range(count)]
        return [self.on_axes("Unsqueeze", value, [1]) for value in chosen]

    def layers(self):
        """One or two experts on nested Concats, with a difference and a constant among the pieces."""
        stack = self.op("Concat", *self.fields(3), axis=self.pick(1, 2))
        stack = self.op("Reshape", stack, [-1, 3, WIDTH])
        stack = self.op("Flatten", self.norm(stack, 3) if self.pick(0, 1) else stack)
        one, other = self.vector(), self.pick(*self.items)
        parts = [stack, one, other, self.op(self.pick("Add", "Sub", "Mul"), one, other)]
        counts = self.op("Concat", self.length(self.pick("item", "price")), [1], axis=0)
        parts += [self.op("Expand", self.noise(1, WIDTH), counts)] * self.pick(0, 1)
        depth = (len(parts) + 2) * WIDTH
        joined = self.op("Concat", *self.random.permutation(parts).tolist(), axis=-1)
        joined = self.pick(self.norm, self.scaled)(joined, depth) if self.pick(0, 1) else joined
        first, *others = (self.linear(joined, depth) for _ in range(self.pick(1, 2)))
        return self.op("Sum", self.norm(first, WIDTH) if self.pick(0, 1) else first, *others)

    def machine(self):
        stack = self.op("Concat", *self.fields(5), axis=1)
        squares = (
            self.op("Pow", stack, np.float32(2))
            if self.pick(0, 1)
            else self.op("Mul", stack, stack)
        )
        total, of_squares = (
            self.on_axes("ReduceSum", v, [1], keepdims=0) for v in (stack, squares)
        )
        return self.op("Sub", self.op("Mul", total, total), of_squares)

    def attention(self):
        key = self.pick(self.past, *self.sequences)
        short = self.on_axes("Unsqueeze", self.pick(*self.items, self.vector()), [1])
        rows = self.pick([1], self.length("price"))
        query = self.op("Expand", short, self.op("Concat", rows, self.length(key, 1), [1], axis=0))
        operand = self.pick(short, query)
        parts = query, key, self.op("Sub", operand, key), self.op("Mul", operand, key)
        joined = self.op("Concat", *parts, axis=2)
        if self.keys == KEYS and self.pick(0, 1):
            rows = self.linear(self.op("Reshape", joined, [-1, 4 * WIDTH]), 4 * WIDTH)
            hidden = self.op("Reshape", rows, [-1, KEYS, WIDTH])
        else:
            hidden = self.linear(joined, 4 * WIDTH, is_matrix=False)
        scores = self.on_axes("ReduceSum", self.op("Tanh", hidden), [2])
        return self.on_axes("ReduceSum", self.op("Mul", scores, key), [1], keepdims=0)

    def position(self):
        """A block over a sequence, of which one position is used."""
        sequence = self.pick(*self.sequences)
        if self.pick(0, 1):
            sequence = self.op("Mul", sequence, self.on_axes("Unsqueeze", self.vector(), [1]))
        hidden = self.op("Tanh", self.linear(sequence, WIDTH, is_matrix=False))
        hidden = self.op("Add", hidden, self.pick(sequence, self.noise(KEYS, WIDTH), hidden))
        hidden = self.op("Softmax", hidden, axis=self.pick(1, 2, 2, 2))
        return self.op("Gather", hidden, np.int64(self.pick(-1, -3, 0, 2)), axis=1)

    def pairs(self):
        fields, kind = self.fields(4), self.pick("Concat", "Gather", "GatherND", "apart", "all")
        sides = np.triu_indices(4, 1)
        if kind == "apart":
            products = (self.op("Mul", fields[i], fields[j]) for i, j in zip(*sides, strict=True))
            sums = [self.on_axes("ReduceSum", each, [2], keepdims=0) for each in products]
            return self.linear(self.op("Concat", *sums, axis=1), 6)
        stack = self.op("Concat", *fields, axis=1)
        if kind == "all":
            product = self.op("Mul", *(self.on_axes("Unsqueeze", stack, [at]) for at in (1, 2)))
            sums = self.op("Flatten", self.on_axes("ReduceSum", product, [3], keepdims=0))
            return self.linear(self.op("Gather", sums, sides[0] * 4 + sides[1], axis=1), 6)
        if kind == "Gather":
            operands = [self.op("Gather", stack, side, axis=1) for side in sides]
        elif kind == "GatherND":
            flipped = self.op("Transpose", stack, perm=[1, 0, 2])
            picks = (self.op("GatherND", flipped, side[:, None]) for side in sides)
            operands = [self.op("Transpose", each, perm=[1, 0, 2]) for each in picks]
        else:
            operands = [self.op("Concat", *(fields[k] for k in side), axis=1) for side in sides]
        sums = self.on_axes("ReduceSum", self.op("Mul", *operands), [2], keepdims=self.pick(0, 1))
        if self.opset >= 12 and self.pick(0, 0, 1):
            sums = self.op("Einsum", *operands, equation="npd,npd->np")
        return self.linear(self.op("Flatten", sums), 6)

    def grouped(self):
        """Each row is repeated twice, as where one request holds several users."""
        value = self.vector()
        if self.pick(0, 1):
            twice = self.op("Expand", self.on_axes("Unsqueeze", value, [1]), [1, 2, 1])
            twice = self.op("Reshape", twice, [-1, WIDTH])
        else:
            twice = self.op("Reshape", self.op("Tile", value, [1, 2]), [-1, WIDTH])
        other = self.op("Reshape", self.op("Concat", *self.items[:2], axis=1), [-1, WIDTH])
        hidden = self.op("Tanh", self.linear(twice, WIDTH))
        both = self.linear(self.op("Concat", hidden, other, axis=1), 2 * WIDTH)
        return self.on_axes("ReduceSum", self.op("Reshape", both, [-1, 2, WIDTH]), [1], keepdims=0)

    def model(self):
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(t)), shape)
            for name, (t, shape) in self.inputs.items()
        ]
        outputs = [
            helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [None, None])
            for name in self.outputs
        ]
        graph = helper.make_graph(self.nodes, "ranking", inputs, outputs, self.weights)
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=8)

    def feeds(self, rows):
        """A request with one row of the user's."""
        feeds = {}
        for name, (dtype, (_, width)) in self.inputs.items():
            shape = (rows if name in ("item", "price") else 1, KEYS if width == "keys" else width)
            ids = self.random.integers(-ROWS, ROWS, shape).astype(dtype)
            feeds[name] = self.noise(*shape) if dtype is np.float32 else ids
        return feeds


def repeating(model, names, candidates):
    """The model behind a client that repeats these inputs, of two axes, for each candidate."""
    nodes = [
        helper.make_node("Shape", [candidates], ["client_shape"]),
        helper.make_node("Gather", ["client_shape", "client_first"], ["client_rows"]),
        helper.make_node("Concat", ["client_rows", "client_one"], ["client_counts"], axis=0),
        *(helper.make_node("Tile", [name, "client_counts"], [f"client_{name}"]) for name in names),
    ]
    graph = model.graph
    for node in graph.node:
        node.input[:] = [f"client_{name}" if name in names else name for name in node.input]
    for info in graph.input:
        if info.name in names:
            info.type.tensor_type.shape.dim[0].dim_value = 1
    constants = {"client_first": [0], "client_one": [1]}
    stored = [
        *graph.initializer,
        *(numpy_helper.from_array(np.array(v), k) for k, v in constants.items()),
    ]
    graph = helper.make_graph([*nodes, *graph.node], graph.name, graph.input, graph.output, stored)
    return helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)
