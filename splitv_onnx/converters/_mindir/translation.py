"""Make the ONNX model of a saved net: its inputs, its outputs and its weights."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import onnx
import onnx_ir as ir
from onnx_ir.passes.common import (
    CommonSubexpressionEliminationPass,
    IdentityEliminationPass,
    RemoveUnusedNodesPass,
)

from splitv_onnx.converters._inputs import Input
from splitv_onnx.converters._mindir import branches, outputs, reader
from splitv_onnx.converters._mindir.builder import Builder
from splitv_onnx.converters._mindir.interpreter import Interpreter
from splitv_onnx.converters._mindir.reader import Saved
from splitv_onnx.converters._mindir.schema import DYNAMIC, Message
from splitv_onnx.converters._mindir.tensors import Tensor
from splitv_onnx.errors import ModelError, UsageError
from splitv_onnx.graph.domains import DOMAIN, DOMAIN_VERSION
from splitv_onnx.spec import Shape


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


@dataclasses.dataclass(frozen=True)
class Translated:
    """A model in which each split is a bare SplitV node, and what its user must be warned of."""

    model: onnx.ModelProto
    cautions: list[str]
    final_opset: int | None


def translate(
    saved: Saved,
    inputs: Sequence[Input],
    output_names: Sequence[str] | None = None,
    example_lengths: Mapping[str, int] | None = None,
) -> Translated:
    """An axis that the net works with at one length only is fixed, at the example's if given."""
    inputs = [_named(declared) for declared in inputs]
    builder, results = _follow(saved, inputs, output_names or ())
    if not (pins := builder.block.pins):
        for axis in builder.squeezed_axes:
            with contextlib.suppress(ModelError):  # Then the net does not run at length 1.
                _, at_one = _follow(saved, _fixed(inputs, {axis: 1}), ())
                results = [
                    outputs.squeezed_like(*pair, axis) for pair in zip(results, at_one, strict=True)
                ]
        infos = [onnx.helper.make_tensor_value_info(x.name, x.dtype, x.shape) for x in inputs]
        model = _model(builder, infos, outputs.write(builder, results, output_names))
        return Translated(model, list(builder.cautions.values()), builder.final_opset)
    lengths = {
        name: (example_lengths or {}).get(name, length) for name, (length, _) in pins.items()
    }
    again = translate(saved, _fixed(inputs, lengths), output_names, example_lengths)
    cautions = [
        f"the axis {name!r} is not dynamic, but fixed at {lengths[name]}, since {place} has a "
        "length baked in. To free it, take that length from `x.shape` in the net"
        for name, (_, place) in pins.items()
    ]
    return dataclasses.replace(again, cautions=cautions + again.cautions)


def _named(declared: Input) -> Input:
    shape = [f"{declared.name}_{k}" if dim is None else dim for k, dim in enumerate(declared.shape)]
    return dataclasses.replace(declared, shape=tuple(shape))


def _fixed(inputs: Sequence[Input], lengths: Mapping[Any, int]) -> list[Input]:
    return [
        dataclasses.replace(x, shape=tuple(lengths.get(dim, dim) for dim in x.shape))
        for x in inputs
    ]


def _follow(
    saved: Saved, inputs: Sequence[Input], taken: Sequence[str]
) -> tuple[Builder, list[outputs.Result]]:
    builder = Builder(saved.model.version)
    arguments = [
        Tensor(builder.new_name(x.name), x.dtype, tuple(dim or 0 for dim in x.shape))
        for x in inputs
    ]
    for name in taken:
        builder.new_name(name)
    try:
        return builder, outputs.results(builder, Interpreter(saved, builder).run(arguments))
    except branches.DeadEndError:
        raise ModelError("the net raises an exception on inputs of these shapes") from None


def _model(
    builder: Builder, inputs: Sequence[onnx.ValueInfoProto], results: Sequence[onnx.ValueInfoProto]
) -> onnx.ModelProto:
    graph = onnx.helper.make_graph(builder.block.nodes, "net", inputs, results)
    # ONNX's inference alone loses the static lengths after a Reshape to a run-time shape.
    made = (name for node in builder.block.nodes for name in node.output)
    graph.value_info.extend(builder.value_info[name] for name in made if name in builder.value_info)
    # Folding leaves many steps of each weight behind, so only the survivors get their data.
    for name, data in builder.constants.items():
        dtype = onnx.helper.np_dtype_to_tensor_dtype(data.dtype)
        graph.initializer.add(name=name, data_type=dtype, dims=data.shape, doc_string=name)
    imports = [
        onnx.helper.make_opsetid("", builder.opset),
        onnx.helper.make_opsetid(DOMAIN, DOMAIN_VERSION),
    ]
    version = onnx.helper.find_min_ir_version_for(imports[:1])
    model = _tidy(
        onnx.helper.make_model(
            graph, opset_imports=imports, ir_version=version, producer_name="splitv-onnx"
        )
    )
    for weight in model.graph.initializer:  # It may have an output's name by now.
        data = builder.constants[weight.doc_string]
        weight.CopyFrom(onnx.numpy_helper.from_array(data, weight.name))
    return model


def _tidy(proto: onnx.ModelProto) -> onnx.ModelProto:
    """Drop what nothing reads, such as lengths that were asked for only to be checked."""
    model = ir.from_proto(proto)
    steps = RemoveUnusedNodesPass(), CommonSubexpressionEliminationPass(), IdentityEliminationPass()
    ir.passes.Sequential(*steps)(model)
    return ir.to_proto(model)
