"""OneHots of any depths are one comparison of the ids with the numbers of their columns."""

import dataclasses
from collections.abc import Hashable
from typing import Self

import numpy as np
import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.passes.batching.cost.work import Load, Work
from splitv_onnx.passes.batching.lanes.packer import Packer
from splitv_onnx.passes.batching.lanes.steps import Group, Own, Packed, Style
from splitv_onnx.passes.batching.lanes.view import View
from splitv_onnx.passes.batching.ops.ragged.columns import Columns
from splitv_onnx.passes.batching.ops.registry import (
    LaneOp,
    Stop,
    entry,
    operands_of,
    parts_of,
)
from splitv_onnx.passes.batching.program.shapes import (
    Shape,
    core,
)
from splitv_onnx.passes.patterns.weights import identity_of

_WRAPS_OPSET = 11


@entry("OneHot")
@dataclasses.dataclass(frozen=True, eq=False)
class OneHot(LaneOp):
    rows: Shape
    off_and_on: Hashable
    dtype: ir.DataType | None
    depth: Own[int]

    is_ragged = is_heavy = True
    oldest_opset = _WRAPS_OPSET
    is_portable = False

    @classmethod
    def match(cls, node: ir.Node, view: View) -> Self:
        (ids, _, values), shape = operands_of(node), view.dims[node.outputs[0]]
        depth, dtype = shape[-1], facts.dtype_of(ids)
        if facts.front_axis(node.outputs[0], node.attributes.get_int("axis", -1)) != len(shape) - 1:
            raise Stop("whose new axis is not the last")
        if not isinstance(depth, int) or facts.constant_of(values) is None:
            raise Stop("whose depth or values are computed")
        if (
            dtype not in (ir.DataType.INT32, ir.DataType.INT64)
            or facts.stored_tensor(ids) is not None
        ):
            raise Stop("whose ids are constant, or not integers")
        return cls(*parts_of(node, 1), core(shape[:-1]), identity_of(values), dtype, depth)

    def write(self, p: Packer, group: Group) -> Packed:
        steps, program = self.peers(group), p.program
        c = Columns(p, self.rows, [s.depth for s in steps], p.style() is not Style.ROWS)
        ids = c.read(group.operand(0), c.ones)
        whole, flag = ids.dtype.numpy(), ir.DataType.BOOL
        is_negative = program.elementwise(
            "Less", [ids, program.constant(np.zeros((), whole))], flag
        )
        laps = program.elementwise("Cast", [is_negative], ids.dtype, to=int(ids.dtype))
        ids = c.apply("Add", ids, c.apply("Mul", laps, c.constant(np.array(c.widths, whole))))
        numbers = c.constant(np.concatenate([np.arange(w, dtype=whole) for w in c.widths]))
        is_hot = program.elementwise("Equal", [c.spread(ids), numbers], flag)
        values = np.asarray(facts.constant_of(self.nodes[0].inputs[2]))
        dtype = ir.DataType.from_numpy(values.dtype)
        if values.tolist() == [0, 1]:
            term = program.elementwise("Cast", [is_hot], dtype, to=int(dtype))
        else:
            off, on = (program.constant(np.array(value)) for value in values)
            term = program.elementwise("Where", [is_hot, on, off], dtype)
        return c.placed(term, [step.value for step in steps], c.widths)

    def is_exact(self) -> bool:
        return True

    @classmethod
    def work(cls, load: Load) -> Work:
        return {"node": 2, "slow element": load.size, **load.written()}
