"""Regions in words, for the report."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import onnx_ir as ir

from splitv_onnx.graph.editing import is_made, user_label, user_op
from splitv_onnx.passes.batching.lanes.steps import Group
from splitv_onnx.passes.batching.lanes.view import View
from splitv_onnx.passes.batching.search.regions import Region, components
from splitv_onnx.passes.patterns.cutting import spelling_of

_FEWEST_LANES_TO_MENTION = 3
_MOST_CHAINS_TO_MENTION = 4


def why_not(region: Region, view: View) -> Iterator[tuple[ir.Node, str]]:
    """Give a reason for each row of the user's own branches that stays, and a node of the row."""
    rows: defaultdict[str, list[ir.Node]] = defaultdict(list)
    for node, reason in region.stops.items():
        rows[f"{user_op(node)}, {reason}"].append(node)
    for reason, nodes in rows.items():
        if _are_a_row(nodes):
            yield nodes[0], f"{len(nodes):,} branches stop at {reason}"
    if wide := [g for g in region.groups if _are_a_row([step.nodes[0] for step in g.steps])]:
        runs = view.dims.numbers(view.dims[wide[-1].first.value])
        where = "at these shapes" if runs[0] == runs[-1] else "at every batch size; try --shape"
        yield wide[-1].node, f"{describe(wide, view)} would not be faster as one {where}"


def _are_a_row(nodes: Sequence[ir.Node]) -> bool:
    """What we made of one node of the user's is not their branches."""
    made = {user_label(node) for node in nodes if is_made(node)}
    return len(made) + sum(not is_made(node) for node in nodes) >= _FEWEST_LANES_TO_MENTION


def has_like_inputs(node: ir.Node) -> bool:
    makers = Counter(maker.op_type for maker in node.predecessors())
    return max(makers.values(), default=0) >= _FEWEST_LANES_TO_MENTION


def describe(groups: Sequence[Group], view: View) -> str:
    links = [
        (group, reader)
        for group in groups
        for reader in group.readers
        if isinstance(reader, Group) and reader in groups
        if len(reader.steps) == len(group.steps)
    ]
    lanes = Counter[str]()
    for chain in components(groups, links):
        starts = filter(view.piece, map(view.source, chain[0].first.operands[:1]))
        nodes = [node for group in chain for node in group.first.named_nodes()]
        names = [*{spelling_of(node.outputs[0]): None for node in nodes}]
        lanes[", ".join([*map(spelling_of, starts), *names])] += len(chain[0].steps)
    parts = [f"{count:,} branches of {names}" for names, count in lanes.most_common()]
    more = len(parts) - _MOST_CHAINS_TO_MENTION
    return "; ".join(parts[:_MOST_CHAINS_TO_MENTION] + [f"{more} more kinds"] * (more > 0))
