"""What tf2onnx writes for TensorFlow's SplitV and TFLite's SPLIT_V."""

from __future__ import annotations

from typing import Any

import numpy as np
import onnx

from splitv_onnx import spec
from splitv_onnx.errors import ModelError
from splitv_onnx.graph.domains import DOMAIN, OP_TYPE


def split_v_handler(graph: Any, node: Any, *_: Any) -> None:
    """Pass this to tf2onnx as `custom_op_handlers={"SplitV": (split_v_handler, [])}`.

    It keeps a -1 that it cannot resolve. Give tf2onnx's model to `splitv_onnx.convert`,
    which checks them and writes each split for a target.
    """
    data, sizes, _axis = node.input
    axis = _constant_axis(node)
    if resolved := _resolved_sizes(graph, node, axis):
        sizes = graph.make_const(f"{node.name}/resolved", np.array(resolved, np.int64)).output[0]
    elif graph.get_dtype(sizes) != onnx.TensorProto.INT64:
        sizes = graph.make_node("Cast", [sizes], attr={"to": onnx.TensorProto.INT64}).output[0]
    graph.replace_inputs(node, [data, sizes])
    node.type, node.domain = OP_TYPE, DOMAIN
    node.attr.clear()
    node.set_attr("split_dim", axis)
    node.set_attr("num_split", len(node.output))


def _resolved_sizes(graph: Any, split: Any, axis: int) -> tuple[int, ...] | None:
    """TensorFlow knows static lengths that ONNX's inference loses, as after a run-time Reshape."""
    shape, source = graph.get_shape(split.input[0]), split.inputs[1]
    if shape is None or not source.is_const():
        return None
    sizes = source.get_tensor_value()
    try:
        spec.check_sizes(sizes, len(split.output))
        length = shape[spec.resolve_axis(axis, len(shape))]
        return spec.resolve_sizes(sizes, length) if length >= 0 else None
    except ValueError as error:
        raise ModelError(f"SplitV {split.name!r}: {error}") from error


def _constant_axis(split: Any) -> int:
    """TensorFlow's constant folding has run by now, over ranks, static lengths and variables."""
    source = split.inputs[2]
    while source.type in ("Identity", "Cast"):
        source = source.inputs[0]
    if not source.is_const():
        raise ModelError(
            f"the axis of SplitV {split.name!r} is known only at run time, and could not be folded "
            "into a constant: pass it as a Python integer, or choose between splits with tf.cond"
        )
    return int(np.asarray(source.get_tensor_value()).item())
