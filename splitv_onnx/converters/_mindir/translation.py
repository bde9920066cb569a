"""Make the ONNX model of a saved net: its inputs, its outputs and its weights."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence

import onnx
import onnx_ir as ir
from onnx_ir.passes.common import IdentityEliminationPass, RemoveUnusedNodesPass

from splitv_onnx.converters._inputs import Input
from splitv_onnx.converters._mindir import branches, reader, rules
from splitv_onnx.converters._mindir.builder import OPSET, Builder, Tensor
from splitv_onnx.converters._mindir.interpreter import Interpreter
from splitv_onnx.converters._mindir.reader import Saved
from splitv_onnx.converters._mindir.schema import DYNAMIC, Message
from splitv_onnx.errors import ModelError, UsageError
from splitv_onnx.graph.domains import DOMAIN, DOMAIN_VERSION
from splitv_onnx.spec import Shape

_IR_VERSION = 7


def declared_inputs(saved: Saved, shapes: Mapping[str, Shape]) -> list[Input]:
    """Give the file's inputs, with `shapes` filling in what it does not know."""
    values = {
        value.name.partition(":")[2] or value.name: value for value in saved.model.graph.input
    }
    if unknown := sorted(shapes.keys() - values.keys()):
        raise UsageError(f"{unknown[0]!r} is not an input; the inputs are {', '.join(values)}")
    return [_declared(name, value, shapes.get(name)) for name, value in values.items()]


def _declared(name: str, value: Message, given: Shape | None) -> Input:
    if len(value.tensor) != 1:
        raise ModelError(f"input {name!r} is not a tensor: save a net that takes only tensors")
    recorded = reader.recorded_tensor(value.tensor[0])
    if given is None and recorded.dims is None:
        raise UsageError(
            f"the file does not hold the rank of input {name!r}: give its shape, as in "
            f"--shape {name}=batch,10 or shapes={{{name!r}: ('batch', 10)}}"
        )
    dims = recorded.dims if recorded.dims is not None else (DYNAMIC,) * len(given or ())
    shape: Shape = tuple(None if dim == DYNAMIC else dim for dim in dims)
    if given is not None:
        shape = given
        if len(shape) != len(dims) or any(
            dim not in (DYNAMIC, length) for dim, length in zip(dims, shape, strict=True)
        ):
            raise UsageError(
                f"input {name!r} was saved with shape {list(dims)}, which {list(shape)} does not "
                "fit: only an axis saved as -1 can change. Save the net with that axis dynamic"
            )
    return Input(name, recorded.dtype, shape)


def translate(
    saved: Saved, inputs: Sequence[Input], output_names: Sequence[str] | None = None
) -> onnx.ModelProto:
    """Give a model in which each split is a bare SplitV node."""
    builder = Builder()
    arguments = [_argument(builder, declared) for declared in inputs]
    input_infos = [argument.info() for argument in arguments]
    for name in output_names or ():
        builder.new_name(name)
    try:
        result = Interpreter(saved, builder).call(saved.model.graph, *arguments)
    except branches.RaisesError:
        raise ModelError("the net raises an exception on inputs of these shapes") from None
    outputs = _outputs(builder, result, output_names)
    graph = onnx.helper.make_graph(builder.nodes, "net", input_infos, outputs)
    # ONNX's inference alone loses the static lengths after a Reshape to a run-time shape.
    made = (name for node in builder.nodes for name in node.output)
    graph.value_info.extend(builder.value_info[name] for name in made if name in builder.value_info)
    imports = [
        onnx.helper.make_opsetid("", OPSET),
        onnx.helper.make_opsetid(DOMAIN, DOMAIN_VERSION),
    ]
    model = onnx.helper.make_model(
        graph, opset_imports=imports, ir_version=_IR_VERSION, producer_name="splitv-onnx"
    )
    for name, data in builder.constants.items():
        model.graph.initializer.add().CopyFrom(onnx.numpy_helper.from_array(data, name))
    return _tidy(model)


def _argument(builder: Builder, declared: Input) -> Tensor:
    shape = tuple(
        f"{declared.name}_{axis}" if dim is None else dim for axis, dim in enumerate(declared.shape)
    )
    return Tensor(builder.new_name(declared.name), declared.dtype, shape)


def _outputs(
    builder: Builder, result: object, names: Sequence[str] | None
) -> list[onnx.ValueInfoProto]:
    values = list(branches.flatten(result))
    if not values or not all(isinstance(x, Tensor | float | int | rules.Absent) for x in values):
        raise ModelError("the net must return tensors or numbers, alone or in tuples and lists")
    rules.check_present(values)
    if names is None:
        names = [builder.new_name(f"output_{index}") for index in range(len(values))]
    if len(names) != len(values):
        raise UsageError(f"output_names has {len(names)} names, but the net returns {len(values)}")
    tensors = [x if isinstance(x, Tensor) else builder.constant(x) for x in values]
    for tensor, name in zip(tensors, names, strict=True):
        builder.add_node("Identity", [tensor], 0).output.append(name)
    return [dataclasses.replace(x, name=n).info() for x, n in zip(tensors, names, strict=True)]


def _tidy(proto: onnx.ModelProto) -> onnx.ModelProto:
    """Drop what nothing reads, such as lengths that were asked for only to be checked."""
    model = ir.from_proto(proto)
    ir.passes.Sequential(RemoveUnusedNodesPass(), IdentityEliminationPass())(model)
    return ir.to_proto(model)
