"""What a source refuses, its result must refuse. A rule that removes nodes asks here first."""

import math
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence

import onnx_ir as ir

from splitv_onnx import spec
from splitv_onnx.graph import checks, facts, guards
from splitv_onnx.graph.editing import can_succeed, user_label
from splitv_onnx.graph.elements import Length
from splitv_onnx.graph.guards import Condition
from splitv_onnx.graph.internals import use_count
from splitv_onnx.graph.walking import is_unused, subgraphs
from splitv_onnx.passes.rewrite.context import Context, SoundSplit, computed_sizes
from splitv_onnx.passes.rewrite.empty_batches import keeps_apart
from splitv_onnx.passes.rewrite.rule import Decline, Forward, Plan
from splitv_onnx.shapes import workload
from splitv_onnx.splits.record import Spelling, Split
from splitv_onnx.targets.emitting import Target

_BYTES_A_CONDITION = 2**14
"""Checking one takes about as long as copying these twice."""
_USUAL_LENGTH = 64


def conditions_of(node: ir.Node, context: Context) -> list[Condition] | None:
    """Give what must hold for the node to run, or None if that cannot be put so."""
    if split := context.split(node):
        return _of_split(split, context)
    return None if keeps_apart(node) else checks.conditions_of(node)


def _of_split(split: SoundSplit, context: Context) -> list[Condition] | None:
    length, sizes = Length(split.data, split.axis), split.sizes
    if isinstance(facts.dim_of(split.data, split.axis), int) and sizes is not None:
        return []
    if sizes is None:
        return [] if len(split.outputs) == 1 and split.run_time_sizes is None else None
    total = spec.explicit_total(sizes)
    if spec.REST not in sizes:
        return [guards.Equal(length, total)]
    is_clamped = context.target is Target.PORTABLE
    return [] if is_clamped or not total else [guards.AtLeast(length, total)]


def may_refuse(node: ir.Node, context: Context) -> bool:
    return conditions_of(node, context) != []


def keep_checks(
    context: Context,
    nodes: Iterable[ir.Node],
    still_read: Iterable[ir.Value | None] = (),
    excused: Container[ir.Node] = (),
) -> None:
    """Decline if a check would go with these nodes, or with those that only they read.

    `still_read` is what their replacement reads, and `excused` the nodes whose checks it repeats.
    """
    for node in going_with(nodes, still_read):
        if node not in excused and may_refuse(node, context):
            raise _would_lose(node)


def loses_no_check(
    context: Context,
    nodes: Iterable[ir.Node],
    still_read: Iterable[ir.Value | None] = (),
    excused: Container[ir.Node] = (),
) -> bool:
    """As `keep_checks`, for a clean-up that is not worth a line in the report."""
    going = going_with(nodes, still_read)
    return not any(node not in excused and may_refuse(node, context) for node in going)


def going_with(
    nodes: Iterable[ir.Node], still_read: Iterable[ir.Value | None] = ()
) -> Iterator[ir.Node]:
    """Yield the nodes, and then those that would be left with no reader."""
    waiting, kept, lost = list(dict.fromkeys(nodes)), set(still_read), Counter[ir.Value]()
    gone = set(waiting)

    def is_unread(value: ir.Value) -> bool:
        return lost[value] == use_count(value) and value not in kept and not value.is_graph_output()

    while waiting:
        yield (node := waiting.pop())
        inner = (each for _, body in subgraphs(node) for each in body.all_nodes())
        for value in (value for each in (node, *inner) for value in each.inputs if value):
            lost[value] += 1
            source = value.producer()
            is_inside = source is not None and _is_within(source, node)
            if source is None or source in gone or is_inside or not is_unread(value):
                continue
            if all(map(is_unread, source.outputs)):
                gone.add(source)
                waiting.append(source)


def _is_within(inner: ir.Node, owner: ir.Node) -> bool:
    bodies = (body for _, body in subgraphs(owner))
    return any(inner.graph in (body, *body.subgraphs()) for body in bodies)


def guard_for(context: Context, nodes: Sequence[ir.Node], value: ir.Value) -> list[Condition]:
    """Give the conditions that stand for these nodes' checks, or decline.

    They are to be required of the value, or of one like it, whose copy the rule saves.
    """
    conditions: list[Condition] = []
    for node in nodes:
        if (own := conditions_of(node, context)) is None:
            raise _would_lose(node)
        conditions += own
    return worth_guarding(context, nodes[0], conditions, value) if conditions else []


def worth_guarding(
    context: Context, node: ir.Node, conditions: list[Condition] | None, value: ir.Value
) -> list[Condition]:
    if conditions == []:
        return []
    can_guard = guards.can_require(value, context.opset(node), context.target is Target.PORTABLE)
    if conditions is None or not can_guard:
        raise _would_lose(node)
    lengths = (
        d if isinstance(d, int) else _USUAL_LENGTH for d in context.typical_shape(value) or ()
    )
    if math.prod(lengths) * workload.item_bytes(value) < _BYTES_A_CONDITION * len(conditions):
        raise Decline(
            "on so small a tensor, the nodes are the fastest way to check its dynamic dimensions"
        )
    return conditions


def only_split_checks(split: Split) -> bool:
    """Tell whether a sound Split of computed sizes would refuse less in any other spelling."""
    sizes = computed_sizes(split.node)
    if split.spelling is not Spelling.SPLIT or split.faults or sizes is None:
        return False
    if isinstance(split.sizes, ir.Value):
        return not checks.is_shape(sizes)  # To the others, a -1 is the rest.
    _, *others = going_with([split.node], [split.data])
    return any(checks.conditions_of(node) != [] for node in others)


def _would_lose(node: ir.Node) -> Decline:
    return Decline(
        f"'{user_label(node)}' would go, and the model would then answer requests that it refuses"
    )


def bypass(node: ir.Node, context: Context) -> Plan | None:
    """Let the first input stand for the output, unless the node checks it or gives it a name."""
    data, output = node.inputs[0], node.outputs[0]
    if data is None or is_unused(output) or not can_succeed(output, data):
        return None
    return Forward(node, {output: data}) if loses_no_check(context, [node], [data]) else None
