"""The primitives that only hand values on, and so must keep their identity."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from splitv_onnx.converters._mindir import branches, functions
from splitv_onnx.converters._mindir.builder import Builder
from splitv_onnx.converters._mindir.reader import MONAD
from splitv_onnx.converters._mindir.tensors import INT64, Tensor, known

GETTERS = ("TupleGetItem", "RealTupleGetItem", "list_getitem", "ListGetItem")


def _load(_: Builder, value: Any, *__: Any) -> Any:
    """Take the value as it is now, whatever is written to it later."""
    return dataclasses.replace(value) if isinstance(value, Tensor) else value


def _item(builder: Builder, sequence: Tensor | Sequence[Any], index: Any) -> Any:
    if isinstance(sequence, Tensor):
        return builder.op("Gather", sequence, builder.cast(index, INT64))
    if not isinstance(index, Tensor) or index.data is not None:
        return sequence[known(index, "an index")]
    first = next((x for x in sequence if not isinstance(x, int)), 0)
    items = [branches.as_tensor(builder, x, first) for x in sequence]
    rows = [builder.op("Unsqueeze", x, builder.vector([0])) for x in items]
    return builder.op("Gather", builder.op("Concat", *rows, axis=0), builder.cast(index, INT64))


def _with_item(_: Builder, sequence: Sequence[Any], index: Any, value: Any) -> tuple[Any, ...]:
    items = list(sequence)
    items[known(index, "an index")] = value
    return tuple(items)


def _pick_function(builder: Builder, index: Tensor, options: Sequence[Any]) -> Any:
    position = builder.op("Mod", index, builder.cast(len(options), index.dtype))
    chosen = options[-1]
    for k, option in enumerate(options[:-1]):
        is_it = builder.op("Equal", position, builder.cast(k, index.dtype))
        chosen = functions.choose(is_it, option, chosen)
    return chosen


def _raise(_: Builder, *__: Any) -> Any:
    raise branches.DeadEndError


PRIMITIVES: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("MakeTuple", "RealMakeTuple", "make_list", "MakeList"), lambda _, *xs: xs),
    **dict.fromkeys(GETTERS, _item),
    **dict.fromkeys(("tuple_setitem", "list_setitem"), _with_item),
    **dict.fromkeys(("Depend", "StopGradient", "stop_gradient", "mutable"), lambda _, x, *__: x),
    **dict.fromkeys(("UpdateState", "Print"), lambda *_: MONAD),
    "JoinedStr": lambda *_: "",
    "ListAppend": lambda _, items, item: (*items, item),
    "Load": _load,
    "Partial": lambda _, function, *bound: functions.bind(function, *bound),
    "Switch": lambda _, *arguments: functions.choose(*arguments),
    "switch_layer": _pick_function,
    "raise": _raise,
}
