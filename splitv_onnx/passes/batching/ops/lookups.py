"""Under the target `custom`, lookups of any widths are one SplitGather."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence

import onnx_ir as ir

from splitv_onnx.domain import split_gather
from splitv_onnx.domain.split_gather import Dense, Lookup
from splitv_onnx.domain.split_gather_body import Kind
from splitv_onnx.graph import facts
from splitv_onnx.graph.builder import Builder
from splitv_onnx.passes.batching.lanes.layout import LANE
from splitv_onnx.passes.batching.lanes.packer import Packer
from splitv_onnx.passes.batching.lanes.steps import Group, Place, Sink, Step
from splitv_onnx.passes.batching.lanes.stretches import along_last_axis, is_readable, side_by_side
from splitv_onnx.passes.batching.lanes.view import View
from splitv_onnx.passes.batching.ops import elementwise, gather
from splitv_onnx.passes.batching.ops.shape import reduced_axes
from splitv_onnx.passes.batching.program.shapes import Shape, core, static_size
from splitv_onnx.passes.batching.program.terms import Term

_FLOAT = ir.DataType.FLOAT
_POOLINGS = {"ReduceSum": Kind.SUM, "ReduceMean": Kind.MEAN, "ReduceMax": Kind.MAX}
_MOST_IDS_A_LANE = 256
"""Each id that is not pooled is a field of its own in the node's attributes."""


def read_lookup(value: ir.Value, view: View) -> Step | None:
    """Read a Gather with the Cast before it, and the dequantizing and pooling after it."""
    node, nodes, field = value.producer(), list[ir.Node](), Lookup(0, 0, 0, 0)
    pooled: tuple[int, ...] = ()
    if facts.dtype_of(value) != _FLOAT:
        return None
    if node and is_readable(node, view, *_POOLINGS):
        pooled = reduced_axes(node, view)
        field = dataclasses.replace(field, pooling=_POOLINGS[node.op_type])
        nodes, node = [node], view.private_source(node.inputs[0])
    if node and is_readable(node, view, "DequantizeLinear", "Cast"):
        if node.op_type != "Cast":
            vectors = elementwise.scale_and_zero(node)
            if vectors is None or vectors[0].size > 1:
                return None
            scale, zero = (vector.item() for vector in vectors)
            field = dataclasses.replace(field, scale=scale, zero_point=int(zero))
        nodes, node = [*nodes, node], view.private_source(node.inputs[0])
    plain = node and is_readable(node, view, "Gather") and gather.read(node, view)
    if (
        not plain
        or plain.table is None
        or facts.dtype_of(plain.table) not in split_gather.TABLE_TYPES
    ):
        return None
    shape, (rows, *row) = view.dims[plain.operands[0]], view.dims[plain.table]
    batch, count = core(shape[:1]), static_size(shape[1:])
    bag = tuple(range(len(batch), len(core(shape))))
    is_pooled = bool(nodes) and nodes[0].op_type in _POOLINGS
    if count is None or (not bag or pooled != bag if is_pooled else count > _MOST_IDS_A_LANE):
        return None
    assert isinstance(rows, int)
    field = dataclasses.replace(field, rows=rows, width=static_size(row) or 1)
    field = dataclasses.replace(field, length=count if is_pooled else 1)
    ids = _before_cast(plain.operands[0], view)
    form = (batch, facts.dtype_of(ids), facts.dtype_of(plain.table))
    detail = (field, 1 if is_pooled else count, batch)
    return Step(
        value, (*nodes, *plain.nodes), (ids,), _write_lookups, form, detail, plain.table, True
    )


def cast_before(step: Step, view: View) -> ir.Node | None:
    """Give the Cast of the ids that a fused lookup does itself."""
    ids = step.nodes[-1].inputs[-1] if step.write is _write_lookups else None
    return view.source(ids).producer() if ids and ids is not step.operands[0] else None


def _before_cast(ids: ir.Value, view: View) -> ir.Value:
    cast = view.source(ids).producer()
    before = (
        cast.inputs[0] if cast and cast in view.nodes and is_readable(cast, view, "Cast") else None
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


def _write_lookups(p: Packer, group: Group) -> Mapping[ir.Value, Place]:
    batch = group.first.detail[2]
    ids, axis, columns = _ids(p, group.operand(0), batch)
    stored = {step.table: gather.stored_table(step.table) for step in group.steps}
    sizes = [tensor.size for tensor in stored.values()]
    starts = dict(zip(stored, itertools.accumulate(sizes, initial=0), strict=False))
    fields: dict[ir.Value, list[Lookup | Dense]] = {}
    for step, column in zip(group.steps, columns, strict=True):
        field, count, _ = step.detail
        fields[step.value] = [
            dataclasses.replace(field, column=column + index, start=starts[step.table])
            for index in range(count)
        ]
    if len(group.readers) == 1 and isinstance(sink := group.readers[0], Sink) and axis == 1:
        fields = _with_dense_columns(p, fields, sink, ids)
    listed = [field for own in fields.values() for field in own]

    def write(b: Builder, ids: ir.Value, table: ir.Value) -> ir.Value:
        return split_gather.write(b, ids, table, listed, axis=axis)

    widths = {value: sum(field.width for field in own) for value, own in fields.items()}
    table = gather.joined_table(p.program, list(stored.values()), (sum(sizes),))
    shape = (*(batch or (1,)), sum(widths.values()))
    reads = sum(field.length if isinstance(field, Lookup) else 1 for field in listed)
    term = p.program.op("SplitGather", [ids, table], shape, _FLOAT, write=write, reads=reads)
    return along_last_axis(term, widths)


def _with_dense_columns(
    p: Packer, fields: dict[ir.Value, list[Lookup | Dense]], sink: Sink, ids: Term
) -> dict[ir.Value, list[Lookup | Dense]]:
    """Add the sink's other inputs that are columns of the ids, so that it has less to copy."""
    if sink.axis is None or core(p.dims[sink.value][: sink.axis]) != core(ids.shape[:1]):
        return fields
    widened: dict[ir.Value, list[Lookup | Dense]] = {}
    for value in map(p.view.source, sink.inputs):
        piece = None if value in p.placed else p.view.piece(value)
        if value in fields:
            widened[value] = fields[value]
        elif piece and piece.axis == 1 and p.given(piece.whole) is ids and ids.dtype == _FLOAT:
            widened[value] = [Dense(piece.start, piece.end - piece.start)]
    return widened | fields
