"""Keeping older onnxruntimes from fusing a Transpose into a MatMul that may get no rows.

Before 1.32, the fused kernel divides by the first length if that axis moves behind the batch axes,
which ends the process, and cannot broadcast a matrix over an empty batch. A Reshape that changes
nothing keeps the two apart.
"""

import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.editing import Editor
from splitv_onnx.graph.traits import Trait, has_trait
from splitv_onnx.graph.walking import all_nodes, is_op, producer_of, sole_reader

_FARTHEST = 4
"""onnxruntime also moves a Transpose past elementwise nodes."""

Pair = tuple[ir.Node, ir.Node]


def fusing_pairs(model: ir.Model) -> dict[Pair, int]:
    """Give each such Transpose and MatMul, with the MatMul's input between them."""
    return {
        (transpose, node): position
        for node in all_nodes(model)
        for position, value in enumerate(node.inputs if is_op(node, "MatMul") else ())
        if (transpose := _fused_into(node, position, value))
    }


def keep_apart(model: ir.Model, known: dict[Pair, int]) -> None:
    """The known pairs are the source's own, and fail there as they would here."""
    with Editor(model) as editor:
        for (transpose, product), position in fusing_pairs(model).items():
            if (transpose, product) not in known:
                b, inputs = editor.builder(product), list(product.inputs)
                data = inputs[position]
                assert data is not None
                same = b.op("Reshape", data, b.integers([0] * len(_perm(transpose))))
                facts.remember(same, *facts.type_of(data))
                inputs[position] = same
                editor.insert(b, product)
                editor.set_inputs(product, inputs)


def keeps_apart(node: ir.Node) -> bool:
    """Tell whether the node is a Reshape that stands between such a pair, and so must stay."""
    product = sole_reader(node.outputs[0]) if is_op(node, "Reshape") else None
    if product is None or not is_op(product, "MatMul") or node.inputs[0] is None:
        return False
    is_idle = facts.same_shape(node.inputs[0], node.outputs[0])
    position = product.inputs.index(node.outputs[0])
    return is_idle and _fused_into(product, position, node.inputs[0]) is not None


def _perm(transpose: ir.Node) -> list[int]:
    given = transpose.attributes.get("perm")
    return list(given.as_ints()) if given and not given.is_ref() else []


def _fused_into(
    product: ir.Node, position: int, value: ir.Value | None, depth: int = 0
) -> ir.Node | None:
    node = producer_of(value)
    if node is None or value is None or facts.rank_of(value) in (None, 0, 1, 2):
        return None
    if is_op(node, "Transpose"):
        return node if _fails_when_empty(node, product.inputs[1 - position], position) else None
    if depth < _FARTHEST and (
        has_trait(node, Trait.ELEMENTWISE) or is_op(node, "Cast", "Identity")
    ):
        found = (_fused_into(product, position, each, depth + 1) for each in node.inputs)
        return next(filter(None, found), None)
    return None


def _fails_when_empty(transpose: ir.Node, other: ir.Value | None, position: int) -> bool:
    data, perm = transpose.inputs[0], _perm(transpose)
    is_dynamic = [not isinstance(dim, int) for dim in (data and facts.shape_of(data)) or ()]
    if len(perm) < 3 or len(is_dynamic) != len(perm):
        return False
    if perm[:-2] == list(range(1, len(perm) - 1)):
        return is_dynamic[0]
    is_by_matrix = position == 0 and other is not None and facts.rank_of(other) == 2
    return perm[:-2] == list(range(len(perm) - 2)) and is_by_matrix and any(is_dynamic[:-2])
