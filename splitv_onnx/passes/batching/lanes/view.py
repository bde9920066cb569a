"""One graph as the search sees it: through Squeezes and their kin, and with pieces as places."""

import copy
import functools
import itertools
from collections.abc import Hashable, Iterable, Iterator, Set
from typing import NamedTuple

import onnx_ir as ir

from splitv_onnx.graph import facts, symbols
from splitv_onnx.graph.traits import Trait, has_trait
from splitv_onnx.graph.walking import all_reads, is_op, sole_reader
from splitv_onnx.passes.batching.cost.model import Bill, Costs, Lean, WorkOf
from splitv_onnx.passes.batching.program.forks import is_for_many_rows
from splitv_onnx.passes.batching.program.shapes import Dims, core, core_axes
from splitv_onnx.passes.batching.program.terms import GIVEN, Term
from splitv_onnx.passes.patterns import ranges
from splitv_onnx.passes.patterns.weights import identity_of
from splitv_onnx.passes.rewrite.context import Context
from splitv_onnx.passes.rewrite.refusals import may_refuse
from splitv_onnx.splits.windows import tiling, window_of, windows_in
from splitv_onnx.targets.emitting import Target

PLAIN_TYPES = frozenset(
    ir.DataType[name]
    for name in ("BOOL", "DOUBLE", "FLOAT", "FLOAT16", "INT8", "INT32", "INT64", "UINT8")
)


class Piece(NamedTuple):
    whole: ir.Value
    axis: int
    start: int
    end: int


class View:
    def __init__(self, anchor: ir.Node, context: Context, work_of: WorkOf) -> None:
        self.context = context
        self.graph = context.scope(anchor).graph
        self.opset = context.opset(anchor)
        self.nodes = _needed_nodes(self.graph)
        """Those that an output depends on, each after its inputs."""
        self.dims = Dims(list(self.nodes), context.typical_shape, is_for_many_rows(self.graph))
        self.costs = Costs(self.dims, work_of, context.is_on_card)
        self.may_be_quantized = context.target is not Target.CUSTOM
        """A model with our ops in it is quantized before, if at all."""
        self.lean = Lean.NONE
        self.node_bills: dict[ir.Node, Bill] = {}
        self.may_refuse = functools.cache(lambda node: may_refuse(node, context))
        self.identity_of = functools.cache(identity_of)
        self.is_raw = functools.cache(lambda value: self.may_be_quantized and ranges.is_raw(value))
        self._tiles = functools.cache(self._tiles_of)
        self.position = {node: index for index, node in enumerate(self.nodes)}.__getitem__
        self._sources: dict[ir.Value, ir.Value] = {}
        self._pieces: dict[ir.Value, Piece | None] = {}

    def leaning(self, lean: Lean) -> "View":
        other = copy.copy(self)
        other.costs, other.lean = self.costs.leaning(lean), lean
        return other

    @functools.cached_property
    def input_axes(self) -> dict[Hashable, tuple[ir.Value, int]]:
        """For each dynamic length that an input of the model has, an input and its axis."""
        inputs = self.context.scope(next(iter(self.nodes))).root.inputs
        return {
            symbols.identity(dim): (value, axis)
            for value in filter(self.is_plain, reversed(inputs))
            for axis, dim in enumerate(facts.shape_of(value) or ())
        }

    def is_plain(self, value: ir.Value | None) -> bool:
        """Tell whether the value has a proven shape, and a type that every op here takes."""
        return (
            value is not None
            and facts.dtype_of(value) in PLAIN_TYPES
            and self.dims.shape(value) is not None
            and not facts.is_out_of_reach(facts.stored_tensor(value))
        )

    def is_readable(self, node: ir.Node | None, *op_types: str) -> bool:
        """Tell whether the node is one of these, with plain values and attributes of its own."""
        return (
            node is not None
            and is_op(node, *op_types)
            and all(self.is_plain(value) for value in (*node.outputs, *node.inputs) if value)
            and not any(attribute.is_ref() for attribute in node.attributes.values())
        )

    def agree_beside(self, concat: ir.Node, axis: int) -> bool:
        """Tell whether a Concat's inputs are alike off its axis, and not just static in some."""
        values = filter(None, (*concat.inputs, *concat.outputs))
        return len({(*self.dims[v][:axis], *self.dims[v][axis + 1 :]) for v in values}) == 1

    def labels(self, value: ir.Value | None, axes: Iterable[int]) -> tuple[int, ...]:
        """Number some axes of a value as its pack does, leaving out those of length 1."""
        assert value is not None
        shape = self.dims[value]
        chosen = {axis % len(shape) for axis in axes} if shape else set()
        return tuple(label for label, axis in enumerate(core_axes(shape)) if axis in chosen)

    def given(self, value: ir.Value) -> Term:
        dtype = facts.dtype_of(value)
        assert dtype is not None
        return Term(GIVEN, (), self.dims[value], dtype, {"value": value})

    def seen_through(self, node: ir.Node | None) -> ir.Value | None:
        """Give the node's input, if it only adds or drops axes of length 1."""
        if node is None or not has_trait(node, Trait.RESHAPES) or node not in self.nodes:
            return None
        data = node.inputs[0]
        before, after = self.dims.shape(data) if data else None, self.dims.shape(node.outputs[0])
        is_same = before is not None and after is not None and core(before) == core(after)
        return data if is_same and not self.may_refuse(node) else None

    def source(self, value: ir.Value) -> ir.Value:
        if value not in self._sources:
            source = value
            while (earlier := self.seen_through(source.producer())) is not None:
                source = earlier
            self._sources[value] = source
        return self._sources[value]

    def private_source(self, value: ir.Value | None) -> ir.Node | None:
        """Give the node behind a value, if nothing else reads what it makes."""
        while value is not None and sole_reader(value):
            node = value.producer()
            if (value := self.seen_through(node)) is None:
                return node if node in self.nodes else None
        return None

    def piece(self, value: ir.Value) -> Piece | None:
        """Read a piece of a split, a Slice or a constant Gather, on a static axis."""
        node = value.producer()
        if value not in self._pieces and node is not None and node in self.nodes:
            self._pieces |= dict.fromkeys(node.outputs)
            for output, piece in self._pieces_of(node):
                whole = self.dims.shape(piece.whole) if self.is_plain(piece.whole) else None
                if whole and isinstance(whole[piece.axis], int) and self.is_plain(output):
                    self._pieces[output] = piece
        return self._pieces.get(value)

    def _pieces_of(self, node: ir.Node) -> Iterator[tuple[ir.Value, Piece]]:
        if (split := self.context.split(node)) and split.sizes and min(split.sizes) >= 0:
            edges = itertools.pairwise(itertools.accumulate(split.sizes, initial=0))
            for output, (start, end) in zip(split.outputs, edges, strict=True):
                yield output, Piece(split.data, split.axis, start, end)
        elif window := window_of(node):
            yield node.outputs[0], Piece(window.data, window.axis, window.start, window.end)

    def tiles_with(self, node: ir.Node) -> Set[ir.Node]:
        """Give the Slices and Gathers, this among them, of which onnxruntime makes one Split."""
        piece = self.piece(node.outputs[0]) if is_op(node, "Gather", "Slice") else None
        tiles = self._tiles(piece.whole) if piece else set()
        return tiles if node in tiles else set()

    def _tiles_of(self, whole: ir.Value) -> set[ir.Node]:
        axes = windows_in(self.graph, whole) if whole.graph is self.graph else []
        return {window.node for windows in axes for window in tiling(windows)} & self.nodes.keys()

    def kind_of(self, operand: ir.Value) -> Hashable:
        """Give what operands must have in common to be packed."""
        is_constant = facts.stored_tensor(operand) is not None
        return facts.dtype_of(operand), self.dims[operand], is_constant


def _needed_nodes(graph: ir.Graph) -> dict[ir.Node, list[ir.Node]]:
    """Give each node with those that it reads from. Edits leave the graph itself unsorted."""

    def producers(values: Iterator[ir.Value]) -> list[ir.Node]:
        found = {value.producer(): None for value in values}
        return [node for node in found if node is not None and node.graph is graph]

    order: dict[ir.Node, list[ir.Node]] = {}
    waiting: list[tuple[ir.Node, list[ir.Node] | None]]
    waiting = [(node, None) for node in reversed(producers(iter(graph.outputs)))]
    while waiting:
        node, earlier = waiting.pop()
        if earlier is not None:
            order[node] = earlier
        elif node not in order:
            earlier = producers(all_reads(node))
            waiting += [(node, earlier), *((each, None) for each in reversed(earlier))]
    return order
