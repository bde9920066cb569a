"""Where only one position of a sequence is used, the layers before work on that one alone.

(Relu(x @ W) + x)[:, -1]  =>  (Relu(x[:, [-1]] @ W) + x[:, [-1]])[:, 0]
"""

import dataclasses
from collections import Counter
from collections.abc import Mapping

import onnx_ir as ir

from splitv_onnx.graph import facts, symbols
from splitv_onnx.graph.builder import INTEGER_CONSTANTS_OPSET
from splitv_onnx.graph.editing import Editor, inherit
from splitv_onnx.graph.integers import constant_integers
from splitv_onnx.graph.internals import use_count
from splitv_onnx.graph.traits import Trait, has_trait
from splitv_onnx.graph.walking import is_op, is_unused
from splitv_onnx.passes.rewrite.context import Context
from splitv_onnx.passes.rewrite.refusals import loses_no_check
from splitv_onnx.passes.rewrite.rule import Plan, Rule
from splitv_onnx.passes.rules.ranking import costs
from splitv_onnx.passes.rules.ranking.repeats.axes import axes_of
from splitv_onnx.splits.windows import window_of

_LEAST_PAYBACK = 20
"""Of the new cuts' cost, so that they still pay at a far smaller batch than the usual one."""

Cuts = Mapping[int, int]
"""For some of a node's inputs, the axis to cut."""


def _find(node: ir.Node, context: Context) -> Plan | None:
    data, place = node.inputs[0], _position(node)
    if data is None or place is None or is_unused(node.outputs[0]):
        return None
    if context.opset(node) < INTEGER_CONSTANTS_OPSET or facts.dim_of(data, place[0]) == 1:
        return None
    region = _region(data, place[0], node, context)
    layers = [each for each in region if has_trait(each, Trait.SUMS)]
    if not layers or not loses_no_check(context, [node], [data], [node]):
        return None
    ends = {each.inputs[at] for each, cuts in region.items() for at in cuts}
    slices = len(ends - {each.outputs[0] for each in region})
    work = sum(costs.work(each, context) for each in layers)
    saving = work * (1 - 1 / max(costs.lengths(data, context)[place[0]], 1))
    pays = saving > _LEAST_PAYBACK * slices * costs.node(context)
    return _CutFirst(node, place[1], region) if pays else None


def _position(node: ir.Node) -> tuple[int, int] | None:
    """Give the axis, and the one index that is taken along it."""
    data = node.inputs[0]
    if data is None or node.domain or not facts.rank_of(data):
        return None
    if any(attribute.is_ref() for attribute in node.attributes.values()):
        return None
    if is_op(node, "Gather"):
        ids, axis = constant_integers(node.inputs[1]), node.attributes.get_int("axis", 0)
        return (
            (facts.front_axis(data, axis), ids.item()) if ids is not None and not ids.ndim else None
        )
    window = window_of(node)
    is_one = window and window.end - window.start == 1
    is_static = window and isinstance(facts.dim_of(data, window.axis), int)
    return (window.axis, window.start) if window and is_one and is_static else None


def _region(data: ir.Value, axis: int, root: ir.Node, context: Context) -> dict[ir.Node, Cuts]:
    """Give the nodes of which nothing else is used, each before its sources."""
    region, wanted, waiting = dict[ir.Node, Cuts](), Counter[object](), [(data, axis)]
    while waiting:
        value, axis = waiting.pop()
        wanted[value, axis] += 1
        node = value.producer()
        if wanted[value, axis] < use_count(value) or value.is_graph_output():
            continue
        if node and node.graph is root.graph and (cuts := _cuts(node, axis, context)):
            region[node] = cuts
            waiting += [
                (source, cuts[at]) for at, source in enumerate(node.inputs) if source and at in cuts
            ]
    return region


def _cuts(node: ir.Node, axis: int, context: Context) -> Cuts:
    """A lookup stays whole, since it refuses a bad id at any position."""
    if node.outputs[1:] or node.domain or is_op(node, "Gather", "Reshape") or context.split(node):
        return {}
    if any(attribute.is_ref() for attribute in node.attributes.values()):
        return {}
    axes, cuts, dims = axes_of(node, context), {}, []
    if axes is None or (label := axes.outputs[0][axis]) is None:
        return {}
    for at, (value, labels) in enumerate(zip(node.inputs, axes.inputs, strict=False)):
        if value is None or label not in labels:
            continue
        own = list(labels).index(label)
        if facts.dim_of(value, own) != 1 or at not in axes.broadcasts:
            cuts[at] = own
            dims.append(facts.dim_of(value, own))
    # Equal lengths must be proven, since the node would no longer compare them.
    return cuts if all(symbols.same(dims[0], dim) for dim in dims) else {}


@dataclasses.dataclass(frozen=True)
class _CutFirst(Plan):
    root: ir.Node
    index: int
    region: Mapping[ir.Node, Cuts]

    def apply(self, editor: Editor) -> None:
        b, root = editor.builder(self.root), self.root
        made: dict[ir.Value | None, ir.Value] = {}
        sliced: dict[tuple[ir.Value, int], ir.Value] = {}

        def cut(value: ir.Value, axis: int) -> ir.Value:
            if value not in made and (value, axis) not in sliced:
                sliced[value, axis] = b.op("Gather", value, b.integers([self.index]), axis=axis)
            return made.get(value) or sliced[value, axis]

        for node, cuts in reversed(list(self.region.items())):
            inputs = [
                cut(v, cuts[at]) if v and at in cuts else v for at, v in enumerate(node.inputs)
            ]
            made[node.outputs[0]] = b.op(node.op_type, *inputs, **node.attributes)
            inherit(b.nodes[-1], node)
        if is_op(root, "Gather"):
            b.op("Gather", made[root.inputs[0]], b.integers(0), **root.attributes)
        b.rename_last(root.outputs[0])
        editor.replace([root], b)


RULE = Rule("one-position", ("Gather", "Slice"), _find, regroups=True)
