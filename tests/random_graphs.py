"""Seeded random graphs of splits, slices and concats."""

import numpy as np
import onnx
from graphs import noise
from onnx import helper, numpy_helper

END = 2**63 - 1


class RandomGraph:
    """Grows a graph. A length is a pair: a number, and how many times the dynamic `n` adds to it."""

    shape = (4, 12)

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.opset = int(self.random.choice([9, 11, 13, 18]))
        self.is_dynamic = self.opset >= 13 and self.random.random() < 0.5
        self.nodes, self.weights, self.count = [], [], 0
        self.shapes = {"x": [(4, 0), (12, int(self.is_dynamic))]}
        self.families = [(["x"], 1)]
        steps = (
            [self.split] * 4
            + [self.concat] * 4
            + [self.slices, self.map, self.twin, self.weight, self.branch]
        )
        for _ in range(self.random.integers(2, 12)):
            self.pick(steps)()

    def pick(self, options):
        return options[self.random.integers(len(options))]

    def name(self):
        self.count += 1
        return f"v{self.count}"

    def constant(self, array):
        self.weights.append(numpy_helper.from_array(np.asarray(array), self.name()))
        return self.weights[-1].name

    def add(self, op_type, inputs, shapes, **attributes):
        outputs = [self.name() for _ in shapes]
        self.nodes.append(helper.make_node(op_type, inputs, outputs, **attributes))
        self.shapes.update(zip(outputs, shapes, strict=True))
        return outputs

    def partition(self):
        data, axis = self.pick(list(self.shapes)[-6:]), int(self.random.random() < 0.8)
        length, growth = self.shapes[data][axis]
        cuts = np.sort(self.random.integers(0, length + 1, self.random.integers(0, 4)))
        sizes = np.diff([0, *cuts, length]).tolist()
        rest = self.random.integers(len(sizes))
        shapes = [list(self.shapes[data]) for _ in sizes]
        for index, shape in enumerate(shapes):
            shape[axis] = (sizes[index], growth * (index == rest))
        return data, axis, sizes, rest if growth else None, shapes

    def split(self):
        data, axis, sizes, rest, shapes = self.partition()
        inputs, attributes = (
            [data],
            {"axis": axis - 2 * (self.opset > 9 and self.random.random() < 0.3)},
        )
        if self.opset < 13:
            attributes["split"] = sizes
        elif rest is None:
            inputs.append(self.constant(sizes))
        else:
            whole, length, left, given = (self.name() for _ in range(4))
            parts = [left if k == rest else self.constant([size]) for k, size in enumerate(sizes)]
            self.nodes += [
                helper.make_node("Shape", [data], [whole]),
                helper.make_node("Gather", [whole, self.constant([axis])], [length]),
                helper.make_node(
                    "Sub", [length, self.constant([sum(sizes) - sizes[rest]])], [left]
                ),
                helper.make_node("Concat", parts, [given], axis=0),
            ]
            inputs.append(given)
        self.families.append((self.add("Split", inputs, shapes, **attributes), axis))

    def twin(self):
        splits = [node for node in self.nodes if node.op_type == "Split"]
        if splits:
            node = self.pick(splits)
            attributes = {a.name: helper.get_attribute_value(a) for a in node.attribute}
            outputs = self.add(
                "Split", node.input, [self.shapes[o] for o in node.output], **attributes
            )
            self.families.append((outputs, attributes["axis"] % 2))

    def slices(self):
        data, axis, sizes, rest, shapes = self.partition()
        edges = np.cumsum([0, *sizes]).tolist()
        if rest is not None:
            edges[rest + 1 :] = [edge - sum(sizes) or END for edge in edges[rest + 1 :]]
        outputs = []
        for start, end, shape in zip(edges, edges[1:], shapes, strict=False):
            if rest is None and end > start and self.random.random() < 0.3:
                outputs += self.add(
                    "Gather", [data, self.constant(range(start, end))], [shape], axis=axis
                )
            elif self.opset < 10:
                outputs += self.add(
                    "Slice", [data], [shape], starts=[start], ends=[end], axes=[axis]
                )
            else:
                outputs += self.add(
                    "Slice", [data, *(self.constant([n]) for n in (start, end, axis))], [shape]
                )
        self.families.append((outputs, axis))

    def concat(self):
        family, axis = self.pick(self.families[-3:])
        start = self.random.integers(len(family)) * (self.random.random() < 0.5)
        parts = family[start : start + self.random.integers(1, 5)]
        if self.random.random() < 0.15:
            parts = parts[::-1]
        fitting = [
            v
            for v, shape in self.shapes.items()
            if shape[1 - axis] == self.shapes[parts[0]][1 - axis]
        ]
        for _ in range(self.random.integers(3)):
            parts.insert(self.pick([0, len(parts), len(parts) // 2]), self.pick(fitting))
        shape = list(self.shapes[parts[0]])
        shape[axis] = tuple(np.sum([self.shapes[part][axis] for part in parts], axis=0).tolist())
        self.add("Concat", parts, [shape], axis=axis)

    def map(self):
        family, axis = self.pick(self.families[-2:])
        op_type, outputs = self.pick(["Neg", "Relu", "Mul"]), []
        for value in family:
            scale = [self.constant(np.float32(self.pick([2, 2, 3])))] if op_type == "Mul" else []
            outputs += self.add(op_type, [value, *scale], [self.shapes[value]])
        self.families.append((outputs, axis))

    def weight(self):
        self.shapes[self.constant(noise(4, 7))] = [(4, 0), (7, 0)]

    def branch(self):
        value = self.pick(list(self.shapes))

        def body(op_type):
            result = helper.make_tensor_value_info(self.name(), onnx.TensorProto.FLOAT, None)
            return helper.make_graph(
                [helper.make_node(op_type, [value], [result.name])], "body", [], [result]
            )

        self.add(
            "If", ["go"], [self.shapes[value]], then_branch=body("Neg"), else_branch=body("Abs")
        )

    def model(self):
        made = [o for node in self.nodes for o in node.output if o in self.shapes]
        made = made or self.add("Neg", ["x"], [self.shapes["x"]])
        read = {name for node in self.nodes for name in node.input}
        outputs = [v for v in made if self.random.random() < (0.1 if v in read else 0.75)] or made[
            -1:
        ]
        inputs = [
            helper.make_tensor_value_info(
                "x", onnx.TensorProto.FLOAT, [4, "n" if self.is_dynamic else 12]
            ),
            helper.make_tensor_value_info("go", onnx.TensorProto.BOOL, []),
        ]
        infos = [
            helper.make_tensor_value_info(v, onnx.TensorProto.FLOAT, [None, None]) for v in outputs
        ]
        graph = helper.make_graph(self.nodes, "random", inputs, infos, self.weights)
        return helper.make_model(
            graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=8
        )
