"""The operator `splitv::split_v`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import has_static_value

from splitv_onnx import spec

# As a composite it needs no kernel, gradient or shape function of its own, and an exporter that
# does not know it takes it apart into an ordinary split.
_LIBRARY = torch.library.Library("splitv", "DEF")
_LIBRARY.define("split_v(Tensor x, SymInt[] size_splits, int split_dim) -> Tensor[]")


def _is_rest(size: Any) -> bool:
    return isinstance(size, int) and size == spec.REST


def _split(x: Any, size_splits: Sequence[Any], split_dim: int) -> Any:
    rest = x.shape[split_dim] - sum(size for size in size_splits if not _is_rest(size))
    sizes = [rest if _is_rest(size) else size for size in size_splits]
    return torch.split_with_sizes_copy(x, sizes, split_dim)


_LIBRARY.impl("split_v", _split, "CompositeImplicitAutograd")
OPERATOR = torch.ops.splitv.split_v.default


def split_v(x: Any, size_splits: Sequence[int], split_dim: int) -> list[Any]:
    """Cut `x` along `split_dim` into new tensors of the given sizes. One may be -1, for the rest.

    A size may be computed from a dynamic shape, as in `y.shape[1]`.
    """
    if not isinstance(x, torch.Tensor):
        raise TypeError(f"the input must be a tensor, got {type(x).__name__}")
    if not isinstance(size_splits, tuple | list):
        raise TypeError(f"size_splits must be a tuple or list, got {type(size_splits).__name__}")
    sizes = [
        size
        if isinstance(size, torch.SymInt)
        else spec.as_integer(size, "an element of size_splits")
        for size in size_splits
    ]
    axis = spec.as_integer(split_dim, "split_dim")
    length = x.shape[spec.resolve_axis(axis, x.ndim)]
    # Comparing a symbolic length would fix it to the example's.
    static = [size for size in sizes if has_static_value(size)]
    spec.check_sizes([*static, *[0] * (len(sizes) - len(static))], len(sizes))
    if has_static_value(length) and len(static) == len(sizes):
        spec.resolve_sizes(sizes, length)
    return list(OPERATOR(x, sizes, axis))
