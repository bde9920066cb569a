"""How long onnxruntime takes over a node, on one thread: amounts of work, times their rates."""

import math
from collections import Counter
from collections.abc import Callable, Container, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import onnx_ir as ir

from splitv_onnx.graph.traits import Trait, ops_with
from splitv_onnx.passes.batching.cost.rates import NANOSECONDS
from splitv_onnx.passes.batching.program.schedule import Cut, reshape_steps, schedule
from splitv_onnx.passes.batching.program.shapes import Dims, core
from splitv_onnx.passes.batching.program.terms import ABSORBED, CONSTANT, GIVEN, TABLE, Term

Cost = npt.NDArray[np.float64]
"""Nanoseconds in a small, a middling and a large run."""
Work = dict[str, float]
Numbers = tuple[int, ...]

_CACHE_BYTES = 2**19
"""A tensor beyond this size pushes its neighbours out of a core's own cache."""
_SHARED_CACHE_BYTES = 2**23
_VECTOR = 16


class Load(NamedTuple):
    """A node in one run."""

    op: str
    inputs: list[Numbers]
    output: Numbers
    dtype: ir.DataType
    attributes: Mapping[str, Any]
    are_constant: list[bool]

    @property
    def size(self) -> int:
        return math.prod(self.output)

    def written(self) -> Work:
        return traffic(self.size * self.dtype.itemsize)


def traffic(count: float) -> Work:
    far, distant = (
        count * count / (count + 2 * size) for size in (_CACHE_BYTES, _SHARED_CACHE_BYTES)
    )
    return {"byte": count, "far byte": far, "distant byte": distant}


def _runs(count: int, length: int, whole_bytes: float) -> Work:
    """Copy that many runs, all over a tensor of that size."""
    misses = count * whole_bytes / (whole_bytes + 2 * _CACHE_BYTES)
    return {"run" if length > 1 else "lone element": count, "far run": misses}


def cutting(shape: Numbers, axis: int, sizes: Sequence[int], itemsize: float, kind: str) -> Work:
    outer, inner = math.prod(shape[:axis]), math.prod(shape[axis + 1 :])
    whole = math.prod(shape) * itemsize
    work = Counter[str]({"node": 1, kind: len(sizes)})
    for size, count in Counter(sizes).items():
        work.update(_runs(outer * count, size * inner, whole))
    # The parts are small, but too many to stay in the cache for their neighbours.
    written = traffic(whole)
    return {**work, **written, "far part byte": written["far byte"]}


def _concat(load: Load) -> Work:
    axis = load.attributes["axis"]
    sizes = [shape[axis] for shape in load.inputs]
    return cutting(load.output, axis, sizes, load.dtype.itemsize, "joined part")


def _slice(load: Load) -> Work:
    runs = math.prod(load.output[: load.attributes["axis"]])
    whole = math.prod(load.inputs[0]) * load.dtype.itemsize
    misses = _runs(runs, 1, whole)["far run"]
    return {"slice node": 1, "sliced run": runs, "far run": misses, **load.written()}


def _gather(load: Load) -> Work:
    rows = math.prod(load.inputs[0][: load.attributes["axis"]]) * math.prod(load.inputs[1])
    return {"node": 1, "gathered row": rows, **load.written()}


def _transpose(load: Load) -> Work:
    (shape,), perm = load.inputs, load.attributes["perm"]
    ranks = {axis: rank for rank, axis in enumerate(a for a, dim in enumerate(shape) if dim != 1)}
    order = [ranks[axis] for axis in perm if axis in ranks]
    blocks = [a for index, a in enumerate(order) if not index or a != order[index - 1] + 1]
    work = {"transpose node": 1.0, **load.written()}
    if len(blocks) < 2:
        return work
    whole = load.size * load.dtype.itemsize
    if order[-1] == len(order) - 1:
        length = math.prod(dim for dim in core(shape)[blocks[-1] :] if isinstance(dim, int))
        runs = _runs(load.size // length, length, whole)
        return work | {"moved run": load.size // length, "far run": runs["far run"]}
    is_plain = len(blocks) == 2 or (len(blocks) == 3 and blocks[0] == 0)
    kind = "swapped element" if is_plain and load.dtype.itemsize <= 4 else "scattered element"
    return work | {kind: load.size, "far swap": _runs(load.size, 1, whole)["far run"]}


def _elementwise(load: Load) -> Work:
    work = {"node": 1.0, **load.written()}
    if len(load.inputs) > 1 and load.op != "Clip":
        work |= {"broadcasting node": 1, "span": load.size / _span(load)}
    if load.op in ("Mod", "Pow") or (load.op == "Div" and load.dtype.is_integer()):
        is_square = load.op == "Pow" and math.prod(load.inputs[1]) == 1
        work["scalar element" if is_square else "slow element"] = load.size
    elif load.op == "Where":
        work |= {"node": 3, "broadcasting node": 3}
        work["selected element"] = load.size
    elif load.op in ops_with(Trait.APPROXIMATE):
        work["curved element"] = load.size
    elif load.dtype != ir.DataType.FLOAT or load.op in ("Cast", "DequantizeLinear"):
        work["scalar element"] = load.size
    return work


def _span(load: Load) -> int:
    """Give the length of the inner loop: the last axes, as far as they broadcast alike."""
    length, pattern = 1, None
    for back, dim in enumerate(reversed(load.output), 1):
        varies = [back <= len(shape) and shape[-back] != 1 for shape in load.inputs]
        if dim != 1 and varies != (pattern := pattern or varies):
            break
        length *= dim
    return length


def _product(load: Load) -> Work:
    left, right = load.inputs[:2]
    depth = left[-1] if left else 1
    width = load.output[-1] if len(right) > 1 else 1
    count = 1 if len(right) <= 2 else math.prod(load.output[:-2])
    padded = -(-width // _VECTOR) * _VECTOR
    rows = load.size // width
    work = {"product node": 1.0, "product": count, **load.written()}
    work["multiplication"] = rows * depth * padded
    work["product row"] = rows * padded / _VECTOR
    is_packed = load.are_constant[1] and len(right) == 2
    work["weight" if is_packed or rows == count else "packed element"] = count * depth * padded
    if "sliced" in load.attributes:
        copied = math.prod(load.inputs[load.attributes["sliced"]])
        work |= {"node": 2, "slice node": 1, **traffic((load.size + copied) * load.dtype.itemsize)}
    return work | ({"bias row": rows} if len(load.inputs) > 2 else {})


def _reduction(load: Load) -> Work:
    shape, last = load.inputs[0], max(load.attributes["axes"])
    size, inner = math.prod(shape), math.prod(shape[last + 1 :])
    loops = size / (inner if inner > 1 else shape[last])
    return {"reducing node": 1, "reduced row": loops, "reduced element": size}


def _normalization(load: Load) -> Work:
    rows, kind = load.size / load.output[-1], "softmax" if "Softmax" in load.op else "normalized"
    return {"node": 2, f"{kind} row": rows, f"{kind} element": load.size, **load.written()}


def _split_gather(load: Load) -> Work:
    rows = load.output[0] * load.attributes["reads"]
    return {"kernel node": 1, "kernel row": rows, **load.written()}


def _split_matmul(load: Load) -> Work:
    rows, sizes = math.prod(load.output[:-1]), load.attributes["sizes"]
    weights = sum(depth * -(-width // 8) * 8 for depth, width in sizes)
    work = {"kernel node": 1, "kernel row": rows * len(sizes), "kernel product": rows * weights}
    return work | load.written()


_WORK: dict[str, Callable[[Load], Work]] = {
    **dict.fromkeys(ops_with(Trait.RESHAPES), lambda _: {"view": 1}),
    **dict.fromkeys(ops_with(Trait.REDUCES), _reduction),
    **dict.fromkeys(("LayerNormalization", "Softmax", "LogSoftmax"), _normalization),
    **dict.fromkeys((GIVEN, CONSTANT, TABLE, "Identity"), lambda _: {}),
    "epilogue": lambda load: {"bias row": load.size / load.output[-1]},
    ABSORBED: lambda load: {"packed element": load.size},
    "Concat": _concat,
    "Gather": _gather,
    "Gemm": _product,
    "MatMul": _product,
    "Slice": _slice,
    "SplitGather": _split_gather,
    "SplitMatMul": _split_matmul,
    "Transpose": _transpose,
}


def work_of(step: Term | Cut, dims: Dims, run: int) -> Work:
    if isinstance(step, Cut):
        shape = dims.numbers(step.data.shape)[run]
        return cutting(shape, step.axis, step.sizes, step.data.dtype.itemsize, "piece")
    inputs = [dims.numbers(term.shape)[run] for term in step.inputs]
    constant = [term.is_constant for term in step.inputs]
    load = Load(
        step.op, inputs, dims.numbers(step.shape)[run], step.dtype, step.attributes, constant
    )
    return _WORK.get(step.op, _elementwise)(load)


def price(work: Work) -> float:
    return sum(NANOSECONDS[kind] * amount for kind, amount in work.items())


class Costs:
    def __init__(self, dims: Dims) -> None:
        self._dims = dims
        self._known: dict[Hashable, Cost] = {}

    def of(self, step: Term | Cut) -> Cost:
        if isinstance(step, Cut):
            key: Hashable = (step.data.shape, step.data.dtype, step.axis, *step.sizes)
        else:
            operands = tuple(
                (term.shape, term.op == GIVEN and term.is_constant) for term in step.inputs
            )
            axes = map(step.attributes.get, ("axis", "axes", "perm", "reads", "sizes"))
            key = (step.op, step.shape, step.dtype, operands, *axes)
        if key not in self._known:
            runs = range(len(self._dims.numbers(())))
            self._known[key] = np.array([price(work_of(step, self._dims, run)) for run in runs])
        return self._known[key]

    def of_program(self, roots: Iterable[Term], known: Container[Term] = ()) -> Cost:
        return self.of_schedule(schedule(roots, known))

    def of_schedule(self, steps: Iterable[Term | Cut]) -> Cost:
        total = np.zeros(len(self._dims.numbers(())))
        for step in steps:
            if isinstance(step, Term) and step.op == "Reshape":
                is_checked = len(step.inputs) > 1
                count = 3 if is_checked else len(reshape_steps(step.inputs[0].shape, step.shape))
                total += count * NANOSECONDS["view"]
            elif isinstance(step, Cut) or step.inputs:
                total += self.of(step)
        return total
