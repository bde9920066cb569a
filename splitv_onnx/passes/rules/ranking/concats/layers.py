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
from splitv_onnx.passes.patterns.weights import Array, own_weights
from splitv_onnx.passes.rewrite.rule import Decline, Plan
from splitv_onnx.passes.rules.ranking import costs, scaling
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
    linear, row_before = _read_layer(node)
    if linear.matrix.shape[0] != width or not linear.matrix.size:
        return None
    matrix, bias, kept = _with_scalings(linear, join)
    for piece, row in constants.items():
        columns = piece.columns.ravel()
        with np.errstate(invalid="ignore"):
            row = row * kept[0][columns] + kept[1][columns] if kept else row
            bias = bias + row @ matrix[columns]
    derived = [d for d in derived if constants.keys().isdisjoint((d.piece, d.left, d.right))]
    derived = [] if kept else derived
    merged = {each.piece for each in derived if merging.merge(each, matrix)}
    left = [piece for piece in found if piece not in merged and piece not in constants]
    layer = SplitLayer(linear, row_before, join, matrix, bias, kept, grouped(left), tracker, cores)
    layer.choose(len(merged), [each for each in derived if each.op_type == "Mul"])
    checked = [*layer.groups, *(Group(piece.repeats, [piece]) for piece in constants)]
    layer.conditions = equal_rows(source.concat, checked, range(source.rank), tracker)
    layer.saving -= len(layer.conditions) * costs.NODES_A_CONDITION * costs.node(context)
    return layer if layer.is_sound() else None


def _read_layer(node: ir.Node) -> tuple[Linear, ir.Value | None]:
    """A Gemm may add one row that the model works out, as after an earlier split."""
    data, weights, row = (*node.inputs, None)[:3]
    if data is None or row is None or node.attributes or facts.stored_tensor(row) is not None:
        return read_linear(node), None
    matrix = own_weights(weights)
    if facts.shape_of(row) != (1, matrix.shape[-1]):
        raise Decline("the bias differs from row to row")
    return Linear(data, matrix, None, [node]), row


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


def _with_scalings(linear: Linear, join: Join) -> tuple[Array, Array, tuple[Array, ...]]:
    """Give the weights, the bias, and the scale and shift if the weights cannot take them in.

    They stay where they bring unlike columns to one size, which a quantizer then relies on.
    """
    scale, shift = pieces.scale_and_shift(join)
    matrix, dtype = linear.matrix.astype(float), linear.matrix.dtype
    bias = np.zeros(matrix.shape[1]) + (0 if linear.bias is None else linear.bias)
    with np.errstate(all="ignore"):
        scaled, shifted = matrix * scale[:, None], shift @ matrix + bias
        loss = np.abs(scale).max() * ((1 + np.abs(shift)) / np.abs(scale)).max()
    if loss <= scaling.MOST_LOSS and all(scaling.can_store(a, dtype) for a in (scaled, shifted)):
        return scaled, shifted, ()
    if not all(scaling.can_store(each, dtype) for each in (matrix, bias, scale, shift)):
        raise Decline("the layer's weights are not all finite")
    return matrix, bias, (scale.astype(dtype), shift.astype(dtype))


@dataclasses.dataclass
class SplitLayer(Plan):
    linear: Linear
    row_before: ir.Value | None
    join: Join
    matrix: Array
    bias: Array
    kept: tuple[Array, ...]
    """A scale and a shift for each column, if they are not in the weights."""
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
            return own + (adding(group) + len(self.kept) * node if group.repeats else 0)

        products = [] if self.row_before else products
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
        rank, total, conditions = self.join.source.rank, self.row_before, self.conditions
        if total is None or bias.any():
            own = b.constant(bias, "bias")
            total = b.op("Add", total, own) if total else own
        for group in self.groups:
            written = pieces.write_some(
                b,
                self.join,
                set(group.pieces),
                functools.partial(self.cores.operand, b, kept=group.repeats),
            )
            assert written is not None
            rows, conditions = guards.require(b, written[0], conditions, rank + 1), []
            for op_type, neutral, numbers in zip(("Mul", "Add"), (1, 0), self.kept, strict=False):
                if (numbers[written[1]] != neutral).any():
                    rows = b.op(op_type, rows, self.cores.constant(b, numbers[written[1]]))
            weights = b.constant(matrix[written[1]], "weights")
            if rank == 1:
                total = b.op("Gemm", rows, weights, total)
            else:
                total = b.op("Add", b.op("MatMul", rows, weights), total)
            if group.repeats and rank == 1 and group.repeats[0].block:
                total = self.cores.repeat(b, total, group.repeats, (None, len(bias)))
        return total
