"""Small models, in sessions with bound inputs and outputs."""

import itertools
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import onnx_ir as ir
import onnxruntime as ort

import splitv_onnx as sv
from splitv_onnx.graph.builder import Builder, Names

from ..kernel.buffers import Tensor

Array = npt.NDArray[Any]
Feeds = Mapping[str, Array]
Run = Callable[[], Any]
"""Gives its output. Where there are several feeds, each call takes the next."""


def bound(
    write: Callable[..., ir.Value],
    feeds: Sequence[Feeds],
    output: Tensor,
    threads: int,
    constants: Feeds | None = None,
) -> Run:
    """Run what `write(builder, **inputs)` gives. With no function, only a kernel can run our ops."""
    constants = constants or {}
    b = Builder(18, Names(), "node", initializers=True)
    inputs = {n: ir.val(n, ir.tensor(a).dtype, a.shape) for n, a in feeds[0].items()}
    stored = {n: ir.val(n, const_value=_placeholder(n, a)) for n, a in constants.items()}
    result = write(b, **inputs, **stored)
    result.name, result.dtype = "y", ir.DataType.FLOAT
    graph = ir.Graph(
        list(inputs.values()),
        [result],
        nodes=b.nodes,
        initializers=[*b.initializers, *stored.values()],
        opset_imports={"": 18, "ai.splitv": 1},
        name="fused",
    )
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.register_custom_ops_library(sv.get_library_path())
    values = list(map(ort.OrtValue.ortvalue_from_numpy, constants.values()))
    options.add_external_initializers(list(constants), values)
    source = ir.to_proto(ir.Model(graph, ir_version=9)).SerializeToString()
    session = ort.InferenceSession(source, options, ["CPUExecutionProvider"])

    bindings = [session.io_binding() for _ in feeds]
    for binding, each in zip(bindings, feeds, strict=True):
        for name, array in each.items():
            binding.bind_cpu_input(name, array)
        binding.bind_ortvalue_output("y", output.value)
    turns = in_turns(bindings)

    def run(_borrowed: object = (values, feeds)) -> Array:
        session.run_with_iobinding(next(turns))
        return output.array

    return run


def in_turns(items: Sequence[Any]) -> Iterator[Any]:
    """Give the first, and then all for ever, in an order that no other contestant has warmed."""
    return itertools.chain(items[:1], itertools.cycle(random.sample(items, len(items))))


def empty_run(threads: int) -> Run:
    """What a session's call costs with nothing to do."""
    feeds = [{"x": np.zeros(0, np.float32)}]
    return bound(lambda b, x: b.op("Identity", x), feeds, Tensor((0,), "float32"), threads)


def check(runs: Mapping[str, Run], expected: Array, output: Tensor) -> None:
    for name, run in runs.items():
        output.array.fill(np.nan)
        actual = np.asarray(run()).reshape(expected.shape)
        np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-4, err_msg=name)


def _placeholder(name: str, array: Array) -> ir.TensorProtocol:
    """Keeps a large table out of the serialized model."""
    dtype, shape = ir.tensor(array).dtype, ir.Shape(array.shape)
    return ir.ExternalTensor(name, 0, array.nbytes, dtype, shape=shape, name=name)
