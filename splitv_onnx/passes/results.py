"""What our passes return."""

import dataclasses
from typing import cast

import onnx_ir as ir

from splitv_onnx.repair.mending import Repair


@dataclasses.dataclass
class RewriteResult(ir.passes.PassResult):
    repairs: tuple[Repair, ...]
    is_exact: bool
    """Whether the model still does the same arithmetic, in the same order."""


class RewritePass(ir.passes.InPlacePass):
    """An in-place pass whose result says what was repaired, and whether it is exact."""

    def __call__(self, model_or_result: ir.Model | ir.passes.PassResult, /) -> RewriteResult:
        return cast(RewriteResult, super().__call__(model_or_result))
