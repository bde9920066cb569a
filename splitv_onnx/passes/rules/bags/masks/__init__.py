"""A sum of looked-up rows under a mask becomes a plain pooled lookup. A mean keeps its division.

Where the mask only hides a row of zeros, it goes. Otherwise it moves to the ids, of which those
that it hides name a new row of zeros. Zeroing the padding row instead would not do: a negative id
can name that row too, and is not hidden.

ReduceSum(Gather(T, ids) * mask)  =>  ReduceSum(Gather([0; T], Gather([1, 2, ...], ids) * mask))
"""

import dataclasses
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import onnx_ir as ir

from splitv_onnx.graph import joined
from splitv_onnx.graph.builder import Builder
from splitv_onnx.graph.editing import Editor
from splitv_onnx.passes.rewrite import refusals
from splitv_onnx.passes.rewrite.context import Context
from splitv_onnx.passes.rewrite.rule import Decline, Finding, OverGraph, Plan, Rule
from splitv_onnx.passes.rules.bags import skipping, tables
from splitv_onnx.passes.rules.bags.masks import reading
from splitv_onnx.passes.rules.bags.masks.reading import MaskedSum
from splitv_onnx.passes.rules.bags.writing import FLOAT, INT64, cast
from splitv_onnx.targets.emitting import Target

_OLDEST_OPSET = 9
_MOST_ROWS = 2**24
"""Row numbers are multiplied by the mask as float32, which SplitGather reads as it is."""
_FEWEST_MOVED = 2


@dataclasses.dataclass(frozen=True)
class _Unmask(Plan):
    dropped: Sequence[MaskedSum]
    moved: Sequence[MaskedSum]

    def apply(self, editor: Editor) -> None:
        made: dict[ir.Value | int, ir.Value] = {}
        for found in (*self.dropped, *self.moved):
            b, table, ids = editor.builder(found.root), *found.lookup()
            if found in self.moved:
                table, ids = _with_mask_on_ids(b, found, made)
            pooled = b.reduce("ReduceSum", b.op("Gather", table, ids), [found.axis])
            if found.root.attributes.get_int("keepdims", 1):
                b.with_axes("Unsqueeze", pooled, [found.axis])
            b.rename_last(found.root.outputs[0])
            editor.replace([found.root], b)


def _with_mask_on_ids(
    b: Builder, found: MaskedSum, made: dict[ir.Value | int, ir.Value]
) -> tuple[ir.Value, ir.Value]:
    """The Gather of the row numbers wraps and refuses ids just as that of the table did."""
    table, ids = found.lookup()
    tensor = tables.stored(table)
    rows, width = tensor.shape.numpy()
    if table not in made:
        zeros = ir.Tensor(np.zeros(width, tensor.dtype.numpy()))
        made[table] = b.stored(joined.join([zeros, tensor], [rows + 1, width]), "table")
    if rows not in made:
        made[rows] = b.constant(np.arange(1, rows + 1, dtype=np.float32), "row_numbers")
    mask = b.op("Not", found.mask) if found.hides_where else found.mask
    spare_axis = found.axis if found.root.op_type == "MatMul" else found.axis + 1
    mask = b.with_axes("Squeeze", cast(b, mask, FLOAT), [spare_axis])
    return made[table], cast(b, b.op("Mul", b.op("Gather", made[rows], ids), mask), INT64)


def _can_drop(found: MaskedSum, context: Context) -> bool:
    row, (table, _) = found.hidden_row(), found.lookup()
    if row is None or skipping.contents(table)[row].any():
        return False
    return refusals.loses_no_check(context, [found.root], found.lookup(), {found.gather})


def _check_move(found: MaskedSum, readers: Counter[ir.Value], context: Context) -> None:
    table, ids = found.lookup()
    array = skipping.contents(table)
    if not 0 < len(array) <= _MOST_ROWS:
        raise Decline("float32 cannot number the rows of its table")
    if found.hides_where is None and not np.isfinite(array).all():
        raise Decline("its table is not finite, so even a masked row can reach the sum")
    skipping.refuse_copy(table, readers[table])
    repeated = {found.gather, found.product}
    refusals.keep_checks(context, [found.root], [table, ids, found.mask], repeated)


def _search(nodes: Sequence[ir.Node], context: Context) -> Iterator[Finding]:
    readable = (node for node in nodes if context.opset(node) >= _OLDEST_OPSET)
    found = list(filter(None, map(reading.read, readable)))
    dropped = [each for each in found if _can_drop(each, context)]
    others = [each for each in found if each not in dropped]
    readers, moved = Counter(each.lookup()[0] for each in others), []
    # The nodes on the ids pay where several lookups then become one SplitGather.
    for each in others if context.target is Target.CUSTOM and len(found) >= _FEWEST_MOVED else ():
        try:
            _check_move(each, readers, context)
            moved.append(each)
        except Decline as reason:
            yield each.root, reason
    if dropped or moved:
        yield (dropped or moved)[0].root, _Unmask(dropped, moved)


RULE = Rule("masks", ("MatMul", "ReduceSum"), OverGraph(_search), regroups=True, can_lose=True)
