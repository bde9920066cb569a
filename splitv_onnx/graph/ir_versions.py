"""Keeping a model's IR version true to what it holds."""

import contextlib
from collections.abc import Iterator

import onnx
import onnx_ir as ir

from splitv_onnx.files.lossless import has_training_info, is_held
from splitv_onnx.graph.walking import user_functions

_CONSTANTS_APART = 4


def oldest_for(opset: int) -> int:
    return onnx.helper.find_min_ir_version_for([onnx.helper.make_opsetid("", opset)])


def follow_opset(model: ir.Model, opset: int) -> None:
    """Set the oldest IR version that fits, since toolchains that cap the opset cap that too."""
    is_plain = not (
        user_functions(model)
        or has_training_info(model)
        or model.device_configurations
        or any(map(is_held, model.graph))
    )
    model.ir_version = max(oldest_for(opset), _CONSTANTS_APART if is_plain else model.ir_version)


@contextlib.contextmanager
def constants_apart_from_inputs(model: ir.Model) -> Iterator[None]:
    """Before IR version 4 every initializer is listed as an input, and yet is a constant."""
    version, graph = model.ir_version, model.graph
    if version >= _CONSTANTS_APART:
        yield
        return
    listed = list(graph.inputs)
    given = [value for value in listed if not value.is_initializer()]
    graph.inputs[:] = given
    yield
    if model.ir_version == version and not any(sub.initializers for sub in graph.subgraphs()):
        kept = [value for value in listed if value.is_initializer() or value in given]
        graph.inputs[:] = dict.fromkeys([*kept, *graph.initializers.values()])
    else:
        model.ir_version = max(model.ir_version, _CONSTANTS_APART)
