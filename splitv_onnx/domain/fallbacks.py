"""Our ops' functions: giving them to a model, and inlining them to take the ops out."""

from collections import defaultdict
from collections.abc import Callable

import onnx_ir as ir
from onnx_ir.passes.common import InlinePass

from splitv_onnx.domain import bodies
from splitv_onnx.domain.table import OPS, op_of, our_nodes
from splitv_onnx.errors import ModelError
from splitv_onnx.graph import facts
from splitv_onnx.graph.domains import DOMAIN, DOMAIN_VERSION, OP_TYPE
from splitv_onnx.graph.editing import Editor
from splitv_onnx.graph.walking import node_label, scopes, standard_opset

_FUNCTIONS_IR_VERSION = 8
_OVERLOADS_IR_VERSION = 10


def attach(model: ir.Model) -> None:
    """Give the model the functions and imports that its nodes of ours need, and no others.

    An op that the table lacks keeps the function that it came with.
    """
    nodes: defaultdict[str, list[ir.Node]] = defaultdict(list)
    for scope in scopes(model):
        if scope.owner is None:
            scope.root.opset_imports.pop(DOMAIN, None)
        for node in scope.graph:
            if node.domain == DOMAIN:
                scope.root.opset_imports[DOMAIN] = model.opset_imports[DOMAIN] = DOMAIN_VERSION
                nodes[node.op_type].append(node)
    for key in [key for key in model.functions if key[0] == DOMAIN]:
        if key[1] in OPS or key[1] not in nodes:
            del model.functions[key]
    for op in (op for op in OPS.values() if op.name in nodes):
        opset = standard_opset(model.opset_imports)
        assert opset is not None
        for function in op.fallback(nodes[op.name], opset):
            model.functions[function.identifier()] = function
    if nodes:
        is_overloaded = any(key[0] == DOMAIN and key[2] for key in model.functions)
        needed = _OVERLOADS_IR_VERSION if is_overloaded else _FUNCTIONS_IR_VERSION
        model.ir_version = max(model.ir_version, needed)


def fused_nodes(model: ir.Model) -> list[ir.Node]:
    """List our nodes other than splits, which have a record and spellings of their own."""
    return [node for node in our_nodes(model) if node.op_type != OP_TYPE]


def declare_results(model: ir.Model) -> None:
    """Write down what the fused nodes give, which other tools cannot work out for themselves."""
    for scope in (scope for scope in scopes(model) if not scope.in_function):
        for node in scope.graph:
            if node.op_type != OP_TYPE and (op := op_of(node)) and not op.problem(node):
                types = op.infer(node, [facts.type_of(v) for v in filter(None, node.inputs)])
                for value, (dtype, shape) in zip(node.outputs, types, strict=False):
                    if facts.shape_of(value) is None:
                        facts.remember(value, dtype, shape)
                    facts.declare(value)


def check_fused(model: ir.Model) -> None:
    """Refuse a fused node that neither a kernel nor a function could run."""
    opset = standard_opset(model.opset_imports) or 0
    for node in fused_nodes(model):
        op, cure = op_of(node), "optimize the original model again"
        if model.opset_imports.get(DOMAIN, DOMAIN_VERSION) != DOMAIN_VERSION or (
            op is None and node.op_identifier() not in model.functions
        ):
            problem, cure = "this release does not know that op", "upgrade splitv-onnx"
        elif op and opset < op.oldest_opset:
            problem = f"it needs opset {op.oldest_opset} or later"
        elif not (problem := (op and op.problem(node)) or ""):
            continue
        raise ModelError(f"{DOMAIN}::{node.op_type} '{node_label(node)}': {problem}; {cure}")


def inline(model: ir.Model, is_wanted: Callable[[ir.Node], bool] = lambda _: True) -> list[ir.Node]:
    """Replace fused nodes with their functions' standard ops, and give the nodes that went."""
    gone = [node for node in fused_nodes(model) if is_wanted(node)]
    if calls := _inline_folded(model, gone):
        opset = standard_opset(model.opset_imports)
        assert opset is not None
        for op in (op for op in OPS.values() if any(op_of(node) is op for node in calls)):
            for function in op.fallback([node for node in calls if op_of(node) is op], opset):
                model.functions[function.identifier()] = function
        chosen = {node.op_identifier() for node in calls}
        try:
            InlinePass(lambda function: function.identifier() in chosen)(model)
        except ValueError as error:
            raise ModelError(f"a function of {DOMAIN} cannot be inlined: {error}") from error
    return gone


def _inline_folded(model: ir.Model, nodes: list[ir.Node]) -> list[ir.Node]:
    """Inline the nodes whose attributes can be folded into their functions, and give the others."""
    meanings = {node: op.meaning for node in nodes if (op := op_of(node)) and op.meaning}
    if meanings:
        with Editor(model) as editor:
            for node, meaning in meanings.items():
                if editor.is_live(node):
                    b = editor.builder(node)
                    bodies.expand(meaning, b, node)
                    editor.replace([node], b)
    return [node for node in nodes if node not in meanings]
