"""Under the target `custom`, lookups of any widths are one SplitGather."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Self

import onnx_ir as ir

from splitv_onnx.domain import split_gather
from splitv_onnx.domain.split_gather import Dense, Lookup
from splitv_onnx.domain.split_gather_body import Kind
from splitv_onnx.graph import facts
from splitv_onnx.graph.builder import Builder
from splitv_onnx.graph.domains import DOMAIN
from splitv_onnx.passes.batching.cost.work import Load, Work
from splitv_onnx.passes.batching.lanes.layout import LANE
from splitv_onnx.passes.batching.lanes.packer import Packer
from splitv_onnx.passes.batching.lanes.steps import Group, Own, Packed
from splitv_onnx.passes.batching.lanes.stretches import along_last_axis, side_by_side
from splitv_onnx.passes.batching.lanes.view import View
from splitv_onnx.passes.batching.ops.axes.reduce import reduced_labels
from splitv_onnx.passes.batching.ops.indexing.gather import Gather, joined_table, stored_table
from splitv_onnx.passes.batching.ops.registry import LaneOp, Stop, entry, operands_of
from splitv_onnx.passes.batching.ops.scaling import scale_and_zero
from splitv_onnx.passes.batching.program.shapes import Shape, core, static_size
from splitv_onnx.passes.batching.program.terms import Term
from splitv_onnx.passes.batching.sinks.concat import ConcatSink

_FLOAT = ir.DataType.FLOAT
_POOLINGS = {"ReduceSum": Kind.SUM, "ReduceMean": Kind.MEAN, "ReduceMax": Kind.MAX}
_MOST_IDS_A_LANE = 256
"""Each id that is not pooled is a field of its own in the node's attributes."""


@entry(split_gather.NAME, domain=DOMAIN)
@dataclasses.dataclass(frozen=True, eq=False)
class Lookups(LaneOp):
    """A Gather with the Cast before it, and the dequantizing and pooling after it."""

    weights: Own[ir.Value]
    field: Own[Lookup]
    count: Own[int]
    """How many such fields it is, in consecutive columns."""
    cast: Own[ir.Node | None]
    batch: Shape
    dtypes: tuple[ir.DataType | None, ...]

    is_ragged = is_heavy = True

    @property
    def table(self) -> ir.Value:
        return self.weights

    @classmethod
    def fuse(cls, value: ir.Value, view: View) -> Self | None:
        node, nodes, field = value.producer(), list[ir.Node](), Lookup(0, 0, 0, 0)
        pooled: tuple[int, ...] = ()
        if facts.dtype_of(value) != _FLOAT:
            return None
        if node and view.is_readable(node, *_POOLINGS):
            pooled = reduced_labels(node, view)
            field = dataclasses.replace(field, pooling=_POOLINGS[node.op_type])
            nodes, node = [node], view.private_source(node.inputs[0])
        if node and view.is_readable(node, "DequantizeLinear", "Cast"):
            if node.op_type != "Cast":
                vectors = scale_and_zero(node)
                if vectors is None or vectors[0].size > 1:
                    return None
                scale, zero = (vector.item() for vector in vectors)
                field = dataclasses.replace(field, scale=scale, zero_point=int(zero))
            nodes, node = [*nodes, node], view.private_source(node.inputs[0])
        try:
            plain = Gather.read(node, view) if node and view.is_readable(node, "Gather") else None
        except Stop:
            return None
        if plain is None or plain.dtype not in split_gather.TABLE_TYPES:
            return None
        shape, rows = view.dims[plain.operands[0]], view.dims[plain.table][0]
        batch, count = core(shape[:1]), static_size(shape[1:])
        bag = tuple(range(len(batch), len(core(shape))))
        is_pooled = bool(nodes) and nodes[0].op_type in _POOLINGS
        if count is None or (not bag or pooled != bag if is_pooled else count > _MOST_IDS_A_LANE):
            return None
        assert isinstance(rows, int)
        field = dataclasses.replace(field, rows=rows, width=static_size(plain.row) or 1)
        field = dataclasses.replace(field, length=count if is_pooled else 1)
        ids = _before_cast(plain.operands[0], view)
        cast = None if ids is plain.operands[0] else view.source(plain.operands[0]).producer()
        parts = (value,), (*nodes, *plain.nodes), (ids,)
        dtypes = facts.dtype_of(ids), plain.dtype
        return cls(*parts, plain.table, field, 1 if is_pooled else count, cast, batch, dtypes)

    def named_nodes(self) -> Sequence[ir.Node]:
        return [*filter(None, [self.cast]), *self.nodes[::-1]]

    def write(self, p: Packer, group: Group) -> Packed:
        steps = self.peers(group)
        ids, axis, columns = _ids(p, group.operand(0), self.batch)
        stored = {step.table: stored_table(step.table) for step in steps}
        sizes = [tensor.size for tensor in stored.values()]
        starts = dict(zip(stored, itertools.accumulate(sizes, initial=0), strict=False))
        fields: dict[ir.Value, list[Lookup | Dense]] = {}
        for step, column in zip(steps, columns, strict=True):
            fields[step.value] = [
                dataclasses.replace(step.field, column=column + index, start=starts[step.table])
                for index in range(step.count)
            ]
        sink, *others = group.readers
        if not others and isinstance(sink, ConcatSink) and axis == 1:
            fields = _with_dense_columns(p, fields, sink, ids)
        listed = [field for each in fields.values() for field in each]

        def write(b: Builder, ids: ir.Value, table: ir.Value) -> ir.Value:
            return split_gather.write(b, ids, table, listed, axis=axis)

        widths = {value: sum(field.width for field in each) for value, each in fields.items()}
        table = joined_table(p.program, list(stored.values()), (sum(sizes),))
        shape = (*(self.batch or (1,)), sum(widths.values()))
        reads = sum(field.length if isinstance(field, Lookup) else 1 for field in listed)
        term = Term(split_gather.NAME, (ids, table), shape, _FLOAT, {"reads": reads}, write, DOMAIN)
        return along_last_axis(p.program.add(term), widths)

    def is_exact(self) -> bool:
        return self.nodes[0].op_type not in _POOLINGS

    @classmethod
    def work(cls, load: Load) -> Work:
        rows = load.output[0] * load.attributes["reads"]
        return {"kernel node": 1, "kernel row": rows, **load.written()}

    @classmethod
    def as_term(cls, node: ir.Node, view: View) -> Term | None:
        reads = sum(node.attributes.get_ints("lengths", ()))
        return cls.term_of(node, view, operands_of(node)[:1], reads=reads)


def _before_cast(ids: ir.Value, view: View) -> ir.Value:
    cast = view.source(ids).producer()
    before = (
        cast.inputs[0] if cast and cast in view.nodes and view.is_readable(cast, "Cast") else None
    )
    # An int64 that is cut to an int32 may come back into range.
    is_same = before and facts.dtype_of(before) in (_FLOAT, ir.DataType.INT32)
    return before if before and is_same else ids


def _ids(p: Packer, values: Sequence[ir.Value], batch: Shape) -> tuple[Term, int, list[int]]:
    """Give the ids as a matrix, the axis of its columns, and each lane's first column."""
    distinct = dict.fromkeys(map(p.view.source, values))
    if batch and all(core(p.dims[value]) == batch for value in distinct):
        pack = p.pack(list(distinct))
        if pack.order == (LANE, 0):
            columns = {value: index for index, value in enumerate(distinct)}
            return pack.term, 0, [columns[p.view.source(value)] for value in values]
    term, starts = side_by_side(p, values, batch)
    return term, 1, starts


def _with_dense_columns(
    p: Packer, fields: dict[ir.Value, list[Lookup | Dense]], sink: ConcatSink, ids: Term
) -> dict[ir.Value, list[Lookup | Dense]]:
    """Add the sink's other inputs that are columns of the ids, so that it has less to copy."""
    if core(p.dims[sink.results[0]][: sink.axis]) != core(ids.shape[:1]):
        return fields
    widened: dict[ir.Value, list[Lookup | Dense]] = {}
    for value in map(p.view.source, sink.inputs):
        piece = None if value in p.placed else p.view.piece(value)
        if value in fields:
            widened[value] = fields[value]
        elif piece and piece.axis == 1 and p.given(piece.whole) is ids and ids.dtype == _FLOAT:
            widened[value] = [Dense(piece.start, piece.end - piece.start)]
    return widened | fields
