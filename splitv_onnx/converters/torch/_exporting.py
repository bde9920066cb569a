"""One call of a Module: export it with PyTorch's exporter, or run it on other inputs."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import ml_dtypes
import numpy as np
import onnx
import onnx_ir as ir
import onnxscript
import torch
from torch.utils import _pytree as pytree

from splitv_onnx.converters import _quiet
from splitv_onnx.converters._inputs import Array, Feeds
from splitv_onnx.converters.torch._operator import OPERATOR
from splitv_onnx.errors import ModelError, UsageError
from splitv_onnx.graph.domains import DOMAIN, DOMAIN_VERSION, OP_TYPE
from splitv_onnx.graph.walking import all_nodes

_OPSET = 18  # The one that the exporter's translations are written for.


def _write_split_v(x: Any, size_splits: Sequence[int], split_dim: int) -> Any:
    op = onnxscript.opset18
    if all(isinstance(size, int) for size in size_splits):
        sizes = op.Constant(value_ints=size_splits)
    else:
        vectors = [
            op.Constant(value_ints=[size]) if isinstance(size, int) else op.Reshape(size, [1])
            for size in size_splits
        ]
        sizes = op.Concat(*vectors, axis=0)
    attributes = {"split_dim": split_dim, "num_split": len(size_splits)}
    node = ir.node(OP_TYPE, [x, sizes], attributes, domain=DOMAIN, num_outputs=len(size_splits))
    # onnxscript's own way to call an operator cannot give it a varying number of outputs.
    onnxscript.evaluator.default().nodes.append(node)
    return node.outputs


def _write_chunks(x: Any, split_size: Any, dim: int = 0) -> Any:
    """onnxscript's constant folding crashes on a piece size that is no constant, so hide those."""
    if isinstance(split_size, int):
        return onnxscript.opset18.SplitToSequence(x, split_size, axis=dim)
    node = ir.node("SplitToSequence", [x, split_size], {"axis": dim}, domain=DOMAIN)
    onnxscript.evaluator.default().nodes.append(node)
    return node.outputs[0]


def _cause(error: BaseException) -> str:
    """Skip the exporter's and its passes' wrappers, which say only at which step it failed."""
    cause = error.__cause__ or error
    return (
        _cause(cause) if isinstance(cause, ir.passes.PassError) and cause.__cause__ else str(cause)
    )


class _PieceCounter(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.counts: list[int] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if func in (torch.split, torch.chunk, torch.Tensor.split, torch.Tensor.chunk):
            self.counts.append(len(result))
        return result


class Call:
    def __init__(self, module: Any, inputs: Sequence[Any]) -> None:
        if not isinstance(module, torch.nn.Module):
            raise UsageError(f"module must be a torch.nn.Module, got {type(module).__name__}")
        self._module = module
        self._first_run: tuple[list[int], int] | None = None
        self._leaves, self._structure = pytree.tree_flatten(tuple(inputs))
        self._tensors = [leaf for leaf in self._leaves if isinstance(leaf, torch.Tensor)]
        if not self._tensors:
            raise UsageError("give an example tensor for each input: export(module, x, ...)")

    def translate(self, **options: Any) -> onnx.ModelProto:
        """Give a model in which each `split_v` is a bare SplitV node."""
        with self._evaluating(), _quiet.silenced():
            try:
                program = torch.onnx.export(
                    self._module,
                    self._arguments(self._tensors),
                    dynamo=True,
                    opset_version=_OPSET,
                    custom_translation_table={
                        OPERATOR: _write_split_v,
                        torch.ops.aten.split.Tensor: _write_chunks,
                    },
                    verbose=False,
                    **options,
                )
            except Exception as error:  # The module's own code may raise anything.
                raise ModelError(f"PyTorch cannot export the module: {_cause(error)}") from error
        for node in all_nodes(program.model):
            if node.op_identifier() == (DOMAIN, "SplitToSequence", ""):
                node.domain = ""
        program.model.opset_imports[DOMAIN] = DOMAIN_VERSION
        model: onnx.ModelProto = program.model_proto
        return model

    def example(self, model: onnx.ModelProto) -> Feeds:
        names = [value.name for value in model.graph.input]
        if len(names) != len(self._tensors):
            raise UsageError(
                "only tensors can be checked as inputs: pass a dynamic number as a tensor, "
                "or pass verify=False"
            )
        return dict(zip(names, map(_array, self._tensors), strict=True))

    def run(self, feeds: Feeds) -> list[Array]:
        tensors = list(map(_tensor, feeds.values(), self._tensors))
        with self._evaluating(), torch.no_grad(), _PieceCounter() as counter:
            result = self._module(*self._arguments(tensors))
        outputs = [_array(leaf) for leaf in pytree.tree_leaves(result) if leaf is not None]
        self._first_run = self._first_run or (counter.counts, len(outputs))
        # An export reads as many pieces as the example has, and has as many outputs. With more
        # pieces and the same outputs it may be silently wrong, so that is still compared.
        counts, output_count = self._first_run
        has_fewer = any(map(operator.lt, counter.counts, counts))
        if has_fewer or (counter.counts != counts and len(outputs) != output_count):
            raise ValueError("split or chunk gives another number of pieces than on the example")
        return outputs

    def _arguments(self, tensors: Sequence[Any]) -> Any:
        remaining = iter(tensors)
        leaves = [next(remaining) if isinstance(x, torch.Tensor) else x for x in self._leaves]
        return pytree.tree_unflatten(leaves, self._structure)

    @contextlib.contextmanager
    def _evaluating(self) -> Iterator[None]:
        """Layers may differ in mode, as frozen ones do, so each gets its own back."""
        training = [layer for layer in self._module.modules() if layer.training]
        try:
            for layer in training:
                layer.training = False
            yield
        finally:
            for layer in training:
                layer.training = True


def _array(value: Any) -> Array:
    tensor = torch.as_tensor(value)
    if tensor.dtype == torch.bfloat16:  # PyTorch cannot hand this type to numpy, or take it back.
        return np.array(tensor.float().numpy(force=True), ml_dtypes.bfloat16)
    return np.array(tensor.numpy(force=True))


def _tensor(array: Array, like: Any) -> Any:
    dtype = np.float32 if like.dtype == torch.bfloat16 else array.dtype
    return torch.from_numpy(np.array(array, dtype)).to(like.device, like.dtype)
