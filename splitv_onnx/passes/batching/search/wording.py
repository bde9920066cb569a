"""Regions in words, for the report."""

from collections import Counter
from collections.abc import Sequence

from splitv_onnx.passes.batching.lanes.steps import Group
from splitv_onnx.passes.batching.lanes.view import View
from splitv_onnx.passes.batching.search.regions import Region, components
from splitv_onnx.passes.patterns.cutting import spelling_of

_FEWEST_LANES_TO_MENTION = 3
_MOST_CHAINS_TO_MENTION = 4


def why_not(region: Region, view: View) -> str | None:
    if any(len(group.steps) >= _FEWEST_LANES_TO_MENTION for group in region.groups):
        runs = view.dims.numbers(view.dims[region.sinks[0].anchor.outputs[0]])
        where = "at these shapes" if runs[0] == runs[-1] else "at every batch size; try --shape"
        return f"{describe(region.groups, view)} would not be faster as one {where}"
    for reason, count in region.stops.most_common(1):
        if count >= _FEWEST_LANES_TO_MENTION:
            return f"{count:,} lanes stop at {reason}"
    return None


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
    parts = [f"{count:,} lanes of {names}" for names, count in lanes.most_common()]
    more = len(parts) - _MOST_CHAINS_TO_MENTION
    return "; ".join(parts[:_MOST_CHAINS_TO_MENTION] + [f"{more} more kinds"] * (more > 0))
