"""The cells that are compiled around a net, so that it takes only tensors.

MindSpore caches compiled graphs by Cell, so they also leave the net's own cache untouched.
"""

from __future__ import annotations

from typing import Any

import mindspore as ms
from mindspore.ops import is_sequence_shape_unknown

from splitv_onnx.converters._mindir.outputs import KEYED
from splitv_onnx.converters.mindspore._arguments import Call, Slot


def _plan(template: Any) -> tuple[str, Any]:
    """Say a template in the constants that MindSpore compiles."""
    if isinstance(template, Slot):
        return "slot", template.index
    if isinstance(template, dict):
        return "dict", tuple((key, _plan(item)) for key, item in template.items())
    if isinstance(template, list | tuple):
        return type(template).__name__, tuple(map(_plan, template))
    return "constant", template


def _filled(plan: Any, inputs: Any) -> Any:
    kind, content = plan
    if kind == "slot":
        return inputs[content]
    if kind == "constant":
        return content
    if kind == "dict":
        return {entry[0]: _filled(entry[1], inputs) for entry in content}
    items = [_filled(item, inputs) for item in content]
    return items if kind == "list" else tuple(items)


def _keyed(result: Any) -> Any:
    if isinstance(result, dict):
        return [(KEYED, key, _keyed(result[key])) for key in result.keys()]  # noqa: SIM118
    if isinstance(result, (tuple, list)) and not is_sequence_shape_unknown(result):
        return [_keyed(item) for item in result]
    return result


class Flat(ms.nn.Cell):  # type: ignore[misc]
    def __init__(self, call: Call) -> None:
        super().__init__(auto_prefix=False)
        self.net, self.plan = call.net, _plan(call.template)

    def construct(self, *inputs: Any) -> Any:
        return self.net(*_filled(self.plan, inputs))


class WithKeys(Flat):
    """Return the keys of each dict too, which MindSpore would drop."""

    def construct(self, *inputs: Any) -> Any:
        return _keyed(self.net(*_filled(self.plan, inputs)))
