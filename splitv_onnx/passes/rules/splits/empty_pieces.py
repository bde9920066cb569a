"""An empty piece need not be cut.

a, e, b = split(x, [2, 0, 3]); Concat(y, e)  =>  a, b = split(x, [2, 3]); Concat(y)
"""

import dataclasses

import numpy as np
import onnx_ir as ir

from splitv_onnx.graph import checks, facts
from splitv_onnx.graph.editing import Editor
from splitv_onnx.graph.walking import is_op, is_unused
from splitv_onnx.passes.patterns.cutting import Recut, concat_axis
from splitv_onnx.passes.patterns.weights import Array
from splitv_onnx.passes.rewrite.context import Context
from splitv_onnx.passes.rewrite.refusals import (
    keep_checks,
)
from splitv_onnx.passes.rewrite.rule import SPLITS, Decline, Plan, Rule


def _find(node: ir.Node, context: Context) -> Plan | None:
    split = context.split(node)
    if split is None or split.sizes is None:
        return None
    empty = {
        piece: None for piece, size in zip(split.outputs, split.sizes, strict=True) if not size
    }
    if not 0 < len(empty) < len(split.outputs):
        return None
    concats: dict[ir.Node, list[ir.Value | None]] = {}
    for reader in {reader: None for piece in empty for reader in piece.consumers()}:
        others = [value for value in reader.inputs if value not in empty]
        if others and is_op(reader, "Concat") and concat_axis(reader) == split.axis:
            # An empty piece still holds the others to its own dynamic dimensions.
            is_checked = any(
                checks.equal_beside([split.data, v], split.axis) == [] for v in others if v
            )
            concats |= {reader: others} if is_checked else {}
    arrays, gone = {}, set()
    for piece in empty:
        dtype, shape = facts.dtype_of(piece), facts.shape_of(piece)
        numbers = [dim for dim in shape or () if isinstance(dim, int)]
        if not piece.is_graph_output() and all(reader in concats for reader in piece.consumers()):
            gone.add(piece)
        elif dtype and not dtype.is_string() and tuple(numbers) == shape:
            arrays[piece] = np.empty(numbers, dtype.numpy())
            gone.add(piece)
    if not gone and not concats:
        raise Decline("an empty piece of dynamic shape is still read")
    kept = [(s, p) for s, p in zip(split.sizes, split.outputs, strict=True) if p not in gone]
    if all(is_unused(piece) for piece in split.outputs if piece not in empty):
        keep_checks(context, [node])
    recut = Recut(split, [size for size, _ in kept], [piece for _, piece in kept])
    return _DropEmpty(concats, arrays, recut)


@dataclasses.dataclass(frozen=True)
class _DropEmpty(Plan):
    concats: dict[ir.Node, list[ir.Value | None]]
    arrays: dict[ir.Value, Array]
    recut: Recut

    def apply(self, editor: Editor) -> None:
        for concat, inputs in self.concats.items():
            editor.set_inputs(concat, inputs)
        node = self.recut.split.node
        b = editor.builder(node)
        constants = {piece: b.constant(array, "empty") for piece, array in self.arrays.items()}
        editor.insert(b, node)
        editor.forward(constants, node)
        self.recut.apply(editor)


RULE = Rule("empty-pieces", SPLITS, _find)
