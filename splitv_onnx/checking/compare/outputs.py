"""Comparing two outputs, bit for bit or within a tolerance."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from splitv_onnx.checking.compare.tolerance import for_type
from splitv_onnx.checking.inputs.given import Array
from splitv_onnx.text import one_line

_LEAST_MASK = 2.0**10
_MASK_GAP, _MASK_OCTAVES = 4, 3
_MOST_SAMPLED = 2**16
_SPREADS = 3
"""How much farther than any of a few nudged runs another rounding may land."""


def difference(
    expected: Any, actual: Any, tolerance: float, typical: float = 0.0, nudged: Sequence[Any] = ()
) -> str | None:
    """Describe the first difference, if any.

    The tolerance is relative to each element's magnitude plus that of its neighbours, or `typical`
    if that is more, since a sum that nearly cancels still carries the rounding of its terms.
    `nudged` holds the expected output under other roundings. What changes there is let pass.
    """
    for old, new in zip(_maps_in(expected), _maps_in(actual), strict=False):
        if list(old) != list(new):
            return f"its keys are {one_line(list(new))}, not {one_line(list(old))}"
    if any(outline(other) != outline(expected) for other in nudged):
        return None
    wanted, found = list(arrays_in(expected)), list(arrays_in(actual))
    if len(wanted) != len(found):
        return f"it has {len(found)} elements, not {len(wanted)}"
    groups = zip(wanted, found, *map(arrays_in, nudged), strict=True)
    problems = (_difference(e, a, tolerance, typical, others) for e, a, *others in groups)
    return next(filter(None, problems), None)


def is_mostly_unlike(expected: Any, other: Any, tolerance: float) -> bool:
    if outline(expected) != outline(other):
        return True
    pairs = list(zip(arrays_in(expected), arrays_in(other), strict=True))
    wrong = sum(int(_wrong(e, a, tolerance, 0.0, ()).sum()) for e, a in pairs)
    return wrong > max(1, sum(e.size for e, _ in pairs) / 2)


def arrays_in(output: Any) -> Iterator[Array]:
    """Yield a tensor, or those in a sequence or a map. A ZipMap's rows are one matrix."""
    if is_table(output):
        yield np.array([list(row.values()) for row in output])
    elif isinstance(output, list | dict):
        for member in output.values() if isinstance(output, dict) else output:
            yield from arrays_in(member)
    else:
        yield np.asarray(output)


def is_table(output: Any) -> bool:
    """Tell whether it is a list of maps with the same keys."""
    rows = _maps_in(output) if isinstance(output, list) else []
    return bool(rows) and all(list(row) == list(rows[0]) for row in rows)


def _maps_in(output: Any) -> list[dict[Any, Any]]:
    return [x for x in (output if isinstance(output, list) else [output]) if isinstance(x, dict)]


def holds_floats(array: Array) -> bool:
    return "float" in array.dtype.name


def typical_size(outputs: Iterable[Any]) -> float:
    """Give the median magnitude of one output over several runs, each of which counts alike."""
    arrays = (array for output in outputs for array in arrays_in(output) if holds_floats(array))
    samples = (array.ravel()[:: array.size // _MOST_SAMPLED | 1] for array in arrays)
    medians = np.array([_medians(_telling_sizes(sample), 0).item() for sample in samples])
    return float(np.median(medians[medians > 0])) if medians.any() else 0.0


def _wide_type(array: Array) -> type:
    return np.float64 if array.dtype.itemsize > 4 else np.float32


def outline(output: Any) -> list[tuple[int, ...]]:
    return [array.shape for array in arrays_in(output)]


def _difference(
    expected: Array, actual: Array, tolerance: float, typical: float, nudged: Sequence[Array]
) -> str | None:
    if expected.dtype != actual.dtype:
        return f"its type is {actual.dtype}, not {expected.dtype}"
    if expected.shape != actual.shape:
        return f"its shape is {list(actual.shape)}, not {list(expected.shape)}"
    wrong = _wrong(expected, actual, tolerance, typical, nudged)
    if not wrong.any():
        return None
    at = tuple(int(index) for index in np.unravel_index(wrong.argmax(), wrong.shape))
    return (
        f"{int(wrong.sum()):,} of {wrong.size:,} elements differ; "
        f"at {list(at)} it is {actual[at]!s}, not {expected[at]!s}"
    )


def _wrong(
    expected: Array, actual: Array, tolerance: float, typical: float, nudged: Sequence[Array]
) -> Array:
    wrong = _unequal(expected, actual)
    if not holds_floats(expected):
        for other in nudged:
            wrong = wrong & (other == expected)
    elif tolerance and wrong.any():
        wrong = wrong & ~_is_near(expected, actual, tolerance, typical, nudged)
    return wrong


def _unequal(expected: Array, actual: Array) -> Array:
    if not holds_floats(expected):
        return np.asarray(expected != actual)
    bits = np.dtype(f"u{expected.dtype.itemsize}")
    wrong = np.asarray(expected.view(bits) != actual.view(bits))
    return wrong & ~(np.isnan(expected) & np.isnan(actual)) if wrong.any() else wrong


def _is_near(
    expected: Array, actual: Array, tolerance: float, typical: float, nudged: Sequence[Array]
) -> Array:
    tolerance = for_type(tolerance, expected.dtype)
    wide: Array = expected.astype(_wide_type(expected))
    with np.errstate(invalid="ignore", over="ignore"):
        excess = np.abs(wide - actual.astype(wide.dtype)) - tolerance * np.abs(wide)
        is_near: Array = excess <= tolerance * typical
        if not is_near.all():
            is_near = is_near | (excess <= tolerance * _neighbourhood(wide))
        for other in nudged:
            is_near = is_near | (excess <= _SPREADS * np.abs(other.astype(wide.dtype) - wide))
            is_near = is_near | (np.isfinite(other) != np.isfinite(wide))
    return is_near


def _neighbourhood(array: Array) -> Array:
    """Give each element the largest of the median magnitudes along its axes.

    Outputs join unlike things, such as boxes and scores, so no one magnitude suits a whole one.
    """
    sizes = _telling_sizes(array)
    largest = np.zeros(array.shape, sizes.dtype)
    for axis in range(array.ndim):
        np.maximum(largest, _medians(sizes, axis), out=largest)
    return largest


def _medians(sizes: Array, axis: int) -> Array:
    """Give the lower median of the numbers above 0, or else 0."""
    if not sizes.size:
        return np.zeros(1)
    halves = np.count_nonzero(sizes, axis, keepdims=True) // 2
    return np.take_along_axis(np.sort(sizes, axis), sizes.shape[axis] - 1 - halves, axis)


def _telling_sizes(array: Array) -> Array:
    """Give the magnitudes, with 0 for what is not finite and for masks.

    Masks are large values that stand apart from all the rest, and are few or much alike.
    """
    sizes = np.abs(array.astype(_wide_type(array)))
    sizes = np.where(np.isfinite(sizes), sizes, 0)
    if sizes.max(initial=0) < _LEAST_MASK:
        return sizes
    octaves, counts = np.unique(np.frexp(sizes[sizes > 0])[1], return_counts=True)
    gaps = np.diff(octaves, prepend=octaves[0] if sizes.all() else -np.inf)
    for index in np.flatnonzero((gaps > _MASK_GAP) & (octaves > np.log2(_LEAST_MASK))):
        if len(octaves) - index <= _MASK_OCTAVES or counts[index:].sum() < counts[:index].sum():
            return np.where(sizes < np.ldexp(0.5, octaves[index]), sizes, 0)
    return sizes
