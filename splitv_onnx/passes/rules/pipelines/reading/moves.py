"""Ops that only move columns."""

import itertools

import numpy as np

from splitv_onnx.graph.domains import OP_TYPE, PENDING_DOMAIN
from splitv_onnx.graph.integers import Length, evaluate
from splitv_onnx.graph.ml import EXTRACTOR, ML_DOMAIN
from splitv_onnx.graph.traits import Trait, ops_with
from splitv_onnx.passes.rewrite.refusals import may_refuse
from splitv_onnx.passes.rules.pipelines.columns import FLOAT, TEXT, constant_beside
from splitv_onnx.passes.rules.pipelines.reading.arithmetic import converted
from splitv_onnx.passes.rules.pipelines.reading.state import (
    Grid,
    Reader,
    Site,
    Unread,
    grid_of,
    row_shape,
)
from splitv_onnx.splits.windows import window_of


def _sure_grid(site: Site) -> Grid:
    grid = site.grid()
    if may_refuse(site.node, site.reading.context):
        raise Unread("may refuse its input")
    return grid


def _reshape(site: Site) -> Grid:
    return _sure_grid(site).reshape(row_shape(site.node.outputs[0]))


def _transpose(site: Site) -> Grid:
    perm = site.get("perm")
    if not perm or perm[0]:
        raise Unread("moves the rows")
    return site.grid().transpose(perm)


def _concat(site: Site) -> Grid:
    grids = [site.grid_at(value) for value in site.node.inputs]
    if len({grid.flat[0].dtype for grid in grids}) > 1:
        raise Unread
    return np.concatenate(grids, site.axis(site.get("axis", 1), grids[0].ndim))


def gathered(site: Site) -> Grid:
    grid, picks = _sure_grid(site), site.constant(1)
    if picks is None:
        raise Unread
    return np.take(grid, picks, site.axis(site.get("axis", 0), grid.ndim))


def _extract(site: Site) -> Grid:
    grid, picks = _sure_grid(site), site.constant(1)
    if picks is None:
        raise Unread
    return np.take(grid, picks.ravel(), site.axis(-1, grid.ndim))


def _slice(site: Site) -> Grid:
    grid, window = _sure_grid(site), window_of(site.node)
    if window is None:
        raise Unread
    return np.take(grid, range(window.start, window.end), site.axis(window.axis, grid.ndim))


def _split(site: Site) -> list[Grid]:
    grid, split = _sure_grid(site), site.reading.context.split(site.node)
    if split is None or not split.sizes or min(split.sizes) < 1:
        raise Unread
    cuts = list(itertools.accumulate(split.sizes[:-1]))
    return np.split(grid, cuts, site.axis(split.axis, grid.ndim))


def _vectorize(site: Site) -> Grid:
    grids, widths = list(map(site.grid_at, site.node.inputs)), site.get("inputdimensions", ())
    if [grid.shape for grid in grids] != [(1, width) for width in widths]:
        raise Unread("fills up or cuts off its inputs")
    return np.concatenate([converted(grid, FLOAT) for grid in grids], 1)


def _fill(site: Site) -> Grid:
    """Read a constant in as many rows as some tensor has, such as a polynomial's 1."""
    lengths, fill = evaluate(site.node.inputs[0]), site.get("value")
    rows = lengths.flat[0] if lengths is not None and lengths.size else None
    if not isinstance(rows, Length) or rows.offset or not rows.measures(rows.tensor, 0):
        raise Unread
    beside, shape = site.grid_at(rows.tensor).flat[0], row_shape(site.node.outputs[0])
    if beside.dtype == TEXT and beside.needs:
        raise Unread
    column = constant_beside(beside, np.float32(0) if fill is None else fill.numpy().flat[0])
    return np.broadcast_to(grid_of([column], (1,)), shape)


READERS: dict[tuple[str, str], Reader] = {
    **{("", op_type): _reshape for op_type in ops_with(Trait.RESHAPES)},
    ("", "Concat"): _concat,
    ("", "ConstantOfShape"): _fill,
    ("", "Slice"): _slice,
    ("", "Split"): _split,
    ("", "Transpose"): _transpose,
    (ML_DOMAIN, EXTRACTOR): _extract,
    (ML_DOMAIN, "FeatureVectorizer"): _vectorize,
    (PENDING_DOMAIN, OP_TYPE): _split,
}
