"""The ways to write the columns that reach one value, each with what it would save."""

import dataclasses
import math
from collections.abc import Iterator, Sequence

import numpy as np
import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.walking import is_op
from splitv_onnx.passes.patterns.weights import Array
from splitv_onnx.passes.rules.pipelines.columns import Column, Finite
from splitv_onnx.passes.rules.pipelines.costs import Size, cost_of
from splitv_onnx.passes.rules.pipelines.layers import Absorption, Layer
from splitv_onnx.passes.rules.pipelines.reading.state import Grid, Reading, Record, row_shape
from splitv_onnx.passes.rules.pipelines.regions import Region, region_of
from splitv_onnx.passes.rules.pipelines.writing.matrices import Matrices, Style
from splitv_onnx.passes.rules.pipelines.writing.program import Program, Term
from splitv_onnx.passes.rules.pipelines.writing.steps import work_out

MOST_SPELLED_OUT = 256
"""A one-hot of more categories is no table, which would grow with their square."""


@dataclasses.dataclass
class End:
    """Where lanes end: a value that other nodes need, or the layer that reads it."""

    value: ir.Value
    node: ir.Node
    layer: Layer | None = None

    @property
    def also_read(self) -> list[ir.Value]:
        """Give a Gemm's bias, which stays."""
        return list(filter(None, self.node.inputs[2:])) if self.layer else []


@dataclasses.dataclass
class Draft:
    end: End
    region: Region
    program: Program
    result: Term
    matrix: Array | None
    """The layer's new weights."""
    keys: int

    def old_cost(self) -> Array:
        calls = sum(node_cost(node)[0] for node in self.region.helpers)
        return sum(map(node_cost, self.region.records), np.array([calls, 0.0]))

    def new_cost(self) -> Array:
        if self.matrix is None:
            return self.program.cost()
        return self.program.cost() + cost_of(
            "Gemm", [self.result.size], [Size(self.matrix.shape[1])]
        )


def node_cost(node: ir.Node) -> Array:
    inputs = [_size(value) for value in node.inputs if value]
    return cost_of(node.op_type, inputs, list(map(_size, node.outputs)))


def _size(value: ir.Value) -> Size:
    (dtype, shape), stored = facts.type_of(value), facts.stored_tensor(value)
    if stored is not None:
        return Size(stored.size, is_constant=True)
    width = math.prod(dim for dim in (shape or ())[1:] if isinstance(dim, int))
    return Size(width, is_text=dtype == ir.DataType.STRING)


def drafts_of(end: End, reading: Reading, has_kernels: bool) -> Iterator[Draft]:
    styles = [Style(is_for_few_rows, has_kernels) for is_for_few_rows in (False, True)]
    record = Record([end.value], is_exact=False) if end.layer else reading.records[end.node]
    for kept, grid in _with_one_hots_kept(end.value, reading):
        columns = end.layer.columns(grid) if end.layer else list(grid.flat)
        region = region_of(end.node, record, columns, kept, end.also_read, reading)
        choices: list[tuple[list[Column], Array | None]] = [(columns, None)]
        if end.layer:
            absorption = Absorption(columns, end.layer.matrix)
            choices = [absorption.of(keys, has_kernels) for keys in absorption.choices()]
        for chosen, matrix in choices:
            if not _has_one_hot(chosen, MOST_SPELLED_OUT):
                yield from (_draft(end, region, chosen, matrix, style) for style in styles)


def _draft(
    end: End, region: Region, columns: list[Column], matrix: Array | None, style: Style
) -> Draft:
    m = Matrices(style, region.refused())
    work_out(m, columns)
    if matrix is not None:
        order = m.in_order(columns)
        columns, matrix = [columns[at] for at in order], matrix[order]
    p, result = m.program, m.joined(columns)
    if unchecked := region.unchecked(m, result):
        work_out(m, unchecked)
        result = p.select(p.concat([result, m.joined(unchecked)]), range(result.width))
    shape = row_shape(end.value)[1:]
    if len(shape) != 1:
        result = p.reshape(result, -1, *(shape if matrix is None else (*shape[:-1], result.width)))
    keys = len(m.keys | {column.key for column in m.places if isinstance(column, Finite)})
    return Draft(end, region, p, result, matrix, keys)


def _has_one_hot(columns: Sequence[Column] | Grid, above: int) -> bool:
    return any(isinstance(c, Finite) and c.hot and c.key.cases > above + 1 for c in columns)


def _with_one_hots_kept(value: ir.Value, reading: Reading) -> Iterator[tuple[set[ir.Value], Grid]]:
    """Yield the value's columns, and then again with the wide one-hots, or all, left as they are."""
    yield set(), reading.grids[value]
    tried: list[set[ir.Value]] = [set(), {value}]
    for above in (MOST_SPELLED_OUT, 0):
        parts = list(_parts(value, above, reading))
        kept = {part for part, is_kept in parts if is_kept}
        if kept not in tried:
            tried.append(kept)
            grids = [reading.as_source(p) if p in kept else reading.columns(p) for p, _ in parts]
            yield kept, np.concatenate(grids, axis=1)


def _parts(value: ir.Value, above: int, reading: Reading) -> Iterator[tuple[ir.Value, bool]]:
    """Take Concats apart, down to the parts that hold such a one-hot, and tell which those are."""
    waiting = [value]
    while waiting:
        part = waiting.pop()
        node, grid = part.producer(), reading.columns(part)
        has_one_hot = _has_one_hot(grid.ravel(), above)
        if has_one_hot and node and is_op(node, "Concat") and grid.ndim == 2:
            waiting += filter(None, reversed(node.inputs))
        else:
            yield part, has_one_hot
