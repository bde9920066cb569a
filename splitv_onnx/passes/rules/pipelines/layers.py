"""A linear layer's weights go into the tables of the keys that it reads.

The layer stays, with its bias and all its settings, for the other columns. The tables' rows pass
through it where they are narrow, or it is a classifier, and are otherwise added to its result.
"""

import dataclasses
import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.builder import Builder
from splitv_onnx.graph.editing import inherit
from splitv_onnx.graph.evaluation import compute
from splitv_onnx.graph.ml import is_ml_op
from splitv_onnx.graph.traits import Trait, has_trait
from splitv_onnx.graph.walking import is_op
from splitv_onnx.passes.patterns.weights import Array, own_weights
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
_WIDEST_PASSED = 16
"""Passing takes a weight for each pair of results."""
_MOST_FOLDED = 5
_LARGEST_POWER = 20
_LARGEST_LEVEL = 1e30
"""Sums stay finite below it, as they must: the layer multiplies them by zeros too."""


@dataclasses.dataclass
class Layer:
    node: ir.Node
    matrix: Array
    """A row for each column that it reads."""

    def write(self, b: Builder, data: ir.Value, matrix: Array, addend: ir.Value | None) -> None:
        node, attributes = self.node, dict[str, Any](self.node.attributes)
        inputs: list[ir.Value | None] = [data]
        if node.domain:
            attributes["coefficients"] = ir.AttrFloat32s("coefficients", matrix.T.ravel().tolist())
        else:
            attributes.pop("transB", None)
            is_vector = node.inputs[1] is not None and facts.rank_of(node.inputs[1]) == 1
            inputs += [
                b.constant(matrix[:, 0] if is_vector else matrix, "weights"),
                *node.inputs[2:],
            ]
        outputs = 1 if addend else node.outputs
        new = b.node(node.op_type, inputs, outputs, domain=node.domain, **attributes)
        inherit(new, node)
        if addend:
            b.node("Add", [new.outputs[0], addend], node.outputs)


class Absorbed(NamedTuple):
    columns: list[Column]
    """What the layers then read."""
    matrix: Array
    """Their weights, side by side."""
    addend: Sequence[Column] = ()


def read_layer(node: ir.Node, opset: int) -> Layer | None:
    """Raise Decline for one whose weights cannot be replaced."""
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
    weights = _weights(node.inputs[1], opset)
    weights = weights[:, None] if weights.ndim == 1 and node.op_type == "MatMul" else weights
    matrix = weights.T if attributes.get_int("transB", 0) else weights
    fits = matrix.ndim == 2 and len(matrix) == depth and matrix.size > 0
    return Layer(node, matrix) if fits and matrix.dtype in (FLOAT, DOUBLE) else None


def _weights(value: ir.Value | None, opset: int, depth: int = 0) -> Array:
    """Naive Bayes works its weights out from constants, by ops that `fold` leaves to the runtime."""
    node = value.producer() if value else None
    if node and depth < _MOST_FOLDED and has_trait(node, Trait.ELEMENTWISE) and all(node.inputs):
        operands = [_weights(each, opset, depth + 1) for each in node.inputs]
        weights = compute(ir.serde.serialize_node(node), operands, opset)
        if weights is not None and np.isfinite(weights).all():
            return weights
    return own_weights(value)


class Absorption:
    """The keys whose columns some layers can take into their weights, each with the table that gives."""

    def __init__(self, grid: Grid, layers: Sequence[Layer]) -> None:
        self._matrix = np.concatenate([layer.matrix for layer in layers], axis=1)
        # The ops of `ai.onnx.ml` work in floats, whatever they are given.
        self.columns: list[Column] = list(converted(grid, self._matrix.dtype).flat)
        node = layers[0].node
        is_plain = not node.domain and node.attributes.get_float("alpha", 1) == 1
        self._is_added = is_plain and len(layers) == 1 and self._matrix.shape[1] > _WIDEST_PASSED
        if self._is_added:
            weights = self._matrix
        else:
            weights, self._passing = _factored(layers)
        self._width: int = weights.shape[1]
        self._lanes: defaultdict[Key, list[tuple[int, Finite]]] = defaultdict(list)
        for at, column in enumerate(self.columns):
            if isinstance(column, Finite):
                self._lanes[column.key].append((at, column))
        self._tables: dict[Key, Array] = {}
        for key, lane in self._lanes.items():
            rows, own = zip(*lane, strict=True)
            if self._is_worth_a_table(key, own):
                table = weighted_sum(own, weights[list(rows)])
                if (abs(table) < _LARGEST_LEVEL).all():
                    self._tables[key] = table.astype(self._matrix.dtype)

    def _is_worth_a_table(self, key: Key, columns: Sequence[Finite]) -> bool:
        if not any(column.hot for column in columns):
            return len(columns) > self._width
        # Many words may share a few categories, and would each get a row of their own.
        return key.cases * (self._width - 1) <= max(FREE_LEVELS, 2 * len(columns) * self._width)

    def choices(self) -> list[frozenset[Key]]:
        """Give all keys, those of at least as many columns as a quarter of the results, and none."""
        wide = (key for key in self._tables if len(self._lanes[key]) >= min(self._width / 4, 32))
        return list(dict.fromkeys(map(frozenset, (self._tables, wide, ()))))

    def of(self, keys: Collection[Key], has_kernels: bool) -> Absorbed:
        tables = {key: table for key, table in self._tables.items() if key in keys}
        if not tables:
            return Absorbed(self.columns, self._matrix)
        gone = {at for key in tables for at, _ in self._lanes[key]}
        kept = [at for at in range(len(self.columns)) if at not in gone]
        added: Sequence[Column]
        if has_kernels or self._width > _WIDEST_UNSUMMED:
            added = RowSum(tables).parts
        else:
            added = [Finite(key, levels) for key, table in tables.items() for levels in table.T]
        addend: Sequence[Column] = ()
        if self._is_added:
            # One column still passes, with no weight: an Add would take one row for any number.
            added, addend, passing = added[:1], added, np.zeros((1, self._width))
        else:
            passing = np.tile(self._passing, (len(added) // self._width, 1))
        matrix = np.concatenate([self._matrix[kept], passing], dtype=self._matrix.dtype)
        return Absorbed([*(self.columns[at] for at in kept), *added], matrix, addend)


def _factored(layers: Sequence[Layer]) -> tuple[Array, Array]:
    """Give weights for the tables, and those by which their rows then pass through the layers.

    A classifier of two classes gives one score, and its negative. The unit is a power of 2 near the
    largest weight, so that a quantizer finds the ranges that it would have found before.
    """
    peak = max(float(abs(each.matrix[np.isfinite(each.matrix)]).max(initial=0)) for each in layers)
    unit = 2.0 ** np.clip(math.frexp(peak)[1] - 1, -_LARGEST_POWER, _LARGEST_POWER)
    weights, places, signs = list[Array](), list[int](), list[int]()
    for matrix in (layer.matrix for layer in layers):
        is_mirrored = matrix.shape[1] == 2 and np.array_equal(matrix[:, 0], -matrix[:, 1])
        own = matrix.T[:1] if is_mirrored else matrix.T
        places += (
            [len(weights)] * 2 if is_mirrored else range(len(weights), len(weights) + len(own))
        )
        signs += [1, -1] if is_mirrored else [1] * len(own)
        weights += list(own)
    passing = np.zeros((len(weights), len(places)))
    passing[places, range(len(places))] = np.multiply(signs, unit)
    return np.array(weights, DOUBLE).T / unit, passing
