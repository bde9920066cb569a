"""Pooling to a given size."""

from __future__ import annotations

import functools
from typing import Any

from splitv_onnx.converters._mindir.builder import Builder
from splitv_onnx.converters._mindir.rules import creation, layout, scalars, windows
from splitv_onnx.converters._mindir.rules.arithmetic import where
from splitv_onnx.converters._mindir.rules.reductions import reduce
from splitv_onnx.converters._mindir.rules.table import rule
from splitv_onnx.converters._mindir.tensors import (
    Index,
    Tensor,
)


def _along(op_type: str, g: Builder, x: Tensor, axis: int, size: Index) -> Tensor:
    """Gather each window as a row of one width, in which a shorter one repeats its last element."""
    length = g.length(x, axis)
    edges = g.math("Mul", layout.unsqueeze(g, creation.count(g, size), 1), length)
    starts = g.math("Div", edges, size)
    lasts = g.math("Div", g.math("Add", edges, scalars.add(g, length, -1)), size)
    width = scalars.add(g, scalars.floor_divide(g, length, size), 2)
    places = g.op("Add", starts, creation.count(g, width))
    rows = g.op("Gather", x, g.op("Min", places, lasts), axis=axis)
    if op_type == "MaxPool":
        return reduce("ReduceMax", g, rows, axis + 1)

    def lined_up(y: Tensor) -> Tensor:
        return layout.reshape(g, y, (*g.lengths(y), *[1] * (x.rank - 1 - axis)))

    total = reduce(
        "ReduceSum", g, where(g, lined_up(g.op("Greater", places, lasts)), 0, rows), axis + 1
    )
    counts = g.math("Add", layout.drop_axis(g, g.op("Sub", lasts, starts), 1), 1)
    return g.math("Div", total, lined_up(counts))


def _adaptive(op_type: str, count: int, g: Builder, x: Tensor, output_size: Any) -> Tensor:
    sizes = g.items(output_size)
    sizes = sizes * count if len(sizes) == 1 else sizes

    def layer(y: Tensor) -> Tensor:
        if set(sizes) == {1}:
            return g.op(f"Global{op_type}", y)
        window = [1] * count
        for k, (length, size) in enumerate(zip(y.shape[2:], sizes, strict=True)):
            if size in (-1, None):
                continue
            if isinstance(length, int) and isinstance(size, int) and not length % size:
                window[k] = length // size
            else:
                y = _along(op_type, g, y, k + 2, size)
        return g.op(op_type, y, kernel_shape=window, strides=window) if max(window) > 1 else y

    return windows.batched(g, x, count, layer)


for _count, _suffixes in enumerate(([""], ["", "Ext"], ["", "Ext"]), start=1):
    rule(f"AdaptiveMaxPool{_count}D")(functools.partial(_adaptive, "MaxPool", _count))
    for _suffix in _suffixes:
        rule(f"AdaptiveAvgPool{_count}D{_suffix}")(
            functools.partial(_adaptive, "AveragePool", _count)
        )
