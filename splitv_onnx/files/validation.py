"""Refusal of graphs that cannot be computed: undefined values, cycles, runaway nesting."""

import graphlib
from collections import ChainMap
from collections.abc import Sequence

import onnx

from splitv_onnx.errors import ModelError
from splitv_onnx.files import protos
from splitv_onnx.limits import MAX_NESTING

_Key = tuple[str, str, str]


def check_and_order(model: onnx.ModelProto) -> None:
    """Check the model's wiring, and put nodes in an order in which they can run."""
    _check_text([entry.domain for entry in model.opset_import])
    for f in model.functions:
        _check_text([f.domain, f.name, f.overload, *f.input, *f.output, *f.attribute])
        _check_text([entry.domain for entry in f.opset_import])
        _check_body(f, ChainMap(), depth=0)
    _check_body(model.graph, ChainMap(), depth=0)
    _check_calls(model)


def _check_text(names: Sequence[object]) -> None:
    """Protobuf hands over bytes where a name is not UTF-8."""
    for name in names:
        if not isinstance(name, str):
            raise ModelError(f"the model is damaged: the name {name!r} is not UTF-8 text")


def _describe(node: onnx.NodeProto) -> str:
    return f"{node.op_type} node '{node.name or next(iter(node.output), '')}'"


def _check_body(body: protos.Body, outer: ChainMap[str, int], depth: int) -> set[str]:
    """Return the names that the body reads from enclosing graphs."""
    if depth > MAX_NESTING:
        raise ModelError(f"subgraphs are nested more than {MAX_NESTING} deep, which is the limit")
    producers = _producers(body)
    visible = outer.new_child(producers)
    captured: set[str] = set()
    needs: dict[int, set[int]] = {}
    for index, node in enumerate(body.node):
        _check_text([node.op_type, node.domain, node.name, node.overload, *node.output])
        for attribute in node.attribute:
            _check_text([attribute.name, attribute.ref_attr_name])
            if not attribute.type:
                raise ModelError(f"attribute '{attribute.name}' of {_describe(node)} has no type")
        reads = set(node.input) - {""}
        for subgraph in protos.subgraphs(node):
            reads |= _check_body(subgraph, visible, depth + 1)
        for name in reads:
            if name not in producers:
                if name not in outer:
                    raise ModelError(f"{_describe(node)} reads '{name}', which nothing produces")
                captured.add(name)
        needs[index] = {producers.get(name, -1) for name in reads} - {-1}
    for output in body.output:
        name = output if isinstance(output, str) else output.name
        if name not in producers:
            raise ModelError(f"no node of graph '{body.name}' produces its output '{name}'")
    if any(need >= index for index, earlier in needs.items() for need in earlier):
        _reorder(body, needs)
    return captured


def _producers(body: protos.Body) -> dict[str, int]:
    """Map each name defined here to its node's index, or to -1 for inputs and initializers."""
    if isinstance(body, onnx.GraphProto):
        given = [value.name for value in body.input]
        given += [tensor.name for tensor in body.initializer]
        given += [sparse.values.name for sparse in body.sparse_initializer]
    else:
        given = list(body.input)
    _check_text(given)
    producers = dict.fromkeys(given, -1)
    for index, node in enumerate(body.node):
        for name in filter(None, node.output):
            if name in producers:
                raise ModelError(f"{_describe(node)} writes '{name}', which already has a source")
            producers[name] = index
    return producers


def _reorder(body: protos.Body, needs: dict[int, set[int]]) -> None:
    try:
        order = list(graphlib.TopologicalSorter(needs).static_order())
    except graphlib.CycleError as error:
        culprit = _describe(body.node[error.args[1][0]])
        raise ModelError(f"the graph has a cycle: {culprit} depends on its own output") from None
    ordered = [body.node[index] for index in order]
    body.ClearField("node")
    body.node.extend(ordered)


def _check_calls(model: onnx.ModelProto) -> None:
    depths: dict[_Key, int] = {}
    for key, callees in _callees_first(model):
        depths[key] = 1 + max((depths[callee] for callee in callees), default=0)
    if max(depths.values(), default=0) > MAX_NESTING:
        raise ModelError(f"functions are nested more than {MAX_NESTING} deep, which is the limit")


def refuse_fan_out(model: onnx.ModelProto, limit: int) -> None:
    """Refuse functions that call each other so often that inlining them would never end."""
    within: dict[_Key, int] = {}
    for key, callees in _callees_first(model):
        within[key] = sum(1 + within[callee] for callee in callees)
    if any(within.values()):
        count = sum(within.get(_called(node), 0) for node in protos.nodes_in(model.graph))
        if count > limit:
            raise ModelError(
                f"the model's functions call each other {count:,} times, and onnxruntime inlines "
                f"every call; the limit is {limit:,}"
            )


def _callees_first(model: onnx.ModelProto) -> list[tuple[_Key, list[_Key]]]:
    """Give each function with its calls, after the functions that it calls."""
    functions = {(f.domain, f.name, f.overload): f for f in model.functions}
    calls = {
        key: [callee for callee in map(_called, protos.nodes_in(function)) if callee in functions]
        for key, function in functions.items()
    }
    try:
        return [(key, calls[key]) for key in graphlib.TopologicalSorter(calls).static_order()]
    except graphlib.CycleError as error:
        name = error.args[1][0][1]
        raise ModelError(f"the functions form a cycle: '{name}' calls itself") from None


def _called(node: onnx.NodeProto) -> _Key:
    return node.domain, node.op_type, node.overload
