"""Seeded random graphs of parallel branches. Shapes are tracked with a prime for each dynamic length."""

import itertools

import numpy as np
from onnx import TensorProto, helper, numpy_helper

BATCH = 7
"""No other length is a multiple of it, so a shape shows where the batch is."""
TIME = 11
ROWS = 5


class RandomLanes:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.opset = int(self.pick([9, 11, 13, 13, 17, 18, 18, 20]))
        self.nodes, self.weights, self.inputs, self.shapes, self.outputs = [], [], {}, {}, []
        self.rows = self.pick([(BATCH,)] * 4 + [(BATCH, 2), (BATCH, TIME), (1,), (3,)])
        self.count = int(self.pick([2, 3, 5, 8, 12]))
        widths = self.pick([[1], [1], [4], [6], [2, 4], [1, 2, 3]])
        self.kinds = [self.pick([0, 0, 0, 1]) * self.chance(0.3) for _ in range(self.count)]
        self.has_ids = self.chance(0.4)
        lanes = self.pick([self.pieces] * 4 + [self.separate, self.unbound, self.shared])(widths)
        history = [self.lookups(lanes) if self.has_ids else lanes]
        steps = [getattr(self, name) for name in dir(self) if name.startswith("step_")]
        for _ in range(self.random.integers(0, 6)):
            plans = [self.pick(steps)(history) for _ in range(2)]
            history.append(
                [
                    plans[k](i, v) or v
                    for i, (k, v) in enumerate(zip(self.kinds, history[-1], strict=True))
                ]
            )
        self.sink(history[-1])
        if self.chance(0.4):
            self.sink(self.pick(history))
        if self.chance(0.3):
            self.outputs.append(self.add("Neg", [self.pick(self.pick(history))]))

    def pick(self, options):
        return options[self.random.integers(len(options))]

    def chance(self, share):
        return self.random.random() < share

    def constant(self, array):
        self.weights.append(numpy_helper.from_array(np.asarray(array), f"w{len(self.weights)}"))
        return self.weights[-1].name

    def noise(self, *shape):
        return self.constant(self.random.uniform(-1, 1, shape).astype(np.float32))

    def add(self, op_type, inputs, shape=None, **attributes):
        name = f"v{len(self.nodes)}"
        self.nodes.append(helper.make_node(op_type, inputs, [name], **attributes))
        self.shapes[name] = tuple(self.shapes[inputs[0]] if shape is None else shape)
        return name

    def with_axes(self, op_type, data, axes, shape, since=13, **attributes):
        if self.opset < since:
            return self.add(op_type, [data], shape, axes=axes, **attributes)
        return self.add(op_type, [data, self.constant(axes)], shape, **attributes)

    def unsqueeze(self, data, axis):
        shape = self.shapes[data]
        return self.with_axes("Unsqueeze", data, [axis], (*shape[:axis], 1, *shape[axis:]))

    def split(self, data, axis, sizes):
        names, shape = [f"v{len(self.nodes)}_{k}" for k in range(len(sizes))], self.shapes[data]
        given = (
            ([data], {"split": sizes}) if self.opset < 13 else ([data, self.constant(sizes)], {})
        )
        self.nodes.append(helper.make_node("Split", given[0], names, axis=axis, **given[1]))
        for name, size in zip(names, sizes, strict=True):
            self.shapes[name] = (*shape[:axis], size, *shape[axis + 1 :])
        return names

    def input(self, *features):
        name = f"x{len(self.inputs)}"
        self.inputs[name] = self.shapes[name] = (*self.rows, *features)
        return name

    def pieces(self, widths):
        sizes = [self.pick(widths) for _ in range(self.count + 2)]
        whole, axis = self.input(sum(sizes)), len(self.rows)
        if self.opset < 10 or self.chance(0.5):
            lanes = self.split(whole, axis, sizes)
        else:
            edges = np.cumsum([0, *sizes])
            lanes = [
                self.add(
                    "Slice",
                    [whole, *(self.constant([n]) for n in (a, b, axis))],
                    (*self.rows, b - a),
                )
                for a, b in itertools.pairwise(edges)
            ]
        self.spare = lanes[-1]
        order = self.random.permutation(self.count + 1) if self.chance(0.3) else range(self.count)
        return [lanes[index] for index in order[: self.count]]

    def separate(self, widths):
        is_flat = self.chance(0.5)
        return [self.input(*[self.pick(widths)] * (not is_flat)) for _ in range(self.count)]

    def unbound(self, widths):
        features = (widths[0],) * self.chance(0.5)
        whole, shape = self.input(self.count, *features), (*self.rows, *features)
        return [
            self.add("Gather", [whole, self.constant(k)], shape, axis=len(self.rows))
            for k in range(self.count)
        ]

    def shared(self, widths):
        return [self.input(widths[0])] * self.count

    def lookups(self, lanes):
        to, widths = (
            self.pick([TensorProto.INT64, TensorProto.INT32]),
            self.pick([[1], [4], [2, 4]]),
        )
        extra, stored = (
            self.pick([[0], [0, 1, 3]]),
            self.pick(["float32"] * 3 + ["float16", "uint8"]),
        )
        stored, tables, found = "float32" if self.opset < 10 else stored, [], []
        is_per_column = self.opset >= 13 and self.chance(0.3)
        for lane in lanes:
            shape = (ROWS + self.pick(extra), self.pick(widths))
            is_small = stored == "float32" and len(lanes) % 2 and len(tables) % 3 == 1
            table = self.random.uniform(0, 0.1 if is_small else 9, shape).astype(stored)
            tables.append(
                self.pick(tables) if tables and self.chance(0.1) else (self.constant(table), shape)
            )
            (name, shape), ids = tables[-1], self.add("Cast", [lane], to=to)
            row = self.add("Gather", [name, ids], (*self.shapes[ids], shape[1]))
            if stored == "uint8":
                size = shape[1:] if is_per_column else ()
                scales = self.random.uniform(0.1, 0.3, size).astype(np.float32)
                numbers = map(self.constant, (scales, np.full(size, self.pick([0, 3]), np.uint8)))
                row = self.add(
                    "DequantizeLinear", [row, *numbers], **({"axis": -1} if size else {})
                )
            found.append(
                self.add("Cast", [row], to=TensorProto.FLOAT) if stored == "float16" else row
            )
        return found

    def last(self, value):
        """Give the last axis's length, or None if it is one of the rows."""
        shape = self.shapes[value]
        return shape[-1] if len(shape) > 1 and shape[-1] % BATCH and shape[-1] % TIME else None

    def step_unary(self, history):
        op_type = self.pick(["Relu", "Tanh", "Sigmoid", "Neg", "Identity", "LeakyRelu"])
        return lambda _, value: self.add(op_type, [value])

    def step_constant(self, history):
        op_type, is_vector = self.pick(["Add", "Mul", "Sub", "Max", "Sum"]), self.chance(0.5)
        common, flip = self.noise() if self.chance(0.3) else None, self.pick([1, -1])

        def step(_, value):
            other = common or self.noise(*[self.last(value) or 1] * is_vector)
            return self.add(op_type, [value, other][::flip], self.shapes[value])

        return step

    def step_where(self, history):
        def step(_, value):
            mask = self.add("Less", [value, self.noise()])
            return self.add("Where", [mask, self.add("Neg", [value]), value])

        # Near its threshold, a lane that rounds differently would take the other branch.
        return step if len(history) == 1 else lambda *_: None

    def step_clip(self, history):
        low = self.constant(np.float32(-0.5))

        def step(_, value):
            if self.opset < 11:
                return self.add("Clip", [value], min=-0.5, max=0.5)
            return self.add(
                "Clip", [value, *self.pick([[low, self.noise()], ["", self.noise()], [low]])]
            )

        return step

    def step_pair(self, history):
        """A residual, or a product with another lane."""
        earlier, shift, op_type = (
            self.pick(history),
            self.pick([0, 1, None]),
            self.pick(["Add", "Mul"]),
        )

        def step(index, value):
            other = earlier[index // 2 if shift is None else (index + shift) % self.count]
            return (
                self.add(op_type, [value, other])
                if self.shapes[other] == self.shapes[value]
                else None
            )

        return step

    def step_layer(self, history):
        width, spelling, common = self.pick([1, 2, 4, 8]), self.pick(["Gemm", "MatMul", "bias"]), {}
        is_shared, (alpha, beta) = self.chance(0.2), self.pick([(1.0, 1.0)] * 3 + [(0.5, 2.0)])

        def step(_, value):
            depth, shape = self.last(value), (*self.shapes[value][:-1], width)
            if depth is None:
                return None
            if spelling == "Gemm" and len(shape) == 2:
                return self.add(
                    "Gemm",
                    [value, self.noise(width, depth), self.noise(width)],
                    shape,
                    transB=1,
                    alpha=alpha,
                    beta=beta,
                )
            weights = self.noise(depth, width)
            product = self.add(
                "MatMul",
                [value, common.setdefault(depth, weights) if is_shared else weights],
                shape,
            )
            return (
                self.add("Add", [self.noise(width), product], shape)
                if spelling == "bias"
                else product
            )

        return step

    step_another_layer = step_layer

    def step_unsqueeze(self, history):
        back = self.pick([0, 1])
        return lambda _, value: self.unsqueeze(value, max(1, len(self.shapes[value]) - back))

    def step_fold_axis(self, history):
        def step(_, value):
            *front, length = self.shapes[value]
            if self.last(value) and length % 2 == 0:
                target = self.constant([0] * len(front) + [2, length // 2])
                return self.add("Reshape", [value, target], (*front, 2, length // 2))
            return None

        return step

    def step_transpose(self, history):
        def step(_, value):
            *front, rows, columns = range(max(3, len(shape := self.shapes[value])))
            perm = [*front, columns, rows]
            return (
                self.add("Transpose", [value], [shape[a] for a in perm], perm=perm)
                if len(shape) > 2
                else None
            )

        return step

    def step_gram(self, history):
        def step(index, value):
            flipped = self.step_transpose(history)(index, value)
            shape = self.shapes[value]
            return flipped and self.add("MatMul", [value, flipped], (*shape[:-1], shape[-2]))

        return step

    def step_reduce(self, history):
        op_type, back, keep = (
            self.pick(["ReduceSum", "ReduceMean", "ReduceMax"]),
            self.pick([1, 2]),
            self.pick([0, 1]),
        )

        def step(_, value):
            shape = self.shapes[value]
            axis, since = len(shape) - back, 13 if op_type == "ReduceSum" else 18
            result = (*shape[:axis], *[1] * keep, *shape[axis + 1 :])
            return (
                self.with_axes(op_type, value, [axis], result, since, keepdims=keep)
                if axis > 0
                else None
            )

        return step

    def step_pool(self, history):
        op_type = self.pick(["GlobalAveragePool", "GlobalMaxPool"])

        def step(_, value):
            shape = self.shapes[value]
            return self.add(op_type, [value], (*shape[:2], 1)) if len(shape) == 3 else None

        return step

    def step_normalize(self, history):
        op_type = self.pick(
            ["Softmax", "BatchNormalization", *["LayerNormalization"] * (self.opset >= 17)]
        )
        back = self.pick([1, 1, 2])

        def step(_, value):
            shape = self.shapes[value]
            if op_type == "Softmax":
                return (
                    self.add(op_type, [value], axis=len(shape) - back)
                    if len(shape) > back
                    else None
                )
            if op_type == "LayerNormalization" and self.last(value):
                return self.add(
                    op_type, [value, self.noise(shape[-1]), self.noise(shape[-1])], epsilon=0.1
                )
            if len(shape) < 2 or shape[1] == TIME:
                return None
            variance = self.constant(self.random.uniform(1, 2, shape[1]).astype(np.float32))
            return self.add(
                "BatchNormalization", [value, *(self.noise(shape[1]) for _ in range(3)), variance]
            )

        return step

    def step_glu(self, history):
        def step(_, value):
            length = self.last(value)
            if not length or length % 2:
                return None
            data, gate = self.split(value, len(self.shapes[value]) - 1, [length // 2] * 2)
            return self.add("Mul", [data, self.add("Sigmoid", [gate])])

        return step

    def step_silu(self, history):
        return lambda _, value: self.add("Mul", [value, self.add("Sigmoid", [value])])

    def step_widen(self, history):
        def step(_, value):
            *front, length = self.shapes[value]
            parts = [value, self.add("Neg", [value])]
            return self.last(value) and self.add(
                "Concat", parts, (*front, 2 * length), axis=len(front)
            )

        return step

    def sink(self, lanes):
        lanes = (
            [lanes[i] for i in self.random.permutation(len(lanes))]
            if self.chance(0.3)
            else list(lanes)
        )
        lanes += [self.pick(lanes)] * self.chance(0.15)
        if hasattr(self, "spare") and self.chance(0.4):
            lanes.insert(self.random.integers(len(lanes)), self.spare)
        shape = self.shapes[lanes[-1]]
        kind, axis = (
            self.pick(["Concat"] * 3 + ["stack", "Sum", "Add"]),
            int(self.random.integers(len(shape))),
        )
        if kind == "Concat":
            axis = self.pick([axis, len(shape) - 1])
            beside = [(len(s), s[:axis], s[axis + 1 :]) for s in map(self.shapes.get, lanes)]
            result = self.concat(
                [v for v, own in zip(lanes, beside, strict=True) if own == beside[-1]], axis
            )
        else:
            lanes = [value for value in lanes if self.shapes[value] == shape]
            if kind == "stack":
                axis += self.pick([0, 1])
                result = self.concat([self.unsqueeze(value, axis) for value in lanes], axis)
            elif kind == "Sum":
                result = self.add("Sum", lanes)
            else:
                result = self.add("Neg", lanes[:1])
                for value in lanes[1:]:
                    result = self.add("Add", [result, value])
        is_narrow = self.last(result) and axis < len(self.shapes[result]) and TIME not in self.rows
        self.outputs.append(
            (is_narrow and self.chance(0.4) and self.step_layer([])(0, result)) or result
        )

    def concat(self, parts, axis):
        shape, total = self.shapes[parts[0]], sum(self.shapes[part][axis] for part in parts)
        return self.add("Concat", parts, (*shape[:axis], total, *shape[axis + 1 :]), axis=axis)

    def feeds(self, batch, time=3):
        lengths = {BATCH: batch, TIME: time}
        shapes = {
            name: [*(lengths.get(n, n) for n in self.rows), *shape[len(self.rows) :]]
            for name, shape in self.inputs.items()
        }
        draw = self.random.integers if self.has_ids else self.random.uniform
        bound = ROWS if self.has_ids else 1
        return {
            name: draw(-bound, bound, shape).astype(np.float32) for name, shape in shapes.items()
        }

    def model(self):
        names = {BATCH: "batch", TIME: "time"}
        inputs = [
            helper.make_tensor_value_info(
                name,
                TensorProto.FLOAT,
                [*(names.get(n, n) for n in self.rows), *map(int, shape[len(self.rows) :])],
            )
            for name, shape in self.inputs.items()
        ]
        outputs = [
            helper.make_tensor_value_info(name, TensorProto.FLOAT, [None] * len(self.shapes[name]))
            for name in dict.fromkeys(self.outputs)
        ]
        wanted, nodes = set(self.outputs), []
        for node in reversed(self.nodes):
            if wanted.intersection(node.output):
                nodes.insert(0, node)
                wanted.update(node.input)
        weights = [tensor for tensor in self.weights if tensor.name in wanted]
        graph = helper.make_graph(nodes, "lanes", inputs, outputs, weights)
        return helper.make_model(
            graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=9
        )
