"""Write a model that holds one SplitV."""

import argparse

from splitv_onnx import files
from splitv_onnx.cli import arguments
from splitv_onnx.cli.console import say
from splitv_onnx.errors import UsageError
from splitv_onnx.splitv import DEFAULT_OPSET, SplitV
from splitv_onnx.text import counted


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--shape", required=True, help="the input's shape, like batch,10; 'unknown' for any rank"
    )
    parser.add_argument("--sizes", required=True, help="like 2,-1,3; -1 is the rest")
    parser.add_argument("--axis", type=int, default=0, help="the axis to cut along (default 0)")
    parser.add_argument("--dtype", default="float32", help="the element type (default float32)")
    parser.add_argument("--opset", type=int, default=DEFAULT_OPSET, help="(default %(default)s)")
    parser.add_argument(
        "--runtime-sizes", action="store_true", help="take the sizes as a second input instead"
    )
    arguments.add_output(parser)


def execute(options: argparse.Namespace) -> int:
    sizes = arguments.parse_sizes(options.sizes)
    shape = None if options.shape == "unknown" else arguments.parse_shape(options.shape)
    try:
        model = SplitV(sizes, options.axis, len(sizes)).to_model(
            shape, options.dtype, options.target, options.opset, runtime_sizes=options.runtime_sizes
        )
    except ValueError as error:
        raise UsageError(str(error)) from error
    files.save(model, options.output)
    pieces = counted(len(sizes), "output")
    say(f"wrote {options.output}: {pieces}, target {options.target}, opset {options.opset}")
    return 0
