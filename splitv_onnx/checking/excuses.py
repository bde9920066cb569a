"""The few ways in which a result may treat a request otherwise than its source.

Each is looked into only after a difference has shown, since most need a further session.
"""

import contextlib
import functools
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedNodesPass

from splitv_onnx import files
from splitv_onnx.checking.analysed import AnalysedModel
from splitv_onnx.checking.apart.session import Outcome, Session
from splitv_onnx.checking.compare.outputs import arrays_in
from splitv_onnx.checking.inputs.axes import shape_of
from splitv_onnx.checking.inputs.probing import inlined
from splitv_onnx.checking.trials import floats_in
from splitv_onnx.errors import ModelError
from splitv_onnx.graph.walking import all_reads, is_op, subgraphs
from splitv_onnx.runtime import installed
from splitv_onnx.runtime.running import Feeds
from splitv_onnx.targets.emitting import in_standard_ops, restore_sliced

_ACCIDENTS = ("re-use buffer", "division by zero", "modulo by zero")
"""In onnxruntime's words for failures that are its own, and that ONNX does not ask for."""
_AMBIGUOUS_REST = "cannot be reshaped"
_BAD_INDEX = "out of data bounds"
_SPLIT_FAILS = re.compile(r"running SplitV? node")
_TAKES_A_MAXIMUM = (
    *("ArgMax", "ArgMin", "Clip", "GlobalMaxPool", "Hardmax", "Max", "MaxPool", "Min"),
    *("ReduceMax", "ReduceMin", "Relu", "TopK"),
)
_SHAPE = "/joined-shape"


def accident(refusal: ModelError, feeds: Feeds, answer: dict[str, Any]) -> str | None:
    """Describe the request, if the source failed only through its runtime or an empty batch."""
    words = str(refusal.__cause__)
    if any(0 in shape_of(fed) for fed in feeds.values()) and _BAD_INDEX not in words:
        is_empty = (not any(a.size for a in arrays_in(output)) for output in answer.values())
        if _AMBIGUOUS_REST in words or any(is_empty):
            return "an empty batch, on which the source fails"
    if any(known in words for known in _ACCIDENTS):
        return "where the source fails through a limit of onnxruntime"
    return None


def is_misshapen_nothing(expected: Any, actual: Any) -> bool:
    """Before 1.32, a reduction of an empty tensor may keep an axis that is given from the back."""
    arrays = [*arrays_in(expected), *arrays_in(actual)]
    return installed.version() < (1, 32) and not any(array.size for array in arrays)


def is_too_short(refusal: ModelError, feeds: Feeds, sound: Feeds) -> bool:
    """Tell whether a split refuses a request that is shorter than one which it takes."""
    shapes = ((shape_of(feeds[name]), shape_of(fed)) for name, fed in sound.items())
    is_shorter = any(a < b for pair in shapes for a, b in zip(*pair, strict=False))
    return is_shorter and bool(_SPLIT_FAILS.search(str(refusal.__cause__)))


class Excuses:
    """What can be said for one of the two models."""

    def __init__(self, analysed: AnalysedModel) -> None:
        self._analysed = analysed

    def in_essence(self, feeds: Feeds) -> Outcome | None:
        """Run the model with its faults repaired, and without the nodes that no output needs."""
        return self._essence.attempt(feeds) if self._essence else None

    def clamps(self, feeds: Feeds) -> bool:
        """Tell whether it answers only since the target `portable` wrote a split as Slices."""
        return bool(self._unsliced and isinstance(self._unsliced.attempt(feeds), ModelError))

    def meets_nan_in_a_maximum(self, feeds: Feeds) -> bool:
        seen = self._watch(feeds)
        operands = [array for name, array in seen.items() if not name.endswith(_SHAPE)]
        return any(np.isnan(array).any() for array in floats_in(operands))

    def skips_a_check(self, feeds: Feeds) -> bool:
        """Tell whether a Concat lets an input of the wrong shape pass, since that is empty."""
        seen = self._watch(feeds)
        for node in (node for node in self._flat.graph if seen and is_op(node, "Concat")):
            shapes = [seen[f"{value.name}{_SHAPE}"] for value in node.inputs if value]
            axis = node.attributes.get_int("axis", 0)
            if len({tuple(np.delete(shape, axis)) for shape in shapes}) > 1:
                return True
        return False

    @functools.cached_property
    def _essence(self) -> Session | None:
        def edit(model: ir.Model) -> bool:
            if self._analysed.faults:
                in_standard_ops(model)
            return _prune(model) or bool(self._analysed.faults)

        return self._edited(edit)

    @functools.cached_property
    def _unsliced(self) -> Session | None:
        return self._edited(lambda model: restore_sliced(model) and in_standard_ops(model))

    def _edited(self, edit: Callable[[ir.Model], object]) -> Session | None:
        """Give None if the edit finds nothing to do."""
        with contextlib.suppress(ModelError):
            if edit(model := inlined(files.load(self._analysed.source))):
                return self._analysed.session_of(files.to_proto(model))
        return None

    @functools.cached_property
    def _flat(self) -> ir.Model:
        return inlined(self._analysed.model)

    @functools.cached_property
    def _watcher(self) -> Session | None:
        graph, proto = self._flat.graph, files.to_proto(self._flat)
        joined = (v for node in graph if is_op(node, "Concat") for v in node.inputs if v)
        compared = (v for node in graph if _takes_a_maximum(node) for v in all_reads(node))
        names = [str(v.name) for v in compared if v.graph is graph and not v.is_initializer()]
        for name in dict.fromkeys(str(value.name) for value in joined):
            names.append(name + _SHAPE)
            proto.graph.node.append(onnx.helper.make_node("Shape", [name], names[-1:]))
        del proto.graph.output[:]
        proto.graph.output.extend(onnx.ValueInfoProto(name=name) for name in dict.fromkeys(names))
        with contextlib.suppress(ModelError):
            return self._analysed.session_of(proto) if names else None
        return None

    def _watch(self, feeds: Feeds) -> dict[str, Any]:
        seen = self._watcher.attempt(feeds, leeway=None) if self._watcher else None
        return seen if isinstance(seen, dict) else {}


def _takes_a_maximum(node: ir.Node) -> bool:
    inside = (inner for _, body in subgraphs(node) for inner in body)
    return is_op(node, *_TAKES_A_MAXIMUM) or any(map(_takes_a_maximum, inside))


def _prune(model: ir.Model) -> bool:
    count = sum(1 for _ in model.graph.all_nodes())
    RemoveUnusedNodesPass()(model)
    return sum(1 for _ in model.graph.all_nodes()) < count
