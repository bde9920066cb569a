"""What each check costs that makes a result refuse what its source refuses. Prints Markdown.

Each is a small model with the check, timed against one without. `python -m models bags` first.
"""

from collections.abc import Callable, Iterator

import numpy as np
import onnx
import onnx_ir
from onnx_ir.passes.common import RemoveUnusedNodesPass

import splitv_onnx as sv
from benchmarks.lane_graphs import lanes
from models.catalogue import BATCHES, MODELS
from models.fields import Feeds
from splitv_onnx import files
from splitv_onnx.graph import guards
from splitv_onnx.graph.editing import Editor
from splitv_onnx.graph.elements import Length
from splitv_onnx.timing import stopwatch

FIELDS = 26
Case = tuple[str, onnx.ModelProto, onnx.ModelProto, Callable[[int], Feeds]]


def _model(inputs: str, body: str) -> onnx.ModelProto:
    header = f'<ir_version: 8, opset_import: ["" : 18]> g ({inputs}) => (int64[?] y)'
    return onnx.parser.parse_model(f"{header} {{ {body} y = Shape(t) }}")


def _lengths() -> Case:
    plain = _model("float[n, 4] x, float[m, 4] z", "t = Neg(x)")
    model = files.load(plain)
    with Editor(model) as editor:
        (x, z), node = model.graph.inputs, model.graph[0]
        b = editor.builder(node)
        guarded = guards.require(b, x, [guards.Equal(Length(x, 0), Length(z, 0))], rank=2)
        editor.insert(b, node)
        editor.set_inputs(node, [guarded])

    def feeds(batch: int) -> Feeds:
        return dict.fromkeys("xz", np.ones((batch, 4), np.float32))

    return "Two lengths are equal", plain, files.to_proto(model), feeds


def _separate_inputs() -> Case:
    names = [f"x{k}" for k in range(FIELDS)]
    inputs = ", ".join(f"int64[n] {name}" for name in names)
    shapes = (
        f"all = Constant <value_ints = [{FIELDS}, -1]> () one = Constant <value_ints = [1, -1]> ()"
    )
    plain = f"c = Concat <axis = 0> ({', '.join(names)}) t = Reshape(c, all)"
    checked = " ".join(f"r{name} = Reshape({name}, one)" for name in names)
    checked += f" t = Concat <axis = 0> ({', '.join(f'r{name}' for name in names)})"
    models = (_model(inputs, f"{shapes} {body}") for body in (plain, checked))

    def feeds(batch: int) -> Feeds:
        return dict.fromkeys(names, np.ones(batch, np.int64))

    return f"{FIELDS} input vectors have one length", *models, feeds


def _up_to(model: onnx.ModelProto, value: str) -> onnx.ModelProto:
    """Keep only the nodes that lead to the value."""
    loaded = files.load(model)
    del loaded.graph.outputs[:]
    loaded.graph.outputs.append(onnx_ir.convenience.create_value_mapping(loaded.graph)[value])
    RemoveUnusedNodesPass()(loaded)
    proto = files.to_proto(loaded)
    proto.graph.node.append(onnx.helper.make_node("Shape", [value], ["measured"]))
    del proto.graph.output[:]
    proto.graph.output.append(onnx.helper.make_tensor_value_info("measured", 7, [None]))
    return proto


def _ids() -> Case:
    source = lanes(FIELDS, 1, "i# = Cast <to = 7> (p#) r# = Gather(u#, i#)", {"u": (100, 8)})
    model = sv.optimize(source, shapes={"x": (1, FIELDS)})
    cast, lookup = (
        next(n for n in model.graph.node if n.op_type == op) for op in ("Cast", "Gather")
    )

    def feeds(batch: int) -> Feeds:
        return {"x": np.ones((batch, FIELDS), np.float32)}

    models = _up_to(model, cast.output[0]), _up_to(model, lookup.input[1])
    return f"Ids lie in their {FIELDS} tables, in standard ops", *models, feeds


def _offsets() -> Case:
    bags = MODELS["bags"]
    model = sv.optimize(bags.path, "custom")
    kernel = next(node for node in model.graph.node if node.op_type == "SplitGather")
    models = _up_to(model, "offsets"), _up_to(model, kernel.input[-1])
    title = f"The offsets of {FIELDS} tables ascend, under `custom`"
    return title, *models, lambda batch: bags.feeds(f"batch {batch}")


def _rows() -> Iterator[str]:
    yield f"| Check | Added µs at batch {' / '.join(map(str, BATCHES))} |\n|---|--:|"
    for title, *models, feeds in (case() for case in (_lengths, _separate_inputs, _ids, _offsets)):
        sessions = [stopwatch.timed_session(model, threads=1) for model in models]
        added = []
        for batch in BATCHES:
            times = stopwatch.interleave(
                sessions, feeds(batch), 1, clock=stopwatch.ONE_THREAD_CLOCK
            )
            added.append(f"{1e6 * np.median(times[1] - times[0]):.0f}")
        yield f"| {title} | {' / '.join(added)} |"


if __name__ == "__main__":
    print(*_rows(), sep="\n")
