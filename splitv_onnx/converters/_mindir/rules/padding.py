"""Padding, with a constant or with the tensor's own elements."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TypeAlias

from splitv_onnx.converters._mindir.builder import Builder
from splitv_onnx.converters._mindir.rules import creation, layout, scalars
from splitv_onnx.converters._mindir.rules.arithmetic import where
from splitv_onnx.converters._mindir.rules.table import meaning, rule
from splitv_onnx.converters._mindir.tensors import (
    INT64,
    Index,
    Number,
    Tensor,
)

Pairs: TypeAlias = Sequence[Sequence[Index]]


def pad(
    g: Builder, x: Tensor, pairs: Pairs, mode: str = "constant", value: Number | None = None
) -> Tensor:
    """`pairs` holds the amounts before and after each of the last axes. A negative one crops."""
    pairs = [*[(0, 0)] * (x.rank - len(pairs)), *pairs]
    padded = [axis for axis, pair in enumerate(pairs) if tuple(pair) != (0, 0)]
    if not padded:
        return x
    before, after = zip(*pairs, strict=True)
    crops = any(isinstance(amount, int) and amount < 0 for amount in (*before, *after))
    if mode != "constant" and (crops or mode in ("symmetric", "circular")):
        for axis in padded:
            x = g.op(
                "Gather",
                x,
                _sources(g, g.length(x, axis), before[axis], after[axis], mode),
                axis=axis,
            )
        return x
    shape = list(x.shape)
    for axis in padded:
        total = scalars.add(g, *pairs[axis])
        (shape[axis],) = g.dims([scalars.add(g, g.length(x, axis), total)])
    fill = None if value is None else layout.reshape(g, g.cast(value, x.dtype), ())
    return g.op("Pad", x, g.vector([*before, *after]), fill, mode=mode, shape=shape)


def _sources(g: Builder, length: Index, before: Index, after: Index, mode: str) -> Tensor:
    """Give the position that each element of a padded axis is a copy of."""
    total = scalars.add(g, length, scalars.add(g, before, after))
    places, last = g.math("Sub", creation.count(g, total), before), scalars.add(g, length, -1)
    if mode == "circular":
        return g.math("Mod", places, length)
    if mode == "edge":
        return g.math("Min", g.math("Max", places, 0), last)
    repeats_edge = int(mode == "symmetric")
    places = where(g, g.math("Less", places, 0), g.math("Sub", -repeats_edge, places), places)
    mirror = scalars.add(g, scalars.multiply(g, last, 2), repeats_edge)
    return g.math("Min", places, g.math("Sub", g.cast(mirror, INT64), places))


def _paired(g: Builder, amounts: Tensor | Sequence[Index]) -> list[tuple[Index, Index]]:
    flat = [item for amount in g.items(amounts) for item in g.items(amount)]
    return list(zip(flat[::2], flat[1::2], strict=True))


@rule("MirrorPad")
def _mirror(g: Builder, x: Tensor, paddings: Tensor, *, mode: str) -> Tensor:
    modes = {name: name for name in ("reflect", "symmetric")}
    return pad(g, x, _paired(g, paddings), meaning("mode", mode, modes))


@rule("PadV3 ConstantPadND", ignoring="padding_switched", paddings_contiguous=[True])
def _from_last_axis(
    g: Builder,
    x: Tensor,
    paddings: Tensor | Sequence[Index],
    value: Number | None = None,
    *,
    mode: str = "constant",
) -> Tensor:
    modes = {name: name for name in ("constant", "reflect", "edge", "circular")}
    return pad(g, x, _paired(g, paddings)[::-1], meaning("mode", mode, modes), value)


rule("Pad")(lambda g, x, paddings: pad(g, x, _paired(g, paddings)))
for _name, _mode in (("Reflection", "reflect"), ("Replication", "edge")):
    rule(" ".join(f"{_name}Pad{rank}D" for rank in (1, 2, 3)))(
        functools.partial(_from_last_axis, mode=_mode)
    )
