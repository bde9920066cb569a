"""The two ways in which models spell products of pairs: all at once, or one by one."""

import dataclasses
import itertools
from collections.abc import Sequence

import onnx_ir as ir

from splitv_onnx.graph import facts, symbols
from splitv_onnx.graph.editing import Editor, inherit
from splitv_onnx.graph.integers import constant_integers
from splitv_onnx.graph.traits import Trait, has_trait
from splitv_onnx.graph.walking import is_op, producer_of, sole_reader
from splitv_onnx.passes.rewrite.context import Context
from splitv_onnx.passes.rewrite.refusals import may_refuse
from splitv_onnx.passes.rewrite.rule import Plan
from splitv_onnx.passes.rules.ranking.dots.pairs import Field, Pairs, count_fields
from splitv_onnx.passes.rules.ranking.repeats.axes import listed


def summed_product(total: ir.Node | None) -> tuple[ir.Node, int] | None:
    """Give the Mul that only this ReduceSum reads, and the one axis that it sums."""
    if total is None or not is_op(total, "ReduceSum"):
        return None
    product, axes = producer_of(total.inputs[0]), listed(total, "axes", 1) or []
    if product is None or not is_op(product, "Mul") or len(axes) != 1:
        return None
    value = product.outputs[0]
    is_plain = sole_reader(value) is total and facts.dtype_of(value) == ir.DataType.FLOAT
    return (product, facts.front_axis(value, axes[0])) if is_plain else None


def at_once(total: ir.Node, product: ir.Node, context: Context) -> Plan | None:
    """Each operand of the Mul lists its fields, by a Concat or a Gather."""
    left, right = map(_listed_fields, product.inputs)
    if not left or len(left) != len(right):
        return None
    # Unless something ties the rows of the two sides together, the Mul might broadcast them.
    rows = [{symbols.identity(facts.dim_of(f.tensor, 0)) for f in side} for side in (left, right)]
    pairs = Pairs.of(left, right, total, context) if (rows[0] & rows[1]) - {None} else None
    return _AtOnce(total, pairs) if pairs else None


def _listed_fields(value: ir.Value | None) -> list[Field]:
    node = producer_of(value)
    if value is None or node is None or facts.rank_of(value) != 3:
        return []
    if not is_op(node, "Concat", "Gather") or node.attributes.get_int("axis", 0) not in (1, -2):
        return []
    sources = node.inputs if is_op(node, "Concat") else node.inputs[:1]
    if not all(each and facts.rank_of(each) == 3 and count_fields(each) for each in sources):
        return []
    every = [Field(each, at) for each in sources if each for at in range(count_fields(each))]
    if is_op(node, "Concat"):
        return every
    ids = constant_integers(node.inputs[1])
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
    product, axis = summed_product(node) or (None, None)
    if product is None or not facts.same_dim(product.outputs[0], 0, value, 0):
        return []
    fields = [each for each in product.inputs if each and count_fields(each) == 1]
    is_dot = len(fields) == 2 and all(facts.rank_of(each) == (axis or 0) + 1 for each in fields)
    return list(map(Field, fields)) if is_dot else []


def _have_equal_rows(fields: Sequence[Field], context: Context) -> bool:
    """Each Mul would broadcast. Lengths that the inputs declare by one name need not allow that."""
    declared = (dim for value in context.model.graph.inputs for dim in facts.shape_of(value) or ())
    names = {d.product: str(d) for d in declared if isinstance(d, symbols.Symbol)}
    rows = {symbols.identity(facts.dim_of(field.tensor, 0)) for field in fields}
    kinds = {names.get(row, row) if isinstance(row, symbols.Product) else row for row in rows}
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
