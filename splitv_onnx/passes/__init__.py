"""Every step as an onnx-ir pass. Like all in-place passes, they change the model they are given."""

from splitv_onnx.passes.optimizer import RULE_NAMES, OptimizePass, RulePass
from splitv_onnx.passes.repair import ConvertPass, RepairPass

__all__ = ["RULE_NAMES", "ConvertPass", "OptimizePass", "RepairPass", "RulePass"]
