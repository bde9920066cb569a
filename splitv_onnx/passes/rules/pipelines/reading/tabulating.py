"""A node that works on each row apart, and reads only one key's columns, is run on all its cases."""

import math

import numpy as np
import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.evaluation import compute
from splitv_onnx.passes.patterns.weights import Array, sharing_of
from splitv_onnx.passes.rules.pipelines.columns import Finite, Key
from splitv_onnx.passes.rules.pipelines.reading.state import (
    Grid,
    Site,
    dtype_of,
    grid_of,
    row_shape,
)

FREE_LEVELS = 2**16
"""A table of this size may be larger than what it replaces."""


def sole_key(grid: Grid) -> Key | None:
    first = grid.flat[0]
    if isinstance(first, Finite) and all(
        isinstance(column, Finite) and column.key is first.key for column in grid.flat
    ):
        return first.key
    return None


def from_table(key: Key, table: Array) -> Grid:
    """Give the columns of a table that has a row for each case."""
    columns = (Finite(key, levels) for levels in table.reshape(len(table), -1).T)
    return grid_of(columns, (1, *table.shape[1:]))


def tabulated(site: Site) -> Grid | None:
    """Give None unless all is finite: elsewhere, onnx's reference and onnxruntime may differ."""
    node, output = site.node, site.node.outputs[0]
    grids = {value: site.grid_at(value) for value in list(site.record.operands)}
    key, *others = set(map(sole_key, grids.values()))
    if key is None or others or any(sharing_of(value) for value in node.inputs if value):
        return None
    if any(dtype_of(value).kind != "f" for value in grids):
        return None
    if facts.dim_of(output, 0) == key.cases:
        return (
            None  # A constant with a row for each row would pass for one with a row for each case.
        )
    stored = sum(column.levels.size for grid in grids.values() for column in grid.flat)
    widest = max(math.prod(row_shape(value)) for value in (output, *grids))
    if key.cases * widest > max(FREE_LEVELS, stored):
        return None
    site.spend(key.cases * widest)
    arrays = [
        _table(grids[value]) if value in grids else site.constant(at)
        for at, value in enumerate(node.inputs)
    ]
    if any(a is None for a, value in zip(arrays, node.inputs, strict=True) if value):
        return None
    table = compute(ir.serde.serialize_node(node), arrays, site.opset)
    wanted = dtype_of(output), (key.cases, *row_shape(output)[1:])
    if table is None or (table.dtype, table.shape) != wanted:
        return None
    if not all(np.isfinite(each).all() for each in (table, *arrays) if each is not None):
        return None
    site.record.is_exact = False
    return from_table(key, table)


def _table(grid: Grid) -> Array:
    table = np.stack([column.spelled_out() for column in grid.flat], axis=1)
    return table.reshape(-1, *grid.shape[1:])
