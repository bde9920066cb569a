"""Export, repair, remove and run variable-size splits in ONNX models."""

from splitv_onnx import converters, passes
from splitv_onnx.checking.verification import verify
from splitv_onnx.conversion import convert
from splitv_onnx.errors import (
    ModelError,
    SplitVError,
    SplitVWarning,
    UnavailableError,
    UsageError,
    VerificationError,
)
from splitv_onnx.inspection import inspect
from splitv_onnx.optimization import optimize
from splitv_onnx.runtime.library import get_library_path
from splitv_onnx.runtime.sessions import session
from splitv_onnx.splitv import SplitV

__version__ = "0.2.0"

__all__ = [
    "ModelError",
    "SplitV",
    "SplitVError",
    "SplitVWarning",
    "UnavailableError",
    "UsageError",
    "VerificationError",
    "convert",
    "converters",
    "get_library_path",
    "inspect",
    "optimize",
    "passes",
    "session",
    "verify",
]
