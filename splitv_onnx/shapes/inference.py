"""Type and shape inference that sees through every spelling of a split."""

import contextlib

import onnx
import onnx_ir as ir

from splitv_onnx import spec
from splitv_onnx.files.lossless import damage_refused
from splitv_onnx.graph import facts
from splitv_onnx.graph.walking import Scope, is_op, scopes
from splitv_onnx.shapes.refinement import refine
from splitv_onnx.shapes.skeleton import OWN_NAME, Skeleton, believed_shape, dims_of


def infer(model: ir.Model) -> None:
    """Work out every value's type and shape, for `facts` to answer from.

    Declared shapes only fill what inference leaves open, and their numbers count only where no
    shape can vary: they go stale when someone makes a model's inputs dynamic.
    """
    by_graph = {scope.graph: scope for scope in scopes(model)}
    computed = {g: [*g.inputs, *(v for node in g for v in node.outputs)] for g in by_graph}
    for values in computed.values():
        for value in values:
            facts.remember(value, None, None)  # Nothing may lean on facts from before a rewrite.
    is_static = all(_is_fixed(facts.declared_dims(value)) for value in model.graph.inputs)
    skeleton = Skeleton(model, by_graph, is_static)
    with damage_refused():
        found = _run_inference(skeleton.of_model())
    # A function's shapes differ from call to call.
    settled = [scope for scope in by_graph.values() if not scope.in_function]
    for scope in settled:
        is_believed = is_static and not _is_in_loop(scope, by_graph)
        for value in computed[scope.graph]:
            _settle(value, found.get(skeleton.name(value)), believed_shape(value, is_believed))
    refine(model, settled)


def _is_fixed(shape: spec.Shape | None) -> bool:
    return shape is not None and all(isinstance(dim, int) for dim in shape)


def _is_in_loop(scope: Scope, by_graph: dict[ir.Graph, Scope]) -> bool:
    if scope.owner is None or scope.owner.graph is None:
        return False
    return not is_op(scope.owner, "If") or _is_in_loop(by_graph[scope.owner.graph], by_graph)


def _run_inference(proto: onnx.ModelProto) -> dict[str, onnx.TypeProto]:
    with contextlib.suppress(onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
        proto = onnx.shape_inference.infer_shapes(proto, data_prop=True)
    found: dict[str, onnx.TypeProto] = {}
    _collect(proto.graph, found)
    return found


def _collect(graph: onnx.GraphProto, found: dict[str, onnx.TypeProto]) -> None:
    for info in (*graph.input, *graph.value_info, *graph.output):
        if info.type.HasField("tensor_type"):
            found[info.name] = info.type
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _collect(attribute.g, found)


def _settle(value: ir.Value, type_: onnx.TypeProto | None, declared: spec.Shape | None) -> None:
    stored = facts.stored_tensor(value)
    if stored is not None:
        facts.remember(value, stored.dtype, tuple(stored.shape.numpy()))
        return
    inferred = None if type_ is None else dims_of(type_)
    if inferred is None:
        shape = declared
    elif declared is None or len(declared) != len(inferred):
        shape = tuple(_merge(dim, None) for dim in inferred)
    else:
        shape = tuple(map(_merge, inferred, declared))
    element = type_.tensor_type.elem_type if type_ is not None else 0
    facts.remember(value, ir.DataType(element) if element else None, shape)


def _merge(inferred: spec.Dim, declared: spec.Dim) -> spec.Dim:
    if isinstance(inferred, int):
        return inferred
    if inferred is not None and inferred.startswith(OWN_NAME):
        return inferred.removeprefix(OWN_NAME)
    return declared if declared is not None or inferred is None else facts.INVENTED + inferred
