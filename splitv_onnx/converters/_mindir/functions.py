"""MindIR's functions as values, and which of its graphs can call which.

MindIR has no `if` and no `while`. Each branch and each loop is a graph, which `Partial` binds to
the variables that it reads, `Switch` chooses, and a call at the end of another graph enters.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterable
from typing import Any, TypeAlias

from splitv_onnx.converters._mindir.schema import REFERENCE, Message
from splitv_onnx.converters._mindir.tensors import Tensor, UnsupportedError


@dataclasses.dataclass(frozen=True)
class Closure:
    """A graph by name, and its first arguments."""

    graph: str
    bound: tuple[Any, ...] = ()


@dataclasses.dataclass(frozen=True)
class Choice:
    """One of two functions, by a condition that is known only at run time."""

    condition: Tensor
    then: Function
    otherwise: Function


Function: TypeAlias = Closure | Choice


def bind(function: Function, *arguments: Any) -> Function:
    if isinstance(function, Choice):
        then, otherwise = bind(function.then, *arguments), bind(function.otherwise, *arguments)
        return Choice(function.condition, then, otherwise)
    if not isinstance(function, Closure):
        raise UnsupportedError("a call of something that is not a function of the net")
    return Closure(function.graph, (*function.bound, *arguments))


def choose(condition: Any, then: Any, otherwise: Any) -> Any:
    if isinstance(condition, Tensor) and condition.data is not None:
        condition = condition.data.item()
    if isinstance(condition, Tensor):
        return Choice(dataclasses.replace(condition), bind(then), bind(otherwise))
    return then if condition else otherwise


class CallGraph:
    def __init__(self, graphs: Collection[Message], primitives: Iterable[Message]) -> None:
        names = {graph.name for graph in graphs}
        depends = {REFERENCE + p.name for p in primitives if p.op_type == "Depend"}
        self._tails = {graph.name: _tail(graph, depends) for graph in graphs}
        self._callees = {
            graph.name: {
                name
                for node in graph.node
                for name in (node.op_type.removeprefix(REFERENCE), *node.input)
                if name in names
            }
            for graph in graphs
        }

    def is_tail(self, graph: Message, node: Message) -> bool:
        """Tell whether the graph returns this node's value as it is."""
        return bool(self._tails[graph.name] == node.output[0])

    def reaches(self, start: str, goal: str, avoiding: Iterable[str]) -> bool:
        seen, pending = set(avoiding), [start]
        while pending:
            callees = self._callees[pending.pop()]
            if goal in callees:
                return True
            pending += callees - seen
            seen |= callees
        return False


def _tail(graph: Message, depends: Collection[str]) -> str:
    name: str = graph.output[0].name
    for node in reversed(graph.node):
        if node.op_type in depends and node.output[0] == name:
            name = node.input[0]
    return name
