"""Walk a MindIR graph, writing ONNX for the tensors and computing the rest on the spot.

A value is a `Tensor`, a Python constant, a tuple of values, or a function. Shapes are tuples, so
a test of a rank or of a static length picks its branch here and leaves nothing in the model.
"""

from __future__ import annotations

import dataclasses
from collections import ChainMap
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from splitv_onnx.converters._mindir import (
    branches,
    conforming,
    forwarding,
    functions,
    loops,
    lost_ranks,
    reader,
    refusals,
    rules,
)
from splitv_onnx.converters._mindir.builder import Builder
from splitv_onnx.converters._mindir.functions import Choice, Closure, Function
from splitv_onnx.converters._mindir.reader import MONAD, Recorded, Saved
from splitv_onnx.converters._mindir.schema import REFERENCE, Message
from splitv_onnx.converters._mindir.tensors import Tensor, UnsupportedError
from splitv_onnx.errors import ModelError, SplitVError
from splitv_onnx.text import one_line

_IN_PLACE = "Inplace"
# The loops, outermost first, that a call may go back to: those of which it is the last act.
Frames: TypeAlias = tuple[loops.Frame, ...]


class Interpreter:
    def __init__(self, saved: Saved, builder: Builder) -> None:
        model = saved.model
        self._builder = builder
        self._main = model.graph.name
        self._graphs = {graph.name: graph for graph in (model.graph, *model.functions)}
        self._primitives = {primitive.name: primitive for primitive in model.primitives}
        self._calls = functions.CallGraph(self._graphs.values(), model.primitives)
        self._refusals = refusals.Refusals()
        self._running: list[str] = []
        self._globals: dict[str, Any] = {name: Closure(name) for name in self._graphs}
        # The names of tensors that share memory with another, or outlive a call.
        self._aliased: set[str] = set()
        for graph in self._graphs.values():
            for node in graph.node:
                if node.op_type == "Constant":
                    self._globals[node.output[0]] = self._lift(reader.constant(node.attribute[0]))
            for weight in graph.parameter:
                data = reader.array(weight, saved.path.parent)
                tensor = builder.constant(data, name=weight.name.partition(":")[2] or weight.name)
                self._globals[weight.name] = tensor
                self._aliased.add(tensor.name)

    def run(self, arguments: Sequence[Tensor]) -> Any:
        try:
            result = self._call(Closure(self._main), tuple(arguments), ())
        except (SplitVError, branches.DeadEndError, *reader.MISFITS):
            if not self._refusals:
                raise
            self._refuse_unknown_primitives()  # The walk could not get past a refusal.
        if self._refusals:
            raise self._refusals.error()
        return result

    def _refuse_unknown_primitives(self) -> None:
        for graph in self._graphs.values():
            found = [(self._primitive(node), node) for node in graph.node]
            used = [(primitive.op_type, node) for primitive, node in found if primitive]
            if all(op_type != "raise" for op_type, _ in used):
                for op_type, node in used:
                    if op_type not in rules.RULES and op_type not in forwarding.PRIMITIVES:
                        self._refusals.add(op_type, _place(node), refusals.no_rule(op_type))

    def _call(self, function: Function, arguments: tuple[Any, ...], frames: Frames) -> Any:
        function = functions.bind(function, *arguments)
        if isinstance(function, Choice):
            return branches.call_either(
                self._builder, function, lambda f: self._call(f, (), frames)
            )
        name, arguments = function.graph, function.bound
        headers = [frame.header for frame in frames]
        for depth, frame in reversed(list(enumerate(frames))):
            if frame.step is None:
                if name == frame.header:
                    raise branches.DeadEndError  # The Loop ended because this way is not taken.
            elif name == frame.header:
                return frame.step.again(arguments)
            elif self._leaves_loop(function, frame.header, headers[:depth]):
                return frame.step.leaving
            else:
                break
        if name in self._running:
            raise UnsupportedError("a function that calls itself other than last, as a loop does")
        if not self._calls.reaches(name, name, avoiding=headers):
            return self._walk(name, arguments, frames)
        return loops.run(
            self._builder,
            arguments,
            lambda given, step: self._walk(name, given, (*frames, loops.Frame(name, step))),
        )

    def _leaves_loop(self, function: Closure, header: str, outer: Sequence[str]) -> bool:
        if function.graph in outer:
            return True
        takes_function = any(isinstance(x, Function) for x in branches.flatten(function.bound))
        return not takes_function and not self._calls.reaches(function.graph, header, outer)

    def _walk(self, name: str, arguments: tuple[Any, ...], frames: Frames) -> Any:
        graph = self._graphs[name]
        names = [value.name for value in graph.input]
        values = ChainMap(dict(zip(names, arguments, strict=True)), self._globals)
        self._running.append(name)
        try:
            for node in graph.node:
                if node.op_type != "Constant":
                    own_frames = frames if self._calls.is_tail(graph, node) else ()
                    values[node.output[0]] = self._evaluate(graph, node, values, own_frames)
                elif isinstance(constant := self._globals[node.output[0]], Tensor):
                    # Each call makes it anew, as `i = Tensor(0)` does, so `i += 1` may write to it.
                    values[node.output[0]] = dataclasses.replace(constant)
        finally:
            self._running.pop()
        result = values[graph.output[0].name]
        step = next((frame.step for frame in reversed(frames) if frame.step), None)
        return step.leaving if step and not isinstance(result, branches.Iteration) else result

    def _lift(self, value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(self._lift, value))
        return self._builder.constant(value) if isinstance(value, np.ndarray) else value

    def _primitive(self, node: Message) -> Message | None:
        return self._primitives.get(node.op_type.removeprefix(REFERENCE))

    def _evaluate(
        self, graph: Message, node: Message, values: Mapping[str, Any], frames: Frames
    ) -> Any:
        primitive = self._primitive(node)
        what = primitive.op_type if primitive else refusals.CALL
        self._builder.place = f"{what} at {_place(node)!r}"
        self._builder.scope = node.scope[: node.scope.rfind("/") + 1].removeprefix("Default/")
        recorded = next((reader.recorded_result(a) for a in node.attribute), None)
        try:
            arguments = tuple(values[name] for name in node.input)
            if primitive is None:
                return self._call(values[node.op_type.removeprefix(REFERENCE)], arguments, frames)
            if what in forwarding.GETTERS and _is_ambiguous(*arguments):
                is_last = lost_ranks.is_known_last(graph, node, self._primitives)
                return lost_ranks.first_or_last(self._builder, arguments[0], is_last)
            if what in forwarding.PRIMITIVES:
                return forwarding.PRIMITIVES[what](self._builder, *arguments)
            return self._apply(primitive, recorded, [x for x in arguments if x is not MONAD])
        except UnsupportedError as error:
            self._refusals.add(what, _place(node), error)
            return conforming.placeholder(self._builder, recorded)
        except SplitVError:
            raise
        except reader.MISFITS as error:
            raise ModelError(f"{what} at {_place(node)!r}: {one_line(str(error))}") from error

    def _apply(self, primitive: Message, recorded: Any, arguments: list[Any]) -> Any:
        builder, op_type = self._builder, primitive.op_type
        if op_type not in rules.RULES:
            raise refusals.no_rule(op_type)
        attributes = {a.name: self._lift(reader.constant(a)) for a in primitive.attribute}
        builder.recorded = recorded
        for operand in branches.flatten(arguments):
            if isinstance(operand, Tensor):
                builder.note_use(operand)
        first = recorded[0] if isinstance(recorded, tuple) and recorded else recorded
        if isinstance(first, Recorded):
            builder.result_dtype = first.dtype
        result = rules.apply(builder, op_type, arguments, attributes)
        result = conforming.conform(builder, result, recorded, op_type)
        if isinstance(result, Tensor):
            result.origin = op_type, _snapshot(tuple(arguments))
        if op_type.endswith("View"):
            self._aliased.update(x.name for x in branches.flatten((arguments[0], result)))
        if not op_type.startswith(_IN_PLACE):
            return result
        if arguments[0].name in self._aliased:
            raise UnsupportedError(
                "a write in place to a weight, or to a tensor that shares memory with a view: "
                "write `x = x + y` instead of `x += y`"
            )
        builder.overwrite(arguments[0], result)
        return arguments[0]


def _place(node: Message) -> str:
    """Give the path of cells that leads to a node."""
    return str(node.scope or node.name).removeprefix("Default/")


def _snapshot(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_snapshot, value))
    return dataclasses.replace(value) if isinstance(value, Tensor) else value


def _is_ambiguous(sequence: Any, index: Any) -> bool:
    return isinstance(sequence, lost_ranks.ShapeOfLostRank) and index == 0 and len(sequence) > 1
