"""How far two models' outputs may lie apart. Every such figure is decided here."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx_ir as ir

from splitv_onnx.checking.compare.rounding import SINGLE, Rounding, has_same_arithmetic, step_of
from splitv_onnx.errors import UsageError

_REGROUPED = 1e-4
"""The same sums in another order."""
_REIMPLEMENTED = 1e-3
"""Another framework's kernels."""
_STEPS = 16
WIDEST = 0.125
"""Past this, two outputs are simply different."""


@dataclasses.dataclass(frozen=True)
class Tolerance:
    by_output: Mapping[str, float]
    is_chosen: bool = False
    """Whether the user gave it. Nothing beyond it is then put down to rounding."""
    is_precaution: bool = False
    """Whether the rewrite is exact, and only onnxruntime may round it otherwise."""

    @property
    def widest(self) -> float:
        return max(self.by_output.values(), default=0.0)


def checked(tolerance: float) -> float:
    if not 0 <= tolerance < math.inf:
        raise UsageError(f"the tolerance must be a finite number, 0 or more; got {tolerance}")
    return tolerance


def for_rewrite(
    before: ir.Model, after: ir.Model, is_exact: bool = True, chosen: float | None = None
) -> Tolerance:
    """Judge by the source's types, so that a result which lost precision earns nothing by it.

    With `is_exact`, float32 is held to its bits unless the two models show a reason.
    """
    if chosen is not None:
        return Tolerance({str(v.name): chosen for v in before.graph.outputs}, is_chosen=True)
    steps = Rounding(before).steps
    is_same = is_exact and (not any(steps.values()) or has_same_arithmetic(before, after))
    least = 0.0 if is_same else _REGROUPED
    by_output = {name: max(least, _narrow(step)) if step else 0.0 for name, step in steps.items()}
    return Tolerance(by_output, is_precaution=is_exact)


def for_export(model: ir.Model) -> Tolerance:
    """A framework may compute, and so round, what the export only stores or moves."""
    steps = Rounding(model).steps
    return Tolerance({name: max(_REIMPLEMENTED, _narrow(step)) for name, step in steps.items()})


def for_card(model: ir.Model, on_cpu: Tolerance) -> Tolerance:
    """A card's kernels round otherwise than the CPU's, whatever tolerance was chosen."""
    least = for_export(model).by_output
    return Tolerance({name: max(share, on_cpu.by_output[name]) for name, share in least.items()})


def for_benchmark(model: ir.Model) -> float:
    return for_rewrite(model, model, is_exact=False).widest


def for_type(tolerance: float, dtype: np.dtype[Any]) -> float:
    """Widen any tolerance but 0 to what the output's own type can resolve."""
    step = step_of(ir.DataType.from_numpy(dtype))
    return max(tolerance, _of_step(step)) if tolerance else 0.0


def _narrow(step: float) -> float:
    """onnxruntime computes narrow types in float32, and where it rounds back depends on the graph."""
    return _of_step(step) if step > SINGLE else 0.0


def _of_step(step: float) -> float:
    return max(step, min(_STEPS * step, WIDEST))
