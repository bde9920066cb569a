"""The options that say what to run a model on: `--input`, `--shape`, `--library`, `--provider`."""

import argparse
from collections.abc import Sequence
from typing import TypeVar

import onnx_ir as ir

from splitv_onnx.checking.inputs.columns import as_feeds
from splitv_onnx.checking.inputs.given import Shapes
from splitv_onnx.checking.per_request import RequestRows
from splitv_onnx.cli import arguments
from splitv_onnx.cli.arrays import read_arrays
from splitv_onnx.errors import UsageError
from splitv_onnx.runtime import other_libraries, sessions
from splitv_onnx.runtime.running import Feeds
from splitv_onnx.spec import format_sizes

_T = TypeVar("_T")


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--input",
        metavar="NAME=FILE",
        action="append",
        default=[],
        help="an input to run on, as .npy or .pb; or several, as an .npz or a folder of "
        "input_N.pb; those left out are made up",
    )
    parser.add_argument(
        "--shape",
        metavar="NAME=SHAPE",
        action="append",
        default=[],
        help="the shape at which to run an input, like x=64,10; optimize also tunes for it",
    )
    parser.add_argument(
        "--library",
        metavar="PATH",
        action="append",
        default=[],
        help="another custom-op library that the model needs: its file, or the word "
        + other_libraries.EXTENSIONS,
    )


def declare_provider(parser: argparse.ArgumentParser, purpose: str = "where to run") -> None:
    parser.add_argument(
        "--provider",
        type=str.lower,
        choices=sessions.PROVIDERS,
        default="cpu",
        help=f"{purpose} (default cpu)",
    )


def read(options: argparse.Namespace, model: ir.Model, rows: RequestRows) -> tuple[Feeds, Shapes]:
    """Give the arrays and the shapes that the user chose, with one row of per-request inputs."""
    other_libraries.paths_of(options.library)
    names = [str(value.name) for value in model.graph.inputs if not value.is_initializer()]
    arrays = _by_name([pair for text in options.input for pair in read_arrays(text, names)], names)
    arrays, shapes = as_feeds(model, arrays), {}
    for name, dims in _by_name(
        list(map(arguments.parse_named_shape, options.shape)), names
    ).items():
        shapes[name] = [dim for dim in dims if isinstance(dim, int)]
        if shapes[name] != dims:
            raise UsageError(f"the shape of '{name}' needs a number for every dimension")
        if name in arrays:
            raise UsageError(f"input '{name}' has both an --input and a --shape; give one")
    return rows.shortened(model, arrays, shapes)


def _by_name(pairs: Sequence[tuple[str | None, _T]], names: list[str]) -> dict[str, _T]:
    named: dict[str, _T] = {}
    for name, item in pairs:
        if name is None and len(names) != 1:
            raise UsageError(
                f"say which input is meant, as NAME=...; they are {format_sizes(names)}"
            )
        if (name := name or names[0]) in named:
            raise UsageError(f"input '{name}' is given twice")
        named[name] = item
    return named
