"""The two ways in which models spell products of pairs: all at once, or one by one."""

import dataclasses
import itertools
from collections.abc import Sequence

import onnx_ir as ir

from splitv_onnx.graph import facts, symbols
from splitv_onnx.graph.editing import Editor, inherit
from splitv_onnx.graph.integers import constant_integers
from splitv_onnx.graph.traits import Trait, has_trait
from splitv_onnx.graph.walking import is_op, producer_of
from splitv_onnx.passes.rewrite.context import Context
from splitv_onnx.passes.rewrite.refusals import may_refuse
from splitv_onnx.passes.rewrite.rule import Plan
from splitv_onnx.passes.rules.ranking import costs
from splitv_onnx.passes.rules.ranking.classes import declared_names
from splitv_onnx.passes.rules.ranking.dots.pairs import (
    Field,
    Pairs,
    can_pick_elements,
    count_fields,
    pick_elements,
)
from splitv_onnx.passes.rules.ranking.dots.reading import Dots, read_dots


def at_once(dots: Dots, context: Context) -> Plan | None:
    """Each operand of the product lists its fields, by a Concat or a Gather."""
    total = dots.total
    left, right = map(_listed_fields, dots.operands) if dots.axis == 2 else ([], [])
    if not left or len(left) != len(right):
        return None
    # Unless something ties the rows of the two sides together, the Mul might broadcast them.
    rows = [{symbols.identity(facts.dim_of(f.tensor, 0)) for f in side} for side in (left, right)]
    pairs = Pairs.of(left, right, total, context) if (rows[0] & rows[1]) - {None} else None
    return _AtOnce(total, pairs) if pairs else None


def _listed_fields(value: ir.Value) -> list[Field]:
    node = value.producer()
    if node is None or facts.rank_of(value) != 3:
        return []
    if (inner := producer_of(_before_swap(value))) and is_op(inner, "GatherND"):
        # PyTorch's dynamo exporter moves the fields to the front, and back.
        is_plain = not inner.attributes.get_int("batch_dims")
        is_column = (facts.shape_of(inner.inputs[1] or value) or ())[1:] == (1,)
        return _picked(_before_swap(inner.inputs[0]), inner) if is_plain and is_column else []
    if not is_op(node, "Concat", "Gather") or node.attributes.get_int("axis", 0) not in (1, -2):
        return []
    if is_op(node, "Gather"):
        return _picked(node.inputs[0], node)
    parts = list(map(_every_field, node.inputs))
    return list(itertools.chain(*parts)) if all(parts) else []


def _before_swap(value: ir.Value | None) -> ir.Value | None:
    node = producer_of(value)
    is_swap = node and is_op(node, "Transpose") and node.attributes.get_ints("perm") == (1, 0, 2)
    return node.inputs[0] if node and is_swap else None


def _every_field(value: ir.Value | None) -> list[Field]:
    is_stack = value is not None and facts.rank_of(value) == 3
    return [Field(value, at) for at in range(count_fields(value))] if value and is_stack else []


def _picked(value: ir.Value | None, gather: ir.Node) -> list[Field]:
    every, ids = _every_field(value), constant_integers(gather.inputs[1])
    is_in_range = ids is not None and all(-len(every) <= at < len(every) for at in ids.flat)
    return [every[at] for at in ids.flat] if ids is not None and is_in_range else []


@dataclasses.dataclass(frozen=True)
class _AtOnce(Plan):
    total: ir.Node
    pairs: Pairs

    def apply(self, editor: Editor) -> None:
        b, output = editor.builder(self.total), self.total.outputs[0]
        result = self.pairs.write(b)
        if facts.rank_of(output) == 3:
            b.with_axes("Unsqueeze", result, [2])
        b.rename_last(output)
        inherit(b.nodes[-1], self.total)
        editor.replace([self.total], b)

    def description(self) -> str:
        return str(self.pairs)


def one_by_one(concat: ir.Node, context: Context) -> Plan | None:
    """Neighbouring inputs of a Concat are each one pair's product."""
    output = concat.outputs[0]
    rank, axis = (
        facts.rank_of(output),
        facts.front_axis(output, concat.attributes.get_int("axis", 0)),
    )
    if rank not in (2, 3) or axis != 1:
        return None
    found = [_one_pair(value, context) for value in concat.inputs]
    for _, run in itertools.groupby(range(len(found)), lambda at: bool(found[at])):
        places = list(run)
        if not found[places[0]] or not places[1:]:
            continue
        left, right = zip(*(found[at] for at in places), strict=True)
        pairs = Pairs.of(left, right, concat, context)
        if pairs and _have_equal_rows([*left, *right], context):
            return _OneByOne(concat, range(places[0], places[-1] + 1), pairs)
    return None


def _one_pair(value: ir.Value | None, context: Context) -> list[Field]:
    if value is None or set((facts.shape_of(value) or ())[1:]) != {1}:
        return []
    node = value.producer()
    while node and has_trait(node, Trait.RESHAPES) and not may_refuse(node, context):
        node = producer_of(node.inputs[0])
    dots = read_dots(node)
    if dots is None or not facts.same_dim(dots.total.outputs[0], 0, value, 0):
        return []
    is_dot = all(count_fields(v) == 1 and facts.rank_of(v) == dots.axis + 1 for v in dots.operands)
    return list(map(Field, dots.operands)) if is_dot else []


def _have_equal_rows(fields: Sequence[Field], context: Context) -> bool:
    """Each Mul would broadcast. Lengths that the inputs declare by one name need not allow that."""
    names = declared_names(context.model)
    rows = {symbols.identity(facts.dim_of(field.tensor, 0)) for field in fields}
    kinds = {names.get(row, row) for row in rows}
    return len(kinds) == 1 and None not in kinds


@dataclasses.dataclass(frozen=True)
class _OneByOne(Plan):
    concat: ir.Node
    places: range
    pairs: Pairs

    def apply(self, editor: Editor) -> None:
        b, inputs = editor.builder(self.concat), list(self.concat.inputs)
        result = self.pairs.write(b)
        if facts.rank_of(self.concat.outputs[0]) == 3:
            result = b.with_axes("Unsqueeze", result, [2])
        inputs[self.places.start : self.places.stop] = [result]
        if inputs[1:]:
            b.op("Concat", *inputs, axis=1)
        b.rename_last(self.concat.outputs[0])
        inherit(b.nodes[-1], self.concat)
        editor.replace([self.concat], b)

    def description(self) -> str:
        return str(self.pairs)


def triangle(gather: ir.Node, context: Context) -> Plan | None:
    """The model has the matrix product already, and a Gather picks the pairs from it."""
    data, ids = gather.inputs[0], constant_integers(gather.inputs[1])
    flatten = producer_of(data)
    if data is None or ids is None or flatten is None or not has_trait(flatten, Trait.RESHAPES):
        return None
    width, axis = facts.dim_of(data, 1), gather.attributes.get_int("axis", 0)
    is_flat = (facts.rank_of(data), ids.ndim) == (2, 1) and axis in (1, -1)
    if not (is_flat and isinstance(width, int) and is_op(producer_of(flatten.inputs[0]), "MatMul")):
        return None
    if may_refuse(gather, context) or not can_pick_elements(gather, context):
        return None
    pays = costs.size(gather.outputs[0], context) * costs.PICK > 4 * costs.node(context)
    return _Picked(gather, data, [at % width for at in ids.flat]) if pays else None


@dataclasses.dataclass(frozen=True)
class _Picked(Plan):
    gather: ir.Node
    matrix: ir.Value
    columns: Sequence[int]

    def apply(self, editor: Editor) -> None:
        b = editor.builder(self.gather)
        pick_elements(b, self.matrix, self.columns)
        b.rename_last(self.gather.outputs[0])
        inherit(b.nodes[-1], self.gather)
        editor.replace([self.gather], b)

    def is_exact(self) -> bool:
        return True
