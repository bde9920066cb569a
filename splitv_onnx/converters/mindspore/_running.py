"""Get a net's outputs from MindSpore itself, on any device.

SplitV has a kernel for Ascend alone, so the saved graph is run with `mint.split` in its place.
SparseGatherV2 has none for a CPU, and differs from Gather only in its gradient.
ClipByNorm's kernel for a CPU is wrong past the first row, so its formula is run.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import mindspore as ms
import numpy as np

from splitv_onnx import spec
from splitv_onnx.converters._inputs import Array, Feeds
from splitv_onnx.converters._mindir import branches, reader, schema
from splitv_onnx.converters._mindir.reader import Saved
from splitv_onnx.converters._mindir.schema import REFERENCE, Kind, Message
from splitv_onnx.converters.mindspore import _saving, _scratch, _wrapping
from splitv_onnx.converters.mindspore._arguments import Call

# Older releases saved these for `mint`. Only their successors, the views, run on a CPU.
_SPLITS_WITHOUT_KERNEL = ("Chunk", "SplitTensor", "SplitWithSize")


def run_net(call: Call, feeds: Feeds) -> list[Array]:
    """Compile for these very shapes, with no stand-in, so that the answer owes nothing to ours."""
    inputs = [ms.Tensor(x) for x in feeds.values()]
    return _in_two_tries(
        lambda folder: _run(_saving.save(_wrapping.Flat(call), inputs, folder), feeds, folder)
    )


def run_saved(saved: Saved, feeds: Feeds) -> list[Array]:
    return _in_two_tries(functools.partial(_run, saved, feeds))


def _in_two_tries(run: Callable[[Path], list[Array]]) -> list[Array]:
    """Under numpy 2, the first call into some of MindSpore's libraries fails."""
    with contextlib.suppress(SystemError), _scratch.folder() as folder:
        return run(folder)
    with _scratch.folder() as folder:
        return run(folder)


def _run(saved: Saved, feeds: Feeds, folder: Path) -> list[Array]:
    path = folder / "runnable.mindir"
    path.write_bytes(_runnable(saved).SerializeToString())
    # Copies, since the net may write to its inputs.
    result = ms.nn.GraphCell(ms.load(str(path)))(*(ms.Tensor(x.copy()) for x in feeds.values()))
    return [
        np.array(value.asnumpy() if isinstance(value, ms.Tensor) else value)
        for value in branches.flatten(result)
    ]


def _runnable(saved: Saved) -> Message:
    model = schema.Model()
    model.CopyFrom(saved.model)
    for weight in model.graph.parameter:
        if weight.HasField("external_data"):
            weight.raw_data = reader.array(weight, saved.path.parent).tobytes()
            weight.ClearField("external_data")
    for primitive in model.primitives:
        if primitive.op_type in _SPLITS_WITHOUT_KERNEL:
            primitive.op_type += "View"
    stand_ins = {
        REFERENCE + each.name: functools.partial(
            _STAND_INS[each.op_type],
            attributes={a.name: reader.constant(a) for a in each.attribute},
        )
        for each in model.primitives
        if each.op_type in _STAND_INS
    }
    for graph in (model.graph, *model.functions):
        nodes = list(graph.node)
        del graph.node[:]
        writer = _Writer(model, graph)
        for node in nodes:
            if stand_in := stand_ins.get(node.op_type):
                stand_in(writer, *node.input)
                last = graph.node[-1]
                last.name = last.output[0] = node.output[0]
                last.attribute.extend(node.attribute)
            else:
                graph.node.append(node)
    return model


class _Writer:
    """Appends nodes to a MindIR graph."""

    def __init__(self, model: Message, graph: Message) -> None:
        self._model, self._graph = model, graph
        self._names = (f"{graph.name}:splitv_onnx_{index}" for index in itertools.count())

    def split(self, x: str, attributes: Mapping[str, Any]) -> None:
        sizes, dim = attributes["size_splits"], self._integer(attributes["split_dim"])
        length = self._call("TupleGetItem", self._call("Shape", x), dim)
        rest = self._call("ScalarSub", length, self._integer(spec.explicit_total(sizes)))
        lengths = [rest if size == spec.REST else self._integer(size) for size in sizes]
        self._call("SplitWithSizeView", x, self._call("MakeTuple", *lengths), dim)

    def gather(self, *inputs: str, attributes: Mapping[str, Any]) -> None:
        self._call("Gather", *inputs, self._integer(0))

    def clip(self, x: str, limit: str, attributes: Mapping[str, Any]) -> None:
        listed = np.ravel(attributes["axis"]).tolist()
        rows = x if listed else self._call("Reshape", x, self._call("MakeTuple", self._integer(-1)))
        axes = self._call("MakeTuple", *map(self._integer, listed or [0]))
        keep, skip = self._integer(1, Kind.BOOL), self._integer(0, Kind.BOOL)
        squares = self._call("ReduceSum", self._call("Square", rows), axes, keep, skip)
        length = self._call("Maximum", self._call("Sqrt", squares), limit)
        self._call("Div", self._call("Mul", x, limit), length)

    def _integer(self, value: int, kind: int = Kind.INT64) -> str:
        name = next(self._names)
        node = self._graph.node.add(name=name, output=[name], op_type="Constant")
        node.attribute.add(name="value", type=kind, i=value)
        return name

    def _call(self, op_type: str, *inputs: str) -> str:
        name = next(self._names)
        kind = 1 if op_type in ("TupleGetItem", "MakeTuple") else 2
        self._model.primitives.add(name=f"{name}:op", op_type=op_type, kind=kind)
        self._graph.node.add(
            name=name, output=[name], input=inputs, op_type=f"{REFERENCE}{name}:op"
        )
        return name


_STAND_INS: dict[str, Callable[..., None]] = {
    "SplitV": _Writer.split,
    "SparseGatherV2": _Writer.gather,
    "ClipByNorm": _Writer.clip,
}
