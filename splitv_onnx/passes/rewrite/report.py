"""What the optimizer did, and what it left alone."""

import dataclasses
from collections import Counter, defaultdict

import onnx_ir as ir

from splitv_onnx.domain.table import our_nodes
from splitv_onnx.graph.walking import all_nodes, is_op, scopes
from splitv_onnx.shapes import workload
from splitv_onnx.splits.reading import is_split
from splitv_onnx.splits.rows import rows_in
from splitv_onnx.text import printable, table

LAST_STEP = (
    "the result holds our own ops, which other tools do not know, so make this your last step: "
    "quantize or convert to float16 first. `splitv-onnx convert --target standard` takes it back "
    "to standard ops"
)


@dataclasses.dataclass(frozen=True)
class Counts:
    nodes: int
    """As in the file, with those in subgraphs and in the user's functions."""
    splits: int
    """A row of Slices or Gathers counts as one."""
    bytes_copied: int
    constants: int = 0
    """The nodes that only hold a constant, and cost no time."""
    ours: int = 0
    """The nodes of our domain."""

    @classmethod
    def of(cls, model: ir.Model) -> "Counts":
        splits = sum(is_split(node, model) for node in all_nodes(model))
        splits += sum(1 for scope in scopes(model) for _ in rows_in(scope))
        copied, ours = workload.bytes_copied(model), len(our_nodes(model))
        return cls(splits=splits, bytes_copied=copied, ours=ours, **cls.of_nodes(model))

    @staticmethod
    def of_nodes(model: ir.Model) -> dict[str, int]:
        """Give the counts that need no shapes."""
        are_constants = [is_op(node, "Constant") for node in all_nodes(model)]
        return {"nodes": len(are_constants), "constants": sum(are_constants)}


@dataclasses.dataclass(frozen=True)
class Declined:
    rule: str
    node: str
    reason: str


@dataclasses.dataclass
class OptimizeReport:
    before: Counts = Counts(0, 0, 0)
    after: Counts = Counts(0, 0, 0)
    fired: Counter[str] = dataclasses.field(default_factory=Counter)
    declined: list[Declined] = dataclasses.field(default_factory=list)
    notes: list[str] = dataclasses.field(default_factory=list)
    """Repairs, measurements, and the ways in which the model now behaves differently."""
    regions: list[str] = dataclasses.field(default_factory=list)
    """A line for each group of branches that was batched."""
    is_exact: bool = True

    def __str__(self) -> str:
        labels = {"nodes": "nodes", "constants": "  of them constants"}
        if not self.before.constants and not self.after.constants:
            del labels["constants"]
        labels |= {"splits": "splits", "bytes_copied": "bytes copied"}
        rows = [("", "before", "after")] + [
            (label, *(f"{getattr(side, name):,}" for side in (self.before, self.after)))
            for name, label in labels.items()
        ]
        fired = ", ".join(f"{rule} x{count}" for rule, count in self.fired.items())
        key = " (docs/optimizer.md describes each)"
        lines = [f"rules fired: {fired + key if fired else 'none'}", *self.regions]
        nodes: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
        for entry in self.declined:
            nodes[entry.rule, entry.reason].append(entry.node)
        for (rule, reason), names in nodes.items():
            more = f" and {len(names) - 1:,} more" if names[1:] else ""
            lines.append(f"{rule} declined at '{names[0]}'{more}: {reason}")
        lines += [f"note: {note}" for note in self.notes + [LAST_STEP] * bool(self.after.ours)]
        return "\n".join([table(rows), *map(printable, lines)])
