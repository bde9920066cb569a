"""Shape arithmetic that only works out what the other pieces leave is a -1.

split(x, Concat([2], Shape(x)[1] - 5, [3]), axis=1)  =>  split(x, [2, -1, 3], axis=1)
"""

import onnx_ir as ir

from splitv_onnx import spec
from splitv_onnx.graph.integers import Length, evaluate
from splitv_onnx.graph.walking import is_op
from splitv_onnx.passes.rules.base import Context, Decline, axis_of
from splitv_onnx.splits.record import Spelling


def apply(node: ir.Node, context: Context) -> bool:
    split = context.split(node)
    source = node.inputs[1].producer() if split and node.inputs[1:] and node.inputs[1] else None
    if split is None or source is None or split.spelling is Spelling.EXPANDED:
        return False
    if isinstance(split.sizes, tuple) and not is_op(source, "Constant", "Cast"):
        # The shapes that the sizes are computed from are static.
        context.recut(split, split.sizes, split.outputs)
        return True
    elements = evaluate(split.sizes) if isinstance(split.sizes, ir.Value) else None
    if elements is None:
        return False
    dynamic = [size for size in elements.flat if isinstance(size, Length)]
    sizes = [spec.REST if isinstance(size, Length) else size for size in elements.flat]
    axis = axis_of(split)
    is_rest = (
        len(dynamic) == 1 == sum(size < 0 for size in sizes)
        # A name is enough here: were the lengths to differ, the split would fail as it stands.
        and (dynamic[0].measures(split.data, axis) or dynamic[0].is_named_like(split.data, axis))
        and dynamic[0].offset == -spec.explicit_total(sizes)
    )
    if not is_rest or len(sizes) != len(split.outputs):
        raise Decline("the computed size is not simply what the others leave")
    context.recut(split, sizes, split.outputs)
    return True
