"""The options that say what to run a model on: `--input`, `--shape` and `--provider`."""

import argparse
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
import onnx_ir as ir

from splitv_onnx.checking.user_inputs import Array, check_given
from splitv_onnx.cli import arguments
from splitv_onnx.errors import UsageError
from splitv_onnx.runtime import sessions
from splitv_onnx.runtime.running import Feeds
from splitv_onnx.spec import format_sizes

PROVIDERS = {"cpu": sessions.CPU, "cuda": sessions.CUDA}

_T = TypeVar("_T")


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--input",
        metavar="NAME=FILE.npy",
        action="append",
        default=[],
        help="an input to run on, or an .npz of several; those left out are made up",
    )
    parser.add_argument(
        "--shape",
        metavar="NAME=SHAPE",
        action="append",
        default=[],
        help="the shape of a made-up input, like x=1,3,640,640",
    )


def declare_provider(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--provider", type=str.lower, choices=PROVIDERS, default="cpu")


def read(options: argparse.Namespace, model: ir.Model) -> tuple[Feeds, dict[str, list[int]]]:
    """Give the arrays and the shapes that the user chose, checked against the model."""
    names = [str(value.name) for value in model.graph.inputs if not value.is_initializer()]
    arrays = _by_name([pair for text in options.input for pair in _read_arrays(text)], names)
    shapes = {}
    for name, dims in _by_name(
        list(map(arguments.parse_named_shape, options.shape)), names
    ).items():
        shapes[name] = [dim for dim in dims if isinstance(dim, int)]
        if shapes[name] != dims:
            raise UsageError(f"the shape of '{name}' needs a number for every dimension")
        if name in arrays:
            raise UsageError(f"input '{name}' has both an --input and a --shape; give one")
    check_given(model, arrays, shapes)
    return arrays, shapes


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


def _read_arrays(text: str) -> list[tuple[str | None, Array]]:
    # Both the name and the path may hold "=", so cut where the rest is a file.
    cuts = [(text[:at], text[at + 1 :]) for at, c in enumerate(text) if c == "="]
    readings = [(name, Path(file).expanduser()) for name, file in [*cuts, ("", text)]]
    name, path = next((pair for pair in readings if pair[1].is_file()), readings[0])
    if not path.is_file():
        raise UsageError(f"the input file '{path}' does not exist")
    try:
        with path.open("rb") as file:
            loaded = np.load(file, allow_pickle=False)
            if isinstance(loaded, np.ndarray):
                return [(name or None, _native(loaded))]
            if not name:
                return [(key, _native(loaded[key])) for key in loaded]
            return [(name, _native(loaded[loaded.files[0] if len(loaded) == 1 else name]))]
    except KeyError:
        raise UsageError(f"'{path}' holds no array named '{name}'") from None
    except (AttributeError, EOFError, MemoryError, ValueError, zipfile.BadZipFile) as error:
        raise UsageError(
            f"'{path}' is not a whole .npy or .npz file of numbers or text; "
            "write it with numpy.save, from an array that holds no Python objects"
        ) from error


def _native(array: Array) -> Array:
    return array.astype(array.dtype.newbyteorder("="), order="C", copy=False)
