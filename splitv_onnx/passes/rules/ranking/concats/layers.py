"""A dense layer after a Concat, as a sum of one product for each way in which its pieces repeat.

Concat(Expand(user), item) @ W + b  =>  item @ W2 + (user @ W1 + b)
"""

import dataclasses
import functools
import math

import numpy as np
import onnx_ir as ir

from splitv_onnx.graph import facts, guards
from splitv_onnx.graph.builder import Builder
from splitv_onnx.graph.editing import Editor, inherit
from splitv_onnx.graph.walking import is_op
from splitv_onnx.passes.patterns.linear import Linear, read_linear
from splitv_onnx.passes.patterns.weights import Array
from splitv_onnx.passes.rewrite.rule import Decline, Plan
from splitv_onnx.passes.rules.ranking import costs
from splitv_onnx.passes.rules.ranking.concats import attention, merging, pieces
from splitv_onnx.passes.rules.ranking.concats.groups import Group, equal_rows, grouped
from splitv_onnx.passes.rules.ranking.concats.pieces import Join, Piece, Source
from splitv_onnx.passes.rules.ranking.repeats.cores import Cores, fill_of
from splitv_onnx.passes.rules.ranking.repeats.tracking import Tracker


def plan(node: ir.Node, source: Source, tracker: Tracker, cores: Cores) -> "SplitLayer | None":
    data, context = node.inputs[0], tracker.context
    width = math.prod(pieces.last_axes(source.concat.outputs[0], source.rank) or ())
    join = pieces.read_join(source, np.arange(width), tracker)
    if data is None or join is None:
        return None
    found = list(join.pieces())
    derived = merging.derived_pieces(found, context)
    constants = {piece: row for piece in found if (row := _constant_row(piece)) is not None}
    if len(constants) == len(found) or not (derived or constants or grouped(found)[1:]):
        return None
    linear = read_linear(node)
    if linear.matrix.shape[0] != width or not linear.matrix.size:
        return None
    matrix, bias = _without_norms(linear, join)
    for piece, row in constants.items():
        with np.errstate(invalid="ignore"):
            bias = bias + row @ matrix[piece.columns.ravel()]
    derived = [d for d in derived if constants.keys().isdisjoint((d.piece, d.left, d.right))]
    merged = {each.piece for each in derived if merging.merge(each, matrix)}
    left = [piece for piece in found if piece not in merged and piece not in constants]
    layer = SplitLayer(linear, join, matrix, bias, grouped(left), tracker, cores)
    layer.choose(len(merged), [each for each in derived if each.op_type == "Mul"])
    checked = [*layer.groups, *(Group(piece.repeats, [piece]) for piece in constants)]
    layer.conditions = equal_rows(source.concat, checked, range(source.rank), tracker)
    layer.saving -= len(layer.conditions) * costs.NODES_A_CONDITION * costs.node(context)
    return layer if layer.is_sound() else None


def _constant_row(piece: Piece) -> Array | None:
    node = piece.value.producer()
    array = facts.constant_of(piece.value)
    if node and is_op(node, "ConstantOfShape") and piece.repeats:
        array = fill_of(node)
    elif node and is_op(node, "Expand") and piece.repeats:
        array = facts.constant_of(node.inputs[0])
    if array is None or math.prod(array.shape[: -piece.columns.ndim]) != 1:
        return None
    one_row = array.reshape(array.shape[-piece.columns.ndim :])
    return np.broadcast_to(one_row, piece.columns.shape).ravel()


def _without_norms(linear: Linear, join: Join) -> tuple[Array, Array]:
    scale, shift = pieces.scale_and_shift(join)
    with np.errstate(all="ignore"):
        matrix = linear.matrix * scale[:, None]
        bias = shift @ linear.matrix + (0 if linear.bias is None else linear.bias)
        stored = matrix.astype(linear.matrix.dtype)
    if not (np.isfinite(stored).all() and np.isfinite(bias).all()):
        raise Decline("the layer's weights are not all finite")
    if np.count_nonzero(stored) != np.count_nonzero(matrix):
        raise Decline("the layer's weights would vanish beside the BatchNormalization's")
    return matrix, bias


@dataclasses.dataclass
class SplitLayer(Plan):
    linear: Linear
    join: Join
    matrix: Array
    bias: Array
    groups: list[Group]
    tracker: Tracker
    cores: Cores
    saving: float = 0
    pairing: attention.Pairing | None = None
    conditions: list[guards.Condition] = dataclasses.field(default_factory=list)

    def choose(self, merged: int, products: list[merging.Derived]) -> None:
        """Keep a product of its own only for a group that is worth it, and count the saving."""
        context, rank = self.tracker.context, self.join.source.rank
        depth, width = self.matrix.shape
        lengths = costs.lengths(self.join.source.concat.outputs[0], context)[:rank]
        rows, node = math.prod(lengths), costs.node(context)
        column = rows * (width * costs.PRODUCT + costs.ELEMENT)

        def adding(group: Group) -> float:
            """A Gemm adds one row, or as many as it has, in place of its bias."""
            is_free = rank == 1 and not group.repeats[0].block
            spans = rows * costs.SPAN * (rank - 1 in group.repeats)
            return node if is_free else 3 * node + spans + rows * width * costs.ELEMENT

        def cost(group: Group) -> float:
            own: float = column * group.width * group.share(self.tracker)
            return own + (adding(group) if group.repeats else 0)

        pairing = attention.pairing_of(self.groups, products, lengths, width, context)
        all_groups = self.groups
        worth = [g for g in self.groups if g.repeats and cost(g) < column * g.width]
        blocks = [g for g in worth if any(each.block for each in g.repeats.values())]
        worth = [g for g in worth if g not in blocks] + (blocks[:1] if rank == 1 else [])
        rest = [piece for group in self.groups if group not in worth for piece in group.pieces]
        self.groups = sorted(worth, key=lambda group: (group in blocks, group.share(self.tracker)))
        self.groups += [Group({}, rest)] if rest else []
        new = sum(map(cost, self.groups))
        if pairing and pairing.cost < new:
            self.pairing, self.groups, new = pairing, all_groups, pairing.cost
        self.saving = column * depth - new + merged * node

    def changes_something(self) -> bool:
        return bool(self.groups[1:]) or self.groups[0].width < len(self.matrix)

    def is_sound(self) -> bool:
        """The sum must have all the rows, and a Reshape must be able to give them their shape."""
        output = self.join.source.concat.outputs[0]
        whole = (
            facts.dim_of(output, axis) == 1 or any(axis not in g.repeats for g in self.groups)
            for axis in range(self.join.source.rank)
        )
        return all(whole) and (self._keeps_rows() or self._target().count(-1) <= 1)

    def _keeps_rows(self) -> bool:
        source, output = self.join.source, self.linear.output
        is_alike = facts.rank_of(output) == source.rank + 1
        return is_alike and pieces.same_rows(source.concat.outputs[0], output, source.rank)

    def _target(self) -> list[int]:
        shape = facts.shape_of(self.linear.output) or (None, None)
        return [dim if isinstance(dim, int) and dim else -1 for dim in shape]

    def apply(self, editor: Editor) -> None:
        last = self.linear.nodes[-1]
        b, dtype = editor.builder(last), self.linear.matrix.dtype
        matrix, bias = self.matrix.astype(dtype), self.bias.astype(dtype)
        if self.pairing:
            total = self.pairing.write(b, matrix, bias, self.cores, self.conditions)
            if self._keeps_rows():
                self.pairing.unflatten(b, total, len(bias), self.cores)
        else:
            total = self._write_sum(b, matrix, bias)
        if not self._keeps_rows():
            b.op("Reshape", total, b.integers(self._target()))
        b.rename_last(self.linear.output)
        inherit(b.nodes[-1], self.linear.nodes[0])
        editor.replace([last], b)

    def _write_sum(self, b: Builder, matrix: Array, bias: Array) -> ir.Value:
        rank, total = self.join.source.rank, b.constant(bias, "bias")
        conditions = self.conditions
        for group in self.groups:
            written = pieces.write_some(
                b,
                self.join,
                set(group.pieces),
                functools.partial(self.cores.operand, b, kept=group.repeats),
            )
            assert written is not None
            rows, conditions = guards.require(b, written[0], conditions, rank + 1), []
            weights = b.constant(matrix[written[1]], "weights")
            if rank == 1:
                total = b.op("Gemm", rows, weights, total)
            else:
                total = b.op("Add", b.op("MatMul", rows, weights), total)
            if group.repeats and rank == 1 and group.repeats[0].block:
                total = self.cores.repeat(b, total, group.repeats, (None, len(bias)))
        return total
