"""The rules for feature pipelines, in the order in which they are tried."""

from splitv_onnx.passes.rewrite.rule import Rule

RULES: tuple[Rule, ...] = ()
