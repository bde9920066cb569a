"""Every way to split, each as one SplitV node."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from splitv_onnx import spec
from splitv_onnx.converters._mindir.builder import Builder
from splitv_onnx.converters._mindir.rules import scalars
from splitv_onnx.converters._mindir.rules.indexing import cut_out
from splitv_onnx.converters._mindir.rules.table import rule
from splitv_onnx.converters._mindir.tensors import Index, Tensor, known
from splitv_onnx.graph.domains import DOMAIN, OP_TYPE


def cut(g: Builder, x: Tensor, sizes: Sequence[Index], axis: int) -> tuple[Tensor, ...]:
    """Write the node. Some sizes may be known only at run time."""
    position = spec.resolve_axis(axis, x.rank)
    length = x.shape[position]
    lengths = g.dims(sizes)
    constants = [size for size in sizes if isinstance(size, int)]
    if len(constants) == len(sizes):
        spec.check_sizes(constants, len(sizes))
        if isinstance(length, int):
            sizes = lengths = spec.resolve_sizes(constants, length)
        elif spec.REST not in constants:
            g.equate([length], [sum(constants)])
    if x.data is not None and all(isinstance(n, int) for n in lengths):
        edges = [0, *itertools.accumulate(map(int, lengths))]
        return tuple(cut_out(g, x, {axis: slice(*pair)}) for pair in itertools.pairwise(edges))
    attributes = {"domain": DOMAIN, "split_dim": axis, "num_split": len(sizes)}
    node = g.add_node(OP_TYPE, [x, g.vector(sizes)], len(sizes), **attributes)
    return tuple(
        Tensor(name, x.dtype, x.shape_with(position, piece))
        for name, piece in zip(node.output, lengths, strict=True)
    )


@rule("SplitV SplitVStandIn")
def _split_v(
    g: Builder, x: Tensor, *, size_splits: Sequence[int], split_dim: int, num_split: int
) -> tuple[Tensor, ...]:
    spec.check_sizes(size_splits, num_split)
    return cut(g, x, size_splits, split_dim)


@rule("SplitWithSize SplitWithSizeView")
def _by_sizes(g: Builder, x: Tensor, sizes: Sequence[Index], dim: int) -> tuple[Tensor, ...]:
    return cut(g, x, g.items(sizes), dim)


@rule("SplitTensor SplitTensorView")
def _by_piece_length(g: Builder, x: Tensor, size: int, dim: int) -> tuple[Tensor, ...]:
    length = known(x.shape[dim], "a number of pieces")
    whole, rest = divmod(length, size) if length else (0, 0)
    return cut(g, x, [size] * whole + [rest] * (rest > 0 or whole == 0), dim)


@rule("Chunk ChunkView ChunkStandInView")
def _chunk(g: Builder, x: Tensor, chunks: int, dim: int) -> tuple[Tensor, ...]:
    length = g.length(x, dim)
    size = scalars.floor_divide(g, scalars.add(g, length, chunks - 1), chunks)
    if isinstance(length, int) and length > 0:
        return _by_piece_length(g, x, size, dim)
    return cut(g, x, [size] * (chunks - 1) + [spec.REST], dim)


@rule("Split", ignoring="num_split size_splits")
def equal_parts(g: Builder, x: Tensor, axis: int, output_num: int) -> tuple[Tensor, ...]:
    return cut(g, x, [scalars.floor_divide(g, g.length(x, axis), output_num)] * output_num, axis)


@rule("Unstack UnstackExtView", ignoring="num")
def _unstack(g: Builder, x: Tensor, axis: int) -> tuple[Tensor, ...]:
    pieces = cut(g, x, [1] * known(x.shape[axis], "a number of pieces"), axis)
    return tuple(g.op("Squeeze", piece, g.vector([axis])) for piece in pieces)
