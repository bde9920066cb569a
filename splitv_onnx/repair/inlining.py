"""Replacing the calls of a model's own functions with their bodies."""

import functools
from collections.abc import Callable

import onnx_ir as ir
from onnx_ir.passes.common import InlinePass, NameFixPass

from splitv_onnx.errors import ModelError
from splitv_onnx.graph.domains import DOMAIN
from splitv_onnx.graph.imports import drop_imports
from splitv_onnx.graph.walking import user_functions
from splitv_onnx.repair.functions import bind_split_attributes

_MOST_NODES = 1_000_000


def inline_functions(model: ir.Model) -> int:
    """Inline all the functions but ours, and tell how many there were."""
    count = len(user_functions(model))
    if count:
        inline_chosen(model, lambda _: True)
    return count


def inline_chosen(model: ir.Model, is_chosen: Callable[[ir.OperatorIdentifier], bool]) -> None:
    bind_split_attributes(model)  # It also gives them the model's opset where it can.
    _inline(model, is_chosen)


def inline_callers_of_overloads(model: ir.Model) -> int:
    """onnxruntime loses a node's overload when it inlines the function that holds the node."""

    @functools.cache
    def holds_overload(key: ir.OperatorIdentifier) -> bool:
        if key[0] == DOMAIN or key not in model.functions:
            return key[0] == DOMAIN and bool(key[2])
        return any(holds_overload(n.op_identifier()) for n in model.functions[key].all_nodes())

    chosen = {key for f in user_functions(model) if holds_overload(key := f.identifier())}
    if chosen:
        _inline(model, chosen.__contains__)
    return len(chosen)


def _inline(model: ir.Model, is_chosen: Callable[[ir.OperatorIdentifier], bool]) -> None:
    chosen = {key: f for f in user_functions(model) if is_chosen(key := f.identifier())}
    _refuse_explosion(model, chosen)
    _complete_calls(model, chosen)
    try:
        InlinePass(lambda function: function.identifier() in chosen)(model)
    except ValueError as error:
        raise ModelError(f"{error}; use the target standard, which keeps functions") from error
    for key in chosen:  # Those that nothing calls are left.
        model.functions.pop(key, None)
    NameFixPass()(model)
    drop_imports(model, {domain for domain, _, _ in chosen})


def added_nodes(model: ir.Model, chosen: dict[ir.OperatorIdentifier, ir.Function]) -> int:
    @functools.cache
    def size(key: ir.OperatorIdentifier) -> int:
        return sum(size(n.op_identifier()) for n in chosen[key].all_nodes()) if key in chosen else 1

    return sum(size(node.op_identifier()) - 1 for node in model.graph.all_nodes())


def _refuse_explosion(model: ir.Model, chosen: dict[ir.OperatorIdentifier, ir.Function]) -> None:
    if (added := added_nodes(model, chosen)) > _MOST_NODES:
        raise ModelError(
            f"inlining the model's functions would add {added:,} nodes, and the limit is "
            f"{_MOST_NODES:,}; use the target standard, which keeps functions"
        )


def _complete_calls(model: ir.Model, chosen: dict[ir.OperatorIdentifier, ir.Function]) -> None:
    """The inliner renames a body's results after the call's, so each needs a value of its own."""
    for function in chosen.values():
        seen = set(function.inputs)
        for index, value in enumerate(function.outputs):
            if value in seen:
                function.append(copy := ir.node("Identity", [value]))
                function.outputs[index] = copy.outputs[0]
            seen.add(value)
    for graph in (model.graph, *(function.graph for function in user_functions(model))):
        for node in graph.all_nodes():
            if (callee := chosen.get(node.op_identifier())) is not None:
                node.resize_outputs(max(len(callee.outputs), len(node.outputs)))
                for value in node.outputs:
                    value.name = value.name or "unused"
