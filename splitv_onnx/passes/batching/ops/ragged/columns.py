"""Arithmetic on the columns of lanes that lie end to end.

To reduce them, lanes are padded to one width with what cannot change the result: copies of their
own last column for a maximum, and zeros for a sum. So a NaN or an infinity stays in its lane.
"""

import itertools
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.passes.batching.lanes.own_axes import inserted
from splitv_onnx.passes.batching.lanes.packer import Packer
from splitv_onnx.passes.batching.lanes.steps import Packed
from splitv_onnx.passes.batching.lanes.stretches import along_last_axis, side_by_side
from splitv_onnx.passes.batching.program.shapes import Shape, core, with_length
from splitv_onnx.passes.batching.program.terms import Term
from splitv_onnx.passes.patterns.weights import Array


class Columns:
    """The lanes' last axis, which is moved to the front where a Gather must copy long runs."""

    def __init__(self, p: Packer, rows: Shape, widths: Sequence[int], is_in_front: bool) -> None:
        self._p, self.program, self._rows = p, p.program, rows
        self.widths, self.ones = list(widths), [1] * len(widths)
        self.starts = list(itertools.accumulate(widths, initial=0))
        self._last = len(rows or (1,))
        self.axis = 0 if is_in_front else self._last

    def read(self, values: Sequence[ir.Value], widths: Sequence[int]) -> Term:
        """Give the values end to end at these widths, to which one of a single column spreads."""
        if facts.stored_tensor(values[0]) is not None:
            arrays = (np.ravel(np.asarray(facts.constant_of(value))) for value in values)
            return self.constant(np.concatenate(list(map(np.broadcast_to, arrays, widths))))
        term, starts = side_by_side(self._p, values, self._rows)
        term = self.program.transpose(term, inserted(range(self._last), self.axis, self._last))
        is_wide = (len(core(self._p.dims[value])) > len(self._rows) for value in values)
        places = (
            s + np.arange(w) * step for s, w, step in zip(starts, widths, is_wide, strict=True)
        )
        return self._picked(term, np.concatenate(list(places)))

    def placed(self, term: Term, values: Sequence[ir.Value], widths: Sequence[int]) -> Packed:
        order = [axis for axis in range(self._last + 1) if axis != self.axis]
        term = self.program.transpose(term, (*order, self.axis))
        return along_last_axis(term, dict(zip(values, widths, strict=True)))

    def constant(self, vector: Array) -> Term:
        return self.program.constant(vector.reshape(inserted([1] * self._last, self.axis, -1)))

    def apply(self, op: str, *operands: Term) -> Term:
        return self.program.elementwise(op, operands)

    def spread(self, term: Term) -> Term:
        """Give each column its lane's one."""
        return self._picked(term, np.repeat(np.arange(len(self.widths)), self.widths))

    def padded(self, term: Term, with_zeros: bool = False) -> Term:
        """Give [lanes, the greatest width, rows]. onnxruntime is slow along a short first axis."""
        steps, widths = np.arange(max(self.widths)), np.array(self.widths)[:, None]
        places = np.array(self.starts[:-1])[:, None] + np.minimum(steps, widths - 1)
        if with_zeros and min(self.widths) < max(self.widths):
            places = np.where(steps < widths, places, self.starts[-1])
            pads = np.zeros((2, len(term.shape)), np.int64)
            pads[1, 0] = 1
            shape = with_length(term.shape, 0, self.starts[-1] + 1)
            term = self.program.op("Pad", [term, self.program.constant(pads.ravel())], shape)
        return self._picked(term, places)

    def reduced(self, op: str, term: Term) -> Term:
        padded = self.padded(term, with_zeros=op in ("ReduceL2", "ReduceSum"))
        return self.program.op(op, [padded], (padded.shape[0], *padded.shape[2:]), axes=(1,))

    def _picked(self, term: Term, places: Array) -> Term:
        first, axis = int(places.flat[0]), self.axis
        if np.array_equal(places, first + np.arange(places.size)):
            return self.program.slice(term, axis, first, first + places.size)
        shape = (*term.shape[:axis], *places.shape, *term.shape[axis + 1 :])
        ids = self.program.constant(places.astype(np.int64))
        return self.program.op("Gather", [term, ids], shape, axis=axis)
