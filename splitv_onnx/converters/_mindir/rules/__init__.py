"""One rule for each of MindSpore's primitives. Importing a module enters its rules."""

from splitv_onnx.converters._mindir.rules import (  # noqa: F401
    activations,
    arithmetic,
    convolution,
    creation,
    indexing,
    layout,
    matrices,
    normalization,
    pooling,
    recurrent,
    reductions,
    resampling,
    scalars,
    splits,
)
from splitv_onnx.converters._mindir.rules.table import RULES, Absent, apply, check_present

__all__ = ["RULES", "Absent", "apply", "check_present"]
