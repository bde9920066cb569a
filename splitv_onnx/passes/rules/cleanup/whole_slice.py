"""A Slice that takes everything goes.

x[:, :64] of 64 channels, x[: x.shape[0]]  =>  x
"""

import onnx_ir as ir

from splitv_onnx.passes.rewrite.context import Context
from splitv_onnx.passes.rewrite.refusals import (
    bypass,
)
from splitv_onnx.passes.rewrite.rule import Plan, Rule
from splitv_onnx.splits.windows import takes_everything


def _find(node: ir.Node, context: Context) -> Plan | None:
    return bypass(node, context) if takes_everything(node) else None


RULE = Rule("whole-slice", ("Slice",), _find)
