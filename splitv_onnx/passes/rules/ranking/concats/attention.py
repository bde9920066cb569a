"""The first layer of DIN's attention, on each pair of a candidate `q` and a past item `k`.

q @ Wq + k @ Wk + (q * k) @ Wp  =>  q @ (Wq + k * Wp) + k @ Wk

The bracket is made once a request, for all `k` side by side. What is left is one Gemm.
"""

import dataclasses
from collections.abc import Sequence

import onnx_ir as ir

from splitv_onnx.graph import facts, guards
from splitv_onnx.graph.builder import Builder
from splitv_onnx.graph.elements import Length
from splitv_onnx.passes.patterns.weights import Array
from splitv_onnx.passes.rewrite.context import Context
from splitv_onnx.passes.rules.ranking import costs
from splitv_onnx.passes.rules.ranking.concats.groups import Group
from splitv_onnx.passes.rules.ranking.concats.merging import Derived
from splitv_onnx.passes.rules.ranking.concats.pieces import Piece
from splitv_onnx.passes.rules.ranking.repeats.cores import Cores

_NODES = 9
_MOST_UNASKED = 2**14
"""Elements of the bracket, where nobody has said that there are many candidates to pay for it."""


@dataclasses.dataclass(frozen=True)
class Pairing:
    query: Piece
    key: Piece
    product: Piece
    cost: float

    def write(
        self,
        b: Builder,
        matrix: Array,
        bias: Array,
        cores: Cores,
        conditions: Sequence[guards.Condition],
    ) -> ir.Value:
        """Give one row for each candidate, with the results for all keys side by side."""
        query, key = (cores.operand(b, p.value, p.repeats) for p in (self.query, self.key))
        key = guards.require(b, key, conditions, rank=3)
        scaled, plain = (
            b.constant(matrix[piece.columns][:, None], "weights")
            for piece in (self.product, self.query)
        )
        weights = b.op("Add", b.op("Mul", b.op("Transpose", key, perm=[2, 1, 0]), scaled), plain)
        own = b.op("MatMul", key, b.constant(matrix[self.key.columns], "weights"))
        own = b.op("Add", own, b.constant(bias, "bias"))
        return b.op("Gemm", *(b.op("Flatten", value) for value in (query, weights, own)))

    def unflatten(self, b: Builder, rows: ir.Value, width: int, cores: Cores) -> ir.Value:
        keys = cores.length(self.query.repeats[1].times)
        if isinstance(keys, int):
            return b.op("Reshape", rows, b.integers([0, keys, width]))
        # Beside a 0, onnxruntime would put a -1 for the keys, and then fail on no candidates.
        parts = [guards.measured(b, length) for length in (Length(rows, 0), keys, width)]
        return b.op("Reshape", rows, b.op("Concat", *parts, axis=0))


def pairing_of(
    groups: Sequence[Group],
    products: Sequence[Derived],
    lengths: Sequence[int],
    width: int,
    context: Context,
) -> Pairing | None:
    by_axes = {tuple(g.repeats): g.pieces[0] for g in groups if not g.pieces[1:]}
    if len(lengths) != 2 or len(groups) != 3 or by_axes.keys() != {(), (0,), (1,)}:
        return None
    product, key, query = by_axes[()], by_axes[0,], by_axes[1,]
    is_product = any(d.piece is product and {d.left, d.right} == {query, key} for d in products)
    if not is_product or key.repeats[0].block or query.repeats[1].block or key.columns.ndim > 1:
        return None
    (candidates, keys), depth = lengths, key.columns.size
    is_told = isinstance((context.typical_shape(key.value) or [None])[0], int)
    if facts.dtype_of(key.value) != ir.DataType.FLOAT:
        return None
    if not is_told and depth * keys * width > _MOST_UNASKED:
        return None
    making = depth * keys * (2 * costs.SPAN + 3 * width * costs.ELEMENT)
    using = candidates * keys * depth * width * costs.PRODUCT
    spared = candidates * keys * (costs.SPAN + depth * costs.ELEMENT)  # The Mul.
    return Pairing(query, key, product, _NODES * costs.node(context) + making + using - spared)
