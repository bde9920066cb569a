"""Walk a MindIR graph, writing ONNX for the tensors and computing the rest on the spot.

A value is a `Tensor`, a Python constant, a tuple of values, or a function. Shapes are tuples, so
a test of a rank or of a static length picks its branch here and leaves nothing in the model.
"""

from __future__ import annotations

import dataclasses
import functools
from collections import ChainMap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from splitv_onnx.converters._mindir import branches, forwarding, reader, rules
from splitv_onnx.converters._mindir.builder import Builder, Tensor, UnsupportedError
from splitv_onnx.converters._mindir.reader import MONAD, Recorded, Saved
from splitv_onnx.converters._mindir.schema import DYNAMIC, REFERENCE, Message
from splitv_onnx.errors import ModelError, SplitVError

_IN_PLACE = "Inplace"


class Interpreter:
    def __init__(self, saved: Saved, builder: Builder) -> None:
        model = saved.model
        self._builder = builder
        self._primitives = {primitive.name: primitive for primitive in model.primitives}
        self._running: set[str] = set()
        self._globals: dict[str, Any] = {}
        # The names of tensors that share memory with another, or outlive a call.
        self._aliased: set[str] = set()
        for graph in (model.graph, *model.functions):
            self._globals[graph.name] = functools.partial(self.call, graph)
            for node in graph.node:
                if node.op_type == "Constant":
                    self._globals[node.output[0]] = self._lift(reader.constant(node.attribute[0]))
            for weight in graph.parameter:
                data = reader.array(weight, saved.path.parent)
                tensor = builder.constant(data, name=weight.name.partition(":")[2] or weight.name)
                self._globals[weight.name] = tensor

    def call(self, graph: Message, *arguments: Any) -> Any:
        if graph.name in self._running:  # A loop is a function that calls itself.
            raise ModelError(
                f"{graph.name!r} is a loop that MindSpore did not unroll, which is not supported: "
                "give it a fixed count with `for`, on a static axis"
            )
        names = [value.name for value in graph.input]
        values = ChainMap(dict(zip(names, arguments, strict=True)), self._globals)
        self._running.add(graph.name)
        try:
            for node in graph.node:
                if node.op_type != "Constant":
                    values[node.output[0]] = self._evaluate(node, values)
        finally:
            self._running.remove(graph.name)
        return values[graph.output[0].name]

    def _lift(self, value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(self._lift, value))
        return self._builder.constant(value) if isinstance(value, np.ndarray) else value

    def _evaluate(self, node: Message, values: Mapping[str, Any]) -> Any:
        callee = node.op_type.removeprefix(REFERENCE)
        primitive = self._primitives.get(callee)
        label = f"{primitive.op_type if primitive else callee} at {node.scope or node.name!r}"
        try:
            arguments = [values[name] for name in node.input]
            if primitive is None:
                return values[callee](*arguments)
            return self._apply(primitive, node, arguments)
        except UnsupportedError as error:
            raise ModelError(
                f"{label}: cannot export {error}. "
                "Write it with the operators that docs/mindspore.md lists"
            ) from error
        except SplitVError:
            raise
        except reader.MISFITS as error:
            raise ModelError(f"{label}: {error}") from error

    def _apply(self, primitive: Message, node: Message, arguments: list[Any]) -> Any:
        op_type = primitive.op_type
        self._builder.scope = node.scope[: node.scope.rfind("/") + 1].removeprefix("Default/")
        if op_type in forwarding.PRIMITIVES:
            return forwarding.PRIMITIVES[op_type](self._builder, *arguments)
        recorded = next((reader.recorded_result(a) for a in node.attribute), None)
        attributes = {a.name: self._lift(reader.constant(a)) for a in primitive.attribute}
        arguments = [argument for argument in arguments if argument is not MONAD]
        if isinstance(recorded, Recorded):
            self._builder.result_dtype = recorded.dtype
        result = rules.apply(self._builder, op_type, arguments, attributes)
        result = self._conform(result, recorded, op_type)
        if op_type.endswith("View"):
            self._aliased.update(x.name for x in branches.flatten((arguments[0], result)))
        return self._overwrite(arguments[0], result) if op_type.startswith(_IN_PLACE) else result

    def _conform(self, result: Any, recorded: Any, op_type: str) -> Any:
        """Hold a result to the type and shape that MindSpore recorded, and learn from them."""
        if recorded is ... and op_type == "Shape":
            return forwarding.ShapeOfLostRank(result)
        if isinstance(recorded, tuple) and recorded and isinstance(recorded[0], Recorded):
            results = result if isinstance(result, tuple) else (result,)
            absent = [rules.Absent(op_type, k) for k in range(len(results), len(recorded))]
            pairs = zip(results, recorded[: len(results)], strict=True)
            return (*(self._conform(*pair, op_type) for pair in pairs), *absent)
        if not isinstance(recorded, Recorded) or isinstance(result, str):
            return result
        tensor = self._builder.cast(result, recorded.dtype)
        shape = tensor.shape if recorded.dims is None else _merge(tensor.shape, recorded.dims)
        # Always a new object, so that writing to it in place leaves the operands alone.
        tensor = dataclasses.replace(tensor, shape=shape)
        self._builder.value_info[tensor.name] = tensor.info()
        return tensor

    def _overwrite(self, target: Tensor, result: Tensor) -> Tensor:
        """Make every later reader of `target` see `result`."""
        if target.name in self._aliased or target.data is not None:
            raise ModelError(
                f"{self._builder.scope or 'the net'} writes in place to a weight, a constant, or a "
                "tensor that shares memory with a view: write `x = x + y` instead of `x += y`"
            )
        branches.check_writable(self._builder, target)
        vars(target).update(vars(result))
        return target


def _merge(shape: Sequence[int | str], recorded: Sequence[int]) -> tuple[int | str, ...]:
    pairs = list(zip(shape, recorded, strict=False))
    if len(shape) != len(recorded) or any(
        isinstance(ours, int) and theirs not in (ours, DYNAMIC) for ours, theirs in pairs
    ):
        raise ValueError(
            f"the ONNX result has shape {list(shape)}, but MindSpore recorded {list(recorded)}"
        )
    return tuple(ours if theirs == DYNAMIC else theirs for ours, theirs in pairs)
