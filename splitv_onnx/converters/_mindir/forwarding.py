"""The primitives that only hand values on, and so must keep their identity."""

from __future__ import annotations

import dataclasses
import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from splitv_onnx.converters._mindir import branches
from splitv_onnx.converters._mindir.builder import Builder, Tensor
from splitv_onnx.converters._mindir.reader import MONAD
from splitv_onnx.errors import SplitVWarning


class ShapeOfLostRank(tuple[Any, ...]):
    """A shape whose length MindSpore did not know. It may save a negative index into one as 0."""


def _load(_: Builder, value: Any, *__: Any) -> Any:
    """Take the value as it is now, whatever is written to it later."""
    return dataclasses.replace(value) if isinstance(value, Tensor) else value


def _item(builder: Builder, sequence: Sequence[Any], index: Any) -> Any:
    if isinstance(index, Tensor):
        return builder.op("Gather", builder.vector(sequence), index)
    if isinstance(sequence, ShapeOfLostRank) and index == 0 and len(sequence) > 1:
        if builder.scope.endswith("-Dense/"):  # That layer asks for the last length alone.
            return sequence[-1]
        warnings.warn(
            f"{builder.scope or 'the net'} reads shape[0] of a tensor whose rank the file lost, "
            "and MindSpore sometimes saves a negative index there as 0. If the net wrote "
            "shape[-1], the file is wrong: export the live net, or save it with static shapes",
            SplitVWarning,
            stacklevel=1,
        )
    return sequence[index]


def _raise(_: Builder, *__: Any) -> Any:
    raise branches.RaisesError


PRIMITIVES: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("MakeTuple", "make_list", "MakeList"), lambda _, *items: items),
    **dict.fromkeys(("TupleGetItem", "list_getitem", "ListGetItem"), _item),
    **dict.fromkeys(("Depend", "StopGradient", "mutable"), lambda _, value, *__: value),
    **dict.fromkeys(("UpdateState", "Print"), lambda *_: MONAD),
    "JoinedStr": lambda *_: "",
    "Load": _load,
    "Partial": lambda _, function, *bound: functools.partial(function, *bound),
    "Switch": branches.switch,
    "raise": _raise,
}
