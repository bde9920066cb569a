"""Making a model tell which of its branches ran, and how their comparisons came out.

Each such event has a place in one vector of counts, which every subgraph hands to its owner.
"""

import dataclasses
import itertools
import math
from collections import ChainMap, deque
from collections.abc import Iterator, MutableMapping
from typing import Any

import onnx
from onnx import TensorProto, helper, numpy_helper

from splitv_onnx.files import protos
from splitv_onnx.files.external import is_external
from splitv_onnx.graph.traits import Trait, ops_with

COUNTS = "splitv/counts"
SIDES = ("then_branch", "else_branch")

_PLACES, _ZEROS = f"{COUNTS}/places", f"{COUNTS}/zeros"
_JOINS = {"And", "Not", "Or", "Xor"}
_MOST_TRACED = 2000
_MOST_COMPARISONS = 8
_LARGEST_CONSTANT = 16
_STATE_AT = {"Loop": (2, 1), "Scan": (0, 0)}
"""Where a further carried value goes among the inputs, and among the body's outputs."""

_Scope = MutableMapping[str, "onnx.NodeProto | TensorProto | list[str] | None"]
"""What makes each name: a node, a weight, the values that a loop starts from, or the caller."""


@dataclasses.dataclass
class Test:
    """What a comparison depends on, the nearest first."""

    constants: list[Any] = dataclasses.field(default_factory=list)
    inputs: list[str] = dataclasses.field(default_factory=list)
    reads_lengths: bool = False


@dataclasses.dataclass(frozen=True)
class Fork:
    name: str
    places: tuple[int, int]
    """Of its two sides, among the counts."""
    tests: list[Test]


def mark(model: onnx.ModelProto) -> list[Fork]:
    """Make the counts the model's only output. Functions must have been inlined."""
    marker, graph = _Marker(), model.graph
    total = marker.visit(graph, ChainMap(), [])
    places = helper.make_tensor("", TensorProto.INT64, [marker.size], range(marker.size))
    zeros = helper.make_tensor("", TensorProto.FLOAT, [marker.size], [0] * marker.size)
    for name, tensor in ((_PLACES, places), (_ZEROS, zeros)):
        graph.node.insert(0, helper.make_node("Constant", [], [name], value=tensor))
    graph.node.append(helper.make_node("Identity", [total], [COUNTS]))
    del graph.output[:]
    graph.output.append(_declared(COUNTS))
    return marker.forks


class _Marker:
    def __init__(self) -> None:
        self.forks: list[Fork] = []
        self.size = 0
        self._names = (f"{COUNTS}/{number}" for number in itertools.count())
        self._watched: set[str] = set()

    def visit(
        self,
        graph: onnx.GraphProto,
        outer: "ChainMap[str, Any]",
        terms: list[str],
        start: list[str] | None = None,
    ) -> str:
        """Add the graph's own counts to `terms`, and name the sum."""
        nodes = list(graph.node)
        scope = outer.new_child({value.name: start for value in graph.input})
        scope.update({tensor.name: tensor for tensor in graph.initializer})
        scope.update({name: node for node in nodes for name in node.output})
        for node in nodes:
            if node.op_type == "If" and not node.domain:
                terms.append(self._fork(node, scope))
            elif any(
                inner.op_type == "If"
                for body in protos.subgraphs(node)
                for inner in protos.nodes_in(body)
            ):
                terms += self._carry(node, scope)
        for name in [name for name in scope.maps[0] if name in self._watched]:
            held = self._add(graph, "Cast", name, to=TensorProto.FLOAT)
            held = self._add(graph, "ReduceSum", held, keepdims=0)
            terms.append(self._add(graph, "Mul", held, self._event(graph)))
        return self._add(graph, "Sum", _ZEROS, *terms)

    def _fork(self, node: onnx.NodeProto, scope: "ChainMap[str, Any]") -> str:
        tested = list(itertools.islice(_clauses(node.input[0], scope), _MOST_COMPARISONS))
        self._watched.update(tested)
        tests = [_test(name, scope) for name in dict.fromkeys([*tested, node.input[0]])]
        bodies = [next(a.g for a in node.attribute if a.name == side) for side in SIDES]
        self.forks.append(Fork(node.name or node.output[0], (self.size, self.size + 1), tests))
        for body, event in [(body, self._event(body)) for body in bodies]:
            body.output.append(_declared(self.visit(body, scope, [event])))
        node.output.append(next(self._names))
        return node.output[-1]

    def _carry(self, node: onnx.NodeProto, scope: "ChainMap[str, Any]") -> Iterator[str]:
        """Of any other op, the counts stay inside, and so its branches seem never to run."""
        for body in protos.subgraphs(node):
            if node.op_type not in _STATE_AT:
                self.visit(body, scope, [], list(node.input))
                continue
            (going_in, coming_out), state = _STATE_AT[node.op_type], next(self._names)
            total = self.visit(body, scope, [state], list(node.input))
            node.input.extend([""] * (going_in - len(node.input)))
            node.input.insert(going_in, _ZEROS)
            body.input.insert(going_in, _declared(state))
            body.output.insert(coming_out, _declared(total))
            node.output.insert(0, next(self._names))
            yield node.output[0]

    def _event(self, graph: onnx.GraphProto) -> str:
        """Take the next place, and name a vector with a 1 there."""
        place = helper.make_tensor("", TensorProto.INT64, [], [self.size])
        self.size += 1
        is_here = self._add(graph, "Equal", _PLACES, self._add(graph, "Constant", value=place))
        return self._add(graph, "Cast", is_here, to=TensorProto.FLOAT)

    def _add(self, graph: onnx.GraphProto, op_type: str, *inputs: str, **attributes: Any) -> str:
        graph.node.append(
            helper.make_node(op_type, inputs, [name := next(self._names)], **attributes)
        )
        return name


def _declared(name: str) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, [None])


def _upstream(name: str, scope: _Scope) -> Iterator[str]:
    """Yield the value, and then what it is made of, as far back as a Shape."""
    seen, waiting = {name}, deque([name])
    while waiting and len(seen) < _MOST_TRACED:
        yield (name := waiting.popleft())
        maker, reads = scope.get(name), []
        if isinstance(maker, list):
            reads = maker
        elif isinstance(maker, onnx.NodeProto) and not _measures(maker):
            inside = (n for body in protos.subgraphs(maker) for n in protos.nodes_in(body))
            reads = [read for node in (maker, *inside) for read in node.input]
        waiting += (
            new := [read for read in dict.fromkeys(reads) if read in scope and read not in seen]
        )
        seen.update(new)
    yield from (name for name, maker in scope.items() if waiting and maker is None)


def _clauses(condition: str, scope: _Scope) -> Iterator[str]:
    """Yield the comparisons and the flags that a condition is made of."""
    for name in _upstream(condition, scope):
        if isinstance(node := scope.get(name), onnx.NodeProto):
            if node.op_type in ops_with(Trait.COMPARES):
                yield name
            elif node.op_type in _JOINS:
                yield from (flag for flag in node.input if scope.get(flag) is None)


def _measures(node: onnx.NodeProto) -> bool:
    return node.op_type in ("Shape", "Size")


def _test(name: str, scope: _Scope) -> Test:
    test = Test()
    measured: list[str] = []
    for each in _upstream(name, scope):
        if (maker := scope.get(each)) is None:
            test.inputs.append(each)
        elif not isinstance(maker, list):
            test.constants += _constants(maker)
            if isinstance(maker, onnx.NodeProto) and _measures(maker):
                test.reads_lengths = True
                measured += maker.input
    # A length may depend on values too, as behind NonZero or a Loop.
    behind = (
        each for name in measured if scope.get(name) is not None for each in _upstream(name, scope)
    )
    test.inputs += [
        each
        for each in dict.fromkeys(behind)
        if scope.get(each) is None and each not in test.inputs
    ]
    return test


def _constants(maker: onnx.NodeProto | TensorProto) -> list[Any]:
    held: Any = maker
    if isinstance(maker, onnx.NodeProto):
        is_constant = maker.op_type == "Constant" and maker.attribute
        held = helper.get_attribute_value(maker.attribute[0]) if is_constant else []
    if isinstance(held, TensorProto):
        is_small = math.prod(held.dims) <= _LARGEST_CONSTANT and not is_external(held)
        held = numpy_helper.to_array(held).ravel().tolist() if is_small else []
    held = held[:_LARGEST_CONSTANT] if isinstance(held, list) else [held]
    decoded = (each.decode(errors="replace") if isinstance(each, bytes) else each for each in held)
    return [each for each in decoded if isinstance(each, int | float | str)]
