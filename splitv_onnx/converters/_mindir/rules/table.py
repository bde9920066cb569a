"""The table from MindSpore's primitives to the rules that write them in ONNX.

A rule takes the builder, then the primitive's inputs in order, then its attributes by name. Its
parameters are thus a declaration of what it understands, and anything else is refused.
"""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from splitv_onnx.converters._mindir.builder import Builder
from splitv_onnx.converters._mindir.tensors import UnsupportedError

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Meaning = TypeVar("_Meaning")

# Attributes of any primitive that say where, when or under what name it runs, but not what it does.
_BOOKKEEPING = (
    "cust_aicpu in_layout in_strategy input_names io_format is_load keep_alive out_layout "
    "out_strategy output_names primitive_function primitive_target recompute recompute_comm_op "
    "side_effect_backprop side_effect_hidden side_effect_mem side_effect_propagate "
    "slice_activation stage"
)


@dataclasses.dataclass(frozen=True)
class Primitive:
    write: Callable[..., Any]
    signature: inspect.Signature
    ignored: frozenset[str]
    required: Mapping[str, Sequence[Any]]


RULES: dict[str, Primitive] = {}


@dataclasses.dataclass(frozen=True)
class Absent:
    """A result that its rule does not compute, such as a statistic kept for training."""

    op_type: str
    index: int

    def __str__(self) -> str:
        return f"result {self.index} of {self.op_type}"


def rule(
    op_types: str, ignoring: str = "", **required: Sequence[Any]
) -> Callable[[_Function], _Function]:
    """Enter a rule for the primitives named in `op_types`, parted by spaces.

    `ignoring` names attributes that cannot change the result, or only repeat what the rule reads
    elsewhere. Each keyword names one that is accepted at the values listed, and at no other.
    """

    def enter(function: _Function) -> _Function:
        ignored = frozenset(f"{_BOOKKEEPING} {ignoring}".split())
        entry = Primitive(function, inspect.signature(function), ignored, required)
        RULES.update(dict.fromkeys(op_types.split(), entry))
        return function

    return enter


def meaning(what: str, value: Any, meanings: Mapping[Any, _Meaning]) -> _Meaning:
    """Look up a mode. Old files give its name, in either case, and new ones its number."""
    key = value.lower() if isinstance(value, str) else value
    if key not in meanings:
        raise UnsupportedError(f"{what}={value!r}")
    return meanings[key]


def _check_present(values: Iterable[Any]) -> None:
    for value in values:
        if isinstance(value, tuple):
            _check_present(value)
        elif isinstance(value, Absent):
            raise UnsupportedError(f"{value}: use only the results before it")


def apply(
    builder: Builder, op_type: str, arguments: Sequence[Any], attributes: Mapping[str, Any]
) -> Any:
    entry = RULES[op_type]
    _check_present(arguments)
    named = {}
    for name, value in attributes.items():
        if name == "data_format" and value == attributes.get("format"):
            continue
        if name in entry.signature.parameters:
            named[name] = value
        elif name not in entry.ignored and value not in entry.required.get(name, ()):
            raise UnsupportedError(f"the attribute {name}={value!r}")
    try:
        # Some releases keep as an attribute too what they pass as an input, which is what counts.
        given = entry.signature.bind_partial(builder, *arguments).arguments
        call = entry.signature.bind(
            builder, *arguments, **{name: x for name, x in named.items() if name not in given}
        )
    except TypeError as error:
        raise UnsupportedError(f"this release's form of the operator ({error})") from error
    return entry.write(*call.args, **call.kwargs)
