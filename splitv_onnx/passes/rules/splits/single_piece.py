"""A split into one piece is its input.

a = split(x, [-1])  =>  x
"""

import onnx_ir as ir

from splitv_onnx.passes.rewrite.context import Context
from splitv_onnx.passes.rewrite.refusals import (
    keep_checks,
)
from splitv_onnx.passes.rewrite.rule import SPLITS, Decline, Forward, Plan, Rule


def _find(node: ir.Node, context: Context) -> Plan | None:
    split = context.split(node)
    if split is None or len(split.outputs) != 1:
        return None
    if split.run_time_sizes is not None:
        raise Decline("it checks a size that is given at run time")
    keep_checks(context, [node], [split.data])
    return Forward(node, {split.outputs[0]: split.data})


RULE = Rule("single-piece", SPLITS, _find)
