"""Shapes in which equal lengths compare equal, and the numbers that they stand for in a run."""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence

import onnx_ir as ir

from splitv_onnx import spec
from splitv_onnx.graph import facts
from splitv_onnx.graph.symbols import Product, Symbol, Unknown, product
from splitv_onnx.graph.traits import Trait, has_trait
from splitv_onnx.graph.walking import is_op

_BATCHES = (1, 64, 1024)
_OTHER_LENGTHS = (1, 16, 256)
_OF_MANY_ROWS = (64, 256, 1024), (16, 64, 256)
_HUGE_BATCH = 10_240


__all__ = [
    "Dim",
    "Dims",
    "Shape",
    "blocks_of",
    "core",
    "core_axes",
    "product",
    "static_size",
    "with_length",
]

Dim = int | Product
Shape = tuple[Dim, ...]


def static_dims(shape: Shape) -> tuple[int | None, ...]:
    return tuple(dim if isinstance(dim, int) else None for dim in shape)


def static_size(dims: Iterable[Dim]) -> int | None:
    size = product(dims)
    return size if isinstance(size, int) else None


def core(shape: Sequence[Dim]) -> Shape:
    """Drop the axes of length 1, which have no bearing on where an element lies."""
    return tuple(dim for dim in shape if dim != 1)


def core_axes(shape: Shape) -> list[int]:
    return [axis for axis, dim in enumerate(shape) if dim != 1]


def with_length(shape: Shape, axis: int, length: Dim) -> Shape:
    return (*shape[:axis], length, *shape[axis + 1 :])


def blocks_of(shape: Shape, perm: Sequence[int]) -> tuple[Shape, tuple[int, ...]]:
    """See a Transpose without axes of length 1, and with axes that stay together as one."""
    axes = core_axes(shape)
    order = [axes.index(axis) for axis in perm if axis in axes]
    firsts = [axis for at, axis in enumerate(order) if not at or axis != order[at - 1] + 1]
    starts = sorted(firsts)
    edges = itertools.pairwise([*starts, len(axes)])
    lengths = tuple(product(core(shape)[start:end]) for start, end in edges)
    return lengths, tuple(map(starts.index, firsts))


class Dims:
    """The proven shapes of one graph's values.

    A run that succeeds gave each Concat inputs that agree on the other axes, which proves more
    lengths equal than inference does: the batches of separate graph inputs, above all.
    """

    def __init__(
        self,
        nodes: Sequence[ir.Node],
        typical_shape: Callable[[ir.Value], spec.Shape | None],
        has_many_rows: bool = False,
    ) -> None:
        self._parents: dict[Unknown, Unknown] = {}
        self._shapes: dict[ir.Value, Shape | None] = {}
        self._lengths: dict[Unknown, tuple[int, ...]] = {}
        self._typical_shape = (lambda _: None) if has_many_rows else typical_shape
        self._batches, self._others = _OF_MANY_ROWS if has_many_rows else (_BATCHES, _OTHER_LENGTHS)
        self._is_batch: dict[Unknown, bool] = {}
        for node in nodes:
            if is_op(node, "Concat"):
                self._unite_beside_axis(node)
        broadcasts: dict[frozenset[Unknown], Unknown] = {}
        for node in nodes:
            if len(node.inputs) > 1 and has_trait(
                node, Trait.ELEMENTWISE | Trait.LOGICAL | Trait.UNEVEN
            ):
                self._unite_broadcasts(node, broadcasts)

    def _root(self, unknown: Unknown) -> Unknown:
        root = unknown
        while root in self._parents:
            root = self._parents[root]
        while unknown != root:
            self._parents[unknown], unknown = root, self._parents[unknown]
        return root

    def _plain(self, dim: spec.Dim) -> Unknown | None:
        if isinstance(dim, Symbol) and dim.product.factor == len(dim.product.unknowns) == 1:
            return self._root(dim.product.unknowns[0])
        return None

    def _unite(self, one: Unknown | None, other: Unknown | None) -> None:
        if one is not None and other is not None and self._root(one) != self._root(other):
            self._parents[self._root(one)] = self._root(other)

    def _unite_beside_axis(self, concat: ir.Node) -> None:
        joined, axis = facts.shape_of(concat.outputs[0]), concat.attributes.get("axis")
        if not joined or axis is None or not isinstance(axis.value, int):
            return
        for value in filter(None, concat.inputs):
            for index, dim in enumerate(facts.shape_of(value) or ()):
                if index != axis.value % len(joined) and index < len(joined):
                    self._unite(self._plain(dim), self._plain(joined[index]))

    def _unite_broadcasts(self, node: ir.Node, results: dict[frozenset[Unknown], Unknown]) -> None:
        """The same lengths broadcast to the same length."""
        shapes = [facts.shape_of(value) for value in node.inputs if value]
        result = facts.shape_of(node.outputs[0]) or ()
        for back in range(1, len(result) + 1) if None not in shapes else ():
            met = [shape[-back] for shape in shapes if shape and back <= len(shape)]
            plain = [self._plain(dim) for dim in met if dim != 1]
            key = frozenset(unknown for unknown in plain if unknown is not None)
            if key and None not in plain and (own := self._plain(result[-back])) is not None:
                self._unite(own, min(key) if len(key) == 1 else results.setdefault(key, own))

    def shape(self, value: ir.Value) -> Shape | None:
        """Give None for an empty tensor too, and for one that is not all known."""
        if value not in self._shapes:
            self._shapes[value] = self._read(value)
        return self._shapes[value]

    def __getitem__(self, value: ir.Value) -> Shape:
        shape = self.shape(value)
        assert shape is not None
        return shape

    def _read(self, value: ir.Value) -> Shape | None:
        known = facts.shape_of(value)
        if known is None:
            return None
        shape: list[Dim] = []
        for axis, dim in enumerate(known):
            if isinstance(dim, Symbol):
                unknowns = sorted(map(self._root, dim.product.unknowns))
                shape.append(Product(dim.product.factor, tuple(unknowns)))
                if len(unknowns) == 1 and len(self._lengths.get(unknowns[0], ())) != 1:
                    self._note_length(unknowns[0], dim.product.factor, value, axis)
            elif isinstance(dim, int) and dim > 0:
                shape.append(dim)
            else:
                return None
        return tuple(shape)

    def _note_length(self, unknown: Unknown, factor: int, value: ir.Value, axis: int) -> None:
        self._is_batch.setdefault(unknown, not axis)
        typical = (self._typical_shape(value) or ())[axis : axis + 1]
        if typical and isinstance(typical[0], int):
            self._lengths[unknown] = (max(1, typical[0] // factor),)
        else:
            self._lengths.setdefault(unknown, self._others if axis else self._batches)

    def numbers(self, shape: Shape) -> list[tuple[int, ...]]:
        """Give the shape in a small, a middling and a large run. `--shape` makes them one."""
        return [tuple(self._number(dim, run) for dim in shape) for run in range(len(_BATCHES))]

    def huge_size(self, shape: Shape) -> int:
        """Count the elements at ten times the usual large batch, whatever `--shape` says."""
        size = product(shape)
        if isinstance(size, int):
            return size
        middling = (self._number(Product(1, (unknown,)), 1) for unknown in size.unknowns)
        pairs = zip(size.unknowns, middling, strict=True)
        lengths = [_HUGE_BATCH if self._is_batch.get(unknown) else n for unknown, n in pairs]
        return size.factor * math.prod(lengths)

    def _number(self, dim: Dim, run: int) -> int:
        if isinstance(dim, int):
            return dim
        tried = (self._lengths.get(unknown, self._others) for unknown in dim.unknowns)
        return dim.factor * math.prod(lengths[run % len(lengths)] for lengths in tried)
