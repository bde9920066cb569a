"""Make the model's outputs of what the net returns."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import onnx

from splitv_onnx.converters._mindir.builder import Builder
from splitv_onnx.converters._mindir.dims import Dim
from splitv_onnx.converters._mindir.rules import Absent
from splitv_onnx.converters._mindir.tensors import LOST, Tensor
from splitv_onnx.errors import ModelError, UsageError

# Stands before each key and value of a dict that a live net returns. MindIR has no dicts.
KEYED = "splitv_onnx:key"


class Result(NamedTuple):
    """`path` holds the keys and positions that lead to the tensor, from the first key on."""

    path: tuple[str, ...]
    tensor: Tensor


def _leaves(value: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    if isinstance(value, tuple):
        for index, item in enumerate(value):
            if isinstance(item, tuple) and item[:1] == (KEYED,):
                yield from _leaves(item[2], (*path, str(item[1])))
            else:
                yield from _leaves(item, path and (*path, str(index)))
    elif value is not None:
        yield path, value


def results(builder: Builder, returned: object) -> list[Result]:
    leaves = list(_leaves(returned, ()))
    for _, x in leaves:
        if isinstance(x, Absent):
            raise ModelError(f"the net returns {x}, which cannot be exported")
        if isinstance(x, Tensor) and x.name == LOST:
            raise ModelError("the net returns what a loop overwrote: write `x = x + y` there")
    if not leaves or not all(isinstance(x, Tensor | float | int) for _, x in leaves):
        raise ModelError("the net must return tensors or numbers, alone or in tuples and lists")
    return [Result(path, x if isinstance(x, Tensor) else builder.constant(x)) for path, x in leaves]


def squeezed_like(result: Result, at_one: Result, axis: Dim) -> Result:
    """Have an output lose a dynamic axis at length 1, if it does in a net that squeezed it."""
    x = result.tensor
    places = [k for k, dim in enumerate(x.shape) if dim == axis]
    if x.rank - len(places) != at_one.tensor.rank:
        return result
    return Result(result.path, dataclasses.replace(x, unsqueezed=(*x.unsqueezed, *places)))


def write(
    builder: Builder, found: Sequence[Result], names: Sequence[str] | None
) -> list[onnx.ValueInfoProto]:
    if names is None:
        names = [builder.new_name("_".join(x.path) or f"output_{k}") for k, x in enumerate(found)]
    if len(names) != len(found):
        raise UsageError(f"output_names has {len(names)} names, but the net returns {len(found)}")
    builder.scope = ""
    infos = []
    for (_, x), name in zip(found, names, strict=True):
        builder.add_node("Identity", [_squeezed(builder, x)], 0).output.append(name)
        infos.append(dataclasses.replace(x, name=name).info())
    return infos


def _squeezed(builder: Builder, x: Tensor) -> Tensor:
    """Drop at run time the axes that a squeeze had to keep. Only an output can vary in rank."""
    if not x.unsqueezed:
        return x
    lengths = builder.op("Shape", x)
    marks = builder.vector([1 if axis in x.unsqueezed else -1 for axis in range(x.rank)])
    stays = builder.op("Not", builder.op("Equal", lengths, marks))
    return builder.op("Reshape", x, builder.op("Compress", lengths, stays, axis=0), shape=x.shape)
