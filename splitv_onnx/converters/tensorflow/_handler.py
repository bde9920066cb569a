"""What tf2onnx writes for TensorFlow's SplitV and TFLite's SPLIT_V."""

from __future__ import annotations

from typing import Any

import numpy as np
import onnx

from splitv_onnx.errors import ModelError
from splitv_onnx.graph.record import DOMAIN, OP_TYPE


def split_v_handler(graph: Any, node: Any, *_: Any) -> None:
    """Pass this to tf2onnx as `custom_op_handlers={"SplitV": (split_v_handler, [])}`.

    It keeps the sizes as they are, -1 included. Give tf2onnx's model to `splitv_onnx.convert`,
    which checks them and writes each split for a target.
    """
    data, sizes, _axis = node.input
    axis = _constant_axis(node)
    if graph.get_dtype(sizes) != onnx.TensorProto.INT64:
        sizes = graph.make_node("Cast", [sizes], attr={"to": onnx.TensorProto.INT64}).output[0]
    graph.replace_inputs(node, [data, sizes])
    node.type, node.domain = OP_TYPE, DOMAIN
    node.attr.clear()
    node.set_attr("split_dim", axis)
    node.set_attr("num_split", len(node.output))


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
