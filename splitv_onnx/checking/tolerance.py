"""How far a rewritten model's outputs may lie from its source's."""

from collections import Counter

import onnx_ir as ir

from splitv_onnx.domain import table
from splitv_onnx.graph import facts
from splitv_onnx.graph.traits import Trait, has_trait
from splitv_onnx.graph.walking import all_nodes

_REGROUPED = 1e-4


def tolerance_for(is_exact: bool) -> float:
    return 0.0 if is_exact else _REGROUPED


def has_same_arithmetic(before: ir.Model, after: ir.Model) -> bool:
    """Judge exactness from two models alone, where no pass has said."""
    are_kernels_exact = all(map(table.is_exact, table.our_nodes(after)))
    return are_kernels_exact and _arithmetic(before) == _arithmetic(after)


def _arithmetic(model: ir.Model) -> tuple[object, ...]:
    """Sum up what decides a model's rounding."""
    weights = Counter(
        (node.op_type, *(v.name for v in node.inputs if v and facts.stored_tensor(v) is not None))
        for node in all_nodes(model)
        if has_trait(node, Trait.SUMS)
    )
    others = Counter(
        node.op_type for node in all_nodes(model) if has_trait(node, Trait.APPROXIMATE)
    )
    return weights, others
