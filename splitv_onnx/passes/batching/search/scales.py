"""Keeping apart the lanes that a quantizer could not give one scale."""

from collections import defaultdict
from collections.abc import Iterable

import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.traits import Trait, has_trait
from splitv_onnx.graph.walking import is_op
from splitv_onnx.passes.batching.lanes.steps import Group, Step
from splitv_onnx.passes.batching.lanes.view import View
from splitv_onnx.passes.batching.ops.indexing.gather import Gather, lifts_in
from splitv_onnx.passes.patterns import ranges


def by_range(steps: list[Step], view: View, lifts: bool) -> Iterable[list[Step]]:
    """With `lifts`, tables may differ by as much as a power of two can make up for."""
    if not view.may_be_quantized or not steps[1:]:
        return [steps]
    peaks = [
        view.context.peak_of(step.stacked_weights) if step.stacked_weights else 0.0
        for step in steps
    ]
    if _would_join_raw_inputs(steps, view):
        if _rounding_decides(steps[0]):
            return [[step] for step in steps]
        peaks = [peak or _range_shown(step, view) for peak, step in zip(peaks, steps, strict=True)]
    parts: defaultdict[int, list[Step]] = defaultdict(list)
    is_liftable = lifts and isinstance(steps[0], Gather) and steps[0].dtype == ir.DataType.FLOAT
    numbers = ranges.classes(peaks, ranges.MOST_LIFT if is_liftable else ranges.MOST_RATIO)
    for step, number in zip(steps, numbers, strict=True):
        parts[number].append(step)
    return parts.values()


def may_do_without_lifts(group: Group, view: View) -> bool:
    """Beside tables of other widths it needs a Concat anyway, which could take more parts."""
    has_kin = isinstance(group.first, Gather) and len(group.kin) > 1
    return has_kin and max(lifts_in(group, view).values()) > 1


def _would_join_raw_inputs(steps: list[Step], view: View) -> bool:
    sources = (view.source(value) for step in steps for value in step.operands)
    raw = (value for value in dict.fromkeys(sources) if ranges.is_raw(value, past_concat=True))
    wholes = {piece.whole if (piece := view.piece(v)) else v for v in raw}
    return len(wholes) > len(steps[0].operands)


def _rounding_decides(step: Step) -> bool:
    dtype, node = facts.dtype_of(step.value), step.nodes[0]
    is_whole = dtype is not None and dtype.is_integer()
    return has_trait(node, Trait.COMPARES) or (is_op(node, "Cast") and is_whole)


def _range_shown(step: Step, view: View) -> float:
    """A lane's first constant hints at its range. A shift or a threshold near 0 does not."""
    peak = max(map(view.context.peak_of, step.operands), default=0)
    return peak if is_op(step.nodes[0], "Div", "Mul") else max(peak, 1)
