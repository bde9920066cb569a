"""Draw a small net as source code, with its inputs at two shapes. Needs no MindSpore."""

import dataclasses
import itertools
import random
import textwrap
import zlib

import numpy as np

FLOATS = ("float32",) * 5 + ("float16", "float64")
INTEGERS = ("int32", "int32", "int64", "int64", "int16", "int8", "uint8")
NUMBERS = FLOATS + INTEGERS[1:]
ANY = (*NUMBERS, "bool")
KINDS = {}

_MODULE = """import mindspore as ms
import numpy as np
from mindspore import Tensor, {packages}
class Net(nn.Cell):
    def __init__(self):
        super().__init__()
{members}
    def construct(self, {inputs}):
{body}
"""


def kind(variants=(None,)):
    """Enter a function of a `Dice` and one of `variants`, which gives the body of `construct`."""

    def enter(function):
        KINDS[function.__name__] = function, tuple(variants)
        return function

    return enter


@dataclasses.dataclass(frozen=True)
class Axis:
    """A dynamic axis, and its length in the first and in the second run."""

    name: str
    lengths: tuple


def shortest(dim):
    return min(dim.lengths) if isinstance(dim, Axis) else dim


class Dice(random.Random):
    def __init__(self, seed):
        super().__init__(seed)
        self.numpy = np.random.default_rng(self.getrandbits(32))
        self.members, self.shapes, self.feeds = [], {}, ({}, {})
        self.twin = None  # A body that means the same, for when the CPU has no kernel.
        self._share_dynamic = self.choice([0, 0.4, 0.4, 1])
        self._axes = itertools.count()

    def of(self, *options):
        return self.choice(options)

    def flag(self):
        return self.random() < 0.5

    def several(self, count, low, high):
        return tuple(self.randint(low, high) for _ in range(count))

    def one_or_each(self, count, low, high):
        return self.randint(low, high) if self.flag() else self.several(count, low, high)

    def length(self, low=1, high=5):
        if self.random() < self._share_dynamic:
            return Axis(f"n{next(self._axes)}", tuple(self.sample(range(low, high + 1), 2)))
        return self.randint(low, high)

    def lengths(self, rank, low=1, high=5):
        return [self.length(low, high) for _ in range(rank)]

    def shape(self, least_rank=1, low=1):
        return self.lengths(self.randint(least_rank, 4), low)

    def axis(self, rank):
        return self.randrange(-rank, rank)

    def axes(self, rank):
        chosen = self.sample(range(rank), self.randint(1, rank))
        return tuple(axis - rank * self.flag() for axis in chosen)

    def broadcastable(self, shape):
        return [self.of(dim, dim, 1) for dim in shape[self.randint(0, len(shape)) :]]

    def input(self, shape, dtype="float32", low=-4, high=4, values=None):
        """Integers lie in [low, high). `values` makes an array from a shape instead."""
        name = f"x{len(self.shapes)}"
        dtype = dtype if isinstance(dtype, str) else self.choice(dtype)
        self.shapes[name] = [dim.name if isinstance(dim, Axis) else dim for dim in shape]
        for run, feeds in enumerate(self.feeds):
            lengths = [dim.lengths[run] if isinstance(dim, Axis) else dim for dim in shape]
            if values:
                array = values(lengths)
            elif dtype == "bool":
                array = self.numpy.random(lengths) < 0.5
            else:
                array = self.numpy.uniform(max(low, 0) if dtype[0] == "u" else low, high, lengths)
                array = array if dtype[0] == "f" else np.floor(array)
            feeds[name] = np.asarray(array).astype(dtype)
        return name

    def distinct(self, shape, dtype=("float32", "float32", "float64", "int32", "int64")):
        """An input without ties, whose order among equals nobody promises."""
        return self.input(
            shape, dtype, values=lambda s: self.numpy.permutation(int(np.prod(s))).reshape(s) - 3
        )

    def member(self, source):
        self.members.append(f"self.m{len(self.members)} = {source}")
        return self.members[-1].partition(" ")[0]

    def tensor(self, values, dtype="int64"):
        return self.member(f"Tensor(np.array({np.asarray(values).tolist()}, '{dtype}'))")

    def source(self, body):
        body = body if "return " in body else f"return {body}"
        members = "\n".join(self.members)
        return _MODULE.format(
            packages="mint, nn, ops" if "mint." in body + members else "nn, ops",
            members=textwrap.indent(members, " " * 8),
            inputs=", ".join(self.shapes),
            body=textwrap.indent(body, " " * 8),
        )


def draw(name, number):
    """Give the dice and the body of a kind's numbered net. Numbers take the variants in turn."""
    function, variants = KINDS[name]
    dice = Dice(zlib.crc32(f"{name} {number}".encode()))
    return dice, function(dice, variants[number % len(variants)])


def rounds(names, count):
    """List `count` nets of each variant, as kinds and numbers. A kind has at least 4 a round."""
    sizes = {name: max(len(KINDS[name][1]), 4) for name in names}
    return [
        (name, turn * size + k)
        for turn in range(count)
        for name, size in sizes.items()
        for k in range(size)
    ]
