"""Write a choice between two functions as an ONNX `If`."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable, Iterator
from typing import Any

import onnx

from splitv_onnx.converters._mindir.blocks import Block
from splitv_onnx.converters._mindir.builder import Builder
from splitv_onnx.converters._mindir.functions import Choice, Closure, Function
from splitv_onnx.converters._mindir.tensors import BOOL, FLOAT, Tensor, UnsupportedError

# These helpers of MindSpore's have a branch for an empty tensor that the model does without. Those
# for subscripts give what the other branch gives. `var` gives one NaN, whatever the axes.
_HELPERS = re.compile(
    r"(_tensor_index_transfer|tensor_(index|setitem)_by_tuple\w*|_tensor_var)_\d+$"
)


class DeadEndError(Exception):
    """The code being followed gives no result: it raises, or cannot be reached."""


class Iteration(tuple[Any, ...]):
    """What one pass through a loop gives: whether to go round again, then the variables."""


@dataclasses.dataclass
class _Branch:
    block: Block
    result: Any
    outputs: list[Tensor] = dataclasses.field(default_factory=list)

    def final(self, value: Any) -> Any:
        """Give a value as it is at the end of this branch."""
        return self.block.writes.get(value, value) if isinstance(value, Tensor) else value

    def graph(self, name: str) -> onnx.GraphProto:
        return onnx.helper.make_graph(self.block.nodes, name, [], [x.info() for x in self.outputs])


def flatten(value: Any) -> Iterator[Any]:
    """Give the leaves of nested tuples, except None."""
    if isinstance(value, tuple | list):
        for item in value:
            yield from flatten(item)
    elif value is not None:
        yield value


def is_same(first: Any, second: Any) -> bool:
    if isinstance(first, Tensor) and isinstance(second, Tensor):
        return first.name == second.name
    return type(first) is type(second) and first == second


def as_tensor(builder: Builder, value: Any, like: Any = None) -> Tensor:
    """Give a number that differs between two paths as a tensor. `like` is the other path's."""
    if isinstance(value, Tensor):
        return value
    if not isinstance(value, int | float):
        raise UnsupportedError("an `if` or a loop that changes a value other than a number")
    if isinstance(value, float) or isinstance(like, float):
        return builder.constant(value, FLOAT)
    return builder.constant(value, like.dtype if isinstance(like, Tensor) else None)


def call_either(builder: Builder, choice: Choice, call: Callable[[Function], Any]) -> Any:
    """A branch that raises is a check of the arguments. ONNX cannot raise, so it is dropped."""
    is_for_empty = choice.condition.tests_emptiness
    if is_for_empty and isinstance(choice.then, Closure) and _HELPERS.search(choice.then.graph):
        return call(choice.otherwise)
    then = _follow(builder, choice.then, call)
    if then is None:
        return call(choice.otherwise)
    otherwise = _follow(builder, choice.otherwise, call)
    if otherwise is None:
        builder.adopt(then.block)
        return then.result
    return _write_if(builder, choice.condition, then, otherwise)


def _follow(
    builder: Builder, function: Function, call: Callable[[Function], Any]
) -> _Branch | None:
    with builder.apart() as block:
        try:
            return _Branch(block, call(function))
        except DeadEndError:
            return None


def _write_if(builder: Builder, condition: Tensor, then: _Branch, otherwise: _Branch) -> Any:
    outputs: list[Tensor] = []
    is_step = isinstance(then.result, Iteration)  # Then nothing reads on but through the result.

    def join(first: Any, second: Any) -> Any:
        if isinstance(first, tuple) and isinstance(second, tuple):
            if len(first) != len(second):
                raise UnsupportedError("an `if` or a loop that changes the length of a list")
            return type(first)(join(*pair) for pair in zip(first, second, strict=True))
        return first if first is second and not is_step else merge(first, second)

    def merge(first: Any, second: Any) -> Any:
        first, second = then.final(first), otherwise.final(second)
        if is_same(first, second):
            return first
        if (first, second) == (True, False) and isinstance(first, bool) and not condition.rank:
            return builder.cast(condition, BOOL)
        left, right = as_tensor(builder, first, second), as_tensor(builder, second, first)
        if (left.dtype, left.rank) != (right.dtype, right.rank):
            raise UnsupportedError("an `if` whose branches differ in type or rank")
        for branch, value in ((then, left), (otherwise, right)):
            branch.outputs.append(copy_into(builder, branch.block, value))
        pairs = zip(left.shape, right.shape, strict=True)
        shape = tuple(a if a == b else builder.new_dim() for a, b in pairs)
        outputs.append(Tensor(builder.new_name("If"), left.dtype, shape))
        return outputs[-1]

    result = join(then.result, otherwise.result)
    written = [] if is_step else then.block.writes | otherwise.block.writes
    for target, value in [(target, merge(target, target)) for target in written]:
        builder.overwrite(target, value)
    if outputs:
        graphs = {"then_branch": then.graph("then"), "else_branch": otherwise.graph("else")}
        node = builder.add_node("If", [builder.cast(condition, BOOL)], 0, **graphs)
        builder.add_results(node, outputs)
    return result


def copy_into(builder: Builder, block: Block, value: Tensor) -> Tensor:
    """Give `value` a name of its own in a subgraph, which each of its outputs needs."""
    builder.note_use(value)
    value = dataclasses.replace(value)  # Opening the block swaps what it wrote.
    with builder.apart(block):
        node = builder.add_node("Identity", [value], 1)
    return Tensor(node.output[0], value.dtype, value.shape)
