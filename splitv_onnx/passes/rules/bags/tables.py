"""The tables of several bags as one, stored once."""

import itertools
from collections import Counter
from collections.abc import Sequence

import onnx_ir as ir

from splitv_onnx.graph import facts, joined
from splitv_onnx.graph.internals import use_count
from splitv_onnx.passes.rules.bags.record import Bag

_LARGEST_COPY = 2**16


def can_join(bag: Bag) -> bool:
    tensor = facts.stored_tensor(bag.rows.table)
    return bag.rows.ids is not None and joined.can_join(tensor) and stored(bag.rows.table).size > 0


def stored(table: ir.Value) -> ir.TensorProtocol:
    tensor = facts.stored_tensor(table)
    assert tensor is not None
    return tensor


def is_large(table: ir.Value) -> bool:
    """Tell whether a second copy would matter."""
    return stored(table).nbytes > _LARGEST_COPY


def held_elsewhere(bags: Sequence[Bag]) -> set[ir.Value]:
    """Give the large tables with readers besides these bags, which joining would store twice."""
    return {
        table
        for table, count in Counter(bag.rows.table for bag in bags if can_join(bag)).items()
        if (use_count(table) > count or table.is_graph_output()) and is_large(table)
    }


def in_a_row(bags: Sequence[Bag]) -> tuple[list[ir.TensorProtocol], list[int]]:
    """Give the distinct tables, and for each bag the number of elements before its own."""
    tensors = {bag.rows.table: stored(bag.rows.table) for bag in bags}
    sizes = itertools.accumulate((tensor.size for tensor in tensors.values()), initial=0)
    firsts = dict(zip(tensors, sizes, strict=False))
    return list(tensors.values()), [firsts[bag.rows.table] for bag in bags]
