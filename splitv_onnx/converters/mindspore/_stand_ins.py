"""What MindSpore compiles in place of its splits while a net is saved for translation.

Its SplitV forgets the rank of a dynamic input, which breaks the layers after it; its chunk
refuses a dynamic axis; and `ops.split` is a row of slices.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any
from unittest import mock

from mindspore import ops
from mindspore.ops import auto_generate
from mindspore.ops.function import array_func

from splitv_onnx import spec
from splitv_onnx.converters._mindir.schema import DYNAMIC, UNKNOWN_RANK


def _pieces(x: dict[str, Any], axis: int, lengths: Sequence[spec.Dim]) -> dict[str, Any]:
    """Describe the pieces as MindSpore's inference wants them."""
    shapes = [list(x["shape"]) for _ in lengths]
    if UNKNOWN_RANK not in x["shape"]:
        for shape, length in zip(shapes, lengths, strict=True):
            shape[axis] = DYNAMIC if length is None else length
    return {"shape": tuple(shapes), "dtype": (x["dtype"],) * len(shapes), "value": None}


def _length(x: dict[str, Any], axis: int) -> int | None:
    if UNKNOWN_RANK in x["shape"]:
        return None
    length: int = x["shape"][spec.resolve_axis(axis, len(x["shape"]))]
    return None if length == DYNAMIC else length


class _SplitV(ops.PrimitiveWithInfer):  # type: ignore[misc]
    def __init__(self, original: Any) -> None:
        super().__init__("SplitVStandIn")
        for name in ("size_splits", "split_dim", "num_split"):
            self.add_prim_attr(name, getattr(original, name))

    def __infer__(self, x: dict[str, Any]) -> dict[str, Any]:
        spec.check_sizes(self.size_splits, self.num_split)
        lengths = spec.piece_lengths(self.size_splits, _length(x, self.split_dim))
        return _pieces(x, self.split_dim, lengths)


class _Chunk(ops.PrimitiveWithInfer):  # type: ignore[misc]
    def __init__(self, _: Any) -> None:
        super().__init__("ChunkStandInView")

    def __infer__(
        self, x: dict[str, Any], chunks: dict[str, Any], dim: dict[str, Any]
    ) -> dict[str, Any]:
        count, axis = chunks["value"], dim["value"]
        spec.check_num_split(count)
        length = _length(x, axis)
        if not length:
            return _pieces(x, axis, [length] * count)
        size = -(-length // count)
        return _pieces(x, axis, [min(size, length - start) for start in range(0, length, size)])


_split_with_size = auto_generate.SplitWithSize()
_split_tensor = auto_generate.SplitTensor()


def _by_sizes(x: Any, sizes: Any, axis: int) -> Any:
    return _split_with_size(x, sizes, axis)


def _by_piece_length(x: Any, size: int, axis: int) -> Any:
    return _split_tensor(x, size, axis)


@contextlib.contextmanager
def in_place() -> Iterator[None]:
    with contextlib.ExitStack() as patches:
        for original, stand_in in ((ops.SplitV, _SplitV), (auto_generate.ChunkView, _Chunk)):
            # The compiler takes `_clone()` for a primitive with this flag. That reaches every
            # instance, wherever the net keeps it, and changes none.
            hooks: dict[str, Any] = {
                "__setattr_flag__": True,
                "_clone": lambda self, new=stand_in: new(self),
            }
            patches.enter_context(mock.patch.multiple(original, create=True, **hooks))
        patches.enter_context(
            mock.patch.multiple(
                array_func, _split_sub_tensors=_by_sizes, _split_int=_by_piece_length
            )
        )
        yield
