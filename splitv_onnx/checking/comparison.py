"""Comparing two outputs, bit for bit or within a tolerance."""

from typing import Any

import ml_dtypes
import numpy as np

_ROUNDINGS = 16
"""A tolerance is never tighter than this many units in the last place of the output's type."""


def difference(expected: Any, actual: Any, tolerance: float) -> str | None:
    """Describe the first difference, if any.

    The tolerance is relative to each element's magnitude plus the mean one, since a sum that
    nearly cancels still carries the rounding of its terms.
    """
    if isinstance(expected, dict) and isinstance(actual, dict) and list(expected) == list(actual):
        expected, actual = list(expected.values()), list(actual.values())
    if isinstance(expected, list) and isinstance(actual, list):
        if len(expected) != len(actual):
            return f"it has {len(actual)} elements, not {len(expected)}"
        found = (difference(e, a, tolerance) for e, a in zip(expected, actual, strict=True))
        return next(filter(None, found), None)
    expected, actual = np.asarray(expected), np.asarray(actual)
    if expected.dtype != actual.dtype:
        return f"its type is {actual.dtype}, not {expected.dtype}"
    if expected.shape != actual.shape:
        return f"its shape is {list(actual.shape)}, not {list(expected.shape)}"
    wrong = _mismatches(expected.ravel(), actual.ravel(), tolerance).reshape(expected.shape)
    if not wrong.any():
        return None
    at = tuple(int(index) for index in np.unravel_index(wrong.argmax(), wrong.shape))
    return (
        f"{int(wrong.sum()):,} of {wrong.size:,} elements differ; "
        f"at {list(at)} it is {actual[at]}, not {expected[at]}"
    )


def _mismatches(expected: Any, actual: Any, tolerance: float) -> Any:
    if "float" not in expected.dtype.name:
        return expected != actual
    bits = np.dtype(f"u{expected.dtype.itemsize}")
    wrong = expected.view(bits) != actual.view(bits)
    if not wrong.any():
        return wrong
    wrong &= ~(np.isnan(expected) & np.isnan(actual))
    if tolerance:
        precision = float(ml_dtypes.finfo(expected.dtype).eps)  # type: ignore[no-untyped-call]
        expected, actual = expected.astype(np.float64), actual.astype(np.float64)
        is_finite = np.isfinite(expected)
        with np.errstate(invalid="ignore", over="ignore"):
            typical = np.abs(expected[is_finite]).sum() / max(1, is_finite.sum())
            allowed = max(tolerance, _ROUNDINGS * precision) * (np.abs(expected) + typical)
            wrong &= ~(is_finite & (np.abs(expected - actual) <= allowed))
    return wrong
