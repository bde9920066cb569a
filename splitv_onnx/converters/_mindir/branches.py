"""Turn MindSpore's `Switch` between two functions into the one that is taken, or an ONNX `If`."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

import onnx

from splitv_onnx.converters._mindir.builder import BOOL, Builder, Tensor, UnsupportedError


class RaisesError(Exception):
    """The code being followed ends in a `raise` statement."""


@dataclasses.dataclass
class _Branch:
    nodes: list[onnx.NodeProto]
    result: Any
    outputs: list[Tensor] = dataclasses.field(default_factory=list)

    def graph(self, name: str) -> onnx.GraphProto:
        return onnx.helper.make_graph(self.nodes, name, [], [x.info() for x in self.outputs])


def flatten(value: Any) -> Iterator[Any]:
    """Give the leaves of nested tuples, except None."""
    if isinstance(value, tuple | list):
        for item in value:
            yield from flatten(item)
    elif value is not None:
        yield value


def check_writable(builder: Builder, target: Tensor) -> None:
    if builder.in_branch and not any(target.name in node.output for node in builder.nodes):
        raise UnsupportedError("an in-place write inside an `if` to a tensor from outside it")


def switch(builder: Builder, condition: Any, then: Any, otherwise: Any) -> Any:
    if isinstance(condition, Tensor) and condition.data is not None:
        condition = condition.data.item()
    if isinstance(condition, Tensor):
        return functools.partial(_call_either, builder, condition, then, otherwise)
    return then if condition else otherwise


def _call_either(
    builder: Builder,
    condition: Tensor,
    then: Callable[..., Any],
    otherwise: Callable[..., Any],
    *arguments: Any,
) -> Any:
    """A branch that raises is a check of the arguments. ONNX cannot raise, so it is dropped."""
    first = _follow(builder, then, arguments)
    if first is None:
        return otherwise(*arguments)
    second = _follow(builder, otherwise, arguments)
    if second is None:
        builder.nodes.extend(first.nodes)
        return first.result
    return _write_if(builder, condition, first, second)


def _follow(builder: Builder, function: Callable[..., Any], arguments: Any) -> _Branch | None:
    with builder.branch([]) as nodes:
        try:
            return _Branch(nodes, function(*arguments))
        except RaisesError:
            return None


def _write_if(builder: Builder, condition: Tensor, then: _Branch, otherwise: _Branch) -> Any:
    outputs: list[Tensor] = []

    def join(first: Any, second: Any) -> Any:
        if isinstance(first, tuple):
            return tuple(join(*pair) for pair in zip(first, second, strict=True))
        if first is second or first == second:
            return first
        for branch, value in ((then, first), (otherwise, second)):
            with builder.branch(branch.nodes):
                tensor = value if isinstance(value, Tensor) else builder.constant(value)
                branch.outputs.append(builder.op("Identity", tensor))
        left, right = then.outputs[-1], otherwise.outputs[-1]
        if (left.dtype, left.rank) != (right.dtype, right.rank):
            raise UnsupportedError("an `if` whose branches differ in type or rank")
        pairs = zip(left.shape, right.shape, strict=True)
        shape = tuple(a if a == b else builder.new_dim() for a, b in pairs)
        outputs.append(Tensor(builder.new_name("If"), left.dtype, shape))
        return outputs[-1]

    result = join(then.result, otherwise.result)
    if outputs:
        graphs = {"then_branch": then.graph("then"), "else_branch": otherwise.graph("else")}
        node = builder.add_node("If", [builder.cast(condition, BOOL)], 0, **graphs)
        node.output.extend(tensor.name for tensor in outputs)
    return result
