"""Reading dot products along one axis, from a Mul and a ReduceSum or from an Einsum."""

from typing import NamedTuple

import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.walking import is_op, producer_of, sole_reader
from splitv_onnx.passes.rules.ranking.repeats.axes import listed
from splitv_onnx.shapes.einsum import read_equation


class Dots(NamedTuple):
    total: ir.Node
    operands: tuple[ir.Value, ir.Value]
    """Of one rank."""
    axis: int


def read_dots(total: ir.Node | None) -> Dots | None:
    if total is None or not is_op(total, "Einsum", "ReduceSum"):
        return None
    product = total if is_op(total, "Einsum") else producer_of(total.inputs[0])
    operands = list(filter(None, product.inputs)) if product else []
    ranks = set(map(facts.rank_of, operands))
    if product is None or len(operands) != 2 or len(ranks) != 1 or not (rank := ranks.pop()):
        return None
    if facts.dtype_of(operands[0]) != ir.DataType.FLOAT:
        return None
    if any(attribute.is_ref() for attribute in total.attributes.values()):
        return None
    if product is total:
        axes = _summed_by(total, rank)
    else:
        is_own = is_op(product, "Mul") and sole_reader(product.outputs[0]) is total
        axes = listed(total, "axes", 1) or [] if is_own else []
    return Dots(total, (operands[0], operands[1]), axes[0] % rank) if len(axes) == 1 else None


def _summed_by(einsum: ir.Node, rank: int) -> list[int]:
    try:
        (left, right), result = read_equation(
            einsum.attributes.get_string("equation", ""), [rank] * 2
        )
    except ValueError:
        return []
    is_plain = (
        left == right and len(set(left)) == rank and result == [x for x in left if x in result]
    )
    return [axis for axis, label in enumerate(left) if label not in result] if is_plain else []
