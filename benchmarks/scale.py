"""Time and peak memory of the program on very large models. Needs Linux or macOS.

Run `python -m benchmarks.scale`. It writes about 5 GB to the temporary folder.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

FLOAT = onnx.TensorProto.FLOAT
COMMANDS = (["convert", "--no-verify"], ["convert"], ["optimize", "--no-verify"])


def write(
    path: Path, nodes: list[onnx.NodeProto], weights: list[onnx.TensorProto], width: int
) -> None:
    x, y = (
        helper.make_tensor_value_info(name, FLOAT, ["batch", width])
        for name in ("x", nodes[-1].output[0])
    )
    graph = helper.make_graph(nodes, "large", [x], [y], weights)
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8), path
    )


def deep(path: Path, count: int) -> None:
    """A chain in which one node in ten is a split."""
    nodes, last = [], "x"
    for k in range(count // 10):
        nodes.append(helper.make_node("Split", [last, "sizes"], [f"a{k}", f"b{k}"], axis=1))
        nodes.append(helper.make_node("Concat", [f"b{k}", f"a{k}"], [last := f"c{k}"], axis=1))
        for step in range(8):
            nodes.append(helper.make_node("Neg", [last], [last := f"n{k}_{step}"]))
    write(path, nodes, [numpy_helper.from_array(np.array([3, 5]), "sizes")], 8)


def wide(path: Path, count: int) -> None:
    """One split, an op on each piece, and a Concat."""
    pieces, results = ([f"{letter}{k}" for k in range(count)] for letter in "pr")
    nodes = [helper.make_node("Split", ["x", "sizes"], pieces, axis=1)]
    nodes += [helper.make_node("Neg", [p], [r]) for p, r in zip(pieces, results, strict=True)]
    nodes.append(helper.make_node("Concat", results, ["y"], axis=1))
    write(path, nodes, [numpy_helper.from_array(np.full(count, 2), "sizes")], 2 * count)


def heavy(path: Path, megabytes: int) -> None:
    """Layers of 16 MB each, with their weights as external data."""
    block = np.random.default_rng(0).standard_normal((2048, 2048), np.float32) / 45
    nodes, weights, last = [], [], "x"
    with path.with_suffix(".bin").open("wb") as data:
        for k in range(megabytes // 16):
            tensor = onnx.TensorProto(name=f"w{k}", data_type=FLOAT, dims=block.shape)
            tensor.data_location = onnx.TensorProto.EXTERNAL
            tensor.external_data.add(key="location", value=path.with_suffix(".bin").name)
            tensor.external_data.add(key="offset", value=str(data.tell()))
            data.write(block.data)
            weights.append(tensor)
            nodes += [
                helper.make_node("Split", [last], [f"a{k}", f"b{k}"], axis=1, num_outputs=2),
                helper.make_node("Concat", [f"b{k}", f"a{k}"], [f"c{k}"], axis=1),
                helper.make_node("MatMul", [f"c{k}", f"w{k}"], [last := f"m{k}"]),
            ]
    write(path, nodes, weights, 2048)


# A child's peak memory starts from its parent's, so the program is started by a small process.
LAUNCHER = """import resource, subprocess, sys
subprocess.run([sys.executable, "-m", "splitv_onnx", *sys.argv[1:]], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def measure(command: list[str], source: Path) -> str:
    with tempfile.TemporaryDirectory() as folder:
        words = [*command, str(source), "--target", "custom", "-o", str(Path(folder, "out.onnx"))]
        start = time.perf_counter()
        peak = int(subprocess.check_output([sys.executable, "-c", LAUNCHER, *words]))
        seconds = time.perf_counter() - start
    return f"{seconds:.1f} s, {peak / (2**20 if sys.platform == 'darwin' else 2**10):,.0f} MB"


def main() -> None:
    cases: list[tuple[str, Callable[[Path, int], None], int]] = [
        *(("nodes", deep, count) for count in (10, 10_000, 100_000)),
        *(("outputs of one split", wide, count) for count in (1000, 10_000)),
        *(("MB of weights", heavy, count) for count in (240, 2400)),
    ]
    print("| Model |", " | ".join(f"`{' '.join(command)}`" for command in COMMANDS), "|")
    print("|---|" + "--:|" * len(COMMANDS))
    for unit, build, size in cases:
        with tempfile.TemporaryDirectory() as folder:
            build(source := Path(folder, "model.onnx"), size)
            row = [measure(command, source) for command in COMMANDS]
        print(f"| {size:,} {unit} |", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main()
