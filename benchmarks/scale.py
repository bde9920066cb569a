"""Time and peak memory of the program on very large models. Needs Linux or macOS.

Run `python -m benchmarks.scale`, or name some of its cases. It needs 8 GB in the temporary folder.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

import numpy as np
import onnx
from onnx import helper, numpy_helper

FLOAT = onnx.TensorProto.FLOAT
WIDTH = 16
COMMANDS = (
    "convert --target custom --no-verify",
    "convert --target custom",
    "optimize --target standard --no-verify",
    "optimize --target custom --no-verify",
)


def write(
    path: Path, nodes: list[onnx.NodeProto], weights: list[onnx.TensorProto], width: int
) -> None:
    x = helper.make_tensor_value_info("x", FLOAT, ["batch", width])
    y = helper.make_tensor_value_info(nodes[-1].output[0], FLOAT, ["batch", None])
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


def external(data: BinaryIO, name: str, array: np.ndarray) -> onnx.TensorProto:
    tensor = onnx.TensorProto(name=name, data_type=FLOAT, dims=array.shape)
    tensor.data_location = onnx.TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value=Path(data.name).name)
    tensor.external_data.add(key="offset", value=str(data.tell()))
    tensor.external_data.add(key="length", value=str(data.write(array.data)))
    return tensor


def heavy(path: Path, megabytes: int) -> None:
    """Layers of 16 MB each, with their weights as external data."""
    block = np.random.default_rng(0).standard_normal((2048, 2048), np.float32) / 45
    nodes, weights, last = [], [], "x"
    with path.with_suffix(".bin").open("wb") as data:
        for k in range(megabytes // 16):
            weights.append(external(data, f"w{k}", block))
            nodes += [
                helper.make_node("Split", [last], [f"a{k}", f"b{k}"], axis=1, num_outputs=2),
                helper.make_node("Concat", [f"b{k}", f"a{k}"], [f"c{k}"], axis=1),
                helper.make_node("MatMul", [f"c{k}", f"w{k}"], [last := f"m{k}"]),
            ]
    write(path, nodes, weights, 2048)


def lookups(path: Path, all_rows: list[int]) -> None:
    """For each field a Slice, a Cast, a lookup in its own table and a Reshape, then a Concat."""
    block = np.random.default_rng(0).standard_normal((max(all_rows), WIDTH), np.float32)
    lists = {f"at{k}": [k] for k in range(len(all_rows) + 1)} | {"row": [-1, WIDTH]}
    weights = [numpy_helper.from_array(np.array(each), name) for name, each in lists.items()]
    nodes = []
    with path.with_suffix(".bin").open("wb") as data:
        for k, rows in enumerate(all_rows):
            weights.append(external(data, f"table{k}", block[:rows] + np.float32(k)))
            nodes += [
                helper.make_node("Slice", ["x", f"at{k}", f"at{k + 1}", "at1"], [f"s{k}"]),
                helper.make_node("Cast", [f"s{k}"], [f"id{k}"], to=onnx.TensorProto.INT64),
                helper.make_node("Gather", [f"table{k}", f"id{k}"], [f"g{k}"]),
                helper.make_node("Reshape", [f"g{k}", "row"], [f"r{k}"]),
            ]
    nodes.append(helper.make_node("Concat", [f"r{k}" for k in range(len(all_rows))], ["y"], axis=1))
    write(path, nodes, weights, len(all_rows))


def fields(path: Path, count: int) -> None:
    lookups(path, [20 + k % 100 for k in range(count)])


def tables(path: Path, megabytes: int) -> None:
    """32 tables of about equal size."""
    rows = megabytes * 2**20 // (32 * 4 * WIDTH)
    lookups(path, [rows + k for k in range(32)])


CASES: dict[str, tuple[Callable[[Path, int], None], str, tuple[int, ...]]] = {
    "deep": (deep, "nodes", (10, 10_000, 100_000)),
    "wide": (wide, "outputs of one split", (1000, 10_000)),
    "heavy": (heavy, "MB of weights", (240, 2400)),
    "fields": (fields, "fields", (500, 1500, 5000)),
    "tables": (tables, "MB of tables", (400, 4096)),
}

# A child's peak memory starts from its parent's, so the program is started by a small process.
LAUNCHER = """import resource, subprocess, sys
subprocess.run([sys.executable, "-m", "splitv_onnx", *sys.argv[1:]], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


def measure(command: str, source: Path) -> str:
    """Give the time and the peak memory, and after `optimize` the nodes and the bytes written."""
    with tempfile.TemporaryDirectory() as folder:
        words = [*command.split(), str(source), "-o", str(output := Path(folder, "out.onnx"))]
        start = time.perf_counter()
        peak = int(subprocess.check_output([sys.executable, "-c", LAUNCHER, *words]))
        seconds = time.perf_counter() - start
        cell = f"{seconds:.1f} s, {peak / (2**20 if sys.platform == 'darwin' else 2**10):,.0f} MB"
        if command.startswith("optimize"):
            nodes = len(onnx.load(output, load_external_data=False).graph.node)
            cell += f"; nodes: {nodes:,}, size: {size(output.parent) / size(source.parent):.1%}"
    return cell


def size(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.iterdir())


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scale", description=__doc__)
    parser.add_argument("names", nargs="*", default=CASES, metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--only", choices=("convert", "optimize"), default="")
    options = parser.parse_args()
    if unknown := set(options.names) - set(CASES):
        parser.error(f"there is no case {min(unknown)}; choose from {', '.join(CASES)}")
    commands = [command for command in COMMANDS if command.startswith(options.only)]
    print("| Model |", " | ".join(f"`{command}`" for command in commands), "|")
    print("|---|" + "--:|" * len(commands))
    for build, unit, counts in map(CASES.__getitem__, options.names):
        for count in counts:
            with tempfile.TemporaryDirectory() as folder:
                build(source := Path(folder, "model.onnx"), count)
                row = [measure(command, source) for command in commands]
            print(f"| {count:,} {unit} |", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main()
