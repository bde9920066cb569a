"""Which of a model's own functions hide branches. Within one, no length is known."""

import functools
from collections import Counter
from collections.abc import Callable

import onnx_ir as ir

from splitv_onnx.errors import ModelError
from splitv_onnx.graph.walking import all_nodes, is_op, user_functions
from splitv_onnx.repair import inlining

_MOST_NODES = 50_000
"""Functions that call each other many times are what keeps a model small."""
_OWNER = "splitv.function"


def hiding_lanes(
    model: ir.Model, has_lanes: Callable[[ir.Model], bool]
) -> set[ir.OperatorIdentifier]:
    """Try a copy with none of them, and give those that lose nodes there, with their callers."""
    bodies = {function.identifier(): function for function in user_functions(model)}
    if not bodies or inlining.added_nodes(model, bodies) > _MOST_NODES:
        return set()
    copy = model.clone()
    for function in user_functions(copy):
        for node in function.all_nodes():
            node.metadata_props[_OWNER] = str(function.identifier())
    try:
        inlining.inline_functions(copy)
    except ModelError:
        return set()
    before = _owners(copy)
    lost = before - _owners(copy) if has_lanes(copy) else Counter()

    @functools.cache
    def is_chosen(key: ir.OperatorIdentifier) -> bool:
        calls = (node.op_identifier() for node in bodies[key].all_nodes())
        return str(key) in lost or any(is_chosen(call) for call in calls if call in bodies)

    return set(filter(is_chosen, bodies))


def _owners(model: ir.Model) -> Counter[str | None]:
    nodes = (node for node in all_nodes(model) if not is_op(node, "Constant", "Identity"))
    return Counter(node.metadata_props.get(_OWNER) for node in nodes)
