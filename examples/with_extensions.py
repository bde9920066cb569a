"""One model that uses an op of onnxruntime-extensions and SplitV: upper-case words, then cut."""

import splitv_onnx as sv  # Before onnxruntime, whose telemetry it turns off.

# isort: split
import numpy as np
import onnx
import onnxruntime
import onnxruntime_extensions
from onnx import helper

nodes = [
    helper.make_node("StringUpper", ["words"], ["upper"], domain="ai.onnx.contrib"),
    *sv.SplitV([1, -1], 0, 2).to_nodes("upper", ["first", "others"], target="custom"),
]
words, *pieces = (
    helper.make_tensor_value_info(name, onnx.TensorProto.STRING, [None])
    for name in ("words", "first", "others")
)
model = helper.make_model(
    helper.make_graph(nodes, "first_word", [words], pieces),
    opset_imports=[helper.make_opsetid("", 18), helper.make_opsetid("ai.onnx.contrib", 1)],
    ir_version=8,
)
model = sv.convert(model, target="custom")  # Adds SplitV's import and its fallback function.

options = onnxruntime.SessionOptions()
options.register_custom_ops_library(onnxruntime_extensions.get_library_path())
session = sv.session(model, sess_options=options)
for piece in session.run(None, {"words": np.array(["get", "/models", "200"])}):
    print(piece.tolist())
