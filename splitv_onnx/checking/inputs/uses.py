"""Where a model uses the contents of its inputs as ids, offsets, words or sizes."""

import dataclasses
from collections.abc import Iterable, Iterator

import onnx_ir as ir

from splitv_onnx.checking.inputs.words import Vocabulary, vocabulary_of
from splitv_onnx.domain.table import op_of
from splitv_onnx.graph import facts
from splitv_onnx.graph.domains import OP_TYPE
from splitv_onnx.graph.elements import Length
from splitv_onnx.graph.indexing import Cuts, Ids
from splitv_onnx.graph.integers import constant_integers
from splitv_onnx.graph.traits import Trait, has_trait, ops_with
from splitv_onnx.graph.walking import all_reads, is_op, producer_of, subgraphs

_MOVES_FIRST = ops_with(Trait.RESHAPES | Trait.COPIES) - {"Concat"} | {
    *("Cast", "CastLike", "Flatten", "GatherElements", "GatherND", "Pad", "Tile"),
    *("Expand", "Split", "SplitToSequence", "SequenceAt", OP_TYPE, "SplitVD"),
    *("ArrayFeatureExtractor", "Imputer"),
}
"""Pass on the elements of their first input, in a way that the other inputs steer."""
_DIVIDES = frozenset({"Div", "Mod"})
_COMBINES = ops_with(Trait.ELEMENTWISE | Trait.LOGICAL) - _DIVIDES | {"Concat", "IsNaN", "Sum"}
_FIRST_SIZE = {"Range": 0, "ConstantOfShape": 0} | dict.fromkeys(
    ("Expand", "Pad", "Resize", "Tile", "Upsample"), 1
)
"""From this input on, the values decide how much memory the op takes."""
_ALONG_AXIS = ("Gather", "GatherElements", "Scatter", "ScatterElements")
_FIXED_PLACES = {
    "ArrayFeatureExtractor": ((1, 0, -1),),
    "EmbedLayerNormalization": ((0, 2, 0), (1, 4, 0), (8, 3, 0)),
    "NegativeLogLikelihoodLoss": ((1, 0, 1),),
    "SoftmaxCrossEntropyLoss": ((1, 0, 1),),
}
"""The ids' input, the table's input, and the table's axis."""


class Uses:
    """Follows the inputs through the ops that move elements or work on each one alone."""

    def __init__(self, graph: ir.Graph, inputs: Iterable[ir.Value]) -> None:
        self.sources = {value: frozenset([value]) for value in inputs}
        """The inputs whose elements each followed value holds."""
        self.lookups: list[Ids] = []
        self.cuts: list[Cuts] = []
        self.vocabularies: list[Vocabulary] = []
        self.untraced: list[Vocabulary] = []
        """Those whose values are worked out in some other way, as by a tokenizer."""
        self.settings: set[ir.Value] = set()
        """The inputs that decide sizes."""
        self._lost: set[ir.Value] = set()
        self._outer: dict[ir.Value, tuple[ir.Value, ...]] = {}
        self._passed: dict[ir.Value, ir.Value] = {}
        """The outputs of Ifs that one branch hands on unchanged, each with what it hands on."""
        for node in graph:
            self._note_uses(node)
            self._follow(node)
        self.lists = {cuts.within.tensor for cuts in self.cuts if cuts.starts_a_bag}
        """What offsets cut into bags."""
        # These come last, and so prevail: what follows a clamp is no longer the bare offsets.
        ids = set().union(*{self.sources[lookup.ids] for lookup in self.lookups})
        for node in filter(None, map(_as_minimum, graph)):
            self._note_clamp(node, ids)

    def is_computable(self, value: ir.Value) -> bool:
        """Tell whether the value can be had without running the model's real work."""
        return value not in self._lost and value not in self._outer

    def _follow(self, node: ir.Node) -> None:
        reads = list(all_reads(node))
        is_lost = any(value in self._lost for value in reads)
        held = [self.sources[value] for value in reads if value in self.sources]
        if not is_lost and (not held or is_op(node, "Shape", "Size")):
            return
        if is_lost or not self._passes_on(node):
            self._lost.update(node.outputs)
            self._passed |= {new: old for new, old in _handed_on(node) if old in self.sources}
        else:
            self.sources |= dict.fromkeys(node.outputs, held[0].union(*held[1:]))

    def _passes_on(self, node: ir.Node) -> bool:
        if is_op(node, "If"):  # As PyTorch writes a squeeze of a dynamic dimension.
            inside = (inner for _, body in subgraphs(node) for inner in body)
            is_plain = all(is_op(n, "Constant", "Identity", "Squeeze") for n in inside)
            return is_plain and node.inputs[0] not in self.sources
        if node.op_type in _MOVES_FIRST | _DIVIDES:
            return not any(value in self.sources for value in node.inputs[1:])
        return node.op_type in _COMBINES

    def _followed(self, value: ir.Value | None) -> tuple[ir.Value, ...]:
        """Give the followed values of the main graph that this one takes its elements from."""
        if value is None:
            return ()
        value = self._passed.get(value, value)
        return (value,) if value in self.sources else self._outer.get(value, ())

    def _note_uses(self, node: ir.Node) -> None:
        for lookup in _lookups(node):
            for ids in self._followed(lookup.ids):
                if ids is self._passed.get(lookup.ids, lookup.ids) or lookup.column_axis is None:
                    self.lookups.append(dataclasses.replace(lookup, ids=ids))
        if vocabulary := vocabulary_of(node):
            followed = self._followed(vocabulary.value)
            self.vocabularies += [dataclasses.replace(vocabulary, value=v) for v in followed]
            self.untraced += [] if followed else [vocabulary]
        for cuts in _cuts(node):
            whole = self._followed(cuts.within.tensor)[:1] or (cuts.within.tensor,)
            for positions in self._followed(cuts.positions):
                within = Length(whole[0], cuts.within.axis)
                self.cuts.append(dataclasses.replace(cuts, positions=positions, within=within))
        for size in node.inputs[_FIRST_SIZE.get(node.op_type, len(node.inputs)) :]:
            self.settings.update(*(self.sources[value] for value in self._followed(size)))
        for _, body in subgraphs(node):
            self._enter(body, node)

    def _note_clamp(self, node: ir.Node, ids: set[ir.Value]) -> None:
        """Find offsets that are held to the lengths of their lists, as the rule `bags` writes."""
        positions, lengths = _input(node, 0), list(_measured(_input(node, 1)))
        if positions is None or positions not in self.sources:
            return
        ids = ids - self.sources[positions]
        if lengths and all(not ids.isdisjoint(self.sources.get(x.tensor, ())) for x in lengths):
            self.cuts.append(Cuts(positions, lengths[0], starts_a_bag=True, column_axis=1))
            self.lists.update(length.tensor for length in lengths)

    def _enter(self, body: ir.Graph, owner: ir.Node) -> None:
        for inner, outer in zip(reversed(body.inputs), reversed(owner.inputs), strict=False):
            self._outer[inner] = self._followed(outer)
        if is_op(owner, "Loop") and body.inputs:
            counts = self._outer.get(body.inputs[0], ())
            self.settings.update(*(self.sources[value] for value in counts))
            self._outer[body.inputs[0]] = ()
        for node in body:
            self._note_uses(node)
            moved = node.inputs[:1] if node.op_type in _MOVES_FIRST else ()
            moved = node.inputs if node.op_type in _COMBINES else moved
            found = dict.fromkeys(outer for value in moved for outer in self._followed(value))
            self._outer |= dict.fromkeys(node.outputs, tuple(found))


def _as_minimum(node: ir.Node) -> ir.Node | None:
    """Give the node that holds the two operands, if this one takes the lesser."""
    if is_op(node, "Where") and (test := producer_of(node.inputs[0])) and is_op(test, "Less"):
        return test if test.inputs == node.inputs[1:] else None
    return node if is_op(node, "Min") else None


def _handed_on(node: ir.Node) -> Iterator[tuple[ir.Value, ir.Value]]:
    """Such an If mends rare requests, and leaves the usual ones alone."""
    for _, body in subgraphs(node) if is_op(node, "If") else ():
        for outer, inner in zip(node.outputs, body.outputs, strict=False):
            last = producer_of(inner)
            if last and is_op(last, "Identity") and (passed := _input(last, 0)):
                yield outer, passed


def _measured(value: ir.Value | None) -> Iterator[Length]:
    """Yield the lengths of which the value is a list, or a spread."""
    node = producer_of(value)
    if node is None or (first := _input(node, 0)) is None:
        return
    if is_op(node, "Shape"):
        yield Length(first, _integer(node, "start"))
    elif is_op(node, "Concat", "Add") or has_trait(node, Trait.RESHAPES):
        for part in node.inputs if is_op(node, "Concat", "Add") else [first]:
            yield from _measured(part)


def _input(node: ir.Node, index: int) -> ir.Value | None:
    return node.inputs[index] if index < len(node.inputs) else None


def _integer(node: ir.Node, name: str) -> int:
    value = getattr(node.attributes.get(name), "value", None)
    return value if isinstance(value, int) else 0


def _lookups(node: ir.Node) -> Iterator[Ids]:
    first, second = _input(node, 0), _input(node, 1)
    if first is None or second is None:
        return
    if is_op(node, *_ALONG_AXIS):
        yield Ids(second, (Length(first, _integer(node, "axis")),))
    elif node.op_type == "GatherBlockQuantized":
        yield Ids(second, (Length(first, _integer(node, "gather_axis")),))
    elif is_op(node, "GatherND", "ScatterND"):
        axes = range(_integer(node, "batch_dims"), facts.rank_of(first) or 0)
        yield Ids(second, tuple(Length(first, axis) for axis in axes), column_axis=-1)
    elif is_op(node, "OneHot") and (depth := facts.constant_of(second)) is not None:
        yield Ids(first, tuple(int(number) for number in depth.flat[:1]))
    elif (op := op_of(node)) and not op.problem(node):
        yield from op.ids(node)
    for ids_at, table_at, axis in _FIXED_PLACES.get(node.op_type, ()):
        if (ids := _input(node, ids_at)) and (table := _input(node, table_at)):
            yield Ids(ids, (Length(table, axis),))


def _cuts(node: ir.Node) -> Iterator[Cuts]:
    whole = _input(node, 0)
    if whole is None:
        return
    if is_op(node, "Slice"):
        axes = constant_integers(node.inputs[3]) if _input(node, 3) else (0,)
        for index in (1, 2) if axes is not None and len(axes) == 1 else ():
            if axes is not None and (positions := _input(node, index)):
                yield Cuts(positions, Length(whole, axes[0]), starts_a_bag=index == 1)
    elif (op := op_of(node)) and not op.problem(node):
        yield from op.offsets(node)
