"""The ways to write the columns that reach one value, each with what it would save."""

import dataclasses
import math
from collections.abc import Iterator, Sequence

import numpy as np
import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.walking import is_op
from splitv_onnx.passes.patterns.weights import Array
from splitv_onnx.passes.rules.pipelines.columns import Column, Finite, Rowwise, is_one_hot
from splitv_onnx.passes.rules.pipelines.costs import Size, cost_of
from splitv_onnx.passes.rules.pipelines.layers import Absorbed, Absorption, Layer
from splitv_onnx.passes.rules.pipelines.reading.state import Grid, Reading, Record, row_shape
from splitv_onnx.passes.rules.pipelines.regions import Region, region_of
from splitv_onnx.passes.rules.pipelines.writing.matrices import Matrices, Style
from splitv_onnx.passes.rules.pipelines.writing.program import Program, Term
from splitv_onnx.passes.rules.pipelines.writing.steps import work_out

_MOST_SPELLED_OUT = 64
"""A one-hot of more categories is no table, which would grow with their square."""
_WIDEST_KEPT = 2**12
"""Beside so many columns that stay, the others hardly count."""


@dataclasses.dataclass
class End:
    """Where lanes end: a value that other nodes need, or the layers that read it."""

    value: ir.Value
    nodes: list[ir.Node]
    """Those that are replaced, in the graph's order."""
    layers: Sequence[Layer] = ()

    @property
    def also_read(self) -> list[ir.Value]:
        """Give the Gemms' biases, which stay."""
        return [value for layer in self.layers for value in layer.node.inputs[2:] if value]


@dataclasses.dataclass
class Draft:
    end: End
    region: Region
    program: Program
    result: Term
    matrices: list[Array]
    """The layers' new weights."""
    addend: Term | None
    keys: int

    def old_cost(self) -> Array:
        calls = sum(node_cost(node)[0] for node in self.region.helpers)
        return sum(map(node_cost, self.region.records), np.array([calls, 0.0]))

    def new_cost(self) -> Array:
        cost = self.program.cost()
        for matrix in self.matrices:
            cost += cost_of("Gemm", [self.result.size], [Size(matrix.shape[1])])
        if self.addend:
            cost += cost_of("Add", [self.addend.size] * 2, [self.addend.size])
        return cost


def node_cost(node: ir.Node) -> Array:
    inputs = [_size(value) for value in node.inputs if value]
    return cost_of(node.op_type, inputs, list(map(_size, node.outputs)))


def _size(value: ir.Value) -> Size:
    (dtype, shape), stored = facts.type_of(value), facts.stored_tensor(value)
    if stored is not None:
        return Size(stored.size, is_constant=True)
    width = math.prod(dim for dim in (shape or ())[1:] if isinstance(dim, int))
    return Size(width, is_text=dtype == ir.DataType.STRING)


def drafts_of(end: End, reading: Reading, style: Style) -> Iterator[Draft]:
    lasts = {
        node: Record([end.value], is_exact=False) if end.layers else reading.records[node]
        for node in end.nodes
    }
    for kept, grid in _with_parts_kept(end.value, reading):
        columns = list(grid.flat)
        choices = [Absorbed(columns, np.empty((len(columns), 0)))]
        if end.layers:
            absorption = Absorption(grid, end.layers)
            choices = [absorption.of(keys, style.has_kernels) for keys in absorption.choices()]
        region = region_of(lasts, columns, kept, end.also_read, reading)
        for choice in choices:
            if not _has_one_hot(choice.columns, _MOST_SPELLED_OUT):
                for is_for_few_rows in (False, True):
                    m = Matrices(style._replace(is_for_few_rows=is_for_few_rows), region.refused())
                    yield _draft(end, region, choice, m)


def _draft(end: End, region: Region, choice: Absorbed, m: Matrices) -> Draft:
    columns, matrix, added = choice
    work_out(m, [*columns, *added])
    matrices = []
    if end.layers:
        order = m.in_order(columns)
        columns = [columns[at] for at in order]
        edges = np.cumsum([layer.matrix.shape[1] for layer in end.layers[:-1]], dtype=int)
        matrices = np.split(matrix[order], edges, axis=1)
    p, result = m.program, m.joined(columns)
    if unchecked := region.unchecked(m, result):
        work_out(m, unchecked)
        result = p.select(p.concat([result, m.joined(unchecked)]), range(result.width))
    shape = row_shape(end.value)[1:]

    def shaped(term: Term) -> Term:
        if len(shape) == 1:
            return term
        return p.reshape(term, -1, *((*shape[:-1], term.width) if end.layers else shape))

    keys = m.keys | {column.key for column in m.places if isinstance(column, Finite)}
    count = sum(not isinstance(key, Rowwise) for key in keys)
    addend = shaped(m.joined(added)) if added else None
    return Draft(end, region, p, shaped(result), matrices, addend, count)


def _has_one_hot(columns: Sequence[Column] | Grid, above: int) -> bool:
    return any(is_one_hot(column, above) for column in columns)


def _with_parts_kept(value: ir.Value, reading: Reading) -> Iterator[tuple[set[ir.Value], Grid]]:
    """Yield the value's columns, and then again with some parts of its Concats left as they are.

    Those are the wide one-hots, then all one-hots, and then all but the one-hots.
    """
    yield set(), reading.grids[value]
    tried: list[set[ir.Value]] = [set(), {value}]
    for above, keeps_one_hots in ((_MOST_SPELLED_OUT, True), (0, True), (0, False)):
        parts = list(_parts(value, above, reading))
        kept = {p for p, is_hot in parts if is_hot == keeps_one_hots and not reading.is_source(p)}
        if kept not in tried and sum(reading.grids[p].size for p in kept) <= _WIDEST_KEPT:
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
