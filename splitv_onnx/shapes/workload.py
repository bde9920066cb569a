"""The sizes that a model will typically run at. They guide choices, and never correctness."""

import math

import onnx_ir as ir

from splitv_onnx import spec
from splitv_onnx.graph import facts
from splitv_onnx.graph.symbols import INVENTED
from splitv_onnx.graph.traits import Trait, has_trait
from splitv_onnx.graph.walking import all_nodes, subgraphs, user_functions
from splitv_onnx.shapes.inference import infer
from splitv_onnx.splits.reading import is_split

_TYPICAL = "splitv.typical"


def infer_with_hints(model: ir.Model, shapes: dict[str, tuple[int, ...]]) -> None:
    """Infer as usual, and also note each value's shape at these input shapes."""
    if shapes:
        declared = {value: value.shape for value in model.graph.inputs if value.name in shapes}
        try:
            for value in declared:
                value.shape = ir.Shape(shapes[str(value.name)])
            infer(model)
        finally:
            for value, shape in declared.items():
                value.shape = shape
        for value in (*model.graph.inputs, *(v for n in all_nodes(model) for v in n.outputs)):
            value.meta[_TYPICAL] = facts.shape_of(value)
    infer(model)


def typical_shape(value: ir.Value) -> spec.Shape | None:
    """Give the likely shape: what follows from the inputs', and else what the model declares."""
    shape: spec.Shape | None = value.meta.get(_TYPICAL)
    if shape is None:
        shape = facts.shape_of(value)
    declared = facts.declared_shape(value)
    if shape is None or declared is None or len(shape) != len(declared):
        return declared if shape is None else shape
    # Where an input's name has come through, the declared number is from before it was dynamic.
    return tuple(
        guess if isinstance(guess, int) and (dim is None or str(dim).startswith(INVENTED)) else dim
        for dim, guess in zip(shape, declared, strict=True)
    )


def typical_rows(value: ir.Value, axis: int) -> int | None:
    """Count the positions along all the other axes."""
    shape = typical_shape(value)
    if not shape:
        return None
    others = [dim for index, dim in enumerate(shape) if index != axis % len(shape)]
    numbers = [dim for dim in others if isinstance(dim, int)]
    return math.prod(numbers) if numbers == others else None


def item_bytes(value: ir.Value) -> float:
    dtype = facts.dtype_of(value)
    return 4 if not dtype or dtype.is_string() else dtype.itemsize


def bytes_copied(model: ir.Model) -> int:
    """Sum what the nodes that only move data write in one run. An unknown dimension counts as 1."""
    graphs = [model.graph, *(function.graph for function in user_functions(model))]
    return sum(_copied_in(graph, model) for graph in graphs)


def _copied_in(graph: ir.Graph, model: ir.Model) -> int:
    total = 0
    for node in graph:
        # Of an If, only one branch runs.
        total += max((_copied_in(body, model) for _, body in subgraphs(node)), default=0)
        if has_trait(node, Trait.COPIES):
            if all(value is None or facts.stored_tensor(value) for value in node.inputs):
                continue  # Runtimes do this once, at load.
            moved = node.outputs[0]
        elif is_split(node, model):
            moved = node.inputs[0] or node.outputs[0]
        else:
            continue
        elements = math.prod(dim for dim in typical_shape(moved) or () if isinstance(dim, int))
        total += math.ceil(elements * item_bytes(moved))
    return total
