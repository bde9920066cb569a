"""A linear layer's weights go into the tables of the keys that it reads.

The layer stays, with its bias and all its settings, and then only adds those tables' rows.
"""

import dataclasses
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.builder import Builder
from splitv_onnx.graph.editing import inherit
from splitv_onnx.graph.ml import is_ml_op
from splitv_onnx.graph.walking import is_op
from splitv_onnx.passes.patterns.weights import Array, own_weights
from splitv_onnx.passes.rewrite.rule import Decline
from splitv_onnx.passes.rules.pipelines.columns import (
    DOUBLE,
    FLOAT,
    Column,
    Finite,
    Key,
    RowSum,
    weighted_sum,
)
from splitv_onnx.passes.rules.pipelines.reading.arithmetic import converted
from splitv_onnx.passes.rules.pipelines.reading.state import Grid
from splitv_onnx.passes.rules.pipelines.reading.tabulating import FREE_LEVELS

_WIDEST_UNSUMMED = 4
"""The layer adds up such narrow rows faster than a ReduceSum does."""
_LARGEST_LEVEL = 1e30
"""Sums stay finite below it, as they must: the layer multiplies them by zeros too."""


@dataclasses.dataclass
class Layer:
    node: ir.Node
    matrix: Array
    """A row for each column that it reads."""

    def columns(self, grid: Grid) -> list[Column]:
        """The ops of `ai.onnx.ml` work in floats, whatever they are given."""
        return list(converted(grid, self.matrix.dtype).flat)

    def write(self, b: Builder, data: ir.Value, matrix: Array) -> None:
        node, attributes = self.node, dict[str, Any](self.node.attributes)
        inputs: list[ir.Value | None] = [data]
        if node.domain:
            attributes["coefficients"] = ir.AttrFloat32s("coefficients", matrix.T.ravel().tolist())
        else:
            attributes.pop("transB", None)
            inputs += [b.constant(matrix, "weights"), *node.inputs[2:]]
        inherit(b.node(node.op_type, inputs, node.outputs, domain=node.domain, **attributes), node)


def read_layer(node: ir.Node) -> Layer | None:
    is_ml = is_ml_op(node, "LinearClassifier", "LinearRegressor")
    data = node.inputs[0] if is_ml or is_op(node, "Gemm", "MatMul") else None
    shape = facts.shape_of(data) if data else None
    if not shape or any(each.is_ref() for each in node.attributes.values()):
        return None
    attributes, depth = node.attributes, shape[-1]
    if is_ml:
        weights = np.array(attributes.get_floats("coefficients", ()), FLOAT)
        count = int(attributes["targets"].value) if "targets" in attributes else 1
        if node.op_type == "LinearClassifier":
            count = len(attributes.get_floats("intercepts", ()))
        fits = len(shape) == 2 and isinstance(depth, int) and 0 < weights.size == count * depth
        return Layer(node, weights.reshape(count, -1).T) if fits else None
    if len(shape) < 2 or any(dim != 1 for dim in shape[1:-1]) or attributes.get_int("transA"):
        return None
    try:
        weights = own_weights(node.inputs[1])
    except Decline:
        return None
    matrix = weights.T if attributes.get_int("transB", 0) else weights
    fits = matrix.ndim == 2 and len(matrix) == depth and matrix.size > 0
    return Layer(node, matrix) if fits and matrix.dtype in (FLOAT, DOUBLE) else None


class Absorption:
    """The keys whose columns a layer can take into its weights, each with the table that gives."""

    def __init__(self, columns: Sequence[Column], matrix: Array) -> None:
        self._columns, self._matrix = columns, matrix
        # A classifier of two classes gives one score, and its negative.
        is_mirrored = matrix.shape[1] == 2 and np.array_equal(matrix[:, 0], -matrix[:, 1])
        self._width = 1 if is_mirrored else matrix.shape[1]
        self._lanes: defaultdict[Key, list[tuple[int, Finite]]] = defaultdict(list)
        for at, column in enumerate(columns):
            if isinstance(column, Finite):
                self._lanes[column.key].append((at, column))
        self._tables: dict[Key, Array] = {}
        for key, lane in self._lanes.items():
            rows, own = zip(*lane, strict=True)
            # Many words may share a few categories, and would each get a row of their own.
            is_modest = key.cases * (self._width - 1) <= max(
                FREE_LEVELS, 2 * len(own) * self._width
            )
            if is_modest if any(column.hot for column in own) else len(own) > self._width:
                table = weighted_sum(own, matrix[list(rows), : self._width])
                if (abs(table) < _LARGEST_LEVEL).all():
                    self._tables[key] = table.astype(matrix.dtype)

    def choices(self) -> list[frozenset[Key]]:
        """Give all keys, those of at least as many columns as a quarter of the results, and none."""
        wide = (key for key in self._tables if len(self._lanes[key]) >= min(self._width / 4, 32))
        return list(dict.fromkeys(map(frozenset, (self._tables, wide, ()))))

    def of(self, keys: Collection[Key], has_kernels: bool) -> tuple[list[Column], Array]:
        """Give the columns that the layer then reads, and its weights."""
        tables = {key: table for key, table in self._tables.items() if key in keys}
        if not tables:
            return list(self._columns), self._matrix
        gone = {at for key in tables for at, _ in self._lanes[key]}
        kept = [at for at in range(len(self._columns)) if at not in gone]
        added: Sequence[Column]
        if has_kernels or self._width > _WIDEST_UNSUMMED:
            added = RowSum(tables).parts
        else:
            added = [Finite(key, levels) for key, table in tables.items() for levels in table.T]
        is_whole = self._width == self._matrix.shape[1]
        passing = np.eye(self._width) if is_whole else np.array([[1, -1]])
        passing = np.tile(passing, (len(added) // self._width, 1))
        matrix = np.concatenate([self._matrix[kept], passing], dtype=self._matrix.dtype)
        return [*(self._columns[at] for at in kept), *added], matrix
