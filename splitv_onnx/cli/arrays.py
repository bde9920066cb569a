"""Reading what `--input` names: numpy's files, and the tensors of ONNX's test data sets."""

import re
import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx

from splitv_onnx import files
from splitv_onnx.checking.inputs.given import Array
from splitv_onnx.cli.archives import safe_name
from splitv_onnx.errors import UsageError
from splitv_onnx.text import counted

_NUMBERED = re.compile(r"input_(\d+)\.pb")

Named = tuple[str | None, Array]


def read_arrays(text: str, inputs: Sequence[str]) -> list[Named]:
    """Give each array with the input that it is for, where the text or the file says."""
    # Both the name and the path may hold "=", so cut where the rest is a file.
    cuts = [(text[:at], text[at + 1 :]) for at, c in enumerate(text) if c == "=" and text[at + 1 :]]
    readings = [(name, Path(file).expanduser()) for name, file in [*cuts, ("", text)]]
    name, path = next((pair for pair in readings if pair[1].exists()), readings[0])
    if not path.exists():
        raise UsageError(f"the input file '{path}' does not exist")
    if path.is_dir():
        tensors = sorted(file for file in path.iterdir() if _NUMBERED.fullmatch(file.name))
        if name or not tensors:
            raise UsageError(
                f"'{path}' is a folder: name a file, or give a folder of input_N.pb with no NAME="
            )
        return [_read_tensor(file, "", inputs) for file in tensors]
    if path.suffix.lower() == ".pb":
        return [_read_tensor(path, name, inputs)]
    return _read_numpy(path, name, inputs)


def _read_tensor(path: Path, name: str, inputs: Sequence[str]) -> Named:
    try:
        tensor = onnx.load_tensor(path, "protobuf")
        array = onnx.numpy_helper.to_array(tensor, str(files.in_utf8(path.parent)))
    except OSError:
        raise
    except Exception as error:  # protobuf, onnx and numpy each have their own for a wrong file.
        raise UsageError(
            f"'{path}' is not a whole ONNX tensor; write it with onnx.save_tensor"
        ) from error
    return name or _input_for(tensor.name, path, inputs), _native(array)


def _input_for(own_name: str, path: Path, inputs: Sequence[str]) -> str | None:
    """Many data sets leave their tensors unnamed, or named as in a framework, and go by place."""
    numbered = _NUMBERED.fullmatch(path.name)
    if own_name in inputs or not numbered:
        return own_name if own_name in inputs else None
    if int(numbered[1]) >= len(inputs):
        raise UsageError(f"'{path}' is for no input: the model has {counted(len(inputs), 'input')}")
    return inputs[int(numbered[1])]


def _read_numpy(path: Path, name: str, inputs: Sequence[str]) -> list[Named]:
    """An input may also go by the name that `run -o` would save it under."""
    meant = {safe_name(each): each for each in inputs} | {each: each for each in inputs}
    try:
        with path.open("rb") as file:
            loaded = np.load(file, allow_pickle=False)
            if isinstance(loaded, np.ndarray):
                return [(name or None, _native(loaded))]
            keys = {meant.get(key, key): key for key in loaded}
            if not name:
                return [(each, _native(loaded[key])) for each, key in keys.items()]
            return [(name, _native(loaded[loaded.files[0] if len(loaded) == 1 else keys[name]]))]
    except KeyError:
        raise UsageError(f"'{path}' holds no array named '{name}'") from None
    except (AttributeError, EOFError, MemoryError, ValueError, zipfile.BadZipFile) as error:
        raise UsageError(
            f"'{path}' is not a whole .npy or .npz file of numbers or text; "
            "write it with numpy.save or savez, from arrays that hold no Python objects; "
            "for strings, use .astype(str)"
        ) from error


def _native(array: Array) -> Array:
    if array.dtype.isnative:
        return np.asarray(array, order="C")
    return array.astype(array.dtype.newbyteorder("="), order="C")
