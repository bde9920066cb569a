"""Under the target `custom`, lookups and small layers of any widths are one node of ours."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence

import onnx_ir as ir

from splitv_onnx.domain import split_gather, split_matmul
from splitv_onnx.domain.split_gather import Dense, Lookup
from splitv_onnx.domain.split_gather_body import Kind
from splitv_onnx.domain.split_matmul_body import Activation
from splitv_onnx.graph import facts
from splitv_onnx.graph.builder import Builder
from splitv_onnx.graph.internals import use_count
from splitv_onnx.graph.walking import is_op
from splitv_onnx.passes.batching import elementwise, ops, products, tables
from splitv_onnx.passes.batching.arranging import LANE, in_order
from splitv_onnx.passes.batching.dims import Shape, core, static_size
from splitv_onnx.passes.batching.joining import stretches
from splitv_onnx.passes.batching.lanes import Group, Place, Sink, Step
from splitv_onnx.passes.batching.packing import Packer
from splitv_onnx.passes.batching.terms import Term
from splitv_onnx.passes.batching.viewing import View
from splitv_onnx.passes.rules.base import Decline
from splitv_onnx.passes.rules.weights import read_linear

_FLOAT = ir.DataType.FLOAT
_POOLINGS = {"ReduceSum": Kind.SUM, "ReduceMean": Kind.MEAN, "ReduceMax": Kind.MAX}
_ACTIVATIONS = {
    ("Relu", None): Activation.RELU,
    ("Sigmoid", None): Activation.SIGMOID,
    ("Tanh", None): Activation.TANH,
    ("LeakyRelu", None): Activation.LEAKY_RELU,
    ("Gelu", None): Activation.GELU,
    ("Gelu", "none"): Activation.GELU,
    ("Gelu", "tanh"): Activation.GELU_TANH,
}
_MOST_IDS_A_LANE = 256
"""Each id that is not pooled is a field of its own in the node's attributes."""


def _is_readable(node: ir.Node | None, view: View, *op_types: str) -> bool:
    return (
        node is not None
        and is_op(node, *op_types)
        and all(view.is_plain(value) for value in (*node.outputs, *node.inputs) if value)
        and not any(attribute.is_ref() for attribute in node.attributes.values())
    )


def read_lookup(value: ir.Value, view: View) -> Step | None:
    """Read a Gather with the Cast before it, and the dequantizing and pooling after it."""
    node, nodes, field = value.producer(), list[ir.Node](), Lookup(0, 0, 0, 0)
    pooled: tuple[int, ...] = ()
    if facts.dtype_of(value) != _FLOAT:
        return None
    if node and _is_readable(node, view, *_POOLINGS):
        pooled = ops.reduced_axes(node, view)
        field = dataclasses.replace(field, pooling=_POOLINGS[node.op_type])
        nodes, node = [node], view.private_source(node.inputs[0])
    if node and _is_readable(node, view, "DequantizeLinear", "Cast"):
        if node.op_type != "Cast":
            vectors = elementwise.scale_and_zero(node)
            if vectors is None or vectors[0].size > 1:
                return None
            scale, zero = (vector.item() for vector in vectors)
            field = dataclasses.replace(field, scale=scale, zero_point=int(zero))
        nodes, node = [*nodes, node], view.private_source(node.inputs[0])
    plain = node and _is_readable(node, view, "Gather") and tables.read(node, view)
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


def has_layers(group: Group) -> bool:
    return group.first.write is _write_layers


def _before_cast(ids: ir.Value, view: View) -> ir.Value:
    cast = view.source(ids).producer()
    before = (
        cast.inputs[0] if cast and cast in view.nodes and _is_readable(cast, view, "Cast") else None
    )
    # An int64 that is cut to an int32 may come back into range.
    is_same = before and facts.dtype_of(before) in (_FLOAT, ir.DataType.INT32)
    return before if before and is_same else ids


def _side_by_side(p: Packer, values: Sequence[ir.Value], rows: Shape) -> tuple[Term, list[int]]:
    """Give a tensor whose last axis holds all the values, and where each starts."""
    sources = list(map(p.view.source, values))
    distinct = list(dict.fromkeys(sources))
    widths = [static_size(core(p.dims[value])[len(rows) :]) or 1 for value in distinct]
    leading = rows or (1,)
    parts = stretches(p, distinct, widths, (*leading, sum(widths)), len(leading))
    term, starts = parts[0].term, [part.start for part in parts]
    if any(part.term is not term for part in parts):
        starts = list(itertools.accumulate(widths, initial=0))
        if len(lanes := {core(p.dims[value]) for value in distinct}) == 1:
            term = p.pack(distinct, in_order(len(lanes.pop()), len(rows))).term
        else:
            term = p.assembled(parts, len(leading))
        term = p.program.reshape(term, (*leading, sum(widths)))
    start_of = dict(zip(distinct, starts, strict=False))
    return term, [start_of[source] for source in sources]


def _ids(p: Packer, values: Sequence[ir.Value], batch: Shape) -> tuple[Term, int, list[int]]:
    """Give the ids as a matrix, the axis of its columns, and each lane's first column."""
    distinct = dict.fromkeys(map(p.view.source, values))
    if batch and all(core(p.dims[value]) == batch for value in distinct):
        pack = p.pack(list(distinct))
        if pack.order == (LANE, 0):
            columns = {value: index for index, value in enumerate(distinct)}
            return pack.term, 0, [columns[p.view.source(value)] for value in values]
    term, starts = _side_by_side(p, values, batch)
    return term, 1, starts


def _write_lookups(p: Packer, group: Group) -> Mapping[ir.Value, Place]:
    batch = group.first.detail[2]
    ids, axis, columns = _ids(p, group.operand(0), batch)
    stored = {step.table: tables.stored_table(step.table) for step in group.steps}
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
    table = tables.joined_table(p.program, list(stored.values()), (sum(sizes),))
    shape = (*(batch or (1,)), sum(widths.values()))
    reads = sum(field.length if isinstance(field, Lookup) else 1 for field in listed)
    term = p.program.op("SplitGather", [ids, table], shape, _FLOAT, write=write, reads=reads)
    return _along_last_axis(term, widths)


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


def _along_last_axis(term: Term, widths: Mapping[ir.Value, int]) -> dict[ir.Value, Place]:
    edges = itertools.pairwise(itertools.accumulate(widths.values(), initial=0))
    axis = len(term.shape) - 1
    return {v: Place(term, axis, None, *pair) for v, pair in zip(widths, edges, strict=True)}


def read_layer(value: ir.Value, view: View) -> Step | None:
    """Read a small MatMul or Gemm with its bias and its activation."""
    node = value.producer()
    if facts.dtype_of(value) != _FLOAT or node is None:
        return None
    activation, nodes, node = _activation(node, view)
    if node and _is_readable(node, view, "Add"):
        below = [view.private_source(each) for each in node.inputs]
        nodes, node = [*nodes, node], next((n for n in below if is_op(n, "Gemm", "MatMul")), None)
    plain = node and _is_readable(node, view, "Gemm", "MatMul") and products.read(node, view)
    stored = facts.stored_tensor(plain.operands[1]) if plain else None
    if not node or not plain or stored is None or len(stored.shape) != 2:
        return None
    depth, width = stored.shape.numpy()[:: -1 if plain.detail else 1]
    if not split_matmul.pays([(depth, width)] * 2):
        return None
    try:
        linear = read_linear(node)
    except Decline:
        return None
    rows = core(view.dims[plain.value][:-1])
    # The Add that the layer takes for its bias must be the one on the way down, if any.
    if linear.nodes[1:] != [each for each in nodes if each.op_type == "Add"]:
        return None
    alpha = nodes[0].attributes.get_float("alpha", 0.01) if nodes else 0.01
    form = (rows, activation, alpha)
    return Step(
        value, (*nodes, node), (linear.input,), _write_layers, form, (linear, form), None, True
    )


def _activation(node: ir.Node, view: View) -> tuple[Activation, list[ir.Node], ir.Node | None]:
    """Give the activation that the node ends, its nodes, and the node before them."""
    if _is_readable(node, view, *(op_type for op_type, _ in _ACTIVATIONS)):
        known = _ACTIVATIONS.get((node.op_type, node.attributes.get_string("approximate")))
        return (
            known or Activation.NONE,
            [node],
            view.private_source(node.inputs[0]) if known else None,
        )
    for data, gate in (node.inputs, node.inputs[::-1]) if _is_readable(node, view, "Mul") else ():
        sigmoid = gate and gate.producer()
        is_gated = sigmoid and is_op(sigmoid, "Sigmoid") and sigmoid is view.private_source(gate)
        if data and sigmoid and is_gated and sigmoid.inputs[0] is data:
            is_private = use_count(data) == 2 and not data.is_graph_output()
            if is_private and data.producer() in view.nodes:
                return Activation.SILU, [node, sigmoid], data.producer()
    return Activation.NONE, [], node


def _write_layers(p: Packer, group: Group) -> Mapping[ir.Value, Place]:
    rows, activation, alpha = group.first.detail[1]
    data, starts = _side_by_side(p, group.operand(0), rows)
    linears = [step.detail[0] for step in group.steps]
    layers = [
        split_matmul.Layer(start, linear.matrix, linear.bias)
        for start, linear in zip(starts, linears, strict=True)
    ]

    def write(b: Builder, data: ir.Value) -> ir.Value:
        return split_matmul.write(b, data, layers, activation, alpha)

    sizes = tuple(linear.matrix.shape for linear in linears)
    widths = {step.value: width for step, (_, width) in zip(group.steps, sizes, strict=True)}
    shape = (*data.shape[:-1], sum(widths.values()))
    term = p.program.op("SplitMatMul", [data], shape, write=write, sizes=sizes)
    return _along_last_axis(term, widths)
