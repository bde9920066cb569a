"""The nodes, names and constants of a graph and its subgraphs, and what is overwritten in each."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx
from onnx import helper

from splitv_onnx.converters._mindir.tensors import LOST, Tensor, UnsupportedError

SMALL = 64  # Constants up to this size are axes, shapes, pads and scales, and not weights.
_UNNAMED = "constant"


@dataclasses.dataclass
class Block:
    """The nodes of the graph or of a subgraph."""

    nodes: list[onnx.NodeProto] = dataclasses.field(default_factory=list)
    names: set[str] = dataclasses.field(default_factory=set)
    lengths: dict[str, Tensor] = dataclasses.field(default_factory=dict)
    writes: dict[Tensor, Tensor] = dataclasses.field(default_factory=dict)
    """Each tensor from outside that the block overwrites, and its other value: the former one
    while the block is open, and the block's last once it is closed."""
    pins: dict[str, tuple[int, str]] = dataclasses.field(default_factory=dict)
    """The dynamic input axes that work at one length only, that length, and the place."""


class Blocks:
    def __init__(self) -> None:
        self.block = Block()
        self.constants: dict[str, npt.NDArray[Any]] = {}
        self.scope = ""
        self._small: dict[object, Tensor] = {}
        self._names = {LOST}
        self._counter = itertools.count()

    def new_name(self, wanted: str) -> str:
        name = wanted
        while name in self._names:
            name = f"{wanted}_{next(self._counter)}"
        self._names.add(name)
        return name

    def constant(self, value: Any, dtype: int | None = None, name: str = _UNNAMED) -> Tensor:
        data = np.asarray(value)
        if dtype is not None:
            with np.errstate(all="ignore"):
                data = data.astype(helper.tensor_dtype_to_np_dtype(dtype))
        is_shared = name == _UNNAMED and data.size <= SMALL
        key = (data.dtype, data.shape, data.tobytes()) if is_shared else None
        if key is None or key not in self._small:
            element_type = helper.np_dtype_to_tensor_dtype(data.dtype)
            self._small[key] = Tensor(self.new_name(name), element_type, data.shape, data)
            self.constants[self._small[key].name] = data
        return dataclasses.replace(self._small[key])

    def add_node(
        self, op_type: str, inputs: Sequence[Tensor | None], count: int, **attrs: Any
    ) -> onnx.NodeProto:
        """Add a node with `count` outputs, inferring nothing."""
        if any(tensor and tensor.name == LOST for tensor in inputs):
            raise UnsupportedError(
                "a tensor that a loop first overwrote in place and then let go of: "
                "write `x = x + y` in the loop instead of `x += y`"
            )
        name = self.new_name(f"{self.scope}{op_type}")
        outputs = [self.new_name(f"{name}:{index}") for index in range(count)]
        names = [tensor.name if tensor else "" for tensor in inputs]
        self.block.nodes.append(helper.make_node(op_type, names, outputs, name, **attrs))
        self.block.names.update(outputs)
        return self.block.nodes[-1]

    def add_results(self, node: onnx.NodeProto, results: Sequence[Tensor]) -> None:
        node.output.extend(x.name for x in results)
        self.block.names.update(node.output)

    def overwrite(self, target: Tensor, value: Tensor) -> None:
        """Make every later reader of `target` see `value`."""
        if target.name not in self.block.names:
            self.block.writes.setdefault(target, dataclasses.replace(target))
        vars(target).update(vars(value))

    @contextlib.contextmanager
    def apart(self, block: Block | None = None) -> Iterator[Block]:
        """Write to a new block meanwhile, or to `block`. Its writes are undone afterwards."""
        outer = self.block
        self.block = inner = block or Block(lengths=dict(outer.lengths))
        if block:
            _swap(block.writes)
        try:
            yield inner
        finally:
            self.block = outer
            _swap(inner.writes)

    def adopt(self, block: Block) -> None:
        """Make a closed block part of the current one."""
        for target, value in block.writes.items():
            self.overwrite(target, value)
        self.block.nodes += block.nodes
        self.block.names |= block.names
        self.block.lengths |= block.lengths
        self.block.pins |= block.pins


def _swap(writes: dict[Tensor, Tensor]) -> None:
    for target, other in writes.items():
        target.__dict__, other.__dict__ = other.__dict__, target.__dict__
