"""What the optimizer did, and what it left alone."""

import dataclasses
from collections import Counter, defaultdict

import onnx_ir as ir

from splitv_onnx.graph.walking import all_nodes, is_op, scopes
from splitv_onnx.shapes import workload
from splitv_onnx.splits.reading import is_split
from splitv_onnx.splits.rows import rows_in
from splitv_onnx.text import printable, table


@dataclasses.dataclass(frozen=True)
class Counts:
    nodes: int
    """Constants aside."""
    splits: int
    """A row of Slices or Gathers counts as one."""
    bytes_copied: int

    @classmethod
    def of(cls, model: ir.Model) -> "Counts":
        nodes = [node for node in all_nodes(model) if not is_op(node, "Constant")]
        splits = sum(is_split(node, model) for node in nodes)
        splits += sum(1 for scope in scopes(model) for _ in rows_in(scope))
        return cls(len(nodes), splits, workload.bytes_copied(model))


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
        rows = [("", "before", "after")] + [
            (name.replace("_", " "), f"{number:,}", f"{getattr(self.after, name):,}")
            for name, number in dataclasses.asdict(self.before).items()
        ]
        fired = ", ".join(f"{rule} x{count}" for rule, count in self.fired.items())
        lines = [f"rules fired: {fired or 'none'}", *self.regions]
        nodes: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
        for entry in self.declined:
            nodes[entry.rule, entry.reason].append(entry.node)
        for (rule, reason), names in nodes.items():
            more = f" and {len(names) - 1:,} more" if names[1:] else ""
            lines.append(f"{rule} declined at '{names[0]}'{more}: {reason}")
        lines += [f"note: {note}" for note in self.notes]
        return "\n".join([table(rows), *map(printable, lines)])
