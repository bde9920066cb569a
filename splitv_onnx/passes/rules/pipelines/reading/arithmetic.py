"""Elementwise ops. On a key's columns they give new levels, and on others a step."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.ml import ML_DOMAIN
from splitv_onnx.graph.traits import Trait, has_trait, ops_with
from splitv_onnx.passes.patterns.weights import Array
from splitv_onnx.passes.rewrite.refusals import may_refuse
from splitv_onnx.passes.rules.pipelines.columns import (
    DOUBLE,
    FLOAT,
    INT64,
    TEXT,
    Column,
    Dtype,
    Finite,
    Normalized,
    Replaced,
    Settings,
    Step,
    Vocabulary,
    is_one_hot,
)
from splitv_onnx.passes.rules.pipelines.reading import levels
from splitv_onnx.passes.rules.pipelines.reading.state import (
    Grid,
    Reader,
    Site,
    Unread,
    dtype_of,
    grid_of,
)
from splitv_onnx.passes.rules.pipelines.reading.tabulating import tabulated

_MOST_STEPS = 2**15
_MOST_MIXED = 256
"""Categories of a one-hot that meets other columns, and is then a table of their square."""
WIDE = 256
"""Arithmetic on a tensor of more columns is batched already."""


def mapped(op_type: str, operands: Sequence[Array], dtype: Dtype, settings: Settings = ()) -> Grid:
    """Apply an op to grids and constants, which broadcast."""
    shape = np.broadcast_shapes(*(each.shape for each in operands))
    known: dict[tuple[object, ...], Array | None] = {}
    results, steps = list[Column](), 0
    for each in zip(*(np.broadcast_to(array, shape).flat for array in operands), strict=True):
        column: Column | None = _as_finite(op_type, each, dtype, settings, known)
        if column is None:
            column, steps = _as_step(op_type, each, dtype, settings), steps + 1
            if steps > _MOST_STEPS:
                raise Unread(f"works on more than {_MOST_STEPS:,} columns")
        results.append(column)
    return grid_of(results, shape)


def _as_finite(
    op_type: str,
    operands: Sequence[Any],
    dtype: Dtype,
    settings: Settings,
    known: dict[tuple[object, ...], Array | None],
) -> Finite | None:
    first, *others = (each for each in operands if isinstance(each, Column))
    if not isinstance(first, Finite) or not all(
        isinstance(each, Finite) and each.key is first.key for each in others
    ):
        return None
    if any(isinstance(each, Finite) and each.hot is not first.hot for each in others):
        if first.key.cases > _MOST_MIXED + 1:
            return None
        spelled = [Finite(o.key, o.spelled_out()) if isinstance(o, Finite) else o for o in operands]
        return _as_finite(op_type, spelled, dtype, settings, {})
    # The columns of a one-hot matrix share their levels, and so are worked out once.
    name = tuple(id(each.levels) if isinstance(each, Finite) else repr(each) for each in operands)
    if name not in known:
        arrays = list(map(_as_array, operands))
        known[name] = levels.evaluate(op_type, arrays, dtype, settings)
    result = known[name]
    return None if result is None else Finite(first.key, result, first.hot)


def _as_array(operand: Any) -> Any:
    if isinstance(operand, str):
        return np.array(operand, TEXT)  # numpy's own strings drop a trailing NUL.
    return operand.levels if isinstance(operand, Finite) else operand


def _as_step(op_type: str, operands: Sequence[Any], dtype: Dtype, settings: Settings) -> Column:
    columns = [each for each in operands if isinstance(each, Column)]
    if any(is_one_hot(each, _MOST_MIXED) for each in columns):
        raise Unread("mixes a wide one-hot matrix with other columns")
    if dtype != TEXT and all(each.dtype != TEXT for each in columns):
        return Step(dtype, op_type, operands, settings)
    if op_type == "Where":
        return _replaced(*operands)
    words = [each for each in operands if isinstance(each, str)]
    if op_type == "Equal" and words and not columns[0].needs:
        return Finite(Vocabulary(columns[0], words), np.array([True, False]))
    raise Unread("works on text")


def _replaced(condition: object, chosen: object, other: object) -> Replaced:
    """Read a Where that imputes text: it keeps a column, but for some of its words."""
    if isinstance(condition, Finite) and isinstance(condition.key, Vocabulary):
        key, holds = condition.key, condition.spelled_out()
        kept, word = (chosen, other) if holds[-1] else (other, chosen)
        if kept is key.column and isinstance(word, str):
            pairs = zip(key.words, holds, strict=False)
            return Replaced(key.column, {old: word for old, each in pairs if each != holds[-1]})
    raise Unread("works on text")


def converted(grid: Grid, dtype: Dtype) -> Grid:
    if grid.flat[0].dtype == dtype:
        return grid
    return mapped("Cast", [grid], dtype, (("to", int(ir.DataType.from_numpy(dtype))),))


def _elementwise(site: Site) -> Grid:
    node, output = site.node, site.node.outputs[0]
    operands = []
    for at, value in enumerate(node.inputs[: 1 if node.op_type == "CastLike" else None]):
        constant = site.constant(at) if value else np.array(None)
        if constant is None:
            assert value is not None
            # Broadcasting takes one row for any number, where the Concats of a result would not.
            if not facts.same_dim(value, 0, output, 0) or facts.rank_of(value) != facts.rank_of(
                output
            ):
                raise Unread("broadcasts over the rows")
        operands.append(site.grid(at) if constant is None else constant)
    is_batched = all(map(site.reading.is_source, site.record.operands))
    shape = np.broadcast_shapes(*(each.shape for each in operands))
    if not site.record.operands or shape[0] != 1 or (is_batched and np.prod(shape) > WIDE):
        raise Unread
    if node.op_type in ("Cast", "CastLike"):
        return converted(operands[0], dtype_of(output))
    if may_refuse(node, site.reading.context):
        raise Unread("may refuse its input")
    if node.op_type not in levels.KNOWN and (grid := tabulated(site)) is not None:
        return grid
    if node.op_type == "Div" and dtype_of(output).kind != "f":
        raise Unread
    if node.op_type == "Clip" and set(site.record.operands) != {node.inputs[0]}:
        raise Unread
    site.record.is_exact = not has_trait(node, Trait.APPROXIMATE)
    settings = tuple(sorted((name, each.value) for name, each in node.attributes.items()))
    return mapped(node.op_type, operands, dtype_of(output), settings)


def _matrix(site: Site, *dtypes: Dtype) -> Grid:
    """On other ranks these ops take their lists along other axes."""
    grid = site.grid()
    if grid.ndim != 2:
        raise Unread("reads no matrix")
    if dtypes and grid.flat[0].dtype not in dtypes:
        raise Unread("reads a type that it does not take")
    return grid


def _scale(site: Site) -> Grid:
    grid = _matrix(site)
    offset, scale = (np.array(site.get(name, ()), FLOAT) for name in ("offset", "scale"))
    if offset.size != scale.size or offset.size not in (1, grid.size):
        raise Unread("has lists that do not fit its input")
    if grid.flat[0].dtype != DOUBLE:
        return mapped("Scaler", [converted(grid, FLOAT), offset, scale], FLOAT)
    centred = mapped("Sub", [grid, offset.astype(DOUBLE)], DOUBLE)
    return converted(mapped("Mul", [centred, scale.astype(DOUBLE)], DOUBLE), FLOAT)


def _impute(site: Site) -> Grid:
    grid = _matrix(site, FLOAT, INT64)
    dtype = grid.flat[0].dtype
    kind = "float" if dtype == FLOAT else "int64"
    fills = np.array(site.get(f"imputed_value_{kind}s", ()), dtype)
    if not fills.size:
        raise Unread("has no values of its input's type")
    mark = f"replaced_value_{kind}", site.get(f"replaced_value_{kind}", dtype.type(0).item())
    return mapped("Imputer", [grid, fills if fills.size == grid.size else fills[0]], dtype, (mark,))


def _binarize(site: Site) -> Grid:
    """`x > t` is `x - t > 0`, so that lanes of any thresholds join. It refuses a NaN."""
    grid, threshold = _matrix(site, FLOAT), np.array(site.get("threshold", 0), FLOAT)
    if not np.isfinite(threshold):
        raise Unread("has an infinite threshold")
    grid = mapped(
        "Binarizer", [mapped("Sub", [grid, threshold], FLOAT) if threshold else grid], FLOAT
    )
    site.record.watched += [column for column in grid.flat if isinstance(column, Step)]
    return grid


def _normalize(site: Site) -> Grid:
    grid = _matrix(site)
    if any(map(is_one_hot, grid.flat)):
        raise Unread("reads a whole one-hot matrix")
    return grid_of(Normalized(list(grid.flat), site.get("norm", "MAX")).parts, grid.shape)


_ELEMENTWISE = (*ops_with(Trait.ELEMENTWISE | Trait.LOGICAL), "Cast", "CastLike", "IsInf", "IsNaN")
READERS: dict[tuple[str, str], Reader] = {
    **{("", op_type): _elementwise for op_type in _ELEMENTWISE},
    (ML_DOMAIN, "Binarizer"): _binarize,
    (ML_DOMAIN, "Imputer"): _impute,
    (ML_DOMAIN, "Normalizer"): _normalize,
    (ML_DOMAIN, "Scaler"): _scale,
}
