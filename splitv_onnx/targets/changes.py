"""Saying what a conversion did besides rewriting splits, and why our domain came in."""

import dataclasses
from collections.abc import Iterable

import onnx_ir as ir

from splitv_onnx.graph.domains import DOMAIN, OP_TYPE
from splitv_onnx.graph.walking import Scope, all_nodes
from splitv_onnx.repair.survey import describe
from splitv_onnx.splits.record import Split
from splitv_onnx.targets.emitting import Target
from splitv_onnx.text import counted, some_of


@dataclasses.dataclass(frozen=True)
class Snapshot:
    """The parts of a model that change as a side effect."""

    declared: dict[ir.Value, tuple[object, object]]
    functions: dict[ir.OperatorIdentifier, object]
    imports: dict[str, int]
    ir_version: int

    @classmethod
    def of(cls, model: ir.Model) -> "Snapshot":
        values = (value for node in all_nodes(model) for value in node.outputs)
        return cls(
            {v: (v.dtype, None if v.shape is None else tuple(v.shape)) for v in values},
            {key: ir.serde.serialize_function(f) for key, f in model.functions.items()},
            dict(model.opset_imports),
            model.ir_version,
        )

    def side_effects(self, model: ir.Model, is_rewritten: bool) -> list[str]:
        """Say how the model differs now. What any rewrite entails is said only if there is none."""
        now = Snapshot.of(model)
        count = sum(self.declared.get(value, new) != new for value, new in now.declared.items())
        changes = []
        if not is_rewritten:
            changes += [f"declared the shapes of {counted(count, 'tensor')}"] * bool(count)
            keys = sorted(self.functions.keys() | now.functions.keys())
            names = [
                f"{k[0]}::{k[1]}" for k in keys if self.functions.get(k) != now.functions.get(k)
            ]
            changes += [f"updated the model's functions: {some_of(names)}"] * bool(names)
            changes += ["updated the model's opset imports"] * (self.imports != now.imports)
        if self.ir_version != now.ir_version:
            changes.append(f"changed the IR version from {self.ir_version} to {now.ir_version}")
        return changes


def why_custom(found: Iterable[tuple[Split, Scope]], target: Target | None) -> list[str]:
    """Name the splits that become SplitV, with the reason and the way to avoid it."""
    names: dict[str, list[str]] = {}
    for split, scope in found:
        names.setdefault(_reason(split, target), []).append(describe(split, scope))
    return [
        f"wrote {some_of(named)} as {DOMAIN}::{OP_TYPE}, because {reason}. That domain is for "
        "onnxruntime; --target portable avoids it, as does --target standard"
        for reason, named in names.items()
    ]


def _reason(split: Split, target: Target | None) -> str:
    if target is Target.CUSTOM:
        return "the target custom asks for it"
    if isinstance(split.sizes, ir.Value):
        return "sizes that arrive at run time may hold a -1"
    return "Split cannot take a -1 on a dynamic dimension"
