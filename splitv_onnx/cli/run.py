"""Run a model, on made-up inputs unless given some, and say which kernel ran."""

import argparse
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from splitv_onnx import files, progress
from splitv_onnx.checking import trials
from splitv_onnx.checking.analysed import AnalysedModel
from splitv_onnx.checking.compare.outputs import is_table
from splitv_onnx.checking.inputs.given import fixed_shapes
from splitv_onnx.checking.per_request import RequestRows
from splitv_onnx.cli import archives, arguments, inputs
from splitv_onnx.cli.console import say
from splitv_onnx.domain.table import OPS, our_nodes
from splitv_onnx.errors import UsageError
from splitv_onnx.graph.domains import OP_TYPE
from splitv_onnx.runtime import library, sessions
from splitv_onnx.text import counted, some_of, table
from splitv_onnx.timing.profiling import KernelCall, profile

_OUTPUTS_SHOWN = 40


def declare(parser: argparse.ArgumentParser) -> None:
    arguments.add_model(parser)
    inputs.declare(parser)
    inputs.declare_provider(parser)
    parser.add_argument("-o", "--output", metavar="OUT.npz", help="save the outputs")


def execute(options: argparse.Namespace) -> int:
    if options.output and files.destination(options.output).suffix.lower() != ".npz":
        raise UsageError(f"outputs are saved as .npz, so '{options.output}' must end in that")
    analysed = AnalysedModel(options.model)
    analysed.refuse_faults()
    given = inputs.read(options, analysed.model, RequestRows())
    arrays, shapes = RequestRows.within(analysed.model).shortened(analysed.model, *given)
    maker = analysed.feed_maker(arrays, shapes)
    providers = [sessions.PROVIDERS[options.provider]]
    with progress.step("running"):
        (feeds, outputs), calls = profile(
            Path(options.model),
            providers,
            lambda session: trials.first_working(session, maker),
            libraries=options.library,
        )
    rows = [_row("input" if n in arrays else "made-up input", n, a) for n, a in feeds.items()]
    rows += [_row("output", name, array) for name, array in list(outputs.items())[:_OUTPUTS_SHOWN]]
    print(table(rows))
    if cut := [
        name for name, shape in fixed_shapes(*given).items() if shape != np.shape(feeds[name])
    ]:
        say(f"the model takes one row of {some_of(cut)}, which stood for the equal rows given")
    if len(outputs) > _OUTPUTS_SHOWN:
        say(f"and {counted(len(outputs) - _OUTPUTS_SHOWN, 'more output')}")
    for line in _kernels(analysed, calls):
        say(f"kernel: {line}")
    if options.output:
        members = archives.members_of(outputs)
        files.write_file(options.output, lambda file: archives.write(file, members))
        for name, saved, _ in members:
            if saved != name:
                say(f"saved '{name}' as '{saved}', since the archive cannot hold that name")
        say(f"wrote {options.output}")
    return 0


def _row(role: str, name: str, value: Any) -> tuple[object, ...]:
    if isinstance(value, np.ndarray):
        return role, name, "string" if value.dtype.kind in "OU" else value.dtype, list(value.shape)
    if isinstance(value, list):
        return role, name, "sequence of maps" if is_table(value) else "sequence", [len(value)]
    return role, name, "map" if isinstance(value, dict) else type(value).__name__, ""


def _kernels(analysed: AnalysedModel, calls: list[KernelCall]) -> Iterator[str]:
    ran = {(call.op_type, call.provider, call.node) for call in calls}
    ours = Counter((op_type, provider) for op_type, provider, _ in ran if op_type in OPS)
    built_in = sum(op_type == "Split" for op_type, _, _ in ran)
    for (op_type, provider), count in sorted(ours.items()):
        kind = "CUDA" if provider == sessions.CUDA else f"CPU ({library.cpu_instruction_set()})"
        subject = counted(count, "split" if op_type == OP_TYPE else f"{op_type} node")
        yield f"{subject} ran on the splitv-onnx native kernel, {kind}"
    held = {node.op_type for node in our_nodes(analysed.model)}
    inlined = held - OPS.keys() if library.find_library() else held
    for op_type in sorted(inlined):
        yield f"{op_type} ran through its fallback, in onnxruntime's own ops"
    if built_in and OP_TYPE not in inlined:
        yield f"{counted(built_in, 'split')} ran on onnxruntime's built-in Split"
    elif not ours and not inlined:
        yield "onnxruntime's own ops ran, and none was a split"
