"""Save a live net as MindIR, and leave the net and MindSpore as they were."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import mindspore as ms
import numpy as np
import onnx

from splitv_onnx.converters._inputs import Input
from splitv_onnx.converters._mindir import reader
from splitv_onnx.converters._mindir.reader import Saved
from splitv_onnx.converters.mindspore import _scratch, _stand_ins, _wrapping
from splitv_onnx.converters.mindspore._arguments import Call
from splitv_onnx.errors import ModelError

_CALL_STACK = "-" * 20  # Parts MindSpore's message from its C++ and Python call stacks.
_FRAME = re.compile(r"^# \d+ In file (.+?):(\d+).*\n(.*)", re.MULTILINE)
_LIBRARIES = tuple(str(Path(path).parent) + os.sep for path in (ms.__file__, __file__))


def save(cell: Any, inputs: Sequence[Any], folder: Path) -> Saved:
    with _evaluation_mode(cell), _syntax_level_kept():
        ms.export(cell, *inputs, file_name=str(folder / "net"), file_format="MINDIR")
    (path,) = folder.glob("*.mindir")  # A net of over 1 GB gets another name.
    return reader.load(path)


@contextlib.contextmanager
def saved_for_translation(call: Call, inputs: Sequence[Input]) -> Iterator[Saved]:
    """Compile with the dynamic axes unknown, so that no length of the example is baked in."""
    with _scratch.folder() as folder:
        try:
            with _stand_ins.in_place():
                cell = _wrapping.WithKeys(call)
                saved = save(cell, [_placeholder(declared) for declared in inputs], folder)
        except Exception as error:  # The net's own code may raise anything.
            raise ModelError(_explain(error)) from error
        yield saved


def _placeholder(declared: Input) -> Any:
    shape = [dim if isinstance(dim, int) else None for dim in declared.shape]
    dtype = onnx.helper.tensor_dtype_to_np_dtype(declared.dtype)
    static = ms.Tensor(np.zeros([dim or 0 for dim in shape], dtype))
    return ms.Tensor(shape=shape, dtype=static.dtype) if None in shape else static


def _explain(error: Exception) -> str:
    """Give the cause and the user's own lines that led to it, without MindSpore's call stacks."""
    cause = str(error).partition(_CALL_STACK)[0].strip() or str(error).strip()
    places = [
        f"\n  at {path}:{line}: {code.strip()}"
        for path, line, code in _FRAME.findall(str(error))
        if not path.startswith(_LIBRARIES)
    ]
    return f"MindSpore cannot compile the net: {cause}{''.join(dict.fromkeys(places))}"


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
