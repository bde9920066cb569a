"""Ops that combine the columns of a row: reductions, small layers, and the ArgMax that finds a bin."""

import functools
from collections.abc import Sequence

import numpy as np

from splitv_onnx.graph.traits import Trait, ops_with
from splitv_onnx.passes.patterns.weights import Array, sharing_of
from splitv_onnx.passes.rewrite.refusals import may_refuse
from splitv_onnx.passes.rules.pipelines.columns import INT64, Column, Finite, weighted_sum
from splitv_onnx.passes.rules.pipelines.reading.arithmetic import mapped
from splitv_onnx.passes.rules.pipelines.reading.comparisons import as_bins
from splitv_onnx.passes.rules.pipelines.reading.state import (
    Grid,
    Reader,
    Site,
    Unread,
    dtype_of,
    grid_of,
    row_shape,
)
from splitv_onnx.passes.rules.pipelines.reading.tabulating import (
    FREE_LEVELS,
    from_table,
    sole_key,
    tabulated,
)

_MOST_FACTORS = 8
_SOFTMAX_ON_ONE_AXIS = 13


def _whole(site: Site) -> Grid:
    grid = tabulated(site)
    if grid is None:
        raise Unread
    return grid


def _along_axis(site: Site) -> Grid:
    grid = site.grid()
    site.axis(site.get("axis", -1), grid.ndim)
    if len(site.node.outputs) > 1 or (site.opset < _SOFTMAX_ON_ONE_AXIS and grid.ndim > 2):
        raise Unread
    return _whole(site)


def _summed(site: Site, columns: Sequence[Finite], weights: Array) -> Grid:
    output, key = site.node.outputs[0], columns[0].key
    size = key.cases * weights.shape[1]
    if size > max(FREE_LEVELS, 2 * weights.size + sum(each.levels.size for each in columns)):
        raise Unread
    site.spend(size)
    with np.errstate(all="ignore"):
        table = weighted_sum(columns, weights).astype(dtype_of(output))
    if table.dtype.kind != "f" or not np.isfinite(table).all():
        raise Unread
    site.record.is_exact = False
    return from_table(key, table).reshape(row_shape(output))


def _product(site: Site) -> Grid:
    """Read a layer within one lane. One that joins lanes is left for `layers.py`."""
    data, weights = site.node.inputs[:2]
    if data is None or weights is None or site.reading.is_source(data) or sharing_of(weights):
        raise Unread
    grid = site.grid()
    matrix = site.constant(1) if sole_key(grid) else None
    if matrix is None or matrix.ndim != 2 or grid.ndim < 2 or site.get("transA"):
        raise Unread
    if site.node.op_type == "MatMul" and grid.size == grid.shape[-1] == len(matrix):
        return _summed(site, list(grid.flat), matrix)
    if may_refuse(site.node, site.reading.context):
        raise Unread
    return _whole(site)


def _reduce(site: Site) -> Grid:
    grid, op_type = site.grid(), site.node.op_type
    listed = site.constant(1)
    axes = [site.axis(a, grid.ndim) for a in (site.get("axes", ()) if listed is None else listed)]
    if not axes:
        raise Unread
    shape, columns = row_shape(site.node.outputs[0]), list(grid.flat)
    if np.prod(shape) > 1:
        return _whole(site)
    if op_type == "ReduceProd" and grid.size <= _MOST_FACTORS and columns[0].dtype.kind == "f":
        site.record.is_exact = grid.size <= 2
        return grid_of([functools.reduce(functools.partial(_times, site), columns)], shape)
    if op_type == "ReduceSum" and (
        finite := columns if sole_key(grid) else as_bins(columns, site.reading)
    ):
        return _summed(site, finite, np.ones((len(finite), 1)))
    return _whole(site)


def _times(site: Site, one: Column, other: Column) -> Column:
    product = mapped("Mul", [grid_of([each], (1,)) for each in (one, other)], one.dtype).item()
    return product if isinstance(product, Finite) else site.reading.step("Mul", one, other)


def _argmax(site: Site) -> Grid:
    grid = site.grid()
    axis = site.axis(site.get("axis", 0), grid.ndim)
    finite = as_bins(list(grid.flat), site.reading) if grid.size == grid.shape[axis] else None
    if finite is None or site.get("select_last_index"):
        return _whole(site)
    table = np.stack([column.levels for column in finite], axis=1)
    # Only a later column can be NaN, and onnxruntime takes none that is not above the best so far.
    best = np.nan_to_num(table, nan=-1).argmax(axis=1).astype(INT64)
    return grid_of([Finite(finite[0].key, best)], row_shape(site.node.outputs[0]))


READERS: dict[tuple[str, str], Reader] = {
    **{("", op_type): _reduce for op_type in ops_with(Trait.REDUCES)},
    **{("", op_type): _along_axis for op_type in ("LayerNormalization", "LogSoftmax", "Softmax")},
    **{("", op_type): _product for op_type in ("Gemm", "MatMul")},
    ("", "ArgMax"): _argmax,
}
