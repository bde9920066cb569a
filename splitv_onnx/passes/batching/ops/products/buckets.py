"""Small layers of any shapes in standard ops: their inputs are gathered into buckets of one depth.

A short lane is filled up with copies of its own last input, which share that input's weights.
Zeros would not do: zero times an infinity is NaN, and so is zero times a neighbour's NaN.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from splitv_onnx.passes.batching.lanes.packer import Packer
from splitv_onnx.passes.batching.lanes.steps import Style
from splitv_onnx.passes.batching.ops.products.safe_matmul import matmul
from splitv_onnx.passes.batching.program.shapes import Shape, product, with_length
from splitv_onnx.passes.batching.program.terms import Program, Term
from splitv_onnx.passes.patterns.linear import Linear
from splitv_onnx.passes.patterns.weights import Array

_FILLINGS = (np.inf, 2.0, 1.5, 1.2, 1.0)
"""Limits to try, on how many times its own depth a lane may take up."""


class Lane(NamedTuple):
    number: int
    linear: Linear
    start: int
    """Where its input is, along the data's last axis."""

    @property
    def depth(self) -> int:
        return len(self.linear.matrix)

    @property
    def width(self) -> int:
        return int(self.linear.matrix.shape[1])


class Products(NamedTuple):
    term: Term
    axis: int
    """The axis along which the lanes' results lie end to end."""
    lanes: list[Lane]


def apply_layers(p: Packer, data: Term, lanes: Sequence[Lane]) -> Products:
    """Give the products with their biases, in whichever order of lanes is cheapest."""
    rows = data.shape[:-1]
    if p.style() is Style.ROWS:
        write, axis = _summed, len(rows)
    else:
        # Two dynamic lengths could not be told apart again, so only the last moves behind.
        axis = len(rows) - 1 if sum(not isinstance(dim, int) for dim in rows) > 1 else 0
        write = _multiplied
        data = p.program.transpose(data, (*range(axis), len(rows), *range(axis, len(rows))))
    ways = [write(p, data, axis, _buckets(lanes, filling)) for filling in _FILLINGS]
    best = min(ways, key=lambda way: p.view.costs.of_program([way.term], [data]).prod())
    if all(lane.linear.bias is None for lane in lanes):
        return best
    biases = [np.zeros(x.width) if x.linear.bias is None else x.linear.bias for x in best.lanes]
    with_ones = [-1 if each == best.axis else 1 for each in range(len(data.shape))]
    bias = np.concatenate(biases, dtype=np.float32).reshape(with_ones)
    term = p.program.elementwise("Add", [best.term, p.program.constant(bias)])
    return best._replace(term=term)


def _buckets(lanes: Sequence[Lane], filling: float) -> list[list[Lane]]:
    tops: dict[int, int] = {}
    top = 0
    for depth in sorted({lane.depth for lane in lanes}, reverse=True):
        top = tops[depth] = top if 0 < top <= depth * filling else depth
    return [
        [lane for lane in lanes if tops[lane.depth] == top] for top in dict.fromkeys(tops.values())
    ]


def _multiplied(p: Packer, data: Term, axis: int, buckets: list[list[Lane]]) -> Products:
    """Keep the rows behind the lanes, where each input is one long run to gather."""
    program, lanes = p.program, list(itertools.chain(*buckets))
    front, behind, width = data.shape[:axis], data.shape[axis + 1 :], _widest(lanes)
    parts = []
    for bucket in buckets:
        inputs = _gathered(program, data, axis, _columns(bucket))
        inputs = program.reshape(inputs, (*inputs.shape[: axis + 2], product(behind)))
        shape = with_length(inputs.shape, axis + 1, width)
        parts.append(matmul(p, _weights(program, bucket, width), inputs, shape))
    term = program.concat(parts, axis)
    if front:  # A Reshape keeps two dynamic lengths only where they lead.
        term = program.transpose(term, (*range(axis), axis + 2, axis, axis + 1))
        front, behind, axis = (*front, *behind), (), axis + 1
    term = program.reshape(term, (*front, len(lanes) * width, *behind))
    return _unpadded(program, term, axis, lanes, np.arange(len(lanes) * width).reshape(-1, width))


def _summed(p: Packer, data: Term, axis: int, buckets: list[list[Lane]]) -> Products:
    """Keep the lanes last. For a few rows, that beats a matrix product's price for each lane."""
    program, lanes = p.program, list(itertools.chain(*buckets))
    rows, width = data.shape[:-1], _widest(lanes)
    parts = []
    for bucket in buckets:
        inputs = _gathered(program, data, axis, _columns(bucket).T[:, None])
        weights = program.transpose(_weights(program, bucket, width), (2, 1, 0))
        terms = program.op("Mul", [inputs, weights], (*rows, *weights.shape))
        parts.append(program.op("ReduceSum", [terms], (*rows, width, len(bucket)), axes=(axis,)))
    term = program.concat(parts, axis + 1)
    places: Array = np.arange(len(lanes) * width)
    if all(lane.width == width for lane in lanes):
        term = program.transpose(term, (*range(axis), axis + 1, axis))
    else:
        places = places.reshape(width, -1).T
    term = program.reshape(term, (*rows, places.size))
    return _unpadded(program, term, axis, lanes, places.reshape(-1, width))


def _unpadded(
    program: Program, term: Term, axis: int, lanes: list[Lane], places: Array
) -> Products:
    """Drop the results that only made lanes equally wide. `places` has a row for each lane."""
    if sum(lane.width for lane in lanes) == places.size:
        return Products(term, axis, lanes)
    # A Gather can put the lanes back in order at no cost.
    pairs = sorted(zip(lanes, places, strict=True), key=lambda pair: pair[0].number)
    picks = np.concatenate([own[: lane.width] for lane, own in pairs])
    return Products(_gathered(program, term, axis, picks), axis, [lane for lane, _ in pairs])


def _gathered(program: Program, data: Term, axis: int, picks: Array) -> Term:
    shape: Shape = (*data.shape[:axis], *picks.shape, *data.shape[axis + 1 :])
    if data.shape[axis] == picks.size:
        # Lanes of one depth that fill the data need at most a Transpose.
        if np.array_equal(picks.ravel(), np.arange(picks.size)):
            return program.reshape(data, shape)
        if picks.ndim == 3 and np.array_equal(picks.T.ravel(), np.arange(picks.size)):
            lanes = program.reshape(data, (*data.shape[:axis], picks.shape[2], picks.shape[0]))
            return program.reshape(program.transpose(lanes, (*range(axis), axis + 1, axis)), shape)
    return program.op("Gather", [data, program.constant(picks.astype(np.int64))], shape, axis=axis)


def _widest(lanes: Sequence[Lane]) -> int:
    return max(lane.width for lane in lanes)


def _columns(lanes: Sequence[Lane]) -> Array:
    steps = np.arange(max(lane.depth for lane in lanes))
    return np.array([lane.start + np.minimum(steps, lane.depth - 1) for lane in lanes])


def _weights(program: Program, lanes: Sequence[Lane], width: int) -> Term:
    shape = (len(lanes), width, max(lane.depth for lane in lanes))

    def filled() -> Array:
        weights = np.zeros(shape, np.float32)
        for own, lane in zip(weights, lanes, strict=True):
            *others, last = lane.linear.matrix
            share = last / (shape[2] - len(others))
            own[: lane.width, : lane.depth] = lane.linear.matrix.T
            # A share that underflows would turn an infinity into NaN.
            own[: lane.width, len(others) :] = np.where(share == 0, last, share)[:, None]
        return weights

    outputs = tuple(lane.linear.output for lane in lanes)
    return program.later(outputs, shape, ir.DataType.FLOAT, filled)
