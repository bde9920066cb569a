"""The table from MindSpore's primitives to the rules that write them in ONNX.

A rule takes the builder, then the primitive's inputs in order, then any of its attributes by name.
"""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

from splitv_onnx.converters._mindir.builder import Builder, UnsupportedError
from splitv_onnx.errors import ModelError

Rule: TypeAlias = Callable[..., Any]
_RuleT = TypeVar("_RuleT", bound=Rule)

RULES: dict[str, Rule] = {}


@dataclasses.dataclass(frozen=True)
class Absent:
    """A result that its rule does not compute, such as a statistic kept for training."""

    op_type: str
    index: int


def rule(op_types: str) -> Callable[[_RuleT], _RuleT]:
    """Enter a rule for the primitives named in `op_types`, parted by spaces."""

    def enter(function: _RuleT) -> _RuleT:
        RULES.update(dict.fromkeys(op_types.split(), function))
        return function

    return enter


def check_present(values: Iterable[Any]) -> None:
    for value in values:
        if isinstance(value, Absent):
            raise ModelError(
                f"the net uses result {value.index} of {value.op_type}, which is not exported: "
                "use only the results before it"
            )


def apply(
    builder: Builder, op_type: str, arguments: Sequence[Any], attributes: Mapping[str, Any]
) -> Any:
    if op_type not in RULES:
        raise UnsupportedError("this operator")
    check_present(arguments)
    function = RULES[op_type]
    unfilled = [
        parameter.name
        for position, parameter in enumerate(inspect.signature(function).parameters.values())
        if position > len(arguments) or parameter.kind is parameter.KEYWORD_ONLY
    ]
    named = {name: attributes[name] for name in unfilled if name in attributes}
    return function(builder, *arguments, **named)
