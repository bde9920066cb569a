"""What a rule is: it matches, which changes nothing, and gives a plan, which edits."""

import abc
import dataclasses
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import onnx_ir as ir

from splitv_onnx.graph.domains import OP_TYPE
from splitv_onnx.graph.editing import Editor
from splitv_onnx.passes.rewrite.context import Context, Variant

SPLITS = ("Split", OP_TYPE)
"""The roots of a rule that starts at a split."""
EVERY_OP = ("*",)


class Decline(Exception):
    """The pattern is there, and this is why it is left alone."""


class Plan(abc.ABC):
    """A rewrite that is certain to succeed."""

    @abc.abstractmethod
    def apply(self, editor: Editor) -> None: ...

    def is_exact(self) -> bool | None:
        """Tell whether results keep their bits, if that is not as the rule's `regroups` says."""
        return None

    def description(self) -> str | None:
        """Give a line for the report, if the rewrite deserves one."""
        return None


@dataclasses.dataclass(frozen=True)
class Forward(Plan):
    """Let other values stand for a node's outputs."""

    node: ir.Node
    replacements: Mapping[ir.Value, ir.Value]

    def apply(self, editor: Editor) -> None:
        editor.forward(self.replacements, self.node)
        editor.prune([self.node])


Finding = tuple[ir.Node, Plan | Decline]


class OverGraph(NamedTuple):
    """The `find` of a rule that looks at a whole graph at once, given its nodes that changed.

    Each plan that it yields is applied before it goes on.
    """

    search: Callable[[Sequence[ir.Node], Context], Iterator[Finding]]


@dataclasses.dataclass(frozen=True)
class Rule:
    name: str
    roots: Collection[str]
    """The op types at which it can match. It is tried at no others."""
    find: Callable[[ir.Node, Context], Plan | None] | OverGraph
    """Give None where the pattern is absent. Raise Decline where it is left alone."""
    regroups: bool = False
    """Whether results may round differently afterwards."""
    can_lose: bool = False
    """Whether it makes some models slower, so that `--measure` times it."""
    variants: tuple[Variant, ...] = ()
    """Overrides of its own judgement of what pays, for `--measure` to try."""
    switches: tuple[str, ...] = ()
    """Names of its parts, which `--skip` takes too. It reads them in `context.rule_names`."""

    @property
    def names(self) -> tuple[str, ...]:
        return self.name, *self.switches

    def findings(self, waiting: OrderedDict[ir.Node, None], context: Context) -> Iterator[Finding]:
        """Take nodes off a list, which may grow meanwhile, and yield what is found there."""
        if isinstance(self.find, OverGraph):
            by_graph = defaultdict[object, list[ir.Node]](list)
            for node in waiting:
                by_graph[node.graph].append(node)
            waiting.clear()
            for nodes in by_graph.values():
                yield from self.find.search(list(filter(context.is_live, nodes)), context)
            return
        while waiting:
            node = waiting.popitem(last=False)[0]
            found: Plan | Decline | None
            try:
                found = self.find(node, context) if context.is_live(node) else None
            except Decline as reason:
                found = reason
            if found is not None:
                yield node, found
