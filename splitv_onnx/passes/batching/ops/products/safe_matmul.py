"""A MatMul in a form that the runtimes get right.

Before 1.32, onnxruntime's MatMul cannot broadcast a length of 1 to a length of 0. So no operand is
left to broadcast along a dynamic axis.
"""

import dataclasses

import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.builder import Builder
from splitv_onnx.passes.batching.lanes.packer import Packer
from splitv_onnx.passes.batching.program.shapes import Shape, core, product, static_size
from splitv_onnx.passes.batching.program.terms import Program, Term, Unwritable

_HIGHEST_PORTABLE_RANK = 4
"""Beyond it, OpenCV 4 multiplies wrongly, and OpenCV 5 crashes."""
_DYNAMIC_SLICE_OPSET = 10


def matmul(p: Packer, left: Term, right: Term, shape: Shape) -> Term:
    if p.is_portable and len(shape) > _HIGHEST_PORTABLE_RANK:
        raise Unwritable
    program = p.program
    dynamic = [axis for axis, dim in enumerate(shape[:-2]) if not isinstance(dim, int)]
    # With one matrix on the right, onnxruntime broadcasts nothing.
    if not dynamic or not core(right.shape[:-2]):
        return program.op("MatMul", [left, right], shape)
    padded = [
        program.reshape(term, (1,) * (len(shape) - len(term.shape)) + term.shape)
        for term in (left, right)
    ]
    has_lane_matrices = static_size(right.shape) is not None and not core(padded[1].shape[1:-2])
    if has_lane_matrices and left.shape[:-1] == shape[:-1] and p.can_copy_lengths:
        return _with_rows_merged(program, left, right, shape)
    for position, term in enumerate(padded):
        if axes := tuple(axis for axis in dynamic if term.shape[axis] == 1):
            if program.opset < _DYNAMIC_SLICE_OPSET:
                raise Unwritable
            write, attributes = _Sliced(position, axes), {"sliced": position}
            return program.add(Term("MatMul", tuple(padded), shape, left.dtype, attributes, write))
    return program.op("MatMul", [left, right], shape)


def _with_rows_merged(program: Program, left: Term, right: Term, shape: Shape) -> Term:
    flat, width = (shape[0], product(shape[1:-1])), shape[-1]
    assert isinstance(width, int)
    operands = [
        program.reshape(left, (*flat, left.shape[-1])),
        program.reshape(right, (shape[0], *right.shape[-2:])),
    ]
    term = program.op("MatMul", operands, (*flat, width))
    return program.add(Term("Reshape", (term, left), shape, term.dtype, {}, _Unmerged(width)))


@dataclasses.dataclass(frozen=True)
class _Unmerged:
    """Give a product the rows of its left operand again."""

    width: int

    def __call__(self, b: Builder, flat: ir.Value, left: ir.Value) -> ir.Value:
        facts.undeclare_doubtful([left])
        rows = b.value("rows")
        b.slice(b.op("Shape", left), 0, 0, -1, rows)
        shape = b.op("Concat", rows, b.integers([self.width]), axis=0)
        return b.op("Reshape", flat, shape, allowzero=1)


@dataclasses.dataclass(frozen=True)
class _Sliced:
    """Slice an operand to the other's lengths, which keeps it whole unless the other is empty."""

    position: int
    axes: tuple[int, ...]

    def __call__(self, b: Builder, *operands: ir.Value) -> ir.Value:
        shared, other = operands[self.position], operands[1 - self.position]
        facts.undeclare_doubtful([other])
        starts, axes = b.integers([0] * len(self.axes)), b.integers(self.axes)
        sliced = b.op("Slice", shared, starts, b.op("Gather", b.op("Shape", other), axes), axes)
        return b.op("MatMul", *(sliced if each is shared else each for each in operands))
