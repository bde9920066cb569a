"""What `batch` knows of an op is one class, entered here under its domain and op types."""

import abc
import inspect
from collections.abc import (
    Callable,
    Collection,
    Hashable,
    Sequence,
)
from typing import ClassVar, TypeVar

import onnx_ir as ir

from splitv_onnx.passes.batching.cost.work import Load, Work
from splitv_onnx.passes.batching.lanes.steps import (
    Step,
)
from splitv_onnx.passes.batching.lanes.view import PLAIN_TYPES, View
from splitv_onnx.passes.batching.program.terms import Term

FLOATS = frozenset((ir.DataType.FLOAT, ir.DataType.FLOAT16, ir.DataType.DOUBLE))

RUNTIME = "com.microsoft"
"""The domain of onnxruntime's own ops."""

ENTRIES: dict[tuple[str, str], type["Op"]] = {}
_Entry = TypeVar("_Entry", bound=type["Op"])


class Stop(Exception):
    """Why a lane ends at a node, in words that follow its op type."""

    def __init__(self, reason: str = "which cannot be batched in this form") -> None:
        super().__init__(reason)


class Op(abc.ABC):
    """An op with a cost. One that is no `LaneOp` takes no lane axis."""

    oldest_opset: ClassVar[int] = 1
    """From which its batched form can be written."""
    types: ClassVar[Collection[ir.DataType]] = PLAIN_TYPES
    """Of its first result."""
    is_portable: ClassVar[bool] = True
    """Whether the small runtimes are known to run its batched form."""

    @classmethod
    def match(cls, node: ir.Node, view: View) -> Step:
        """Read a node of proven shapes as a step, or raise Stop."""
        raise Stop("which cannot be batched")

    @classmethod
    def data_of(cls, node: ir.Node) -> Sequence[ir.Value]:
        """Give the inputs whose shapes must be proven."""
        return operands_of(node)

    @classmethod
    @abc.abstractmethod
    def work(cls, load: Load) -> Work:
        """Count what onnxruntime does for one node of this op."""

    @classmethod
    def as_term(cls, node: ir.Node, view: View) -> Term | None:
        """Describe a node of the graph to `work`. Give None if too little is known of it."""
        return cls.term_of(node, view, cls.data_of(node))

    @staticmethod
    def term_of(
        node: ir.Node, view: View, operands: Sequence[ir.Value], **attributes: Hashable
    ) -> Term | None:
        if not operands or not all(map(view.is_plain, (*operands, node.outputs[0]))):
            return None
        inputs, result = tuple(map(view.given, operands)), view.given(node.outputs[0])
        return Term(node.op_type, inputs, result.shape, result.dtype, attributes, None, node.domain)


class LaneOp(Step, Op):
    """An op that takes a lane axis. An instance is its step in one lane."""


def entry(*op_types: str, domain: str = "") -> Callable[[_Entry], _Entry]:
    def enter(op: _Entry) -> _Entry:
        if inspect.isabstract(op):
            raise TypeError(f"{op.__name__} lacks {', '.join(sorted(op.__abstractmethods__))}")
        for op_type in op_types:
            if ENTRIES.setdefault((domain, op_type), op) is not op:
                raise TypeError(f"{op_type} has an entry already")
        return op

    return enter


def work_of(domain: str, load: Load) -> Work:
    if (domain, load.op) not in ENTRIES:
        raise LookupError(f"{load.op} has no cost: give it an entry in passes/batching/ops")
    return ENTRIES[domain, load.op].work(load)


def operands_of(node: ir.Node) -> tuple[ir.Value, ...]:
    return tuple(filter(None, node.inputs))


def parts_of(
    node: ir.Node, operands: int | None = None
) -> tuple[tuple[ir.Value, ...], tuple[ir.Node, ...], tuple[ir.Value, ...]]:
    """Give the first three fields of a step that is one node, of one result."""
    return (node.outputs[0],), (node,), operands_of(node)[:operands]


Settings = tuple[tuple[str, Hashable], ...]


def settings(node: ir.Node, but: str = "") -> Settings:
    return tuple(sorted((a.name, a.value) for a in node.attributes.values() if a.name != but))
