"""Save a live net as MindIR, and leave the net and MindSpore as they were."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import mindspore as ms
import numpy as np
import onnx

from splitv_onnx.converters._inputs import Input
from splitv_onnx.converters._mindir import reader
from splitv_onnx.converters._mindir.reader import Saved
from splitv_onnx.converters.mindspore import _scratch, _stand_ins
from splitv_onnx.errors import ModelError

_CALL_STACK = "-" * 20  # Parts MindSpore's message from its C++ and Python call stacks.


class _Fresh(ms.nn.Cell):  # type: ignore[misc]
    """MindSpore caches compiled graphs by Cell. Through this one, the net's cache is untouched."""

    def __init__(self, net: Any) -> None:
        super().__init__(auto_prefix=False)
        self.net = net

    def construct(self, *inputs: Any) -> Any:
        return self.net(*inputs)


def save(net: Any, inputs: Sequence[Any], folder: Path) -> Saved:
    with _evaluation_mode(net), _syntax_level_kept():
        ms.export(_Fresh(net), *inputs, file_name=str(folder / "net"), file_format="MINDIR")
    (path,) = folder.glob("*.mindir")  # A net of over 1 GB gets another name.
    return reader.load(path)


@contextlib.contextmanager
def saved_for_translation(net: Any, inputs: Sequence[Input]) -> Iterator[Saved]:
    """Compile with the dynamic axes unknown, so that no length of the example is baked in."""
    with _scratch.folder() as folder:
        try:
            with _stand_ins.in_place():
                saved = save(net, [_placeholder(declared) for declared in inputs], folder)
        except Exception as error:  # The net's own code may raise anything.
            raise ModelError(_explain(error, inputs)) from error
        yield saved


def _placeholder(declared: Input) -> Any:
    shape = [dim if isinstance(dim, int) else None for dim in declared.shape]
    dtype = onnx.helper.tensor_dtype_to_np_dtype(declared.dtype)
    static = ms.Tensor(np.zeros([dim or 0 for dim in shape], dtype))
    return ms.Tensor(shape=shape, dtype=static.dtype) if None in shape else static


def _explain(error: Exception, inputs: Sequence[Input]) -> str:
    cause = str(error).partition(_CALL_STACK)[0].strip() or str(error).strip()
    message = f"MindSpore cannot compile the net: {cause}"
    if any(isinstance(dim, str) for declared in inputs for dim in declared.shape):
        message += (
            "\nIf the net needs the length of a dynamic axis in Python, as a split into pieces of "
            "one size or a `for` over the axis does, take that axis out of dynamic_axes"
        )
    return message


@contextlib.contextmanager
def _evaluation_mode(net: Any) -> Iterator[None]:
    """Cells may differ in mode, as frozen layers do, so each gets its own back."""
    training = [cell for _, cell in net.cells_and_names() if cell.training]
    try:
        for cell in training:
            cell.add_flags(training=False)
        yield
    finally:
        for cell in training:
            cell.add_flags(training=True)


@contextlib.contextmanager
def _syntax_level_kept() -> Iterator[None]:
    """`mindspore.export` lowers the level, and leaves it so after an error."""
    level = ms.get_context("jit_syntax_level")
    try:
        yield
    finally:
        ms.set_context(jit_syntax_level=level)
