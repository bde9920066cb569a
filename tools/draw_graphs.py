"""Draw models side by side, a box for each node: `draw_graphs.py OUT.png A.onnx B.onnx`.

It needs Graphviz's `dot`. The tutorial's picture is made with it.
"""

import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import onnx

_STYLE = """rankdir=LR; nodesep=0.03; ranksep=0.14; fontname=Helvetica; labeljust=l; dpi=80
node [shape=box, style=filled, fontname=Helvetica, fontsize=8, height=0.13, width=0.3,
      margin="0.04,0.01", penwidth=0, fillcolor="#cfe3f5"]
edge [arrowsize=0.3, color="#8a8a8a", penwidth=0.6]"""


def _statements(number: int, path: Path) -> Iterator[str]:
    graph = onnx.load(path, load_external_data=False).graph
    nodes = [node for node in graph.node if node.op_type != "Constant"]
    yield f"subgraph cluster{number} {{ color=white; label={json.dumps(path.name)}"
    makers = {}
    for index, value in enumerate(graph.input):
        makers[value.name] = f"input{number}_{index}"
        yield f'{makers[value.name]} [label={json.dumps(value.name)}, fillcolor="#f5d9a8"]'
    for index, node in enumerate(nodes):
        name = f"node{number}_{index}"
        yield f"{name} [label={json.dumps(node.op_type)}]"
        yield from (f"{makers[each]} -> {name}" for each in node.input if each in makers)
        makers |= dict.fromkeys(node.output, name)
    yield "}"


def main(output: str, *models: str) -> None:
    # Graphviz stacks clusters from the bottom up.
    lines = (line for pair in enumerate(map(Path, models[::-1])) for line in _statements(*pair))
    text = "\n".join(["digraph {", _STYLE, *lines, "}"])
    subprocess.run(["dot", "-Tpng", "-o", output], input=text, text=True, check=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
