"""Check the arguments of `export`, and name the net's inputs and their dynamic axes."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Collection, Mapping, Sequence
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np
import onnx

from splitv_onnx.converters._inputs import Array, Feeds, Input
from splitv_onnx.errors import UsageError
from splitv_onnx.spec import Dim

DynamicAxes: TypeAlias = Mapping[str, Mapping[int, str] | Sequence[int]]


@dataclasses.dataclass(frozen=True)
class Slot:
    """Stands for the model's input of this number."""

    index: int


class Call:
    """A net and its arguments. `template` holds a Slot for each tensor of `example`."""

    def __init__(self, net: Any, arguments: Sequence[Any], names: Sequence[str] | None) -> None:
        if not callable(getattr(net, "construct", None)) or isinstance(net, type):
            kind = type(net).__name__
            raise UsageError(f"net must be an instance of mindspore.nn.Cell, got {kind}")
        found: list[tuple[str, Array]] = []
        own = _parameter_names(net, len(arguments)) if arguments else []
        self.net = net
        self.template = tuple(_slotted(*pair, found) for pair in zip(own, arguments, strict=True))
        if not found:
            raise UsageError(
                "give an example of each of the net's inputs, as in export(net, x): at least one "
                "must be a Tensor or a numpy array"
            )
        names = [name for name, _ in found] if names is None else names
        _check_names(names, "input_names")
        if len(names) != len(found):
            raise UsageError(
                f"input_names has {len(names)} names, but there are {len(found)} inputs"
            )
        self.example: Feeds = {name: x for name, (_, x) in zip(names, found, strict=True)}


def _slotted(name: str, value: Any, found: list[tuple[str, Array]]) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, dict):
        return {key: _slotted(f"{name}_{key}", item, found) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [_slotted(f"{name}_{index}", item, found) for index, item in enumerate(value)]
        return items if isinstance(value, list) else tuple(items)
    found.append((name, _array(name, value)))
    return Slot(len(found) - 1)


def check_output_names(names: Sequence[str] | None, inputs: Collection[str]) -> None:
    if names is not None:
        _check_names(names, "output_names")
        if taken := [name for name in names if name in inputs]:
            raise UsageError(f"{taken[0]!r} names both an input and an output")


def _check_names(names: Sequence[str], argument: str) -> None:
    if (
        not isinstance(names, list | tuple)
        or not all(isinstance(name, str) and name for name in names)
        or len(set(names)) != len(names)
    ):
        raise UsageError(f"{argument} must be a list of different names, got {names!r}")


def _parameter_names(net: Any, count: int) -> list[str]:
    signature = inspect.signature(net.construct)
    try:
        bound = signature.bind(*range(count)).arguments
    except TypeError as error:
        raise UsageError(f"{count} inputs do not fit construct{signature}: {error}") from error
    names = {position: name for name, position in bound.items() if isinstance(position, int)}
    return [names.get(position, f"input_{position}") for position in range(count)]


def _array(name: str, value: Any) -> Array:
    if isinstance(value, np.ndarray):
        return value
    if not hasattr(value, "asnumpy"):
        raise UsageError(
            f"input {name!r} must be a Tensor or a numpy array, a number, a string, None, or a "
            f"list, tuple or dict of these, got {type(value).__name__}: keep other arguments as "
            "attributes of the Cell"
        )
    if any(length is None or length < 0 for length in value.shape):
        raise UsageError(
            f"input {name!r} holds no data: give a real example, and its free axes in dynamic_axes"
        )
    if str(value.dtype) == "BFloat16":  # MindSpore cannot hand this type to numpy 2.
        return np.asarray(value.float().asnumpy(), ml_dtypes.bfloat16)
    return np.asarray(value.asnumpy())


def declare(example: Feeds, dynamic_axes: DynamicAxes) -> list[Input]:
    if not isinstance(dynamic_axes, Mapping):
        raise UsageError(f"dynamic_axes must be like {{'x': {{0: 'batch'}}}}, got {dynamic_axes!r}")
    if unknown := [name for name in dynamic_axes if name not in example]:
        raise UsageError(
            f"dynamic_axes names {unknown[0]!r}, but the inputs are {', '.join(example)}"
        )
    lengths: dict[str, int] = {}
    inputs = []
    for name, array in example.items():
        shape: list[Dim] = list(array.shape)
        for axis, label in _labels(name, array.ndim, dynamic_axes.get(name, ())).items():
            if lengths.setdefault(label, array.shape[axis]) != array.shape[axis]:
                raise UsageError(
                    f"the axes named {label!r} are {lengths[label]} and {array.shape[axis]} long "
                    "in the example: give them different names"
                )
            shape[axis] = label
        inputs.append(Input(name, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), tuple(shape)))
    return inputs


def _labels(name: str, rank: int, axes: Mapping[int, str] | Sequence[int]) -> Mapping[int, str]:
    if not isinstance(axes, Mapping | list | tuple) or any(
        axis not in range(-rank, rank) for axis in axes
    ):
        raise UsageError(
            f"dynamic_axes[{name!r}] must list axes in [{-rank}, {rank}), got {axes!r}"
        )
    if not isinstance(axes, Mapping):
        return {axis: f"{name}_{axis % rank}" for axis in axes}
    if not all(isinstance(label, str) and label for label in axes.values()):
        raise UsageError(f"dynamic_axes[{name!r}] must give each axis a name, got {axes!r}")
    return axes
