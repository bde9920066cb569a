"""Writing what a fused op means in standard ops, once, for two uses.

As a function, the body reads the layout from attributes and decides between its forms with If, all
of which onnxruntime folds at load. Inlined for one node, the same body is folded here, so that
other runtimes meet only the few ops that touch the data.

Three habits of onnxruntime shape the function. It folds the branch that is not taken too, so all
arithmetic on a layout must succeed for every node. It can fail to fold an If that holds another, so
no subgraph holds one. Version 1.24 loses the larger constants of a folded branch, so whatever could
become a constant is worked out at the top.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx
import onnx_ir as ir

from splitv_onnx.graph import facts, joined
from splitv_onnx.graph.builder import Builder, Names
from splitv_onnx.graph.domains import DOMAIN
from splitv_onnx.graph.evaluation import compute
from splitv_onnx.graph.internals import set_inputs

OLDEST_OPSET = 13
_AXES_AS_INPUT = {"ReduceSum": 13, "ReduceMax": 18}

Expr = ir.Value | npt.NDArray[Any]
"""A tensor: an array where it is known now."""
Operand = Expr | int | float | Sequence[int]
"""Numbers stand for int64 and float32 constants."""


class Body:
    """Adds a node for each op that cannot be worked out now: `f.Add(a, 1)`, `f.Gather(a, b)`."""

    def __init__(
        self, builder: Builder, node: ir.Node | None = None, top: "Body | None" = None
    ) -> None:
        self._builder = builder
        self._node = node
        self.opset, self.is_function = builder.opset, node is None
        self._late_zero: Expr | None = None
        self._top: Body = top or self
        self._constants: set[ir.Value] = top._constants if top else set()
        """Of a function: the values that onnxruntime may work out at load."""

    def __getattr__(self, op_type: str) -> Callable[..., Expr]:
        return lambda *operands, **attributes: self._op(op_type, operands, attributes)

    def op(self, op_type: str, *operands: Operand) -> Expr:
        return self._op(op_type, operands, {})

    def _op(self, op_type: str, operands: Sequence[Operand], attributes: dict[str, Any]) -> Expr:
        terms = list(map(_as_term, operands))
        values = [term for term in terms if isinstance(term, ir.Value)]
        if self._node is not None and not values:
            node = onnx.helper.make_node(op_type, [], [], **attributes)
            arrays = [term for term in terms if isinstance(term, np.ndarray)]
            if (array := compute(node, arrays, self._builder.opset)) is not None:
                return array
        is_constant = op_type != "If" and self._constants.issuperset(values)
        builder = (self._top if is_constant else self)._builder
        result = builder.op(op_type, *map(self.value, terms), **attributes)
        return self._as_constant(result) if is_constant else result

    def _as_constant(self, value: ir.Value) -> ir.Value:
        if self._node is None:
            self._constants.add(value)
        return value

    def value(self, term: Expr) -> ir.Value:
        if isinstance(term, ir.Value):
            return term
        if term.dtype == np.int64 and term.ndim <= 1:
            return self._top._builder.integers(term.tolist())
        return self._top._builder.constant(term)

    def attribute(self, name: str, kind: ir.AttributeType) -> Expr:
        if self._node is None:
            return self.Constant(**{f"value_{kind.name.lower()}": ir.RefAttr(name, name, kind)})
        dtype = np.float32 if kind.name.startswith("FLOAT") else np.int64
        return np.array(self._node.attributes[name].value, dtype)

    def forwarded(self, name: str, kind: ir.AttributeType) -> ir.Attr:
        """Give an attribute, to be that of a node in the body."""
        return ir.RefAttr(name, name, kind) if self._node is None else self._node.attributes[name]

    def known(self, value: ir.Value) -> Expr:
        """Give an input's contents, if it is a constant."""
        array = facts.constant_of(value)
        return self._as_constant(value) if array is None else array

    def shape(self, value: ir.Value) -> Expr:
        tensor = facts.stored_tensor(value)
        if tensor is None:
            return self._as_constant(self._builder.op("Shape", value))
        return np.array(tensor.shape.numpy(), np.int64)

    def late(self, integers: Expr, data: Expr) -> Expr:
        """In a function, tie numbers to the data, so that nothing made of them is folded."""
        if self._node is not None:
            return integers
        if self._late_zero is None:
            self._late_zero = self.count(self.Slice(data, [0], [0]))
        return self.Add(integers, self._late_zero)

    def in_lines(self, table: ir.Value, line: Expr, data: ir.Value) -> Expr:
        """View a vector as a matrix. A Reshape of constants would be folded into a copy at load."""
        if isinstance(line, ir.Value):
            return self.Reshape(table, self.late(self.Concat([-1], line, axis=0), data))
        tensor = facts.stored_tensor(table)
        if tensor is None or len(table.uses()) > 1 or not joined.can_join(tensor):
            return self.Reshape(table, [-1, line.item()])
        shape = [tensor.size // line.item(), line.item()]
        return self._builder.stored(joined.join([tensor], shape), "table")

    def cast(self, term: Expr, to: ir.DataType, source: ir.Value | None = None) -> Expr:
        """Cast, unless the input that the term takes its type from is known to have this one."""
        return term if source and facts.dtype_of(source) == to else self.Cast(term, to=int(to))

    def reduce(self, op_type: str, term: Expr, axis: int) -> Expr:
        if self._builder.opset < _AXES_AS_INPUT[op_type]:
            return self._op(op_type, [term], {"axes": [axis]})
        return self._op(op_type, [term, [axis]], {})

    def largest(self, term: Expr) -> Expr:
        """Give the largest element of a vector, as a vector of one."""
        return self.ReduceMax(term)

    def count(self, flags: Expr) -> Expr:
        return self.ReduceSum(self.cast(flags, ir.DataType.INT64), keepdims=0)

    def any(self, flags: Expr) -> Expr:
        return self.Greater(self.count(flags), 0)

    def differs(self, term: Expr, other: Operand) -> Expr:
        return self.Not(self.Equal(term, other))

    def indices(self, length: Expr) -> Expr:
        return self.Range(0, self.Squeeze(length), 1)

    def spread(self, counts: Expr) -> tuple[Expr, Expr]:
        """For runs of these lengths, none zero, give each element's run and its place in it."""
        total = self.ReduceSum(counts)
        firsts = self.Sub(self.CumSum(counts, 0), counts)
        marks = self.ScatterElements(
            self.Expand(0, total), firsts, self.Expand(1, self.Shape(counts))
        )
        runs = self.Sub(self.CumSum(marks, 0), 1)
        return runs, self.Sub(self.indices(total), self.Gather(firsts, runs))

    def take(self, term: Expr, indices: Expr, axis: int) -> Expr:
        """Gather by a vector, with a Slice where that does the same."""
        first, length = self.Slice(indices, [0], [1]), self.Shape(indices)
        end = self.Add(first, length)
        return self.if_needed(
            self.any(self.differs(indices, self.Add(first, self.indices(length)))),
            lambda f: f.Gather(term, indices, axis=axis),
            lambda f: f.Slice(term, first, end, [axis]),
        )

    def is_sure(self, condition: Expr) -> bool:
        return not isinstance(condition, ir.Value) and bool(condition)

    def if_needed(self, condition: Expr, general: "Branch", shortcut: "Branch | Expr") -> Expr:
        """Choose between a form that suits every node, and a cheaper one that suits some."""
        if self._top is not self and isinstance(condition, ir.Value):
            return general(self)
        return self.choose(condition, general, shortcut)

    def choose(self, condition: Expr, then: "Branch", otherwise: "Branch | Expr") -> Expr:
        last = otherwise if callable(otherwise) else lambda _: otherwise
        if not isinstance(condition, ir.Value):
            return then(self) if condition else last(self)
        assert self._top is self
        branches = {"then_branch": then, "else_branch": last}
        graphs = {
            name: self._graph([], lambda f, branch=branch: [branch(f)])  # type: ignore[misc]
            for name, branch in branches.items()
        }
        return self.If(condition, **graphs)

    def repeat(self, start: Expr, end: Expr, first: Expr, step: "Step") -> Expr:
        """Loop until each of a vector of places is at its end. The state is a float tensor."""
        whole, flag = ir.DataType.INT64, ir.DataType.BOOL
        kinds = {"turn": whole, "go": flag, "place": whole, "state": ir.DataType.FLOAT}
        inputs = [ir.val(self._builder.name(name), kind) for name, kind in kinds.items()]
        inputs[0].shape = inputs[1].shape = ir.Shape(())

        def turn(f: Body) -> list[Expr]:
            place, state = step(f, *inputs[2:])
            return [f.any(f.Less(place, end)), place, state]

        operands = map(self.value, (self.any(self.Less(start, end)), start, first))
        body = self._graph(inputs, turn)
        return self._builder.node("Loop", [None, *operands], 2, body=body).outputs[1]

    def _graph(self, inputs: list[ir.Value], build: Callable[["Body"], list[Expr]]) -> ir.Graph:
        builder = self._builder.nested()
        f = Body(builder, self._node, self._top)
        outputs = [f.value(term) for term in build(f)]
        outputs = [
            v if v.producer() in builder.nodes else builder.op("Identity", v) for v in outputs
        ]
        return ir.Graph(inputs, outputs, nodes=builder.nodes, name=builder.name("body"))


Branch = Callable[[Body], Expr]
Step = Callable[[Body, Expr, Expr], tuple[Expr, Expr]]
"""Takes a Loop's places and its state, and gives the next ones."""
Meaning = Callable[..., Expr]
"""Takes a Body and the op's inputs, and gives its output."""


def make_function(
    name: str,
    inputs: Sequence[str],
    attributes: Mapping[str, ir.AttributeType],
    meaning: Meaning,
    opset: int,
) -> ir.Function:
    builder = Builder(opset, Names(), "f", initializers=False)
    f, values = Body(builder), [ir.Value(name=each) for each in inputs]
    output = f.value(meaning(f, *values))
    body = ir.Graph(values, [output], nodes=builder.nodes, opset_imports={"": opset})
    formal = [ir.Attr(each, kind, None) for each, kind in attributes.items()]
    return ir.Function(DOMAIN, name, graph=body, attributes=formal)


def expand(meaning: Meaning, b: Builder, node: ir.Node) -> None:
    """Write one node's function with its layout folded. The last new node takes over its output."""
    f = Body(b, node)
    output = f.value(meaning(f, *node.inputs))
    last = b.nodes.pop()
    assert last is output.producer()
    b.node(last.op_type, last.inputs, node.outputs).attributes.update(last.attributes)
    set_inputs(last, ())


def _as_term(operand: Operand) -> Expr:
    if isinstance(operand, ir.Value | np.ndarray):
        return operand
    return np.array(operand, np.float32 if isinstance(operand, float) else np.int64)
