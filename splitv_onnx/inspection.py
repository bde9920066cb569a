"""`inspect`: every split of a model, with its faults and their cures."""

import dataclasses
from typing import Any

import onnx_ir as ir

from splitv_onnx import files, spec
from splitv_onnx.domain.table import op_of
from splitv_onnx.graph import facts, ir_versions
from splitv_onnx.graph.domains import DOMAIN, DOMAIN_VERSION, OP_TYPE
from splitv_onnx.graph.walking import Scope, node_label, scopes
from splitv_onnx.repair import sequence_plans, survey
from splitv_onnx.repair.pinning import Notice, pinned_axes
from splitv_onnx.splits.reading import resolved_sizes
from splitv_onnx.splits.record import Fault, Parts, Sizes, Spelling, Split
from splitv_onnx.splits.rows import Row, rows_in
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
    warnings: tuple[Notice, ...] = ()
    """What is valid, and so leaves `ok` true."""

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
        if self.warnings:
            summary += f", {counted(len(self.warnings), 'warning')}"
        if not self.splits:
            return summary
        header = ("node", "place", "spelling", "input", "axis", "sizes", "note")
        details = [
            printable(line)
            for split in self.splits
            for fault in split.faults
            for line in (f"{split.name} [{fault.code}]: {fault.cause}", f"  cure: {fault.cure}")
        ]
        details += [printable(line) for notice in self.warnings for line in notice.lines()]
        blocks = [table([header, *map(_row, self.splits)]), "\n".join(details), summary]
        return "\n\n".join(filter(None, blocks))


def inspect(model: files.ModelSource) -> Report:
    """List the model's splits. It need not pass the checker, or load in onnxruntime."""
    copy = files.load(model)
    with ir_versions.constants_apart_from_inputs(copy):
        found = survey.analyse(copy)
        reports = [_report(split, scope) for split, scope in found]
        # Our own expansions hold Slices, and their split is listed already.
        pieces = {piece for split, _ in found for piece in split.outputs}
        for scope in scopes(copy):
            rows = (row for row in rows_in(scope) if row.nodes[0].outputs[0] not in pieces)
            reports += [_report_row(row, scope) for row in rows]
            reports += [
                _report_fused(node, scope, copy)
                for node in scope.graph
                if node.domain == DOMAIN and node.op_type != OP_TYPE
            ]
        return Report(tuple(reports), pinned_axes(copy, found))


def _report_row(row: Row, scope: Scope) -> SplitReport:
    sizes = row.sizes if isinstance(row.sizes, tuple) else None
    count = len(sizes or row.nodes)
    unread = count - len(row.nodes)
    return SplitReport(
        name=node_label(row.nodes[0]),
        place=scope.place,
        spelling=" and ".join(sorted({f"{node.op_type}s" for node in row.nodes}, reverse=True)),
        input_shape=facts.storable_shape(row.data),
        axis=row.axis,
        outputs=count,
        sizes=sizes,
        note=f"a row of {counted(len(row.nodes), 'node')}"
        + f", with {counted(unread, 'piece')} unread" * bool(unread),
        faults=(),
    )


def _report_fused(node: ir.Node, scope: Scope, model: ir.Model) -> SplitReport:
    """List a fused node as a split of its result, with a piece for each field or layer."""
    op, faults = op_of(node), []
    has_function = node.op_identifier() in model.functions and DOMAIN in scope.opsets
    if scope.opsets.get(DOMAIN, DOMAIN_VERSION) != DOMAIN_VERSION or not (op or has_function):
        cause = "this release does not know that op"
        faults.append(Fault("newer-format", cause, "upgrade splitv-onnx", repairable=False))
    elif problem := op and op.problem(node):
        cure = "optimize the original model again"
        faults.append(Fault("malformed", problem, cure, repairable=False))
    is_sound = op is not None and not faults
    if is_sound and not has_function:
        faults.append(survey.MISSING_FUNCTION)
    widths = tuple(node.attributes.get_ints("widths", ())) if is_sound else ()
    data = node.inputs[0] if node.inputs else None
    return SplitReport(
        name=node_label(node),
        place=scope.place,
        spelling=f"{DOMAIN}::{node.op_type}",
        input_shape=facts.storable_shape(data) if data else None,
        axis=node.attributes.get_int("axis", -1) if is_sound else None,
        outputs=len(widths),
        sizes=widths or None,
        note="fused; the sizes are the widths of its results",
        faults=tuple(faults),
    )


def _report(split: Split, scope: Scope) -> SplitReport:
    sizes: Sizes | None = None
    count, note = len(split.outputs), ""
    if split.spelling is not Spelling.SEQUENCE:
        sizes = split.sizes if split.is_refused else resolved_sizes(split)
        note = sizes.value if isinstance(sizes, Parts) else ""
    elif not split.faults and (reason := sequence_plans.reason_to_stay(split)):
        note = f"stays a sequence: {reason}"
    elif not split.faults:
        plan, note = sequence_plans.plan(split), "convert makes it Slices"
        if isinstance(plan, sequence_plans.AsSplit):
            count, note = plan.count, "convert makes it a split"
            sizes = None if isinstance(plan.unit, ir.Value) else plan.sizes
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
    return (
        split.name,
        split.place,
        split.spelling,
        spec.format_shape(split.input_shape),
        "run time" if split.axis is None else split.axis,
        f"{split.outputs} at run time" if split.sizes is None else spec.format_sizes(split.sizes),
        "FAULT" if split.faults else split.note,
    )
