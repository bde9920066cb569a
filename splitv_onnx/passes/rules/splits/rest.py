"""Shape arithmetic that only works out what the other pieces leave is a -1.

split(x, Concat([2], Shape(x)[1] - 5, [3]), axis=1)  =>  split(x, [2, -1, 3], axis=1)
"""

import onnx_ir as ir

from splitv_onnx import spec
from splitv_onnx.graph.integers import Length, evaluate
from splitv_onnx.passes.patterns.cutting import Recut
from splitv_onnx.passes.rewrite.context import Context
from splitv_onnx.passes.rewrite.refusals import (
    keep_checks,
)
from splitv_onnx.passes.rewrite.rule import SPLITS, Decline, Plan, Rule


def _find(node: ir.Node, context: Context) -> Plan | None:
    split = context.split(node)
    if split is None:
        return None
    elements = evaluate(split.run_time_sizes)
    if elements is None:
        return None
    keep_checks(context, [node], [split.data], [node])
    dynamic = [size for size in elements.flat if isinstance(size, Length)]
    sizes = [spec.REST if isinstance(size, Length) else size for size in elements.flat]
    axis = split.axis
    if not dynamic:  # The shapes that the sizes are computed from are static.
        return Recut(split, sizes, split.outputs)
    is_rest = (
        len(dynamic) == 1 == sum(size < 0 for size in sizes)
        and dynamic[0].measures(split.data, axis)
        and dynamic[0].offset == -spec.explicit_total(sizes)
    )
    if not is_rest or len(sizes) != len(split.outputs):
        raise Decline("the computed size is not simply what the others leave")
    return Recut(split, sizes, split.outputs)


RULE = Rule("rest", SPLITS, _find)
