"""With the target `custom`, a split moves to our kernel unless onnxruntime does better with it.

onnxruntime's own rewrites know Split, and stop at an op that they do not know.
"""

import math
from collections.abc import Sequence

import onnx_ir as ir

from splitv_onnx.domain import split_v
from splitv_onnx.graph import facts
from splitv_onnx.graph.editing import user_label
from splitv_onnx.graph.walking import standard_opset
from splitv_onnx.passes.patterns.fusions import check_fusions
from splitv_onnx.passes.rewrite.report import Declined, OptimizeReport
from splitv_onnx.passes.rewrite.rule import Decline
from splitv_onnx.repair.survey import Found
from splitv_onnx.shapes import workload
from splitv_onnx.splits.reading import resolved_sizes
from splitv_onnx.splits.record import Spelling
from splitv_onnx.targets import emitting

NAME = "kernel"
_WIDE_BYTES = 128
_SMALL_BYTES = 2**16


def _check_size(data: ir.Value, pieces: Sequence[ir.Value], axis: int) -> None:
    """Decline a few wide pieces of a small tensor, where the call is most of the cost."""
    shapes = [workload.typical_shape(value) or (None,) for value in (data, *pieces)]
    numbers = [[dim for dim in shape if isinstance(dim, int)] for shape in shapes]
    if list(map(len, numbers)) != list(map(len, shapes)):
        return
    size = workload.item_bytes(data)
    is_wide = all(math.prod(shape[axis:]) * size >= _WIDE_BYTES for shape in numbers[1:])
    if is_wide and math.prod(numbers[0]) * size < _SMALL_BYTES:
        raise Decline("on wide pieces of so small a tensor, Split is as fast or faster")


def left_to_split(
    model: ir.Model, found: Found, custom: set[ir.Node], report: OptimizeReport
) -> set[ir.Node]:
    """Give those of the chosen splits that are better left to the built-in op."""
    kept = set()
    opset = standard_opset(model.opset_imports) or 0
    for split, _ in found:
        if split.node not in custom or not split_v.split_takes(facts.dtype_of(split.data), opset):
            continue
        try:
            if facts.dtype_of(split.data) == ir.DataType.STRING:
                raise Decline("Split is faster on strings, which a library may only copy in bulk")
            check_fusions(split.data, split.outputs, opset)
            if isinstance(split.axis, int) and not emitting.needs_resolving(resolved_sizes(split)):
                _check_size(split.data, split.outputs, split.axis)
        except Decline as reason:
            report.declined.append(Declined(NAME, user_label(split.node), str(reason)))
            kept.add(split.node)
        else:
            report.fired.update([NAME] * (split.spelling is not Spelling.CUSTOM))
    return kept
