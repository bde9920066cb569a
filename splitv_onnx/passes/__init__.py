"""Every step as an onnx-ir pass. Like all in-place passes, they change the model they are given."""

from splitv_onnx.passes.converting import ConvertPass, RepairPass
from splitv_onnx.passes.optimizer import RULE_NAMES, OptimizePass, RulePass

__all__ = ["RULE_NAMES", "ConvertPass", "OptimizePass", "RepairPass", "RulePass"]
