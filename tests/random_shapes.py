"""Seeded random graphs whose nodes hold dynamic lengths to each other, and to constants."""

import math

import numpy as np
from graphs import noise, parse
from promise import without_dead_nodes

END = 2**63 - 1


class RandomShapes:
    """Each node suits the usual shapes, and so may refuse any others."""

    def __init__(self, seed):
        self.random, self.text, self.weights = np.random.default_rng(seed), [], {}
        self.opset, self.read = self.pick(13, 14, 18), set()
        usual = self.pick((2, 6), (3, 4), (2, 2, 6), (4, 4), (2, 3, 4))
        self.shapes, self.inputs = {}, []
        for name in "xyz"[: self.pick(1, 2, 2, 3)]:
            self.shapes[name] = usual
            dims = [self.pick(n, f"d{at}", f"d{at}", f"{name}{at}") for at, n in enumerate(usual)]
            self.inputs.append(f"float[{', '.join(map(str, dims))}] {name}")
        self.given = dict(self.shapes)
        steps = [getattr(self, name) for name in dir(self) if name.startswith("step_")]
        for _ in range(self.random.integers(2, 7)):
            value = self.pick(*list(self.shapes)[-3:])
            self.pick(*steps)(value, self.shapes[value])

    def pick(self, *options):
        return options[self.random.integers(len(options))]

    def constant(self, array):
        self.weights[name := f"c{len(self.weights)}"] = array
        return name

    def op(self, op, *inputs, shapes=(None,)):
        names = [f"v{len(self.text)}_{at}" for at in range(len(shapes))]
        self.text.append(f"{', '.join(names)} = {op} ({', '.join(inputs)})")
        self.read.update(inputs)
        self.shapes |= {name: tuple(s) for name, s in zip(names, shapes, strict=True) if s}
        return names if names[1:] else names[0]

    def length(self, number, dynamic=0.7):
        """The number as a constant, or as a length of some value, perhaps less a constant."""
        places = [(v, at, n) for v, s in self.shapes.items() for at, n in enumerate(s)]
        fitting = [place for place in places if place[2] == number] or places
        if self.random.random() > dynamic:
            return self.constant([number])
        value, axis, length = self.pick(*fitting)
        found = self.op("Gather", self.op("Shape", value), self.constant([axis]))
        return (
            found if length == number else self.op("Sub", found, self.constant([length - number]))
        )

    def vector(self, numbers):
        if self.random.random() < 0.3:
            return self.constant(list(numbers))
        parts = (self.length(n, 0.6 * (n > 0)) for n in numbers)
        return self.op("Concat <axis = 0>", *parts)

    def like(self, shape):
        return self.pick(*(value for value, own in self.shapes.items() if own == shape))

    def step_reshape(self, value, shape):
        size, (first, *_) = math.prod(shape), shape
        new = self.pick(
            shape, shape, shape[::-1], (first, size // first), (first, 1, size // first)
        )
        target, at = list(new), self.random.integers(len(new))
        target[at] = self.pick(new[at], -1, 0 if shape[at : at + 1] == new[at : at + 1] else -1)
        self.op("Reshape", value, self.vector(target), shapes=[new])

    def step_unsqueeze(self, value, shape):
        axes = self.constant([self.pick(0, 1)])
        wider = self.op("Unsqueeze", value, axes)
        if self.pick(0, 1):
            self.op("Squeeze", wider, axes, shapes=[shape])
        else:
            self.step_reshape(
                wider, (*shape[: self.weights[axes][0]], 1, *shape[self.weights[axes][0] :])
            )

    def step_add(self, value, shape):
        other = self.pick(self.like(shape), self.constant(noise(shape[-1])))
        self.op(self.pick("Add", "Mul"), value, other, shapes=[shape])

    def step_fill(self, value, shape):
        target = self.op("Shape", self.like(shape)) if self.pick(0, 1) else self.vector(shape)
        if self.pick(0, 1):
            wide = self.op("ConstantOfShape", target)
        else:
            wide = self.op("Expand", self.pick(self.like(shape), self.constant(noise(1))), target)
        self.op("Add", value, wide, shapes=[shape])

    def step_concat(self, value, shape):
        axis = int(self.random.integers(len(shape)))
        joined = (*shape[:axis], 2 * shape[axis], *shape[axis + 1 :])
        whole = self.op(f"Concat <axis = {axis}>", value, self.like(shape), shapes=[joined])
        if self.pick(0, 1, 1):
            self.op(
                f"Split <axis = {axis}>", whole, self.vector([shape[axis]] * 2), shapes=[shape] * 2
            )

    def step_split(self, value, shape):
        axis = int(self.random.integers(len(shape)))
        cuts = self.random.integers(0, shape[axis] + 1, self.pick(0, 1, 1, 2, 2))
        sizes = np.diff([0, *sorted(cuts), shape[axis]]).tolist()
        sizes = [size for size in sizes if size or self.pick(0, 1)]
        shapes = [(*shape[:axis], size, *shape[axis + 1 :]) for size in sizes]
        given = self.vector(sizes)
        pieces = self.op(
            f"Split <axis = {axis}>", value, given, shapes=[s if all(s) else None for s in shapes]
        )
        pieces = pieces if sizes[1:] else [pieces]
        if self.pick(0, 1):
            pieces = [
                self.op("Mul", piece, self.constant(noise(1, seed=k)))
                for k, piece in enumerate(pieces)
            ]
        if self.pick(0, 1):
            self.op(f"Concat <axis = {axis}>", *pieces, shapes=[shape])

    step_another_split = step_split

    def step_slices(self, value, shape):
        axis = int(self.random.integers(len(shape)))
        cut, axes = int(self.random.integers(shape[axis])), self.constant([axis])
        end = self.pick(self.constant([END]), self.length(shape[axis]))
        for first, last, size in (
            ([0], self.constant([cut]), cut),
            ([cut], end, shape[axis] - cut),
        ):
            if size:
                part = (*shape[:axis], size, *shape[axis + 1 :])
                self.op("Slice", value, self.constant(first), last, axes, shapes=[part])

    def step_layer(self, value, shape):
        rows = self.op("Reshape", value, self.vector([-1, shape[-1]])) if self.pick(0, 1) else value
        product, new = self.op("MatMul", rows, self.constant(noise(shape[-1], 4))), (*shape[:-1], 4)
        product = product if rows is value else self.op("Reshape", product, self.vector(new))
        self.op("Add", product, self.constant(noise(4)), shapes=[new])

    def model(self):
        made = [value for value in self.shapes if value not in self.given]
        made = made or [self.op("Neg", "x", shapes=[self.shapes["x"]])]
        kept = [v for v in made[:-1] if v not in self.read and self.pick(0, 1)] + made[-1:]
        outputs = ", ".join(f"float[{', '.join('?' * len(self.shapes[v]))}] {v}" for v in kept)
        body = "\n".join(self.text)
        model = parse(
            f"g ({', '.join(self.inputs)}) => ({outputs}) {{ {body} }}", self.opset, **self.weights
        )
        return without_dead_nodes(model)

    def feeds(self):
        return {name: noise(*shape, seed=k) for k, (name, shape) in enumerate(self.given.items())}
