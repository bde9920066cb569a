"""`inspect`: every split of a model, with its faults and their cures."""

import dataclasses
from typing import Any

from splitv_onnx import files, spec
from splitv_onnx.graph import facts, ir_versions
from splitv_onnx.graph.walking import Scope, node_label
from splitv_onnx.repair import sequences, survey
from splitv_onnx.splits.reading import resolved_sizes
from splitv_onnx.splits.record import Fault, Parts, Sizes, Spelling, Split
from splitv_onnx.text import counted, printable, table


@dataclasses.dataclass(frozen=True)
class SplitReport:
    name: str
    place: str
    spelling: str
    input_shape: spec.Shape | None
    axis: int | None
    """None if it is given at run time."""
    outputs: int
    sizes: tuple[int, ...] | None
    """Resolved where the dimension is static. None if they are known only at run time."""
    note: str
    faults: tuple[Fault, ...]


@dataclasses.dataclass(frozen=True)
class Report:
    splits: tuple[SplitReport, ...]

    @property
    def faults(self) -> tuple[Fault, ...]:
        return tuple(fault for split in self.splits for fault in split.faults)

    @property
    def ok(self) -> bool:
        return not self.faults

    def to_dict(self) -> dict[str, Any]:
        return {"ok": self.ok, **dataclasses.asdict(self)}

    def __str__(self) -> str:
        summary = f"{counted(len(self.splits), 'split')}, {counted(len(self.faults), 'fault')}"
        if not self.splits:
            return summary
        header = ("node", "place", "spelling", "input", "axis", "sizes", "note")
        details = [
            printable(line)
            for split in self.splits
            for fault in split.faults
            for line in (f"{split.name} [{fault.code}]: {fault.cause}", f"  cure: {fault.cure}")
        ]
        blocks = [table([header, *map(_row, self.splits)]), "\n".join(details), summary]
        return "\n\n".join(filter(None, blocks))


def inspect(model: files.ModelSource) -> Report:
    """List the model's splits. It need not pass the checker, or load in onnxruntime."""
    copy = files.load(model)
    with ir_versions.constants_apart_from_inputs(copy):
        return Report(tuple(_report(split, scope) for split, scope in survey.analyse(copy)))


def _report(split: Split, scope: Scope) -> SplitReport:
    sizes: Sizes | None = split.sizes if split.is_refused else None
    count, note = len(split.outputs), ""
    if split.spelling is not Spelling.SEQUENCE:
        sizes = split.sizes if split.is_refused else resolved_sizes(split)
        note = sizes.value if isinstance(sizes, Parts) else ""
    elif not split.is_refused:
        try:
            plan = sequences.plan(split)
            sizes, count, note = plan.sizes, plan.count, "convert makes it a split"
        except sequences.StaysSequence as reason:
            note = f"stays a sequence: {reason}"
    return SplitReport(
        name=node_label(split.node),
        place=scope.place,
        spelling=split.spelling.value,
        input_shape=facts.storable_shape(split.data),
        axis=split.axis if isinstance(split.axis, int) else None,
        outputs=count,
        sizes=sizes if isinstance(sizes, tuple) else None,
        note=note,
        faults=tuple(split.faults),
    )


def _row(split: SplitReport) -> tuple[object, ...]:
    shape = split.input_shape
    return (
        split.name,
        split.place,
        split.spelling,
        "?" if shape is None else spec.format_sizes(["?" if d is None else d for d in shape]),
        "run time" if split.axis is None else split.axis,
        f"{split.outputs} at run time" if split.sizes is None else spec.format_sizes(split.sizes),
        "FAULT" if split.faults else split.note,
    )
