"""One rule for each of MindSpore's primitives. Importing a module enters its rules."""

from splitv_onnx.converters._mindir.rules import (  # noqa: F401
    activations,
    adaptive,
    arithmetic,
    assigning,
    bitwise,
    convolution,
    creation,
    division,
    gathering,
    indexing,
    layout,
    matrices,
    normalization,
    padding,
    pooling,
    recurrent,
    reductions,
    resampling,
    scalars,
    splits,
    statistics,
    subscripts,
)
from splitv_onnx.converters._mindir.rules.table import RULES, Absent, apply

__all__ = ["RULES", "Absent", "apply"]
