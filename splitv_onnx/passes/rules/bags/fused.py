"""Bags with offsets as one SplitGather."""

import itertools
from collections import Counter
from collections.abc import Sequence

import onnx_ir as ir

from splitv_onnx.domain import split_gather
from splitv_onnx.domain.split_gather_body import Kind
from splitv_onnx.graph import facts, joined
from splitv_onnx.graph.builder import Builder
from splitv_onnx.graph.internals import use_count
from splitv_onnx.passes.rules.bags import sums, writing
from splitv_onnx.passes.rules.bags.record import Bag, Offsets

_LARGEST_COPY = 2**16


def suits(bag: Bag, opset: int) -> bool:
    """Tell whether the op gives what the Loop does, on all offsets that it accepts."""
    table = facts.stored_tensor(bag.rows.table)
    return (
        opset >= split_gather.OP.oldest_opset
        and isinstance(bag.bounds, Offsets)
        and not (bag.overruns and bag.bounds.has_end)
        and (bag.clears_empty or bag.pooling is not Kind.MAX)
        and bag.rows.ids is not None
        and bag.rows.weights is None
        and bag.dtype == ir.DataType.FLOAT
        and table is not None
        and table.size > 0
        and table.dtype in split_gather.TABLE_TYPES
        and joined.can_join(table)
    )


def copies_a_table(bags: Sequence[Bag]) -> bool:
    """Tell whether a large table has readers besides these bags, and so would be stored twice."""
    readers = Counter(bag.rows.table for bag in bags)
    return any(
        (use_count(table) > count or table.is_graph_output())
        and _tensor(table).nbytes > _LARGEST_COPY
        for table, count in readers.items()
    )


def _tensor(table: ir.Value) -> ir.TensorProtocol:
    tensor = facts.stored_tensor(table)
    assert tensor is not None
    return tensor


def write(b: Builder, bags: Sequence[Bag], starts: Sequence[ir.Value], has_end: bool) -> ir.Value:
    """Give [bags, sum of widths]."""
    tensors = {bag.rows.table: _tensor(bag.rows.table) for bag in bags}
    *firsts, size = itertools.accumulate((tensor.size for tensor in tensors.values()), initial=0)
    first_of = dict(zip(tensors, firsts, strict=True))
    table = b.stored(joined.join(list(tensors.values()), [size]), "table")
    listed = [bag.rows.listed for bag in bags]
    if len(set(map(sums.length, listed))) == 1:
        ids, axis, columns = writing.as_columns(b, listed)
        offsets, offset_axis, offset_columns = writing.as_columns(b, starts)
        if offset_axis != axis:
            offsets = b.op("Transpose", offsets, perm=[1, 0])
    else:  # One column holds every table's ids.
        axis, columns, offset_columns = 1, [0] * len(bags), list(range(len(bags)))
        wide = (writing.as_int64(b, each) for each in listed)
        ids = writing.reshape(b, b.op("Concat", *wide, axis=0), -1, 1)
        places = writing.Joined(b, bags, starts, first=0)
        offsets = places.places if has_end else places.with_end(b, places.places)
        has_end = True
    fields = [
        split_gather.Lookup(
            column,
            first_of[bag.rows.table],
            rows=tensors[bag.rows.table].size // bag.width,
            width=bag.width,
            pooling=bag.pooling,
            offset_column=offset_column,
        )
        for bag, column, offset_column in zip(bags, columns, offset_columns, strict=True)
    ]
    return split_gather.write(b, ids, table, fields, offsets=offsets, axis=axis, has_end=has_end)
