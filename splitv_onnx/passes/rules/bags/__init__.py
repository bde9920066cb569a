"""The Loop that PyTorch writes for each EmbeddingBag becomes loop-free.

Bags of a fixed length become a Gather and a reduction, for `batch` to join. Bags with offsets are
pooled for all their tables at once: see `padded`, and for the target `custom`, `fused`.
A `padding_idx` is first taken out of the way by `skipping`.
"""

import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence

import onnx_ir as ir

from splitv_onnx.graph import facts
from splitv_onnx.graph.builder import Builder
from splitv_onnx.graph.editing import Editor, stand_for
from splitv_onnx.graph.walking import is_op, is_unused, subgraphs
from splitv_onnx.passes.rewrite import refusals
from splitv_onnx.passes.rewrite.context import Context
from splitv_onnx.passes.rewrite.rule import Decline, Plan, Rule
from splitv_onnx.passes.rules.bags import fixed, fused, padded, reading, skipping
from splitv_onnx.passes.rules.bags.groups import Form, Group, group_of
from splitv_onnx.passes.rules.bags.record import Bag, Offsets
from splitv_onnx.splits.pending import add_split
from splitv_onnx.text import counted

_OLDEST_OPSET = 11
_FEWEST_BAGS = 3


@dataclasses.dataclass(frozen=True)
class _Unloop(Plan):
    group: Group
    is_on_card: bool

    def apply(self, editor: Editor) -> None:
        form, bags = self.group
        made = skipping.Tables()
        if form is Form.FIXED:
            for bag, matrix in fixed.guard(editor, bags).items():
                b = editor.builder(bag.result.producer() or bag.loop)
                _replace(editor, b, {bag: fixed.write(b, bag, matrix, made)})
        else:
            b = editor.builder(bags[0].result.producer() or bags[0].loop)
            _replace(editor, b, _with_offsets(b, form, bags, made, self.is_on_card))

    def description(self) -> str | None:
        form, bags = self.group
        if form is Form.FIXED:
            return None
        became = "one SplitGather" if form is Form.FUSED else "loop-free ops"
        return f"{counted(len(bags), 'Loop')} over bags with offsets became {became}"


def _with_offsets(
    b: Builder, form: Form, bags: Sequence[Bag], made: skipping.Tables, is_on_card: bool
) -> dict[Bag, ir.Value]:
    pooling = [made.pooling_bag(b, bag) for bag in bags]
    counting = {bag: made.counting_bag(b, bag) for bag in bags if skipping.needs_count(bag)}
    parts = [pooling, [*counting.values()]]
    pieces: list[ir.Value] = []
    for part in [[*pooling, *counting.values()]] if form is Form.FUSED else filter(None, parts):
        pooled = (
            fused.write(b, part, is_on_card)
            if form is Form.FUSED
            else padded.write(b, part, form is Form.JOINED)
        )
        pieces += _pieces(b, pooled, tuple(bag.width for bag in part))
    results = dict(zip(bags, pieces, strict=False))
    for bag, count in zip(counting, pieces[len(bags) :], strict=True):
        results[bag] = skipping.finished(b, bag, results[bag], count)
    return results


def _pieces(b: Builder, pooled: ir.Value, widths: tuple[int, ...]) -> list[ir.Value]:
    if len(widths) == 1:
        return [pooled]
    add_split(b, pooled, 1, widths, pieces := [b.value("bag") for _ in widths])
    return pieces


def _replace(editor: Editor, b: Builder, results: Mapping[Bag, ir.Value]) -> None:
    old = [node for bag in results for node in _going(bag)]
    editor.insert(b, old[0])
    for node in b.nodes:
        stand_for(node, next(iter(results)).loop)
    editor.forward({bag.result: value for bag, value in results.items()}, old[0])
    inner = (n for node in b.nodes for _, body in subgraphs(node) for n in body.all_nodes())
    editor.prune([*old, *b.nodes, *inner])
    editor.release(b.initializers)


def _going(bag: Bag) -> Iterator[ir.Node]:
    """One exporter leaves unread Identities of the body's inputs, which would keep them alive."""
    loop = bag.loop
    yield from (bag.result.producer() or loop, loop)
    inner = (node for _, body in subgraphs(loop) for node in body.all_nodes())
    for value in {value: None for node in inner for value in node.inputs if value}:
        if value.producer() and facts.stored_tensor(value) is None:
            copies = (reader for reader in value.consumers() if is_op(reader, "Identity"))
            yield from (copy for copy in copies if is_unused(copy.outputs[0]))


def _find(node: ir.Node, context: Context) -> Plan | None:
    bag = reading.read(node)
    if bag is None:
        return None
    if context.opset(node) < _OLDEST_OPSET:
        raise Decline(f"it needs opset {_OLDEST_OPSET}; convert the model with --opset first")
    group = group_of(bag, context)
    if isinstance(bag.bounds, Offsets) and group.form is not Form.FUSED:
        batch = (context.typical_shape(bag.bounds.starts) or [None])[0]
        count = batch - bag.bounds.has_end if isinstance(batch, int) else math.inf
        if count * len(group.bags) < _FEWEST_BAGS:
            raise Decline(f"the Loop is faster for fewer than {_FEWEST_BAGS} bags")
    skipping.check(group.bags)
    repeated = {node for each in group.bags for node in each.nodes()}
    going = [node for each in group.bags for node in _going(each)]
    refusals.keep_checks(context, going, (v for b in group.bags for v in b.operands()), repeated)
    return _Unloop(group, context.is_on_card)


RULE = Rule("bags", ("Loop",), _find, regroups=True)
